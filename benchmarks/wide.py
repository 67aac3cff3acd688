"""Time every estimator, loss, method, input type and size, against the fastest other libraries."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from benchmarks import commands
from benchmarks.forms import Shape
from benchmarks.libraries import HORNBEAM
from benchmarks.timed_calls import (
    Learner,
    TimedCall,
    calling,
    explaining,
    fitting,
    predicting,
    searching,
)

_TURNS, _ONCE_FROM_SECONDS, _LEAST_SECONDS = 3, 1.0, 0.02
SMALL, MEDIUM, LARGE = 500, 50_000, 2_000_000
_QUANTIZED, _LIGHTGBM, _SKLEARN = "LightGBM quantized", "LightGBM", "scikit-learn"


class Job(NamedTuple):
    name: str
    make_call: Callable[[str, int, int], TimedCall]
    """Takes the library, the number of threads and the seed."""
    peers: tuple[str, ...]


def _job(verb: str, make_call: Any, title: str, learner: Learner, shape: Shape, *peers: str) -> Job:
    return Job(f"{verb} {title}, {shape.name}", partial(make_call, learner, shape), peers)


_fit, _predict, _explain = (
    partial(_job, verb, make_call)
    for verb, make_call in (("fit", fitting), ("predict", predicting), ("explain", explaining))
)
_array, _pandas, _polars = (partial(Shape, form) for form in ("array", "pandas", "Polars"))
_categorical = partial(Shape, "categorical")
_sparse = partial(Shape, "sparse", n_numbers=1000)
_BOOSTER, _CLASSIFIER = Learner("booster"), Learner("booster", "binary")
_SHORT, _BRIEF = replace(_BOOSTER, trees=20), replace(_BOOSTER, trees=5)
_MANY_CLASSES = Learner("booster", "multiclass", trees=5, n_classes=100)
_LONG = Learner("booster", trees=5000, depth=4)
_FOREST = Learner("RandomForest", "binary", depth=None)
_TREE = Learner("DecisionTree", depth=None)
_BAGGING = Learner("Bagging", "binary", trees=10)
_ADABOOST, _ADABOOST_R2 = Learner("AdaBoost", "binary", trees=50), Learner("AdaBoost", trees=50)
_AUTO = Learner("defaults")
_MANY_CATEGORIES = partial(Shape, "categorical", cardinalities=(100_000, 50))
_WIDE = partial(Shape, n_numbers=10_000, cardinalities=())


def _loss(ours: dict[str, Any], theirs: dict[str, Any], task: str = "regression") -> Learner:
    options = {HORNBEAM.name: ours, _LIGHTGBM: theirs, _QUANTIZED: theirs}
    return Learner("booster", task, options=options)


def _same_loss(name: str, task: str = "positive") -> Learner:
    return _loss({"loss": name}, {"objective": name}, task)


_ABSOLUTE = _loss({"loss": "absolute_error"}, {"objective": "l1"})
_QUANTILE = _loss({"loss": "quantile", "alpha": 0.9}, {"objective": "quantile", "alpha": 0.9})
_LINE_SEARCH = _loss({"method": "gradient"}, {}, "binary")
_FITS = (
    _fit("booster", _BOOSTER, _array(SMALL), _QUANTIZED, "oneDAL", "bonsai"),
    _fit("booster", _CLASSIFIER, _pandas(SMALL), _QUANTIZED, "oneDAL"),
    _fit("booster", _BOOSTER, _polars(SMALL), _QUANTIZED, "oneDAL"),
    _fit("booster", _CLASSIFIER, _sparse(SMALL), _QUANTIZED, _LIGHTGBM),
    _fit("booster", _BOOSTER, _pandas(MEDIUM), _QUANTIZED, "oneDAL"),
    _fit("booster", _CLASSIFIER, _polars(MEDIUM), _QUANTIZED, "oneDAL"),
    _fit("20 rounds", replace(_SHORT, task="binary"), _pandas(LARGE), _QUANTIZED, "bonsai"),
    _fit("20 rounds", _SHORT, _polars(LARGE), _QUANTIZED, "bonsai"),
    _fit("5 rounds", _BRIEF, _sparse(LARGE), _QUANTIZED),
    _fit("absolute error", _ABSOLUTE, _array(SMALL), _LIGHTGBM),
    _fit("absolute error", _ABSOLUTE, _pandas(MEDIUM), _LIGHTGBM),
    _fit("Huber", _same_loss("huber", "regression"), _array(MEDIUM), _QUANTIZED),
    _fit("quantile, 10 rounds", replace(_QUANTILE, trees=10), _array(LARGE), _LIGHTGBM),
    _fit("Poisson", _same_loss("poisson"), _polars(SMALL), _QUANTIZED),
    _fit("gamma", _same_loss("gamma"), _sparse(MEDIUM), _QUANTIZED),
    _fit("Tweedie", _same_loss("tweedie"), _array(MEDIUM), _QUANTIZED),
    _fit("exponential", _loss({"loss": "exponential"}, {}, "binary"), _array(MEDIUM), _QUANTIZED),
    _fit("line search", _LINE_SEARCH, _array(SMALL), _QUANTIZED),
    _fit("line search", _LINE_SEARCH, _array(MEDIUM), _QUANTIZED),
    _fit("ranker", Learner("booster", "ranking"), _array(MEDIUM), _LIGHTGBM),
    _fit("100 classes, 5 rounds", _MANY_CLASSES, _array(MEDIUM), _QUANTIZED, "oneDAL"),
    _fit("100k categories, 20 rounds", _SHORT, _MANY_CATEGORIES(500_000), _QUANTIZED),
    _fit("5 rounds", _BRIEF, _WIDE("array", 2_000), _QUANTIZED, "bonsai"),
    _fit("depth 16, 20 rounds", replace(_SHORT, depth=16), _array(MEDIUM), "bonsai", "oneDAL"),
    _fit("5,000 rounds", _LONG, _array(5_000), _QUANTIZED, "bonsai"),
    _job("grid search of", searching, "booster", _BOOSTER, _array(MEDIUM), _QUANTIZED, "XGBoost"),
    _fit("Auto", _AUTO, _pandas(SMALL), "CatBoost"),
    _fit("forest", _FOREST, _pandas(SMALL), "intelex"),
    _fit("forest of 20", replace(_FOREST, trees=20), _polars(MEDIUM), "intelex"),
    _fit("forest of 4", replace(_FOREST, trees=4), _sparse(MEDIUM), _SKLEARN),
    _fit("forest of 2", replace(_FOREST, trees=2), _array(LARGE), "intelex"),
    _fit(
        "extra trees of 10", Learner("ExtraTrees", trees=10, depth=None), _pandas(MEDIUM), "intelex"
    ),
    _fit("tree", _TREE, _array(SMALL), _SKLEARN),
    _fit("tree", _TREE, _pandas(SMALL), _SKLEARN),
    _fit("tree of depth 8", replace(_TREE, depth=8), _sparse(MEDIUM), _SKLEARN),
    _fit("stump", replace(_TREE, depth=1), _polars(LARGE), _SKLEARN),
    _fit("bagging of 10", _BAGGING, _polars(SMALL), _SKLEARN),
    _fit("AdaBoost", _ADABOOST, _sparse(MEDIUM), _SKLEARN),
    _fit("AdaBoost.R2", _ADABOOST_R2, _pandas(SMALL), _SKLEARN),
)
_PREDICTIONS = (
    _predict("booster", _BOOSTER, _pandas(1), "CatBoost", "bonsai"),
    _predict("booster", _CLASSIFIER, _array(SMALL), "CatBoost", "bonsai", "XGBoost"),
    _predict("booster", _BOOSTER, _pandas(SMALL), "CatBoost", "bonsai"),
    _predict("booster", _CLASSIFIER, _polars(SMALL), "CatBoost", "bonsai"),
    _predict("booster", _BOOSTER, _categorical(SMALL), "CatBoost", "bonsai"),
    _predict("booster", _BOOSTER, _categorical(MEDIUM), "CatBoost"),
    _predict("booster", _BOOSTER, _sparse(SMALL), "CatBoost", "XGBoost"),
    _predict("booster", _CLASSIFIER, _pandas(MEDIUM), "CatBoost", "bonsai"),
    _predict("booster", _BOOSTER, _polars(MEDIUM), "CatBoost", "bonsai"),
    _predict("booster", _CLASSIFIER, _sparse(MEDIUM), "CatBoost", "XGBoost"),
    _predict("booster", _CLASSIFIER, _array(LARGE), "CatBoost"),
    _predict("booster", _BOOSTER, _pandas(LARGE), "CatBoost"),
    _predict("booster", _CLASSIFIER, _polars(LARGE), "CatBoost"),
    _predict("booster", _BOOSTER, _sparse(LARGE), "CatBoost", "XGBoost"),
    _predict("100 classes", _MANY_CLASSES, _array(MEDIUM), "XGBoost", "bonsai"),
    _predict("100k categories", _BOOSTER, _MANY_CATEGORIES(SMALL), "CatBoost", _LIGHTGBM),
    _predict("100k categories", _BOOSTER, _MANY_CATEGORIES(MEDIUM), "CatBoost", _LIGHTGBM),
    _predict("5 rounds", _BRIEF, _WIDE("array", 2_000), "bonsai", "XGBoost"),
    _predict("5 rounds", _BRIEF, _WIDE("pandas", SMALL), "bonsai", "CatBoost"),
    _predict("5,000 rounds", _LONG, _array(MEDIUM), "CatBoost"),
    _predict("Auto", _AUTO, _categorical(MEDIUM), "CatBoost"),
    _predict("Auto", _AUTO, _array(MEDIUM), "CatBoost"),
    _predict("forest", _FOREST, _pandas(SMALL), "intelex"),
    _predict("forest", _FOREST, _sparse(MEDIUM), _SKLEARN),
    _predict("forest of 20", replace(_FOREST, trees=20), _polars(LARGE), "intelex"),
    _predict("tree", _TREE, _array(SMALL), _SKLEARN),
    _predict("tree", _TREE, _array(LARGE), _SKLEARN),
    _predict("bagging of 10", _BAGGING, _pandas(MEDIUM), _SKLEARN),
    _predict("AdaBoost", _ADABOOST, _polars(MEDIUM), _SKLEARN),
    _predict("AdaBoost.R2", _ADABOOST_R2, _array(MEDIUM), _SKLEARN),
    _job("apply", partial(calling, "apply"), "forest", _FOREST, _array(MEDIUM), _SKLEARN),
    _job(
        "staged_predict",
        partial(calling, "staged_predict"),
        "booster",
        _BOOSTER,
        _array(MEDIUM),
        _SKLEARN,
    ),
)
_EXPLANATIONS = (
    _explain("booster", _BOOSTER, _pandas(1), "XGBoost", _LIGHTGBM),
    _explain("booster", _CLASSIFIER, _pandas(SMALL), "CatBoost", "XGBoost"),
    _explain("booster", _BOOSTER, _sparse(SMALL), "CatBoost", "XGBoost"),
    _explain("booster", _BOOSTER, _polars(MEDIUM), "CatBoost"),
    _explain("5 rounds of depth 3", replace(_BRIEF, depth=3), _array(LARGE), "XGBoost"),
    _explain("100 classes", _MANY_CLASSES, _array(SMALL), "XGBoost"),
    _explain("5 rounds", _BRIEF, _WIDE("array", SMALL), "XGBoost"),
    _explain("Auto", _AUTO, _pandas(SMALL), "CatBoost"),
    _explain("forest of 10", replace(_FOREST, trees=10), _array(SMALL), "shap"),
)


def _command(command: str, learner: Learner, n_rows: int, peer: str) -> Job:
    shape, title = _polars(n_rows), f"{learner.trees} rounds"
    name = f"hornbeam {command}, {title}, {shape.name.replace(shape.form, 'CSV')}"
    return Job(name, partial(commands.running, command, learner, shape), (f"Polars + {peer}",))


def _reading(form: str, n_rows: int) -> Job:
    shape = _polars(n_rows)
    name = f"read_table, {shape.name.replace(shape.form, form)}"
    return Job(name, partial(commands.reading, form.lower(), shape), ("pandas", "Polars"))


_COMMANDS = (
    *(_command("fit", _BOOSTER, n_rows, _LIGHTGBM) for n_rows in (SMALL, MEDIUM)),
    _command("fit", _SHORT, LARGE, _LIGHTGBM),
    *(_command("predict", _BOOSTER, n_rows, "CatBoost") for n_rows in (SMALL, MEDIUM, LARGE)),
    _command("explain", _BOOSTER, MEDIUM, "CatBoost"),
    *(_reading("CSV", n_rows) for n_rows in (MEDIUM, LARGE)),
    _reading("Parquet", LARGE),
)
JOBS = (*_FITS, *_PREDICTIONS, *_EXPLANATIONS, *_COMMANDS)


def time_calls(
    calls: dict[str, TimedCall], clock: Callable[[], float] = time.perf_counter
) -> tuple[dict[str, float], dict[str, Any]]:
    """Best times and last results. A first call is counted only if it is a peer's and is long."""
    best, results, counts = {}, {}, {}
    for turn in range(_TURNS + 1):
        for name, timed in calls.items():
            is_ours = name == HORNBEAM.name
            if turn > is_ours and best[name] >= _ONCE_FROM_SECONDS:
                continue
            time.sleep(0.02)  # The previous library's threads may still be spinning.
            count, started = counts.get(name, 1), clock()
            for _ in range(count):
                results[name] = timed.call()
            seconds = (clock() - started) / count
            best[name] = seconds if turn <= 1 else min(seconds, best[name])
            counts[name] = int(_LEAST_SECONDS / max(seconds, 1e-6)) + 1
    return best, results


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield [
        "Job",
        "Hornbeam, ms",
        "Fastest other library",
        "Its time, ms",
        "Speed-up",
        "Hornbeam's loss",
        "Its loss",
    ]
    for job in JOBS:
        if only not in job.name:
            continue
        calls = {name: job.make_call(name, threads, seed) for name in (HORNBEAM.name, *job.peers)}
        seconds, results = time_calls(calls)
        pair = ours, peer = HORNBEAM.name, min(job.peers, key=seconds.__getitem__)
        times = [f"{float(f'{seconds[name] * 1e3:.3g}'):,g}" for name in pair]
        fitted = [(calls[name].evaluate, results[name]) for name in pair]
        losses = [f"{evaluate(result):.4g}" if evaluate else "" for evaluate, result in fitted]
        yield [job.name, times[0], peer, times[1], f"{seconds[peer] / seconds[ours]:.1f}×", *losses]

"""How the time and memory of each operation grow when one dimension of its job grows tenfold."""

from __future__ import annotations

import ctypes
import gc
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks.forms import Shape, sample
from benchmarks.measuring import Cost, cost, in_new_process


@dataclass(frozen=True)
class Size:
    rows: int = 5_000
    columns: int = 16
    """Of numbers. There are two more of text."""
    trees: int = 20
    classes: int = 2
    levels: int = 40
    queried: int = 25
    """Rows in a ranker's query."""


class Bench:
    """A pandas frame of one size, and models of it."""

    def __init__(self, size: Size, threads: int, seed: int, folder: Path) -> None:
        data = sample(Shape("pandas", size.rows, size.columns, (5, size.levels)), size.rows, seed)
        self.size, self.threads, self.folder = size, threads, folder
        self.X, self.amounts = data.X, data.target("regression")
        self.labels = data.target("multiclass", size.classes)

    def make(self, name: str, **options: Any) -> Any:
        model = getattr(hb, name)(n_jobs=self.threads)
        if "n_estimators" in model.get_params():
            model.set_params(n_estimators=self.size.trees)
        return model.set_params(**options)

    def target(self, model: Any) -> np.ndarray:
        return self.amounts if type(model).__name__.endswith("Regressor") else self.labels


_Call = Callable[[], Any]
_Use = Callable[[Bench, Any], _Call]


def _fitting(name: str, **options: Any) -> Callable[[Bench], _Call]:
    def prepare(bench: Bench) -> _Call:
        model, queries = bench.make(name, **options), np.arange(len(bench.X)) // bench.size.queried
        extra = {"groups": queries} if name.endswith("Ranker") else {}
        return partial(model.fit, bench.X, bench.target(model), **extra)

    return prepare


def _using(use: _Use, name: str, rows: int | None = None, **options: Any) -> Callable[..., _Call]:
    """Fitting, on the first `rows` rows, is not timed."""

    def prepare(bench: Bench) -> _Call:
        model = bench.make(name, **options)
        return use(bench, model.fit(bench.X[:rows], bench.target(model)[:rows]))

    return prepare


def _method(name: str, *arguments: Any, rows: int | None = None, **options: Any) -> _Use:
    return lambda bench, model: partial(getattr(model, name), bench.X[:rows], *arguments, **options)


def _judging(function: Callable[..., Any], **options: Any) -> _Use:
    return lambda bench, model: partial(function, model, bench.X, bench.target(model), **options)


def _staged(bench: Bench, model: Any) -> _Call:
    return lambda: deque(model.staged_predict(bench.X), 0)


def _report(bench: Bench, model: Any) -> _Call:
    return lambda: hb.report(model, bench.X, bench.target(model)).save(bench.folder / "page.html")


def _saving(bench: Bench, model: Any) -> _Call:
    path = bench.folder / "model.hb"
    return lambda: (model.save(path), hb.load(path).predict(bench.X[:1]))


def _exporting(kind: str) -> _Use:
    return lambda bench, model: partial(model.export, bench.folder / "model", kind)


def _importing(kind: str, name: str) -> _Use:
    def use(bench: Bench, model: Any) -> _Call:
        model.export(bench.folder / name, kind)
        return partial(hb.from_model, bench.folder / name)

    return use


def _reading(bench: Bench) -> _Call:
    import polars as pl

    pl.from_pandas(bench.X).write_csv(bench.folder / "table.csv")
    return partial(hb.read_table, bench.folder / "table.csv")


def _pruning(bench: Bench) -> _Call:
    tree = bench.make("DecisionTreeRegressor")
    return partial(tree.cost_complexity_pruning_path, bench.X, bench.amounts)


_BOOSTER, _CLASSIFIER = "GradientBoostingRegressor", "GradientBoostingClassifier"
_FOREST, _VOTERS = "RandomForestRegressor", "RandomForestClassifier"
_FITTED = 5_000
_OPERATIONS = {
    "fit booster": _fitting(_BOOSTER),
    "fit classifier": _fitting(_CLASSIFIER),
    "fit absolute error": _fitting(_BOOSTER, loss="absolute_error"),
    "fit with statistics": _fitting(_BOOSTER, category_statistics=True, linear_columns=True),
    "fit ranker": _fitting("GradientBoostingRanker"),
    "fit default booster": _fitting(_CLASSIFIER, n_estimators="auto"),
    "fit Auto": _fitting("AutoRegressor"),
    "fit tree": _fitting("DecisionTreeRegressor"),
    "fit forest": _fitting(_VOTERS, n_estimators=4),
    "fit forest, out-of-bag score": _fitting(_VOTERS, oob_score=True, max_depth=8),
    "fit AdaBoost": _fitting("AdaBoostClassifier"),
    "fit AdaBoost.R2": _fitting("AdaBoostRegressor"),
    "pruning path": _pruning,
    "predict": _using(_method("predict_proba"), _CLASSIFIER, _FITTED),
    "staged_predict": _using(_staged, _BOOSTER, _FITTED),
    "predict_set": _using(_method("predict_set"), _VOTERS, _FITTED),
    "predict_quantiles": _using(_method("predict_quantiles", [0.1, 0.9]), _FOREST, _FITTED),
    "decision_path": _using(_method("decision_path"), "DecisionTreeRegressor", _FITTED),
    "calibrate": _using(_judging(lambda model, X, y: model.calibrate(X, y)), _BOOSTER, _FITTED),
    "explain": _using(_method("explain"), _BOOSTER, _FITTED),
    "explain 500 rows": _using(_method("explain", rows=500), _CLASSIFIER),
    "permutation importance": _using(
        _judging(hb.importance, method="permutation", n_repeats=1), _BOOSTER, _FITTED
    ),
    "partial dependence": _using(
        lambda bench, model: partial(hb.partial_dependence, model, bench.X, "k1"), _BOOSTER, _FITTED
    ),
    "report": _using(_report, _CLASSIFIER, _FITTED),
    "save and load": _using(_saving, _BOOSTER),
    "save and load forest": _using(_saving, _VOTERS, n_estimators=4),
    **{
        f"export {kind}": _using(_exporting(kind), _BOOSTER)
        for kind in ("onnx", "sql", "xgboost", "lightgbm")
    },
    "import xgboost": _using(_importing("xgboost", "model.json"), _BOOSTER),
    "import lightgbm": _using(_importing("lightgbm", "model.txt"), _BOOSTER),
    "read_table": _reading,
}
_PORTING = tuple(name for name in _OPERATIONS if name.startswith(("export", "import")))


class Trial(NamedTuple):
    operation: str
    dimension: str
    size: Size

    @property
    def name(self) -> str:
        return f"{self.operation}, {self.dimension}"

    def scaled(self, factor: float) -> Size:
        count = int(getattr(self.size, self.dimension) * factor)
        return replace(self.size, **{self.dimension: count})


def _trials(dimension: str, size: Size, *operations: str) -> list[Trial]:
    return [Trial(operation, dimension, size) for operation in operations]


TRIALS = (
    *_trials(
        "rows",
        Size(rows=200_000),
        *("fit booster", "fit absolute error", "fit with statistics", "fit ranker", "fit tree"),
        *("fit forest", "fit forest, out-of-bag score", "fit AdaBoost", "fit AdaBoost.R2"),
        *("predict", "staged_predict", "predict_set", "predict_quantiles", "decision_path"),
        *("calibrate", "explain", "permutation importance", "partial dependence", "report"),
        *("save and load forest", "read_table"),
    ),
    *_trials("rows", Size(rows=50_000), "fit default booster", "fit Auto", "pruning path"),
    *_trials(
        "columns",
        Size(rows=2_000, columns=1_000),
        *("fit booster", "fit with statistics", "fit forest", "predict", "explain"),
        *("permutation importance", "report", "save and load", "export onnx", "read_table"),
    ),
    *_trials(
        "trees",
        Size(trees=500),
        *("fit booster", "fit forest, out-of-bag score", "fit AdaBoost.R2", "predict"),
        *("staged_predict", "explain 500 rows", "report", "save and load", *_PORTING),
    ),
    *_trials(
        "classes",
        Size(rows=20_000, trees=5, classes=100),
        *("fit classifier", "fit forest", "fit AdaBoost", "predict", "explain 500 rows"),
        *("report", "save and load forest"),
    ),
    *_trials(
        "levels",
        Size(rows=300_000, levels=5_000),
        *("fit booster", "fit with statistics", "fit forest", "explain 500 rows"),
        *("save and load", "export onnx", "export sql", "read_table"),
    ),
    *_trials("queried", Size(rows=100_000, queried=1_000), "fit ranker"),
)


def measure(
    trial: Trial, threads: int, seed: int, clock: Callable[[], float] = time.perf_counter
) -> list[Cost]:
    """At the trial's size and at ten times it, after a small run that loads the code."""
    costs = []
    for size in (trial.scaled(0.1), trial.size, trial.scaled(10)):
        with tempfile.TemporaryDirectory() as folder:
            call = _OPERATIONS[trial.operation](Bench(size, threads, seed, Path(folder)))
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # Or the call could use freed memory, unseen.
            costs.append(cost(call, clock))
    return costs[1:]


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Operation", "Grown from", "Seconds", "At 10×", "Ratio", "MB", "At 10×"]
    for trial in TRIALS:
        if only in trial.name:
            usual, large = in_new_process(measure, trial, threads, seed)
            yield [
                trial.operation,
                f"{getattr(trial.size, trial.dimension):,} {trial.dimension}",
                *(f"{own.seconds:.3g}" for own in (usual, large)),
                f"{large.seconds / usual.seconds:.1f}",
                *(f"{round(own.megabytes):,}" for own in (usual, large)),
            ]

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
    """Numeric columns. The table also has two text columns."""
    trees: int = 20
    classes: int = 2
    categories: int = 40
    rows_per_query: int = 25
    """Used only by a ranker."""


class Workload:
    """A pandas frame of one size, and models of it."""

    def __init__(self, size: Size, threads: int, seed: int, folder: Path) -> None:
        data = sample(
            Shape("pandas", size.rows, size.columns, (5, size.categories)), size.rows, seed
        )
        self.size, self.threads, self.folder = size, threads, folder
        self.X, self.regression_target = data.X, data.target("regression")
        self.labels = data.target("multiclass", size.classes)

    def make(self, name: str, **options: Any) -> Any:
        model = getattr(hb, name)(n_jobs=self.threads)
        if "n_estimators" in model.get_params():
            model.set_params(n_estimators=self.size.trees)
        return model.set_params(**options)

    def target(self, model: Any) -> np.ndarray:
        return self.regression_target if type(model).__name__.endswith("Regressor") else self.labels


_Call = Callable[[], Any]
_Use = Callable[[Workload, Any], _Call]


def _fitting(name: str, **options: Any) -> Callable[[Workload], _Call]:
    def prepare(workload: Workload) -> _Call:
        model, queries = (
            workload.make(name, **options),
            np.arange(len(workload.X)) // workload.size.rows_per_query,
        )
        extra = {"groups": queries} if name.endswith("Ranker") else {}
        return partial(model.fit, workload.X, workload.target(model), **extra)

    return prepare


def _using(use: _Use, name: str, rows: int | None = None, **options: Any) -> Callable[..., _Call]:
    """Fitting, on the first `rows` rows, is not timed."""

    def prepare(workload: Workload) -> _Call:
        model = workload.make(name, **options)
        return use(workload, model.fit(workload.X[:rows], workload.target(model)[:rows]))

    return prepare


def _method(name: str, *arguments: Any, rows: int | None = None, **options: Any) -> _Use:
    return lambda workload, model: partial(
        getattr(model, name), workload.X[:rows], *arguments, **options
    )


def _with_target(function: Callable[..., Any], **options: Any) -> _Use:
    return lambda workload, model: partial(
        function, model, workload.X, workload.target(model), **options
    )


def _staged(workload: Workload, model: Any) -> _Call:
    return lambda: deque(model.staged_predict(workload.X), 0)


def _report(workload: Workload, model: Any) -> _Call:
    return lambda: hb.report(model, workload.X, workload.target(model)).save(
        workload.folder / "page.html"
    )


def _saving(workload: Workload, model: Any) -> _Call:
    path = workload.folder / "model.hb"
    return lambda: (model.save(path), hb.load(path).predict(workload.X[:1]))


def _exporting(kind: str) -> _Use:
    return lambda workload, model: partial(model.export, workload.folder / "model", kind)


def _importing(kind: str, name: str) -> _Use:
    def use(workload: Workload, model: Any) -> _Call:
        model.export(workload.folder / name, kind)
        return partial(hb.from_model, workload.folder / name)

    return use


def _reading(workload: Workload) -> _Call:
    import polars as pl

    pl.from_pandas(workload.X).write_csv(workload.folder / "table.csv")
    return partial(hb.read_table, workload.folder / "table.csv")


def _pruning(workload: Workload) -> _Call:
    tree = workload.make("DecisionTreeRegressor")
    return partial(tree.cost_complexity_pruning_path, workload.X, workload.regression_target)


_BOOSTER, _CLASSIFIER = "GradientBoostingRegressor", "GradientBoostingClassifier"
_FOREST_REGRESSOR, _FOREST_CLASSIFIER = "RandomForestRegressor", "RandomForestClassifier"
_FITTED_ROWS = 5_000
_OPERATIONS = {
    "fit booster": _fitting(_BOOSTER),
    "fit classifier": _fitting(_CLASSIFIER),
    "fit absolute error": _fitting(_BOOSTER, loss="absolute_error"),
    "fit with statistics": _fitting(_BOOSTER, category_statistics=True, linear_columns=True),
    "fit ranker": _fitting("GradientBoostingRanker"),
    "fit default booster": _fitting(_CLASSIFIER, n_estimators="auto"),
    "fit Auto": _fitting("AutoRegressor"),
    "fit tree": _fitting("DecisionTreeRegressor"),
    "fit forest": _fitting(_FOREST_CLASSIFIER, n_estimators=4),
    "fit forest, out-of-bag score": _fitting(_FOREST_CLASSIFIER, oob_score=True, max_depth=8),
    "fit AdaBoost": _fitting("AdaBoostClassifier"),
    "fit AdaBoost.R2": _fitting("AdaBoostRegressor"),
    "pruning path": _pruning,
    "predict": _using(_method("predict_proba"), _CLASSIFIER, _FITTED_ROWS),
    "staged_predict": _using(_staged, _BOOSTER, _FITTED_ROWS),
    "predict_set": _using(_method("predict_set"), _FOREST_CLASSIFIER, _FITTED_ROWS),
    "predict_quantiles": _using(
        _method("predict_quantiles", [0.1, 0.9]), _FOREST_REGRESSOR, _FITTED_ROWS
    ),
    "decision_path": _using(_method("decision_path"), "DecisionTreeRegressor", _FITTED_ROWS),
    "calibrate": _using(
        _with_target(lambda model, X, y: model.calibrate(X, y)), _BOOSTER, _FITTED_ROWS
    ),
    "explain": _using(_method("explain"), _BOOSTER, _FITTED_ROWS),
    "explain 500 rows": _using(_method("explain", rows=500), _CLASSIFIER),
    "permutation importance": _using(
        _with_target(hb.importance, method="permutation", n_repeats=1), _BOOSTER, _FITTED_ROWS
    ),
    "partial dependence": _using(
        lambda workload, model: partial(hb.partial_dependence, model, workload.X, "k1"),
        _BOOSTER,
        _FITTED_ROWS,
    ),
    "report": _using(_report, _CLASSIFIER, _FITTED_ROWS),
    "save and load": _using(_saving, _BOOSTER),
    "save and load forest": _using(_saving, _FOREST_CLASSIFIER, n_estimators=4),
    **{
        f"export {kind}": _using(_exporting(kind), _BOOSTER)
        for kind in ("onnx", "sql", "xgboost", "lightgbm")
    },
    "import xgboost": _using(_importing("xgboost", "model.json"), _BOOSTER),
    "import lightgbm": _using(_importing("lightgbm", "model.txt"), _BOOSTER),
    "read_table": _reading,
}
_EXPORTS_AND_IMPORTS = tuple(name for name in _OPERATIONS if name.startswith(("export", "import")))


class GrowthCase(NamedTuple):
    operation: str
    dimension: str
    size: Size

    @property
    def name(self) -> str:
        return f"{self.operation}, {self.dimension}"

    def scaled(self, factor: float) -> Size:
        count = int(getattr(self.size, self.dimension) * factor)
        return replace(self.size, **{self.dimension: count})


def _cases(dimension: str, size: Size, *operations: str) -> list[GrowthCase]:
    return [GrowthCase(operation, dimension, size) for operation in operations]


CASES = (
    *_cases(
        "rows",
        Size(rows=200_000),
        *("fit booster", "fit absolute error", "fit with statistics", "fit ranker", "fit tree"),
        *("fit forest", "fit forest, out-of-bag score", "fit AdaBoost", "fit AdaBoost.R2"),
        *("predict", "staged_predict", "predict_set", "predict_quantiles", "decision_path"),
        *("calibrate", "explain", "permutation importance", "partial dependence", "report"),
        *("save and load forest", "read_table"),
    ),
    *_cases("rows", Size(rows=50_000), "fit default booster", "fit Auto", "pruning path"),
    *_cases(
        "columns",
        Size(rows=2_000, columns=1_000),
        *("fit booster", "fit with statistics", "fit forest", "predict", "explain"),
        *("permutation importance", "report", "save and load", "export onnx", "read_table"),
    ),
    *_cases(
        "trees",
        Size(trees=500),
        *("fit booster", "fit forest, out-of-bag score", "fit AdaBoost.R2", "predict"),
        *("staged_predict", "explain 500 rows", "report", "save and load", *_EXPORTS_AND_IMPORTS),
    ),
    *_cases(
        "classes",
        Size(rows=20_000, trees=5, classes=100),
        *("fit classifier", "fit forest", "fit AdaBoost", "predict", "explain 500 rows"),
        *("report", "save and load forest"),
    ),
    *_cases(
        "categories",
        Size(rows=300_000, categories=5_000),
        *("fit booster", "fit with statistics", "fit forest", "explain 500 rows"),
        *("save and load", "export onnx", "export sql", "read_table"),
    ),
    *_cases("rows_per_query", Size(rows=100_000, rows_per_query=1_000), "fit ranker"),
)


def measure(
    case: GrowthCase, threads: int, seed: int, clock: Callable[[], float] = time.perf_counter
) -> list[Cost]:
    """The cost at the case's size and at ten times it, after a small run that loads the code."""
    costs = []
    for size in (case.scaled(0.1), case.size, case.scaled(10)):
        with tempfile.TemporaryDirectory() as folder:
            call = _OPERATIONS[case.operation](Workload(size, threads, seed, Path(folder)))
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # Otherwise reused memory would not be counted.
            costs.append(cost(call, clock))
    return costs[1:]


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Operation", "Base size", "Seconds", "Seconds at 10×", "Time ratio", "MB", "MB at 10×"]
    for case in CASES:
        if only in case.name:
            usual, large = in_new_process(measure, case, threads, seed)
            yield [
                case.operation,
                f"{getattr(case.size, case.dimension):,} {case.dimension.replace('_', ' ')}",
                *(f"{run.seconds:.3g}" for run in (usual, large)),
                f"{large.seconds / usual.seconds:.1f}",
                *(f"{round(run.megabytes):,}" for run in (usual, large)),
            ]

"""Fast tree ensembles that take your table as it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam import datasets, diagnostics
    from hornbeam import distributed as distributed
    from hornbeam import mlflow as mlflow
    from hornbeam import plot as plot
    from hornbeam.data.files.frames import read_table
    from hornbeam.data.files.scans import scan_table
    from hornbeam.diagnostics.dependence import partial_dependence
    from hornbeam.diagnostics.importances import importance
    from hornbeam.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from hornbeam.estimators.additive import AdditiveClassifier, AdditiveRegressor
    from hornbeam.estimators.auto import AutoClassifier, AutoRegressor
    from hornbeam.estimators.bagging import BaggingClassifier, BaggingRegressor
    from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from hornbeam.estimators.causal import CausalForest
    from hornbeam.estimators.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from hornbeam.estimators.isolation import IsolationForest
    from hornbeam.estimators.loading import from_model, load
    from hornbeam.estimators.porting.conversion import from_params
    from hornbeam.estimators.ranker import GradientBoostingRanker
    from hornbeam.estimators.survival import GradientBoostingSurvival, RandomSurvivalForest
    from hornbeam.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from hornbeam.reporting import report as report

__version__ = "0.1.0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "GradientBoostingSurvival",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "datasets",
    "diagnostics",
    "from_model",
    "from_params",
    "importance",
    "load",
    "partial_dependence",
    "read_table",
    "scan_table",
]
_WITH_EXTRA = ("distributed", "mlflow", "plot", "report")
"""Kept out of `__all__`, so that `import *` works without Dask, MLflow or Matplotlib."""

# Imported when first used, so that a program waits only for what it needs.
_MODULES = ("datasets", "diagnostics", "distributed", "mlflow", "plot")
_HOMES = {
    "from_model": "estimators.loading",
    "from_params": "estimators.porting.conversion",
    "importance": "diagnostics.importances",
    "load": "estimators.loading",
    "partial_dependence": "diagnostics.dependence",
    "read_table": "data.files.frames",
    "report": "reporting",
    "scan_table": "data.files.scans",
}


def __getattr__(name: str) -> Any:
    estimators = import_module("hornbeam.estimators")

    if name not in (*__all__, *_WITH_EXTRA, *estimators.MODULES):
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    if name in _MODULES:
        return import_module(f"hornbeam.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"hornbeam.{_HOMES[name]}"), name)
    else:
        globals()[name] = estimators.estimator_class(name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_WITH_EXTRA, "__version__"]

"""Fast tree ensembles that take your table as it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam import datasets, diagnostics
    from hornbeam.diagnostics.dependence import partial_dependence
    from hornbeam.diagnostics.importances import importance
    from hornbeam.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from hornbeam.estimators.bagging import BaggingClassifier, BaggingRegressor
    from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from hornbeam.estimators.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from hornbeam.estimators.loading import from_model, load
    from hornbeam.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "datasets",
    "diagnostics",
    "from_model",
    "importance",
    "load",
    "partial_dependence",
]

# Imported when first used, so that the command line answers --help without loading Numba.
_MODULES = ("datasets", "diagnostics")
_HOMES = {
    "AdaBoost": "estimators.adaboost",
    "Bagging": "estimators.bagging",
    "DecisionTree": "estimators.tree",
    "ExtraTrees": "estimators.forest",
    "GradientBoosting": "estimators.boosting",
    "RandomForest": "estimators.forest",
    "from_model": "estimators.loading",
    "importance": "diagnostics.importances",
    "load": "estimators.loading",
    "partial_dependence": "diagnostics.dependence",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    if name in _MODULES:
        return import_module(f"hornbeam.{name}")
    home = _HOMES[name.removesuffix("Classifier").removesuffix("Regressor")]
    value = globals()[name] = getattr(import_module(f"hornbeam.{home}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

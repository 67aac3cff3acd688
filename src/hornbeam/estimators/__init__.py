"""The scikit-learn surface: parameters in, model out."""

from importlib import import_module
from typing import Any

_FAMILIES = {
    "AdaBoost": "adaboost",
    "Auto": "auto",
    "Bagging": "bagging",
    "DecisionTree": "tree",
    "ExtraTrees": "forest",
    "GradientBoosting": "boosting",
    "Imported": "imported",
    "RandomForest": "forest",
}
HOMES = {"GradientBoostingRanker": "ranker"} | {
    family + task: home
    for family, home in _FAMILIES.items()
    for task in ("Classifier", "Regressor")
}
"""The module of each estimator."""


def estimator_class(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{HOMES[name]}"), name)

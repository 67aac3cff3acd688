"""The scikit-learn surface: an estimator checks its parameters and calls a learner."""

from importlib import import_module
from typing import Any

MODULES = {
    "AdaBoostClassifier": "adaboost",
    "AdaBoostRegressor": "adaboost",
    "AutoClassifier": "auto",
    "AutoRegressor": "auto",
    "BaggingClassifier": "bagging",
    "BaggingRegressor": "bagging",
    "DecisionTreeClassifier": "tree",
    "DecisionTreeRegressor": "tree",
    "ExtraTreesClassifier": "forest",
    "ExtraTreesRegressor": "forest",
    "GradientBoostingClassifier": "boosting",
    "GradientBoostingRanker": "ranker",
    "GradientBoostingRegressor": "boosting",
    "ImportedClassifier": "imported",
    "ImportedRegressor": "imported",
    "RandomForestClassifier": "forest",
    "RandomForestRegressor": "forest",
}
"""Where each estimator is defined. One that is listed here can be saved and loaded."""


def estimator_class(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)

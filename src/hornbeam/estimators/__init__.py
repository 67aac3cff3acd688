"""The scikit-learn surface: an estimator checks its parameters and calls a learner."""

from importlib import import_module
from typing import Any

MODULES = {
    "AdaBoostClassifier": "adaboost",
    "AdaBoostRegressor": "adaboost",
    "AdditiveClassifier": "additive",
    "AdditiveRegressor": "additive",
    "AutoClassifier": "auto",
    "AutoRegressor": "auto",
    "BaggingClassifier": "bagging",
    "BaggingRegressor": "bagging",
    "CausalForest": "causal",
    "DecisionTreeClassifier": "tree",
    "DecisionTreeRegressor": "tree",
    "ExtraTreesClassifier": "forest",
    "ExtraTreesRegressor": "forest",
    "GradientBoostingClassifier": "boosting",
    "GradientBoostingRanker": "ranker",
    "GradientBoostingRegressor": "boosting",
    "GradientBoostingSurvival": "survival",
    "ImportedClassifier": "imported",
    "ImportedRegressor": "imported",
    "IsolationForest": "isolation",
    "RandomForestClassifier": "forest",
    "RandomForestRegressor": "forest",
    "RandomSurvivalForest": "survival",
}
"""Where each estimator is defined. One that is listed here can be saved and loaded."""


def estimator_class(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)

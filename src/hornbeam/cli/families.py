"""Make the estimator that `--model`, `--set` and `--time-budget` ask for."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from typing import Any

import hornbeam
from hornbeam.deferred import deferred

advice = deferred("hornbeam.estimators.porting.advice")
CLASS_NAMES = {
    "tree": "DecisionTree",
    "bagging": "Bagging",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
    "auto": "Auto",
}
_ENDINGS = {"classification": "Classifier", "regression": "Regressor", "ranking": "Ranker"}


def make_estimator(
    family: str, task: str, parameters: dict[str, Any], on_dask: bool = False
) -> Any:
    name = CLASS_NAMES[family] + _ENDINGS[task]
    estimator = getattr(hornbeam.distributed if on_dask else hornbeam, name)()
    if hasattr(estimator, "estimator") and any("__" in name for name in parameters):
        estimator.set_params(estimator=estimator.member_template())
    known = estimator.get_params()
    if unknown := [name for name in parameters if name not in known]:
        sentences = [
            f"--model {family} has no parameter {', '.join(map(repr, unknown))}.",
            *(advice.for_name(type(estimator), "__init__", name) for name in unknown),
            f"It has {', '.join(known)}.",
            "The other kinds of --model have more." * (family == "auto"),
        ]
        raise ValueError(" ".join(filter(None, sentences)))
    return estimator.set_params(**parameters)


def budget_parameters(families: Collection[str], seconds: float | None) -> dict[str, Any]:
    if seconds is None:
        return {}
    if "auto" not in families:
        raise ValueError("--time-budget is for --model auto.")
    if not seconds > 0:
        raise ValueError(f"--time-budget is in seconds, above 0, but got {seconds:g}.")
    return {"time_budget": seconds}


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    words = {"true": True, "false": False, "none": None}
    parameters = {}
    for setting in settings:
        name, has_value, value = map(str.strip, setting.partition("="))
        if not has_value:
            raise ValueError(f"--set takes NAME=VALUE, such as max_depth=4, but got {setting!r}.")
        try:
            parameters[name] = words[value] if value in words else ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError):
            parameters[name] = value
    return parameters

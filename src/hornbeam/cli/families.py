"""Choose and make the estimator that `--model`, `--set` and `--time-budget` ask for."""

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
    "additive": "Additive",
}
_ESTIMATORS = {
    "classification": {family: f"{name}Classifier" for family, name in CLASS_NAMES.items()},
    "regression": {family: f"{name}Regressor" for family, name in CLASS_NAMES.items()},
    "ranking": {"boosting": "GradientBoostingRanker"},
    "survival": {"boosting": "GradientBoostingSurvival", "forest": "RandomSurvivalForest"},
    "treatment": {"forest": "CausalForest"},
    "anomaly": {"forest": "IsolationForest"},
}
"""For each task. Where it has no `auto`, the first is the default."""
_BOOSTED = ("additive", "auto", "boosting")
_FAMILIES_BY_OPTION = {
    "--free-text": ("auto", "boosting"),
    "--metric": _BOOSTED,
    "--offset": _BOOSTED,
    "--scheduler": ("boosting", "forest", "extra-trees"),
}


def choose_family(
    given: str | None, task: str, options: Collection[str], parameters: Collection[str]
) -> str:
    """Given --model, and the names of the other options and of the parameters in --set."""
    families = list(_ESTIMATORS[task])
    family = given or (_usual_family(options, parameters) if "auto" in families else families[0])
    if family not in families:
        raise ValueError(f"--task {task} takes --model {_either(families)}, but not {family}.")
    for option, able in _FAMILIES_BY_OPTION.items():
        if option in options and family not in able:
            choices = _either([other for other in able if other in families])
            raise ValueError(f"{option} takes --model {choices}, but not {family}.")
    return family


def _usual_family(options: Collection[str], parameters: Collection[str]) -> str:
    needs_booster = "--scheduler" in options or (
        "--offset" in options
        and not set(parameters) <= hornbeam.AutoRegressor().get_params().keys()
    )
    return "boosting" if needs_booster else "auto"


def _either(names: Sequence[str]) -> str:
    return (" or " if len(names) == 2 else ", ").join(names)


def make_estimator(
    family: str, task: str, parameters: dict[str, Any], on_dask: bool = False
) -> Any:
    name = _ESTIMATORS[task][family]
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

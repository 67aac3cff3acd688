"""Every estimator and loss on tables with duplicate rows, weights, groups, trends and outliers."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

import hornbeam as hb
from benchmarks.untidy_tables import TRAITS, Case, make_case, suits

_SEEDS, _QUANTILE, _MIN_PROBABILITY = 3, 0.9, 1e-4


class Loss(NamedTuple):
    target: str
    lightgbm_objective: str
    measure: Any
    quantile: float | None = None
    """The quantile of the targets that is the best constant prediction, or None for their mean."""


def _deviance(power: float) -> Any:
    return lambda y, predicted: metrics.mean_tweedie_deviance(y, predicted, power=power)


def _log_loss(y: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], _MIN_PROBABILITY)).mean())


def _pinball(y: np.ndarray, predicted: np.ndarray) -> float:
    return metrics.mean_pinball_loss(y, predicted, alpha=_QUANTILE)


LOSSES = {
    "squared_error": Loss("number", "l2", metrics.root_mean_squared_error),
    "absolute_error": Loss("number", "l1", metrics.mean_absolute_error, 0.5),
    "huber": Loss("number", "huber", metrics.mean_absolute_error, 0.5),
    "quantile": Loss("number", "quantile", _pinball, _QUANTILE),
    "poisson": Loss("count", "poisson", _deviance(1)),
    "tweedie": Loss("cost", "tweedie", _deviance(1.5)),
    "gamma": Loss("size", "gamma", _deviance(2)),
    "log_loss": Loss("class", "binary", _log_loss),
    "exponential": Loss("class", "binary", _log_loss),
    "three classes": Loss("grade", "multiclass", _log_loss),
}
_LOSSES_OF_EVERY_FAMILY = ("squared_error", "log_loss", "three classes")
FAMILIES = {
    "Auto": ("Auto", {}),
    "default booster": ("GradientBoosting", {}),
    "booster of 30 rounds": ("GradientBoosting", {"n_estimators": 30, "max_depth": 3}),
    "forest": ("RandomForest", {"oob_score": True}),
    "extra trees": ("ExtraTrees", {}),
    "bagging": ("Bagging", {"n_estimators": 30, "oob_score": True}),
    "AdaBoost": ("AdaBoost", {}),
    "tree": ("DecisionTree", {"min_samples_leaf": 0.03}),
}


class Result(NamedTuple):
    """NaN where a figure does not apply."""

    over_constant: float
    over_lightgbm: float
    over_estimated: float
    """The loss on new rows, divided by the model's out-of-fold or out-of-bag estimate of it."""
    coverage: float
    """The fraction of new rows that the 90% intervals or sets cover."""
    total: float
    """The sum of the predictions divided by that of the targets, on new rows."""


def combinations() -> Iterator[tuple[str, str, str]]:
    for trait in TRAITS:
        for family, (name, _) in FAMILIES.items():
            for loss in LOSSES if name == "GradientBoosting" else _LOSSES_OF_EVERY_FAMILY:
                # AdaBoost refuses a table on which its first stump is no better than chance.
                if suits(trait, LOSSES[loss].target) and (trait, name) != ("balanced", "AdaBoost"):
                    yield trait, family, loss


def _has_classes(loss: str) -> bool:
    return LOSSES[loss].target in ("class", "grade")


def _predict(model: Any, X: pd.DataFrame, loss: str) -> np.ndarray:
    return model.predict_proba(X) if _has_classes(loss) else model.predict(X)


def _fit(case: Case, family: str, loss: str, threads: int) -> Any:
    name, options = FAMILIES[family]
    if name == "GradientBoosting" and loss != "three classes":
        options = options | {"loss": loss}
    kind = getattr(hb, name + ("Classifier" if _has_classes(loss) else "Regressor"))
    model = kind(n_jobs=threads, **options)
    relations = case.relations if "groups" in inspect.signature(model.fit).parameters else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "y is .* as far from the median")
        return model.fit(case.X, case.y, case.sample_weight, **relations)


def _constant_loss(case: Case, loss: str) -> float:
    """The loss of the best constant prediction, computed without the planted outlier."""
    y = case.y[case.y != 999_999]
    if _has_classes(loss):
        constant = np.bincount(y) / len(y)
    else:
        quantile = LOSSES[loss].quantile
        constant = y.mean() if quantile is None else np.quantile(y, quantile)
    return LOSSES[loss].measure(case.y_new, np.array([constant] * len(case.y_new)))


def _lightgbm_loss(case: Case, loss: str) -> float:
    import lightgbm

    both = pd.concat([case.X, case.X_new])
    both = both.apply(
        lambda part: part.astype({"M": "int64", "O": "category"}.get(part.dtype.kind, float))
    )
    kind = lightgbm.LGBMClassifier if _has_classes(loss) else lightgbm.LGBMRegressor
    model = kind(objective=LOSSES[loss].lightgbm_objective, n_jobs=1, verbose=-1)
    model.fit(both[: len(case.y)], case.y, case.sample_weight)
    return LOSSES[loss].measure(case.y_new, _predict(model, both[len(case.y) :], loss))


def _estimated_loss(model: Any, case: Case, loss: str) -> float:
    for name in ("oof_prediction_", "oob_decision_function_", "oob_prediction_"):
        if hasattr(model, name):
            predicted = getattr(model, name)
            is_known = ~np.isnan(predicted.reshape(len(case.y), -1)[:, 0])
            return LOSSES[loss].measure(case.y[is_known], predicted[is_known]) or np.nan
    return np.nan


def _coverage(model: Any, case: Case) -> float:
    if not getattr(model, "is_calibrated_", False):
        return np.nan
    if hasattr(model, "predict_set"):
        return model.predict_set(case.X_new)[np.arange(len(case.y_new)), case.y_new].mean()
    low, high = model.predict_interval(case.X_new).T
    return np.mean((low <= case.y_new) & (case.y_new <= high))


def evaluate(trait: str, family: str, loss: str, seed: int, threads: int = 1) -> Result:
    case = make_case(trait, LOSSES[loss].target, seed)
    model = _fit(case, family, loss, threads)
    predicted = _predict(model, case.X_new, loss)
    found = LOSSES[loss].measure(case.y_new, predicted)
    # On a table with groups or time, only Auto's estimate and coverage are checked.
    # A forest is not given the groups or the time, so it cannot allow for them.
    is_checked = family == "Auto" or not case.relations
    return Result(
        found / _constant_loss(case, loss),
        found / _lightgbm_loss(case, loss),
        found / _estimated_loss(model, case, loss) if is_checked else np.nan,
        _coverage(model, case) if is_checked else np.nan,
        predicted.sum() / case.y_new.sum() if loss in ("poisson", "tweedie", "gamma") else np.nan,
    )


def results(only: str, threads: int, seed: int) -> pd.DataFrame:
    """Each combination's mean over the seeds."""
    means = {
        names: np.mean(
            [evaluate(*names, seed + number, threads) for number in range(_SEEDS)], axis=0
        )
        for names in combinations()
        if only in " ".join(names)
    }
    index = pd.MultiIndex.from_tuples(means, names=["trait", "family", "loss"])
    return pd.DataFrame(means.values(), index, Result._fields)


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """For each trait, the worst figure of any estimator and loss."""
    yield [
        "Trait",
        "Auto and default booster ÷ constant",
        "Auto and default booster ÷ LightGBM",
        "Forests ÷ constant",
        "Other models ÷ constant",
        "True loss ÷ estimated loss",
        "Coverage",
    ]
    for trait, found in results(only, threads, seed).groupby("trait", sort=False):
        is_default = found.index.isin(["Auto", "default booster"], "family")
        is_forest = found.index.isin(["forest", "extra trees"], "family")
        defaults = found[is_default].max()
        others = (found[part].over_constant.max() for part in (is_forest, ~is_default & ~is_forest))
        figures = defaults.over_constant, defaults.over_lightgbm, *others
        yield [
            str(trait),
            *(f"{figure:.2f}" for figure in figures),
            f"{found.over_estimated.max():.2f}",
            f"{found.coverage.min():.0%}",
        ]

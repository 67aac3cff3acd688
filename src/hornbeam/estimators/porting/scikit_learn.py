"""The settings of scikit-learn's `GradientBoosting…` and `HistGradientBoosting…`.

They always come from an estimator, which states its defaults.
"""

from __future__ import annotations

from typing import Any

from hornbeam.estimators.porting import values as v
from hornbeam.estimators.porting.table import (
    Library,
    NoEquivalentError,
    Parameters,
    Setting,
    Source,
    argument,
    ignored,
    unsupported,
)

_KEPT = (
    *("n_estimators", "learning_rate", "max_depth", "max_leaf_nodes", "min_samples_leaf"),
    *("subsample", "max_features", "max_bins", "l2_regularization", "class_weight", "alpha"),
    *("categorical_features", "monotonic_cst", "interaction_cst", "warm_start", "verbose"),
    "random_state",
)


def _is_classic(source: Source) -> bool:
    return "max_iter" not in source.given


def _is_classifier(source: Source) -> bool:
    return hasattr(source.booster, "classes_")


def _stops_early(source: Source) -> bool:
    if _is_classic(source):
        return "n_iter_no_change" in source.given
    if (value := source["early_stopping"]) == "auto":  # The number of rows decided.
        return getattr(source.estimator, "do_early_stopping_", False)
    return bool(value)


def _if_stopping(value: Any, source: Source) -> Any:
    return value if _stops_early(source) else Parameters()


def _validation_fraction(value: Any, source: Source) -> Any:
    if _stops_early(source) and not 0 < value < 1:
        raise NoEquivalentError
    return _if_stopping(value, source)


def _scoring(value: Any, source: Source) -> Any:
    if _is_classic(source) or not _stops_early(source):
        return Parameters()
    if callable(value):
        raise NoEquivalentError("Set `eval_metric` to a function `(y, prediction)`.")
    return v.metrics([value or ("accuracy" if _is_classifier(source) else "r2")], source, True)


def _split_gain(value: Any, source: Source) -> Any:
    if value and _is_classifier(source):
        raise NoEquivalentError("A classifier's `min_split_gain` is on another scale.")
    if not value or source["criterion"] == "friedman_mse":
        return value / 2
    if not hasattr(source.estimator, "estimators_"):
        raise NoEquivalentError
    return float(value * source.estimator.estimators_[0, 0].tree_.weighted_n_node_samples[0] / 2)


def _baseline(source: Source) -> dict[str, Any]:
    """A parameter that is None is not among the given ones, and here None is no default."""
    # Its classifier's leaves are one Newton step, which is shorter than our line search's.
    method = "newton" if _is_classifier(source) else "gradient"
    classic = {"method": method, "l2_regularization": 0} if _is_classic(source) else {}
    return {"max_depth": None, "random_state": None} | classic


def _hessian_factor(source: Source) -> float:
    count = source.n_classes or 0
    return count / (count - 1) if count > 2 and _is_classic(source) else 1


_SETTINGS = (
    Setting("loss", "loss", None, v.loss),
    *(Setting(name, name) for name in _KEPT),
    Setting("max_iter", "n_estimators"),
    Setting("quantile", "alpha"),
    Setting(
        "early_stopping",
        "n_iter_no_change",
        None,
        v.read_elsewhere,
        "Setting it turns early stopping on. The model is cut back to its best round.",
    ),
    Setting("n_iter_no_change", "n_iter_no_change", None, _if_stopping),
    Setting("scoring", "eval_metric", "", _scoring),
    Setting(
        "validation_fraction",
        "validation_fraction",
        0,
        _validation_fraction,
        "It must be a fraction, so divide a number of rows by `len(X)`.",
    ),
    Setting("tol", "tol", None, _if_stopping, "Here it is a fraction of the first loss."),
    Setting(
        "min_impurity_decrease",
        "min_split_gain",
        None,
        _split_gain,
        "In a regressor, multiply your value by half the number of rows. If it is from before "
        "scikit-learn 1.9, with the default `criterion`, just halve it.",
    ),
    argument("init", "offset", "Pass the initial model's raw predictions to `fit` and `predict`."),
    argument("monitor", "callbacks"),
    *ignored("criterion", "| check_input"),
    unsupported("ccp_alpha", 0),
    unsupported("min_samples_split", 2),
    unsupported("min_weight_fraction_leaf", 0),
)

SCIKIT_LEARN = Library(
    "scikit-learn",
    "sklearn",
    _SETTINGS,
    objectives={
        "squared_error": "squared_error | ls least_squares",
        "absolute_error": "absolute_error | lad least_absolute_deviation",
        "huber": "huber",
        "quantile": "quantile",
        "poisson": "poisson",
        "gamma": "gamma",
        "log_loss": "log_loss | deviance binary_crossentropy categorical_crossentropy",
        "exponential": "exponential",
    },
    metrics={
        "auc": "roc_auc",
        "average_precision": "average_precision",
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "f1": "f1",
        "log_loss": "neg_log_loss",
        "rmse": "neg_root_mean_squared_error | neg_mean_squared_error",
        "mae": "neg_mean_absolute_error",
        "mape": "neg_mean_absolute_percentage_error",
        "r2": "r2",
        "loss": "loss",
    },
    baseline=_baseline,
    hessian_factor=_hessian_factor,
)

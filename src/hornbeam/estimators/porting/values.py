"""Conversions of values that several libraries share."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from hornbeam.estimators.parameters import is_allowed
from hornbeam.estimators.porting.table import (
    RANKING,
    Conversion,
    NoEquivalentError,
    Parameters,
    Source,
)
from hornbeam.learners.metrics.named import LOSS, read_metrics
from hornbeam.learners.tasks import Regression

HALVE = "Halve your value."
AS_FLOAT = "Write a float: `1.0` means all columns, but `1` means one."
AS_CUDA = 'Write `"cuda"` for a GPU, and choose among GPUs with `CUDA_VISIBLE_DEVICES`.'
LOSS_NAMES = "The losses have other names too."
OWN_MODEL_ONLY = "It can only continue a model that Hornbeam trained."
HUBER_THRESHOLD = (
    "Huber's loss takes no threshold: `alpha` is the fraction of errors that are squared."
)
OFFSET = "Pass it to both `fit` and `predict`."
QUERY_IDS = "Pass a query id for each row. Rows may come in any order."
RAW = "A regressor's `predict` is raw already, or its exponential under a log link."
ONE_VALIDATION_SET = "There is one validation set."
_SCIKIT_LEARN_FUNCTIONS = {
    "roc_auc_score": "auc",
    "average_precision_score": "average_precision",
    "accuracy_score": "accuracy",
    "balanced_accuracy_score": "balanced_accuracy",
    "f1_score": "f1",
    "log_loss": "log_loss",
    "mean_squared_error": "rmse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "r2_score": "r2",
    "ndcg_score": "ndcg",
}


def read_elsewhere(value: Any, source: Source) -> Parameters:
    """For a setting that another setting's conversion takes into account."""
    return Parameters()


def limit(value: Any, source: Source) -> Any:
    """0 or less means none."""
    return value if value > 0 else None


def halved(value: Any, source: Source) -> float:
    return value / 2


def fraction(value: Any, source: Source) -> float | Parameters:
    return Parameters() if value == 1 else float(value)


def threads(value: Any, source: Source) -> int | None:
    return value or None


def seed(value: Any, source: Source) -> Any:
    return abs(int(value)) if isinstance(value, Integral) else value


def silence(value: Any, source: Source) -> int | Parameters:
    """Log messages are no progress bar, so only a wish for silence carries over."""
    return 0 if value <= 0 else Parameters()


def device(value: Any, source: Source) -> str:
    return "cuda" if value.lower().startswith(("gpu", "cuda")) else value.lower()


def only_with(loss: str) -> Conversion:
    """For an option of one loss, which the others ignore."""
    return lambda value, source: value if source.loss == loss else Parameters()


ranking_only = only_with(RANKING)


def loss(value: Any, source: Source) -> str | Parameters:
    if source.library.loss_of(value) is None:
        if isinstance(value, str):
            raise NoEquivalentError("Hornbeam has no such loss, but `loss` can be a function.")
        raise NoEquivalentError("Set `loss` to a function `(y, raw) -> (gradient, hessian)`.")
    return Parameters() if source.loss == RANKING else source.loss


def labels_of(estimator: Any) -> list[Any]:
    """Those of a fitted classifier, and otherwise none."""
    found = getattr(estimator, "classes_", None)
    return [] if found is None else found.tolist()


def positive_weight(value: Any, source: Source) -> dict[Any, Any]:
    if value == 1 or source.has_tree_per_class:
        return Parameters()
    return {(labels_of(source.estimator) or [0, 1])[-1]: value}


def listed(value: Any) -> list[Any]:
    """A sequence, one item, or text with commas between the items."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
    return list(value) if hasattr(value, "__iter__") else [value]


def column(name: Any) -> Any:
    """In text, digits are a position."""
    return int(name) if isinstance(name, str) and name.isdigit() else name


def monotone(value: Any, source: Source) -> dict[Any, int]:
    """A dict, since XGBoost and CatBoost let a list end before the last column."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif isinstance(value, str) and ":" in value:
        parts = (item.rpartition(":") for item in listed(value))
        pairs = [(column(name), sign) for name, _, sign in parts]
    else:
        pairs = list(enumerate(listed(value)))
    return {name: int(sign) for name, sign in pairs if int(sign)} or Parameters()


def interactions(value: Any, source: Source) -> list[list[Any]] | Parameters:
    groups = value
    if isinstance(value, str):  # LightGBM leaves out the outer brackets.
        is_nested = value.replace(" ", "").startswith(("[[", "((", "[]"))
        groups = ast.literal_eval(value.strip() if is_nested else f"[{value}]")
    return [list(group) for group in groups] or Parameters()


def metrics(theirs: list[Any], source: Source, stops_early: bool) -> Any:
    """The first decides. One that has no equivalent is left out if it would only be reported."""
    ours = [_metric(item, source) for item in theirs]
    allowed = source.booster._choices["eval_metric"]
    ours = [item if is_allowed(allowed, item) else None for item in ours]
    if stops_early and ours and ours[0] is None:
        raise NoEquivalentError(_why_not_stop_on(theirs[0], source))
    found = Parameters()
    for at, item in enumerate(theirs):
        if ours[at] == "ndcg" and (places := re.search(r"(?:@|top=)(\d+)", str(item))):
            if stops_early and at == 0:
                found["ndcg_at"] = int(places[1])
            else:  # `ndcg_at` also shapes the trees, which a reported metric must not.
                ours[at] = None
    kept = list(dict.fromkeys(filter(None, ours)))
    if kept not in ([], [LOSS]):
        found["eval_metric"] = kept[0] if len(kept) == 1 else kept
    return found


def _metric(theirs: Any, source: Source) -> Any:
    """Hornbeam's name or function for it, or None."""
    if callable(theirs):
        return _function_metric(theirs)
    if theirs == LOSS:
        return LOSS
    ours = source.library.metric_of(theirs)
    return None if ours == LOSS and not _is_training_loss(theirs, source) else ours


def _function_metric(function: Any) -> Any:
    is_theirs = str(getattr(function, "__module__", "")).startswith("sklearn.")
    if is_theirs and (name := _SCIKIT_LEARN_FUNCTIONS.get(getattr(function, "__name__", ""))):
        return name
    try:
        read_metrics(function, Regression())  # Every task refuses the same functions.
    except ValueError:
        return None
    return function


def _is_training_loss(metric: str, source: Source) -> bool:
    """Its options must match too, as in `tweedie-nloglik@1.2` and `Quantile:alpha=0.9`."""
    default = [0.5] if source.loss == "quantile" else []
    given, trained = (
        list(map(float, re.findall(r"\d*\.?\d+", text))) or default
        for text in (metric, source.library.loss_options(source))
    )
    return source.library.loss_measured_by(metric) == source.loss and given in ([], trained)


def _why_not_stop_on(metric: Any, source: Source) -> str:
    shown = getattr(metric, "__name__", None) or repr(metric)
    start = f"{source.booster.__name__} cannot stop on {shown}"
    if source.library.loss_measured_by(metric):
        start += " unless that is its training loss, with the same options"
    return f"{start}, but can on a function for which lower is better."


def baseline(source: Source, stops_early: bool, ndcg_at: int) -> dict[str, Any]:
    """`ndcg_at` is the library's default, which gives way to the cutoff of a stopping metric."""
    stopping = {"tol": 0.0} if stops_early else {}
    return stopping | ({"ndcg_at": ndcg_at} if source.loss == RANKING else {})

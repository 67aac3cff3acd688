"""Conversions of values that several libraries share."""

from __future__ import annotations

import ast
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
    ours = [item if callable(item) else source.library.metric_of(item) for item in theirs]
    allowed = source.booster._choices["eval_metric"]
    ours = [item if is_allowed(allowed, item) else None for item in ours]
    if stops_early and ours and ours[0] is None:
        raise NoEquivalentError(
            f"{source.booster.__name__} cannot stop on {theirs[0]!r}, but can on a function."
        )
    kept = list(dict.fromkeys(filter(None, ours)))
    if kept in ([], ["loss"]):
        return Parameters()
    return kept[0] if len(kept) == 1 else kept

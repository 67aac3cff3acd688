"""The losses that curves are drawn in, and the one that a model was fitted to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.result import row_losses
from hornbeam.estimators.adaboost import AdaBoost
from hornbeam.jit import Array

TITLES = {
    "error": "Share of wrong answers",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "squared_error": "Mean squared error",
    "absolute_error": "Mean absolute error",
}
_OF_CLASSES, _OF_AMOUNTS = ("error", "brier", "log_loss"), ("squared_error", "absolute_error")


class Measure(NamedTuple):
    name: str
    """A key of `TITLES`."""
    of: Callable[[Judged, Array], float]
    """Given rows × amounts or probabilities. Lower is better."""


def named_measure(name: str) -> Measure:
    return Measure(name, lambda judged, outputs: judged.mean(row_losses(outputs, judged.y, name)))


def own_measure(judged: Judged) -> Measure:
    model = judged.model
    if judged.labels is not None:
        is_vote = isinstance(model, AdaBoost) or model.model_.link == "samme"
        return named_measure("error" if is_vote else "log_loss")
    is_robust = getattr(model, "loss", None) in ("absolute_error", "huber")
    return named_measure("absolute_error" if is_robust else "squared_error")


def choose_measure(judged: Judged, metric: str | None) -> Measure:
    if metric is None:
        return own_measure(judged) if judged.labels is None else named_measure("error")
    allowed = _OF_AMOUNTS if judged.labels is None else _OF_CLASSES
    if metric not in allowed:
        raise ValueError(f"metric must be one of {allowed} for this model. Got {metric!r}.")
    return named_measure(metric)

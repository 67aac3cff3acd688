"""What a learning curve measures: the loss, the model's `eval_metric`, or a named metric."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.model import Link
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.losses import Measure, named_measure, training_measure
from hornbeam.diagnostics.wording import printable
from hornbeam.jit import Array
from hornbeam.learners.metrics.named import LOSS, Metric, ScoredRows, metric_names, read_metrics
from hornbeam.learners.metrics.thresholds import THRESHOLD_METRICS
from hornbeam.learners.outcomes import Outcomes

_NAMES = {
    "error": "error rate",
    "brier": "Brier score",
    "log_loss": "log loss",
    "squared_error": "mean squared error",
    "absolute_error": "mean absolute error",
    "deviance": "mean deviance",
    "pinball": "pinball loss",
    "loss": "mean loss",
    "ndcg_shortfall": "1 − NDCG",
    "auc": "AUC",
    "average_precision": "average precision",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "MAPE",
    "r2": "R²",
    "ndcg": "NDCG",
}
_ROW_LOSSES = {
    "classes": ("error", "brier", "log_loss"),
    "regression": ("squared_error", "absolute_error"),
}


def name_in_sentence(metric: str) -> str:
    return _NAMES.get(metric) or printable(metric)


def title_of(metric: str) -> str:
    """The name of a user's function stays as it is."""
    name = name_in_sentence(metric)
    return name[0].upper() + name[1:] if metric in _NAMES else name


def deciding_measure(model: Any) -> Measure | None:
    """The first `eval_metric`, unless it is the loss, or a function that a model file has lost."""
    given = getattr(model, "eval_metric", None)
    first = given[0] if isinstance(given, list | tuple) else given
    return None if first in (None, LOSS, "custom") else _of_eval_metric(model, first)


def choose_measure(judged: Judged, metric: Any) -> Measure:
    if metric is None:
        usual = training_measure(judged) if judged.labels is None else named_measure("error")
        return deciding_measure(judged.model) or usual
    if metric == LOSS:
        return training_measure(judged)
    if metric in (row_losses := _ROW_LOSSES.get(judged.kind, ())):
        return named_measure(metric)
    allowed = dict.fromkeys([*row_losses, *metric_names(type(judged.model.fitted_.task))])
    if not (callable(metric) or (isinstance(metric, str) and metric in allowed)):
        names = ", ".join(map(repr, allowed))
        raise ValueError(
            f"For this model, metric is one of {names}, or a function. Got {metric!r}."
        )
    return _of_eval_metric(judged.model, metric)


def _of_eval_metric(model: Any, given: Any) -> Measure:
    (metric,) = read_metrics(given, model.fitted_.task)
    if given == "log_loss":
        return named_measure(given)
    # A user's function must not be shown under the title of another measure.
    name = metric.name + "()" * (callable(given) and metric.name in _NAMES)
    return Measure(name, partial(_value, metric), metric.is_higher_better)


def _value(metric: Metric, judged: Judged, outputs: Array) -> float:
    """Rows with no prediction, or with a label that the model never saw, are left out."""
    if metric.measure is None:
        return float(metric.shortfall(training_measure(judged).of(judged, outputs)))
    task, is_known = judged.task, ~np.isnan(outputs[:, 0])
    y = judged.y
    link: Link = "identity"
    if judged.labels is not None:
        # A metric takes raw predictions, which under this link are the probabilities themselves.
        is_known, link = is_known & (y < outputs.shape[1]), "shares"
        if metric.name in THRESHOLD_METRICS:
            outputs = np.eye(outputs.shape[1])[task.predicted_numbers(outputs)]
        elif outputs.shape[1] == 2:
            outputs = outputs[:, 1:]
    if not is_known.any():
        return np.nan
    weights = None if (judged.weights == 1).all() else judged.weights[is_known]
    queries = None if judged.queries is None else judged.queries[is_known]
    rows = ScoredRows(task, link, Outcomes(y[is_known], weights, queries=queries))
    return metric.measure(rows, outputs[is_known])

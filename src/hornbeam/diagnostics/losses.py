"""The loss that a model was fitted to, and its scores, whatever it predicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.row_errors import pinball_losses, row_losses, weighted_mean
from hornbeam.diagnostics.scores import Score, Scores, figure, score_predictions
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.two_classes import rare_class
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.learners.objectives import (
    Absolute,
    Huber,
    Pinball,
    Squared,
    Tweedie,
    regression_objective,
)
from hornbeam.learners.objectives.families import RegressionLoss
from hornbeam.learners.objectives.objective import Loss, Objective
from hornbeam.learners.objectives.ranking import ndcg_by_query
from hornbeam.learners.outcomes import Outcomes

_PLACES = 10
"""For NDCG, where an imported ranker does not say."""


class Measure(NamedTuple):
    name: str
    of: Callable[[Judged, Array], float]
    """Its value, given rows × predictions or probabilities."""
    is_higher_better: bool = False


def _error_rate(judged: Judged, outputs: Array) -> float:
    is_wrong = judged.model.fitted_.task.predicted_numbers(outputs) != judged.y
    return judged.mean(np.where(np.isnan(outputs[:, 0]), np.nan, is_wrong))


def named_measure(name: str) -> Measure:
    if name == "error":
        return Measure(name, _error_rate)
    return Measure(name, lambda judged, outputs: judged.mean(row_losses(outputs, judged.y, name)))


def training_measure(judged: Judged) -> Measure:
    model = judged.model
    if judged.kind == "classes":
        is_vote = model.fitted_.link == "samme"
        return named_measure("error" if is_vote else "log_loss")
    if judged.kind == "ranking":
        return Measure("ndcg_shortfall", lambda rows, outputs: 1 - _ndcg(rows, outputs[:, 0]))
    if judged.kind == "quantiles":
        return Measure("pinball", _pinball)
    if _power(judged) is not None:
        return Measure("deviance", _deviance)
    if _has_custom_loss(judged):
        return Measure("loss", _custom_loss)
    is_robust = getattr(model, "loss", None) in ("absolute_error", "huber")
    return named_measure("absolute_error" if is_robust else "squared_error")


def _named_loss(judged: Judged) -> Loss:
    parameters = judged.model.get_params(deep=False)
    return regression_objective(parameters.get("loss")).loss(parameters)


def _power(judged: Judged) -> float | None:
    loss = _named_loss(judged)
    return loss.parameter if issubclass(loss.objective, Tweedie) else None


def _deviance(judged: Judged, outputs: Array) -> float:
    from sklearn.metrics import mean_tweedie_deviance  # At the top it would slow every command.

    means, power = np.maximum(outputs[:, 0], 1e-300), _power(judged)
    return float(mean_tweedie_deviance(judged.y, means, sample_weight=judged.weights, power=power))


def _has_custom_loss(judged: Judged) -> bool:
    """Whether the model has a named loss for which there is no usual measure."""
    return _named_loss(judged).objective not in (RegressionLoss, Squared, Absolute, Huber, Pinball)


def _objective(judged: Judged) -> Objective:
    offset = None if judged.offset is None else judged.offset.reshape(len(judged), 1)
    outcomes = Outcomes(judged.y.astype(np.float64), judged.weights.astype(np.float64), offset)
    return _named_loss(judged)(ALONE, outcomes, 1)


def _mean_loss(objective: Objective) -> float:
    objective.choose_unit()
    objective.adapt()
    return objective.in_target_units(objective.derive())


def _custom_loss(judged: Judged, outputs: Array) -> float:
    objective = _objective(judged)
    objective.raw[0] = np.log(outputs[:, 0]) if objective.link == "log" else outputs[:, 0]
    return _mean_loss(objective)


def _pinball(judged: Judged, outputs: Array) -> float:
    return judged.mean(pinball_losses(outputs, judged.y, judged.model.quantiles_))


def ndcg_places(judged: Judged) -> int:
    return int(getattr(judged.model, "ndcg_at", _PLACES))


def each_ndcg(judged: Judged, scores: Array, places: int | None = None) -> tuple[Array, Array]:
    """For each query: its NDCG, which is NaN if no row is relevant, and its first row."""
    if judged.queries is None:
        raise ValueError("A ranker is judged query by query: pass groups=, with each row's query.")
    _, firsts, numbers = np.unique(judged.queries, return_index=True, return_inverse=True)
    if not judged.y.any():
        return np.full(len(firsts), np.nan), firsts
    return ndcg_by_query(judged.y, scores, numbers, places or ndcg_places(judged)), firsts


def _ndcg(judged: Judged, scores: Array, places: int | None = None) -> float:
    values, firsts = each_ndcg(judged, scores, places)
    return weighted_mean(values, judged.weights[firsts])


def score_judged(
    judged: Judged, weights: Array | None = None, positive: int | None = None
) -> Scores:
    """Scores beside a baseline, the training loss first. `weights` replace those of the rows.

    Of two classes, `positive` is by default the rare one, and otherwise the model's.
    """
    predicted = judged.predicted
    rows = judged if weights is None else replace(judged, weights=weights)
    if judged.kind == "ranking":
        return _score_ranking(rows, predicted)
    if judged.kind == "quantiles":
        best = weighted_quantile(rows.y, judged.model.quantiles_, rows.weights)
        losses = _pinball(rows, predicted.reshape(len(rows), -1)), _pinball(rows, best[None])
        return Scores(_explained("pinball", *losses), len(rows), "always these rows' quantiles")
    if judged.labels is not None:
        # Numbers are much faster to score, and only the baseline's wording needs the names.
        labels = np.array(judged.labels, object)
        labels = labels if weights is None else np.arange(len(labels))
        known, task = labels[: predicted.shape[1]], judged.model.fitted_.task
        if positive is None and rare_class(rows.y, rows.weights) is None:
            positive = judged.positive
        options = {"threshold": task.threshold, "positive": positive}
        return score_predictions(labels[rows.y], predicted, rows.weights, classes=known, **options)
    scores = score_predictions(rows.y, predicted, rows.weights)
    if (power := _power(judged)) is None:
        if not _has_custom_loss(judged):
            return scores
        constant = _objective(rows)
        constant.start_from(constant.best_constant())
        pair = _custom_loss(rows, predicted[:, None]), _mean_loss(constant)
        return replace(scores, scores=(*_explained("loss", *pair), scores["rmse"]))
    exposure = np.ones(len(rows)) if rows.offset is None else np.exp(rows.offset)
    rate = rows.mean(rows.y * exposure ** (1 - power)) / rows.mean(exposure ** (2 - power))
    losses = _deviance(rows, predicted[:, None]), _deviance(rows, (rate * exposure)[:, None])
    baseline = f"always the mean, {figure(rows.mean(rows.y))}"
    if rows.offset is not None:
        baseline = f"always {figure(rate)} times exp(offset) (for RMSE, {baseline})"
    # Such a model aims at the mean, and MAE would reward the median, which for rare events is 0.
    return Scores((*_explained("deviance", *losses), scores["rmse"]), scores.n_rows, baseline)


def _explained(name: str, loss: float, baseline: float) -> tuple[Score, Score]:
    fraction = 1 - loss / baseline if baseline > 0 else np.nan
    return Score(name, loss, baseline), Score("explained", fraction, 0.0)


def _score_ranking(judged: Judged, predicted: Array) -> Scores:
    # NDCG averages over ties, so equal scores give the mean over all orders.
    orders = predicted, np.zeros(len(judged))
    scores = tuple(
        Score(f"ndcg@{places}", *(_ndcg(judged, order, places) for order in orders))
        for places in dict.fromkeys([ndcg_places(judged), 1, 3, 5])
    )
    if np.isnan(scores[0].value):
        raise ValueError("y is 0 in every row, so no order is better than another.")
    return Scores(scores, len(judged), "each query's rows in a random order")

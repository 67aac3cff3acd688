"""Loss by number of trees, and whether more would help."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hornbeam.diagnostics.result import Result, read_truth, require, row_losses, weighted_mean
from hornbeam.ensembles.out_of_bag import staged_out_of_bag
from hornbeam.estimators.adaboost import AdaBoost
from hornbeam.estimators.bagged import Bagged
from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.jit import Array

Metric = Literal["error", "brier", "log_loss", "squared_error"]
_ENSEMBLES = AdaBoost, Bagged, GradientBoostingClassifier, GradientBoostingRegressor
_WORTHWHILE = 0.01
"""The share of the loss below which a gain is not worth more trees."""


@dataclass(frozen=True)
class LearningCurve(Result):
    n_trees: Array
    """Rounds, for boosting."""
    training: Array
    validation: Array | None
    out_of_bag: Array | None
    metric: str


@dataclass(frozen=True)
class MoreTrees(Result):
    would_help: bool
    answer: str
    n_trees: int
    loss: float
    expected_gain: float
    """As a share of the loss: from unlimited trees in a bag, and from the last half in boosting."""

    def __str__(self) -> str:
        return self.answer


def _curve(stages: Iterable[Array], truth: tuple[Array, Array], metric: str) -> Array:
    return np.array(
        [weighted_mean(row_losses(stage, truth[0], metric), truth[1]) for stage in stages]
    )


def _stages(model: Any, X: Any) -> Iterable[Array]:
    if hasattr(model, "classes_"):
        return iter(model.staged_predict_proba(X))
    return (stage[:, None] for stage in model.staged_predict(X))


def _leaves_rows_out(model: Any) -> bool:
    return isinstance(model, Bagged) and not next(model._each_draw()).all()


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    sample_weight: Any = None,
    sample_weight_val: Any = None,
    metric: Metric | None = None,
) -> LearningCurve:
    """The loss after each tree: on the training rows `X`, out of bag, and on `X_val` if given."""
    require(model, _ENSEMBLES, "learning_curve", "an ensemble")
    allowed = ("error", "brier", "log_loss") if hasattr(model, "classes_") else ("squared_error",)
    chosen = metric or allowed[0]
    if chosen not in allowed:
        raise ValueError(f"metric must be one of {allowed} for this model. Got {metric!r}.")
    truth, validation, out_of_bag = read_truth(model, X, y, sample_weight), None, None
    training = _curve(_stages(model, X), truth, chosen)
    if X_val is not None:
        validation = _curve(
            _stages(model, X_val), read_truth(model, X_val, y_val, sample_weight_val), chosen
        )
    if _leaves_rows_out(model):
        out_of_bag = _curve(staged_out_of_bag(model.out_of_bag_members(X)), truth, chosen)
    return LearningCurve(np.arange(1, len(training) + 1), training, validation, out_of_bag, chosen)


def more_trees(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: Any = None,
) -> MoreTrees:
    """Would more trees help?

    Judged on `X_val` if given. Otherwise a forest is judged out of bag on its training rows `X`,
    and gradient boosting on the rows that it held out. `sample_weight` is for the rows judged.
    """
    require(model, _ENSEMBLES, "more_trees", "an ensemble")
    if isinstance(model, Bagged) and X_val is not None:
        members = (
            (outputs, np.ones(len(outputs), bool)) for outputs in model.member_outputs(X_val)
        )
        return _judge_bag(model, members, read_truth(model, X_val, y_val, sample_weight))
    if X is not None and _leaves_rows_out(model):
        return _judge_bag(
            model, model.out_of_bag_members(X), read_truth(model, X, y, sample_weight)
        )
    if X_val is not None:
        metric = (
            "squared_error"
            if not hasattr(model, "classes_")
            else "error"
            if isinstance(model, AdaBoost)
            else "log_loss"
        )
        return _judge_boosting(
            _curve(_stages(model, X_val), read_truth(model, X_val, y_val, sample_weight), metric)
        )
    losses = getattr(model, "validation_score_", np.empty(0))
    if len(losses) == 0:
        raise ValueError(
            "more_trees needs rows that the model was not fitted on: pass X_val and y_val."
        )
    if model.stopped_early_:
        answer = (
            f"No. Early stopping tried more than these {len(losses):,} rounds, and gained nothing."
        )
        return MoreTrees(False, answer, len(losses), float(losses[-1]), 0.0)
    return _judge_boosting(np.asarray(losses))


def _judge_bag(
    model: Any, members: Iterable[tuple[Array, Array]], truth: tuple[Array, Array]
) -> MoreTrees:
    """A mean of B members has the squared error of infinitely many, plus their variance over B."""
    counts = means = squares = np.zeros(())
    for outputs, is_out in members:
        counts = counts + is_out[:, None]
        step = (outputs - means) * is_out[:, None]
        means = means + step / np.maximum(counts, 1)
        squares = squares + step * (outputs - means)
    y, weights = truth[0], truth[1] * (counts[:, 0] > 1)
    if not weights.any():
        return MoreTrees(
            True, "Yes. There are too few trees even to measure.", len(model), np.nan, np.nan
        )
    variances = squares.sum(axis=1) / np.maximum(counts[:, 0] - 1, 1)
    losses = row_losses(means, y, "brier" if hasattr(model, "classes_") else "squared_error")
    limit = max(weighted_mean(losses - variances / np.maximum(counts[:, 0], 1), weights), 0)
    excess = weighted_mean(variances, weights) / len(model)
    gain = excess / (limit + excess) if excess else 0.0
    would_help = bool(gain / 2 > _WORTHWHILE)
    answer = (
        f"{'Yes' if would_help else 'Hardly'}. Doubling these {len(model):,} trees would lower the "
        f"squared error by about {gain / 2:.1%}, and no number would by more than {gain:.1%}."
    )
    return MoreTrees(would_help, answer, len(model), limit + excess, gain)


def _judge_boosting(losses: Array) -> MoreTrees:
    n_rounds, best, last = len(losses), int(np.argmin(losses)) + 1, float(losses[-1])
    earlier = float(losses[: max(n_rounds // 2, 1)].min())
    gain = (earlier - last) / abs(earlier) if earlier else 0.0
    would_help = n_rounds == 1 or (gain > _WORTHWHILE and best > 0.8 * n_rounds)
    if would_help:
        answer = f"Yes. The held-out loss fell by {gain:.1%} over the last half of the rounds."
    elif last - losses[best - 1] > _WORTHWHILE * abs(last):
        answer = f"No. The held-out loss was lowest after {best:,} rounds, and has risen since."
    else:
        answer = f"No. The held-out loss has levelled off; it was lowest after {best:,} rounds."
    return MoreTrees(would_help, answer, n_rounds, last, gain)

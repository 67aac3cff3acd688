"""Whether more trees would help."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.curves import count_rounds, curves_of, is_bagging, require_curve
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.inputs import BAGGED
from hornbeam.diagnostics.losses import Measure, training_measure
from hornbeam.diagnostics.metrics import deciding_measure, name_in_sentence
from hornbeam.diagnostics.row_errors import row_losses, weighted_mean
from hornbeam.diagnostics.statistics import Moments
from hornbeam.diagnostics.wording import counted, number, percent
from hornbeam.estimators.adaboost import AdaBoost
from hornbeam.estimators.imported import ImportedEstimator
from hornbeam.jit import Array

_WORTHWHILE = 0.01
"""The fraction of the loss below which a gain is not worth more trees."""
_STEADY_SIZE = 0.9
_STOPPED = "No. Early stopping tried more than {}, and gained nothing."


@dataclass(frozen=True)
class MoreTrees(Result):
    """Whether more trees would help. Printing it gives the answer.

    Attributes
    ----------
    would_help, answer : bool and str
        The verdict, and a sentence that explains it.
    n_trees, loss : int and float
        The present number of trees or rounds, and the held-out loss or first `eval_metric`.
    expected_gain : float
        The fraction of the loss that unlimited trees would remove from a forest, or that the
        last half of the rounds removed in boosting. For a score such as AUC, the loss is 1 − score.
    """

    would_help: bool
    answer: str
    n_trees: int
    loss: float
    expected_gain: float

    def __str__(self) -> str:
        return self.answer


@documented("advice = hb.diagnostics.more_trees(classifier, X, y)")
def more_trees(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
) -> MoreTrees:
    """Tell whether more trees would lower the loss on new rows.

    It uses `X_val` if given. Otherwise a forest is measured out of bag on its training rows `X`,
    and gradient boosting on the validation set of its fit. A booster is judged by its first
    `eval_metric`, if it has one.
    """
    require_curve(model, "more_trees")
    if X_val is not None:
        judged = judge(model, X_val, y_val, sample_weight, offset=offset, groups=groups)
        if is_bagging(model):
            return advise_bagging(judged, are_training=False)
        metric = deciding_measure(model)
        curve: Any = curves_of(None, judged, metric or training_measure(judged), None)
        n_rows = rows_that_count(judged, metric)
        return advise_boosting(model, curve.n_trees, curve.validation, metric, n_rows)
    if X is not None and (draws := model.fitted_.draws) and not next(draws.counts()).all():
        return advise_bagging(judge(model, X, y, sample_weight), are_training=True)
    losses = np.asarray(getattr(model, "validation_score_", ()))
    if len(losses) == 0:
        raise ValueError(
            "more_trees needs rows that the model was not fitted on: pass X_val and y_val."
            + " A forest may instead be given its training X and y." * isinstance(model, BAGGED)
        )
    metric, kept = deciding_measure(model), getattr(model, "evals_result_", {})
    # A warm start may have changed the metric, which then lacks the first rounds.
    if metric and len(values := next(iter(kept.values()))) == len(losses):
        losses = values
    else:
        metric = None
    if model.stopped_early_:
        answer = _STOPPED.format(counted(len(losses), "round"))
        return MoreTrees(False, answer, len(losses), float(losses[-1]), 0.0)
    return advise_boosting(model, np.arange(1, len(losses) + 1), losses, metric)


def advise_bagging(judged: Judged, are_training: bool) -> MoreTrees:
    """A mean of B members has the squared error of infinitely many, plus their variance over B."""
    model, n_trees = judged.model, count_rounds(judged.model)
    if are_training:
        members = judged.out_of_bag()
    else:
        X, is_new = judged.inputs.X, np.ones(len(judged), bool)
        is_ours = isinstance(model, BAGGED)
        each = model.member_outputs(X) if is_ours else model.fitted_.member_outputs(X, model.n_jobs)
        members = ((outputs, is_new) for outputs in each)
    moments = Moments()
    for outputs, is_out in members:
        moments.add(outputs, is_out[:, None])
    counts = moments.count[:, 0]
    weights = judged.weights * (counts > 1)
    if not weights.any():
        answer = "Yes. There are too few trees even to measure."
        return MoreTrees(True, answer, n_trees, np.nan, np.nan)
    variances = moments.variance.sum(axis=1)
    metric = "brier" if hasattr(model, "classes_") else "squared_error"
    losses = row_losses(moments.mean, judged.y, metric)
    limit = max(weighted_mean(losses - variances / np.maximum(counts, 1), weights), 0)
    excess = weighted_mean(variances, weights) / n_trees
    gain = excess / (limit + excess) if excess else 0.0
    would_help = bool(gain / 2 > _WORTHWHILE)
    answer = (
        f"{'Yes' if would_help else 'Hardly'}. Doubling these {n_trees:,} trees would lower the "
        f"squared error by {percent(gain / 2)}, and no number would by more than {percent(gain)}."
    )
    return MoreTrees(would_help, answer, n_trees, limit + excess, gain)


def rows_that_count(judged: Judged, metric: Measure | None) -> int:
    """How many rows a curve rests on. A score such as AUC rests on those of the rarest class."""
    if judged.labels is None or not (metric and metric.is_higher_better):
        return len(judged)
    return int(np.unique(judged.y, return_counts=True)[1].min())


def as_losses(values: Array, is_higher_better: bool) -> Array:
    return 1 - values if is_higher_better else values


def has_risen(losses: Array, n_rows: float) -> bool:
    """Whether a curve ends above its lowest point by more than so few rows would let it wander."""
    return bool(losses[-1] - losses.min() > max(_WORTHWHILE, n_rows**-0.5) * abs(losses[-1]))


def advise_boosting(
    model: Any, rounds: Array, values: Array, metric: Measure | None, n_rows: float = np.inf
) -> MoreTrees:
    """From the `metric`, or else the loss, on `n_rows` held-out rows after so many rounds."""
    is_score = bool(metric and metric.is_higher_better)
    losses = as_losses(values, is_score)
    subject = f"The held-out {name_in_sentence(metric.name) if metric else 'loss'}"
    n_rounds, best, last = int(rounds[-1]), int(rounds[np.argmin(losses)]), float(losses[-1])
    earlier = float(losses[: max(len(losses) // 2, 1)].min())
    gain = (earlier - last) / abs(earlier) if earlier else 0.0
    would_help = n_rounds == 1 or (gain > _WORTHWHILE and best > 0.8 * n_rounds)
    change = f"fell by {percent(gain)}"
    if is_score:
        before, after = (number(1 - loss, earlier - last) for loss in (earlier, last))
        change = f"rose from {before} to {after}"
    fall = f"{subject} {change} over the last half of the rounds"
    at_best = f"{'highest' if is_score else 'lowest'} after {counted(best, 'round')}"
    if would_help and getattr(model, "stopped_early_", False):
        would_help, answer = False, _STOPPED.format(counted(n_rounds, "round"))
    elif would_help and _may_be_a_forest(model):
        answer = f"Yes, unless it is a forest that its library stores as a sum. {fall}."
    elif would_help:
        answer = f"Yes. {fall}." if n_rounds > 1 else "Yes. There is only one round."
        if n_rounds == 1 and isinstance(model, AdaBoost) and model.n_estimators > 1:
            would_help, answer = False, "No. AdaBoost could add nothing after its first round."
    elif has_risen(losses, n_rows):
        answer = f"No. {subject} was {at_best}, and has {'fallen' if is_score else 'risen'} since."
    else:
        answer = f"No. {subject} has levelled off; it was {at_best}."
    return MoreTrees(would_help, answer, n_rounds, float(values[-1]), gain)


def _may_be_a_forest(model: Any) -> bool:
    """LightGBM's and XGBoost's forests are sums of shrunken trees, of which none is smaller."""
    if not isinstance(model, ImportedEstimator) or model.model_.combination != "sum":
        return False
    trees = model.model_
    sizes = np.add.reduceat(trees.values**2, trees.first_values[:-1] * trees.width)
    sizes = np.sqrt(sizes / np.diff(trees.first_values))
    quarter = max(len(sizes) // 4, 1)
    return bool(np.median(sizes[-quarter:]) > _STEADY_SIZE * np.median(sizes[:quarter]))

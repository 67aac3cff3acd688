"""The values of `eval_metric`. Each equals scikit-learn's function, with weights.

With more than two classes, AUC, average precision and F1 are means over the classes, each against
the rest. With several targets, a metric is the mean over the targets.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import Link
from hornbeam.data.errors import listing
from hornbeam.jit import Array
from hornbeam.learners.metrics.counts import ThresholdCounter, ThresholdCounts
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.concordance import Concordance
from hornbeam.learners.tasks import Classification, Ranking, Regression, Survival, Task

LOSS = "loss"
"""The name of the loss that the trees are fitted to."""
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass
class ScoredRows:
    """Rows whose raw predictions are measured many times. All must have weight."""

    task: Any
    link: Link
    outcomes: Outcomes
    """With the user's weights, and without class weights."""

    def response(self, raw: Array) -> Array:
        return np.asarray(self.task.response(raw, self.link))

    def mean(self, values: Array) -> Array:
        """Over the rows."""
        return np.asarray(np.average(values, 0, self.outcomes.weights))

    @cached_property
    def targets(self) -> Array:
        """Rows × targets."""
        return self.outcomes.y.reshape(len(self.outcomes.y), -1)

    @cached_property
    def class_weights(self) -> Array:
        return np.bincount(self.outcomes.y, self.outcomes.weights, self.task.class_counts[0])

    @cached_property
    def concordance(self) -> Concordance:
        assert self.outcomes.events is not None
        return Concordance(self.outcomes.y, self.outcomes.events, self.outcomes.weights)

    @cached_property
    def counters(self) -> dict[int, ThresholdCounter]:
        """For the positive class, or for each of more than two. Empty if rows have one class."""
        y, present = self.outcomes.y, np.flatnonzero(self.class_weights).tolist()
        wanted = [self.task.positive] if len(self.class_weights) == 2 else present
        weights = self.outcomes.weights
        return {at: ThresholdCounter(y == at, weights) for at in wanted if len(present) > 1}


def _of_ranks(of_counts: Callable[[ThresholdCounts], float], rows: ScoredRows, raw: Array) -> float:
    if raw.shape[1] == 1:  # Log-odds are in the same order as probabilities.
        scores = {rows.task.positive: raw[:, 0] if rows.task.positive else -raw[:, 0]}
    else:
        scores = dict(enumerate(rows.response(raw).T))
    values = [of_counts(count(scores[at])) for at, count in rows.counters.items()]
    return sum(values) / len(values) if values else math.nan


def _hits_and_predicted(rows: ScoredRows, raw: Array) -> tuple[Array, Array]:
    """By class, the weight that is rightly predicted to be of it, and all that is."""
    y, weights, n_classes = rows.outcomes.y, rows.outcomes.weights, len(rows.class_weights)
    predicted = (raw[:, 0] > 0).astype(np.intp) if raw.shape[1] == 1 else raw.argmax(axis=1)
    cells = np.bincount(2 * predicted + (predicted == y), weights, 2 * n_classes)
    return cells[1::2], cells[::2] + cells[1::2]


def _accuracy(rows: ScoredRows, raw: Array) -> float:
    return float(_hits_and_predicted(rows, raw)[0].sum() / rows.class_weights.sum())


def _balanced_accuracy(rows: ScoredRows, raw: Array) -> float:
    hits, is_present = _hits_and_predicted(rows, raw)[0], rows.class_weights > 0
    return float(np.mean(hits[is_present] / rows.class_weights[is_present]))


def _f1(rows: ScoredRows, raw: Array) -> float:
    hits, predicted = _hits_and_predicted(rows, raw)
    totals = predicted + rows.class_weights
    values = np.divide(2 * hits, totals, np.zeros(len(hits)), where=totals > 0)
    return float(values[rows.task.positive] if len(values) == 2 else values[totals > 0].mean())


def _log_loss(rows: ScoredRows, raw: Array) -> float:
    of_truth = rows.response(raw)[np.arange(len(raw)), rows.outcomes.y]
    return float(-rows.mean(portable.log(of_truth.clip(_EPSILON, 1 - _EPSILON))))


def _errors(rows: ScoredRows, raw: Array) -> Array:
    return np.asarray(np.abs(rows.response(raw) - rows.targets))


def _rmse(rows: ScoredRows, raw: Array) -> float:
    return float(np.sqrt(rows.mean(_errors(rows, raw) ** 2)).mean())


def _mae(rows: ScoredRows, raw: Array) -> float:
    return float(rows.mean(_errors(rows, raw)).mean())


def _mape(rows: ScoredRows, raw: Array) -> float:
    return float(rows.mean(_errors(rows, raw) / np.maximum(np.abs(rows.targets), _EPSILON)).mean())


def _r2(rows: ScoredRows, raw: Array) -> float:
    weights = np.ones(len(raw)) if rows.outcomes.weights is None else rows.outcomes.weights
    return float(rows.task.held_out_score(rows.targets.T, rows.response(raw), weights))


def _of_function(function: Any, takes_weights: bool, rows: ScoredRows, raw: Array) -> float:
    response, weights = rows.response(raw), rows.outcomes.weights
    options = {"sample_weight": weights.copy()} if takes_weights and weights is not None else {}
    prediction = response[:, -1] if raw.shape[1] == 1 else response
    y, events = rows.outcomes.y.copy(), rows.outcomes.events
    if events is not None:
        y = np.rec.fromarrays([events, y], [("event", bool), ("time", np.float64)])
    value = function(y, prediction.copy(), **options)
    if isinstance(value, Real) and math.isnan(value) and not np.ptp(raw, axis=0).any():
        return math.inf  # A correlation has no value before the first tree.
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(
            "A function in eval_metric must return one finite number, for which lower is better. "
            f"{_name_of(function)} returned {value!r:.100}."
        )
    return float(value)


@dataclass(frozen=True)
class Metric:
    name: str
    is_higher_better: bool
    measure: Callable[[ScoredRows, Array], float] | None = field(repr=False)
    """Takes raw predictions as rows × outputs. None if its shortfall is the loss."""
    sees_only_order: bool = False
    is_users: bool = False

    @property
    def follows_loss(self) -> bool:
        return self.measure is None

    def shortfall(self, values: Any) -> Any:
        """Lower is better. A built-in metric then has 0 for perfect predictions, as a loss does."""
        return 1 - values if self.is_higher_better else values


OF_LOSS = Metric(LOSS, False, None)
_BY_TASK: dict[type[Task], list[Metric]] = {
    Classification: [
        Metric("auc", True, partial(_of_ranks, ThresholdCounts.auc), True),
        Metric(
            "average_precision", True, partial(_of_ranks, ThresholdCounts.average_precision), True
        ),
        Metric("accuracy", True, _accuracy),
        Metric("balanced_accuracy", True, _balanced_accuracy),
        Metric("f1", True, _f1),
        Metric("log_loss", False, _log_loss),
    ],
    Regression: [
        Metric("rmse", False, _rmse),
        Metric("mae", False, _mae),
        Metric("mape", False, _mape),
        Metric("r2", True, _r2),
    ],
    Ranking: [Metric("ndcg", True, None)],
    Survival: [Metric("c_index", True, lambda rows, raw: rows.concordance(raw[:, 0]), True)],
}


def metric_names(task: type[Task]) -> list[str]:
    return [metric.name for metric in _BY_TASK.get(task, ())] + [LOSS]


def read_metrics(eval_metric: Any, task: Task) -> tuple[Metric, ...]:
    """From a name, a function, a list of them or None. The first decides."""
    given = [LOSS] if eval_metric is None else eval_metric
    given = [given] if isinstance(given, str) or callable(given) else given
    known = {metric.name: metric for metric in (*_BY_TASK.get(type(task), ()), OF_LOSS)}
    metrics: dict[str, Metric] = {}
    for item in given:
        if callable(item):
            metric = _function_metric(item, {*metrics, *known})
        elif item not in known:
            raise ValueError(f"eval_metric has {item!r}. It takes {listing(list(known))}.")
        elif (metric := known[item]).measure and _has_several_quantiles(task):
            raise ValueError(
                f"eval_metric={item!r} takes one prediction for each row, but alpha lists several "
                "quantiles. Leave eval_metric unset, or pass a function."
            )
        metrics[metric.name] = metric
    return tuple(metrics.values())


def _has_several_quantiles(task: Task) -> bool:
    return isinstance(task, Regression) and task.n_boosted_outputs > task.n_targets


def _function_metric(function: Callable[..., Any], taken: set[str]) -> Metric:
    name, inner = _name_of(function), getattr(function, "func", function)
    if str(getattr(inner, "__module__", "")).startswith("sklearn.") and (
        name.endswith("_score") or hasattr(inner, "_score_func")
    ):
        raise ValueError(
            f"Lower must be better for a function in eval_metric, but {name} is a score. Name a "
            "built-in metric, or write a function of y and the predicted values or probabilities "
            "that returns the score with a minus sign."
        )
    names = (name + f"_{number}" * (number > 1) for number in range(1, len(taken) + 2))
    try:
        takes_weights = "sample_weight" in inspect.signature(function).parameters
    except ValueError:  # A compiled function may have no signature.
        takes_weights = False
    measure = partial(_of_function, function, takes_weights)
    return Metric(next(name for name in names if name not in taken), False, measure, is_users=True)


def _name_of(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "custom" if name == "<lambda>" else str(name)

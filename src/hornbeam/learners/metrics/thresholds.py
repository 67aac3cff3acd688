"""Choose the decision threshold of a classifier of two classes.

A row is given the second class if its probability of that class is at least the threshold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hornbeam.jit import Array
from hornbeam.learners.metrics.counts import ThresholdCounter, ThresholdCounts


class Cells(NamedTuple):
    """The four cells of a confusion matrix: their weights at each threshold, or their costs."""

    true_negative: Any
    false_positive: Any
    false_negative: Any
    true_positive: Any

    def swapped(self) -> Cells:
        """With the other class as the positive one."""
        return Cells(*self[::-1])

    def f1(self) -> Any:
        hits = 2 * self.true_positive
        return hits / (hits + self.false_positive + self.false_negative)

    def accuracy(self) -> Any:
        return (self.true_positive + self.true_negative) / sum(self)

    def recall(self) -> Any:
        return self.true_positive / (self.true_positive + self.false_negative)

    def balanced_accuracy(self) -> Any:
        return (self.recall() + self.swapped().recall()) / 2

    def cost(self, costs: Cells) -> Any:
        """The total, over all rows."""
        return sum(weight * cost for weight, cost in zip(self, costs, strict=True))


THRESHOLD_METRICS: dict[str, Callable[[Cells], Any]] = {
    "f1": Cells.f1,
    "balanced_accuracy": Cells.balanced_accuracy,
    "accuracy": Cells.accuracy,
}


def read_costs(costs: Any) -> Cells:
    """From a dict, a pair (false positive, false negative), or a matrix of truth × prediction."""
    values: list[Any] = []
    if isinstance(costs, Mapping):
        if costs.keys() <= set(Cells._fields):
            values = [costs.get(name, 0) for name in Cells._fields]
    elif (given := np.asarray(costs, object)).shape in ((2,), (2, 2)):
        values = [0, *given, 0] if given.ndim == 1 else list(given.flat)
    if not (values and all(isinstance(cost, Real) and math.isfinite(cost) for cost in values)):
        raise ValueError(
            "costs must be like {'false_positive': 1, 'false_negative': 20}, which may also have "
            f"'true_positive' and 'true_negative'. Got {costs!r}."
        )
    found = Cells(*map(float, values))
    if found.false_positive <= found.true_negative or found.false_negative <= found.true_positive:
        raise ValueError(
            "In costs, a false positive must cost more than a true negative, and a false negative "
            f"more than a true positive. Write a gain as a negative cost. Got {costs!r}."
        )
    return found


class RocCorners(NamedTuple):
    """The corners of the convex hull of an ROC curve, from the highest threshold down to 0.

    Whatever the metric or the costs, the best threshold is one of them. They are few, so a model
    can keep them in place of its held-out rows.
    """

    thresholds: Array
    true_positives: Array
    false_positives: Array

    @classmethod
    def of(cls, y: Array, probabilities: Array, weights: Array | None) -> RocCorners | None:
        """For class numbers and the second class's probabilities. None if a class has no row."""
        if not (len(y) and y.min() < y.max()):
            return None
        points = _with_thresholds(ThresholdCounter(y == 1, weights)(probabilities))
        while True:
            rise, run = np.diff(points[1:])
            is_corner = rise[:-1] * run[1:] > rise[1:] * run[:-1]
            if is_corner.all():
                return cls(*points)
            points = points[:, np.r_[True, is_corner, True]]

    def best(self, metric: str, costs: Cells | None, positive: int) -> float:
        """By the costs if there are any. `positive` is the number of the positive class."""
        hits, misses = self.true_positives, self.false_positives
        cells = Cells(misses[-1] - misses, misses, hits[-1] - hits, hits)
        cells = cells if positive else cells.swapped()
        values = THRESHOLD_METRICS[metric](cells) if costs is None else -cells.cost(costs)
        return float(self.thresholds[values.argmax()])

    @classmethod
    def restore(cls, saved: Array) -> RocCorners:
        is_valid = saved.dtype == np.float64 and saved.ndim == 2 and len(saved) == 3 and saved.size
        is_valid = is_valid and np.isfinite(saved).all() and saved.min() >= 0
        if not (is_valid and saved[0].max() <= 1 and saved[1:, -1].all()):
            raise ValueError("its held-out counts are wrong")
        return cls(*saved)


def _with_thresholds(counts: ThresholdCounts) -> Array:
    """3 × points. A threshold lies midway between two scores, so that rounding moves no row."""
    edges = np.r_[1.0, counts.scores.clip(0, 1)]
    middles = np.maximum((edges[:-1] + edges[1:]) / 2, np.nextafter(edges[1:], 2))
    points = np.array([np.r_[middles, 0.0], *(np.r_[0.0, weights] for weights in counts[1:])])
    return np.asarray(points[:, int(middles[0] > 1) :])  # No threshold is above a probability of 1.

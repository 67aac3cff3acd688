"""Rows of two classes: which class is rare, and the errors at each threshold.

A row is *flagged* if it is predicted to be of the positive class. A threshold is always on the
probability of the second class, so a positive first class is flagged below it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import category_text
from hornbeam.data.errors import listing
from hornbeam.jit import Array
from hornbeam.learners.metrics.counts import ThresholdCounter
from hornbeam.learners.metrics.thresholds import Cells

_RARE = 0.25
_SELDOM = 0.25
"""The rows flagged, as a fraction of the positive rows."""


def class_position(model: Any, label: Any, argument: str) -> int:
    """The position of the class that the user named in `argument`."""
    if not model.fitted_.task.has_two_classes:
        raise ValueError(f"{argument} is for a model of two classes. Leave it out.")
    classes = model.classes_.tolist()
    if (text := category_text(label)) not in (texts := list(map(category_text, classes))):
        raise ValueError(f"{argument} must be one of {listing(classes)}. Got {label!r}.")
    return texts.index(text)


def class_to_draw(model: Any, output: Any) -> int:
    """Of two classes, the position of `output` or else of the positive one. Otherwise it is 1."""
    if not (task := model.fitted_.task).has_two_classes:
        return 1
    return int(task.positive) if output is None else class_position(model, output, "output")


def count_cells(y: Array, answers: Array, weights: Array, positive: int) -> Cells:
    return Cells(*np.bincount(2 * (y == positive) + (answers == positive), weights, 4))


def rare_class(y: Array, weights: Array) -> int | None:
    """The first or second class, if it has some of their weight but under a quarter."""
    totals = np.bincount(y, weights, 2)[:2]
    return int(totals.argmin()) if 0 < totals.min() < _RARE * totals.sum() else None


def precision(cells: Cells) -> Array:
    """NaN where no row is flagged."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(cells.true_positive, flagged(cells)))


def flagged(cells: Cells) -> Array:
    return np.asarray(cells.true_positive + cells.false_positive)


def is_seldom_flagged(cells: Cells) -> bool:
    return bool(flagged(cells) < _SELDOM * (cells.true_positive + cells.false_negative))


def distance_from(threshold: float, probabilities: Array) -> Array:
    """How sure each prediction is: 0 at the threshold, and 1 at a probability of 0 or 1."""
    excess = probabilities - threshold
    return np.asarray(np.abs(excess) / (np.where(excess < 0, threshold, 1 - threshold) + 1e-300))


class RankedRows:
    """Rows in order, from the likeliest to be positive. Any other label is negative."""

    def __init__(self, y: Array, probabilities: Array, weights: Array, positive: int) -> None:
        self.positive = positive
        counter = ThresholdCounter(y == positive, None if (weights == 1).all() else weights)
        self.counts = counter(probabilities[:, 1] if positive else -probabilities[:, 1])
        # These start at 0, for a threshold that flags no row.
        self.true_positives = np.r_[0.0, self.counts.true_positives]
        self.false_positives = np.r_[0.0, self.counts.false_positives]

    @property
    def base_rate(self) -> float:
        """The fraction of the rows that are positive."""
        hits, misses = self.true_positives[-1], self.false_positives[-1]
        return float(hits / (hits + misses))

    @property
    def thresholds(self) -> Array:
        """For each distinct probability, the strictest threshold that flags its rows."""
        scores = self.counts.scores
        return scores if self.positive else np.nextafter(-scores, 2)

    def places(self, thresholds: Array | float) -> Array:
        """How many distinct probabilities each threshold flags."""
        ascending = -self.counts.scores
        if self.positive:
            return np.asarray(np.searchsorted(ascending, -np.asarray(thresholds), "right"))
        return np.asarray(np.searchsorted(ascending, thresholds, "left"))

    def cells(self, thresholds: Array | float) -> Cells:
        hits, misses, at = self.true_positives, self.false_positives, self.places(thresholds)
        return Cells(misses[-1] - misses[at], misses[at], hits[-1] - hits[at], hits[at])

"""Count the true and false positives at every threshold, from which ROC and PR curves follow."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array, Float64s, kernel


class ThresholdCounts(NamedTuple):
    """For each distinct score from the highest down, the weight of the rows that reach it."""

    scores: Array
    true_positives: Array
    false_positives: Array

    def auc(self) -> float:
        """The area under the ROC curve. Both classes must have rows."""
        hits, misses = self.true_positives, self.false_positives
        twice = hits[0] * misses[0] + ((hits[1:] + hits[:-1]) * np.diff(misses)).sum()
        return float(twice / (2 * hits[-1] * misses[-1]))

    def average_precision(self) -> float:
        """The mean of the precision at each positive row's score. There must be such a row."""
        hits = self.true_positives
        gained = np.diff(hits, prepend=0)
        return float((gained * hits / (hits + self.false_positives)).sum() / hits[-1])


class ThresholdCounter:
    """Counts for many sets of scores of the same rows. Weights must be above 0."""

    def __init__(self, is_positive: Array, weights: Array | None = None) -> None:
        self._rows = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
        self._weights = None if weights is None else _summing_exactly(weights)

    def __call__(self, scores: Array) -> ThresholdCounts:
        # Sorting each class apart needs no labels, and values sort faster than positions do.
        sorted_classes: list[Array] = []
        for rows in self._rows:
            values = scores[rows].astype(np.float64, copy=False)
            if self._weights is None:
                values.sort()
                sorted_classes += [values, values[:0]]
            else:
                order = values.argsort()
                sorted_classes += [values[order], self._weights[rows[order]]]
        found = np.empty((3, len(scores)))
        return ThresholdCounts(*found[:, : _merge(*sorted_classes, *found)])


def _summing_exactly(weights: Array) -> Array:
    """Round the weights so that no sum of them depends on the order in which ties are sorted."""
    unit = 2.0 ** (math.frexp(weights.sum())[1] - 52)
    return np.asarray(np.maximum(np.rint(weights / unit), 1) * unit)


@kernel
def _merge(
    positives: Float64s,
    positive_weights: Float64s,
    negatives: Float64s,
    negative_weights: Float64s,
    scores: Float64s,
    true_positives: Float64s,
    false_positives: Float64s,
) -> int:
    """Each class's scores ascend, and its weights are empty if all are 1. Return the count."""
    n_positives, n_negatives, count = len(positives), len(negatives), 0
    hits = misses = 0.0
    while n_positives + n_negatives > 0:
        if n_negatives == 0 or (
            n_positives > 0 and positives[n_positives - 1] >= negatives[n_negatives - 1]
        ):
            n_positives -= 1
            score = positives[n_positives]
            hits += positive_weights[n_positives] if len(positive_weights) else 1.0
        else:
            n_negatives -= 1
            score = negatives[n_negatives]
            misses += negative_weights[n_negatives] if len(negative_weights) else 1.0
        if count == 0 or score != scores[count - 1]:
            count += 1
        scores[count - 1], true_positives[count - 1] = score, hits
        false_positives[count - 1] = misses
    return count

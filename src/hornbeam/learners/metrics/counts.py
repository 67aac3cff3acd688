"""Count the true and false positives at every threshold, from which ROC and PR curves follow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array, Float64s, Int64s, clear, copy, kernel
from hornbeam.jit.simd import maximum, minimum, where

_FEW, _MOST_BUCKETS, _LARGEST = 24, 2**16, 1e300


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
        self._signed_weights = np.where(is_positive, 1.0, -1.0) * (
            1 if weights is None else weights
        )

    def __call__(self, scores: Array) -> ThresholdCounts:
        n_rows, found = len(scores), np.empty((3, len(scores)))
        values, weights = np.array(scores, np.float64), self._signed_weights.copy()
        starts = np.empty(min(n_rows, _MOST_BUCKETS) + 1, np.int64)
        waiting = np.empty(2 * (n_rows // _FEW + 1), np.int64)
        _sort_roughly(values, weights, found[0], found[1], found[2].view(np.int64), starts, waiting)
        return ThresholdCounts(*found[:, : _finish(values, weights, *found)])


@kernel
def _sort_roughly(
    values: Float64s,
    weights: Float64s,
    spare_values: Float64s,
    spare_weights: Float64s,
    buckets: Int64s,
    starts: Int64s,
    waiting: Int64s,
) -> None:
    """Bucket sort, from the highest down, until each bucket has few values or only equal ones.

    It runs in every round of a fit, where a sort by comparisons would take longer than the tree.
    """
    for row in range(len(values)):  # So that their range is finite.
        values[row] = where(values[row] > -_LARGEST, minimum(values[row], _LARGEST), -_LARGEST)
    waiting[0], waiting[1], n_waiting = 0, len(values), 2
    while n_waiting > 0:
        n_waiting -= 2
        first, stop = waiting[n_waiting], waiting[n_waiting + 1]
        low, high, n_buckets = _LARGEST, -_LARGEST, min(stop - first, _MOST_BUCKETS)
        for row in range(first, stop):
            low, high = minimum(low, values[row]), maximum(high, values[row])
        if low >= high:
            continue
        clear(starts[: n_buckets + 1])
        for row in range(first, stop):
            buckets[row] = int((high - values[row]) / (high - low) * (n_buckets - 1))
        for row in range(first, stop):
            starts[buckets[row] + 1] += 1
        starts[0] = first
        for bucket in range(n_buckets):
            starts[bucket + 1] += starts[bucket]
            if starts[bucket + 1] - starts[bucket] > _FEW:
                waiting[n_waiting], waiting[n_waiting + 1] = starts[bucket], starts[bucket + 1]
                n_waiting += 2
        for row in range(first, stop):
            place = starts[buckets[row]]
            starts[buckets[row]] = place + 1
            spare_values[place], spare_weights[place] = values[row], weights[row]
        copy(spare_values[first:stop], values[first:])
        copy(spare_weights[first:stop], weights[first:])


@kernel
def _finish(
    values: Float64s,
    weights: Float64s,
    scores: Float64s,
    true_positives: Float64s,
    false_positives: Float64s,
) -> int:
    """Sort by insertion, and add up the weights, which are negative for the negative class."""
    for row in range(1, len(values)):
        value, weight, place = values[row], weights[row], row
        while place > 0 and values[place - 1] < value:
            values[place], weights[place] = values[place - 1], weights[place - 1]
            place -= 1
        values[place], weights[place] = value, weight
    count, hits, misses, previous = 0, 0.0, 0.0, np.inf
    for row in range(len(values)):
        count += values[row] != previous
        previous = values[row]
        hits, misses = hits + maximum(weights[row], 0.0), misses - minimum(weights[row], 0.0)
        scores[count - 1], true_positives[count - 1] = previous, hits
        false_positives[count - 1] = misses
    return count

"""Harrell's C-index: of the pairs of rows whose order is known, the fraction ranked rightly."""

from __future__ import annotations

import math

import numpy as np

from hornbeam.jit import Array, Float64s, Int64s, inline, kernel
from hornbeam.learners.survival.kaplan_meier import place_on_grid


class Concordance:
    """For rows whose risks may be scored many times.

    An event comes before a censoring at the same time. Two events at one time are no pair, and a
    pair of equal risks is half right. A pair weighs the product of its rows' weights.
    """

    def __init__(self, times: Array, events: Array, weights: Array | None) -> None:
        steps = place_on_grid(times, events)[1]
        self._order = np.argsort(-steps, kind="stable")
        self._steps = steps[self._order]
        self._weights = np.ones(len(steps)) if weights is None else weights[self._order]

    def __call__(self, risks: Array) -> float:
        """NaN if no pair has a known order."""
        distinct, ranks = np.unique(risks[self._order], return_inverse=True)
        totals = np.zeros(2)
        _count_pairs(self._steps, ranks, self._weights, np.zeros(len(distinct) + 1), totals)
        return float(totals[0] / totals[1]) if totals[1] else math.nan


@inline
def _weight_below(sums: Float64s, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += sums[rank]
        rank &= rank - 1
    return total


@kernel
def _count_pairs(
    steps: Int64s, ranks: Int64s, weights: Float64s, sums: Float64s, totals: Float64s
) -> None:
    """Rows come latest first, and enter a Fenwick tree over their ranks a step at a time."""
    n_entered, later = 0, 0.0
    for row in range(len(steps)):
        while steps[n_entered] != steps[row]:
            later += weights[n_entered]
            rank = ranks[n_entered] + 1
            while rank < len(sums):
                sums[rank] += weights[n_entered]
                rank += rank & -rank
            n_entered += 1
        if steps[row] & 1:
            lower = (_weight_below(sums, ranks[row]) + _weight_below(sums, ranks[row] + 1)) / 2
            totals[0] += weights[row] * lower
            totals[1] += weights[row] * later

"""Split conformal prediction: how wrong a model is on rows that it has not seen.

Each held-out row gets a *score*, which is larger the worse it was predicted. A new row's interval
or set holds every answer whose score would be no larger than a quantile of those.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.random import RESOLUTION, Purpose, draws
from hornbeam.jit import Array

MOST_ROWS = 8_192
"""This many rows give a coverage of 90% to within about a third of a percentage point."""
_ROUNDING = 1 - 1e-12
_MOST_OF_THE_REST = 0.9
_RARE_TO_COMMON = 0.2


def sample_rows(
    n_rows: int, weights: Array | None, most: int = MOST_ROWS, favour: Array | None = None
) -> tuple[Array, Array]:
    """Sample at most `most` rows, and weight them to stand for all. Weights must be above 0.

    This is priority sampling: heavy rows are all kept, and light ones by chance, at equal weight.
    A row's `favour` multiplies its chance, and divides that weight.
    """
    if workers.total(n_rows) <= most:
        return np.arange(n_rows), np.ones(n_rows) if weights is None else weights.copy()
    if favour is not None:
        favoured = favour if weights is None else favour * weights
        rows, kept = sample_rows(n_rows, favoured, most)
        return rows, kept / favour[rows]
    uniform = (draws(0, Purpose.EDGES, workers.positions(range(n_rows))) + 1) / RESOLUTION
    priorities = (1 if weights is None else weights) / uniform
    highest = np.partition(priorities, -most - 1)[-most - 1 :] if n_rows > most else priorities
    cutoff = np.sort(workers.joined(highest))[-most - 1]
    rows = np.flatnonzero(priorities > cutoff)
    return rows, np.ones(len(rows)) if weights is None else np.maximum(weights[rows] / cutoff, 1)


def favour_rare_class(y: Array, weights: Array | None) -> Array | None:
    """Of two classes: the `favour` that keeps enough of a rare one to choose a threshold by."""
    totals = sums.weight_by_group(y, weights, 2)
    if not 0 < totals.min() < _RARE_TO_COMMON * totals.max():
        return None
    return np.asarray(np.maximum(_RARE_TO_COMMON * totals.max() / totals, 1)[y])


class ConformalScores(NamedTuple):
    values: Array
    """In rising order."""
    totals: Array
    """The weight of each row and all before it."""
    n_independent: float | None = None
    """If rows are weighted or alike in groups: how many independent rows would tell as much."""

    @classmethod
    def of(cls, values: Array, weights: Array) -> ConformalScores:
        order = np.argsort(values, kind="stable")
        return cls(values[order], np.cumsum(weights[order]))

    @classmethod
    def held_out(cls, values: Array, weights: Array, clusters: Array | None) -> ConformalScores:
        """Weights are scaled to count rows. Rows of one of the `clusters` may be alike."""
        weights = weights / weights.max()
        scores = cls.of(values, weights := weights / weights.mean())
        ranks = scores.totals[np.searchsorted(scores.values, values, "right") - 1]
        deviations = ranks - np.average(ranks, weights=weights)
        by_cluster = deviations * weights
        if clusters is not None:
            by_cluster = np.bincount(np.unique(clusters, return_inverse=True)[1], by_cluster)
        if_independent, variance = (deviations**2 * weights).sum(), (by_cluster**2).sum()
        if variance <= if_independent:
            return scores
        return scores._replace(n_independent=float(len(values) * if_independent / variance))

    def quantile(self, fraction: float) -> float:
        return float(self.values[np.searchsorted(self.totals, fraction * self.totals[-1])])

    def suffice_for(self, coverage: float) -> bool:
        return bool(coverage * (self.totals[-1] + 1) * _ROUNDING <= self.totals[-1])

    def limit(self, coverage: float) -> float:
        """The value that a new row's score stays within, with at least this probability."""
        total = float(self.totals[-1])
        if not self.suffice_for(coverage):
            needed = math.ceil(coverage / (1 - coverage) * _ROUNDING)
            raise ValueError(
                f"A coverage of {coverage} takes at least {needed:,} held-out rows, and the model "
                f"has {round(total):,}. Ask for less, or call calibrate(X, y) with more rows."
            )
        rank = coverage * (total + 1)  # The new row is one of them.
        if self.n_independent is not None:
            # With very few groups that would pass the last score, which may be an outlier.
            most = total * (coverage + (1 - coverage) * _MOST_OF_THE_REST)
            rank = max(rank, min(coverage * (total + total / self.n_independent), most))
        return float(self.values[np.searchsorted(self.totals, rank * _ROUNDING)])

    def check(self) -> None:
        values, totals, count = self
        is_valid = values.dtype == totals.dtype == np.float64 and values.ndim == 1
        is_valid = is_valid and values.shape == totals.shape and len(values) > 0
        is_valid = is_valid and (count is None or (type(count) is float and count > 0))
        if not (is_valid and all(map(_rises_from_zero, (values, totals))) and totals[-1] > 0):
            raise ValueError("its calibration scores are wrong")


def _rises_from_zero(values: Array) -> bool:
    return bool(np.isfinite(values).all() and np.all(np.diff(values, prepend=0) >= 0))


def class_scores(probabilities: Array) -> Array:
    """Rows × classes. The likeliest class scores 0, so that no set is empty."""
    scores = np.maximum(1 - probabilities, 0)
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores

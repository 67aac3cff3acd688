"""Small statistics that the diagnostics have in common: bins, samples and running moments."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.jit import Array

Z_95 = 1.96
"""Half the width of a 95% interval, in standard errors."""


def bin_edges(values: Array, n_bins: int) -> Array:
    """The highest value of each bin but the last. Equal values share a bin."""
    ordered = np.sort(values)
    if not len(ordered):
        return ordered
    edges = ordered[np.maximum(np.arange(1, n_bins) * len(ordered) // n_bins - 1, 0)]
    # Where the highest value fills bins, as a cap does, it gets one to itself.
    last = np.searchsorted(ordered, ordered[-1])
    return np.unique(np.minimum(edges, ordered[last - 1])) if last else ordered[:0]


def bin_numbers(values: Array, n_bins: int) -> Array:
    """Each value's quantile bin, from 0. No bin is empty."""
    return np.asarray(np.searchsorted(bin_edges(values, n_bins), values))


def bin_means(bins: Array, values: Array, weights: Array, n_bins: int = 0) -> Array:
    with np.errstate(invalid="ignore"):
        return np.bincount(bins, values * weights, n_bins) / np.bincount(bins, weights, n_bins)


def effective_counts(bins: Array, weights: Array, n_bins: int = 0) -> Array:
    """How many rows of equal weight would tell as much as each bin does (Kish's formula)."""
    weights = weights / weights.max()
    squares = np.bincount(bins, weights**2, n_bins)
    return np.asarray(np.bincount(bins, weights, n_bins) ** 2 / np.maximum(squares, 1e-300))


def wilson_interval(fraction: Array, count: Array, z: float = Z_95) -> tuple[Array, Array]:
    """Wilson's interval for a fraction seen in `count` rows; by default 95%."""
    centre, scale = fraction + z**2 / (2 * count), 1 + z**2 / count
    margin = z * np.sqrt(np.maximum(fraction * (1 - fraction), 0) / count + (z / (2 * count)) ** 2)
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return np.clip(low, 0, fraction), np.clip(high, fraction, 1)


class Moments:
    """The mean and variance of arrays that come one at a time, by Welford's method."""

    def __init__(self) -> None:
        self.count = self.mean = self._squares = np.zeros(())

    def add(self, values: Array, is_counted: Array | bool = True) -> None:
        self.count = self.count + is_counted
        step = (values - self.mean) * is_counted
        self.mean = self.mean + step / np.maximum(self.count, 1)
        self._squares = self._squares + step * (values - self.mean)

    @property
    def variance(self) -> Array:
        """The sample variance; 0 where there are under two values."""
        return np.asarray(self._squares / np.maximum(self.count - 1, 1))


def sample_rows(n_rows: int, most: int) -> Array:
    """Sorted positions, the same on every call. A smaller sample lies inside a larger one."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def weighted_quantile(values: Array, fractions: Any, weights: Array) -> Any:
    return np.quantile(values, fractions, weights=weights, method="inverted_cdf")


def commonest(column: Labels, rows: Any = slice(None)) -> list[str]:
    """The categories that occur in these rows, the commonest first."""
    codes, counts = np.unique(column.codes[rows], return_counts=True)
    return [column.categories[at] for at in codes[np.argsort(-counts, kind="stable")] if at >= 0]

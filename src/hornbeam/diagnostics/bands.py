"""Rows gathered into bands of a value, and means within each."""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array


def band_edges(values: Array, n_bands: int) -> Array:
    """The highest value of each band but the last. Equal values share a band."""
    ordered = np.sort(values)
    if not len(ordered):
        return ordered
    edges = ordered[np.maximum(np.arange(1, n_bands) * len(ordered) // n_bands - 1, 0)]
    # Where the highest value fills bands, such as a cap, it gets one of its own.
    last = np.searchsorted(ordered, ordered[-1])
    return np.unique(np.minimum(edges, ordered[last - 1])) if last else ordered[:0]


def band_numbers(values: Array, n_bands: int) -> Array:
    """From 0, with none empty."""
    return np.asarray(np.searchsorted(band_edges(values, n_bands), values))


def band_means(bands: Array, values: Array, weights: Array, n_bands: int = 0) -> Array:
    with np.errstate(invalid="ignore"):
        return np.bincount(bands, values * weights, n_bands) / np.bincount(bands, weights, n_bands)


def effective_counts(bands: Array, weights: Array, n_bands: int = 0) -> Array:
    """How many rows of equal weight would tell as much as each band does (Kish's formula)."""
    weights = weights / weights.max()
    squares = np.bincount(bands, weights**2, n_bands)
    return np.asarray(np.bincount(bands, weights, n_bands) ** 2 / np.maximum(squares, 1e-300))


def share_range(share: Array, count: Array, z: float = 1.96) -> tuple[Array, Array]:
    """Wilson's interval for a share seen in `count` rows; by default 95%."""
    centre, scale = share + z**2 / (2 * count), 1 + z**2 / count
    reach = z * np.sqrt(np.maximum(share * (1 - share), 0) / count + (z / (2 * count)) ** 2)
    return np.clip((centre - reach) / scale, 0, share), np.clip((centre + reach) / scale, share, 1)

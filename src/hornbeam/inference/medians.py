"""Weighted medians: the lowest value with half of the weight at or below it."""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.jit import Array, Float64s, Int64s, kernel

_LEAVES_PER_PART = 2**16


def weighted_median(values: Array, weights: Array) -> Array:
    """Along each row."""
    chosen = _halfway(np.argsort(values, axis=1, stable=True), weights)
    return np.asarray(values[np.arange(len(values)), chosen])


class LeafMedians:
    """Ranks all of a model's leaves once, since ranks sort much faster than pairs do."""

    def __init__(self, model: Model) -> None:
        leaves = np.flatnonzero(model.nodes["feature"] == LEAF)
        trees = np.searchsorted(model.roots, leaves, "right") - 1
        values = model.values[model.value_rows(leaves - model.roots[trees], trees)]
        order = np.argsort(values, stable=True)
        self._values, self._weights = values[order], model.weights[trees[order]]
        self._roots, self._ranks = model.roots, np.zeros(len(model.nodes), np.int64)
        self._ranks[leaves[order]] = np.arange(len(order))

    def of(self, leaves: Array) -> Array:
        """Each row's median, from its leaves in the first trees."""
        parts = []
        for part in np.array_split(leaves, leaves.size // _LEAVES_PER_PART + 1):
            ranks = self._ranks.take(part + self._roots[: leaves.shape[1]])
            ranks.sort(axis=1)
            parts.append(self._values[_halfway(ranks, self._weights)])
        return np.concatenate(parts)


def _halfway(order: Array, weights: Array) -> Array:
    """Of the indices into `weights` in each row, the first that reaches half of their weight."""
    chosen = np.empty(len(order), np.int64)
    order, weights = np.ascontiguousarray(order), np.ascontiguousarray(weights, np.float64)
    _find_halfway(order, order.shape[1], weights, chosen)
    return chosen


@kernel
def _find_halfway(order: Int64s, size: int, weights: Float64s, chosen: Int64s) -> None:
    for row in range(len(chosen)):
        row_order, total, below, n_short = order[row * size :], 0.0, 0.0, 0
        for at in range(size):
            total += weights[row_order[at]]
        for at in range(size - 1):
            below += weights[row_order[at]]
            n_short += below < total / 2
        chosen[row] = row_order[n_short]

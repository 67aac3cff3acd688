"""Grow several small trees in one call, so that threads seldom need Python's lock."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated

import numpy as np

from hornbeam.core.model import MODEL_NODE, SAMPLE, FittedTree, ModelNodes
from hornbeam.jit import Array, Bytes, Float64s, Int32s, Int64s, Struct, clear, copy, inline, kernel
from hornbeam.trees.cart.builder import Cart, finalize_tree, write_leaves
from hornbeam.trees.cart.grower import CartGrower, grow_some, start_tree
from hornbeam.trees.cart.leaf_samples import fill_samples, plan_samples

_NODES, _VALUES, _SETS, _IMPURITIES, _SAMPLES, _N_PARTS = range(6)


class _TreeBuffer(Struct):
    """Finished trees, one after another."""

    nodes: ModelNodes
    values: Float64s
    sets: Bytes
    impurities: Float64s
    samples: Annotated[Array, SAMPLE]
    """Empty if no leaf samples are kept. The arrays below are scratch buffers for choosing them."""
    leaves: Int32s
    sample_ends: Int64s
    credits: Float64s
    places: Int64s


class Batcher:
    """Grows the trees that `cart` would, if they are unpruned and share weights and features."""

    def __init__(self, cart: Cart, most_trees: int) -> None:
        grower, n_rows, keeps = cart.grower, len(cart.order), cart.settings.keeps_samples
        self._cart, n_nodes = cart, len(grower.nodes)
        self._buffer = _TreeBuffer(
            nodes=np.empty(most_trees * n_nodes, MODEL_NODE),
            values=np.empty(most_trees * len(grower.values)),
            sets=np.empty(4 * len(grower.sets), np.uint8),
            impurities=np.empty(most_trees * n_nodes),
            samples=np.empty(most_trees * n_rows * keeps, SAMPLE),
            leaves=np.empty(n_rows, np.int32),
            sample_ends=np.empty(n_nodes, np.int64),
            credits=np.empty(n_nodes),
            places=np.empty(n_nodes, np.int64),
        )

    def grow(self, weights: Array, keys: Array, counts: Array) -> Iterator[FittedTree]:
        """`counts` is trees × rows."""
        cart, buffer = self._cart, self._buffer
        parts = buffer.nodes, buffer.values, buffer.sets, buffer.impurities, buffer.samples
        while len(keys):
            ends = np.zeros((len(keys) + 1, _N_PARTS), np.int64)
            given = cart.grower, buffer, keys, weights, counts, cart.order, ends
            n_grown = cart.stoppable.run(_grow_trees, *given)
            each_part = map(_cut_up, parts, ends[: n_grown + 1].T)
            for nodes, values, sets, impurities, samples in zip(*each_part, strict=True):
                yield FittedTree(nodes, values, sets, 0, impurities, samples)
            if not n_grown:  # Its category sets need a larger buffer.
                yield cart.grow(weights, keys[0], counts[0])
            keys, counts = keys[n_grown or 1 :], counts[n_grown or 1 :]


def _cut_up(part: Array, ends: Array) -> list[bytes]:
    content = part.view(np.uint8).data
    return [bytes(content[start:stop]) for start, stop in pairwise((ends * part.itemsize).tolist())]


@kernel
def _grow_trees(
    grower: CartGrower,
    buffer: _TreeBuffer,
    keys: Int64s,
    weights: Float64s,
    counts: Int32s,
    order: Int64s,
    ends: Int64s,
) -> int:
    """Return how many trees fitted. `ends` has a row of zeros, and one for each tree."""
    for tree in range(len(keys)):
        before, after = ends[tree * _N_PARTS :], ends[(tree + 1) * _N_PARTS :]
        start_tree(grower, keys[tree], weights, counts[tree * len(order) :], order)
        if not grow_some(grower) or before[_SETS] + grower.progress.n_set_bytes > len(buffer.sets):
            return tree
        copy(before[:_N_PARTS], after)
        _pack(grower, buffer, keys[tree], after)
    return len(keys)


@inline
def _pack(grower: CartGrower, buffer: _TreeBuffer, key: int, ends: Int64s) -> None:
    context, n_nodes = grower.context, grower.progress.n_nodes
    nodes, impurities = grower.nodes[:n_nodes], grower.impurities[:n_nodes]
    n_values = finalize_tree(context, key, nodes, grower.values, impurities) * context.problem.width
    is_impure = False
    for number in range(n_nodes):
        is_impure |= impurities[number] != 0
    if is_impure and len(buffer.samples):
        limits, credits, places = buffer.sample_ends, buffer.credits, buffer.places
        count = plan_samples(nodes, impurities, key, limits, credits, places)
        samples = buffer.samples[ends[_SAMPLES] : ends[_SAMPLES] + count]
        clear(samples)
        write_leaves(grower, buffer.leaves)
        targets, weights = context.problem.targets, context.weights
        fill_samples(nodes, buffer.leaves, targets, weights, limits, credits, places, samples)
        ends[_SAMPLES] += count
    _append(nodes, buffer.nodes, ends, _NODES)
    _append(grower.values[:n_values], buffer.values, ends, _VALUES)
    _append(grower.sets[: grower.progress.n_set_bytes], buffer.sets, ends, _SETS)
    _append(impurities[: n_nodes * is_impure], buffer.impurities, ends, _IMPURITIES)


@inline
def _append(items: Array, store: Array, ends: Int64s, part: int) -> None:
    copy(items, store[ends[part] :])
    ends[part] += len(items)

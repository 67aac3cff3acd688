"""Join a shared top and its subtrees into the tree that one grower would have made."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, ModelNodes
from hornbeam.core.routing import THRESHOLD
from hornbeam.jit import Array, Int64s, kernel
from hornbeam.trees.cart.builder import CartTree

_NODE_BYTES = np.dtype((np.void, MODEL_NODE.itemsize))
"""NumPy need not copy the zeros between a record's fields."""


def join_subtrees(top: CartTree, subtrees: Mapping[int, CartTree]) -> CartTree:
    """Each subtree replaces the leaf of its number."""
    if not subtrees:
        return top
    parts = [top, *subtrees.values()]
    nodes = np.concatenate([part.nodes.view(_NODE_BYTES) for part in parts]).view(MODEL_NODE)
    values, impurities, sets, samples = map(np.concatenate, list(zip(*parts, strict=True))[1:])
    sizes = [len(part.nodes) for part in parts]
    firsts = np.cumsum([0, *sizes[:-1]])
    nodes["left"] += np.repeat(firsts, sizes)
    places = np.arange(len(nodes))
    places[list(subtrees)] = firsts[1:]
    order = np.empty(len(nodes) - len(subtrees), np.int64)
    _number_depth_first(nodes, places, order, np.empty_like(order))

    set_sizes = np.concatenate([_set_sizes(part) for part in parts])
    sets = _regrouped(sets, set_sizes, order)
    samples = _regrouped(samples, nodes["n_samples"], order)
    nodes, set_sizes = nodes.view(_NODE_BYTES)[order].view(MODEL_NODE), set_sizes[order]
    np.copyto(nodes["threshold"], np.cumsum(set_sizes) - set_sizes, where=set_sizes > 0)
    return CartTree(nodes, values[order], impurities[order], sets, samples)


@kernel
def _number_depth_first(nodes: ModelNodes, places: Int64s, order: Int64s, waiting: Int64s) -> None:
    """Write where each number's node is, and give splits their children's new numbers."""
    order[0], waiting[0], n_nodes, n_waiting = places[0], 0, 1, 1
    while n_waiting:
        n_waiting -= 1
        node = nodes[order[waiting[n_waiting]]]
        if node.feature != LEAF:
            for side in range(2):
                order[n_nodes + side] = places[node.left + side]
                waiting[n_waiting + side] = n_nodes + side
            node.left, n_nodes, n_waiting = n_nodes, n_nodes + 2, n_waiting + 2


def _set_sizes(part: CartTree) -> Array:
    """Sets lie in the order of their nodes."""
    sizes, has_set = np.zeros(len(part.nodes), np.int64), part.nodes["form"] != THRESHOLD
    sizes[has_set] = np.diff(part.nodes["threshold"][has_set], append=len(part.sets))
    return sizes


def _regrouped(items: Array, sizes: Array, order: Array) -> Array:
    """Consecutive groups of these sizes, in another order."""
    if not len(items):
        return items
    old_ends, sizes = np.cumsum(sizes, dtype=np.int64)[order], sizes[order].astype(np.int64)
    return items[np.repeat(old_ends - np.cumsum(sizes), sizes) + np.arange(len(items))]

"""Minimal cost-complexity pruning (Breiman et al. 1984), from the gains that nodes record."""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.jit import Array, Float64s, Int64s, kernel
from hornbeam.trees.node_queue import Queue, new_queue, pop, push

_ROUNDING = 1e-11
"""So that an alpha read from the path prunes the link that it came from."""


@kernel
def _weigh_subtrees(nodes: ModelNodes, price: float, gains: Float64s, n_splits: Int64s) -> None:
    """Each node's best subtree when a split costs `price`: its gain and its splits."""
    for number in range(len(nodes) - 1, -1, -1):
        node, gain, count = nodes[number], 0.0, 0
        if node.feature != LEAF:
            gain = node.gain + gains[node.left] + gains[node.left + 1]
            count = 1 + n_splits[node.left] + n_splits[node.left + 1]
        is_kept = gain > price * count * (1 + _ROUNDING)
        gains[number], n_splits[number] = gain * is_kept, count * is_kept


@kernel
def _find_owners(nodes: ModelNodes, n_splits: Int64s, owners: Int64s) -> None:
    owners[0] = 0
    for number in range(len(nodes)):
        is_split = owners[number] == number and n_splits[number] > 0
        for side in range(2 * (nodes[number].feature != LEAF)):
            child = nodes[number].left + side
            owners[child] = child if is_split else owners[number]


def prune(nodes: Array, alpha: float) -> tuple[Array, Array, Array]:
    """The new nodes, their old numbers, and for each old node the new one that holds its rows."""
    gains, (n_splits, owners) = np.empty(len(nodes)), np.empty((2, len(nodes)), np.int64)
    _weigh_subtrees(nodes, alpha * nodes["cover"][0], gains, n_splits)
    _find_owners(nodes, n_splits, owners)
    is_kept = owners == np.arange(len(nodes))
    # As bytes, or NumPy may fill the padding between fields with stale memory.
    pruned = nodes.view(f"V{nodes.itemsize}")[is_kept].view(nodes.dtype)
    renumbered = np.cumsum(is_kept) - 1
    is_split = n_splits[is_kept] > 0
    pruned["feature"][~is_split], pruned["left"] = LEAF, renumbered[pruned["left"] * is_split]
    return pruned, np.flatnonzero(is_kept), renumbered[owners]


@kernel
def _cut_weakest_links(
    nodes: ModelNodes,
    queue: Queue,
    gains: Float64s,
    n_splits: Int64s,
    parents: Int64s,
    steps: Float64s,
) -> int:
    """Write each cut's gain a split and its whole gain; return how many cuts there are."""
    _weigh_subtrees(nodes, -1.0, gains, n_splits)
    parents[0], count = -1, 0
    for number in range(len(nodes)):
        if nodes[number].feature != LEAF:
            parents[nodes[number].left] = parents[nodes[number].left + 1] = number
            push(queue, number, -gains[number] / n_splits[number])
    while n_splits[0]:
        queued_at = queue.items[0].priority
        weakest = above = pop(queue)
        while above >= 0 and n_splits[above]:
            above = parents[above]
        gain, n_cut = gains[weakest], n_splits[weakest]
        if above >= 0:  # It went with an ancestor.
            continue
        if -gain / n_cut < queued_at:  # Cuts below have made it stronger.
            push(queue, weakest, -gain / n_cut)
            continue
        steps[2 * count], steps[2 * count + 1], count = gain / n_cut, gain, count + 1
        while weakest >= 0:
            gains[weakest], n_splits[weakest] = gains[weakest] - gain, n_splits[weakest] - n_cut
            weakest = parents[weakest]
    return count


def pruning_path(nodes: Array, impurities: Array) -> tuple[Array, Array]:
    """Each alpha at which the tree loses a branch, from 0, and its leaves' impurity from there."""
    size, total = len(nodes), nodes["cover"][0]
    n_splits, parents, steps = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    count = _cut_weakest_links(nodes, new_queue(size), np.empty(size), n_splits, parents, steps)
    alphas, gains = steps[: 2 * count].reshape(-1, 2).T / total
    unpruned = np.sum(impurities * nodes["cover"]) / total
    return np.maximum.accumulate(np.append(0, alphas)), unpruned + np.cumsum(np.append(0, gains))

"""Grow a CART tree node by node, depth first or best first."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.core.random import derive
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    call,
    clear,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.simd import bit_length, nearest_whole
from hornbeam.trees.cart.apply_split import apply_cut
from hornbeam.trees.cart.channel_pairs import pair_channels
from hornbeam.trees.cart.feature_search import FeatureSearch, search_features
from hornbeam.trees.cart.problem import (
    FRACTIONAL,
    MOST_BUCKETS,
    SMALL,
    TIE,
    WHOLE,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.read_codes import other_half
from hornbeam.trees.cart.reductions import total_across
from hornbeam.trees.node_queue import Queue, pop, pop_last, push, push_last

GROWING = record(
    start=np.int64,
    key=np.int64,
    low=np.float64,  # Bounds on the last value, from monotone constraints.
    high=np.float64,
    left_weight=np.int64,
    depth=np.uint32,
    n_left=np.uint32,
)
PROGRESS = record(n_nodes=np.int64, n_set_bytes=np.int64, total_weight=np.float64)
MOST_SET_BYTES = 2**13
_MOST_REPEATS = 2**28
_EXACT_UP_TO, _FINER_FROM = 32, 256
"""A forest's larger nodes try about as many cuts as they have rows, up to a limit.

In noise the best cut mostly splits off a few rows, leaving the rest whole for later draws. Fewer
buckets miss such cuts: with 256, forests on wide, noisy tables lose most of a point of accuracy.
"""


class CartGrower(Struct):
    context: NodeContext
    search: FeatureSearch
    progress: Annotated[Any, PROGRESS]
    queue: Queue
    is_best_first: bool
    is_constrained: bool
    growing: Annotated[Array, GROWING]
    result: Float64s
    nodes: ModelNodes
    values: Float64s
    impurities: Float64s
    sets: Bytes


@inline
def describe_node(grower: CartGrower, number: int, n_rows: int, n_local: int) -> bool:
    """Fill in a node, and return whether to search it. This worker has `n_local` of its rows."""
    context, progress, scratch = grower.context, grower.progress, grower.search.scratches[0]
    rules, current, width = context.rules, context.node, context.problem.width
    growing, node = grower.growing[number], grower.nodes[number]
    current.start, current.n_rows, current.key = growing.start, n_local, growing.key
    call(rules.describe, (scratch, grower.result))
    for output in range(width):
        grower.values[number * width + output] = grower.result[output]
    clear(grower.nodes[number : number + 1])
    grower.impurities[number], weight = grower.result[width], current.weight * current.per_weight
    node.feature, node.cover, node.n_rows = LEAF, weight, n_rows
    if progress.total_weight == 0:
        progress.total_weight = weight
    least_weight = rules.min_leaf_fraction * progress.total_weight
    is_large = (
        n_rows >= max(rules.min_split_rows, 2 * rules.min_leaf_rows) and weight >= 2 * least_weight
    )
    if not (is_large and growing.depth < rules.max_depth and grower.result[width] > 0):
        return False
    current.min_weight = max(least_weight / current.per_weight, 1.0)
    size = n_rows if current.weights_are == FRACTIONAL else int(current.weight)
    is_exact = rules.is_exact or size <= _EXACT_UP_TO
    n_buckets = 1 << (bit_length(size) - (size < _FINER_FROM))
    current.n_buckets = 0 if is_exact else min(n_buckets, MOST_BUCKETS)
    count = n_rows * 1.0 if current.weights_are == FRACTIONAL else max(size / rules.row_weight, 1.0)
    current.noise = grower.result[width] * weight / current.per_score * rules.repeats / count
    return True


@inline
def take_best_split(grower: CartGrower, scratch: SearchScratch, number: int) -> bool:
    """If the best split gains enough, move the rows to the children and queue the node."""
    context = scratch.context
    progress, rules, current = grower.progress, context.rules, context.node
    growing, node = grower.growing[number], grower.nodes[number]
    best = grower.search.candidates[len(grower.search.candidates) - 1]
    is_category = best.score > -np.inf and context.problem.bins.features[best.feature].is_category
    rise = best.score + (best.penalty if is_category else 0.0) - current.unsplit_score
    gain = rise * current.per_score if rise > 20 * TIE * (abs(best.score) + current.weight) else 0.0
    min_gain = rules.min_gain_fraction * progress.total_weight * (1 - 1e-12)
    if best.score == -np.inf or gain < min_gain:
        return False
    # `feature` says LEAF until the node leaves the queue.
    node.gain = gain
    node.left = best.feature
    if is_category:
        counts = stack(np.uint32, 2)
        sets = grower.sets[progress.n_set_bytes :]
        call(rules.apply_categories, (scratch, best, node, sets, counts))
        growing.n_left, node.threshold = counts[0], progress.n_set_bytes
        progress.n_set_bytes += counts[1]
    else:
        growing.n_left = apply_cut(scratch, best, node)
    growing.left_weight = current.left_weight
    if grower.is_best_first:
        push(grower.queue, number, gain)
    else:
        push_last(grower.queue, number)
    return True


@kernel
def _open_node(grower: CartGrower, number: int, n_rows: int) -> None:
    if describe_node(grower, number, n_rows, n_rows):
        pair_channels(grower.context)
        search_features(grower.search)
        take_best_split(grower, grower.search.scratches[0], number)


@inline
def _close_if_pure(grower: CartGrower, number: int, n_rows: int, weight: float) -> bool:
    """Half of all nodes are pure leaves. As rows are sorted by target, their ends show it."""
    context, start = grower.context, grower.growing[number].start
    problem, first, last = context.problem, context.rows[start], context.rows[start + n_rows - 1]
    values = grower.values[number * problem.width : (number + 1) * problem.width]
    if len(problem.labels):
        if problem.labels[first] != problem.labels[last]:
            return False
        for label in range(len(values)):
            values[label] = label == problem.labels[first]
    elif problem.targets[first] == problem.targets[last]:
        values[0] = problem.targets[first]
    else:
        return False
    clear(grower.nodes[number : number + 1])
    node, grower.impurities[number] = grower.nodes[number], 0.0
    node.feature, node.cover, node.n_rows = LEAF, weight, n_rows
    return True


@inline
def _bound_values(grower: CartGrower, number: int) -> None:
    """Keep the children's last values on the correct sides of a constrained split."""
    width, left = grower.context.problem.width, grower.nodes[number].left
    parent = grower.growing[number]
    sign = grower.context.problem.signs[grower.nodes[number].feature]
    middle = (grower.values[(left + 1) * width - 1] + grower.values[(left + 2) * width - 1]) / 2
    middle = min(max(middle, parent.low), parent.high)
    for side in range(2):
        child, last = grower.growing[left + side], (left + side + 1) * width - 1
        child.low = middle if sign * (2 * side - 1) > 0 else parent.low
        child.high = middle if sign * (2 * side - 1) < 0 else parent.high
        if not child.low <= grower.values[last] <= child.high:
            grower.values[last] = min(max(grower.values[last], child.low), child.high)
            if width == 2:
                grower.values[last - 1] = 1 - grower.values[last]


@kernel
def bound_tree(grower: CartGrower) -> None:
    """Apply monotone bounds to a tree grown without them. They change values, but never splits."""
    grower.growing[0].low, grower.growing[0].high = -np.inf, np.inf
    for number in range(len(grower.nodes)):
        if grower.nodes[number].feature != LEAF:
            _bound_values(grower, number)


@kernel
def weigh_rows(context: NodeContext, weights: Float64s, counts: Int32s, order: Int64s) -> int:
    """A row weighs `weights[row]`, times `counts[order[row]]` if given. Count those above 0."""
    n_rows, total, heaviest, are_whole = 0, 0.0, 0.0, not context.rules.is_relabelled
    for row in range(len(weights)):
        context.weights[row] = weight = weights[row] * (counts[order[row]] if len(counts) else 1)
        context.rows[n_rows], context.small_weights[row] = row, int(min(weight, 255.0))
        n_rows += weight > 0
        total, heaviest = total + weight, max(heaviest, weight)
        are_whole &= weight == nearest_whole(weight)
    n_repeats = int(total) if are_whole and total <= _MOST_REPEATS else _MOST_REPEATS + 1
    n_repeats = total_across(context.reducer, context.reducer.is_shared, n_repeats)
    are_repeats = n_repeats <= _MOST_REPEATS
    context.node.weights_are = (SMALL if heaviest < 256 else WHOLE) if are_repeats else FRACTIONAL
    return n_rows


@inline
def place_root(grower: CartGrower, key: int, total_weight: float) -> None:
    """`total_weight` is that of the tree which this one is a subtree of, or else 0."""
    progress, root = grower.progress, grower.growing[0]
    progress.total_weight = total_weight
    progress.n_nodes, progress.n_set_bytes, grower.queue.size[0] = 1, 0, 0
    root.start, root.key, root.depth, root.low, root.high = 0, key, 0, -np.inf, np.inf


@kernel
def start_tree(
    grower: CartGrower, key: int, weights: Float64s, counts: Int32s, order: Int64s
) -> None:
    place_root(grower, key, 0.0)
    _open_node(grower, 0, weigh_rows(grower.context, weights, counts, order))


@kernel
def start_subtree(
    grower: CartGrower, key: int, weights: Float64s, tree_weight: float, is_fractional: bool
) -> None:
    """Start a subtree. Its weights may all be integers although the whole tree's are not."""
    place_root(grower, key, tree_weight)
    n_rows = weigh_rows(grower.context, weights, stack(np.int32, 1)[:0], stack(np.int64, 1)[:0])
    if is_fractional:
        grower.context.node.weights_are = FRACTIONAL
    _open_node(grower, 0, n_rows)


@inline
def is_complete(grower: CartGrower) -> bool:
    most_nodes = 2 * grower.context.rules.max_leaves - 1
    return bool(grower.queue.size[0] == 0 or grower.progress.n_nodes >= most_nodes)


@inline
def split_next(grower: CartGrower) -> int:
    """Take a node from the queue and place its children, unopened. Return its number."""
    number = pop(grower.queue) if grower.is_best_first else pop_last(grower.queue)
    node, parent, first = grower.nodes[number], grower.growing[number], grower.progress.n_nodes
    node.feature, node.left, grower.progress.n_nodes = node.left, first, first + 2
    for side in range(2):
        child = grower.growing[first + side]
        child.start = other_half(grower.context, parent.start) + side * parent.n_left
        child.key, child.depth = derive(parent.key, side), parent.depth + 1
    return number


@kernel
def grow_some(grower: CartGrower) -> int:
    """Split nodes until `sets` is nearly full, and return whether the tree is complete."""
    progress, context = grower.progress, grower.context
    knows_weights = context.node.weights_are != FRACTIONAL and context.problem.n_outputs == 1
    while not is_complete(grower):
        if progress.n_set_bytes + 2 * MOST_SET_BYTES > len(grower.sets):
            return False
        first, number = progress.n_nodes, split_next(grower)
        node, parent = grower.nodes[number], grower.growing[number]
        for side in range(2):
            n_rows = node.n_rows - parent.n_left if side else parent.n_left
            weight = node.cover - parent.left_weight if side else parent.left_weight
            if not (knows_weights and _close_if_pure(grower, first + side, n_rows, weight)):
                _open_node(grower, first + side, n_rows)
        if grower.is_constrained:
            _bound_values(grower, number)
    return True

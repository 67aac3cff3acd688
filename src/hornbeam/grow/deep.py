"""Grow a CART tree node by node, depth first or best first."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.deep.cuts import FEW, TIE, beats, search_cuts
from hornbeam.backends.cpu.deep.entries import read_codes, read_stored
from hornbeam.backends.cpu.deep.problem import (
    ABSOLUTE,
    CANDIDATE,
    MOST_BUCKETS,
    Bench,
    Candidate,
    Focus,
)
from hornbeam.backends.cpu.deep.settle import settle_cut
from hornbeam.core.dataset import SPARSE
from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.core.random import derive, draw_below
from hornbeam.core.tree import NONE
from hornbeam.grow.queue import Queue, pop, push
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int64s,
    Struct,
    call,
    clear,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.simd import bit_length
from hornbeam.jit.team import Team, run_tasks

GROWING = record(
    start=np.int64,
    key=np.int64,
    low=np.float64,  # Bounds on the last value, from monotone constraints.
    high=np.float64,
    depth=np.uint32,
    n_left=np.uint32,
)
PROGRESS = record(
    n_nodes=np.int64,
    n_set_bytes=np.int64,
    n_features=np.int64,  # How many of `features` this tree may use.
    has_whole_weights=np.int64,
    total_weight=np.float64,
)
MOST_SET_BYTES = 2**13
_SHARED_ABOVE = 2048
"""Entries in all of a node's features."""


class DeepGrower(Struct):
    team: Team
    focus: Focus
    benches: tuple[Bench, ...]
    progress: Annotated[Any, PROGRESS]
    weights: Float64s
    features: Int64s
    swaps: Int64s
    candidates: Annotated[Array, CANDIDATE]
    queue: Queue
    is_best_first: bool
    growing: Annotated[Array, GROWING]
    result: Float64s
    nodes: ModelNodes
    values: Float64s
    impurities: Float64s
    sets: Bytes


@inline
def _search_feature(bench: Bench, feature: int, best: Candidate) -> None:
    focus, n_entries = bench.focus, -1
    planes, values = bench.planes[: focus.node.n_planes], bench.values
    if focus.problem.codes.columns[feature].store == SPARSE and focus.rules.criterion != ABSOLUTE:
        n_entries = read_stored(bench, feature)
    if n_entries < 0:
        read_codes(bench, feature)
        planes, values, n_entries = focus.planes[: len(planes)], focus.values, focus.node.n_rows
    if n_entries and focus.problem.bins.features[feature].is_category:
        call(focus.rules.search_levels, (bench, planes, values, n_entries, feature, best))
    elif n_entries:
        search_cuts(bench, planes, values, n_entries, feature, NONE, best)


@kernel
def _search_drawn(grower: DeepGrower, number: int, member: int) -> None:
    grower.candidates[number].score = -np.inf
    _search_feature(grower.benches[member], grower.features[number], grower.candidates[number])


@kernel
def _search(grower: DeepGrower, best: Candidate) -> None:
    """Try features in a random order: as many as are drawn, and more until one can split."""
    node, features, n_features = grower.focus.node, grower.features, grower.progress.n_features
    n_drawn, n_tried, best.score = min(grower.focus.rules.n_drawn, n_features), 0, -np.inf
    is_shared = grower.team.size > 1 and n_drawn > 1 and node.n_rows * n_drawn > _SHARED_ABOVE
    enough = 1 if node.n_rows == 2 else n_drawn  # Every split of two rows is as good.
    while n_tried < n_features and (n_tried < enough or best.score == -np.inf):
        other = grower.swaps[n_tried] = n_tried + draw_below(
            node.key, n_tried + 2, n_features - n_tried
        )
        features[n_tried], features[other] = features[other], features[n_tried]
        n_tried += 1
        if not is_shared or n_tried > n_drawn:
            _search_feature(grower.benches[0], features[n_tried - 1], best)
            if grower.focus.problem.bins.features[features[n_tried - 1]].is_category:
                enough = n_drawn  # It may have a handicap.
        elif n_tried == n_drawn:
            run_tasks(grower.team, _search_drawn, grower, n_drawn)
            for number in range(n_drawn):
                if beats(grower.candidates[number].score, best.score, node.weight):
                    grower.candidates[n_features] = grower.candidates[number]
    # Put back, so that a node's draws do not depend on the nodes before it.
    for place in range(n_tried - 1, -1, -1):
        other = grower.swaps[place]
        features[place], features[other] = features[other], features[place]


@kernel
def _open_node(grower: DeepGrower, number: int, n_rows: int) -> None:
    """Describe the node. If it should split, move its rows and queue it."""
    focus, rules, progress, width = (
        grower.focus,
        grower.focus.rules,
        grower.progress,
        grower.focus.problem.width,
    )
    growing, node, current, bench = (
        grower.growing[number],
        grower.nodes[number],
        focus.node,
        grower.benches[0],
    )
    current.start, current.n_rows, current.key = growing.start, n_rows, growing.key
    call(rules.describe, (bench, grower.weights, progress.has_whole_weights, grower.result))
    for output in range(width):
        grower.values[number * width + output] = grower.result[output]
    clear(grower.nodes[number : number + 1])
    grower.impurities[number], weight = grower.result[width], current.weight * current.per_weight
    node.feature, node.cover, node.n_rows = LEAF, weight, n_rows
    if number == 0:
        progress.total_weight = weight
    least_weight = rules.min_leaf_share * progress.total_weight
    is_large = (
        n_rows >= max(rules.min_split_rows, 2 * rules.min_leaf_rows) and weight >= 2 * least_weight
    )
    if not (is_large and growing.depth < rules.max_depth and grower.result[width] > 0):
        return
    current.min_weight = max(least_weight / current.per_weight, 1.0)
    size = np.int64(current.weight) if progress.has_whole_weights else n_rows
    is_exact = rules.is_exact or size <= 3 * FEW // 2
    current.n_buckets = 0 if is_exact else min(1 << bit_length(size), MOST_BUCKETS // 2)
    current.noise = grower.result[width] * weight / current.per_score * rules.repeats / size
    best = grower.candidates[progress.n_features]
    _search(grower, best)
    is_category = best.score > -np.inf and focus.problem.bins.features[best.feature].is_category
    rise = best.score + (best.handicap if is_category else 0.0) - current.unsplit_score
    gain = rise * current.per_score if rise > 20 * TIE * (abs(best.score) + current.weight) else 0.0
    if best.score == -np.inf or gain < rules.min_gain_share * progress.total_weight * (1 - 1e-12):
        return
    node.gain, node.left = (
        gain,
        best.feature,
    )  # `feature` says LEAF until the node leaves the queue.
    if is_category:
        counts = stack(np.uint32, 2)
        call(rules.settle_levels, (bench, best, node, grower.sets[progress.n_set_bytes :], counts))
        growing.n_left, node.threshold = counts[0], progress.n_set_bytes
        progress.n_set_bytes += counts[1]
    else:
        growing.n_left = settle_cut(bench, best, node)
    push(grower.queue, number, gain if grower.is_best_first else np.float64(number))


@inline
def _bound_values(grower: DeepGrower, number: int) -> None:
    """Keep the children's last values on their own sides of a constrained split."""
    width, left = grower.focus.problem.width, grower.nodes[number].left
    parent, sign = grower.growing[number], grower.focus.problem.signs[grower.nodes[number].feature]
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
def start_tree(grower: DeepGrower, key: int) -> None:
    """Open the root, on the rows whose `weights` are above 0."""
    weights, rows, n_rows, total, are_whole = grower.weights, grower.focus.rows, 0, 0.0, True
    for row in range(len(weights)):
        rows[n_rows] = row
        n_rows += weights[row] > 0
        total += weights[row]
        are_whole &= weights[row] == np.floor(weights[row])
    progress, root = grower.progress, grower.growing[0]
    progress.n_nodes, progress.n_set_bytes, grower.queue.size[0] = 1, 0, 0
    progress.has_whole_weights = are_whole and total <= 2**28
    root.start, root.key, root.depth, root.low, root.high = 0, key, 0, -np.inf, np.inf
    _open_node(grower, 0, n_rows)


@kernel
def grow_some(grower: DeepGrower, most_rows: int) -> int:
    """Split nodes until about so many rows have moved, or `sets` is nearly full.

    Return whether the tree is complete.
    """
    progress, half = grower.progress, grower.focus.problem.codes.n_rows
    while grower.queue.size[0] and progress.n_nodes < 2 * grower.focus.rules.max_leaves - 1:
        if most_rows <= 0 or progress.n_set_bytes + 2 * MOST_SET_BYTES > len(grower.sets):
            return False
        number, first = pop(grower.queue), progress.n_nodes
        node, parent = grower.nodes[number], grower.growing[number]
        node.feature, node.left, progress.n_nodes = node.left, first, first + 2
        most_rows -= node.n_rows
        for side in range(2):
            child = grower.growing[first + side]
            child.start = (
                parent.start + (half if parent.start < half else -half) + side * parent.n_left
            )
            child.key, child.depth = derive(parent.key, side), parent.depth + 1
            _open_node(grower, first + side, node.n_rows - parent.n_left if side else parent.n_left)
        _bound_values(grower, number)
    return True

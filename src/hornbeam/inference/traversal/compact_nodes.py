"""A model's splits in a third of the space, and walks that take many steps at once.

A *fork* is a split alone: leaves take no room. A *target* is a fork's number, or for a leaf the
complement of its row of values.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.model import LEAF
from hornbeam.core.routing import THRESHOLD, key_goes_left
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.walk import Trees
from hornbeam.jit import (
    Array,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    copy,
    inline,
    kernel,
    prefetch,
    record,
    stack,
)
from hornbeam.jit.lookups import store_chosen
from hornbeam.jit.simd import convert, lane_numbers, load, store, where

_LANES = 16
WALKER_ROOM = BLOCK + _LANES
FORK = record(
    threshold=np.int64,  # Less `shift`. For a category, the number of the model's node.
    left=np.int32,
    right=np.int32,
    place=np.int32,
    shift=np.uint8,  # 1 wraps a missing key round to the top, so that it goes right.
    is_category=np.uint8,
)


class Forks(Struct):
    trees: Trees
    forks: Annotated[Array, FORK]
    starts: Int32s
    """Each tree's first target."""
    has_categories: bool
    names_leaves: bool
    """Whether a leaf's target has its number in its tree, in place of its row of values."""


@kernel
def write_forks(compact: Forks, targets: Int32s) -> None:
    """`targets` has room for the largest tree's nodes."""
    trees, count = compact.trees, 0
    for tree in range(len(compact.starts)):
        nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
        for number in range(len(nodes)):
            is_leaf = nodes[number].feature == LEAF
            row = trees.first_values[tree] + nodes[number].left
            targets[number] = where(is_leaf, ~(number if compact.names_leaves else row), count)
            count += not is_leaf
        compact.starts[tree] = targets[0]
        for number in range(len(nodes)):
            node = nodes[number]
            if node.feature != LEAF:
                fork = compact.forks[targets[number]]
                fork.left, fork.right = targets[node.left], targets[node.left + 1]
                fork.place, fork.is_category = trees.places[node.feature], node.form != THRESHOLD
                fork.shift = not (node.missing_left or fork.is_category)
                if fork.is_category:
                    fork.threshold = trees.roots[tree] + number
                else:
                    fork.threshold = max(node.threshold, MISSING + fork.shift) - fork.shift


@inline
def step(compact: Forks, fork: Any, key: int, has_categories: bool) -> int:
    goes_left = key - fork.shift <= fork.threshold
    if has_categories and fork.is_category:
        goes_left = key_goes_left(key, compact.trees.nodes[fork.threshold], compact.trees.sets)
    return where(goes_left, fork.left, fork.right)


@inline
def start_at_root(compact: Forks, tree: int, targets: Int32s) -> None:
    for row in range(len(targets)):
        targets[row] = compact.starts[tree]


@kernel
def add_reached(compact: Forks, tree: int, targets: Int32s, n_outputs: int, raw: Float64s) -> None:
    """Add the leaves that rows have reached in one tree to their raw predictions."""
    values, width = compact.trees.values, compact.trees.width
    for row in range(len(targets)):
        own, leaf = raw[row * n_outputs + compact.trees.outputs[tree] :], ~targets[row] * width
        if width == 1:
            own[0] += values[leaf]
        else:
            for output in range(width):
                own[output] += values[leaf + output]


@inline
def start_walkers(targets: Int32s, walkers: Int32s, places: Int32s) -> int:
    copy(targets, places)
    for start in range(0, len(targets), _LANES):
        store(walkers, start, convert(lane_numbers(_LANES), np.int32) + start)
    return len(targets)


@inline
def drop_arrivals(walkers: Int32s, places: Int32s, n_before: int) -> int:
    """Keep the walkers that are not at leaves, and count them.

    It is apart from the steps, since a store whose address awaits a step holds up every later load.
    """
    count, lanes = 0, convert(lane_numbers(_LANES), np.int32)
    for start in range(0, n_before, _LANES):
        own = load(places, start, _LANES)
        goes_on = (own >= 0) & (lanes < n_before - start)
        store_chosen(walkers, count, load(walkers, start, _LANES), goes_on)
        count += store_chosen(places, count, own, goes_on)
    return count


@inline
def _finish(
    compact: Forks,
    targets: Int32s,
    keys: Int64s,
    by_feature: int,
    by_walker: int,
    has_categories: bool,
) -> None:
    walkers, places = stack(np.int32, WALKER_ROOM), stack(np.int32, WALKER_ROOM)
    forks, count = compact.forks, start_walkers(targets, walkers, places)
    while count:
        count = drop_arrivals(walkers, places, count)
        for position in range(count):
            prefetch(forks, places[position])
        for position in range(count):
            fork, walker = forks[places[position]], walkers[position]
            key = keys[fork.place * by_feature + walker * by_walker]
            targets[walker] = places[position] = step(compact, fork, key, has_categories)


@kernel
def finish_walks(
    compact: Forks, targets: Int32s, keys: Int64s, by_feature: int, by_walker: int
) -> None:
    """Take up to a block of walkers to their leaves. They are a tree's rows or a row's trees."""
    if compact.has_categories:
        _finish(compact, targets, keys, by_feature, by_walker, True)
    else:
        _finish(compact, targets, keys, by_feature, by_walker, False)

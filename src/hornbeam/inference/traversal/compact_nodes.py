"""A model's splits in a third of the space, and walks that advance many rows at once.

A compact node holds one split, and leaves take no space. A *reference* (`ref`) is a split's number,
or for a leaf the bitwise complement of its row of values. A *walker* is one row on its way down one
tree.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.model import LEAF
from hornbeam.core.routing import THRESHOLD, key_goes_left
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.plain_walk import Trees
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
WALKER_CAPACITY = BLOCK + _LANES
COMPACT_NODE = record(
    threshold=np.int64,  # Less `shift`. If categorical, the number of the model's node.
    left=np.int32,
    right=np.int32,
    place=np.int32,
    shift=np.uint8,  # 1 wraps a missing key round to the top, so that it goes right.
    is_category=np.uint8,
)


class CompactTrees(Struct):
    trees: Trees
    splits: Annotated[Array, COMPACT_NODE]
    starts: Int32s
    """The reference to each tree's root."""
    has_categories: bool
    numbers_leaves: bool
    """Whether a leaf's reference has its number in its tree, in place of its row of values."""


def make_compact(trees: Trees, numbers_leaves: bool = False) -> CompactTrees:
    starts = np.empty(len(trees.outputs), np.int32)
    splits = np.empty((len(trees.nodes) - len(starts)) // 2, COMPACT_NODE)
    compact = CompactTrees(trees, splits, starts, len(trees.sets) > 0, numbers_leaves)
    _write_splits(compact, np.empty(np.diff(trees.roots).max(initial=0), np.int32))
    return compact


@kernel
def _write_splits(compact: CompactTrees, refs: Int32s) -> None:
    """`refs` is a scratch buffer for the largest tree's nodes."""
    trees, count = compact.trees, 0
    for tree in range(len(compact.starts)):
        nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
        for number in range(len(nodes)):
            is_leaf = nodes[number].feature == LEAF
            row = trees.first_values[tree] + nodes[number].left
            refs[number] = where(is_leaf, ~(number if compact.numbers_leaves else row), count)
            count += not is_leaf
        compact.starts[tree] = refs[0]
        for number in range(len(nodes)):
            node = nodes[number]
            if node.feature != LEAF:
                split = compact.splits[refs[number]]
                split.left, split.right = refs[node.left], refs[node.left + 1]
                split.place, split.is_category = trees.places[node.feature], node.form != THRESHOLD
                split.shift = not (node.missing_left or split.is_category)
                if split.is_category:
                    split.threshold = trees.roots[tree] + number
                else:
                    split.threshold = max(node.threshold, MISSING + split.shift) - split.shift


@inline
def step(compact: CompactTrees, split: Any, key: int, has_categories: bool) -> int:
    goes_left = key - split.shift <= split.threshold
    if has_categories and split.is_category:
        goes_left = key_goes_left(key, compact.trees.nodes[split.threshold], compact.trees.sets)
    return where(goes_left, split.left, split.right)


@inline
def start_at_root(compact: CompactTrees, tree: int, refs: Int32s) -> None:
    for row in range(len(refs)):
        refs[row] = compact.starts[tree]


@kernel
def add_reached(
    compact: CompactTrees, tree: int, refs: Int32s, n_outputs: int, raw: Float64s
) -> None:
    """Add the leaves that rows have reached in one tree to their raw predictions."""
    values, width = compact.trees.values, compact.trees.width
    for row in range(len(refs)):
        sums, leaf = raw[row * n_outputs + compact.trees.outputs[tree] :], ~refs[row] * width
        if width == 1:
            sums[0] += values[leaf]
        else:
            for output in range(width):
                sums[output] += values[leaf + output]


@inline
def add_trees_of_row(trees: Trees, first: int, refs: Int32s, raw: Float64s) -> None:
    """Add the leaves that one row has reached, in the trees from `first`, to its outputs."""
    if len(raw) == 1:
        total = raw[0]
        for tree in range(len(refs)):
            total += trees.values[~refs[tree]]
        raw[0] = total
        return
    for tree in range(len(refs)):
        sums, leaf = raw[trees.outputs[first + tree] :], ~refs[tree] * trees.width
        for output in range(trees.width):
            sums[output] += trees.values[leaf + output]


@inline
def start_walkers(refs: Int32s, walkers: Int32s, current: Int32s) -> int:
    copy(refs, current)
    for start in range(0, len(refs), _LANES):
        store(walkers, start, convert(lane_numbers(_LANES), np.int32) + start)
    return len(refs)


@inline
def drop_arrivals(walkers: Int32s, current: Int32s, n_before: int) -> int:
    """Keep the walkers that are not at leaves, and count them.

    This is a separate loop, since a store whose address awaits a step delays every later load.
    """
    count, lanes = 0, convert(lane_numbers(_LANES), np.int32)
    for start in range(0, n_before, _LANES):
        refs = load(current, start, _LANES)
        goes_on = (refs >= 0) & (lanes < n_before - start)
        store_chosen(walkers, count, load(walkers, start, _LANES), goes_on)
        count += store_chosen(current, count, refs, goes_on)
    return count


@inline
def _finish(
    compact: CompactTrees,
    refs: Int32s,
    keys: Int64s,
    by_feature: int,
    by_walker: int,
    has_categories: bool,
) -> None:
    walkers, current = stack(np.int32, WALKER_CAPACITY), stack(np.int32, WALKER_CAPACITY)
    splits, count = compact.splits, start_walkers(refs, walkers, current)
    while count:
        count = drop_arrivals(walkers, current, count)
        for position in range(count):
            prefetch(splits, current[position])
        for position in range(count):
            split, walker = splits[current[position]], walkers[position]
            key = keys[split.place * by_feature + walker * by_walker]
            refs[walker] = current[position] = step(compact, split, key, has_categories)


@kernel
def finish_walks(
    compact: CompactTrees, refs: Int32s, keys: Int64s, by_feature: int, by_walker: int
) -> None:
    """Take up to a block of walkers to their leaves. They are a tree's rows or a row's trees."""
    if compact.has_categories:
        _finish(compact, refs, keys, by_feature, by_walker, True)
    else:
        _finish(compact, refs, keys, by_feature, by_walker, False)

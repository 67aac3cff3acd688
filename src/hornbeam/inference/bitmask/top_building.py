"""Choose each tree's top and write its program, and divide the trees into stages."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.inference.bitmask.tops import (
    ALL_ROWS,
    BRANCH_WORDS,
    BRANCHED,
    FIRST_FREE,
    LAYER_BITS,
    LAYERED,
    MAX_BITS,
    NO_ROWS,
    SLOT,
    SUBTREE_EXITS,
    SUBTREE_LEVELS,
    SYMMETRIC,
    TOP,
    Top,
)
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt16s,
    inline,
    kernel,
    stack,
)
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS
from hornbeam.jit.simd import where

MAX_SPLITS = 4095
"""A tree with more has a top of at most `_TOP_SPLITS`."""
_TOP_SPLITS = 1023
MAX_EXITS_PER_SPLIT = 4
"""The most exits, for each split, that a symmetric or layered top may have."""
_MIN_LAYERED_DEPTH = 5
_QUEUE, _SUBTREE_NODES = 4 * (2 * MAX_SPLITS + 1), 2 * SUBTREE_EXITS


class TopBuilder(Struct):
    compact: CompactTrees
    is_barred: Bytes
    """For each split, 1 if it may not be in a top."""
    is_rare: Bytes
    """For each split, 1 if it is left out unless the tree is symmetric."""
    tops: Annotated[Array, TOP]
    programs: UInt16s
    """All but the masks of real tests."""
    tested: Int32s
    """For each word of the programs, the split whose mask belongs there. It starts as -1."""
    exits: Int32s
    """References."""
    counts: Int32s
    """A scratch buffer with a number for each split, as is the next."""
    heights: Bytes


@inline
def _of(numbers: Any, ref: int, of_leaf: int) -> int:
    return numbers[ref] if ref >= 0 else of_leaf


@inline
def _is_left_out(builder: TopBuilder, split: int) -> bool:
    return builder.is_barred[split] | builder.is_rare[split] != 0


@kernel
def _build_symmetric(builder: TopBuilder, root: int, n_splits: int, top: Top) -> bool:
    """Build a symmetric top, if a few tests that are applied to all rows determine their leaves.

    A level takes the test of the tallest split. Leaves, and splits with other tests, skip it.
    """
    splits = builder.compact.splits
    exits = builder.exits[top.first_exit :]
    heights = builder.heights
    for number in range(root + n_splits - 1, root - 1, -1):
        below = max(_of(heights, splits[number].left, 0), _of(heights, splits[number].right, 0))
        heights[number] = min(below, MAX_BITS) + 1
    exits[0], top.n_words, top.n_exits = root, 0, 1
    while True:
        tallest, height = -1, 0
        for number in range(top.n_exits):
            if _of(heights, exits[number], 0) > height:
                tallest, height = exits[number], heights[exits[number]]
        if height == 0:
            return True
        is_too_wide = top.n_exits << height > min(MAX_EXITS_PER_SPLIT * n_splits, 1 << MAX_BITS)
        if is_too_wide or builder.is_barred[tallest]:
            return False
        common = splits[tallest]
        for number in range(top.n_exits - 1, -1, -1):
            left = right = exits[number]
            if left >= 0:
                split = splits[left]
                is_same = split.threshold == common.threshold and split.place == common.place
                if is_same and split.shift == common.shift:
                    left, right = split.left, split.right
            exits[2 * number], exits[2 * number + 1] = left, right
        builder.tested[top.first_word + top.n_words] = tallest
        top.n_words += 1
        top.n_exits *= 2


@kernel
def _count_subtrees(builder: TopBuilder, first: int, stop: int) -> None:
    """Find each split's number of subtrees, and its height in the top, up to a subtree's plus 1.

    The top of a large tree takes the splits with the most leaves, which likely see the most rows.
    """
    splits, counts, heights = builder.compact.splits, builder.counts, builder.heights
    for split in range(stop - 1, first - 1, -1):
        counts[split] = _of(counts, splits[split].left, 1) + _of(counts, splits[split].right, 1)
    least, enough = 0, stop - first + 2 if stop - first > MAX_SPLITS else 0
    while least < enough:
        middle, n_chosen = (least + enough) >> 1, 0
        for split in range(first, stop):
            n_chosen += counts[split] >= middle
        least, enough = (middle + 1, enough) if n_chosen > _TOP_SPLITS else (least, middle)
    for split in range(stop - 1, first - 1, -1):
        left, right = splits[split].left, splits[split].right
        height = min(max(_of(heights, left, 0), _of(heights, right, 0)), SUBTREE_LEVELS) + 1
        heights[split] = where(counts[split] < least or _is_left_out(builder, split), 0, height)
        n_subtrees = _of(counts, left, 1) + _of(counts, right, 1)
        counts[split] = where(heights[split] > SUBTREE_LEVELS, n_subtrees, 1)


@kernel
def _build_subtree(builder: TopBuilder, root: int, n_levels: int, word: int, heap: Int32s) -> None:
    """Its exits are the second half of the heap. With too few levels, it is padded at the top."""
    for node in range(1, SUBTREE_EXITS):
        builder.programs[word + node] = NO_ROWS * SLOT
    first = SUBTREE_EXITS >> n_levels
    heap[first] = root
    for level in range(n_levels):
        for node in range(first << level, first + 1 << level):
            ref = heap[2 * node] = heap[2 * node + 1] = heap[node]
            if _of(builder.heights, ref, 0):
                split, builder.tested[word + node] = builder.compact.splits[ref], ref
                heap[2 * node], heap[2 * node + 1] = split.left, split.right


@inline
def _suits_layers(builder: TopBuilder, root: int, n_splits: int) -> bool:
    """It needs the heights that `_build_symmetric` found."""
    if HAS_WIDE_REGISTERS:  # There, the lookups of more exits would cost more than layers save.
        return False
    depth, n_left_out = builder.heights[root], 0
    for split in range(root, root + n_splits):
        n_left_out += _is_left_out(builder, split)
    is_full = 1 << depth <= MAX_EXITS_PER_SPLIT * n_splits
    return is_full and depth >= _MIN_LAYERED_DEPTH and n_splits <= MAX_SPLITS and not n_left_out


@kernel
def _build_layers(builder: TopBuilder, root: int, top: Top) -> None:
    """The queue has each subtree's root, the path to it, the levels below, and its rows' mask."""
    queue, heap = stack(np.int32, _QUEUE), stack(np.int32, _SUBTREE_NODES)
    exits, position, n_queued = builder.exits[top.first_exit :], 0, 1
    _enqueue(queue, 0, root, 0, builder.heights[root], ALL_ROWS)
    while position < n_queued:
        start, path, n_levels, reached = _queued(queue, position)
        word, layer = position * SUBTREE_EXITS, (n_levels - 1) // SUBTREE_LEVELS
        n_below = layer * SUBTREE_LEVELS
        builder.programs[top.first_word + word] = reached * SLOT
        _build_subtree(builder, start, n_levels - n_below, top.first_word + word, heap)
        top.upper_subtrees += 1 << LAYER_BITS * layer >> LAYER_BITS
        for number in range(1 << n_levels - n_below):
            ref, longer = heap[SUBTREE_EXITS + number], path * SUBTREE_EXITS + number
            if ref >= 0:
                _enqueue(queue, n_queued, ref, longer, n_below, FIRST_FREE + word + number)
                n_queued += 1
            else:
                for at in range(longer << n_below, longer + 1 << n_below):
                    exits[at] = ref
        position += 1
    top.n_words, top.n_exits = n_queued * SUBTREE_EXITS, 1 << builder.heights[root]


@kernel
def _build_branches(builder: TopBuilder, root: int, top: Top) -> None:
    """Level by level, so that few branches wait for the one before."""
    queue, n_subtrees = stack(np.int32, _QUEUE), _of(builder.counts, root, 1)
    subtree_words = top.first_word + (n_subtrees - 1) * BRANCH_WORDS
    top.n_exits = n_subtrees * SUBTREE_EXITS
    top.n_words = subtree_words - top.first_word + top.n_exits
    _enqueue(queue, 0, root, 0, ALL_ROWS, NO_ROWS)
    heap, branch = stack(np.int32, _SUBTREE_NODES), 0
    for position in range(2 * n_subtrees - 1):
        ref, subtree, low, high = _queued(queue, position)
        if _of(builder.counts, ref, 1) == 1:
            word = subtree_words + subtree * SUBTREE_EXITS
            first_exit = top.first_exit + subtree * SUBTREE_EXITS
            builder.programs[word] = high * SLOT
            _build_subtree(builder, ref, SUBTREE_LEVELS, word, heap)
            for number in range(SUBTREE_EXITS):
                builder.exits[first_exit + number] = heap[SUBTREE_EXITS + number]
                top.is_whole &= heap[SUBTREE_EXITS + number] < 0
            continue
        split, word = builder.compact.splits[ref], top.first_word + branch * BRANCH_WORDS
        builder.tested[word] = ref
        builder.programs[word + 1], builder.programs[word + 2] = low * SLOT, high * SLOT
        boundary, right_subtree = FIRST_FREE + branch, subtree + _of(builder.counts, split.left, 1)
        _enqueue(queue, 2 * branch + 1, split.left, subtree, low, boundary)
        _enqueue(queue, 2 * branch + 2, split.right, right_subtree, boundary, high)
        branch += 1


@inline
def _enqueue(queue: Int32s, position: int, ref: int, subtree: int, low: int, high: int) -> None:
    entry = queue[4 * position :]
    entry[0], entry[1], entry[2], entry[3] = ref, subtree, low, high


@inline
def _queued(queue: Int32s, position: int) -> tuple[int, int, int, int]:
    entry = queue[4 * position :]
    return entry[0], entry[1], entry[2], entry[3]


@kernel
def build_tops(builder: TopBuilder) -> None:
    trees, n_words, n_exits = builder.compact.trees, 0, 0
    for tree in range(len(builder.tops)):
        top, root = builder.tops[tree], builder.compact.starts[tree]
        n_splits = (trees.roots[tree + 1] - trees.roots[tree]) >> 1
        top.first_word, top.first_exit, top.output = n_words, n_exits, trees.outputs[tree]
        top.tree, top.is_whole = tree, True
        top.form = SYMMETRIC
        if not _build_symmetric(builder, root, n_splits, top):
            for word in range(n_words, n_words + top.n_words):
                builder.tested[word] = -1
            if _suits_layers(builder, root, n_splits):
                top.form = LAYERED
                _build_layers(builder, root, top)
            else:
                top.form = BRANCHED
                _count_subtrees(builder, root, root + n_splits)
                _build_branches(builder, root, top)
        n_words += top.n_words
        n_exits += top.n_exits


@kernel
def cut_stages(
    tests: Int64s, bounds: Int64s, max_tests: int, loads: Float64s, seen: Int64s, stages: Int64s
) -> None:
    """Give each tree a stage, with up to `max_tests` distinct tests and loads that add up to 1.

    `bounds` divides `tests` among the trees. `seen` starts as -1 for each test.
    """
    stage, n_tests, load, tree, is_first = 0, 0, 0.0, 0, True
    while tree < len(stages):
        load += loads[tree]
        for position in range(bounds[tree], bounds[tree + 1]):
            n_tests += seen[tests[position]] != stage
            seen[tests[position]] = stage
        if (n_tests > max_tests or load > 1) and not is_first:
            stage, n_tests, load, is_first = stage + 1, 0, 0.0, True
        else:
            stages[tree], tree, is_first = stage, tree + 1, False

"""Choose each tree's crown, and cut the run of trees into stages."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.inference.bitmask.tops import (
    BRANCH_WORDS,
    BRANCHED,
    CROWN,
    EVERYBODY,
    FIRST_FREE,
    LAYER_BITS,
    LAYERED,
    MOST_BITS,
    NOBODY,
    SLOT,
    SYMMETRIC,
    TWIG_EXITS,
    TWIG_LEVELS,
    Crown,
)
from hornbeam.inference.traversal.compact_nodes import Forks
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

MOST_SPLITS = 4095
"""A tree with more has a crown of at most `_TOP_SPLITS`."""
_TOP_SPLITS = 1023
EXITS_A_FORK = 4
"""The most that a symmetric or layered crown may have."""
_LEAST_LAYERED_DEPTH = 5
_QUEUE, _TWIG_NODES = 4 * (2 * MOST_SPLITS + 1), 2 * TWIG_EXITS


class Trace(Struct):
    compact: Forks
    is_barred: Bytes
    """For each fork, 1 if it may not be in a crown."""
    is_rare: Bytes
    """For each fork, 1 if it is left out unless the tree is symmetric."""
    crowns: Annotated[Array, CROWN]
    scripts: UInt16s
    """All but the masks of real tests."""
    tested: Int32s
    """For each word of the scripts, the fork whose mask belongs there. It starts as -1."""
    exits: Int32s
    """Targets."""
    counts: Int32s
    """Room for a number for each fork, as is the next."""
    heights: Bytes


@inline
def _of(numbers: Any, target: int, of_leaf: int) -> int:
    return numbers[target] if target >= 0 else of_leaf


@inline
def _is_left_out(trace: Trace, fork: int) -> bool:
    return trace.is_barred[fork] | trace.is_rare[fork] != 0


@kernel
def _trace_symmetric(trace: Trace, root: int, n_forks: int, crown: Crown) -> bool:
    """Whether a few tests, each put to all rows, tell their leaves.

    A level takes the test of the tallest fork. Leaves, and forks with other tests, sit it out.
    """
    forks, exits, heights = trace.compact.forks, trace.exits[crown.first_exit :], trace.heights
    for number in range(root + n_forks - 1, root - 1, -1):
        below = max(_of(heights, forks[number].left, 0), _of(heights, forks[number].right, 0))
        heights[number] = min(below, MOST_BITS) + 1
    exits[0], crown.n_words, crown.n_exits = root, 0, 1
    while True:
        tallest, height = -1, 0
        for number in range(crown.n_exits):
            if _of(heights, exits[number], 0) > height:
                tallest, height = exits[number], heights[exits[number]]
        if height == 0:
            return True
        is_too_wide = crown.n_exits << height > min(EXITS_A_FORK * n_forks, 1 << MOST_BITS)
        if is_too_wide or trace.is_barred[tallest]:
            return False
        common = forks[tallest]
        for number in range(crown.n_exits - 1, -1, -1):
            left = right = exits[number]
            if left >= 0:
                fork = forks[left]
                is_same = fork.threshold == common.threshold and fork.place == common.place
                if is_same and fork.shift == common.shift:
                    left, right = fork.left, fork.right
            exits[2 * number], exits[2 * number + 1] = left, right
        trace.tested[crown.first_word + crown.n_words] = tallest
        crown.n_words += 1
        crown.n_exits *= 2


@kernel
def _count_twigs(trace: Trace, first: int, stop: int) -> None:
    """Give each of a tree's forks its twigs, and its levels in the crown, up to one over a twig's.

    A top takes the forks with the most leaves, as those are likely to see the most rows.
    """
    forks, counts, heights = trace.compact.forks, trace.counts, trace.heights
    for fork in range(stop - 1, first - 1, -1):
        counts[fork] = _of(counts, forks[fork].left, 1) + _of(counts, forks[fork].right, 1)
    least, enough = 0, stop - first + 2 if stop - first > MOST_SPLITS else 0
    while least < enough:
        middle, n_chosen = (least + enough) >> 1, 0
        for fork in range(first, stop):
            n_chosen += counts[fork] >= middle
        least, enough = (middle + 1, enough) if n_chosen > _TOP_SPLITS else (least, middle)
    for fork in range(stop - 1, first - 1, -1):
        left, right = forks[fork].left, forks[fork].right
        height = min(max(_of(heights, left, 0), _of(heights, right, 0)), TWIG_LEVELS) + 1
        heights[fork] = where(counts[fork] < least or _is_left_out(trace, fork), 0, height)
        n_twigs = _of(counts, left, 1) + _of(counts, right, 1)
        counts[fork] = where(heights[fork] > TWIG_LEVELS, n_twigs, 1)


@kernel
def _trace_twig(trace: Trace, root: int, n_levels: int, word: int, heap: Int32s) -> None:
    """Its exits are the second half of the heap. With too few levels, it is padded at the top."""
    for node in range(1, TWIG_EXITS):
        trace.scripts[word + node] = NOBODY * SLOT
    top = TWIG_EXITS >> n_levels
    heap[top] = root
    for level in range(n_levels):
        for node in range(top << level, top + 1 << level):
            target = heap[2 * node] = heap[2 * node + 1] = heap[node]
            if _of(trace.heights, target, 0):
                fork, trace.tested[word + node] = trace.compact.forks[target], target
                heap[2 * node], heap[2 * node + 1] = fork.left, fork.right


@inline
def _suits_layers(trace: Trace, root: int, n_forks: int) -> bool:
    """It needs the heights that `_trace_symmetric` found."""
    if HAS_WIDE_REGISTERS:  # There, the lookups of more exits would cost more than layers save.
        return False
    depth, n_left_out = trace.heights[root], 0
    for fork in range(root, root + n_forks):
        n_left_out += _is_left_out(trace, fork)
    is_full = 1 << depth <= EXITS_A_FORK * n_forks
    return is_full and depth >= _LEAST_LAYERED_DEPTH and n_forks <= MOST_SPLITS and not n_left_out


@kernel
def _trace_layers(trace: Trace, root: int, crown: Crown) -> None:
    """The queue has each twig's top, the path to it, the levels from there on, and its rows."""
    queue, heap = stack(np.int32, _QUEUE), stack(np.int32, _TWIG_NODES)
    exits, position, n_queued = trace.exits[crown.first_exit :], 0, 1
    _enqueue(queue, 0, root, 0, trace.heights[root], EVERYBODY)
    while position < n_queued:
        top, path, n_levels, reached = _queued(queue, position)
        word, layer = position * TWIG_EXITS, (n_levels - 1) // TWIG_LEVELS
        n_below = layer * TWIG_LEVELS
        trace.scripts[crown.first_word + word] = reached * SLOT
        _trace_twig(trace, top, n_levels - n_below, crown.first_word + word, heap)
        crown.upper_twigs += 1 << LAYER_BITS * layer >> LAYER_BITS
        for number in range(1 << n_levels - n_below):
            target, longer = heap[TWIG_EXITS + number], path * TWIG_EXITS + number
            if target >= 0:
                _enqueue(queue, n_queued, target, longer, n_below, FIRST_FREE + word + number)
                n_queued += 1
            else:
                for at in range(longer << n_below, longer + 1 << n_below):
                    exits[at] = target
        position += 1
    crown.n_words, crown.n_exits = n_queued * TWIG_EXITS, 1 << trace.heights[root]


@kernel
def _trace_branches(trace: Trace, root: int, crown: Crown) -> None:
    """Level by level, so that few branches wait for the one before."""
    queue, n_twigs = stack(np.int32, _QUEUE), _of(trace.counts, root, 1)
    twig_words = crown.first_word + (n_twigs - 1) * BRANCH_WORDS
    crown.n_exits = n_twigs * TWIG_EXITS
    crown.n_words = twig_words - crown.first_word + crown.n_exits
    _enqueue(queue, 0, root, 0, EVERYBODY, NOBODY)
    heap, branch = stack(np.int32, _TWIG_NODES), 0
    for position in range(2 * n_twigs - 1):
        target, twig, low, high = _queued(queue, position)
        if _of(trace.counts, target, 1) == 1:
            word, first_exit = twig_words + twig * TWIG_EXITS, crown.first_exit + twig * TWIG_EXITS
            trace.scripts[word] = high * SLOT
            _trace_twig(trace, target, TWIG_LEVELS, word, heap)
            for number in range(TWIG_EXITS):
                trace.exits[first_exit + number] = heap[TWIG_EXITS + number]
                crown.is_whole &= heap[TWIG_EXITS + number] < 0
            continue
        fork, word = trace.compact.forks[target], crown.first_word + branch * BRANCH_WORDS
        trace.tested[word] = target
        trace.scripts[word + 1], trace.scripts[word + 2] = low * SLOT, high * SLOT
        border, right_twig = FIRST_FREE + branch, twig + _of(trace.counts, fork.left, 1)
        _enqueue(queue, 2 * branch + 1, fork.left, twig, low, border)
        _enqueue(queue, 2 * branch + 2, fork.right, right_twig, border, high)
        branch += 1


@inline
def _enqueue(queue: Int32s, position: int, target: int, twig: int, low: int, high: int) -> None:
    own = queue[4 * position :]
    own[0], own[1], own[2], own[3] = target, twig, low, high


@inline
def _queued(queue: Int32s, position: int) -> tuple[int, int, int, int]:
    own = queue[4 * position :]
    return own[0], own[1], own[2], own[3]


@kernel
def trace_crowns(trace: Trace) -> None:
    trees, n_words, n_exits = trace.compact.trees, 0, 0
    for tree in range(len(trace.crowns)):
        crown, root = trace.crowns[tree], trace.compact.starts[tree]
        n_forks = (trees.roots[tree + 1] - trees.roots[tree]) >> 1
        crown.first_word, crown.first_exit, crown.output = n_words, n_exits, trees.outputs[tree]
        crown.tree, crown.is_whole = tree, True
        crown.form = SYMMETRIC
        if not _trace_symmetric(trace, root, n_forks, crown):
            for word in range(n_words, n_words + crown.n_words):
                trace.tested[word] = -1
            if _suits_layers(trace, root, n_forks):
                crown.form = LAYERED
                _trace_layers(trace, root, crown)
            else:
                crown.form = BRANCHED
                _count_twigs(trace, root, root + n_forks)
                _trace_branches(trace, root, crown)
        n_words += crown.n_words
        n_exits += crown.n_exits


@kernel
def cut_stages(
    tests: Int64s, bounds: Int64s, most_tests: int, loads: Float64s, seen: Int64s, stages: Int64s
) -> None:
    """Give each tree a stage, with up to `most_tests` distinct tests and loads that add up to 1.

    `bounds` divides `tests` among the trees. `seen` starts as -1 for each test.
    """
    stage, n_tests, load, tree, is_first = 0, 0, 0.0, 0, True
    while tree < len(stages):
        load += loads[tree]
        for position in range(bounds[tree], bounds[tree + 1]):
            n_tests += seen[tests[position]] != stage
            seen[tests[position]] = stage
        if (n_tests > most_tests or load > 1) and not is_first:
            stage, n_tests, load, is_first = stage + 1, 0, 0.0, True
        else:
            stages[tree], tree, is_first = stage, tree + 1, False

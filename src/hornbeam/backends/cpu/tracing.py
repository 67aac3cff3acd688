"""Choose each tree's crown, and cut the run of trees into stages."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.crowns import (
    BRANCH_WORDS,
    CROWN,
    EVERYBODY,
    FIRST_FREE,
    MOST_BITS,
    NOBODY,
    SLOT,
    TWIG_EXITS,
    TWIG_LEVELS,
    Crown,
)
from hornbeam.backends.cpu.forks import Forks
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
from hornbeam.jit.simd import where

MOST_SPLITS = 4095
"""A tree with more has a crown of at most `_TOP_SPLITS`."""
_TOP_SPLITS = 1023
EXITS_A_FORK = 4
"""The most that a symmetric tree may have."""
_QUEUE, _TWIG_NODES = 4 * (2 * MOST_SPLITS + 1), 2 * TWIG_EXITS


class Trace(Struct):
    compact: Forks
    is_barred: Bytes
    """For each fork, 1 if it may not be in a crown."""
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
        heights[fork] = where(counts[fork] < least or trace.is_barred[fork] != 0, 0, height)
        n_twigs = _of(counts, left, 1) + _of(counts, right, 1)
        counts[fork] = where(heights[fork] > TWIG_LEVELS, n_twigs, 1)


@kernel
def _trace_twig(trace: Trace, root: int, word: int, first_exit: int) -> bool:
    """Whether its exits are leaves."""
    heap, is_whole = stack(np.int32, _TWIG_NODES), True
    heap[1] = root
    for node in range(1, TWIG_EXITS):
        target = heap[2 * node] = heap[2 * node + 1] = heap[node]
        trace.scripts[word + node] = NOBODY * SLOT
        if _of(trace.heights, target, 0):
            fork, trace.tested[word + node] = trace.compact.forks[target], target
            heap[2 * node], heap[2 * node + 1] = fork.left, fork.right
    for number in range(TWIG_EXITS):
        trace.exits[first_exit + number] = heap[TWIG_EXITS + number]
        is_whole &= heap[TWIG_EXITS + number] < 0
    return is_whole


@kernel
def _trace_branches(trace: Trace, root: int, crown: Crown) -> None:
    """Level by level, so that few branches wait for the one before."""
    queue, n_twigs = stack(np.int32, _QUEUE), _of(trace.counts, root, 1)
    twig_words = crown.first_word + (n_twigs - 1) * BRANCH_WORDS
    crown.n_exits = n_twigs * TWIG_EXITS
    crown.n_words = twig_words - crown.first_word + crown.n_exits
    _enqueue(queue, 0, root, 0, EVERYBODY, NOBODY)
    branch = 0
    for position in range(2 * n_twigs - 1):
        target, twig, low, high = _queued(queue, position)
        if _of(trace.counts, target, 1) == 1:
            word, first_exit = twig_words + twig * TWIG_EXITS, crown.first_exit + twig * TWIG_EXITS
            trace.scripts[word] = high * SLOT
            crown.is_whole &= _trace_twig(trace, target, word, first_exit)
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
        crown.is_whole = True
        crown.is_symmetric = _trace_symmetric(trace, root, n_forks, crown) != 0
        if not crown.is_symmetric:
            for word in range(n_words, n_words + crown.n_words):
                trace.tested[word] = -1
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

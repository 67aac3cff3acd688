"""Make the mask of each distinct test in a stage: the rows of a block that go right.

A *group* of tests is up to 255 thresholds, or up to 32 category sets, of one feature. Each row's
key is searched for among the thresholds once, and all the group's masks follow from its rank.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.routing import key_goes_left
from hornbeam.inference.bitmask.bits import BLOCK, WORDS, between, transpose
from hornbeam.inference.traversal.plain_walk import Trees
from hornbeam.jit import Array, Int32s, Int64s, Struct, inline, kernel, record, stack
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, gather, lookup
from hornbeam.jit.simd import convert, count_true, lane_numbers, lane_sum, load, splat, store, where

MAX_THRESHOLDS, MAX_SETS = 255, 32
SPARE_MASKS = 32
"""A group may write this many masks past its last."""
MAX_SEARCHED, RUN = 256 if HAS_WIDE_REGISTERS else 32, 8
"""A search tree has at most so many entries. Past that, it leads to a *run* of sorted edges."""
TEST_GROUP = record(
    place=np.int64,
    first_mask=np.int64,
    n_tests=np.int64,
    start=np.int64,  # In the edges, or in `sides`.
    n_codes=np.int64,  # Of a categorical feature; otherwise 0.
)
TestGroup: TypeAlias = Annotated[Any, TEST_GROUP]
_MAX_PERMUTED = 64 if HAS_WIDE_REGISTERS else 16
_EIGHT, _SEVENTEEN = 8 * WORDS, 17 * WORDS


class SplitTests(Struct):
    groups: Annotated[Array, TEST_GROUP]
    edges: Int64s
    """Each group's thresholds as a search tree: entry 1 is the root, and n leads to 2n, 2n + 1.

    The runs of a group that has them come after space for the largest tree.
    """
    short_edges: Int32s
    """The same, for the short keys of float32 values."""
    sides: Int32s
    """For each code of a category, a bit for each of the group's sets: 1 if it goes right."""


@kernel
def write_sides(trees: Trees, nodes: Int64s, group: TestGroup, sides: Int32s) -> None:
    for test in range(group.n_tests):
        node = trees.nodes[nodes[test]]
        for code in range(group.n_codes):
            goes_left = key_goes_left(where(code == 0, MISSING, code - 1), node, trees.sets)
            sides[group.start + code] |= (1 - goes_left) << test


@inline
def _search_level(size: int, edges: Any, n_edges: int, keys: Any, codes: Any) -> None:
    """`size`, the number of edges in this level of the search tree, must be a constant."""
    for row in range(0, BLOCK if n_edges >= size else 0, WORDS):
        code = load(codes, row, WORDS)
        is_above = load(keys, row, WORDS) > lookup(edges[size:], size, code)
        store(codes, row, where(is_above, code + code + 1, code + code))


@inline
def _search_runs(runs: Any, keys: Any, codes: Int32s, dtype: Any) -> None:
    """Each key meets its whole run at once. Eight keys' counts share one sum, in four bits each."""
    shifts = convert(4 * lane_numbers(RUN), dtype)
    for first in range(0, BLOCK, RUN):
        before = load(codes, first, RUN) * RUN
        counts = splat(0, dtype, RUN)
        for row in range(RUN):
            is_below = load(runs, codes[first + row] * RUN, RUN) < keys[first + row]
            counts |= where(is_below, splat(1 << 4 * row, dtype, RUN), 0)
        store(codes, first, before + convert(lane_sum(counts) >> shifts & 15, np.int32))


@inline
def _n_searched(n_edges: int) -> int:
    return n_edges // RUN if n_edges >= MAX_SEARCHED else n_edges


@inline
def _search_tree(edges: Any, n_searched: int, keys: Any, codes: Any) -> None:
    """How many edges are below each key: level by level, so that no step waits for another."""
    for row in range(0, BLOCK, WORDS):
        key = load(keys, row, WORDS)
        store(codes, row, where(key > edges[1], (key ^ key) + 1, 0))
    _search_level(2, edges, n_searched, keys, codes)
    _search_level(4, edges, n_searched, keys, codes)
    _search_level(8, edges, n_searched, keys, codes)
    _search_level(16, edges, n_searched, keys, codes)
    if HAS_WIDE_REGISTERS:
        _search_level(32, edges, n_searched, keys, codes)
        _search_level(64, edges, n_searched, keys, codes)
        _search_level(128, edges, n_searched, keys, codes)


@kernel
def _search_short_tree(edges: Int32s, n_searched: int, keys: Int32s, codes: Int32s) -> None:
    _search_tree(edges, n_searched, keys, codes)


@inline
def _search_by_halves(edges: Int64s, n_edges: int, keys: Int64s, codes: Int32s) -> bool:
    """Find runs by the keys' high halves, if no run begins with the half that another ends with.

    A key that is then led one run too low is above all of that run, and below all of the next.
    """
    if n_edges < MAX_SEARCHED:
        return False
    runs, has_ties = edges[MAX_SEARCHED:], False
    for first in range(RUN, n_edges, RUN):
        has_ties |= runs[first - 1] >> 32 == runs[first] >> 32
    if has_ties:
        return False
    high_edges, high_keys = stack(np.int32, MAX_SEARCHED), stack(np.int32, BLOCK)
    store(high_edges, 0, convert(load(edges, 0, MAX_SEARCHED) >> 32, np.int32))
    for row in range(0, BLOCK, WORDS):
        store(high_keys, row, convert(load(keys, row, WORDS) >> 32, np.int32))
    _search_short_tree(high_edges, n_edges // RUN, high_keys, codes)
    return True


@inline
def code_of_key(edges: Int64s, n_edges: int, key: int) -> int:
    """How many edges are below one key."""
    node, size = 1, 1
    while size <= _n_searched(n_edges):
        node, size = 2 * node + (key > edges[node]), 2 * size
    if n_edges < MAX_SEARCHED:
        return node - size
    first = (node - size) * RUN
    return first + count_true(load(edges, MAX_SEARCHED + first, RUN) < key)


@inline
def _at_least(slices: Int32s, masks: Int32s) -> None:
    """From four bits of a number, lowest first, to masks of whether it is at least 0 to 16."""
    store(masks, 0, splat(-1, np.int32, WORDS))
    store(masks, 16 * WORDS, splat(0, np.int32, WORDS))
    for bit in range(4):
        bit_slice = load(slices, bit * WORDS, WORDS)
        for number in range(1 << bit):
            lower = load(masks, number * WORDS, WORDS)
            store(masks, number * WORDS, bit_slice | lower)
            store(masks, (number + (1 << bit)) * WORDS, bit_slice & lower)


@kernel
def _mask_codes(codes: Int32s, n_tests: int, masks: Int32s) -> None:
    """Mask n has the rows whose code is over n."""
    slices = stack(np.int32, _EIGHT)
    for at in range(0, _EIGHT, WORDS):
        low = load(codes, at, WORDS) | load(codes, at + _EIGHT, WORDS) << 8
        high = load(codes, at + 2 * _EIGHT, WORDS) | load(codes, at + 3 * _EIGHT, WORDS) << 8
        store(slices, at, low | high << 16)
    transpose(slices, 8)
    units, sixteens = stack(np.int32, _SEVENTEEN), stack(np.int32, _SEVENTEEN)
    _at_least(slices, units)
    _at_least(slices[4 * WORDS :], sixteens)
    for sixteen in range((n_tests + 15) >> 4):
        reached = load(sixteens, sixteen * WORDS, WORDS)
        passed = load(sixteens, (sixteen + 1) * WORDS, WORDS)
        for unit in range(16):
            mask = between(load(units, (unit + 1) * WORDS, WORDS), reached, passed)
            store(masks, (16 * sixteen + unit) * WORDS, mask)


@kernel
def mask_short_keys(tests: SplitTests, group: TestGroup, keys: Int32s, masks: Int32s) -> None:
    edges, codes = tests.short_edges[group.start :], stack(np.int32, BLOCK)
    _search_short_tree(edges, _n_searched(group.n_tests), keys, codes)
    if not HAS_WIDE_REGISTERS and group.n_tests >= MAX_SEARCHED:
        _search_runs(edges[MAX_SEARCHED:], keys, codes, np.int32)
    _mask_codes(codes, group.n_tests, masks)


@kernel
def mask_keys(tests: SplitTests, group: TestGroup, keys: Int64s, masks: Int32s) -> None:
    edges, wide, codes = tests.edges[group.start :], stack(np.int64, BLOCK), stack(np.int32, BLOCK)
    if HAS_WIDE_REGISTERS or not _search_by_halves(edges, group.n_tests, keys, codes):
        _search_tree(edges, _n_searched(group.n_tests), keys, wide)
        for row in range(0, BLOCK, WORDS):
            store(codes, row, convert(load(wide, row, WORDS), np.int32))
    if not HAS_WIDE_REGISTERS and group.n_tests >= MAX_SEARCHED:
        _search_runs(edges[MAX_SEARCHED:], keys, codes, np.int64)
    _mask_codes(codes, group.n_tests, masks)


@kernel
def mask_categories(tests: SplitTests, group: TestGroup, codes: Int32s, masks: Int32s) -> None:
    sides = tests.sides[group.start :]
    if group.n_codes <= _MAX_PERMUTED:
        for row in range(0, BLOCK, WORDS):
            store(masks, row, lookup(sides, _MAX_PERMUTED, load(codes, row, WORDS)))
    else:
        for row in range(0, BLOCK, 4):
            store(masks, row, gather(sides, codes[row:], 4))
    transpose(masks, 32)

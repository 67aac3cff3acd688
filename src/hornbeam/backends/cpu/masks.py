"""For each distinct test in a run of trees, the mask of a block's rows that go right.

A *band* is up to 255 thresholds of one feature, or up to 32 level sets of one category.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.backends.cpu.bits import BLOCK, WORDS, between, transpose
from hornbeam.backends.cpu.walk import Trees
from hornbeam.core.keys import MISSING
from hornbeam.core.routing import key_goes_left
from hornbeam.jit import Array, Int32s, Int64s, Struct, inline, kernel, record, stack
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, gather, lookup
from hornbeam.jit.simd import convert, count_true, lane_numbers, lane_sum, load, splat, store, where

MOST_THRESHOLDS, MOST_SETS = 255, 32
SPARE_MASKS = 32
"""A band may write this many masks past its own."""
MOST_SEARCHED, RUN = 256 if HAS_WIDE_REGISTERS else 32, 8
"""A search tree has at most so many entries. Past that, it leads to a *run* of sorted edges."""
BAND = record(
    place=np.int64,
    first_mask=np.int64,
    n_tests=np.int64,
    start=np.int64,  # In the edges, or in `sides`.
    n_codes=np.int64,  # Of a category; otherwise 0.
)
Band: TypeAlias = Annotated[Any, BAND]
_EIGHT, _SEVENTEEN = 8 * WORDS, 17 * WORDS


class Tests(Struct):
    bands: Annotated[Array, BAND]
    edges: Int64s
    """Each band's thresholds as a search tree: entry 1 is the root, and n leads to 2n, 2n + 1.

    The runs of a band that has them come after room for the largest tree.
    """
    short_edges: Int32s
    """The same, for the short keys of float32 values."""
    sides: Int32s
    """For each code of a category, a bit for each of the band's sets: 1 if it goes right."""


@kernel
def write_sides(trees: Trees, nodes: Int64s, band: Band, sides: Int32s) -> None:
    for test in range(band.n_tests):
        node = trees.nodes[nodes[test]]
        for code in range(band.n_codes):
            goes_left = key_goes_left(where(code == 0, MISSING, code - 1), node, trees.sets)
            sides[band.start + code] |= (1 - goes_left) << test


def _search_level(size: int) -> Any:
    @inline
    def descend(edges: Any, n_edges: int, keys: Any, codes: Any) -> None:
        for row in range(0, BLOCK if n_edges >= size else 0, WORDS):
            code = load(codes, row, WORDS)
            is_above = load(keys, row, WORDS) > lookup(edges[size:], size, code)
            store(codes, row, where(is_above, code + code + 1, code + code))

    return descend


_second, _third, _fourth, _fifth, _sixth, _seventh, _eighth = (
    _search_level(2**level) for level in range(1, 8)
)


@inline
def _search_runs(runs: Any, keys: Any, codes: Any, dtype: Any) -> None:
    """Each key meets its whole run at once. Eight keys' counts share one sum, in four bits each."""
    shifts = convert(4 * lane_numbers(RUN), dtype)
    for first in range(0, BLOCK, RUN):
        before = load(codes, first, RUN) * RUN
        counts = splat(0, dtype, RUN)
        for row in range(RUN):
            is_below = load(runs, codes[first + row] * RUN, RUN) < keys[first + row]
            counts |= where(is_below, splat(1 << 4 * row, dtype, RUN), 0)
        store(codes, first, before + (lane_sum(counts) >> shifts & 15))


@inline
def _search(edges: Any, n_edges: int, keys: Any, codes: Any, dtype: Any) -> None:
    """How many edges are below each key: level by level, so that no step waits for another."""
    root, n_searched = edges[1], n_edges // RUN if n_edges >= MOST_SEARCHED else n_edges
    for row in range(0, BLOCK, WORDS):
        key = load(keys, row, WORDS)
        store(codes, row, where(key > root, (key ^ key) + 1, 0))
    _second(edges, n_searched, keys, codes)
    _third(edges, n_searched, keys, codes)
    _fourth(edges, n_searched, keys, codes)
    _fifth(edges, n_searched, keys, codes)
    if HAS_WIDE_REGISTERS:
        _sixth(edges, n_searched, keys, codes)
        _seventh(edges, n_searched, keys, codes)
        _eighth(edges, n_searched, keys, codes)
    elif n_edges >= MOST_SEARCHED:
        _search_runs(edges[MOST_SEARCHED:], keys, codes, dtype)


@inline
def code_of_key(edges: Int64s, n_edges: int, key: int) -> int:
    """`_search` for one key."""
    has_runs, node, size = n_edges >= MOST_SEARCHED, 1, 1
    while size <= (n_edges // RUN if has_runs else n_edges):
        node, size = 2 * node + (key > edges[node]), 2 * size
    if not has_runs:
        return node - size
    first = (node - size) * RUN
    return first + count_true(load(edges, MOST_SEARCHED + first, RUN) < key)


@inline
def _at_least(planes: Int32s, masks: Int32s) -> None:
    """From four bits of a number, lowest first, to masks of whether it is at least 0 to 16."""
    store(masks, 0, splat(-1, np.int32, WORDS))
    store(masks, 16 * WORDS, splat(0, np.int32, WORDS))
    for bit in range(4):
        plane = load(planes, bit * WORDS, WORDS)
        for number in range(1 << bit):
            lower = load(masks, number * WORDS, WORDS)
            store(masks, number * WORDS, plane | lower)
            store(masks, (number + (1 << bit)) * WORDS, plane & lower)


@kernel
def _mask_codes(codes: Int32s, n_tests: int, masks: Int32s) -> None:
    """Mask n has the rows whose code is over n."""
    planes = stack(np.int32, _EIGHT)
    for at in range(0, _EIGHT, WORDS):
        low = load(codes, at, WORDS) | load(codes, at + _EIGHT, WORDS) << 8
        high = load(codes, at + 2 * _EIGHT, WORDS) | load(codes, at + 3 * _EIGHT, WORDS) << 8
        store(planes, at, low | high << 16)
    transpose(planes, 8)
    units, sixteens = stack(np.int32, _SEVENTEEN), stack(np.int32, _SEVENTEEN)
    _at_least(planes, units)
    _at_least(planes[4 * WORDS :], sixteens)
    for sixteen in range((n_tests + 15) >> 4):
        reached = load(sixteens, sixteen * WORDS, WORDS)
        passed = load(sixteens, (sixteen + 1) * WORDS, WORDS)
        for unit in range(16):
            mask = between(load(units, (unit + 1) * WORDS, WORDS), reached, passed)
            store(masks, (16 * sixteen + unit) * WORDS, mask)


@kernel
def mask_short_keys(tests: Tests, band: Band, keys: Int32s, masks: Int32s) -> None:
    codes = stack(np.int32, BLOCK)
    _search(tests.short_edges[band.start :], band.n_tests, keys, codes, np.int32)
    _mask_codes(codes, band.n_tests, masks)


@kernel
def mask_keys(tests: Tests, band: Band, keys: Int64s, masks: Int32s) -> None:
    wide, codes = stack(np.int64, BLOCK), stack(np.int32, BLOCK)
    _search(tests.edges[band.start :], band.n_tests, keys, wide, np.int64)
    for row in range(0, BLOCK, WORDS):
        store(codes, row, convert(load(wide, row, WORDS), np.int32))
    _mask_codes(codes, band.n_tests, masks)


@kernel
def mask_levels(tests: Tests, band: Band, codes: Int32s, masks: Int32s) -> None:
    sides = tests.sides[band.start :]
    if band.n_codes <= 64:
        for row in range(0, BLOCK, WORDS):
            store(masks, row, lookup(sides, 64, load(codes, row, WORDS)))
    else:
        for row in range(0, BLOCK, 4):
            store(masks, row, gather(sides, codes[row:], 4))
    transpose(masks, 32)

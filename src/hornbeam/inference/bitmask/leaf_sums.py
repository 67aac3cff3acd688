"""Add the leaves that a block's rows reached to their sums, tree by tree as the plain walk does.

Sums are kept in *strips* of 1, 2, 4 or 8 outputs, each with all the block's rows. The last strip
overlaps the one before it, so that no vector passes the end of a leaf's values.

Where the processor can permute, a small tree's values are cut into *parts*, so that a register
holds one part of many: bytes, or with AVX-512 halves for the smallest trees. A *page* has the first
part of up to 128 values, then the second, and so on. Other trees' values are *listed* whole.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.inference.bitmask.bits import BLOCK, PAIRS, WORDS, four_numbers, transpose
from hornbeam.jit import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    clear,
    copy,
    inline,
    kernel,
    span_at,
    stack,
    variant,
)
from hornbeam.jit.lookups import (
    HAS_WIDE_REGISTERS,
    LANES,
    PERMUTES_BYTES,
    REGISTER_BITS,
    for_joining,
    gather,
    join_parts,
    lookup,
)
from hornbeam.jit.simd import load, store, where
from hornbeam.jit.system import address_of

MAX_IN_HALVES = 32 if HAS_WIDE_REGISTERS else 0
MAX_IN_PARTS = 1024 if PERMUTES_BYTES else {512: MAX_IN_HALVES, 256: 16, 0: 0}[REGISTER_BITS]
MIN_PAGE, PAGE = 16, 128
TREES_AT_ONCE, MAX_COPIED = 8, 2048
_COPIES, _EIGHT, _HALVES = MAX_COPIED * 8, 8 * WORDS, 2 * WORDS
_BYTE_LANES = 4 * LANES


@inline
def _add_halves(slices: Int32s, size: int, page: Int32s, sums: Float64s) -> None:
    parts = stack(np.int32, _HALVES)
    for vector in range(8):
        exits = for_joining(load(slices, vector * WORDS, WORDS))
        for row in range(vector * WORDS, BLOCK, _EIGHT):
            for half in range(2):
                store(parts, half * WORDS, lookup(page[half * size :], size, exits))
            store(sums, row, load(sums, row, WORDS) + join_parts(parts)[0])
            exits = exits >> 8


@inline
def _add_from_halves(slices: Int32s, n_exits: int, page: Bytes, sums: Float64s) -> None:
    transpose(slices, 8)
    halves = span_at(address_of(page), np.int32, len(page) >> 2)
    if n_exits <= 16:
        _add_halves(slices, 16, halves, sums)
    else:
        _add_halves(slices, 32, halves, sums)


@inline
def _byte_lanes(slices: Int32s, first: int) -> Any:
    as_bytes = span_at(address_of(slices), np.uint8, BLOCK)
    return for_joining(load(as_bytes, 4 * first, _BYTE_LANES))


@inline
def _add_joined(parts: Bytes, first: int, sums: Float64s) -> None:
    joined = join_parts(parts)
    for byte in range(4):
        row = byte * _EIGHT + first
        store(sums, row, load(sums, row, LANES) + joined[byte])


@inline
def _add_from_page(exits: Any, size: int, page: Bytes, first: int, sums: Float64s) -> None:
    parts = stack(np.uint8, BLOCK)
    for part in range(8):
        store(parts, part * _BYTE_LANES, lookup(page[part * size :], size, exits))
    _add_joined(parts, first, sums)


@inline
def _add_from_pages(slices: Int32s, n_exits: int, pages: Bytes, sums: Float64s) -> None:
    parts, page_slices = stack(np.uint8, BLOCK), stack(np.int32, _EIGHT)
    if n_exits > PAGE:
        copy(slices[7 * WORDS : 15 * WORDS], page_slices)
        transpose(page_slices, 8)
    transpose(slices, 8)
    for first in range(0, _EIGHT, LANES):
        exits, numbers = _byte_lanes(slices, first), _byte_lanes(page_slices, first)
        for part in range(0, BLOCK, 64):
            store(parts, part, lookup(pages[2 * part :], PAGE, exits))
        for page in range(1, (n_exits + PAGE - 1) >> 7):
            for part in range(0, BLOCK, 64):
                found = lookup(pages[8 * PAGE * page + 2 * part :], PAGE, exits)
                store(parts, part, where(numbers == page, found, load(parts, part, 64)))
        _add_joined(parts, first, sums)


@kernel
def add_parts(slices: Int32s, n_exits: int, pages: Bytes, sums: Float64s) -> None:
    """Add a small tree from its pages. Only the branches for this processor are compiled."""
    if REGISTER_BITS == 256:
        transpose(slices, 4)
        for first in range(0, 4 * WORDS, LANES):
            exits = _byte_lanes(slices, first)
            _add_from_page(exits, 16, pages, first, sums)
            _add_from_page(exits >> 4, 16, pages, first + 4 * WORDS, sums)
    if PERMUTES_BYTES:
        if n_exits > 64:
            _add_from_pages(slices, n_exits, pages, sums)
        elif n_exits > MAX_IN_HALVES:
            transpose(slices, 8)
            for first in range(0, _EIGHT, LANES):
                _add_from_page(_byte_lanes(slices, first), 64, pages, first, sums)
    if HAS_WIDE_REGISTERS and n_exits <= MAX_IN_HALVES:
        _add_from_halves(slices, n_exits, pages, sums)


@inline
def _four_bytes(span: Int32s) -> tuple[int, int, int, int]:
    word = span_at(address_of(span), np.uint32, 1)[0]
    return word & 0xFF, word >> 8 & 0xFF, word >> 16 & 0xFF, word >> 24


def _listed_adder(name: str, four_exits: Any, n_words: int, rows: tuple[int, int, int]) -> Any:
    """Four exits take `n_words`. They are of a row, and of those that are `rows` after it."""
    second, third, fourth = rows

    @inline
    def four_sums(sums: Float64s, row: int) -> Any:
        return sums[row], sums[row + second], sums[row + third], sums[row + fourth]

    @inline
    def plus(totals: Any, values: Float64s, exits: Int32s, at: int) -> Any:
        a, b, c, d = four_exits(exits[at : at + n_words])
        return (
            totals[0] + values[a],
            totals[1] + values[b],
            totals[2] + values[c],
            totals[3] + values[d],
        )

    @inline
    def keep(totals: Any, sums: Float64s, row: int) -> None:
        sums[row], sums[row + second], sums[row + third], sums[row + fourth] = totals

    @variant(name)
    def add_listed(values: Float64s, firsts: Int64s, exits: Int32s, sums: Float64s) -> None:
        """Add several trees while the sums are in registers. Each has a first value, and exits."""
        for row in range(0, n_words * BLOCK // 4, 4 * n_words):
            a, b = four_sums(sums, row), four_sums(sums, row + n_words)
            c, d = four_sums(sums, row + 2 * n_words), four_sums(sums, row + 3 * n_words)
            for tree in range(len(firsts)):
                table, reached = values[firsts[tree] :], exits[tree * PAIRS + row :]
                a, b = plus(a, table, reached, 0), plus(b, table, reached, n_words)
                c, d = plus(c, table, reached, 2 * n_words), plus(d, table, reached, 3 * n_words)
            keep(a, sums, row)
            keep(b, sums, row + n_words)
            keep(c, sums, row + 2 * n_words)
            keep(d, sums, row + 3 * n_words)

    return add_listed


add_by_pairs = _listed_adder("pairs", four_numbers, 2, (PAIRS, 1, PAIRS + 1))
add_by_bytes = _listed_adder("bytes", _four_bytes, 1, (_EIGHT, 2 * _EIGHT, 3 * _EIGHT))


@kernel
def add_values(values: Float64s, chosen: Int32s, sums: Float64s) -> None:
    for row in range(0, BLOCK, 4):
        store(sums, row, load(sums, row, 4) + gather(values, chosen[row:], 4))


def strip_lanes(width: int) -> int:
    return 8 if width >= 8 else 4 if width >= 4 else 2 if width >= 2 else 1


lanes_in_kernel = inline(strip_lanes)


@inline
def _add_strip(lanes: int, table: Float64s, starts: Int32s, n_trees: int, sums: Float64s) -> None:
    for row in range(BLOCK):
        vector = load(sums, row * lanes, lanes)
        for tree in range(n_trees):
            vector += load(table, starts[tree * BLOCK + row], lanes)
        store(sums, row * lanes, vector)


@inline
def _add_strips(lanes: int, given: Any) -> None:
    values, width, exits, starts, copies, sums = given
    for strip in range((width + lanes - 1) // lanes):
        table = values[min(strip * lanes, width - lanes) :]
        strip_sums = sums[strip * lanes * BLOCK :]
        for number in range(len(exits)):
            store(copies, number * lanes, load(table, ~exits[number] * width, lanes))
        table = copies if len(exits) else table
        if len(starts) == TREES_AT_ONCE * BLOCK:
            _add_strip(lanes, table, starts, TREES_AT_ONCE, strip_sums)
        else:
            for first in range(0, len(starts), BLOCK):
                _add_strip(lanes, table, starts[first:], 1, strip_sums)


@kernel
def add_vectors(
    values: Float64s, width: int, exits: Int32s, starts: Int32s, sums: Float64s
) -> None:
    """`starts` has a block of places in `values` for each of up to `TREES_AT_ONCE` trees.

    Given the trees' `exits`, a strip of their values is first copied to where it is aligned and
    dense, and `starts` are places in that copy.
    """
    given = values, width, exits, starts, stack(np.float64, _COPIES), sums
    if width >= 8:
        _add_strips(8, given)
    elif width >= 4:
        _add_strips(4, given)
    else:
        _add_strips(2, given)


@inline
def _strip_of(output: int, n_outputs: int, lanes: int, sums: Float64s) -> Float64s:
    """The sums of one output, which lie `lanes` apart."""
    strip = output // lanes
    return sums[strip * lanes * BLOCK + output - min(strip * lanes, n_outputs - lanes) :]


@kernel
def start_sums(
    starts: Float64s, by_row: int, count: int, n_outputs: int, width: int, sums: Float64s
) -> None:
    lanes = lanes_in_kernel(width)
    if count < BLOCK or n_outputs % lanes:  # Unused lanes are slow to add to if they are denormal.
        clear(sums)
    for output in range(n_outputs):
        strip = _strip_of(output, n_outputs, lanes, sums)
        for row in range(count):
            strip[row * lanes] = starts[row * by_row + output]


@kernel
def finish_sums(
    sums: Float64s, divisor: float, count: int, n_outputs: int, width: int, raw: Float64s
) -> None:
    lanes = lanes_in_kernel(width)
    for output in range(n_outputs):
        strip = _strip_of(output, n_outputs, lanes, sums)
        for row in range(count):
            raw[row * n_outputs + output] = strip[row * lanes]
    for position in range(count * n_outputs if divisor != 1 else 0):
        raw[position] /= divisor

"""Add the leaves that a block's rows reached to their sums, tree by tree as the plain walk does.

Sums are kept in *strips* of 1, 2, 4 or 8 outputs, each with all the block's rows. The last strip
overlaps the one before it, so that no vector passes the end of a leaf's values.
"""

from __future__ import annotations

from typing import Any

from hornbeam.backends.cpu.bits import BLOCK, WORDS, transpose
from hornbeam.jit import Float64s, Int32s, clear, inline, kernel
from hornbeam.jit.lookups import MOST_PERMUTED, for_joining, gather, join_halves, lookup
from hornbeam.jit.simd import load, store

TOGETHER = 4
LEAST_TABLE = 16


@inline
def _add_looked_up(low: Any, high: Any, row: int, sums: Float64s) -> None:
    store(sums, row, load(sums, row, WORDS) + join_halves(low, high))


@kernel
def add_small(planes: Int32s, n_exits: int, halves: Int32s, sums: Float64s) -> None:
    """`halves` has the low bits of every exit's value, padded to a power of two, then the high."""
    transpose(planes, 8)
    for vector in range(8):
        exits = for_joining(load(planes, vector * WORDS, WORDS))
        for row in range(vector * WORDS, BLOCK, 8 * WORDS):
            if n_exits <= 16 or MOST_PERMUTED <= 16:
                low, high = lookup(halves, 16, exits), lookup(halves[16:], 16, exits)
            elif n_exits <= 32:
                low, high = lookup(halves, 32, exits), lookup(halves[32:], 32, exits)
            elif n_exits <= 64:
                low, high = lookup(halves, 64, exits), lookup(halves[64:], 64, exits)
            else:
                low, high = lookup(halves, 128, exits), lookup(halves[128:], 128, exits)
            _add_looked_up(low, high, row, sums)
            exits = exits >> 8


@kernel
def add_values(values: Float64s, chosen: Int32s, sums: Float64s) -> None:
    for row in range(0, BLOCK, 4):
        store(sums, row, load(sums, row, 4) + gather(values, chosen[row:], 4))


def _strip_adder(lanes: int) -> Any:
    @inline
    def add(values: Float64s, width: int, starts: Int32s, n_trees: int, sums: Float64s) -> None:
        for strip in range((width + lanes - 1) // lanes):
            own, total = values[min(strip * lanes, width - lanes) :], sums[strip * lanes * BLOCK :]
            for row in range(BLOCK):
                vector = load(total, row * lanes, lanes)
                for tree in range(n_trees):
                    vector += load(own, starts[tree * BLOCK + row] * width, lanes)
                store(total, row * lanes, vector)

    return add


_add_twos, _add_fours, _add_eights = map(_strip_adder, (2, 4, 8))


def strip_lanes(width: int) -> int:
    return 8 if width >= 8 else 4 if width >= 4 else 2 if width >= 2 else 1


_strip_lanes = inline(strip_lanes)


@inline
def _add_strips(values: Float64s, width: int, rows: Int32s, n_trees: int, sums: Float64s) -> None:
    if width >= 8:
        _add_eights(values, width, rows, n_trees, sums)
    elif width >= 4:
        _add_fours(values, width, rows, n_trees, sums)
    else:
        _add_twos(values, width, rows, n_trees, sums)


@kernel
def add_vectors(values: Float64s, width: int, rows: Int32s, n_trees: int, sums: Float64s) -> None:
    """`rows` has a block of rows of `values` for each of up to `TOGETHER` trees."""
    if n_trees == TOGETHER:
        _add_strips(values, width, rows, TOGETHER, sums)
    else:
        for tree in range(n_trees):
            _add_strips(values, width, rows[tree * BLOCK :], 1, sums)


@inline
def _strip_of(output: int, n_outputs: int, lanes: int, sums: Float64s) -> Float64s:
    """The sums of one output, which lie `lanes` apart."""
    strip = output // lanes
    return sums[strip * lanes * BLOCK + output - min(strip * lanes, n_outputs - lanes) :]


@kernel
def start_sums(
    starts: Float64s, by_row: int, count: int, n_outputs: int, width: int, sums: Float64s
) -> None:
    lanes = _strip_lanes(width)
    if count < BLOCK or n_outputs % lanes:  # Unused lanes are slow to add to if they are denormal.
        clear(sums)
    for output in range(n_outputs):
        own = _strip_of(output, n_outputs, lanes, sums)
        for row in range(count):
            own[row * lanes] = starts[row * by_row + output]


@kernel
def finish_sums(
    sums: Float64s, divisor: float, count: int, n_outputs: int, width: int, raw: Float64s
) -> None:
    lanes = _strip_lanes(width)
    for output in range(n_outputs):
        own = _strip_of(output, n_outputs, lanes, sums)
        for row in range(count):
            raw[row * n_outputs + output] = own[row * lanes]
    for position in range(count * n_outputs if divisor != 1 else 0):
        raw[position] /= divisor

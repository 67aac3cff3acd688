"""Predict blocks of rows by comparing every row with every split near the top of a tree.

A tree's *crown* is its first levels, padded to a perfect tree. Its thresholds become one-byte
codes, a feature taking a *band* of codes for every 254 of them. Each split compares a vector of
rows, and the results are blended from the bottom up into the number of the *exit* that each row
takes. An exit is a leaf, or a fork from which the row walks on.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.forks import BLOCK, Forks, finish_walks
from hornbeam.backends.cpu.walk import Rows, read_block
from hornbeam.core.binning import find_codes
from hornbeam.core.dataset import Bins
from hornbeam.core.features import Source
from hornbeam.jit import (
    Array,
    Bytes,
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt32s,
    inline,
    kernel,
    record,
    span_at,
    stack,
)
from hornbeam.jit.simd import convert, count_true, load, splat, store, where

LEAST_DEPTH, MOST_DEPTH = 3, 7
ALWAYS_LEFT, SINGLE_EDGES = 255, 256 + 16
_LANES, _TOGETHER = 128, 4
_HEAP_SIZE = 2 << MOST_DEPTH
_SLOT_BYTES, _EXIT_BYTES = BLOCK << (MOST_DEPTH - LEAST_DEPTH + 1), _TOGETHER * BLOCK
TEST = record(column=np.uint32, cut=np.uint8)
CROWN = record(
    start=np.int64,  # In the tests and the exits. Test 1 is the root; n leads to 2n, 2n + 1.
    depth=np.int64,
    output=np.int64,
    is_whole=np.int64,  # Whether every exit is a leaf of one value.
)


class Crowns(Struct):
    compact: Forks
    bands: Bins
    band_places: Int64s
    single_edges: Float32s
    """For each band, its edges rounded down and padded to 256, and then every sixteenth."""
    suits_singles: bool
    """False if a threshold is the key of no float, as one below -inf is."""
    needs_keys: bool
    """Whether any row walks on from an exit."""
    crowns: Annotated[Array, CROWN]
    """By output, and for each in the model's order, so that sums are those of the plain walk."""
    tests: Annotated[Array, TEST]
    exits: Int32s
    exit_values: Float64s


class Batch(Struct):
    crowns: Crowns
    rows: Rows
    are_singles: bool
    """Whether every feature is a dense float32 column."""
    first_row: int
    stop_row: int
    n_blocks: int
    """In a task. Each tree takes all of them in turn, so that a large tree stays in cache."""
    keys: Int64s
    codes: Bytes
    n_outputs: int
    raw: Float64s


@kernel
def trace_crowns(
    compact: Forks, crowns: Annotated[Array, CROWN], tested: Int32s, exits: Int32s
) -> None:
    """Give each tree its depth, the fork at each test (or -1), and its exits."""
    start, heap = 0, stack(np.int32, _HEAP_SIZE)
    for tree in range(len(crowns)):
        heap[1], depth = compact.starts[tree], 0
        while depth < MOST_DEPTH:
            n_tests = 0
            for test in range(1 << depth, 2 << depth):
                target = heap[2 * test] = heap[2 * test + 1] = heap[test]
                tested[start + test] = -1
                if target >= 0 and not compact.forks[target].is_category:
                    tested[start + test], n_tests = target, n_tests + 1
                    heap[2 * test] = compact.forks[target].left
                    heap[2 * test + 1] = compact.forks[target].right
            if n_tests == 0 and depth >= LEAST_DEPTH:
                break
            depth += 1
        crown, tested[start] = crowns[tree], -1
        crown.start, crown.depth, crown.output = start, depth, compact.trees.outputs[tree]
        crown.is_whole = compact.trees.width == 1
        for number in range(1 << depth):
            exits[start + number] = heap[(1 << depth) + number]
            crown.is_whole &= exits[start + number] < 0
        start += 1 << depth


@inline
def _choose(test: Any, codes: Bytes, left: Any, right: Any) -> Any:
    return where(load(codes, test.column, _LANES) <= test.cut, left, right)


@inline
def _two_levels(tests: Any, number: int, codes: Bytes, first: int) -> Any:
    left = _choose(tests[2 * number], codes, splat(first, np.uint8, _LANES), first + 1)
    right = _choose(tests[2 * number + 1], codes, splat(first + 2, np.uint8, _LANES), first + 3)
    return _choose(tests[number], codes, left, right)


@kernel
def _find_exits(tests: Annotated[Array, TEST], depth: int, codes: Bytes, exits: Bytes) -> None:
    slots, n_groups = stack(np.uint8, _SLOT_BYTES), 1 << (depth - LEAST_DEPTH)
    for number in range(n_groups, 2 * n_groups):  # The last three levels stay in registers.
        for half in range(0, BLOCK, _LANES):
            own, found = codes[half:], splat(0, np.uint8, _LANES)
            if tests[number].cut != ALWAYS_LEFT:
                left = _two_levels(tests, 2 * number, own, 0)
                right = _two_levels(tests, 2 * number + 1, own, 4)
                found = _choose(tests[number], own, left, right)
            store(slots, number * BLOCK + half, found + 8 * (number - n_groups))
    for number in range(n_groups - 1, 0, -1):
        for half in range(0, BLOCK, _LANES):
            left = load(slots, 2 * number * BLOCK + half, _LANES)
            right = load(slots, (2 * number + 1) * BLOCK + half, _LANES)
            store(slots, number * BLOCK + half, _choose(tests[number], codes[half:], left, right))
    for half in range(0, BLOCK, _LANES):
        store(exits, half, load(slots, BLOCK + half, _LANES))


@inline
def _code_singles(source: Source, edges: Float32s, start: int, count: int, found: UInt32s) -> None:
    """As `find_codes`, on float32 values where they lie: a comparison is half as wide."""
    address = source.address + start * source.stride
    stride = source.stride
    ends = load(edges, 256, 16)
    for row in range(count):
        value = span_at(address + row * stride, np.float32, 1)[0]
        first = count_true(ends < value) * 16
        found[row] = first + count_true(load(edges, first, 16) < value) + (value == value)


@inline
def _encode(batch: Batch, start: int, count: int, keys: Int64s, codes: Bytes) -> None:
    """Each band has two columns: missing is the lowest code in one, the highest in the other."""
    crowns, found = batch.crowns, stack(np.uint32, BLOCK)
    if crowns.needs_keys or not batch.are_singles:
        read_block(batch.rows, start, count, keys)
    for band in range(len(crowns.band_places)):
        place = crowns.band_places[band]
        if batch.are_singles:
            edges = crowns.single_edges[band * SINGLE_EDGES :]
            _code_singles(batch.rows.sources[place], edges, start, count, found)
        else:
            find_codes(crowns.bands, band, keys[place * count : (place + 1) * count], found)
        for row in range(0, BLOCK, 64):
            narrow = convert(load(found, row, 64), np.uint8)
            store(codes, 2 * band * BLOCK + row, narrow)
            store(codes, (2 * band + 1) * BLOCK + row, narrow - 1)


@kernel
def _add_whole(
    crowns: Crowns, number: int, codes: Bytes, raw: Float64s, step: int, count: int
) -> None:
    exits, own = stack(np.uint8, _EXIT_BYTES), crowns.crowns[number:]
    for tree in range(_TOGETHER):
        _find_exits(crowns.tests[own[tree].start :], own[tree].depth, codes, exits[tree * BLOCK :])
    first, second = crowns.exit_values[own[0].start :], crowns.exit_values[own[1].start :]
    third, fourth = crowns.exit_values[own[2].start :], crowns.exit_values[own[3].start :]
    for row in range(count):
        total = raw[row * step] + first[exits[row]] + second[exits[BLOCK + row]]
        raw[row * step] = total + third[exits[2 * BLOCK + row]] + fourth[exits[3 * BLOCK + row]]


@kernel
def _add_walked(
    crowns: Crowns, number: int, codes: Bytes, keys: Int64s, raw: Float64s, step: int, count: int
) -> None:
    crown, exits, targets = crowns.crowns[number], stack(np.uint8, BLOCK), stack(np.int32, BLOCK)
    values, width = crowns.compact.trees.values, crowns.compact.trees.width
    _find_exits(crowns.tests[crown.start :], crown.depth, codes, exits)
    for row in range(count):
        targets[row] = crowns.exits[crown.start + exits[row]]
    finish_walks(crowns.compact, targets[:count], keys, count, 1)
    if width == 1:
        for row in range(count):
            raw[row * step] += values[~targets[row]]
    elif width == 2:
        for row in range(count):
            store(raw, 2 * row, load(raw, 2 * row, 2) + load(values, 2 * ~targets[row], 2))
    else:
        for row in range(count):
            for output in range(width):
                raw[row * step + output] += values[~targets[row] * width + output]


@kernel
def predict_blocks(batch: Batch, task: int, member: int) -> None:
    crowns, step = batch.crowns, batch.n_outputs
    n_keys = crowns.compact.trees.n_features * BLOCK
    n_codes = (2 * len(crowns.band_places) + 1) * BLOCK
    keys = batch.keys[member * batch.n_blocks * n_keys :]
    codes = batch.codes[member * batch.n_blocks * n_codes :]
    first = batch.first_row + task * batch.n_blocks * BLOCK
    n_rows = min(batch.n_blocks * BLOCK, batch.stop_row - first)
    n_blocks = (n_rows + BLOCK - 1) // BLOCK
    for block in range(n_blocks):
        count = min(BLOCK, n_rows - block * BLOCK)
        _encode(
            batch, first + block * BLOCK, count, keys[block * n_keys :], codes[block * n_codes :]
        )
    number = 0
    while number < len(crowns.crowns):
        output, n_whole = crowns.crowns[number].output, 0
        for other in range(number, min(number + _TOGETHER, len(crowns.crowns))):
            n_whole += crowns.crowns[other].is_whole & (crowns.crowns[other].output == output)
        for block in range(n_blocks):
            count, own = min(BLOCK, n_rows - block * BLOCK), codes[block * n_codes :]
            raw = batch.raw[(first + block * BLOCK) * step + output :]
            if n_whole == _TOGETHER:
                _add_whole(crowns, number, own, raw, step, count)
            else:
                _add_walked(crowns, number, own, keys[block * n_keys :], raw, step, count)
        number += _TOGETHER if n_whole == _TOGETHER else 1

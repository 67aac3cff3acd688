"""Keep each node's rows together, in ascending order, within each shard."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.dataset import BYTES, WORDS, Codes
from hornbeam.core.random import RESOLUTION
from hornbeam.core.routing import code_goes_left, in_set
from hornbeam.core.tree import NONE, Split, Tree
from hornbeam.jit import (
    Array,
    Bytes,
    Struct,
    UInt32s,
    copy,
    inline,
    kernel,
    prefetch,
    record,
    span_at,
    stack,
)
from hornbeam.jit.lookups import lookup, store_chosen
from hornbeam.jit.simd import convert, lane_numbers, load, store, where
from hornbeam.jit.system import address_of
from hornbeam.trees.shards import BLOCK, Shards, assign_shards, block_of, is_run, is_sampled
from hornbeam.trees.sparse_search import read_sparse

_LANES, _BYTE_LANES = 16, 32
_SET_WORDS, _REGISTER_BYTES = 8, 64
RANGE = record(start=np.uint32, stop=np.uint32, cursor=np.uint32)
PLACE = record(start=np.int64, step=np.int64)
_AHEAD = 96
_PANEL_BELOW, _PREFETCH_BELOW = 48, 12
"""Thresholds on the distance between a node's rows. Close rows are cheaper to read by column."""


class RowSet(Struct):
    """A sample of rows, grouped by node: those whose random draw is from `low` to below `high`."""

    codes: Codes
    low: int
    high: int
    panels: Bytes
    places: Annotated[Array, PLACE]
    """Where each feature is in `panels`; its step is 0 if it is not. Empty if there are none."""
    shards: Shards
    shard_size: int
    max_nodes: int
    rows: UInt32s
    spare: UInt32s
    ranges: Annotated[Array, RANGE]


def new_row_set(codes: Codes, low: int, high: int, n_shards: int, max_nodes: int) -> RowSet:
    shards = assign_shards(codes.n_rows, n_shards)
    shard_size = shards.n_turns * BLOCK + _LANES
    rows, spare = (np.empty(n_shards * shard_size, np.uint32) for _ in range(2))
    ranges = np.empty(n_shards * max_nodes, RANGE)
    no_panels = (np.empty(0, np.uint8), np.empty(0, PLACE))
    return RowSet(codes, low, high, *no_panels, shards, shard_size, max_nodes, rows, spare, ranges)


@inline
def range_of(row_set: RowSet, shard: int, node: int) -> Any:
    return row_set.ranges[shard * row_set.max_nodes + node]


@inline
def rows_of(row_set: RowSet, shard: int, node: int) -> UInt32s:
    extent = range_of(row_set, shard, node)
    return row_set.rows[convert(extent.start, np.int64) : convert(extent.stop, np.int64)]


@inline
def count_rows(row_set: RowSet, node: int) -> int:
    count = 0
    for shard in range(row_set.shards.count):
        count += len(rows_of(row_set, shard, node))
    return count


@kernel
def gather_root(row_set: RowSet, key: int, shard: int) -> None:
    rows, n_rows = row_set.rows, row_set.codes.n_rows
    root = range_of(row_set, shard, 0)
    root.start = filled = shard * row_set.shard_size
    for turn in range(row_set.shards.n_turns):
        start, stop = block_of(row_set.shards, shard, turn)
        if row_set.high - row_set.low == RESOLUTION:
            for position in range(stop - start):
                rows[filled + position] = start + position
            filled += max(stop - start, 0)
            continue
        for first in range(start, stop, _LANES):
            numbers = lane_numbers(_LANES) + first
            kept = is_sampled(numbers, n_rows, key, row_set.low, row_set.high)
            filled += store_chosen(rows, filled, convert(numbers, np.uint32), kept)
    root.stop = filled


@inline
def _look_up_sides(
    column: Any, step: int, split: Split, sets: Bytes, rows: UInt32s, sides: Bytes
) -> None:
    cut, missing_left, set_start = convert(split.cut, np.int64), split.missing_left, split.set_start
    if set_start == NONE:
        for position in range(len(sides)):
            sides[position] = code_goes_left(column[rows[position] * step], cut, missing_left)
    else:
        for position in range(len(sides)):
            sides[position] = in_set(sets, set_start, column[rows[position] * step])


@inline
def _route_vectors(codes: Bytes, split: Split, sets: Bytes, sides: Bytes) -> None:
    """Apply the rules of `core.routing` to whole vectors. `codes` may be the same as `sides`."""
    if split.set_start == NONE:
        cut, missing_left = min(split.cut, 255), split.missing_left
        for start in range(0, len(sides), _BYTE_LANES):
            some = load(codes, start, _BYTE_LANES)
            store(sides, start, where(some == 0, missing_left, convert(some <= cut, np.uint8)))
        return
    padded_set = stack(np.uint8, _REGISTER_BYTES)
    copy(sets[split.set_start : min(split.set_start + 4 * _SET_WORDS, len(sets))], padded_set)
    words = span_at(address_of(padded_set), np.int32, _REGISTER_BYTES // 4)
    for start in range(0, len(sides), _BYTE_LANES):
        wide = convert(load(codes, start, _BYTE_LANES), np.int32)
        bits = lookup(words, _SET_WORDS, wide >> 5) >> (wide & 31)
        store(sides, start, convert(bits & 1, np.uint8))


@inline
def _find_near_sides(column: Bytes, split: Split, sets: Bytes, rows: UInt32s, sides: Bytes) -> None:
    whole, codes = len(sides) & -_BYTE_LANES, sides
    if is_run(rows):
        codes = column[rows[0] :]
    else:
        for position in range(whole):
            sides[position] = column[rows[position]]
    _route_vectors(codes, split, sets, sides[:whole])
    _look_up_sides(column, 1, split, sets, rows[whole:], sides[whole:])


@kernel
def _find_scattered_sides(
    column: Bytes, step: int, split: Split, sets: Bytes, rows: UInt32s, sides: Bytes
) -> None:
    for position in range(min(_AHEAD, len(rows))):
        prefetch(column, rows[position] * step)
    for start in range(0, len(sides), _LANES):
        for position in range(start + _AHEAD, min(start + _AHEAD + _LANES, len(rows))):
            prefetch(column, rows[position] * step)
        some = sides[start : min(start + _LANES, len(sides))]
        _look_up_sides(column, step, split, sets, rows[start:], some)


@kernel
def find_sides(
    row_set: RowSet, tree: Tree, node: int, may_use_panel: bool, coming: UInt32s, sides: Bytes
) -> None:
    """Fill `sides`, at most a block, with 1 where the next rows go left and 0 where right."""
    codes, split, rows = row_set.codes, tree.splits[node], coming[: len(sides)]
    column = codes.columns[split.feature]
    if column.store == BYTES:
        source = codes.bytes[column.start :]
        if column.step > 1:
            _find_scattered_sides(source, column.step, split, tree.sets, coming, sides)
            return
        apart = (rows[min(len(rows) - 1, 32)] - rows[0]) // min(len(rows), 32)
        if len(row_set.places) == 0 or apart < _PREFETCH_BELOW:
            _find_near_sides(source, split, tree.sets, rows, sides)
            return
        step = 1
        if row_set.places[split.feature].step and may_use_panel and apart >= _PANEL_BELOW:
            source = row_set.panels[row_set.places[split.feature].start :]
            step = row_set.places[split.feature].step
        _find_scattered_sides(source, step, split, tree.sets, coming, sides)
    elif column.store == WORDS:
        _look_up_sides(codes.words[column.start :], 1, split, tree.sets, rows, sides)
    else:
        found, positions = stack(np.uint32, BLOCK), stack(np.uint32, BLOCK)
        read_sparse(codes, split.feature, rows, positions, found)
        for position in range(len(rows)):
            positions[position] = position
        _look_up_sides(found, 1, split, tree.sets, positions, sides)


@kernel
def partition_rows(row_set: RowSet, tree: Tree, shard: int, node: int) -> None:
    """Move the rows that go left to the front, and give the children their ranges."""
    rows, spare = rows_of(row_set, shard, node), row_set.spare[shard * row_set.shard_size :]
    sides = stack(np.uint8, BLOCK)
    n_left = n_right = 0
    for start in range(0, len(rows), BLOCK):
        block = rows[start : min(start + BLOCK, len(rows))]
        find_sides(row_set, tree, node, True, rows[start:], sides[: len(block)])
        whole = len(block) & -_LANES
        for position in range(0, whole, _LANES):
            moving, side = load(block, position, _LANES), load(sides, position, _LANES)
            n_left += store_chosen(rows, n_left, moving, side != 0)
            n_right += store_chosen(spare, n_right, moving, side == 0)
        for position in range(whole, len(block)):
            # Write to both sides and advance one: a branch here is unpredictable.
            rows[n_left] = spare[n_right] = block[position]
            n_left += sides[position]
            n_right += 1 - sides[position]
    copy(spare[:n_right], rows[n_left:])
    parent, child = range_of(row_set, shard, node), convert(tree.nodes[node].left, np.int64)
    left, right = range_of(row_set, shard, child), range_of(row_set, shard, child + 1)
    left.start, right.stop = parent.start, parent.stop
    left.stop = right.start = parent.start + n_left

"""Predict many rows by masks and crowns.

A *stage* is a run of trees whose masks, and whose values, are few enough to stay in cache.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.bits import BLOCK, WORDS
from hornbeam.backends.cpu.block import is_single, prefetch_column, read_columns
from hornbeam.backends.cpu.crowns import (
    CROWN,
    EVERYBODY,
    MOST_BITS,
    NOBODY,
    Crown,
    find_exits,
    number_exits,
)
from hornbeam.backends.cpu.forks import Forks, finish_walks
from hornbeam.backends.cpu.masks import Tests, mask_keys, mask_levels, mask_short_keys
from hornbeam.backends.cpu.sums import (
    MOST_COPIED,
    MOST_IN_HALVES,
    MOST_IN_PARTS,
    TOGETHER,
    add_bytes,
    add_halves,
    add_values,
    add_vectors,
    finish_sums,
    lanes_in_kernel,
    start_sums,
)
from hornbeam.backends.cpu.walk import Rows
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    Task,
    UInt16s,
    call,
    inline,
    kernel,
    prefetch,
    record,
    span_at,
    stack,
)
from hornbeam.jit.simd import load, maximum, splat, store
from hornbeam.jit.spans import CACHE_LINE

MOST_BLOCKS = 64
_FEW_KEYS = 64 * BLOCK
STAGE = record(first_band=np.int64, first_tree=np.int64)
_PLANES, _ROWS = MOST_BITS * WORDS, TOGETHER * BLOCK


class Plan(Struct):
    compact: Forks
    are_levels: Bytes
    """For each used feature."""
    tests: Tests
    stages: Annotated[Array, STAGE]
    """And then where a next would begin."""
    crowns: Annotated[Array, CROWN]
    scripts: UInt16s
    present: UInt16s
    """Beside each mask in the scripts, that of all rows but the gaps which go right."""
    exits: Int32s
    values: Float64s
    """Of the exits, for whole trees that have one value a leaf."""
    pages: Bytes
    """The same for small trees."""
    add_trees: Task
    needs_keys: bool
    """Whether any row walks on from an exit."""
    n_masks: int
    n_borders: int
    n_outputs: int
    n_sums: int
    """For a row. Strips may overlap."""
    divisor: float


class Batch(Struct):
    plan: Plan
    rows: Rows
    first_row: int
    stop_row: int
    n_blocks: int
    """In a task. Each stage takes all of them in turn, so that large trees stay in cache."""
    room: int
    """The address of `room_size` bytes for each thread."""
    starts: Float64s
    """What the trees add to: for each output, or for each row and output."""
    raw: Float64s


def room_size(plan: Plan, n_blocks: int) -> int:
    n_row_bytes = 12 * len(plan.are_levels) + 8 * plan.n_sums
    return (plan.n_masks + plan.n_borders) * CACHE_LINE + n_blocks * BLOCK * n_row_bytes


_room_size = inline(room_size)


@inline
def _thread_room(batch: Batch, member: int) -> Any:
    """Masks, borders, and the address of the rest."""
    plan = batch.plan
    masks = batch.room + member * _room_size(plan, batch.n_blocks)
    borders = masks + plan.n_masks * CACHE_LINE
    return (
        span_at(masks, np.int32, plan.n_masks * WORDS),
        span_at(borders, np.int32, plan.n_borders * WORDS),
        borders + plan.n_borders * CACHE_LINE,
    )


@inline
def _block_room(plan: Plan, address: int, block: int) -> Any:
    """Keys, short keys and sums."""
    n_keys = len(plan.are_levels) * BLOCK
    keys = address + _room_size(plan, block) - _room_size(plan, 0)
    return (
        span_at(keys, np.int64, n_keys),
        span_at(keys + 8 * n_keys, np.int32, n_keys),
        span_at(keys + 12 * n_keys, np.float64, plan.n_sums * BLOCK),
    )


@kernel
def _make_masks(batch: Batch, stage: int, keys: Int64s, short_keys: Int32s, masks: Int32s) -> None:
    plan = batch.plan
    for number in range(plan.stages[stage].first_band, plan.stages[stage + 1].first_band):
        band = plan.tests.bands[number]
        own, at = masks[band.first_mask * WORDS :], band.place * BLOCK
        if band.n_codes:
            mask_levels(plan.tests, band, short_keys[at:], own)
        elif is_single(batch.rows, band.place):
            mask_short_keys(plan.tests, band, short_keys[at:], own)
        else:
            mask_keys(plan.tests, band, keys[at:], own)


@inline
def _find_exits(plan: Plan, crown: Crown, has_gaps: bool, room: Any, planes: Int32s) -> None:
    first, stop = crown.first_word, crown.first_word + crown.n_words
    present = plan.present[first : stop if has_gaps else first]
    find_exits(crown, plan.scripts[first:stop], present, room[0], room[1], planes)


@kernel
def _reach_leaves(plan: Plan, crown: Crown, keys: Int64s, count: int, chosen: Int32s) -> None:
    """From exits to the places of their leaves' values."""
    exits, width = plan.exits[crown.first_exit :], plan.compact.trees.width
    for row in range(BLOCK):
        chosen[row] = exits[chosen[row]]
    if not crown.is_whole:
        finish_walks(plan.compact, chosen[:count], keys, BLOCK, 1)
    for row in range(0, BLOCK, WORDS):  # Rows past `count` have not walked on.
        store(chosen, row, maximum(load(chosen, row, WORDS) ^ -1, 0) * width)


@kernel
def add_scalar_trees(
    batch: Batch, stage: int, member: int, block: int, start: int, has_gaps: bool
) -> None:
    plan, room, sources = batch.plan, _thread_room(batch, member), batch.rows.sources
    keys, _, all_sums = _block_room(plan, room[2], block)
    planes, chosen = stack(np.int32, _PLANES), stack(np.int32, BLOCK)
    for tree in range(plan.stages[stage].first_tree, plan.stages[stage + 1].first_tree):
        trees_left = len(plan.crowns) - 1 - tree
        if trees_left < 4 * len(sources) and batch.n_blocks == 1:
            prefetch_column(sources, trees_left >> 2, start + BLOCK, trees_left & 3)
        crown = plan.crowns[tree]
        sums, n_exits = all_sums[crown.output * BLOCK :], crown.n_exits
        _find_exits(plan, crown, has_gaps, room, planes)
        if crown.is_whole and n_exits <= MOST_IN_HALVES:
            add_halves(planes, n_exits, plan.pages[crown.first_value :], sums)
        elif crown.is_whole and n_exits <= MOST_IN_PARTS:
            add_bytes(planes, n_exits, plan.pages[crown.first_value :], sums)
        elif crown.is_whole:
            number_exits(planes, n_exits, chosen)
            add_values(plan.values[crown.first_value :], chosen, sums)
        else:
            number_exits(planes, n_exits, chosen)
            _reach_leaves(plan, crown, keys, min(BLOCK, batch.stop_row - start), chosen)
            add_values(plan.compact.trees.values, chosen, sums)


@kernel
def add_vector_trees(
    batch: Batch, stage: int, member: int, block: int, start: int, has_gaps: bool
) -> None:
    plan, room = batch.plan, _thread_room(batch, member)
    stop = plan.stages[stage + 1].first_tree
    keys, _, sums = _block_room(plan, room[2], block)
    planes, starts = stack(np.int32, _PLANES), stack(np.int32, _ROWS)
    values, width = plan.compact.trees.values, plan.compact.trees.width
    for first in range(plan.stages[stage].first_tree, stop, TOGETHER):
        crowns, n_copied = plan.crowns[first : min(first + TOGETHER, stop)], 0
        for tree in range(len(crowns)):
            n_copied += crowns[tree].n_exits if crowns[tree].is_whole else MOST_COPIED + 1
        exits = plan.exits[crowns[0].first_exit :][: n_copied if n_copied <= MOST_COPIED else 0]
        for tree in range(len(crowns)):
            crown, own = crowns[tree], starts[tree * BLOCK :]
            _find_exits(plan, crown, has_gaps, room, planes)
            number_exits(planes, crown.n_exits, own)
            if len(exits):
                before, lanes = crown.first_exit - crowns[0].first_exit, lanes_in_kernel(width)
                for row in range(0, BLOCK, WORDS):
                    store(own, row, (load(own, row, WORDS) + before) * lanes)
            else:
                _reach_leaves(plan, crown, keys, min(BLOCK, batch.stop_row - start), own)
        add_vectors(values, width, exits, starts[: len(crowns) * BLOCK], sums)


@kernel
def predict_blocks(batch: Batch, task: int, member: int) -> None:
    plan, first = batch.plan, batch.first_row + task * batch.n_blocks * BLOCK
    masks, borders, rest = _thread_room(batch, member)
    for own in (masks, borders):
        store(own, EVERYBODY * WORDS, splat(-1, np.int32, WORDS))
        store(own, NOBODY * WORDS, splat(0, np.int32, WORDS))
    n_stages, n_outputs, width = len(plan.stages) - 1, plan.n_outputs, plan.compact.trees.width
    by_row = n_outputs if len(batch.starts) > n_outputs else 0
    has_gaps = stack(np.uint8, MOST_BLOCKS)
    for stage in range(n_stages):
        for block in range(min(batch.n_blocks, (batch.stop_row - first + BLOCK - 1) // BLOCK)):
            start = first + block * BLOCK
            count = min(BLOCK, batch.stop_row - start)
            keys, short_keys, sums = _block_room(plan, rest, block)
            if stage == 0:
                has_gaps[block] = read_columns(
                    batch.rows, plan.are_levels, plan.needs_keys, start, count, keys, short_keys
                )
                start_sums(batch.starts[start * by_row :], by_row, count, n_outputs, width, sums)
            # Walks would ask for these one by one, and wait for each.
            for at in range(0, len(keys) if plan.needs_keys and len(keys) <= _FEW_KEYS else 0, 8):
                prefetch(keys, at)
            _make_masks(batch, stage, keys, short_keys, masks)
            call(plan.add_trees, (batch, stage, member, block, start, has_gaps[block]))
            if stage == n_stages - 1:
                raw = batch.raw[start * n_outputs :]
                finish_sums(sums, plan.divisor, count, n_outputs, width, raw)

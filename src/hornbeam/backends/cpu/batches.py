"""Predict many rows by masks and crowns.

A *stage* is a run of trees whose distinct tests have few enough masks to stay in cache.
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
    find_exits,
    number_exits,
)
from hornbeam.backends.cpu.forks import Forks, finish_walks
from hornbeam.backends.cpu.masks import Tests, mask_keys, mask_levels, mask_short_keys
from hornbeam.backends.cpu.sums import (
    TOGETHER,
    add_small,
    add_values,
    add_vectors,
    finish_sums,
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
    UInt16s,
    inline,
    kernel,
    prefetch,
    record,
    span_at,
    stack,
)
from hornbeam.jit.lookups import MOST_PERMUTED
from hornbeam.jit.simd import splat, store
from hornbeam.jit.spans import CACHE_LINE

MOST_BLOCKS = 64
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
    halves: Int32s
    """The same for small trees."""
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


@kernel
def _add_stage(
    batch: Batch, stage: int, member: int, block: int, start: int, has_gaps: bool
) -> None:
    plan, count = batch.plan, min(BLOCK, batch.stop_row - start)
    masks, borders, rest = _thread_room(batch, member)
    keys, short_keys, sums = _block_room(plan, rest, block)
    _make_masks(batch, stage, keys, short_keys, masks)
    planes, waiting, n_waiting = stack(np.int32, _PLANES), stack(np.int32, _ROWS), 0
    values, width = plan.compact.trees.values, plan.compact.trees.width
    for tree in range(plan.stages[stage].first_tree, plan.stages[stage + 1].first_tree):
        trees_left = len(plan.crowns) - 1 - tree
        if trees_left < 4 * len(batch.rows.sources) and batch.n_blocks == 1:
            prefetch_column(batch.rows.sources, trees_left >> 2, start + BLOCK, trees_left & 3)
        crown, chosen = plan.crowns[tree], waiting[n_waiting * BLOCK :]
        own, first, stop = sums[crown.output * BLOCK :], crown.first_word, crown.first_word
        stop += crown.n_words
        if crown.first_value >= 0 and crown.n_exits > MOST_PERMUTED:
            for at in range(crown.first_value, crown.first_value + crown.n_exits, 8):
                prefetch(plan.values, at)
        present = plan.present[first : stop if has_gaps else first]
        find_exits(crown, plan.scripts[first:stop], present, masks, borders, planes)
        if crown.first_value >= 0 and crown.n_exits <= MOST_PERMUTED:
            add_small(planes, crown.n_exits, plan.halves[crown.first_value :], own)
            continue
        number_exits(planes, crown.n_exits, chosen)
        if crown.first_value >= 0:
            add_values(plan.values[crown.first_value :], chosen, own)
            continue
        exits = plan.exits[crown.first_exit :]
        for row in range(BLOCK):
            chosen[row] = exits[chosen[row]]
        if not crown.is_whole:
            finish_walks(plan.compact, chosen[:count], keys, BLOCK, 1)
        for row in range(BLOCK):
            chosen[row] = max(~chosen[row], 0)  # Rows past `count` have not walked on.
        if width == 1:
            add_values(values, chosen, own)
            continue
        n_waiting += 1
        if n_waiting == TOGETHER:
            add_vectors(values, width, waiting, n_waiting, sums)
            n_waiting = 0
    add_vectors(values, width, waiting, n_waiting, sums)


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
            _add_stage(batch, stage, member, block, start, has_gaps[block])
            if stage == n_stages - 1:
                raw = batch.raw[start * n_outputs :]
                finish_sums(sums, plan.divisor, count, n_outputs, width, raw)

"""Predict many rows by masks and crowns.

A *stage* is a run of trees whose masks, and whose values, are few enough to stay in cache.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.inference.bitmask.bits import BLOCK, PAIRS, WORDS, transpose
from hornbeam.inference.bitmask.block import Readers, is_single, prefetch_column, read_columns
from hornbeam.inference.bitmask.masks import Tests
from hornbeam.inference.bitmask.sums import (
    MOST_COPIED,
    MOST_IN_PARTS,
    TOGETHER,
    add_by_bytes,
    add_by_pairs,
    add_values,
    add_vectors,
    finish_sums,
    lanes_in_kernel,
    start_sums,
)
from hornbeam.inference.bitmask.tops import (
    BRANCHED,
    CROWN,
    EVERYBODY,
    LAYERED,
    NOBODY,
    Crown,
    number_exits,
)
from hornbeam.inference.traversal.compact_nodes import Forks
from hornbeam.inference.traversal.walk import Rows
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
from hornbeam.jit.system import address_of

MOST_BLOCKS = 64
_MOST_FILLED = 512
"""Sparse rows of up to so many features are filled out for walks, and wider ones searched."""
_FEW_KEYS = 64 * BLOCK
STAGE = record(first_band=np.int64, first_tree=np.int64)
_MOST_WAITING = 16
_ALL_PAIRS, _ROWS = _MOST_WAITING * PAIRS, TOGETHER * BLOCK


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
    add_parts: Task
    """This and the other tasks are None, and so not compiled, unless the model needs them."""
    find_branched: Task
    find_layered: Task
    find_symmetric: Task
    mask_levels: Task
    finish_walks: Task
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
    readers: Readers
    first_row: int
    stop_row: int
    first_tree: int
    stop_tree: int
    """Sums take all the trees; leaves may be asked of some."""
    n_blocks: int
    """In a task. Each stage takes all of them in turn, so that large trees stay in cache."""
    n_keys: int
    n_short_keys: int
    """In a block. Sparse rows list their entries in the room for short keys."""
    room: int
    """The address of `room_size` bytes for each thread."""
    visit: Task
    """What to do with a stage's trees: add them, or write their leaves."""
    starts: Float64s
    """What the trees add to: for each output, or for each row and output."""
    raw: Float64s
    leaves: Int32s
    """Rows × trees. It is empty unless the plan names leaves, and then `raw` is."""


def key_counts(plan: Plan, rows: Rows) -> tuple[int, int]:
    """A batch's `n_keys` and `n_short_keys`."""
    n_features = len(plan.are_levels)
    if not len(rows.bounds):
        return n_features * BLOCK, n_features * BLOCK
    starts = rows.bounds[::BLOCK]
    n_entries = max((starts[1:] - starts[:-1]).max(initial=0), rows.bounds[-1] - starts[-1])
    is_filled = plan.needs_keys and n_features <= _MOST_FILLED
    return n_features * BLOCK * is_filled, 2 * (int(n_entries) + n_features + WORDS & -WORDS)


def block_size(plan: Plan, n_keys: int, n_short_keys: int) -> int:
    return 8 * n_keys + 4 * n_short_keys + 8 * BLOCK * plan.n_sums


def room_size(plan: Plan, n_blocks: int, n_block_bytes: int) -> int:
    return (plan.n_masks + plan.n_borders) * CACHE_LINE + n_blocks * n_block_bytes


_block_size, _room_size = inline(block_size), inline(room_size)


@inline
def _thread_room(batch: Batch, member: int) -> Any:
    """Masks, borders, and the address of the rest."""
    plan, size = batch.plan, _block_size(batch.plan, batch.n_keys, batch.n_short_keys)
    masks = batch.room + member * _room_size(plan, batch.n_blocks, size)
    borders = masks + plan.n_masks * CACHE_LINE
    return (
        span_at(masks, np.int32, plan.n_masks * WORDS),
        span_at(borders, np.int32, plan.n_borders * WORDS),
        borders + plan.n_borders * CACHE_LINE,
    )


@inline
def _block_room(batch: Batch, address: int, block: int) -> Any:
    """Keys, short keys and sums."""
    n_keys, n_short = batch.n_keys, batch.n_short_keys
    keys = address + block * _block_size(batch.plan, n_keys, n_short)
    return (
        span_at(keys, np.int64, n_keys),
        span_at(keys + 8 * n_keys, np.int32, n_short),
        span_at(keys + 8 * n_keys + 4 * n_short, np.float64, batch.plan.n_sums * BLOCK),
    )


@inline
def _as_lists(short_keys: Int32s) -> Int64s:
    return span_at(address_of(short_keys), np.int64, len(short_keys) >> 1)


@kernel
def _make_masks(
    batch: Batch, stage: int, start: int, keys: Int64s, short_keys: Int32s, masks: Int32s
) -> None:
    plan, rows = batch.plan, batch.rows
    for number in range(plan.stages[stage].first_band, plan.stages[stage + 1].first_band):
        band = plan.tests.bands[number]
        own, at = masks[band.first_mask * WORDS :], band.place * BLOCK
        if len(rows.bounds):
            given = plan.tests, band, rows, start, _as_lists(short_keys), plan.mask_levels, own
            call(batch.readers.mask_entries, given)
        elif band.n_codes:
            call(plan.mask_levels, (plan.tests, band, short_keys[at:], own))
        elif is_single(rows, band.place):
            call(batch.readers.mask_short_keys, (plan.tests, band, short_keys[at:], own))
        else:
            call(batch.readers.mask_keys, (plan.tests, band, keys[at:], own))


@inline
def _is_listed(crown: Crown) -> bool:
    return crown.is_whole != 0 and crown.n_exits > MOST_IN_PARTS


@inline
def _find_exits(
    plan: Plan, crown: Crown, has_missing: bool, room: Any, values: Float64s, planes: Int32s
) -> None:
    first, stop = crown.first_word, crown.first_word + crown.n_words
    present = plan.present[first : stop if has_missing else first]
    finder = plan.find_layered if crown.form == LAYERED else plan.find_symmetric
    finder = plan.find_branched if crown.form == BRANCHED else finder
    call(finder, (crown, plan.scripts[first:], present, values, room[0], room[1], planes))


@kernel
def _reach_leaves(
    batch: Batch, crown: Crown, keys: Int64s, start: int, width: int, pairs: Int32s, chosen: Int32s
) -> None:
    """From exits to their leaves' rows of values, times `width`."""
    plan, count = batch.plan, min(BLOCK, batch.stop_row - start)
    exits = plan.exits[crown.first_exit :]
    for row in range(PAIRS):
        chosen[row] = exits[pairs[row] & 0xFFFF]
        chosen[PAIRS + row] = exits[pairs[row] >> 16 & 0xFFFF]
    if not crown.is_whole and len(keys):
        call(plan.finish_walks, (plan.compact, chosen[:count], keys, BLOCK, 1))
    elif not crown.is_whole:
        call(batch.readers.walk_entries, (plan.compact, chosen[:count], batch.rows, start))
    for row in range(0, BLOCK, WORDS):  # Rows past `count` have not walked on.
        store(chosen, row, maximum(load(chosen, row, WORDS) ^ -1, 0) * width)


@kernel
def add_scalar_trees(
    batch: Batch, stage: int, member: int, block: int, start: int, has_missing: bool
) -> None:
    plan, room, sources = batch.plan, _thread_room(batch, member), batch.rows.sources
    keys, _, all_sums = _block_room(batch, room[2], block)
    pairs, chosen = stack(np.int32, _ALL_PAIRS), stack(np.int32, BLOCK)
    firsts, n_waiting, n_values = stack(np.int64, _MOST_WAITING), 0, 0
    stop = plan.stages[stage + 1].first_tree
    for tree in range(plan.stages[stage].first_tree, stop):
        trees_left = len(plan.crowns) - 1 - tree
        if trees_left < 4 * len(sources) and batch.n_blocks == 1:
            prefetch_column(sources, trees_left >> 2, start + BLOCK, trees_left & 3)
        crown, planes = plan.crowns[tree], pairs[n_waiting * PAIRS :]
        sums, n_exits = all_sums[crown.output * BLOCK :], crown.n_exits
        values = plan.values[crown.first_value :] if _is_listed(crown) else all_sums
        _find_exits(plan, crown, has_missing, room, values, planes)
        if crown.is_whole and n_exits <= MOST_IN_PARTS:
            call(plan.add_parts, (planes, n_exits, plan.pages[crown.first_value :], sums))
            continue
        in_bytes = crown.is_whole != 0 and n_exits <= 256
        if in_bytes:
            transpose(planes, 8)
        else:
            number_exits(planes, n_exits)
        if not crown.is_whole:
            _reach_leaves(batch, crown, keys, start, 1, planes, chosen)
            add_values(plan.compact.trees.values, chosen, sums)
            continue
        firsts[n_waiting] = crown.first_value
        n_waiting, n_values = n_waiting + 1, n_values + n_exits
        if tree + 1 < stop and n_waiting < _MOST_WAITING and n_values < MOST_COPIED:
            following = plan.crowns[tree + 1]
            is_alike = (following.n_exits <= 256) == in_bytes and following.output == crown.output
            if is_alike and _is_listed(following):
                continue
        if in_bytes:
            add_by_bytes(plan.values, firsts[:n_waiting], pairs, sums)
        else:
            add_by_pairs(plan.values, firsts[:n_waiting], pairs, sums)
        n_waiting = n_values = 0


@kernel
def add_vector_trees(
    batch: Batch, stage: int, member: int, block: int, start: int, has_missing: bool
) -> None:
    plan, room = batch.plan, _thread_room(batch, member)
    stop = plan.stages[stage + 1].first_tree
    keys, _, sums = _block_room(batch, room[2], block)
    planes, starts = stack(np.int32, PAIRS), stack(np.int32, _ROWS)
    values, width = plan.compact.trees.values, plan.compact.trees.width
    for first in range(plan.stages[stage].first_tree, stop, TOGETHER):
        crowns, n_copied = plan.crowns[first : min(first + TOGETHER, stop)], 0
        for tree in range(len(crowns)):
            n_copied += crowns[tree].n_exits if crowns[tree].is_whole else MOST_COPIED + 1
        exits = plan.exits[crowns[0].first_exit :][: n_copied if n_copied <= MOST_COPIED else 0]
        for tree in range(len(crowns)):
            crown, own = crowns[tree], starts[tree * BLOCK :]
            _find_exits(plan, crown, has_missing, room, sums, planes)
            number_exits(planes, crown.n_exits)
            if len(exits):
                before, lanes = crown.first_exit - crowns[0].first_exit, lanes_in_kernel(width)
                for row in range(0, PAIRS, WORDS):
                    pairs = load(planes, row, WORDS)
                    store(own, row, ((pairs & 0xFFFF) + before) * lanes)
                    store(own, PAIRS + row, ((pairs >> 16) + before) * lanes)
            else:
                _reach_leaves(batch, crown, keys, start, width, planes, own)
        add_vectors(values, width, exits, starts[: len(crowns) * BLOCK], sums)


@kernel
def write_leaves(
    batch: Batch, stage: int, member: int, block: int, start: int, has_missing: bool
) -> None:
    plan, room = batch.plan, _thread_room(batch, member)
    keys, _, sums = _block_room(batch, room[2], block)
    planes, chosen = stack(np.int32, PAIRS), stack(np.int32, BLOCK)
    count, n_trees = min(BLOCK, batch.stop_row - start), batch.stop_tree - batch.first_tree
    for number in range(plan.stages[stage].first_tree, plan.stages[stage + 1].first_tree):
        crown = plan.crowns[number]
        if batch.first_tree <= crown.tree < batch.stop_tree:
            _find_exits(plan, crown, has_missing, room, sums, planes)
            number_exits(planes, crown.n_exits)
            _reach_leaves(batch, crown, keys, start, 1, planes, chosen)
            leaves = batch.leaves[start * n_trees + crown.tree - batch.first_tree :]
            for row in range(count):
                leaves[row * n_trees] = chosen[row]


@inline
def _stages_of(batch: Batch) -> tuple[int, int]:
    """The first stage that has any of the batch's trees, and the one after the last."""
    stages, first, stop = batch.plan.stages, 0, 1
    for stage in range(1, len(stages) - 1):
        first += stages[stage].first_tree <= batch.first_tree
        stop += stages[stage].first_tree < batch.stop_tree
    return first, stop


@kernel
def predict_blocks(batch: Batch, task: int, member: int) -> None:
    plan, first = batch.plan, batch.first_row + task * batch.n_blocks * BLOCK
    masks, borders, rest = _thread_room(batch, member)
    for own in (masks, borders):
        store(own, EVERYBODY * WORDS, splat(-1, np.int32, WORDS))
        store(own, NOBODY * WORDS, splat(0, np.int32, WORDS))
    n_outputs, width = plan.n_outputs, plan.compact.trees.width
    first_stage, stop_stage = _stages_of(batch)
    by_row = n_outputs if len(batch.starts) > n_outputs else 0
    has_missing = stack(np.uint8, MOST_BLOCKS)
    for stage in range(first_stage, stop_stage):
        for block in range(min(batch.n_blocks, (batch.stop_row - first + BLOCK - 1) // BLOCK)):
            start = first + block * BLOCK
            count = min(BLOCK, batch.stop_row - start)
            keys, short_keys, sums = _block_room(batch, rest, block)
            if stage == first_stage and len(batch.rows.bounds):
                lists, gaps = _as_lists(short_keys), has_missing[block:]
                given = batch.rows, plan.are_levels, start, count, keys, lists, gaps
                call(batch.readers.read_entries, given)
            elif stage == first_stage:
                has_missing[block] = read_columns(
                    batch.rows,
                    batch.readers,
                    plan.are_levels,
                    plan.needs_keys,
                    start,
                    count,
                    keys,
                    short_keys,
                )
            if stage == first_stage and len(batch.raw):
                start_sums(batch.starts[start * by_row :], by_row, count, n_outputs, width, sums)
            # Walks would ask for these one by one, and wait for each.
            for at in range(0, len(keys) if plan.needs_keys and len(keys) <= _FEW_KEYS else 0, 8):
                prefetch(keys, at)
            _make_masks(batch, stage, start, keys, short_keys, masks)
            call(batch.visit, (batch, stage, member, block, start, has_missing[block]))
            if stage == stop_stage - 1 and len(batch.raw):
                raw = batch.raw[start * n_outputs :]
                finish_sums(sums, plan.divisor, count, n_outputs, width, raw)

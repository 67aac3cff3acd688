"""The main loop of the bitmask engine: for each stage and block, make masks and add the trees."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.inference.bitmask.bits import BLOCK, PAIRS, WORDS, transpose
from hornbeam.inference.bitmask.leaf_sums import (
    MAX_COPIED,
    MAX_IN_PARTS,
    TREES_AT_ONCE,
    add_by_bytes,
    add_by_pairs,
    add_values,
    add_vectors,
    finish_sums,
    lanes_in_kernel,
    start_sums,
)
from hornbeam.inference.bitmask.masks import SplitTests
from hornbeam.inference.bitmask.reading import Readers, is_single, prefetch_column, read_columns
from hornbeam.inference.bitmask.tops import (
    ALL_ROWS,
    BRANCHED,
    LAYERED,
    NO_ROWS,
    TOP,
    Top,
    number_exits,
)
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.plain_walk import InputRows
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

MAX_TASK_BLOCKS = 64
_MAX_FILLED = 512
"""Sparse rows of up to so many features are made dense for walks, and wider ones searched."""
_FEW_KEYS = 64 * BLOCK
STAGE = record(first_group=np.int64, first_tree=np.int64)
_MAX_WAITING = 16
_ALL_PAIRS, _ROWS = _MAX_WAITING * PAIRS, TREES_AT_ONCE * BLOCK


class BitmaskPlan(Struct):
    """A model's layout for the bitmask engine. `plans` makes it."""

    compact: CompactTrees
    is_categorical: Bytes
    """For each used feature."""
    tests: SplitTests
    stages: Annotated[Array, STAGE]
    """With one more entry, which marks the end of the last."""
    tops: Annotated[Array, TOP]
    programs: UInt16s
    present: UInt16s
    """Beside each mask in the programs, the mask of all rows but missing values that go right."""
    exits: Int32s
    values: Float64s
    """The exits' values, for whole trees that have one value in each leaf."""
    pages: Bytes
    """The same for small trees."""
    add_parts: Task
    """This and the other tasks are None, and so not compiled, unless the model needs them."""
    find_branched: Task
    find_layered: Task
    find_symmetric: Task
    mask_categories: Task
    finish_walks: Task
    needs_keys: bool
    """Whether any row walks on from an exit."""
    n_masks: int
    n_boundaries: int
    n_outputs: int
    n_sums: int
    """For each row. It can exceed `n_outputs`, since strips may overlap."""
    divisor: float


class BitmaskBatch(Struct):
    """The arguments of one call of `predict_blocks`."""

    plan: BitmaskPlan
    rows: InputRows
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
    """In a block. Sparse rows list their entries in the buffer for short keys."""
    scratch: int
    """The address of `scratch_size` bytes for each thread."""
    visit: Task
    """What to do with a stage's trees: add them, or write their leaves."""
    starts: Float64s
    """What the trees add to: for each output, or for each row and output."""
    raw: Float64s
    leaves: Int32s
    """Rows × trees. It is empty unless the plan numbers leaves, and then `raw` is."""


def key_counts(plan: BitmaskPlan, rows: InputRows) -> tuple[int, int]:
    """A batch's `n_keys` and `n_short_keys`."""
    n_features = len(plan.is_categorical)
    if not len(rows.bounds):
        return n_features * BLOCK, n_features * BLOCK
    starts = rows.bounds[::BLOCK]
    n_entries = max((starts[1:] - starts[:-1]).max(initial=0), rows.bounds[-1] - starts[-1])
    is_filled = plan.needs_keys and n_features <= _MAX_FILLED
    return n_features * BLOCK * is_filled, 2 * (int(n_entries) + n_features + WORDS & -WORDS)


def block_size(plan: BitmaskPlan, n_keys: int, n_short_keys: int) -> int:
    return 8 * n_keys + 4 * n_short_keys + 8 * BLOCK * plan.n_sums


def scratch_size(plan: BitmaskPlan, n_blocks: int, n_block_bytes: int) -> int:
    return (plan.n_masks + plan.n_boundaries) * CACHE_LINE + n_blocks * n_block_bytes


_block_size, _scratch_size = inline(block_size), inline(scratch_size)


@inline
def _thread_scratch(batch: BitmaskBatch, thread: int) -> Any:
    """A thread's masks, its boundaries, and the address of its blocks' scratch buffers."""
    plan, size = batch.plan, _block_size(batch.plan, batch.n_keys, batch.n_short_keys)
    masks = batch.scratch + thread * _scratch_size(plan, batch.n_blocks, size)
    boundaries = masks + plan.n_masks * CACHE_LINE
    return (
        span_at(masks, np.int32, plan.n_masks * WORDS),
        span_at(boundaries, np.int32, plan.n_boundaries * WORDS),
        boundaries + plan.n_boundaries * CACHE_LINE,
    )


@inline
def _block_scratch(batch: BitmaskBatch, address: int, block: int) -> Any:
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
    batch: BitmaskBatch, stage: int, start: int, keys: Int64s, short_keys: Int32s, masks: Int32s
) -> None:
    plan, rows = batch.plan, batch.rows
    for number in range(plan.stages[stage].first_group, plan.stages[stage + 1].first_group):
        group = plan.tests.groups[number]
        out, at = masks[group.first_mask * WORDS :], group.place * BLOCK
        if len(rows.bounds):
            lists = _as_lists(short_keys)
            given = plan.tests, group, rows, start, lists, plan.mask_categories, out
            call(batch.readers.mask_entries, given)
        elif group.n_codes:
            call(plan.mask_categories, (plan.tests, group, short_keys[at:], out))
        elif is_single(rows, group.place):
            call(batch.readers.mask_short_keys, (plan.tests, group, short_keys[at:], out))
        else:
            call(batch.readers.mask_keys, (plan.tests, group, keys[at:], out))


@inline
def _is_listed(top: Top) -> bool:
    return top.is_whole != 0 and top.n_exits > MAX_IN_PARTS


@inline
def _find_exits(
    plan: BitmaskPlan, top: Top, has_missing: bool, scratch: Any, values: Float64s, slices: Int32s
) -> None:
    first, stop = top.first_word, top.first_word + top.n_words
    present = plan.present[first : stop if has_missing else first]
    finder = plan.find_layered if top.form == LAYERED else plan.find_symmetric
    finder = plan.find_branched if top.form == BRANCHED else finder
    call(finder, (top, plan.programs[first:], present, values, scratch[0], scratch[1], slices))


@kernel
def _reach_leaves(
    batch: BitmaskBatch,
    top: Top,
    keys: Int64s,
    start: int,
    width: int,
    pairs: Int32s,
    chosen: Int32s,
) -> None:
    """Turn the rows' exits into their leaves' rows of values, times `width`."""
    plan, count = batch.plan, min(BLOCK, batch.stop_row - start)
    exits = plan.exits[top.first_exit :]
    for row in range(PAIRS):
        chosen[row] = exits[pairs[row] & 0xFFFF]
        chosen[PAIRS + row] = exits[pairs[row] >> 16 & 0xFFFF]
    if not top.is_whole and len(keys):
        call(plan.finish_walks, (plan.compact, chosen[:count], keys, BLOCK, 1))
    elif not top.is_whole:
        call(batch.readers.walk_entries, (plan.compact, chosen[:count], batch.rows, start))
    for row in range(0, BLOCK, WORDS):  # Rows past `count` have not walked on.
        store(chosen, row, maximum(load(chosen, row, WORDS) ^ -1, 0) * width)


@kernel
def add_scalar_trees(
    batch: BitmaskBatch, stage: int, thread: int, block: int, start: int, has_missing: bool
) -> None:
    plan, scratch, sources = batch.plan, _thread_scratch(batch, thread), batch.rows.sources
    keys, _, all_sums = _block_scratch(batch, scratch[2], block)
    pairs, chosen = stack(np.int32, _ALL_PAIRS), stack(np.int32, BLOCK)
    firsts, n_waiting, n_values = stack(np.int64, _MAX_WAITING), 0, 0
    stop = plan.stages[stage + 1].first_tree
    for tree in range(plan.stages[stage].first_tree, stop):
        trees_left = len(plan.tops) - 1 - tree
        if trees_left < 4 * len(sources) and batch.n_blocks == 1:
            prefetch_column(sources, trees_left >> 2, start + BLOCK, trees_left & 3)
        top, slices = plan.tops[tree], pairs[n_waiting * PAIRS :]
        sums, n_exits = all_sums[top.output * BLOCK :], top.n_exits
        values = plan.values[top.first_value :] if _is_listed(top) else all_sums
        _find_exits(plan, top, has_missing, scratch, values, slices)
        if top.is_whole and n_exits <= MAX_IN_PARTS:
            call(plan.add_parts, (slices, n_exits, plan.pages[top.first_value :], sums))
            continue
        in_bytes = top.is_whole != 0 and n_exits <= 256
        if in_bytes:
            transpose(slices, 8)
        else:
            number_exits(slices, n_exits)
        if not top.is_whole:
            _reach_leaves(batch, top, keys, start, 1, slices, chosen)
            add_values(plan.compact.trees.values, chosen, sums)
            continue
        firsts[n_waiting] = top.first_value
        n_waiting, n_values = n_waiting + 1, n_values + n_exits
        if tree + 1 < stop and n_waiting < _MAX_WAITING and n_values < MAX_COPIED:
            following = plan.tops[tree + 1]
            is_alike = (following.n_exits <= 256) == in_bytes and following.output == top.output
            if is_alike and _is_listed(following):
                continue
        if in_bytes:
            add_by_bytes(plan.values, firsts[:n_waiting], pairs, sums)
        else:
            add_by_pairs(plan.values, firsts[:n_waiting], pairs, sums)
        n_waiting = n_values = 0


@kernel
def add_vector_trees(
    batch: BitmaskBatch, stage: int, thread: int, block: int, start: int, has_missing: bool
) -> None:
    plan, scratch = batch.plan, _thread_scratch(batch, thread)
    stop = plan.stages[stage + 1].first_tree
    keys, _, sums = _block_scratch(batch, scratch[2], block)
    slices, starts = stack(np.int32, PAIRS), stack(np.int32, _ROWS)
    values, width = plan.compact.trees.values, plan.compact.trees.width
    for first in range(plan.stages[stage].first_tree, stop, TREES_AT_ONCE):
        tops, n_copied = plan.tops[first : min(first + TREES_AT_ONCE, stop)], 0
        for tree in range(len(tops)):
            n_copied += tops[tree].n_exits if tops[tree].is_whole else MAX_COPIED + 1
        exits = plan.exits[tops[0].first_exit :][: n_copied if n_copied <= MAX_COPIED else 0]
        for tree in range(len(tops)):
            top, tree_starts = tops[tree], starts[tree * BLOCK :]
            _find_exits(plan, top, has_missing, scratch, sums, slices)
            number_exits(slices, top.n_exits)
            if len(exits):
                before, lanes = top.first_exit - tops[0].first_exit, lanes_in_kernel(width)
                for row in range(0, PAIRS, WORDS):
                    pairs = load(slices, row, WORDS)
                    store(tree_starts, row, ((pairs & 0xFFFF) + before) * lanes)
                    store(tree_starts, PAIRS + row, ((pairs >> 16) + before) * lanes)
            else:
                _reach_leaves(batch, top, keys, start, width, slices, tree_starts)
        add_vectors(values, width, exits, starts[: len(tops) * BLOCK], sums)


@kernel
def write_leaves(
    batch: BitmaskBatch, stage: int, thread: int, block: int, start: int, has_missing: bool
) -> None:
    plan, scratch = batch.plan, _thread_scratch(batch, thread)
    keys, _, sums = _block_scratch(batch, scratch[2], block)
    slices, chosen = stack(np.int32, PAIRS), stack(np.int32, BLOCK)
    count, n_trees = min(BLOCK, batch.stop_row - start), batch.stop_tree - batch.first_tree
    for number in range(plan.stages[stage].first_tree, plan.stages[stage + 1].first_tree):
        top = plan.tops[number]
        if batch.first_tree <= top.tree < batch.stop_tree:
            _find_exits(plan, top, has_missing, scratch, sums, slices)
            number_exits(slices, top.n_exits)
            _reach_leaves(batch, top, keys, start, 1, slices, chosen)
            leaves = batch.leaves[start * n_trees + top.tree - batch.first_tree :]
            for row in range(count):
                leaves[row * n_trees] = chosen[row]


@inline
def _stages_of(batch: BitmaskBatch) -> tuple[int, int]:
    """The first stage that has any of the batch's trees, and the one after the last."""
    stages, first, stop = batch.plan.stages, 0, 1
    for stage in range(1, len(stages) - 1):
        first += stages[stage].first_tree <= batch.first_tree
        stop += stages[stage].first_tree < batch.stop_tree
    return first, stop


@kernel
def predict_blocks(batch: BitmaskBatch, task: int, thread: int) -> None:
    plan, first = batch.plan, batch.first_row + task * batch.n_blocks * BLOCK
    masks, boundaries, rest = _thread_scratch(batch, thread)
    for table in (masks, boundaries):
        store(table, ALL_ROWS * WORDS, splat(-1, np.int32, WORDS))
        store(table, NO_ROWS * WORDS, splat(0, np.int32, WORDS))
    n_outputs, width = plan.n_outputs, plan.compact.trees.width
    first_stage, stop_stage = _stages_of(batch)
    by_row = n_outputs if len(batch.starts) > n_outputs else 0
    has_missing = stack(np.uint8, MAX_TASK_BLOCKS)
    for stage in range(first_stage, stop_stage):
        for block in range(min(batch.n_blocks, (batch.stop_row - first + BLOCK - 1) // BLOCK)):
            start = first + block * BLOCK
            count = min(BLOCK, batch.stop_row - start)
            keys, short_keys, sums = _block_scratch(batch, rest, block)
            if stage == first_stage and len(batch.rows.bounds):
                lists, flag = _as_lists(short_keys), has_missing[block:]
                given = batch.rows, plan.is_categorical, start, count, keys, lists, flag
                call(batch.readers.read_entries, given)
            elif stage == first_stage:
                has_missing[block] = read_columns(
                    batch.rows,
                    batch.readers,
                    plan.is_categorical,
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
            call(batch.visit, (batch, stage, thread, block, start, has_missing[block]))
            if stage == stop_stage - 1 and len(batch.raw):
                raw = batch.raw[start * n_outputs :]
                finish_sums(sums, plan.divisor, count, n_outputs, width, raw)

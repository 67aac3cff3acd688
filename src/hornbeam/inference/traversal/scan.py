"""The scan: a row meets every split of many small trees at once, with a tree in each byte lane.

A row's *state* in a tree is the leaf that it would reach by going left from where it is. A split
changes the state only if the row has that split's state and goes right. So the splits may be taken
in any order in which parents come first, and the last state is the row's leaf. Of a tree with
more leaves than a byte can number, only the top is scanned, and rows walk on from its *exits*.

Splits compare bytes. An *operand* is a key's rank among up to 255 of its feature's thresholds, with
missing values either lowest or highest. A *page* is as many operands as one permute can read, and a
*slot* has for each lane one split on the slot's page, or none. `scan_layout` makes the slots.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.inference.traversal.compact_nodes import CompactTrees, add_trees_of_row, finish_walks
from hornbeam.jit import (
    Array,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    Task,
    call,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, PERMUTES_BYTES, lookup
from hornbeam.jit.simd import count_true, load, splat, store, where

GROUP, PAGE = 64 if HAS_WIDE_REGISTERS else 32, 64 if PERMUTES_BYTES else 16
"""How many trees are scanned together, and how many operands a page has."""
OPERAND, THRESHOLD, STATE, RIGHT_STATE, SLOT_SIZE = range(0, 5 * GROUP, GROUP)
"""Where each of a slot's vectors starts."""
MAX_LEAVES, MAX_OPERANDS = 256, 1024
LOWEST_RANK, HIGHEST_RANK = -128, 127
"""Ranks are signed, since AVX2 cannot compare unsigned bytes."""
SECOND_LEVEL, THIRD_LEVEL, SEARCH_SIZE = 8, 40, 296
"""A search compares a key with 4 thresholds, then with 8 of 32, and then with 8 of all 256."""
SEARCH = record(place=np.int32, missing_low=np.int32, missing_high=np.int32)
"""A feature, and the two operands that its rank is written to."""
_RANK_BYTES, _FOUR_GROUPS = 2**14, 4 * GROUP
Int8s = Annotated[Array, np.int8]


class Scan(Struct):
    searches: Annotated[Array, SEARCH]
    edges: Int64s
    """For each search, its three levels."""
    row_size: int
    """The bytes between two rows' operands."""
    slots: Int8s
    pages: Int32s
    """For each slot, its page's first operand."""
    first_slots: Int64s
    """For each group, and then the number of slots."""
    first_exits: Int64s
    """For each tree."""
    exits: Int32s
    """For each tree and state, a reference."""
    values: Float64s
    """Those of the exits, if they are all leaves."""
    walk_on: Task
    """`walk_from_exits` if they are not, and otherwise None."""
    compact: CompactTrees
    n_outputs: int


@inline
def _write_ranks(scan: Scan, keys: Int64s, n_places: int, count: int, ranks: Int8s) -> None:
    for number in range(len(scan.searches)):
        search, edges = scan.searches[number], scan.edges[number * SEARCH_SIZE :]
        place, missing_low, missing_high = search.place, search.missing_low, search.missing_high
        for row in range(count):
            key, row_ranks = keys[row * n_places + place], ranks[row * scan.row_size :]
            rank = 8 * count_true(load(edges, 0, 4) < key)
            rank = 8 * (rank + count_true(load(edges, SECOND_LEVEL + rank, 8) < key))
            rank += count_true(load(edges, THIRD_LEVEL + rank, 8) < key) + LOWEST_RANK
            row_ranks[missing_low] = rank
            row_ranks[missing_high] = where(key == MISSING, HIGHEST_RANK, rank)


@inline
def _after(slot: Any, page: Int8s, states: Any) -> Any:
    operands, thresholds, own_states, right_states = slot
    goes_right = lookup(page, PAGE, operands) > thresholds
    return where(goes_right & (states == own_states), right_states, states)


@inline
def _find_leaves(scan: Scan, group: int, ranks: Int8s, leaves: Int8s, are_four: bool) -> None:
    """Four rows share each load of a slot, and none of them waits for another's state."""
    first = second = third = fourth = splat(0, np.int8, GROUP)
    slots, pages, size = scan.slots, scan.pages, scan.row_size
    for number in range(scan.first_slots[group], scan.first_slots[group + 1]):
        at, page = number * SLOT_SIZE, ranks[pages[number] :]
        slot = (
            load(slots, at + OPERAND, GROUP),
            load(slots, at + THRESHOLD, GROUP),
            load(slots, at + STATE, GROUP),
            load(slots, at + RIGHT_STATE, GROUP),
        )
        first = _after(slot, page, first)
        if are_four:
            second = _after(slot, page[size:], second)
            third = _after(slot, page[2 * size :], third)
            fourth = _after(slot, page[3 * size :], fourth)
    store(leaves, 0, first)
    store(leaves, GROUP, second)
    store(leaves, 2 * GROUP, third)
    store(leaves, 3 * GROUP, fourth)


@inline
def _add_scalars(scan: Scan, firsts: Int64s, leaves: Int8s, sums: Float64s, are_four: bool) -> None:
    """For one output. Of four rows, the last ones may be lacking."""
    last = len(sums) - 1
    first, second, third, fourth = sums[0], sums[min(1, last)], sums[min(2, last)], sums[last]
    for lane in range(len(firsts)):
        values = scan.values[firsts[lane] :]
        first += values[leaves[lane] & 255]
        if are_four:
            second += values[leaves[GROUP + lane] & 255]
            third += values[leaves[2 * GROUP + lane] & 255]
            fourth += values[leaves[3 * GROUP + lane] & 255]
    if are_four:  # In this order, a row's sum replaces that of a lacking row.
        sums[last] = fourth
        sums[min(2, last)] = third
        sums[min(1, last)] = second
    sums[0] = first


@inline
def _add_to_outputs(scan: Scan, first: int, leaves: Int8s, n_rows: int, sums: Float64s) -> None:
    outputs, width, n_outputs = scan.compact.trees.outputs, scan.compact.trees.width, scan.n_outputs
    for lane in range(min(GROUP, len(outputs) - first)):
        values, output = (
            scan.values[scan.first_exits[first + lane] * width :],
            outputs[first + lane],
        )
        for row in range(n_rows):
            leaf, row_sums = leaves[row * GROUP + lane] & 255, sums[row * n_outputs + output :]
            if width == 1:
                row_sums[0] += values[leaf]
            else:
                for at in range(width):
                    row_sums[at] += values[leaf * width + at]


@kernel
def walk_from_exits(scan: Scan, first: int, states: Int8s, keys: Int64s, sums: Float64s) -> None:
    """For one row, and the group that starts at tree `first`."""
    refs = stack(np.int32, GROUP)[: len(states)]
    for lane in range(len(states)):
        refs[lane] = scan.exits[scan.first_exits[first + lane] + (states[lane] & 255)]
    finish_walks(scan.compact, refs, keys, 1, 0)
    add_trees_of_row(scan.compact.trees, first, refs, sums[: scan.n_outputs])


@kernel
def scan_rows(scan: Scan, keys: Int64s, n_places: int, n_rows: int, sums: Float64s) -> None:
    """Add each row's leaves to its sums. `keys` is rows × places."""
    ranks, leaves = stack(np.int8, _RANK_BYTES), stack(np.int8, _FOUR_GROUPS)
    block, n_trees = _RANK_BYTES // scan.row_size & -4, len(scan.first_exits)
    for start in range(0, n_rows, block):
        count = min(block, n_rows - start)
        _write_ranks(scan, keys[start * n_places :], n_places, count, ranks)
        # A lacking row has any ranks, which still lead to a leaf.
        for group in range(len(scan.first_slots) - 1):
            firsts = scan.first_exits[group * GROUP : min((group + 1) * GROUP, n_trees)]
            for row in range(0, count, 4):
                n_together, row_sums = min(4, count - row), sums[(start + row) * scan.n_outputs :]
                if n_together > 1:
                    _find_leaves(scan, group, ranks[row * scan.row_size :], leaves, True)
                else:
                    _find_leaves(scan, group, ranks[row * scan.row_size :], leaves, False)
                if not len(scan.values):
                    for at in range(n_together):
                        states = leaves[at * GROUP :][: len(firsts)]
                        row_keys = keys[(start + row + at) * n_places :]
                        outputs = row_sums[at * scan.n_outputs :]
                        call(scan.walk_on, (scan, group * GROUP, states, row_keys, outputs))
                elif scan.n_outputs > 1:
                    _add_to_outputs(scan, group * GROUP, leaves, n_together, row_sums)
                elif n_together > 1:
                    _add_scalars(scan, firsts, leaves, row_sums[:n_together], True)
                else:
                    _add_scalars(scan, firsts, leaves, row_sums[:1], False)

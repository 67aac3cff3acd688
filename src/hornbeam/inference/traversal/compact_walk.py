"""Walk blocks of rows down a model's compact nodes: the engine for few rows or few trees.

If a row meets few of the features that the trees use, each step reads the table directly.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.deriving import narrowed
from hornbeam.core.features import FLOAT32, FLOAT64, INT64, KEYS
from hornbeam.core.keys import key_of_float
from hornbeam.inference.traversal.compact_nodes import (
    WALKER_CAPACITY,
    CompactTrees,
    add_reached,
    drop_arrivals,
    finish_walks,
    start_at_root,
    start_walkers,
    step,
)
from hornbeam.inference.traversal.plain_walk import MAX_BLOCK, InputRows, Walk, read_block
from hornbeam.jit import (
    Int32s,
    Struct,
    Task,
    call,
    inline,
    kernel,
    prefetch,
    span_at,
    stack,
    variant,
)

_MIXED = -1


class CompactWalk(Struct):
    compact: CompactTrees
    """It numbers leaves if they are what is wanted."""
    walk: Walk
    walk_table: Task
    """Set if each step reads the table directly. Then `walk.keys` is empty."""


@inline
def _key_at(address: int, form: int) -> int:
    if form <= FLOAT64:  # One chain of tests would become a slower table of jumps.
        if form == FLOAT32:
            return key_of_float(np.float64(span_at(address, np.float32, 1)[0]))
        return key_of_float(span_at(address, np.float64, 1)[0])
    if form == KEYS:
        return span_at(address, np.int64, 1)[0]
    if form == INT64:
        return key_of_float(np.float64(span_at(address, np.int64, 1)[0]))
    return key_of_float(np.float64(span_at(address, np.uint8, 1)[0]))


def _table_walker(name: str, form: int) -> Any:
    """For features that all have this form and are ordered, or else for any."""
    is_mixed = form == _MIXED

    @variant(name)
    def walk_table(compact: CompactTrees, refs: Int32s, rows: InputRows, start: int) -> None:
        walkers, current = stack(np.int32, WALKER_CAPACITY), stack(np.int32, WALKER_CAPACITY)
        splits, count = compact.splits, start_walkers(refs, walkers, current)
        sources, addresses = rows.sources, stack(np.int64, MAX_BLOCK)
        while count:
            count = drop_arrivals(walkers, current, count)
            for position in range(count):
                source = sources[splits[current[position]].place]
                addresses[position] = source.address + (start + walkers[position]) * source.stride
                prefetch(span_at(addresses[position], np.uint8, 1), 0)
            for position in range(count):
                split = splits[current[position]]
                key = _key_at(addresses[position], sources[split.place].form if is_mixed else form)
                refs[walkers[position]] = current[position] = step(compact, split, key, is_mixed)

    return walk_table


_OF_ONE_FORM = {
    FLOAT32: _table_walker("singles", FLOAT32),
    FLOAT64: _table_walker("doubles", FLOAT64),
}
_OF_ANY_FORMS = _table_walker("mixed", _MIXED)


@kernel
def walk_entries(compact: CompactTrees, refs: Int32s, rows: InputRows, start: int) -> None:
    """Each step searches the entries of a sparse row."""
    walkers, current = stack(np.int32, WALKER_CAPACITY), stack(np.int32, WALKER_CAPACITY)
    count = start_walkers(refs, walkers, current)
    while count:
        count = drop_arrivals(walkers, current, count)
        for position in range(count):
            split = compact.splits[current[position]]
            bounds = rows.bounds[start + walkers[position] :]
            entry, size, key = bounds[0], bounds[1] - bounds[0], rows.absent_keys[split.place]
            while size > 1:
                entry = narrowed(rows.features, split.place, entry, size >> 1)
                size -= size >> 1
            if size and rows.features[entry] == split.place:
                key = rows.keys[entry]
            refs[walkers[position]] = current[position] = step(compact, split, key, True)


def table_walker(compact: CompactTrees, rows: InputRows) -> Any:
    if len(rows.bounds):
        return walk_entries
    forms = rows.sources["form"]
    is_alike = len(forms) and not compact.has_categories and (forms == forms[0]).all()
    return _OF_ONE_FORM.get(forms[0], _OF_ANY_FORMS) if is_alike else _OF_ANY_FORMS


@kernel
def walk_compact(job: CompactWalk, block: int, thread: int) -> None:
    compact, walk, trees = job.compact, job.walk, job.compact.trees
    start = walk.first_row + block * walk.block
    count = min(walk.block, walk.stop_row - start)
    keys, refs = walk.keys, stack(np.int32, MAX_BLOCK)[:count]
    if len(keys):
        keys = keys[thread * walk.block * trees.n_features :]
        read_block(walk.rows, start, count, keys)
    for tree in range(walk.first_tree, walk.first_tree + walk.n_trees):
        start_at_root(compact, tree, refs)
        if len(keys):
            finish_walks(compact, refs, keys, count, 1)
        else:
            call(job.walk_table, (compact, refs, walk.rows, start))
        if len(walk.raw):
            add_reached(compact, tree, refs, walk.n_outputs, walk.raw[start * walk.n_outputs :])
        for row in range(count if len(walk.leaves) else 0):
            walk.leaves[(start + row) * walk.n_trees + tree - walk.first_tree] = ~refs[row]

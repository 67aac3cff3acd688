"""Walk blocks of rows down a model's forks, with no plan: for few rows, or few trees.

Where rows meet few of the features that the trees use, each step reads the table itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.deriving import narrowed
from hornbeam.core.features import FLOAT32, KEYS, READABLE
from hornbeam.core.keys import key_of_float
from hornbeam.inference.traversal.compact_nodes import (
    WALKER_ROOM,
    Forks,
    add_reached,
    drop_arrivals,
    finish_walks,
    start_at_root,
    start_walkers,
    step,
)
from hornbeam.inference.traversal.walk import MAX_BLOCK, Rows, Walk, read_block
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

_FLOAT64, _INT64 = (READABLE.index(np.dtype(dtype)) for dtype in (np.float64, np.int64))
_MIXED = -1


class Paths(Struct):
    compact: Forks
    """It names leaves if they are what is wanted."""
    walk: Walk
    walk_table: Task
    """If each step is to read the table. Then the walk has no room for keys."""


@inline
def _key_at(address: int, form: int) -> int:
    if form <= _FLOAT64:  # One chain of tests would become a slower table of jumps.
        if form == FLOAT32:
            return key_of_float(np.float64(span_at(address, np.float32, 1)[0]))
        return key_of_float(span_at(address, np.float64, 1)[0])
    if form == KEYS:
        return span_at(address, np.int64, 1)[0]
    if form == _INT64:
        return key_of_float(np.float64(span_at(address, np.int64, 1)[0]))
    return key_of_float(np.float64(span_at(address, np.uint8, 1)[0]))


def _table_walker(name: str, form: int) -> Any:
    """For features that all have this form and are ordered, or else for any."""
    is_mixed = form == _MIXED

    @variant(name)
    def walk_table(compact: Forks, targets: Int32s, rows: Rows, start: int) -> None:
        walkers, places = stack(np.int32, WALKER_ROOM), stack(np.int32, WALKER_ROOM)
        forks, count = compact.forks, start_walkers(targets, walkers, places)
        sources, addresses = rows.sources, stack(np.int64, MAX_BLOCK)
        while count:
            count = drop_arrivals(walkers, places, count)
            for position in range(count):
                source = sources[forks[places[position]].place]
                addresses[position] = source.address + (start + walkers[position]) * source.stride
                prefetch(span_at(addresses[position], np.uint8, 1), 0)
            for position in range(count):
                fork = forks[places[position]]
                key = _key_at(addresses[position], sources[fork.place].form if is_mixed else form)
                targets[walkers[position]] = places[position] = step(compact, fork, key, is_mixed)

    return walk_table


_OF_ONE_FORM = {
    FLOAT32: _table_walker("singles", FLOAT32),
    _FLOAT64: _table_walker("doubles", _FLOAT64),
}
_OF_ANY_FORMS = _table_walker("mixed", _MIXED)


@kernel
def walk_entries(compact: Forks, targets: Int32s, rows: Rows, start: int) -> None:
    """Each step searches the entries of a sparse row."""
    walkers, places = stack(np.int32, WALKER_ROOM), stack(np.int32, WALKER_ROOM)
    count = start_walkers(targets, walkers, places)
    while count:
        count = drop_arrivals(walkers, places, count)
        for position in range(count):
            fork, bounds = compact.forks[places[position]], rows.bounds[start + walkers[position] :]
            entry, size, key = bounds[0], bounds[1] - bounds[0], rows.absent_keys[fork.place]
            while size > 1:
                entry = narrowed(rows.features, fork.place, entry, size >> 1)
                size -= size >> 1
            if size and rows.features[entry] == fork.place:
                key = rows.keys[entry]
            targets[walkers[position]] = places[position] = step(compact, fork, key, True)


def table_walker(compact: Forks, rows: Rows) -> Any:
    if len(rows.bounds):
        return walk_entries
    forms = rows.sources["form"]
    is_alike = len(forms) and not compact.has_categories and (forms == forms[0]).all()
    return _OF_ONE_FORM.get(forms[0], _OF_ANY_FORMS) if is_alike else _OF_ANY_FORMS


@kernel
def walk_paths(paths: Paths, block: int, member: int) -> None:
    compact, walk, trees = paths.compact, paths.walk, paths.compact.trees
    start = walk.first_row + block * walk.block
    count = min(walk.block, walk.stop_row - start)
    keys, targets = walk.keys, stack(np.int32, MAX_BLOCK)[:count]
    if len(keys):
        keys = keys[member * walk.block * trees.n_features :]
        read_block(walk.rows, start, count, keys)
    for tree in range(walk.first_tree, walk.first_tree + walk.n_trees):
        start_at_root(compact, tree, targets)
        if len(keys):
            finish_walks(compact, targets, keys, count, 1)
        else:
            call(paths.walk_table, (compact, targets, walk.rows, start))
        if len(walk.raw):
            add_reached(compact, tree, targets, walk.n_outputs, walk.raw[start * walk.n_outputs :])
        for row in range(count if len(walk.leaves) else 0):
            walk.leaves[(start + row) * walk.n_trees + tree - walk.first_tree] = ~targets[row]

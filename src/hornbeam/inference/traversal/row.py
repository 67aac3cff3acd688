"""Predict a few rows of an array in one call: their learned features, and then the trees."""

from __future__ import annotations

import numpy as np

from hornbeam.core.deriving import Recipe, cell_of, entry_of, narrowed, term_of
from hornbeam.core.keys import MISSING, float_of_key, key_of_float
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.compact_nodes import add_reached, finish_walks, start_at_root
from hornbeam.inference.traversal.level_order import (
    LADDER_TREES,
    PROBES,
    Ladders,
    descend_ladder,
    write_probes,
)
from hornbeam.jit import (
    Bytes,
    Float64s,
    Int64s,
    Struct,
    copy,
    inline,
    kernel,
    span_at,
    stack,
)
from hornbeam.jit.quick_calls import array_fields

MOST_ROW_FEATURES = 4096
_MOST_PROBES = 1 + PROBES * MOST_ROW_FEATURES


class FewRows(Struct):
    """Keys have *places*: first those that the trees use, then those only read by others."""

    ladders: Ladders
    """Without rungs if the trees are too deep for them."""
    n_columns: int
    n_places: int
    single_dtype: int
    double_dtype: int
    columns: Int64s
    column_places: Int64s
    are_levels: Bytes
    recipe: Recipe
    base: Float64s
    divisor: float


@kernel
def _derive(job: Recipe, keys: Int64s) -> None:
    for number in range(len(job.lookups)):
        own = job.lookups[number]
        cell = cell_of(own, keys[own.first], keys[max(own.second, 0)])
        found, size = 0, len(own.cells)
        while size > 1:
            found = narrowed(own.cells, cell, found, size >> 1)
            size -= size >> 1
        found = entry_of(own.cells, cell, found)
        for lookup in range(len(own.places)):
            value = own.values[found * len(own.places) + lookup]
            keys[own.places[lookup]] = key_of_float(np.float64(value))
    first = 0
    for linear in range(len(job.term_ends)):
        total = 0.0
        for position in range(first, job.term_ends[linear]):
            term = job.terms[position]
            key = keys[term.feature]
            value = np.nan if key == MISSING else float_of_key(key)
            total += term_of(value, term.low, term.high, term.centre, term.weight)
        keys[job.linear_places[linear]] = key_of_float(np.float64(np.float32(total)))
        first = job.term_ends[linear]


@inline
def _add_each_tree(job: FewRows, keys: Int64s, raw: Float64s) -> None:
    """One row goes down many trees at once."""
    compact, probes = job.ladders.compact, stack(np.int64, _MOST_PROBES)
    trees, n_trees, targets = compact.trees, len(compact.starts), stack(np.int32, LADDER_TREES)
    write_probes(keys[: trees.n_features], probes)
    for first in range(0, n_trees, LADDER_TREES):
        count = min(LADDER_TREES, n_trees - first)
        if len(job.ladders.rungs):
            descend_ladder(job.ladders, first, probes, targets[:count])
        else:
            copy(compact.starts[first : first + count], targets)
            finish_walks(compact, targets[:count], keys, 1, 0)
        if len(job.base) == 1:
            total = raw[0]
            for tree in range(count):
                total += trees.values[~targets[tree]]
            raw[0] = total
            continue
        for tree in range(count):
            for output in range(trees.width):
                raw[trees.outputs[first + tree] + output] += trees.values[
                    ~targets[tree] * trees.width + output
                ]


@kernel
def predict_rows(job: FewRows, table_id: int, raw_id: int) -> bool:
    """False unless the array is rows of floats. A category is the number of its level."""
    first_cell, shape, strides, dtype = array_fields(table_id)
    if len(shape) != 2 or shape[0] == 0 or shape[1] != job.n_columns:
        return False
    if dtype != job.single_dtype and dtype != job.double_dtype:
        return False
    keys, targets = stack(np.int64, MOST_ROW_FEATURES), stack(np.int32, BLOCK)
    compact, n_places, n_outputs = job.ladders.compact, job.n_places, len(job.base)
    raw = span_at(array_fields(raw_id)[0], np.float64, shape[0] * n_outputs)
    block = min(BLOCK, MOST_ROW_FEATURES // max(n_places, 1))
    for start in range(0, shape[0], block):
        count, sums = min(block, shape[0] - start), raw[start * n_outputs :]
        are_together = count > len(compact.starts)
        for row in range(count):
            own, first = keys[row * n_places :], first_cell + (start + row) * strides[0]
            for number in range(len(job.columns)):
                address = first + job.columns[number] * strides[1]
                if dtype == job.single_dtype:
                    value = np.float64(span_at(address, np.float32, 1)[0])
                else:
                    value = span_at(address, np.float64, 1)[0]
                is_level = job.are_levels[number] and value == value
                own[job.column_places[number]] = int(value) if is_level else key_of_float(value)
            if n_places > len(job.columns):
                _derive(job.recipe, own)
            for output in range(n_outputs):
                sums[row * n_outputs + output] = job.base[output]
            if not are_together:
                _add_each_tree(job, own, sums[row * n_outputs :])
        for tree in range(len(compact.starts) if are_together else 0):
            start_at_root(compact, tree, targets[:count])
            finish_walks(compact, targets[:count], keys, 1, n_places)
            add_reached(compact, tree, targets[:count], n_outputs, sums)
    for at in range(len(raw)):
        raw[at] /= job.divisor
    return True

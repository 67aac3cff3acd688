"""Predict one row: its learned features, and then all the trees a step at a time."""

from __future__ import annotations

import numpy as np

from hornbeam.backends.cpu.forks import finish_walks
from hornbeam.backends.cpu.ladders import (
    LADDER_TREES,
    PROBES,
    Ladders,
    descend_ladder,
    write_probes,
)
from hornbeam.core.deriving import Recipe, cell_of, entry_of, narrowed, term_of
from hornbeam.core.keys import MISSING, float_of_key, key_of_float
from hornbeam.jit import (
    Bytes,
    Float64s,
    Int64s,
    Struct,
    copy,
    kernel,
    span_at,
    stack,
)
from hornbeam.jit.quick_calls import array_fields

MOST_ROW_FEATURES = 4096
_MOST_PROBES = 1 + PROBES * MOST_ROW_FEATURES


class OneRow(Struct):
    """Keys have *places*: first those that the trees use, then those only read by others."""

    ladders: Ladders
    """Without rungs if the trees are too deep for them."""
    n_columns: int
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


@kernel
def predict_row(job: OneRow, row_id: int, raw_id: int) -> bool:
    """False unless the array is one row of floats. A category is the number of its level."""
    first_cell, shape, strides, dtype = array_fields(row_id)
    if len(shape) != 2 or shape[0] != 1 or shape[1] != job.n_columns:
        return False
    if dtype != job.single_dtype and dtype != job.double_dtype:
        return False
    keys, targets = stack(np.int64, MOST_ROW_FEATURES), stack(np.int32, LADDER_TREES)
    for number in range(len(job.columns)):
        address = first_cell + job.columns[number] * strides[1]
        if dtype == job.single_dtype:
            value = np.float64(span_at(address, np.float32, 1)[0])
        else:
            value = span_at(address, np.float64, 1)[0]
        is_level = job.are_levels[number] and value == value
        keys[job.column_places[number]] = int(value) if is_level else key_of_float(value)
    _derive(job.recipe, keys)

    compact, probes = job.ladders.compact, stack(np.int64, _MOST_PROBES)
    trees, n_trees = compact.trees, len(compact.starts)
    write_probes(keys[: trees.n_features], probes)
    raw = span_at(array_fields(raw_id)[0], np.float64, len(job.base))
    for output in range(len(raw)):
        raw[output] = job.base[output]
    for first in range(0, n_trees, LADDER_TREES):
        count = min(LADDER_TREES, n_trees - first)
        if len(job.ladders.rungs):
            descend_ladder(job.ladders, first, probes, targets[:count])
        else:
            copy(compact.starts[first : first + count], targets)
            finish_walks(compact, targets[:count], keys, 1, 0)
        if len(raw) == 1:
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
    for output in range(len(raw)):
        raw[output] /= job.divisor
    return True

"""Predict a few rows of an array in one call: their learned features, and then the trees."""

from __future__ import annotations

import numpy as np

from hornbeam.core.deriving import (
    Recipe,
    code_of_category,
    code_of_number,
    entry_of,
    narrowed,
    result_of,
    term_of,
)
from hornbeam.core.keys import MISSING, float_of_key, key_of_float
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.compact_nodes import add_reached, finish_walks, start_at_root
from hornbeam.inference.traversal.level_order import (
    GROUP_TREES,
    OPERANDS,
    LevelOrder,
    descend_group,
    write_operands,
)
from hornbeam.jit import Bytes, Float64s, Int64s, Struct, copy, inline, kernel, span_at, stack
from hornbeam.jit.quick_calls import array_fields

MAX_ROW_FEATURES = 4096
_MAX_OPERANDS = 1 + OPERANDS * MAX_ROW_FEATURES


class FewRows(Struct):
    """The arguments of `predict_rows`. The keys that the trees use come before other inputs."""

    level_order: LevelOrder
    """It has no nodes if the trees are too deep."""
    n_columns: int
    n_places: int
    single_dtype: int
    double_dtype: int
    columns: Int64s
    column_places: Int64s
    is_categorical: Bytes
    recipe: Recipe
    base: Float64s
    divisor: float


@inline
def _float_or_nan(key: int) -> float:
    return np.nan if key == MISSING else float_of_key(key)


@kernel
def _derive(job: Recipe, keys: Int64s) -> None:
    for number in range(len(job.lookups)):
        group, cell = job.lookups[number], 0
        for position in range(len(group.axes)):
            axis = group.axes[position]
            edges, key = group.edges[axis.first_edge :][: axis.n_edges], keys[axis.place]
            code = code_of_number(edges, key) if len(edges) else code_of_category(key)
            cell = cell * axis.n_codes + code
        found, size = 0, len(group.cells)
        while size > 1:
            found = narrowed(group.cells, cell, found, size >> 1)
            size -= size >> 1
        found = entry_of(group.cells, cell, found)
        for lookup in range(len(group.places)):
            value = group.values[found * len(group.places) + lookup]
            keys[group.places[lookup]] = key_of_float(np.float64(value))
    for number in range(len(job.formulas)):  # None of them is of dates.
        formula = job.formulas[number]
        pair = _float_or_nan(keys[formula.first]), _float_or_nan(keys[formula.second])
        divisors = formula.first_divisor, formula.second_divisor
        result = result_of(formula.operation, pair[0], pair[1], divisors)
        keys[formula.place] = key_of_float(np.float64(np.float32(result)))
    first = 0
    for linear in range(len(job.term_ends)):
        total = 0.0
        for position in range(first, job.term_ends[linear]):
            term = job.terms[position]
            value = _float_or_nan(keys[term.feature])
            total += term_of(value, term.low, term.high, term.centre, term.weight)
        keys[job.linear_places[linear]] = key_of_float(np.float64(np.float32(total)))
        first = job.term_ends[linear]


@inline
def _add_each_tree(job: FewRows, keys: Int64s, raw: Float64s) -> None:
    """One row goes down many trees at once."""
    compact, operands = job.level_order.compact, stack(np.int64, _MAX_OPERANDS)
    trees, n_trees, refs = compact.trees, len(compact.starts), stack(np.int32, GROUP_TREES)
    write_operands(keys[: trees.n_features], operands)
    for first in range(0, n_trees, GROUP_TREES):
        count = min(GROUP_TREES, n_trees - first)
        if len(job.level_order.nodes):
            descend_group(job.level_order, first, operands, refs[:count])
        else:
            copy(compact.starts[first : first + count], refs)
            finish_walks(compact, refs[:count], keys, 1, 0)
        if len(job.base) == 1:
            total = raw[0]
            for tree in range(count):
                total += trees.values[~refs[tree]]
            raw[0] = total
            continue
        for tree in range(count):
            for output in range(trees.width):
                raw[trees.outputs[first + tree] + output] += trees.values[
                    ~refs[tree] * trees.width + output
                ]


@kernel
def predict_rows(job: FewRows, table_id: int, raw_id: int) -> bool:
    """Return False unless the array is rows of floats. A category is given as its position."""
    first_cell, shape, strides, dtype = array_fields(table_id)
    if len(shape) != 2 or shape[0] == 0 or shape[1] != job.n_columns:
        return False
    if dtype != job.single_dtype and dtype != job.double_dtype:
        return False
    keys, refs = stack(np.int64, MAX_ROW_FEATURES), stack(np.int32, BLOCK)
    compact, n_places, n_outputs = job.level_order.compact, job.n_places, len(job.base)
    raw = span_at(array_fields(raw_id)[0], np.float64, shape[0] * n_outputs)
    block = min(BLOCK, MAX_ROW_FEATURES // max(n_places, 1))
    for start in range(0, shape[0], block):
        count, sums = min(block, shape[0] - start), raw[start * n_outputs :]
        are_together = count > len(compact.starts)
        for row in range(count):
            row_keys, first = keys[row * n_places :], first_cell + (start + row) * strides[0]
            for number in range(len(job.columns)):
                address = first + job.columns[number] * strides[1]
                if dtype == job.single_dtype:
                    value = np.float64(span_at(address, np.float32, 1)[0])
                else:
                    value = span_at(address, np.float64, 1)[0]
                is_category = job.is_categorical[number] and value == value
                row_keys[job.column_places[number]] = (
                    int(value) if is_category else key_of_float(value)
                )
            if n_places > len(job.columns):
                _derive(job.recipe, row_keys)
            for output in range(n_outputs):
                sums[row * n_outputs + output] = job.base[output]
            if not are_together:
                _add_each_tree(job, row_keys, sums[row * n_outputs :])
        for tree in range(len(compact.starts) if are_together else 0):
            start_at_root(compact, tree, refs[:count])
            finish_walks(compact, refs[:count], keys, 1, n_places)
            add_reached(compact, tree, refs[:count], n_outputs, sums)
    for at in range(len(raw)):
        raw[at] /= job.divisor
    return True

"""Predict a few rows of an array in one call: their learned features, and then the trees."""

from __future__ import annotations

import numpy as np

from hornbeam.core.deriving import (
    SUM_OF_DATES,
    Recipe,
    code_of_category,
    code_of_number,
    entry_of,
    narrowed,
    number_of_date,
    result_of,
    term_of,
)
from hornbeam.core.keys import MISSING, float_of_key, key_of_float
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.jit import (
    Bytes,
    Context,
    Float64s,
    Int64s,
    Struct,
    Task,
    call,
    inline,
    kernel,
    span_at,
    stack,
)
from hornbeam.jit.quick_calls import array_fields

MAX_ROW_FEATURES = 4096


class FewRows(Struct):
    """The arguments of `predict_rows`. The keys that the trees use come before other inputs."""

    layout: Context
    add_trees: Task
    """`scan_rows` or `walk_rows`, whichever takes the layout."""
    n_cells: int
    n_places: int
    single_dtype: int
    double_dtype: int
    cells: Int64s
    """Those of a row that are read."""
    cell_places: Int64s
    holds_floats: Bytes
    derive: Task
    """`derive_row`, or None if there is nothing to derive."""
    recipe: Recipe
    base: Float64s
    has_offset: bool
    divisor: float


@inline
def _float_or_nan(key: int) -> float:
    return np.nan if key == MISSING else float_of_key(key)


@kernel
def derive_row(job: Recipe, keys: Int64s) -> None:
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
    for number in range(len(job.formulas)):
        formula = job.formulas[number]
        pair = _float_or_nan(keys[formula.first]), _float_or_nan(keys[formula.second])
        if formula.operation == SUM_OF_DATES:
            pair = number_of_date(keys[formula.first]), number_of_date(keys[formula.second])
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
def _read_keys(job: FewRows, first: int, stride: int, is_single: bool, keys: Int64s) -> None:
    cells, places, holds_floats = job.cells, job.cell_places, job.holds_floats
    for number in range(len(cells)):
        address = first + cells[number] * stride
        if is_single:
            key = key_of_float(np.float64(span_at(address, np.float32, 1)[0]))
        elif holds_floats[number]:
            key = key_of_float(span_at(address, np.float64, 1)[0])
        else:
            key = span_at(address, np.int64, 1)[0]
        keys[places[number]] = key


@kernel
def predict_rows(job: FewRows, table_id: int, raw_id: int) -> bool:
    """Return False unless the array is rows of floats. `records` describes a row's cells."""
    first_cell, shape, strides, dtype = array_fields(table_id)
    if len(shape) != 2 or shape[0] == 0 or shape[1] != job.n_cells:
        return False
    if dtype != job.single_dtype and dtype != job.double_dtype:
        return False
    keys, n_places, n_outputs = stack(np.int64, MAX_ROW_FEATURES), job.n_places, len(job.base)
    raw = span_at(array_fields(raw_id)[0], np.float64, shape[0] * n_outputs)
    block = min(BLOCK, MAX_ROW_FEATURES // max(n_places, 1))
    block = block & -4 if block > 4 else block  # The scan takes four rows at a time.
    for start in range(0, shape[0], block):
        count, sums = min(block, shape[0] - start), raw[start * n_outputs :]
        for row in range(count):
            row_keys, first = keys[row * n_places :], first_cell + (start + row) * strides[0]
            _read_keys(job, first, strides[1], dtype == job.single_dtype, row_keys)
            if n_places > len(job.cells):
                call(job.derive, (job.recipe, row_keys))
            for output in range(n_outputs):
                sums[row * n_outputs + output] = job.base[output]
            if job.has_offset:
                sums[row] += span_at(first + (shape[1] - 1) * strides[1], np.float64, 1)[0]
        call(job.add_trees, (job.layout, keys, n_places, count, sums))
    for at in range(len(raw) if job.divisor != 1 else 0):
        raw[at] /= job.divisor
    return True

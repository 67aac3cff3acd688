"""Compute the compiled learned features for many rows, a block at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.deriving import (
    SUM_OF_DATES,
    Cells,
    Recipe,
    code_of_category,
    code_of_number,
    entry_of,
    narrowed,
    number_of_date,
    result_of,
    term_of,
)
from hornbeam.core.features import (
    FLOAT32,
    FLOAT64,
    DenseFeatures,
    Features,
    Source,
    Sources,
    dense_rows,
    pieces_of,
    read_keys,
)
from hornbeam.core.keys import MISSING, float_of_key, key_of_float
from hornbeam.core.threads import thread_count
from hornbeam.jit import Array, Float32s, Float64s, Int64s, Struct, inline, kernel, span_at, stack
from hornbeam.jit.system import address_of
from hornbeam.jit.team import run_tasks, team_of

_BLOCK, _ROWS_PER_CALL, _VALUES_PER_THREAD = 256, 2**16, 2**17


class _Job(Struct):
    recipe: Recipe
    sources: Sources
    n_keyed: int
    first_row: int
    stop_row: int
    scratch: Float64s
    """Threads × places × the rows of a block. Categories and dates have their keys there."""
    n_places: int
    values: Float32s
    """Learned features × `stride`, starting at the first row."""
    stride: int


def learned_values(recipe: Recipe, read: Features, n_keyed: int, n_jobs: int | None) -> Array:
    """Learned features × rows. Their places follow those `read`, whose first `n_keyed` are keys."""
    n_learned = len(recipe.term_ends) + len(recipe.formulas)
    n_learned += sum(len(group.places) for group in recipe.lookups)
    values, n_places = np.empty((n_learned, read.n_rows), np.float32), read.n_features + n_learned
    worth = read.n_rows * (n_places + len(recipe.terms) / 2) / _VALUES_PER_THREAD
    with team_of(thread_count(n_jobs, worth)) as team:
        scratch = np.empty(team.size * n_places * _BLOCK)
        for span, piece in pieces_of(read) if n_learned else ():
            for start in range(0, piece.n_rows, _ROWS_PER_CALL):
                dense, first, count = piece, start, min(_ROWS_PER_CALL, piece.n_rows - start)
                if not isinstance(dense, DenseFeatures):
                    dense, first = dense_rows(piece, np.arange(start, start + count)), 0
                job = _Job(
                    recipe=recipe,
                    sources=dense.sources,
                    n_keyed=n_keyed,
                    first_row=first,
                    stop_row=first + count,
                    scratch=scratch,
                    n_places=n_places,
                    values=values.ravel()[span.start + start :],
                    stride=read.n_rows,
                )
                run_tasks(team, _derive_block, job, -(-count // _BLOCK))
    return values


@inline
def _as_keys(scratch: Float64s) -> Int64s:
    return span_at(address_of(scratch), np.int64, len(scratch))


@inline
def _read_floats(source: Source, dtype: Any, start: int, values: Float64s) -> None:
    first, stride = source.address + start * source.stride, source.stride
    for row in range(len(values)):
        values[row] = span_at(first + row * stride, dtype, 1)[0]


@kernel
def _read(source: Source, is_keyed: bool, start: int, values: Float64s) -> None:
    if source.form == FLOAT32:
        _read_floats(source, np.float32, start, values)
    elif source.form == FLOAT64:
        _read_floats(source, np.float64, start, values)
    else:
        rows, keys = stack(np.int64, _BLOCK)[: len(values)], _as_keys(values)
        for row in range(len(rows)):
            rows[row] = start + row
        read_keys(source, rows, keys)
        for row in range(0 if is_keyed else len(rows)):
            values[row] = np.nan if keys[row] == MISSING else float_of_key(keys[row])


@kernel
def _look_up(lookups: Cells, count: int, scratch: Float64s) -> None:
    """In a binary search, the rows take each step together, so that loads overlap."""
    keys, cells, found = _as_keys(scratch), stack(np.int64, _BLOCK), stack(np.int64, _BLOCK)
    size, n_lookups = len(lookups.cells), len(lookups.places)
    for row in range(count):
        cells[row], found[row] = 0, 0
    for number in range(len(lookups.axes)):
        axis = lookups.axes[number]
        first, n_codes = axis.place * _BLOCK, axis.n_codes
        edges = lookups.edges[axis.first_edge :][: axis.n_edges]
        for row in range(count if len(edges) else 0):
            code = code_of_number(edges, key_of_float(scratch[first + row]))
            cells[row] = cells[row] * n_codes + code
        for row in range(0 if len(edges) else count):
            cells[row] = cells[row] * n_codes + code_of_category(keys[first + row])
    while size > 1:
        for row in range(count):
            found[row] = narrowed(lookups.cells, cells[row], found[row], size >> 1)
        size -= size >> 1
    for row in range(count):
        found[row] = entry_of(lookups.cells, cells[row], found[row]) * n_lookups
    for lookup in range(n_lookups):
        values = scratch[lookups.places[lookup] * _BLOCK :]
        for row in range(count):
            values[row] = lookups.values[found[row] + lookup]


@kernel
def _apply_formulas(recipe: Recipe, count: int, scratch: Float64s) -> None:
    keys = _as_keys(scratch)
    for number in range(len(recipe.formulas)):
        formula = recipe.formulas[number]
        operation, divisors = formula.operation, (formula.first_divisor, formula.second_divisor)
        first, second = formula.first * _BLOCK, formula.second * _BLOCK
        results = scratch[formula.place * _BLOCK :]
        for row in range(count if operation == SUM_OF_DATES else 0):
            dates = number_of_date(keys[first + row]), number_of_date(keys[second + row])
            results[row] = result_of(operation, dates[0], dates[1], divisors)
        for row in range(0 if operation == SUM_OF_DATES else count):
            results[row] = result_of(
                operation, scratch[first + row], scratch[second + row], divisors
            )


@kernel
def _derive_block(job: _Job, block: int, member: int) -> None:
    recipe, scratch, n_read = (
        job.recipe,
        job.scratch[member * job.n_places * _BLOCK :],
        len(job.sources),
    )
    start = job.first_row + block * _BLOCK
    count, first = min(_BLOCK, job.stop_row - start), 0
    for place in range(n_read):
        _read(job.sources[place], place < job.n_keyed, start, scratch[place * _BLOCK :][:count])
    for number in range(len(recipe.lookups)):
        _look_up(recipe.lookups[number], count, scratch)
    _apply_formulas(recipe, count, scratch)
    for linear in range(len(recipe.term_ends)):
        sums = scratch[recipe.linear_places[linear] * _BLOCK :]
        for row in range(count):
            sums[row] = 0.0
        for position in range(first, recipe.term_ends[linear]):
            term = recipe.terms[position]
            low, high, centre, weight = term.low, term.high, term.centre, term.weight
            inputs = scratch[term.feature * _BLOCK :]
            for row in range(count):
                sums[row] += term_of(inputs[row], low, high, centre, weight)
        first = recipe.term_ends[linear]
    for place in range(n_read, job.n_places):
        values = job.values[(place - n_read) * job.stride + block * _BLOCK :]
        for row in range(count):
            values[row] = scratch[place * _BLOCK + row]

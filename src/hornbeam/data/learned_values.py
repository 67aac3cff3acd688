"""Compute the compiled learned features for many rows, a block at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.deriving import Cells, Recipe, cell_of, entry_of, narrowed, term_of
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
from hornbeam.core.keys import MISSING, float_of_key
from hornbeam.core.threads import thread_count
from hornbeam.jit import Array, Float32s, Float64s, Int64s, Struct, inline, kernel, span_at, stack
from hornbeam.jit.system import address_of
from hornbeam.jit.team import run_tasks, team_of

_BLOCK, _ROWS_PER_CALL, _VALUES_PER_THREAD = 256, 2**16, 2**17


class _Job(Struct):
    recipe: Recipe
    sources: Sources
    n_categorical: int
    first_row: int
    stop_row: int
    scratch: Float64s
    """Threads × places × the rows of a block. Categories have their keys there."""
    n_places: int
    values: Float32s
    """Learned features × `stride`, starting at the first row."""
    stride: int


def learned_values(recipe: Recipe, read: Features, n_categorical: int, n_jobs: int | None) -> Array:
    """Learned features × rows. Their places follow those `read`, of which categories come first."""
    n_learned = len(recipe.term_ends) + sum(len(group.places) for group in recipe.lookups)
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
                    n_categorical=n_categorical,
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
def _read(source: Source, is_category: bool, start: int, values: Float64s) -> None:
    if source.form == FLOAT32:
        _read_floats(source, np.float32, start, values)
    elif source.form == FLOAT64:
        _read_floats(source, np.float64, start, values)
    else:
        rows, keys = stack(np.int64, _BLOCK)[: len(values)], _as_keys(values)
        for row in range(len(rows)):
            rows[row] = start + row
        read_keys(source, rows, keys)
        for row in range(0 if is_category else len(rows)):
            values[row] = np.nan if keys[row] == MISSING else float_of_key(keys[row])


@kernel
def _look_up(lookups: Cells, count: int, scratch: Float64s) -> None:
    """In a binary search, the rows take each step together, so that loads overlap."""
    keys, cells, found = _as_keys(scratch), stack(np.int64, _BLOCK), stack(np.int64, _BLOCK)
    firsts, seconds = keys[lookups.first * _BLOCK :], keys[max(lookups.second, 0) * _BLOCK :]
    size, n_lookups = len(lookups.cells), len(lookups.places)
    for row in range(count):
        cells[row], found[row] = cell_of(lookups, firsts[row], seconds[row]), 0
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
def _derive_block(job: _Job, block: int, member: int) -> None:
    recipe, scratch, n_read = (
        job.recipe,
        job.scratch[member * job.n_places * _BLOCK :],
        len(job.sources),
    )
    start = job.first_row + block * _BLOCK
    count, first = min(_BLOCK, job.stop_row - start), 0
    for place in range(n_read):
        _read(
            job.sources[place], place < job.n_categorical, start, scratch[place * _BLOCK :][:count]
        )
    for number in range(len(recipe.lookups)):
        _look_up(recipe.lookups[number], count, scratch)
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

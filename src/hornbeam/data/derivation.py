"""Work out learned features from the features that they read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from hornbeam.core.deriving import entry_of, narrowed, term_of
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    PiecedFeatures,
    Sources,
    SparseFeatures,
    dense_features,
    keys_of,
    pieces_of,
    read_keys,
    read_rows,
)
from hornbeam.core.keys import MISSING, float_of_key
from hornbeam.core.learned import Linear, Lookup, Terms, cell_numbers
from hornbeam.core.schema import Schema
from hornbeam.jit import Array, Float32s, Float64s, Int64s, kernel, stack

_BLOCK, _ROWS_A_CALL = 256, 2**16


def inputs_of(schema: Schema, wanted: Array) -> Array:
    """The features that are read from the table to make the `wanted` ones, in order."""
    is_learned = wanted >= schema.first_learned
    read = [schema.source_columns(feature) for feature in wanted[is_learned].tolist()]
    return np.unique(np.concatenate([wanted[~is_learned], *read]))


class Derivation:
    """Makes the `wanted` features from the `inputs`."""

    def __init__(self, schema: Schema, inputs: Array, wanted: Array) -> None:
        own = schema.learned_among(wanted.tolist())
        lookups = {feature: how for feature, how in own.items() if isinstance(how, Lookup)}
        linears = {feature: how for feature, how in own.items() if isinstance(how, Linear)}
        self._places = np.zeros(schema.n_features, np.int64)
        self._places[[*inputs.tolist(), *lookups, *linears]] = np.arange(len(inputs) + len(own))
        self._schema, self._wanted = schema, wanted
        self._lookups, self._linears = list(lookups.values()), list(linears.values())

    def derive(self, given: Features) -> Features:
        places = self._places
        given = with_columns(given, list(_look_up(self._schema, given, places, self._lookups)))
        given = with_columns(given, linear_values(given, places, self._linears))
        return given.select(places[self._wanted])


def codes_of(features: Features, place: int) -> Array:
    return np.maximum(keys_of(features, place), -1) + 1


def _look_up(
    schema: Schema, given: Features, places: Array, lookups: list[Lookup]
) -> Iterator[Array]:
    columns = {column for lookup in lookups for column in lookup.columns}
    codes = {column: codes_of(given, places[column]) for column in columns}
    found: dict[tuple[int, ...], Array] = {}
    for lookup in lookups:
        if lookup.columns not in found:
            counts = schema.level_counts[list(lookup.columns)]
            cells = cell_numbers([codes[column] for column in lookup.columns], counts)
            found[lookup.columns] = np.empty(given.n_rows, np.int64)
            _find_cells(lookup.cells, cells, found[lookup.columns])
        yield lookup.values.take(found[lookup.columns])


@kernel
def _find_cells(listed: Int64s, cells: Int64s, places: Int64s) -> None:
    """A binary search in which a block of rows take each step together, so that loads overlap."""
    for start in range(0, len(cells), _BLOCK):
        stop, size = min(start + _BLOCK, len(cells)), len(listed)
        for row in range(start, stop):
            places[row] = 0
        while size > 1:
            half = size >> 1
            for row in range(start, stop):
                places[row] = narrowed(listed, cells[row], places[row], half)
            size -= half
        for row in range(start, stop):
            places[row] = entry_of(listed, cells[row], places[row])


def linear_values(given: Features, places: Array, linears: Sequence[Linear]) -> list[Array]:
    """`places` says where each feature of the schema is in `given`."""
    if not linears:
        return []
    terms = np.concatenate([linear.terms for linear in linears])
    read, terms["feature"] = np.unique(places[terms["feature"]], return_inverse=True)
    ends = np.cumsum([len(linear.terms) for linear in linears])
    values, room = np.empty((len(linears), given.n_rows), np.float32), np.empty(len(read) * _BLOCK)
    given = given.select(read)
    for start in range(0, given.n_rows, _ROWS_A_CALL):
        rows = np.arange(start, min(start + _ROWS_A_CALL, given.n_rows))
        dense = given
        if not isinstance(dense, DenseFeatures):
            dense = dense_features(len(rows), list(read_rows(given, rows)), are_keys=True)
            rows = rows - start
        _add_terms(dense.sources, rows, terms, ends, room, values.ravel()[start:], given.n_rows)
    return list(values)


@kernel
def _add_terms(
    sources: Sources,
    rows: Int64s,
    terms: Terms,
    ends: Int64s,
    room: Float64s,
    values: Float32s,
    stride: int,
) -> None:
    keys, sums = stack(np.int64, _BLOCK), stack(np.float64, _BLOCK)
    for start in range(0, len(rows), _BLOCK):
        size, first = min(_BLOCK, len(rows) - start), 0
        for source in range(len(sources)):
            read_keys(sources[source], rows[start : start + size], keys)
            own = room[source * _BLOCK :]
            for row in range(size):
                own[row] = np.nan if keys[row] == MISSING else float_of_key(keys[row])
        for number in range(len(ends)):
            for row in range(size):
                sums[row] = 0.0
            for position in range(first, ends[number]):
                term = terms[position]
                low, high, centre, weight = term.low, term.high, term.centre, term.weight
                own = room[term.feature * _BLOCK :]
                for row in range(size):
                    sums[row] += term_of(own[row], low, high, centre, weight)
            first, target = ends[number], values[number * stride + start :]
            for row in range(size):
                target[row] = sums[row]


def with_linears(
    features: Features, linears: Sequence[Linear], stand_ins: Mapping[int, tuple[Array, Array]]
) -> Features:
    """`features`, and then the linears. Some have ascending rows that take other values."""

    def make(span: slice, piece: Features, places: Array, some: list[int]) -> list[Array]:
        columns = linear_values(piece, places, [linears[at] for at in some])
        for at, values in zip(some, columns, strict=True):
            if at in stand_ins:
                rows, others = stand_ins[at]
                own = slice(*np.searchsorted(rows, [span.start, span.stop]))
                values[rows[own] - span.start] = others[own]
        return columns

    return _extended(features, [linear.terms["feature"] for linear in linears], make)


def _extended(
    features: Features,
    inputs: list[Array],
    make: Callable[[slice, Features, Array, list[int]], list[Array]],
) -> Features:
    """`inputs` are the features that each new one reads. In pieces, it is made when it is read."""
    n_old, n_new = features.n_features, len(inputs)
    if not isinstance(features, PiecedFeatures):
        span = slice(0, features.n_rows)
        return with_columns(features, make(span, features, np.arange(n_old), list(range(n_new))))

    def read(wanted: Array) -> Iterator[Features]:
        new = np.unique(wanted[wanted >= n_old])
        some = (new - n_old).tolist()
        old = np.unique(np.concatenate([wanted[wanted < n_old], *(inputs[at] for at in some)]))
        places = np.zeros(n_old + n_new, np.int64)
        places[np.append(old, new)] = np.arange(len(old) + len(new))
        for span, piece in pieces_of(features.select(old)):
            yield with_columns(piece, make(span, piece, places, some)).select(places[wanted])

    return PiecedFeatures(features.n_rows, n_old + n_new, read)


def with_columns(features: Features, columns: Sequence[Array]) -> Features:
    """`features`, and then one for each array of floats."""
    if not len(columns):
        return features
    if isinstance(features, PiecedFeatures):
        return _extended(
            features,
            [np.empty(0, np.int64)] * len(columns),
            lambda rows, piece, places, some: [columns[at][rows] for at in some],
        )
    n_rows, more = features.n_rows, dense_features(features.n_rows, columns, are_keys=False)
    if isinstance(features, DenseFeatures):
        sources = np.concatenate([features.sources, more.sources])
        return DenseFeatures(n_rows, sources, features.owners + more.owners)
    matrix, count = features.keys.tocsc(), len(columns)
    keys = np.concatenate([matrix.data, *(keys_of(more, place) for place in range(count))])
    rows = np.concatenate([matrix.indices, np.tile(np.arange(n_rows), count)])
    bounds = np.append(matrix.indptr, matrix.nnz + n_rows * np.arange(1, count + 1))
    joined = type(matrix)((keys, rows, bounds), (n_rows, matrix.shape[1] + count))
    return SparseFeatures(n_rows, joined, np.append(features.absent_keys, np.zeros(count, int)))

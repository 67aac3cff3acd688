"""Work out learned features from the features that they read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from hornbeam.core.deriving import Cells, Recipe
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    PiecedFeatures,
    SparseFeatures,
    dense_features,
    keys_of,
    pieces_of,
)
from hornbeam.core.learned import TERM, Learned, Linear, Lookup
from hornbeam.core.schema import Schema
from hornbeam.data.learned_values import learned_values
from hornbeam.jit import Array

_MOST_CELLS_A_LISTED = 8


def inputs_of(schema: Schema, wanted: Array) -> Array:
    """The features that are read from the table to make the `wanted` ones, in order."""
    is_learned = wanted >= schema.first_learned
    read = [schema.source_columns(feature) for feature in wanted[is_learned].tolist()]
    return np.unique(np.concatenate([wanted[~is_learned], *read]))


def recipe_for(learned: Mapping[int, Learned], places: Array, category_counts: Array) -> Recipe:
    """`places` has an entry for each of the `learned` features, and for each that they read."""
    linears = {feature: how for feature, how in learned.items() if isinstance(how, Linear)}
    terms = np.concatenate([np.empty(0, TERM), *(how.terms for how in linears.values())])
    terms["feature"] = places[terms["feature"]]
    lookups: dict[tuple[int, ...], dict[int, Lookup]] = defaultdict(dict)
    for feature, how in learned.items():
        if isinstance(how, Lookup):
            lookups[how.columns][places[feature]] = how
    return Recipe(
        lookups=tuple(_make_cells(own, places, category_counts) for own in lookups.values()),
        terms=terms,
        term_ends=np.cumsum([len(how.terms) for how in linears.values()], dtype=np.int64),
        linear_places=places[list(linears)],
    )


def _make_cells(lookups: dict[int, Lookup], places: Array, category_counts: Array) -> Cells:
    one = next(iter(lookups.values()))
    n_codes, cells = category_counts[list(one.columns)] + 1, one.cells
    values = np.column_stack([how.values for how in lookups.values()])
    if n_codes.prod() <= _MOST_CELLS_A_LISTED * len(cells):  # This spares a search.
        entries = np.full(n_codes.prod(), len(cells))
        entries[cells] = np.arange(len(cells))
        cells, values = cells[:0], values[entries]
    return Cells(
        first=places[one.columns[0]],
        second=places[one.columns[1]] if len(one.columns) > 1 else -1,
        n_second_codes=n_codes[-1],
        cells=cells,
        places=np.array(list(lookups), np.int64),
        values=values,
    )


class Derivation:
    """Makes the `wanted` features from the `inputs`."""

    def __init__(self, schema: Schema, inputs: Array, wanted: Array) -> None:
        learned, counts = schema.learned_among(wanted.tolist()), schema.category_counts
        read = inputs[np.isin(inputs, [at for how in learned.values() for at in how.inputs])]
        read = read[np.argsort(counts[read] < 0, stable=True)]
        places = np.zeros(schema.n_features, np.int64)
        places[[*read.tolist(), *learned]] = np.arange(len(read) + len(learned))
        self._recipe = recipe_for(learned, places, counts)
        self._n_levels = int((counts[read] >= 0).sum())
        places[[*inputs.tolist(), *learned]] = np.arange(len(inputs) + len(learned))
        self._read, self._wanted = places[read], places[wanted]

    def derive(self, given: Features, n_jobs: int | None = 1) -> Features:
        values = learned_values(self._recipe, given.select(self._read), self._n_levels, n_jobs)
        return with_columns(given, values).select(self._wanted)


def codes_of(features: Features, place: int) -> Array:
    return np.maximum(keys_of(features, place), -1) + 1


def linear_values(given: Features, places: Array, linears: Sequence[Linear]) -> list[Array]:
    """`places` says where each feature of the schema is in `given`."""
    if not linears:
        return []
    read = np.unique(np.concatenate([linear.inputs for linear in linears]))
    own = np.zeros(len(places) + len(linears), np.int64)
    own[read], own[len(places) :] = np.arange(len(read)), len(read) + np.arange(len(linears))
    recipe = recipe_for(dict(enumerate(linears, len(places))), own, np.empty(0))
    return list(learned_values(recipe, given.select(places[read]), 0, 1))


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


def with_columns(features: Features, columns: Sequence[Array] | Array) -> Features:
    """`features`, and then one for each array of floats."""
    if not len(columns):
        return features
    if isinstance(features, PiecedFeatures):
        return _extended(
            features,
            [np.empty(0, np.int64)] * len(columns),
            lambda rows, piece, places, some: [columns[at][rows] for at in some],
        )
    n_rows, more = features.n_rows, dense_features(features.n_rows, list(columns), are_keys=False)
    if isinstance(features, DenseFeatures):
        sources = np.concatenate([features.sources, more.sources])
        return DenseFeatures(n_rows, sources, features.owners + more.owners)
    matrix, count = features.keys.tocsc(), len(columns)
    keys = np.concatenate([matrix.data, *(keys_of(more, place) for place in range(count))])
    rows = np.concatenate([matrix.indices, np.tile(np.arange(n_rows), count)])
    bounds = np.append(matrix.indptr, matrix.nnz + n_rows * np.arange(1, count + 1))
    joined = type(matrix)((keys, rows, bounds), (n_rows, matrix.shape[1] + count))
    return SparseFeatures(n_rows, joined, np.append(features.absent_keys, np.zeros(count, int)))

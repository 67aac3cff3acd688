"""Compute learned features from the features that they read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from hornbeam.core import workers
from hornbeam.core.deriving import AXIS, FORMULA, Cells, Recipe
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    PiecedFeatures,
    SparseFeatures,
    dense_features,
    keys_of,
    pieces_of,
    read_rows,
)
from hornbeam.core.keys import floats_or_nan, keys_of_floats
from hornbeam.core.learned import TERM, LearnedFeature, TrainingSample
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.formula import OPERATIONS, Formula
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Grid, Lookup
from hornbeam.data.kinds.registry import LEARNED_KINDS
from hornbeam.data.learned_values import learned_values
from hornbeam.data.signal import Signal
from hornbeam.jit import Array

_MAX_CELLS_PER_LISTED = 8


def inputs_of(schema: Schema, wanted: Array) -> Array:
    """The features that are read from the table to make the `wanted` ones, in order."""
    learned = schema.learned_among(wanted[wanted >= schema.first_learned].tolist())
    derived = {at: feature for at, feature in learned.items() if not feature.reads_text}
    needed = np.concatenate([wanted, *(feature.inputs for feature in derived.values())])
    return np.setdiff1d(needed, list(derived))


def recipe_for(learned: Mapping[int, LearnedFeature], places: Array, schema: Schema) -> Recipe:
    """For compiled features. `places` has an entry for each, and for each that they read."""
    linears = {at: feature for at, feature in learned.items() if isinstance(feature, Linear)}
    terms = np.concatenate([np.empty(0, TERM), *(linear.terms for linear in linears.values())])
    terms["feature"] = places[terms["feature"]]
    lookups: dict[Grid, dict[int, Lookup]] = defaultdict(dict)
    for at, feature in learned.items():
        if isinstance(feature, Lookup):
            lookups[feature.grid][places[at]] = feature
    formulas = [
        (
            OPERATIONS.index(one.operation),
            *(places[read] for read in one.columns),
            *one.divisors,
            places[at],
        )
        for at, one in learned.items()
        if isinstance(one, Formula)
    ]
    return Recipe(
        lookups=tuple(_make_cells(group, places, schema) for group in lookups.values()),
        formulas=np.array(formulas, FORMULA),
        terms=terms,
        term_ends=np.cumsum([len(linear.terms) for linear in linears.values()], dtype=np.int64),
        linear_places=places[list(linears)],
    )


def _make_cells(lookups: dict[int, Lookup], places: Array, schema: Schema) -> Cells:
    one, *_ = alike = Lookup.share_arrays(list(lookups.values()))
    n_codes, cells = np.array(one.grid.code_counts(schema)), one.cells
    values = np.column_stack([lookup.values for lookup in alike])
    if n_codes.prod() <= _MAX_CELLS_PER_LISTED * len(cells):  # This spares a search.
        entries = np.full(n_codes.prod(), len(cells))
        entries[cells] = np.arange(len(cells))
        cells, values = cells[:0], values[entries]
    axes, edges = np.zeros(len(n_codes), AXIS), [edges for _, edges in one.grid.axes]
    axes["place"], axes["n_codes"], axes["n_edges"] = (
        places[one.inputs],
        n_codes,
        [*map(len, edges)],
    )
    axes["first_edge"] = np.cumsum(axes["n_edges"]) - axes["n_edges"]
    return Cells(
        axes=axes,
        edges=keys_of_floats(np.concatenate(edges)),
        cells=cells,
        places=np.array(list(lookups), np.int64),
        values=values,
    )


class Derivation:
    """Makes the `wanted` features from the `inputs`. A *place* is a position in a list of them."""

    def __init__(self, schema: Schema, inputs: Array, wanted: Array) -> None:
        learned, holds_floats = schema.learned_among(wanted.tolist()), schema.holds_floats
        for given in inputs[inputs >= schema.first_learned].tolist():
            learned.pop(given, None)
        compiled = {at: feature for at, feature in learned.items() if feature.is_compiled}
        others = {at: feature for at, feature in learned.items() if not feature.is_compiled}
        read = inputs[np.isin(inputs, [at for one in compiled.values() for at in one.inputs])]
        read = read[np.argsort(holds_floats[read], stable=True)]
        places = np.zeros(schema.n_features, np.int64)
        places[[*read.tolist(), *compiled]] = np.arange(len(read) + len(compiled))
        self._recipe = recipe_for(compiled, places, schema)
        self._n_keyed = int((holds_floats[read] == 0).sum())
        places[inputs] = np.arange(len(inputs))
        self._schema, self._read, self._kinds = schema, places[read], []
        by_kind: list[int] = []
        for kind in dict.fromkeys(type(one) for one in others.values()):
            alike = {at: one for at, one in others.items() if type(one) is kind}
            read = np.unique(np.concatenate([one.inputs for one in alike.values()]))
            evaluate = kind.evaluator(list(alike.values()), read)
            self._kinds.append((read, places[read], evaluate))
            by_kind += alike
        places[[*compiled, *by_kind]] = len(inputs) + np.arange(len(learned))
        self._wanted, self._in_order = places[wanted], places[[*compiled, *others]] - len(inputs)

    def _values_by_kind(
        self, given: Features, n_jobs: int | None
    ) -> Iterator[Sequence[Array] | Array]:
        yield learned_values(self._recipe, given.select(self._read), self._n_keyed, n_jobs)
        for inputs, places, evaluate in self._kinds:
            keys = read_rows(given.select(places), np.arange(given.n_rows))
            yield evaluate(_as_values(self._schema, inputs, keys), n_jobs)

    def values(self, given: Features, n_jobs: int | None = 1) -> list[Array]:
        """Of the learned features that are not given, in order, with the compiled ones first."""
        values = [one for some in self._values_by_kind(given, n_jobs) for one in some]
        return [values[at] for at in self._in_order.tolist()]

    def derive(self, given: Features, n_jobs: int | None = 1) -> Features:
        features = reduce(with_columns, self._values_by_kind(given, n_jobs), given)
        return features.select(self._wanted)


def _as_values(schema: Schema, features: Array, keys: Array) -> list[Array]:
    """In the form that `LearnedFeature.evaluate` takes."""
    pairs = zip(schema.holds_floats[features], keys, strict=True)
    return [floats_or_nan(row_keys) if is_float else row_keys for is_float, row_keys in pairs]


def fit_registered_kinds(
    schema: Schema, features: Features, readable: Array, rows: Array, signal: Signal
) -> list[LearnedFeature]:
    """Fit every kind that is not compiled. `signal` has an entry for each of the sampled `rows`."""
    kinds = [kind for kind in LEARNED_KINDS.values() if kind.is_fitted and not kind.is_compiled]
    if not kinds:
        return []
    keys = workers.joined(read_rows(features.select(readable), rows), 1)
    values = dict(zip(readable.tolist(), _as_values(schema, readable, keys), strict=True))
    residuals, _, weights = signal.of_all_workers(np.arange(len(rows)))
    sample = TrainingSample(schema, values, residuals, weights)
    return [feature for kind in kinds for feature in kind.fit(sample)]


def with_learned(
    schema: Schema,
    features: Features,
    added: Sequence[LearnedFeature],
    stand_ins: Mapping[int, tuple[Array, Array]] | None = None,
) -> tuple[Schema, Features]:
    """Append learned features to all of a schema's. Either all of them are compiled, or none is.

    `stand_ins` has, for some of those added, ascending rows and the values that they take instead.
    """
    if not added:
        return schema, features
    extended = replace(schema, learned=(*schema.learned, *added))

    def make(span: slice, piece: Features, given: Array, some: Array) -> list[Array]:
        columns = Derivation(extended, given, some + schema.n_features).values(piece)
        for at, values in zip(some.tolist(), columns, strict=True):
            if stand_ins and at in stand_ins:
                rows, others = stand_ins[at]
                in_piece = slice(*np.searchsorted(rows, [span.start, span.stop]))
                values[rows[in_piece] - span.start] = others[in_piece]
        return columns

    return extended, _extended(features, [feature.inputs for feature in added], make)


def with_fitted(
    schema: Schema, features: Features, fitted: Sequence[tuple[LearnedFeature, Array]]
) -> tuple[Schema, Features]:
    """Append learned features, given the values that rows take while the trees are fitted."""
    schema = replace(schema, learned=(*schema.learned, *(feature for feature, _ in fitted)))
    return schema, with_columns(features, [values for _, values in fitted])


def _extended(
    features: Features,
    inputs: list[Array],
    make: Callable[[slice, Features, Array, Array], list[Array]],
) -> Features:
    """`inputs` has the features that each new one reads. In pieces, it is made when it is read.

    `make` takes a piece's rows, the piece, which features it holds and which new ones are wanted.
    """
    n_old, n_new = features.n_features, len(inputs)
    if not isinstance(features, PiecedFeatures):
        span = slice(0, features.n_rows)
        return with_columns(features, make(span, features, np.arange(n_old), np.arange(n_new)))

    def read(wanted: Array) -> Iterator[Features]:
        new = np.unique(wanted[wanted >= n_old])
        some = new - n_old
        old = np.unique(np.concatenate([wanted[wanted < n_old], *(inputs[at] for at in some)]))
        places = np.zeros(n_old + n_new, np.int64)
        places[np.append(old, new)] = np.arange(len(old) + len(new))
        for span, piece in pieces_of(features.select(old)):
            yield with_columns(piece, make(span, piece, old, some)).select(places[wanted])

    return PiecedFeatures(features.n_rows, n_old + n_new, read)


def _as_features(n_rows: int, columns: Sequence[Array] | Array, are_keys: bool) -> DenseFeatures:
    if not isinstance(columns, np.ndarray):
        return dense_features(n_rows, columns, are_keys)
    # An imported model may have a thousand CTRs, too many to describe one by one in each call.
    sources = dense_features(n_rows, [columns[0]], are_keys).sources.repeat(len(columns))
    sources["address"] += columns.strides[0] * np.arange(len(columns))
    return DenseFeatures(n_rows, sources, [columns])


def with_columns(
    features: Features, columns: Sequence[Array] | Array, are_keys: bool = False
) -> Features:
    """`features`, and then one for each array of floats or, in memory, of keys."""
    if not len(columns):
        return features
    if isinstance(features, PiecedFeatures):
        return _extended(
            features,
            [np.empty(0, np.int64)] * len(columns),
            lambda rows, piece, given, some: [columns[at][rows] for at in some],
        )
    n_rows, more = features.n_rows, _as_features(features.n_rows, columns, are_keys)
    if isinstance(features, DenseFeatures):
        sources = np.concatenate([features.sources, more.sources])
        return DenseFeatures(n_rows, sources, features.owners + more.owners)
    matrix, count = features.keys.tocsc(), len(columns)
    keys = np.concatenate([matrix.data, *(keys_of(more, place) for place in range(count))])
    rows = np.concatenate([matrix.indices, np.tile(np.arange(n_rows), count)])
    bounds = np.append(matrix.indptr, matrix.nnz + n_rows * np.arange(1, count + 1))
    joined = type(matrix)((keys, rows, bounds), (n_rows, matrix.shape[1] + count))
    return SparseFeatures(n_rows, joined, np.append(features.absent_keys, np.zeros(count, int)))

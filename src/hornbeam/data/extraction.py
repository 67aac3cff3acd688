"""From a table and a schema to features. Columns that kernels can read are not copied."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.core.column_kind import ColumnContext
from hornbeam.core.features import (
    READABLE,
    SOURCE,
    DenseFeatures,
    Features,
    PiecedFeatures,
    SparseFeatures,
    read_keys,
    source_of,
)
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.data.category_lookup import text_keys
from hornbeam.data.columns import Numbers, as_labels
from hornbeam.data.derivation import Derivation, inputs_of
from hornbeam.data.errors import rows_from
from hornbeam.data.files.units import require_unit
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.data.kinds.text_score import score_column
from hornbeam.data.pieces import pieces_of
from hornbeam.data.sparse_columns import select_columns
from hornbeam.data.table import Table
from hornbeam.jit import Array

_CHUNK, _ROWS_PER_THREAD, _COLUMNS_PER_WANTED = 2**16, 2**13, 16


def extract(
    table: Table, schema: Schema, positions: Array, wanted: Array, n_jobs: int | None = 1
) -> Features:
    """The `wanted` features, in order. `positions` places the schema's columns in the table."""
    return Extractor(schema, wanted).extract(table, positions, n_jobs)


class Extractor:
    """Extracts the same features from many tables. *Inputs* are those read from the table."""

    def __init__(self, schema: Schema, wanted: Array) -> None:
        self._schema, self._wanted = schema, wanted
        self._derives = bool(schema.learned) and bool(np.any(wanted >= schema.first_learned))
        self._inputs = inputs_of(schema, wanted) if self._derives else wanted
        self._columns = schema.feature_columns[self._inputs]
        is_plain = np.arange(schema.n_features) < schema.n_columns
        is_plain[list(schema.kinds)] = False
        self._not_plain = np.flatnonzero(~is_plain[self._inputs])

    @cached_property
    def _derivation(self) -> Derivation:
        return Derivation(self._schema, self._inputs, self._wanted)

    def extract(self, table: Table, positions: Array, n_jobs: int | None) -> Features:
        if table.units and self._schema.units:
            self._compare_units(table, positions)
        if table.read_pieces is not None:
            return self._in_pieces(table, positions, n_jobs)
        read = self._read_sparse if table.is_sparse else self._read_dense
        features = read(table, positions[self._columns], n_jobs)
        return self._derivation.derive(features, n_jobs) if self._derives else features

    def _compare_units(self, table: Table, positions: Array) -> None:
        for column, expected in self._schema.units:
            unit = table.unit_of(positions[column])
            if unit != expected and column in self._columns:
                require_unit(self._schema.describe(column), unit, expected, "in fit")

    def _in_pieces(self, table: Table, positions: Array, n_jobs: int | None) -> Features:
        def read(some: Array) -> Iterator[Features]:
            extractor = Extractor(self._schema, self._wanted[some])
            for rows, piece in pieces_of(table, positions[np.unique(extractor._columns)].tolist()):
                piece.units = table.units
                with rows_from(table.first_row + rows.start):
                    features = extractor.extract(piece, positions, n_jobs)
                yield features

        return PiecedFeatures(table.n_rows, len(self._wanted), read)

    def _read_sparse(self, table: Table, places: Array, n_jobs: int | None) -> Features:
        maker, others = _FeatureMaker(table, self._schema), self._not_plain.tolist()
        pairs = [(int(self._inputs[at]), int(places[at])) for at in others]
        made = dict(zip(others, maker.make_all(pairs, 1), strict=True))
        sparse = _extract_sparse(table, places, made)
        # A sparse frame, which has names, declares its absent entries to be zeros.
        if self._schema.absent_is_missing and table.names is None:
            sparse.absent_keys[:] = MISSING
        return sparse

    def _read_dense(self, table: Table, places: Array, n_jobs: int | None) -> Features:
        sources, owners = np.empty(len(places), SOURCE), []
        others: Array | slice = slice(None)
        if _is_read_whole(table.matrix, len(places) - len(self._not_plain)):
            owners, others = [matrix := _readable(table.matrix)], self._not_plain
            first, sources["stride"], sources["form"] = source_of(matrix, is_keys=False)
            sources["address"] = places * matrix.strides[1] + first
        if len(features := self._inputs[others]):
            maker, made = _FeatureMaker(table, self._schema), []
            pairs = list(zip(features.tolist(), places[others].tolist(), strict=True))
            for values, is_keys in maker.make_all(pairs, n_jobs):
                assert values.shape == (table.n_rows,)
                owners.append(values := _readable(values))
                made.append(source_of(values, is_keys))
            sources[others] = made
        return DenseFeatures(table.n_rows, sources, owners)


class _FeatureMaker:
    """Its methods take each feature with the position of its column in the table."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema
        self._caches: dict[int, dict[str, Any]] = {}

    def make_all(
        self, pairs: list[tuple[int, int]], n_jobs: int | None
    ) -> list[tuple[Array, bool]]:
        """As `make` for each. Categorical columns are divided among threads."""
        in_arrow, texts, kinds, others = [], [], [], []
        for pair in pairs:
            if isinstance(kind := self._schema.kinds.get(pair[0]), Categories):
                if (in_buffers := self._table.texts(pair[1])) is None:
                    others.append(pair)
                else:
                    in_arrow.append(pair)
                    texts.append(in_buffers)
                    kinds.append(kind)
        n_threads = thread_count(n_jobs, min(len(others), self._table.n_rows / _ROWS_PER_THREAD))
        made = map_in_threads(lambda pair: self.make(*pair), others, n_threads)
        made += [(keys, True) for keys in text_keys(texts, kinds, n_jobs)] if texts else []
        found = dict(zip(others + in_arrow, made, strict=True))
        found |= self._score_texts(
            [pair for pair in pairs if pair[0] >= self._schema.first_learned]
        )
        return [found.get(pair) or self.make(*pair) for pair in pairs]

    def _score_texts(
        self, pairs: list[tuple[int, int]]
    ) -> dict[tuple[int, int], tuple[Array, bool]]:
        """A column's scores are made together, so that its texts are split into terms once."""
        learned, first = self._schema.learned, self._schema.first_learned
        made: dict[tuple[int, int], tuple[Array, bool]] = {}
        for position in {position for _, position in pairs}:
            some = [pair for pair in pairs if pair[1] == position]
            scores: Any = [learned[feature - first] for feature, _ in some]
            values = score_column(self._schema, scores, as_labels(self._table.column(position)))
            made |= {pair: (row, False) for pair, row in zip(some, values, strict=True)}
        return made

    def make(self, feature: int, position: int) -> tuple[Array, bool]:
        """The feature's values, and whether they already are keys."""
        schema, column = self._schema, self._table.column(position)
        number, part = schema.column_and_part(feature)
        kind = schema.kinds.get(number, FLOATS)
        if kind is FLOATS and type(column) is Numbers and column.missing is None:
            return column.values, False
        unit, cache = self._table.unit_of(position), self._caches.setdefault(number, {})
        column = as_labels(column) if kind.read_as == "text" else column
        values = kind.evaluate(column, part, ColumnContext(schema, number, unit, cache))
        return values, part is None and not kind.holds_floats


def _is_read_whole(matrix: Array | None, n_wanted: int) -> bool:
    """A matrix that must be converted is read by column if few of its columns are wanted."""
    if matrix is None or not n_wanted:
        return False
    return n_wanted * _COLUMNS_PER_WANTED > matrix.shape[1] or matrix.dtype in (*READABLE, bool)


def _readable(values: Array) -> Array:
    if values.dtype in READABLE:
        return values if values.flags.aligned else values.copy()
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    return values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)


def _keys_of_numbers(values: Array) -> Array:
    values, keys = _readable(values), np.empty(len(values), np.int64)
    source = np.array([source_of(values, is_keys=False)], SOURCE)
    for start in range(0, len(values), _CHUNK):
        read_keys(source, np.arange(start, min(start + _CHUNK, len(values))), keys[start:])
    return keys


def _extract_sparse(
    table: Table, columns: Array, made: dict[int, tuple[Array, bool]]
) -> SparseFeatures:
    matrix = table.matrix.tocsc() if made else table.matrix
    values, indices, bounds = select_columns(matrix, columns)
    keys, absent_keys = _keys_of_numbers(values), np.zeros(len(columns), np.int64)
    for at, (values, is_keys) in made.items():
        stored = values if is_keys else _keys_of_numbers(values)
        keys[bounds[at] : bounds[at + 1]], absent_keys[at] = stored[:-1], stored[-1]
    of_keys = type(matrix)((keys, indices, bounds), shape=(table.n_rows, len(columns)))
    return SparseFeatures(table.n_rows, of_keys, absent_keys)

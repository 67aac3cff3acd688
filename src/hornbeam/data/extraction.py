"""From a table and a schema to features. Columns that kernels can read are not copied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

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
from hornbeam.core.schema import Categories, Codes, Durations, Hashes, Instants, Integers, Schema
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.data import conversion
from hornbeam.data.columns import Column, Labels, Numbers, as_labels
from hornbeam.data.derivation import derive, inputs_of
from hornbeam.data.errors import rows_from
from hornbeam.data.pieces import pieces_of
from hornbeam.data.table import Table
from hornbeam.data.times import Calendar, instant_keys
from hornbeam.extras import require_extra
from hornbeam.jit import Array

_CHUNK, _ROWS_A_THREAD = 2**16, 2**13
_DIGITS = {"false": "0", "true": "1"}


def extract(
    table: Table, schema: Schema, positions: Array, wanted: Array, n_jobs: int | None = 1
) -> Features:
    """The `wanted` features, in order. `positions` places the schema's columns in the table."""
    if table.read_pieces is not None:

        def read(some: Array) -> Iterator[Features]:
            columns = positions[np.unique(schema.feature_columns[inputs_of(schema, wanted[some])])]
            for rows, piece in pieces_of(table, columns.tolist()):
                with rows_from(table.first_row + rows.start):
                    features = extract(piece, schema, positions, wanted[some], n_jobs)
                yield features

        return PiecedFeatures(table.n_rows, len(wanted), read)
    if schema.learned and np.any(wanted >= schema.first_learned):
        inputs = inputs_of(schema, wanted)
        return derive(schema, extract(table, schema, positions, inputs, n_jobs), inputs, wanted)
    maker = _FeatureMaker(table, schema, positions)
    is_plain = np.arange(schema.n_features) < schema.n_columns
    is_plain[list(schema.kinds)] = False
    in_matrix = is_plain[wanted] & (table.matrix is not None)
    others = np.flatnonzero(~in_matrix).tolist()
    if table.is_sparse:
        places = positions[schema.feature_columns[wanted]]
        sparse = _extract_sparse(table, places, {at: maker.make(wanted[at]) for at in others})
        # A sparse frame, which has names, declares its absent entries to be zeros.
        if schema.absent_is_missing and table.names is None:
            sparse.absent_keys[:] = MISSING
        return sparse

    sources, owners = np.zeros(len(wanted), SOURCE), []
    if in_matrix.any():
        owners.append(matrix := _readable(table.matrix))
        sources[in_matrix] = source_of(matrix, is_keys=False)
        sources["address"][in_matrix] += positions[wanted[in_matrix]] * matrix.strides[1]
    made = maker.make_all(wanted[others].tolist(), n_jobs)
    columns = [_readable(values) for values, _ in made]
    assert all(values.shape == (table.n_rows,) for values in columns)
    if made:
        sources[others] = list(map(source_of, columns, (is_keys for _, is_keys in made)))
    return DenseFeatures(table.n_rows, sources, owners + columns)


class _FeatureMaker:
    def __init__(self, table: Table, schema: Schema, positions: Array) -> None:
        self._table, self._schema, self._positions = table, schema, positions
        self._calendars: dict[int, Calendar] = {}

    def make_all(self, features: list[int], n_jobs: int | None) -> list[tuple[Array, bool]]:
        """Threads share the categories, whose text is hashed without the GIL."""
        kinds = self._schema.kinds
        texts = [feature for feature in features if isinstance(kinds.get(feature), Categories)]
        n_threads = thread_count(n_jobs, min(len(texts), self._table.n_rows / _ROWS_A_THREAD))
        made = dict(zip(texts, map_in_threads(self.make, texts, n_threads), strict=True))
        return [made.get(feature) or self.make(feature) for feature in features]

    def make(self, feature: int) -> tuple[Array, bool]:
        """The feature's values, and whether they already are keys."""
        schema = self._schema
        number = int(schema.feature_columns[feature])
        column = self._table.column(int(self._positions[number]))
        kind, subject = schema.kinds.get(number), schema.describe(number)
        match kind:
            case None:
                return conversion.as_floats(column, subject), False
            case Codes():
                return _code_keys(column, kind, subject), True
            case Hashes():
                return _hash_keys(column, kind), True
            case Categories():
                return conversion.category_keys(column, kind), True
            case Integers():
                return conversion.integer_keys(column, kind, subject), True
            case Durations():
                return conversion.as_seconds(column, subject), False
            case Instants():
                if number not in self._calendars:
                    instants = conversion.as_instants(column, kind.zone, subject)
                    self._calendars[number] = Calendar(instants, kind.zone)
                calendar = self._calendars[number]
                if feature == number:
                    return instant_keys(calendar.instants, kind.unit), True
                return calendar.part(schema.derived[feature - schema.n_columns][1]), False


def _code_keys(column: Column, kind: Codes, subject: str) -> Array:
    subject = f"{subject}, whose categories the model knows only by their codes,"
    codes = np.floor(conversion.as_floats(column, subject).astype(np.float64))
    keys = conversion.category_keys(Numbers(codes), kind.as_categories)
    return np.where((keys == MISSING) & ~np.isnan(codes), len(kind.levels) - 1, keys)


def _hash_keys(column: Column, kind: Hashes) -> Array:
    require_extra("catboost", "A CatBoost model with categories", "clickhouse_cityhash")
    from clickhouse_cityhash.cityhash import CityHash64  # The version of it that CatBoost uses.

    def hashed(texts: Iterable[str]) -> list[str]:
        return [str(CityHash64(text.encode(errors="replace")) % 2**32) for text in texts]

    codes, levels = as_labels(column)
    # Booleans are digits to CatBoost, unless it was given these very words.
    if set(levels) <= _DIGITS.keys() and kind.positions.keys().isdisjoint(hashed(_DIGITS)):
        levels = [_DIGITS[level] for level in levels]
    return conversion.category_keys(Labels(codes, hashed(levels)), kind.as_categories)


def _readable(values: Array) -> Array:
    if values.dtype == np.bool_:
        values = values.view(np.uint8)
    if values.dtype in READABLE:
        return values if values.flags.aligned else values.copy()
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
    if not np.array_equal(columns, np.arange(table.n_columns)):
        matrix = matrix[:, columns]
    keys, absent_keys = _keys_of_numbers(matrix.data), np.zeros(len(columns), np.int64)
    for at, (values, is_keys) in made.items():
        own = values if is_keys else _keys_of_numbers(values)
        keys[matrix.indptr[at] : matrix.indptr[at + 1]], absent_keys[at] = own[:-1], own[-1]
    of_keys = type(matrix)((keys, matrix.indices, matrix.indptr), shape=matrix.shape)
    return SparseFeatures(table.n_rows, of_keys, absent_keys)

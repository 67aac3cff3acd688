"""From a table and a schema to features. Columns that kernels can read are not copied."""

from __future__ import annotations

import numpy as np

from hornbeam.core.features import (
    KEYS,
    READABLE,
    SOURCE,
    DenseFeatures,
    Features,
    SparseFeatures,
    read_keys,
)
from hornbeam.core.schema import Categories, Durations, Instants, Integers, Schema
from hornbeam.data import conversion
from hornbeam.data.table import Table
from hornbeam.data.times import calendar_parts, instant_keys
from hornbeam.jit import Array

_CHUNK = 2**16


def extract(table: Table, schema: Schema, positions: Array, wanted: Array) -> Features:
    """The `wanted` features, in order. `positions` places the schema's columns in the table."""
    maker = _FeatureMaker(table, schema, positions)
    is_plain = np.arange(schema.n_features) < schema.n_columns
    is_plain[list(schema.kinds)] = False
    in_matrix = is_plain[wanted] & (table.matrix is not None)
    others = np.flatnonzero(~in_matrix).tolist()
    if table.is_sparse:
        columns = positions[schema.feature_columns[wanted]]
        return _extract_sparse(table, columns, {at: maker.make(wanted[at]) for at in others})

    sources, owners = np.zeros(len(wanted), SOURCE), []
    if in_matrix.any():
        owners.append(matrix := _readable(table.matrix))
        sources[in_matrix] = _source(matrix, is_keys=False)
        sources["address"][in_matrix] += positions[wanted[in_matrix]] * matrix.strides[1]
    for at in others:
        values, is_keys = maker.make(int(wanted[at]))
        owners.append(values := _readable(values))
        assert values.shape == (table.n_rows,)
        sources[at] = _source(values, is_keys)
    return DenseFeatures(table.n_rows, sources, owners)


class _FeatureMaker:
    def __init__(self, table: Table, schema: Schema, positions: Array) -> None:
        self._table, self._schema, self._positions = table, schema, positions
        self._parts: dict[int, dict[str, Array]] = {}

    def make(self, feature: int) -> tuple[Array, bool]:
        """The feature's values, and whether they already are keys."""
        schema = self._schema
        number = int(schema.feature_columns[feature])
        column = self._table.column(int(self._positions[number]))
        kind, subject = schema.kinds.get(number), schema.describe(number)
        match kind:
            case Categories():
                return conversion.category_keys(column, kind), True
            case Integers():
                return conversion.integer_keys(column, kind, subject), True
            case Durations():
                return conversion.as_seconds(column, subject), False
            case Instants():
                instants = conversion.as_instants(column, kind.zone, subject)
                if feature == number:
                    return instant_keys(instants, kind.unit), True
                if number not in self._parts:
                    self._parts[number] = calendar_parts(instants, kind.zone)
                return self._parts[number][schema.derived[feature - schema.n_columns][1]], False
        return conversion.as_floats(column, subject), False


def _readable(values: Array) -> Array:
    if values.dtype == np.bool_:
        values = values.view(np.uint8)
    if values.dtype in READABLE and values.flags.aligned:
        return values
    return values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)


def _source(values: Array, is_keys: bool) -> tuple[int, int, int]:
    form = KEYS if is_keys else READABLE.index(values.dtype)
    return values.ctypes.data, values.strides[0], form


def _keys_of_numbers(values: Array) -> Array:
    values, keys = _readable(values), np.empty(len(values), np.int64)
    source = np.array([_source(values, is_keys=False)], SOURCE)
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

"""One number for each row, which is the same for rows that hold the same values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hornbeam.core.features import (
    DenseFeatures,
    Features,
    Sources,
    SparseFeatures,
    read_keys,
    rows_by_piece,
)
from hornbeam.core.keys import float_of_key, key_of_float
from hornbeam.core.random import derive
from hornbeam.jit import Array, Int64s, inline, kernel, stack
from hornbeam.jit.simd import magnitude, where

_ROWS_PER_READ = 512
_SMALLEST_ROUNDED, _LARGEST_ROUNDED = 2.0**-100, 2.0**20
"""Beyond them, float32 would lose what tells ids, times or tiny numbers apart."""


@inline
def _term(key: int, factor: int) -> int:
    """A key of 0 adds nothing, so a sparse table costs only its stored entries."""
    # Round floats differ only in their high bits, which a product would push out.
    return (key ^ ((key >> 32) & 0xFFFFFFFF) ^ ((key >> 48) & 0xFFFF)) * factor


@inline
def _factor(column: int) -> int:
    return derive(0, column) | 1


@inline
def _as_float32(key: int) -> int:
    value = float_of_key(key)
    is_rounded = (magnitude(value) > _SMALLEST_ROUNDED) & (magnitude(value) < _LARGEST_ROUNDED)
    return where(is_rounded, key_of_float(np.float64(np.float32(value))), key)


@kernel
def _add_dense(
    sources: Sources, columns: Int64s, are_rounded: Int64s, rows: Int64s, hashes: Int64s
) -> None:
    keys = stack(np.int64, _ROWS_PER_READ)
    # A few rows at a time, so that a row-major table is fetched once for all its columns.
    for start in range(0, len(rows), _ROWS_PER_READ):
        some, totals = rows[start : min(start + _ROWS_PER_READ, len(rows))], hashes[start:]
        for place in range(len(columns)):
            read_keys(sources[columns[place]], some, keys)
            if are_rounded[place]:
                for position in range(len(some)):
                    keys[position] = _as_float32(keys[position])
            factor = _factor(columns[place])
            for position in range(len(some)):
                totals[position] += _term(keys[position], factor)


@kernel
def _add_entries(keys: Int64s, columns: Int64s, rows: Int64s, sign: int, hashes: Int64s) -> None:
    for entry in range(len(keys)):
        hashes[rows[entry]] += sign * _term(keys[entry], _factor(columns[entry]))


def _add_sparse(features: SparseFeatures, columns: Array, rows: Array, hashes: Array) -> None:
    stored = features.keys.tocoo()
    is_wanted = np.isin(stored.col, columns)
    keys, entry_columns, entry_rows = (
        part[is_wanted].astype(np.int64) for part in (stored.data, stored.col, stored.row)
    )
    totals, if_empty = np.zeros(features.n_rows, np.int64), np.zeros(1, np.int64)
    _add_entries(keys, entry_columns, entry_rows, 1, totals)
    _add_entries(features.absent_keys[entry_columns], entry_columns, entry_rows, -1, totals)
    columns = columns[features.absent_keys[columns] != 0]
    _add_entries(features.absent_keys[columns], columns, np.zeros_like(columns), 1, if_empty)
    hashes += totals[rows] + if_empty


def hash_rows(
    features: Features, column_sets: Sequence[Array], rows: Array, rounded: Array | None = None
) -> Array:
    """Sets × rows, in one pass. The hash of two sets' union is the sum of their hashes.

    `rounded` marks the columns of floats, in a dense table, that are compared as float32, since
    one source of the rows may have stored them so.
    """
    hashes = np.zeros((len(column_sets), len(rows)), np.int64)
    for span, piece, places in rows_by_piece(features, rows):
        for columns, totals in zip(column_sets, hashes[:, span], strict=True):
            if isinstance(piece, DenseFeatures):
                are_rounded = np.zeros_like(columns) if rounded is None else rounded[columns]
                _add_dense(piece.sources, columns, are_rounded.astype(np.int64), places, totals)
            elif isinstance(piece, SparseFeatures):
                _add_sparse(piece, columns, places, totals)
    return hashes

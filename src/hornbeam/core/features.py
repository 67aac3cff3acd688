"""A table's features, read as keys where they lie in the user's memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.keys import key_of_float
from hornbeam.jit import Array, Int64s, data_address, inline, kernel, record, span_at

READABLE = tuple(np.dtype(dtype) for dtype in (np.float32, np.float64, np.int64, np.uint8))
FLOAT32, FLOAT64, INT64, _UINT8, KEYS = range(len(READABLE) + 1)
"""A source's form: a position in `READABLE`, or `KEYS` for values that already are keys."""

SOURCE = record(address=np.int64, stride=np.int64, form=np.int64)
Source: TypeAlias = Annotated[Any, SOURCE]
Sources: TypeAlias = Annotated[Array, SOURCE]


@dataclass(frozen=True)
class DenseFeatures:
    n_rows: int
    sources: Sources
    owners: list[Array]
    """The arrays that `sources` point into."""

    @property
    def n_features(self) -> int:
        return len(self.sources)

    def select(self, wanted: Array) -> DenseFeatures:
        return DenseFeatures(self.n_rows, self.sources[wanted], self.owners)


@dataclass(frozen=True)
class SparseFeatures:
    n_rows: int
    keys: Any
    """A SciPy matrix in canonical CSR or CSC form."""
    absent_keys: Int64s
    """For each feature, the key of zero."""

    @property
    def n_features(self) -> int:
        return len(self.absent_keys)

    def select(self, wanted: Array) -> SparseFeatures:
        return SparseFeatures(self.n_rows, self.keys[:, wanted], self.absent_keys[wanted])


@dataclass(frozen=True)
class PiecedFeatures:
    """The features of a table that is not in memory. Each use makes a pass over its pieces."""

    n_rows: int
    n_features: int
    read: Callable[[Array], Iterator[Features]]
    """The wanted features of each piece in turn."""

    def select(self, wanted: Array) -> PiecedFeatures:
        return PiecedFeatures(self.n_rows, len(wanted), lambda some: self.read(wanted[some]))


Features = DenseFeatures | SparseFeatures | PiecedFeatures


def pieces_of(features: Features) -> Iterator[tuple[slice, Features]]:
    """Each piece, and which rows it has. Features in memory are one piece."""
    if not isinstance(features, PiecedFeatures):
        yield slice(0, features.n_rows), features
        return
    start = 0
    for piece in features.read(np.arange(features.n_features)):
        yield slice(start, start + piece.n_rows), piece
        start += piece.n_rows


def rows_by_piece(features: Features, rows: Array) -> Iterator[tuple[slice, Features, Array]]:
    """For ascending `rows`, yield a slice of them, their piece, and their positions in it."""
    for span, piece in pieces_of(features) if len(rows) else ():
        start, stop = np.searchsorted(rows, [span.start, span.stop]).tolist()
        if start < stop:
            yield slice(start, stop), piece, rows[start:stop] - span.start


def is_ascending(rows: Array) -> bool:
    return bool(np.all(rows[:-1] <= rows[1:]))


@inline
def _read_numbers(source: Source, dtype: Any, rows: Int64s, keys: Int64s) -> None:
    address, stride = source.address, source.stride
    for position in range(len(rows)):
        value = span_at(address + rows[position] * stride, dtype, 1)[0]
        keys[position] = key_of_float(np.float64(value))


@kernel
def read_keys(source: Source, rows: Int64s, keys: Int64s) -> None:
    if source.form == FLOAT32:
        _read_numbers(source, np.float32, rows, keys)
    elif source.form == FLOAT64:
        _read_numbers(source, np.float64, rows, keys)
    elif source.form == INT64:
        _read_numbers(source, np.int64, rows, keys)
    elif source.form == _UINT8:
        _read_numbers(source, np.uint8, rows, keys)
    else:
        address, stride = source.address, source.stride
        for position in range(len(rows)):
            keys[position] = span_at(address + rows[position] * stride, np.int64, 1)[0]


def source_of(values: Array, is_keys: bool) -> tuple[int, int, int]:
    form = KEYS if is_keys else READABLE.index(values.dtype)
    return data_address(values), values.strides[0], form


def dense_features(n_rows: int, columns: Sequence[Array], are_keys: bool) -> DenseFeatures:
    sources = np.array([source_of(values, are_keys) for values in columns], SOURCE)
    return DenseFeatures(n_rows, sources, list(columns))


def keys_of(features: Features, place: int) -> Array:
    return np.asarray(read_rows(features.select(np.array([place])), np.arange(features.n_rows))[0])


def read_rows(features: Features, rows: Array) -> Array:
    """Features × rows of keys."""
    keys = np.empty((features.n_features, len(rows)), np.int64)
    if isinstance(features, DenseFeatures):
        for place, column_keys in enumerate(keys):
            read_keys(features.sources[place : place + 1], rows, column_keys)
    elif isinstance(features, PiecedFeatures):
        if not is_ascending(rows):
            order = np.argsort(rows)
            keys[:, order] = read_rows(features, rows[order])
            return keys
        for positions, piece, piece_rows in rows_by_piece(features, rows) if len(keys) else ():
            keys[:, positions] = read_rows(piece, piece_rows)
    else:
        stored = features.keys[rows].tocoo()
        keys[:], keys[stored.col, stored.row] = features.absent_keys[:, None], stored.data
    return keys


def dense_rows(features: Features, rows: Array) -> DenseFeatures:
    return dense_features(len(rows), list(read_rows(features, rows)), are_keys=True)


def take_rows(features: Features, rows: Array) -> Features:
    if isinstance(features, SparseFeatures):
        return SparseFeatures(len(rows), features.keys[rows], features.absent_keys)
    return dense_rows(features, rows)


def in_memory(features: Features) -> DenseFeatures | SparseFeatures:
    if isinstance(features, PiecedFeatures):
        return dense_rows(features, np.arange(features.n_rows))
    return features

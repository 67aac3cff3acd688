"""Assign a range of rows to each worker, wherever the rows are and however they are partitioned."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from distributed import Client

from hornbeam.data.columns import Column, Numbers
from hornbeam.data.inference import name_columns
from hornbeam.data.metadata import Declared
from hornbeam.data.pieces import pieces_of, table_in_pieces
from hornbeam.data.subset import table_of, take_rows
from hornbeam.data.table import Table, as_table

Ranges = dict[str, tuple[int, int]]
"""Each worker's address, and its first and stop rows."""
_CELLS_PER_CHUNK = 2**23


@dataclass(frozen=True)
class RowsOnCluster:
    """A Dask collection whose partitions the workers have computed."""

    futures: list[Any]
    bounds: list[int]
    """Each partition's first row, and then the number of rows."""

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]

    @property
    def is_lost(self) -> bool:
        return any(future.cancelled() for future in self.futures)

    def assign(self, client: Client, ranges: Ranges) -> list[list[Any]]:
        """For each worker, futures of its rows. One with no rows gets the empty columns."""
        parts: list[list[Any]] = [[] for _ in ranges]
        for future, (low, high) in zip(self.futures, pairwise(self.bounds), strict=True):
            for rank, start, stop in _overlaps(ranges, low, high):
                is_whole = stop - start == high - low
                parts[rank].append(future if is_whole else client.submit(_cut, future, start, stop))
        return [found or [client.submit(_cut, self.futures[0], 0, 0)] for found in parts]


@dataclass(frozen=True)
class RowsOnClient:
    """A table, or a value for each row, which the client sends out for each attempt."""

    values: Any
    is_lost = False

    @classmethod
    def of(cls, name: str, values: Any) -> RowsOnClient:
        if name.startswith("X"):
            values = as_table(values)
            _refuse_sparse(values.matrix)
            name_columns(values)
        elif not hasattr(values, "__getitem__"):
            raise ValueError(f"{name} must have a value for each row, but it is {values!r}.")
        return cls(values)

    @property
    def n_rows(self) -> int:
        return self.values.n_rows if isinstance(self.values, Table) else count_rows(self.values)

    def assign(self, client: Client, ranges: Ranges) -> list[list[Any]]:
        def send(part: Any, rank: int) -> Any:
            # Within a list, or Dask would send a list's or a tuple's items one by one.
            return client.scatter([part], list(ranges)[rank], hash=False)[0]

        table = self.values
        if not isinstance(table, Table):
            return [[send(_cut(table, *ends), rank)] for rank, ends in enumerate(ranges.values())]
        parts: list[list[Any]] = [[] for _ in ranges]
        for rows, piece in pieces_of(table, range(table.n_columns)):
            for rank, start, stop in _overlaps(ranges, rows.start, rows.stop):
                for first in range(start, stop, step := _CELLS_PER_CHUNK // table.n_columns + 1):
                    chunk = np.arange(first, min(first + step, stop))
                    parts[rank].append(send(_Chunk.of(take_rows(piece, chunk), table), rank))
        nothing = _Chunk([Numbers(np.empty(0))] * table.n_columns, table.names, {}, {})
        return [found or [send(nothing, rank)] for rank, found in enumerate(parts)]


@dataclass(frozen=True)
class _Chunk:
    columns: list[Column]
    names: list[Any] | None
    units: Mapping[str, str]
    categorical: Declared

    @classmethod
    def of(cls, part: Table, whole: Table) -> _Chunk:
        columns = [part.column(at) for at in range(part.n_columns)]
        return cls(columns, part.names, whole.units, whole.find_categorical())

    def as_table(self) -> Table:
        return table_of(self.columns, self.names).annotate(self.units, self.categorical)

    def __sizeof__(self) -> int:
        """Dask decides by this what to move to disk."""
        return sum(column[0].nbytes for column in self.columns)


def _overlaps(ranges: Ranges, low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Each worker that has some of these rows, and which, counted from the first of them."""
    for rank, (start, stop) in enumerate(ranges.values()):
        if max(start, low) < min(stop, high):
            yield rank, max(start, low) - low, min(stop, high) - low


def _cut(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def table_argument(name: str) -> str:
    """The table, X or X_val, that an argument of `fit` goes with."""
    return "X_val" if name.endswith("_val") else "X"


def _refuse_sparse(part: Any) -> None:
    if scipy.sparse.issparse(part):
        raise ValueError(
            "A sparse table cannot be fitted on a cluster. Make it dense, or fit locally."
        )


def count_rows(part: Any) -> int:
    _refuse_sparse(part)
    return len(part)


def as_one_table(parts: Sequence[Any], first_row: int) -> Table:
    parts = [part.as_table() if isinstance(part, _Chunk) else part for part in parts]
    pieces = [as_table(part) for part in parts]
    first = pieces[0]
    for piece in pieces:
        if (piece.n_columns, piece.names) != (first.n_columns, first.names):
            raise ValueError("The partitions of X do not all have the same columns.")
    are_floats = all(one.matrix is not None and one.matrix.dtype.kind == "f" for one in pieces)
    table = table_in_pieces(
        sum(piece.n_rows for piece in pieces),
        first.n_columns,
        first.names,
        lambda columns: map(as_table, parts),
        range(first.n_columns if are_floats else 0),
    )
    table.first_row = first_row
    return table.annotate_like(first)


def concatenated(parts: Sequence[Any]) -> Any:
    """The rows of all partitions, as one series, frame or array."""
    # An empty partition's type may be a guess, which would spread to the others.
    parts = [part for part in parts if np.shape(part)[0]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if nw.dependencies.is_pandas_series(parts[0]) or nw.dependencies.is_pandas_dataframe(parts[0]):
        return nw.dependencies.get_pandas().concat(parts, ignore_index=True)
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)

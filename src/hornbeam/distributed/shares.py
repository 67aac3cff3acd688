"""Deal a collection's rows to workers in ranges, whatever its partitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import narwhals as nw
import numpy as np
import scipy.sparse
from distributed import Client

from hornbeam.data.pieces import table_in_pieces
from hornbeam.data.table import Table, as_table


@dataclass(frozen=True)
class Partitions:
    futures: list[Any]
    bounds: list[int]
    """Each one's first row, and then the number of rows."""

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]

    def between(self, client: Client, start: int, stop: int) -> list[Any]:
        """Futures that hold just these rows. For none, one that is empty, to show the columns."""
        parts = []
        for future, (low, high) in zip(self.futures, pairwise(self.bounds), strict=True):
            if start <= low < high <= stop:
                parts.append(future)
            elif max(start, low) < min(stop, high):
                parts.append(client.submit(_cut, future, max(start - low, 0), stop - low))
        return parts or [client.submit(_cut, self.futures[0], 0, 0)]


def _cut(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def row_blocks(collection: Any) -> Any:
    """With all of a row in one partition."""
    if hasattr(collection, "chunks") and collection.ndim > 1:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection


def start_computing(client: Client, given: dict[str, Any]) -> dict[str, list[Any]]:
    """Futures of the partitions of each collection. What is in memory becomes one partition."""
    # Optimised one by one, X and y would each run a shuffle or a sample that they share.
    parts = {
        name: list(np.ravel(row_blocks(values).to_delayed(optimize_graph=False)))
        if hasattr(values, "chunks")
        else values.to_delayed(optimize_graph=False)
        if dask.is_dask_collection(values)
        else [dask.delayed(values, traverse=False)]
        for name, values in given.items()
    }
    everything = [part for own in parts.values() for part in own]
    futures = iter(client.compute(everything, optimize_graph=False))
    return {name: [next(futures) for _ in own] for name, own in parts.items()}


def count_rows(part: Any) -> int:
    if scipy.sparse.issparse(part):
        raise ValueError(
            "Sparse partitions cannot be fitted on a cluster. Make them dense, or fit locally."
        )
    return len(part)


def as_one_table(parts: Sequence[Any], first_row: int) -> Table:
    pieces = [as_table(part) for part in parts]
    first = pieces[0]
    for piece in pieces:
        if (piece.n_columns, piece.names) != (first.n_columns, first.names):
            raise ValueError("The partitions of X do not all have the same columns.")
    are_floats = all(own.matrix is not None and own.matrix.dtype.kind == "f" for own in pieces)
    table = table_in_pieces(
        sum(piece.n_rows for piece in pieces),
        first.n_columns,
        first.names,
        lambda columns: map(as_table, parts),
        range(first.n_columns if are_floats else 0),
    )
    table.first_row = first_row
    return table


def as_one_column(parts: Sequence[Any]) -> Any:
    """Or several side by side, as for a target with several outputs."""
    if len(parts) == 1:
        return parts[0]
    if nw.dependencies.is_pandas_series(parts[0]) or nw.dependencies.is_pandas_dataframe(parts[0]):
        return nw.dependencies.get_pandas().concat(parts, ignore_index=True)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)

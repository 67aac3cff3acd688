"""Some columns of a sparse matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.jit import Array, Int32s, Int64s, kernel

_COLUMNS_PER_ENTRY = 64
"""With more columns than this for each entry, a search is quicker than a table of all columns."""


def select_columns(matrix: Any, columns: Array) -> tuple[Array, Array, Array]:
    """The values, indices and bounds of `matrix[:, columns]`, in canonical form as `matrix` is."""
    is_ascending = bool((columns[:-1] < columns[1:]).all())
    if is_ascending and len(columns) == matrix.shape[1]:
        return matrix.data, matrix.indices, matrix.indptr
    is_int32 = matrix.indices.dtype == np.int32
    has_few_entries = matrix.nnz * _COLUMNS_PER_ENTRY < matrix.shape[1]
    if not (is_ascending and matrix.format == "csr" and (is_int32 or has_few_entries)):
        matrix = matrix[:, columns]
        matrix.sort_indices()  # SciPy leaves a row's entries in their old order.
        return matrix.data, matrix.indices, matrix.indptr
    if has_few_entries:
        return _select_by_search(matrix, columns)
    # The usual case at prediction, where SciPy would take longer than the trees.
    places, size = np.full(matrix.shape[1], -1, np.int32), len(matrix.indices) + 1
    places[columns] = np.arange(len(columns))
    entries, indices = np.empty(size, np.int64), np.empty(size, np.int32)
    bounds = matrix.indptr.astype(np.int32)
    count = _select(np.ascontiguousarray(matrix.indices), places, bounds, entries, indices)
    return matrix.data.take(entries[:count]), indices[:count].copy(), bounds


def dense_column(matrix: Any, column: int) -> Array:
    """A value for each row. SciPy's indexing of a CSR matrix takes as long as it is wide."""
    if matrix.format != "csr":
        return np.asarray(matrix[:, [column]].toarray()[:, 0])
    values, entries = (
        np.zeros(matrix.shape[0], matrix.dtype),
        np.flatnonzero(matrix.indices == column),
    )
    values[np.searchsorted(matrix.indptr, entries, side="right") - 1] = matrix.data[entries]
    return values


def _select_by_search(matrix: Any, columns: Array) -> tuple[Array, Array, Array]:
    places = np.searchsorted(columns, matrix.indices).astype(np.int32)
    entries = np.flatnonzero(np.append(columns, -1)[places] == matrix.indices)
    bounds = np.searchsorted(entries, matrix.indptr).astype(np.int32)
    return matrix.data[entries], places[entries], bounds


@kernel
def _select(columns: Int32s, places: Int32s, bounds: Int32s, entries: Int64s, kept: Int32s) -> int:
    """It turns the matrix's `bounds` into those of the entries that are kept, and counts these."""
    count, start = 0, 0
    for row in range(1, len(bounds)):
        for entry in range(start, bounds[row]):
            entries[count], kept[count] = entry, places[columns[entry]]
            count += places[columns[entry]] >= 0
        start, bounds[row] = bounds[row], count
    return count

"""Turn features into codes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.binning import find_codes
from hornbeam.core.dataset import (
    BYTES,
    COLUMN,
    PANEL_ALIGNMENT,
    PANEL_LANES,
    QUADS,
    SPARSE,
    WORDS,
    Bins,
    Codes,
    in_tile_order,
    panel_row_size,
)
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    Sources,
    SparseFeatures,
    is_ascending,
    read_keys,
    rows_by_piece,
)
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.data.memory import VECTOR_BYTES, large_empty
from hornbeam.jit import Array, Int64s, Struct, UInt32s, copy, inline, kernel, stack
from hornbeam.jit.team import Team

_BLOCK = 512
_DENSE_FROM = 0.3
"""A sparse column this full takes less memory as plain codes than it does in the input."""


@inline
def _narrow(codes: UInt32s, target: Any, step: int) -> None:
    for position in range(len(codes)):
        target[position * step] = codes[position]


class _Encoding(Struct):
    sources: Sources
    rows: Int64s
    bins: Bins
    codes: Codes
    first: int
    """Where the codes of the first of `rows` go."""


@kernel
def _encode_block(job: _Encoding, block: int, member: int) -> None:
    start = block * _BLOCK
    rows = job.rows[start : min(start + _BLOCK, len(job.rows))]
    start += job.first
    keys, found = stack(np.int64, _BLOCK)[: len(rows)], stack(np.uint32, _BLOCK)
    for feature in range(len(job.sources)):
        read_keys(job.sources[feature], rows, keys)
        column = job.codes.columns[feature]
        find_codes(job.bins, feature, keys, found)
        if column.step > 1:
            target = job.codes.bytes[column.start + start * column.step :]
            _narrow(found[: len(rows)], target, column.step)
        elif column.store == BYTES:
            _narrow(found[: len(rows)], job.codes.bytes[column.start + start :], 1)
        elif column.store == WORDS:
            _narrow(found[: len(rows)], job.codes.words[column.start + start :], 1)
        else:
            copy(found[: len(rows)], job.codes.quads[column.start + start :])


@kernel
def _encode_columns(bins: Bins, bounds: Int64s, keys: Int64s, codes: UInt32s) -> None:
    for feature in range(len(bounds) - 1):
        start, stop = bounds[feature], bounds[feature + 1]
        find_codes(bins, feature, keys[start:stop], codes[start:stop])


def encode(team: Team, features: Features, bins: Bins, rows: Array, by_row: bool = False) -> Codes:
    """The codes of some rows. `by_row` puts them straight into panels, which only boosters read."""
    if isinstance(features, SparseFeatures):
        return _encode_sparse(features, bins, rows)
    if isinstance(features, DenseFeatures):
        parts: Any = [(slice(0, len(rows)), features, rows)]
    elif is_ascending(rows):
        parts = rows_by_piece(features, rows)
    else:
        order = np.argsort(rows)
        codes = encode(team, features, bins, rows[order], by_row)
        for column in each_column(codes):
            column[order] = column.copy()
        return codes
    codes = empty_codes(bins, len(rows), by_row)
    for span, piece, piece_rows in parts:
        job = _Encoding(piece.sources, piece_rows, bins, codes, span.start)
        run_in_chunks(
            team, _encode_block, job, -(-len(piece_rows) // _BLOCK), _BLOCK * piece.n_features
        )
    return codes


def empty_codes(bins: Bins, n_rows: int, by_row: bool = False) -> Codes:
    columns, stores = _allocate(bins, n_rows, np.ones(len(bins.features), bool), by_row)
    return Codes(n_rows, columns, *stores, np.empty(0, np.uint32), np.empty(0, np.uint32))


def each_column(codes: Codes) -> list[Array]:
    """Each feature's stored codes."""
    stores = codes.bytes, codes.words, codes.quads, codes.sparse_codes
    return [
        stores[store][start:stop:step] for store, start, stop, _, step in codes.columns.tolist()
    ]


def stored_arrays(codes: Codes) -> list[Array]:
    """As `each_column`, but the sparse columns' codes come together, after their bounds."""
    is_sparse = codes.columns["store"] == SPARSE
    if not is_sparse.any():
        return each_column(codes)
    others = each_column(replace(codes, columns=codes.columns[~is_sparse]))
    return [*others, codes.columns["start"], codes.columns["stop"], codes.sparse_codes]


def in_whole_blocks(codes: Codes, bins: Bins, block: int) -> Codes:
    """The codes of the rows that `workers.in_whole_blocks` leaves this worker with."""
    if workers.size() == 1:
        return codes
    columns = each_column(codes)
    heads = np.stack([column[:block] for column in columns], axis=1)
    n_passed, taken = workers.handed_over(heads, codes.n_rows, block)
    n_kept = codes.n_rows - n_passed
    moved = empty_codes(bins, n_kept + len(taken))
    for old, new, more in zip(columns, each_column(moved), taken.T, strict=True):
        new[:n_kept], new[n_kept:] = old[n_passed:], more
    return moved


def _allocate(
    bins: Bins, n_rows: int, is_dense: Array, by_row: bool = False
) -> tuple[Array, tuple[Array, Array, Array]]:
    columns, n_codes = np.zeros(len(is_dense), COLUMN), bins.features["n_codes"]
    columns["store"] = np.select(
        [~is_dense, n_codes > 2**16, n_codes > 2**8], [SPARSE, QUADS, WORDS], BYTES
    )
    columns["step"] = 1
    n_panel_bytes = _place_in_panels(columns, bins, n_rows) if by_row else 0
    # An odd number of cache lines apart, so that one row's codes do not compete for a cache set.
    length = (-(-n_rows // 64) | 1) * 64

    def place(store: int, dtype: Any, first: int = 0) -> Array:
        stored = np.flatnonzero((columns["store"] == store) & (columns["step"] == 1))
        columns["start"][stored] = first + np.arange(len(stored)) * length
        columns["stop"][stored] = columns["start"][stored] + n_rows
        return large_empty(first + len(stored) * length, dtype, VECTOR_BYTES * n_rows)

    return columns, (
        place(BYTES, np.uint8, n_panel_bytes),
        place(WORDS, np.uint16),
        place(QUADS, np.uint32),
    )


def _place_in_panels(columns: Array, bins: Bins, n_rows: int) -> int:
    """Return the panels' size, with padding to read a whole vector at the last row."""
    order, size = in_tile_order(bins), 0
    order = order[columns["store"][order] == BYTES]
    for first in range(0, len(order), PANEL_LANES):
        lanes = order[first : first + PANEL_LANES]
        columns["step"][lanes] = step = max(panel_row_size(len(lanes)), 2)
        columns["start"][lanes] = size + np.arange(len(lanes))
        columns["stop"][lanes] = size = size + step * n_rows
        size += -size % PANEL_ALIGNMENT
    return size + PANEL_ALIGNMENT


def _encode_sparse(features: SparseFeatures, bins: Bins, rows: Array) -> Codes:
    is_whole = np.array_equal(rows, np.arange(features.n_rows))
    matrix = (features.keys if is_whole else features.keys.tocsr()[rows]).tocsc()
    matrix.sort_indices()
    bounds, n_features = matrix.indptr.astype(np.int64), len(bins.features)
    found, absent = np.empty(matrix.nnz, np.uint32), np.empty(n_features, np.uint32)
    _encode_columns(bins, bounds, matrix.data, found)
    _encode_columns(bins, np.arange(n_features + 1), features.absent_keys, absent)

    is_dense = np.diff(bounds) >= _DENSE_FROM * len(rows)
    columns, stores = _allocate(bins, len(rows), is_dense)
    for feature in np.flatnonzero(is_dense):
        column, entries = columns[feature], slice(bounds[feature], bounds[feature + 1])
        dense = stores[column["store"]][column["start"] : column["stop"]]
        dense[:] = absent[feature]
        dense[matrix.indices[entries]] = found[entries]
    columns["start"][~is_dense] = bounds[:-1][~is_dense]
    columns["stop"][~is_dense] = bounds[1:][~is_dense]
    columns["absent_code"] = absent
    return Codes(len(rows), columns, *stores, matrix.indices.astype(np.uint32), found)

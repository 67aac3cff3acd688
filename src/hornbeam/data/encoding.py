"""Turn features into codes."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import BYTES, COLUMN, SPARSE, WORDS, Bins, Codes
from hornbeam.core.features import DenseFeatures, Features, Sources, SparseFeatures, read_keys
from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.jit import Array, Int64s, Struct, UInt16s, copy, kernel, stack
from hornbeam.jit.simd import count_true, load, where
from hornbeam.jit.team import Team, run_tasks

_WIDTH = 16
_TABLE = _WIDTH * _WIDTH
_BLOCK = 512
_DENSE_FROM = 0.3
"""A sparse column this full takes less memory as plain codes than it does in the input."""


@kernel
def _find_codes(bins: Bins, feature: int, keys: Int64s, codes: UInt16s) -> None:
    binning = bins.features[feature]
    if binning.is_category:
        for position in range(len(keys)):
            codes[position] = where(keys[position] == MISSING, 0, keys[position] + 1)
        return
    edges = bins.edges[binning.first_edge : binning.first_edge + binning.n_codes - 2]
    if len(edges) >= _TABLE or len(keys) < _WIDTH:
        for position in range(len(keys)):
            key, below, size = keys[position], 0, len(edges)
            while size > 0:
                half = size >> 1
                below += (size - half) * (edges[below + half] < key)
                size = half
            codes[position] = below + (key != MISSING)
        return
    # Two comparisons of sixteen edges each: which stretch of the table, then where in it.
    table, ends = stack(np.int64, _TABLE), stack(np.int64, _WIDTH)
    for edge in range(_TABLE):
        table[edge] = HIGHEST
    copy(edges, table)
    for stretch in range(_WIDTH):
        ends[stretch] = table[stretch * _WIDTH + _WIDTH - 1]
    stretch_ends, is_short = load(ends, 0, _WIDTH), len(edges) < _WIDTH
    for position in range(len(keys)):
        key = keys[position]
        start = 0 if is_short else count_true(stretch_ends < key) * _WIDTH
        codes[position] = start + count_true(load(table, start, _WIDTH) < key) + (key != MISSING)


class _Encoding(Struct):
    sources: Sources
    rows: Int64s
    bins: Bins
    codes: Codes


@kernel
def _encode_block(job: _Encoding, block: int, member: int) -> None:
    start = block * _BLOCK
    rows = job.rows[start : min(start + _BLOCK, len(job.rows))]
    keys, found = stack(np.int64, _BLOCK)[: len(rows)], stack(np.uint16, _BLOCK)
    for feature in range(len(job.sources)):
        read_keys(job.sources[feature], rows, keys)
        column = job.codes.columns[feature]
        if column.store == WORDS:
            _find_codes(job.bins, feature, keys, job.codes.words[column.start + start :])
        else:
            _find_codes(job.bins, feature, keys, found)
            target = job.codes.bytes[column.start + start :]
            for position in range(len(rows)):
                target[position] = found[position]


@kernel
def _encode_columns(bins: Bins, bounds: Int64s, keys: Int64s, codes: UInt16s) -> None:
    for feature in range(len(bounds) - 1):
        start, stop = bounds[feature], bounds[feature + 1]
        _find_codes(bins, feature, keys[start:stop], codes[start:stop])


def encode(team: Team, features: Features, bins: Bins, rows: Array) -> Codes:
    if isinstance(features, DenseFeatures):
        columns, in_bytes, in_words = _allocate(bins, len(rows), np.ones(len(bins.features), bool))
        nothing = np.empty(0, np.uint32), np.empty(0, np.uint16)
        codes = Codes(len(rows), columns, in_bytes, in_words, *nothing)
        job = _Encoding(features.sources, rows, bins, codes)
        run_tasks(team, _encode_block, job, -(-len(rows) // _BLOCK))
        return codes
    return _encode_sparse(features, bins, rows)


def _allocate(bins: Bins, n_rows: int, is_dense: Array) -> tuple[Array, Array, Array]:
    columns = np.zeros(len(is_dense), COLUMN)
    columns["store"] = np.where(
        is_dense, np.where(bins.features["n_codes"] > 256, WORDS, BYTES), SPARSE
    )
    # An odd number of cache lines apart, so that one row's codes do not compete for a cache set.
    length = (-(-n_rows // 64) | 1) * 64
    stores = []
    for store, dtype in ((BYTES, np.uint8), (WORDS, np.uint16)):
        own = np.flatnonzero(columns["store"] == store)
        columns["start"][own] = np.arange(len(own)) * length
        stores.append(np.empty(len(own) * length, dtype))
    columns["stop"] = columns["start"] + n_rows
    return columns, stores[0], stores[1]


def _encode_sparse(features: SparseFeatures, bins: Bins, rows: Array) -> Codes:
    matrix = features.keys if len(rows) == features.n_rows else features.keys.tocsr()[rows]
    matrix = matrix.tocsc()
    matrix.sort_indices()
    bounds, n_features = matrix.indptr.astype(np.int64), len(bins.features)
    found, absent = np.empty(matrix.nnz, np.uint16), np.empty(n_features, np.uint16)
    _encode_columns(bins, bounds, matrix.data, found)
    _encode_columns(bins, np.arange(n_features + 1), features.absent_keys, absent)

    is_dense = np.diff(bounds) >= _DENSE_FROM * len(rows)
    columns, in_bytes, in_words = _allocate(bins, len(rows), is_dense)
    for feature in np.flatnonzero(is_dense):
        column, entries = columns[feature], slice(bounds[feature], bounds[feature + 1])
        own = (in_bytes if column["store"] == BYTES else in_words)[column["start"] : column["stop"]]
        own[:] = absent[feature]
        own[matrix.indices[entries]] = found[entries]
    columns["start"][~is_dense] = bounds[:-1][~is_dense]
    columns["stop"][~is_dense] = bounds[1:][~is_dense]
    columns["absent_code"] = absent
    return Codes(len(rows), columns, in_bytes, in_words, matrix.indices.astype(np.uint32), found)

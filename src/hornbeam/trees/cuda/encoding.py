"""Turn features into codes on the device. Host rows pass through it a piece at a time."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.features import Features, read_rows, rows_by_piece
from hornbeam.core.keys import MISSING, key_of_float
from hornbeam.jit import Array, inline
from hornbeam.jit.cuda import (
    DeviceArray,
    DeviceKernel,
    Shape,
    cuda,
    device_empty,
    device_function,
    is_on_device,
    read,
    to_device,
)
from hornbeam.jit.simd import convert
from hornbeam.trees.cuda.arrays import Binnings, Float64Table, Int64s, Words

Float32Matrix: TypeAlias = Annotated[Any, Shape(np.float32, 2, is_strided=True)]
Float64Matrix: TypeAlias = Annotated[Any, Shape(np.float64, 2, is_strided=True)]
KeyMatrix: TypeAlias = Annotated[Any, Shape(np.int64, 2, is_strided=True)]
FLOAT_MATRICES = {np.dtype(np.float32): Float32Matrix, np.dtype(np.float64): Float64Matrix}
_CELLS_PER_PIECE = 2**24


@device_function
def code_at(words: Words, n_bits: int, row: int, feature: int) -> Any:
    bit = np.int64(feature) * n_bits
    return (np.int64(words[row, bit >> 5]) >> (bit & 31)) & ((1 << n_bits) - 1)


@inline
def key_of_number(value: Any) -> int:
    return key_of_float(np.float64(value))


@inline
def _same(key: int) -> int:
    return key


@device_function
def _find_code(binning: Any, edges: Int64s, key: int) -> Any:
    if key == MISSING:
        return 0
    if binning.is_category:
        return key + 1
    below, size = 0, binning.n_codes - 2
    while size > 0:
        half = size >> 1
        if edges[binning.first_edge + below + half] < key:
            below += size - half
        size = half
    return below + 1


def _encoder(matrix_type: Any, key_of: Any) -> DeviceKernel:
    def encode(
        matrix: Any,
        rows: Int64s,
        columns: Int64s,
        binnings: Binnings,
        edges: Int64s,
        n_bits: int,
        first_row: int,
        words: Words,
    ) -> None:
        n_words, per_word = words.shape[1], 32 // n_bits
        for item in range(cuda.grid(1), len(rows) * n_words, cuda.gridsize(1)):
            place, word, codes = item // n_words, item % n_words, np.int64(0)
            for lane in range(min(per_word, len(binnings) - word * per_word)):
                feature = word * per_word + lane
                key = key_of(matrix[rows[place], columns[feature]])
                codes |= _find_code(binnings[feature], edges, key) << (lane * n_bits)
            words[first_row + place, word] = convert(codes, np.int32)

    return DeviceKernel(encode, matrix_type)


def _gather(matrix: Any, rows: Int64s, columns: Int64s, cells: Float64Table) -> None:
    for item in range(cuda.grid(1), len(rows) * len(columns), cuda.gridsize(1)):
        column, row = item // len(rows), item % len(rows)
        cells[column, row] = matrix[rows[row], columns[column]]


_ENCODE = {dtype: _encoder(kind, key_of_number) for dtype, kind in FLOAT_MATRICES.items()}
_ENCODE[np.dtype(np.int64)] = _encoder(KeyMatrix, _same)
_GATHER = {dtype: DeviceKernel(_gather, kind) for dtype, kind in FLOAT_MATRICES.items()}


def fetch_cells(matrix: DeviceArray, rows: Array, columns: Array) -> Array:
    """Some rows × columns of a device matrix, on the host."""
    cells = device_empty((len(columns), len(rows)), np.float64)
    _GATHER[matrix.dtype].by_threads(cells.size, matrix, to_device(rows), to_device(columns), cells)
    return read(cells).T


class DeviceCodes:
    """The codes of some `rows`, which must be in order."""

    def __init__(self, bins: Bins, rows: Array) -> None:
        self.n_rows, self._rows = len(rows), rows
        self.binnings, self._edges = to_device(bins.features), to_device(bins.edges)
        self.n_bits = 8 if bins.features["n_codes"].max() <= 256 else 16
        self.words = device_empty((len(rows), -(-len(bins.features) * self.n_bits // 32)), np.int32)

    def _encode(self, matrix: DeviceArray, rows: Array, columns: DeviceArray, first: int) -> None:
        arguments = to_device(rows), columns, self.binnings, self._edges, self.n_bits, first
        n_words = len(rows) * self.words.shape[1]
        _ENCODE[matrix.dtype].by_threads(n_words, matrix, *arguments, self.words)

    def fill_from_matrix(self, matrix: Any, positions: Array) -> None:
        """From floats on either device. `positions` has each feature's column."""
        columns, rows = to_device(positions), self._rows
        if is_on_device(matrix):
            self._encode(matrix, rows, columns, 0)
            return
        size = max(_CELLS_PER_PIECE // matrix.shape[1], 1)
        for start in range(0, len(matrix), size):
            first, stop = np.searchsorted(rows, [start, start + size])
            piece, wanted = matrix[start : start + size], rows[first:stop] - start
            if 2 * len(wanted) < len(piece):
                piece, wanted = piece[wanted], np.arange(len(wanted))
            if len(wanted):
                self._encode(to_device(piece), wanted, columns, first)

    def fill_from_features(self, features: Features) -> None:
        columns = to_device(np.arange(features.n_features))
        size = max(_CELLS_PER_PIECE // features.n_features, 1)
        for extent, piece, rows in rows_by_piece(features, self._rows):
            for first in range(0, len(rows), size):
                keys = read_rows(piece, rows[first : first + size]).T
                self._encode(to_device(keys), np.arange(len(keys)), columns, extent.start + first)

"""Read a block of rows into columns of keys.

A *short key* is an int32. For a float32 it is what a key is for a float64, and for a categorical
feature it is the code.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from hornbeam.core.features import FLOAT32, FLOAT64, READABLE, Sources, read_keys
from hornbeam.core.keys import MISSING
from hornbeam.inference.bitmask.bits import BLOCK, WORDS
from hornbeam.inference.bitmask.masks import mask_keys, mask_short_keys
from hornbeam.inference.bitmask.sparse_masks import mask_entries, read_entries
from hornbeam.inference.traversal.compact_walk import walk_entries
from hornbeam.inference.traversal.plain_walk import InputRows
from hornbeam.jit import (
    Bytes,
    Int32s,
    Int64s,
    Struct,
    Task,
    call,
    clear,
    inline,
    kernel,
    prefetch,
    span_at,
    stack,
)
from hornbeam.jit.lookups import load_four_columns
from hornbeam.jit.simd import lane_min, load, minimum, store, where
from hornbeam.jit.spans import CACHE_LINE

SHORT_MISSING = -(2**31)
_TILE_BYTES = 2**14


def _float_reader(form: int, bits: Any) -> Any:
    size, missing = np.dtype(bits).itemsize, int(np.iinfo(bits).min)
    infinity = int(np.array(np.inf, READABLE[form]).view(bits))

    @inline
    def as_keys(values: Any) -> Any:
        magnitude = values & ~missing
        return where(magnitude > infinity, missing, where(values < 0, 0 - magnitude, magnitude))

    @inline
    def are_side_by_side(sources: Sources, place: int) -> bool:
        first, n_alike = sources[place], 0
        for at in range(place, min(place + 4, len(sources))):
            other, address = sources[at], first.address + (at - place) * size
            n_alike += (
                (other.form == form) & (other.stride == first.stride) & (other.address == address)
            )
        return n_alike == 4 and first.stride >= 4 * size

    @inline
    def read(sources: Sources, start: int, count: int, keys: Any) -> None:
        """Whole vectors of the features that have this form."""
        place = 0
        while place < len(sources):
            source, out, n_read = sources[place], keys[place * BLOCK :], 1
            first, step = source.address + start * source.stride, source.stride // size
            if source.form != form:
                pass
            elif step == 1:
                for row in range(0, count, WORDS):
                    store(out, row, as_keys(load(span_at(first, bits, count), row, WORDS)))
            elif are_side_by_side(sources, place):
                matrix, n_read = span_at(first, bits, count * step), 4
                for row in range(0, count, WORDS):
                    columns = load_four_columns(matrix[row * step :], step)
                    for column in range(4):
                        store(out, column * BLOCK + row, as_keys(columns[column]))
            else:
                stride = source.stride
                for row in range(count):
                    out[row] = span_at(first + row * stride, bits, 1)[0]
                for row in range(0, count, WORDS):
                    store(out, row, as_keys(load(out, row, WORDS)))
            place += n_read

    @inline
    def read_in_tiles(sources: Sources, start: int, count: int, keys: Any) -> None:
        widest = 1
        for place in range(len(sources)):
            widest = max(widest, sources[place].stride)
        # The rows of a matrix stay in cache while each of their columns is read.
        tile, n_whole = max(_TILE_BYTES // widest & -WORDS, WORDS), count & -WORDS
        for row in range(0, n_whole, tile):
            read(sources, start + row, min(tile, n_whole - row), keys[row:])
        for place in range(len(sources) if count < BLOCK else 0):
            source, out = sources[place], keys[place * BLOCK + n_whole :]
            if source.form == form:
                first = source.address + (start + n_whole) * source.stride
                for row in range(count - n_whole):
                    out[row] = span_at(first + row * source.stride, bits, 1)[0]
                store(out, 0, as_keys(load(out, 0, WORDS)))

    return read_in_tiles


_singles, _doubles = _float_reader(FLOAT32, np.int32), _float_reader(FLOAT64, np.int64)


@kernel
def _read_singles(sources: Sources, start: int, count: int, keys: Int32s) -> None:
    _singles(sources, start, count, keys)


@kernel
def _read_doubles(sources: Sources, start: int, count: int, keys: Int64s) -> None:
    _doubles(sources, start, count, keys)


class Readers(Struct):
    """A kernel is None, and so not compiled, unless some feature has its form."""

    has_singles: bool
    has_doubles: bool
    read_singles: Task
    read_doubles: Task
    mask_short_keys: Task
    mask_keys: Task
    read_entries: Task
    mask_entries: Task
    walk_entries: Task


def readers_of(rows: InputRows, walks_entries: bool) -> Readers:
    forms = set(rows.sources["form"].tolist())
    is_sparse = len(rows.bounds) > 0
    has_keys = not is_sparse and forms != {FLOAT32}
    return _readers(FLOAT32 in forms, FLOAT64 in forms, has_keys, is_sparse, walks_entries)


@cache
def _readers(singles: bool, doubles: bool, keys: bool, sparse: bool, walks: bool) -> Readers:
    return Readers(
        has_singles=singles,
        has_doubles=doubles,
        read_singles=_read_singles if singles else None,
        read_doubles=_read_doubles if doubles else None,
        mask_short_keys=mask_short_keys if singles else None,
        mask_keys=mask_keys if keys else None,
        read_entries=read_entries if sparse else None,
        mask_entries=mask_entries if sparse else None,
        walk_entries=walk_entries if sparse and walks else None,
    )


@inline
def is_single(rows: InputRows, place: int) -> bool:
    return rows.sources[place].form == FLOAT32


@inline
def _lowest(keys: Any) -> int:
    lowest = load(keys, 0, 64)
    for row in range(64, BLOCK, 64):
        lowest = minimum(lowest, load(keys, row, 64))
    return lane_min(lowest)


@kernel
def read_columns(
    rows: InputRows,
    readers: Readers,
    is_categorical: Bytes,
    needs_keys: bool,
    start: int,
    count: int,
    keys: Int64s,
    short_keys: Int32s,
) -> bool:
    """Read a block, and return whether any ordered feature has a missing value.

    A float32 gets a full key, as well as a short one, only if `needs_keys`.
    """
    numbers, has_missing = stack(np.int64, BLOCK)[:count], False
    for row in range(count):
        numbers[row] = start + row
    if count < BLOCK:
        clear(keys)
        clear(short_keys)
    if readers.has_singles:
        call(readers.read_singles, (rows.sources, start, count, short_keys))
    if readers.has_doubles:
        call(readers.read_doubles, (rows.sources, start, count, keys))
    for place in range(len(is_categorical)):
        full, short = keys[place * BLOCK :], short_keys[place * BLOCK :]
        is_short = is_single(rows, place)
        is_unread = rows.sources[place].form != FLOAT64
        if is_unread and (needs_keys or not is_short):
            read_keys(rows.sources[place], numbers, full)
        if is_categorical[place]:
            for row in range(count):
                short[row] = where(full[row] == MISSING, 0, full[row] + 1)
        elif not has_missing:
            has_missing = _lowest(short) == SHORT_MISSING if is_short else _lowest(full) == MISSING
    return has_missing


@kernel
def prefetch_column(sources: Sources, place: int, start: int, quarter: int) -> None:
    """Prefetch a quarter of a feature's values in a block, which may lie past the last row."""
    source = sources[place]
    address, size = source.address + start * source.stride, source.stride * BLOCK // 4
    if source.stride > 8:  # The features of a matrix divide its rows among them.
        size //= len(sources)
        address += 4 * place * size
    ahead = span_at(address + quarter * size, np.uint8, size)
    for at in range(0, size if size <= 2 * BLOCK else 0, CACHE_LINE):
        prefetch(ahead, at)

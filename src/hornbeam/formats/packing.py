"""Compress an array for the model file.

Items go in blocks, and within a block their first bytes come first, then their second, and so on.
Most bytes of a node are alike from one node to the next, and Zstandard then removes them.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard

from hornbeam.jit import Array

BLOCK_ITEMS = 2**16
_FREE_BYTES, _HIGHEST_RATIO = 2**28, 5_000
_SKIPPABLE_FRAME = 0x184D2A50


def pack(array: Array) -> Array:
    packed = io.BytesIO()
    with zstandard.ZstdCompressor(level=1).stream_writer(packed, closefd=False) as writer:
        for start in range(0, len(array), BLOCK_ITEMS):
            block = array[start : start + BLOCK_ITEMS].view(np.uint8).reshape(-1, array.itemsize)
            for nth_bytes in np.ascontiguousarray(block[:, _byte_places(array.dtype)].T):
                writer.write(nth_bytes.data)
                writer.flush(zstandard.FLUSH_BLOCK)  # Each is compressed separately.
    # Leaves of thousands of classes are nearly all zeros, and must still pass `check_sizes`.
    if (lacking := -(-array.nbytes // _HIGHEST_RATIO) - packed.tell()) > 0:
        packed.write(struct.pack("<II", _SKIPPABLE_FRAME, lacking) + bytes(lacking))
    return np.frombuffer(packed.getbuffer(), np.uint8)


def _byte_places(dtype: np.dtype[Any]) -> Array:
    """An item's bytes, less the padding of a record."""
    fields = dtype.fields.values() if dtype.fields else [(dtype, 0)]
    return np.concatenate([field[1] + np.arange(field[0].itemsize) for field in fields])


def check_sizes(arrays: Sequence[tuple[Array, np.dtype[Any], int]]) -> None:
    """Refuse a small file that claims to unpack into more than any model does."""
    if any(type(length) is not int or length < 0 for _, _, length in arrays):
        raise ValueError("an array has no length")
    claimed = sum(dtype.itemsize * length for _, dtype, length in arrays)
    if claimed > _FREE_BYTES + _HIGHEST_RATIO * sum(packed.nbytes for packed, _, _ in arrays):
        raise ValueError(f"it claims to unpack into {claimed:,} bytes")


def unpack(packed: Array, dtype: np.dtype[Any], length: int) -> Array:
    array, places = np.zeros(length, dtype), _byte_places(dtype)
    reader = zstandard.ZstdDecompressor().stream_reader(packed.tobytes())
    for start in range(0, length, BLOCK_ITEMS):
        block = array[start : start + BLOCK_ITEMS].view(np.uint8).reshape(-1, dtype.itemsize)
        try:
            shuffled = np.frombuffer(reader.read(len(block) * len(places)), np.uint8)
        except zstandard.ZstdError as error:
            raise ValueError(f"an array cannot be unpacked ({error})") from error
        if len(shuffled) != len(block) * len(places):
            raise ValueError("an array is shorter than its header says")
        block[:, places] = shuffled.reshape(len(places), -1).T
    return array

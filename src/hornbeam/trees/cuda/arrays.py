"""The types of device arrays, and what the threads of a block do together."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.dataset import BINNING
from hornbeam.core.tree import NODE, SCALE, SPLIT
from hornbeam.jit import Array, record
from hornbeam.jit.cuda import Shape, cuda, device_function

SEGMENT = record(start=np.int64, stop=np.int64, first_chunk=np.int64)
"""A node's part of the list of rows. Blocks take it in *chunks*, numbered through all nodes."""

Bytes: TypeAlias = Annotated[Any, Shape(np.uint8)]
ByteTable: TypeAlias = Annotated[Any, Shape(np.uint8, 2)]
Int32s: TypeAlias = Annotated[Any, Shape(np.int32)]
Int64s: TypeAlias = Annotated[Any, Shape(np.int64)]
Int64Table: TypeAlias = Annotated[Any, Shape(np.int64, 2)]
Float32Table: TypeAlias = Annotated[Any, Shape(np.float32, 2)]
Float64s: TypeAlias = Annotated[Any, Shape(np.float64)]
Float64Table: TypeAlias = Annotated[Any, Shape(np.float64, 2)]
Binnings: TypeAlias = Annotated[Any, Shape(BINNING)]
Nodes: TypeAlias = Annotated[Any, Shape(NODE)]
Splits: TypeAlias = Annotated[Any, Shape(SPLIT)]
Scales: TypeAlias = Annotated[Any, Shape(SCALE)]
Segments: TypeAlias = Annotated[Any, Shape(SEGMENT)]
Words: TypeAlias = Annotated[Any, Shape(np.int32, 2)]
"""Rows × words of codes: four of a byte each or, if a feature needs it, two of two bytes."""
Histograms: TypeAlias = Annotated[Any, Shape(np.int64, 3)]
"""Slots × channels × buckets. The channels are gradients, Hessians and, if needed, counts."""


def in_chunks(starts: Array, stops: Array, chunk_size: int) -> tuple[Array, int]:
    """The segments, and how many chunks they have."""
    segments = np.empty(len(starts), SEGMENT)
    segments["start"], segments["stop"] = starts, stops
    counts = -((segments["start"] - segments["stop"]) // chunk_size)
    segments["first_chunk"] = np.cumsum(counts) - counts
    return segments, int(counts.sum())


@device_function
def find_chunk(segments: Segments, n_segments: int, chunk: int, chunk_size: int) -> Any:
    """The number of the chunk's segment, and the chunk's start and stop."""
    low, high = 0, n_segments
    while high - low > 1:
        middle = (low + high) >> 1
        if segments[middle].first_chunk <= chunk:
            low = middle
        else:
            high = middle
    start = segments[low].start + (chunk - segments[low].first_chunk) * chunk_size
    return low, start, min(start + chunk_size, segments[low].stop)


@device_function
def block_total(buffer: Any, value: Any) -> Any:
    """The sum of all threads' values, in a fixed order. Only thread 0 gets it."""
    buffer[cuda.threadIdx.x] = value
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for thread in range(1, cuda.blockDim.x):
            value += buffer[thread]
    cuda.syncthreads()
    return value

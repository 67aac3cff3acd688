"""The types of device arrays, and what the threads of a block do together."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.dataset import BINNING
from hornbeam.core.tree import NODE, SCALE, SPLIT
from hornbeam.jit import Array, record
from hornbeam.jit.cuda import Shape, cuda, device_function

STRETCH = record(start=np.int64, stop=np.int64, first_chunk=np.int64)
"""Where a node's rows are listed. Blocks take them in *chunks*, numbered through all nodes."""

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
Stretches: TypeAlias = Annotated[Any, Shape(STRETCH)]
Words: TypeAlias = Annotated[Any, Shape(np.int32, 2)]
"""Rows × words of codes: four of a byte each or, if a feature needs it, two of two bytes."""
Histograms: TypeAlias = Annotated[Any, Shape(np.int64, 3)]
"""Slots × planes × buckets. The planes are gradients, Hessians and, if they matter, counts."""


def in_chunks(starts: Array, stops: Array, chunk_size: int) -> tuple[Array, int]:
    """The stretches, and how many chunks they have."""
    stretches = np.empty(len(starts), STRETCH)
    stretches["start"], stretches["stop"] = starts, stops
    counts = -((stretches["start"] - stretches["stop"]) // chunk_size)
    stretches["first_chunk"] = np.cumsum(counts) - counts
    return stretches, int(counts.sum())


@device_function
def find_chunk(stretches: Stretches, n_stretches: int, chunk: int, chunk_size: int) -> Any:
    """Its stretch's number, and its own start and stop."""
    low, high = 0, n_stretches
    while high - low > 1:
        middle = (low + high) >> 1
        if stretches[middle].first_chunk <= chunk:
            low = middle
        else:
            high = middle
    start = stretches[low].start + (chunk - stretches[low].first_chunk) * chunk_size
    return low, start, min(start + chunk_size, stretches[low].stop)


@device_function
def block_total(room: Any, value: Any) -> Any:
    """The sum of all threads' values, in a fixed order. Only thread 0 gets it."""
    room[cuda.threadIdx.x] = value
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for thread in range(1, cuda.blockDim.x):
            value += room[thread]
    cuda.syncthreads()
    return value

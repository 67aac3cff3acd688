"""Fill the histograms of a batch of nodes, and subtract them from their parents'.

A block takes a chunk of one node's rows and a *group* of neighbouring words of codes, whose buckets
fit in shared memory. A thread keeps to one word, so a warp reads rows whole and spreads its atomic
additions over many features. Packed sums fit 32 bits, which shared memory adds natively.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.tree import NONE
from hornbeam.jit import Array, record
from hornbeam.jit.cuda import DeviceKernel, Shape, cuda, device_kernel
from hornbeam.trees.cuda.arrays import (
    Histograms,
    Int32s,
    Int64s,
    Int64Table,
    Segments,
    Words,
    find_chunk,
)

FILL_THREADS = 512
SHARED_BYTES = 48 * 1024
"""The most that a block may declare statically."""
GROUP = record(first_word=np.int64, n_words=np.int64, start=np.int64, n_buckets=np.int64)
Groups: TypeAlias = Annotated[Any, Shape(GROUP)]


def group_words(word_sizes: Array, most_words: int, capacity: int) -> Array:
    """Runs of words with at most `capacity` buckets. A word with more is a group by itself."""
    groups: list[tuple[int, int, int, int]] = []
    for word, size in enumerate(word_sizes.tolist()):
        first, n_words, start, taken = groups[-1] if groups else (0, most_words, 0, 0)
        if n_words < most_words and taken + size <= capacity:
            groups[-1] = first, n_words + 1, start, taken + size
        else:
            groups.append((word, 1, start + taken, size))
    return np.array([group for group in groups if group[3]], GROUP)


def _filler(sum_type: Any) -> DeviceKernel:
    capacity, is_wide = SHARED_BYTES // np.dtype(sum_type).itemsize, sum_type is np.int64

    def fill(
        channels: Int64Table,
        words: Words,
        n_bits: int,
        starts: Int64s,
        groups: Groups,
        rows: Int32s,
        segments: Segments,
        slots: Int64Table,
        n_jobs: int,
        n_chunks: int,
        chunk_size: int,
        histograms: Histograms,
    ) -> None:
        """`starts` has the first bucket of each code in a row of words, or NONE."""
        sums, lane_starts = cuda.shared.array(capacity, sum_type), cuda.local.array(4, np.int64)
        thread, n_threads, n_channels = cuda.threadIdx.x, cuda.blockDim.x, histograms.shape[1]
        per_word, mask = 32 // n_bits, (1 << n_bits) - 1
        # A chunk's groups run side by side, so that its rows are fetched from memory once.
        for task in range(cuda.blockIdx.x, n_chunks * len(groups), cuda.gridDim.x):
            group = groups[task % len(groups)]
            job, start, stop = find_chunk(segments, n_jobs, task // len(groups), chunk_size)
            slot, first, size, n_words = slots[job, 0], group.start, group.n_buckets, group.n_words
            n_shared = size * n_channels if size * n_channels <= capacity else 0
            for place in range(thread, n_shared, n_threads):
                sums[place] = 0
            cuda.syncthreads()

            word, step = group.first_word + thread % n_words, n_threads // n_words
            for lane in range(4):
                lane_starts[lane] = starts[word * per_word + lane] if lane < per_word else NONE
            position = start + thread // n_words if thread < step * n_words else stop
            while position < stop:
                row, position = rows[position], position + step
                codes, gradient = np.int64(words[row, word]), channels[0, row]
                hessian = channels[1, row] if is_wide else gradient & 0xFFFFFFFF
                gradient = gradient if is_wide else gradient >> 32
                for lane in range(4):
                    if lane_starts[lane] == NONE:
                        continue
                    bucket = lane_starts[lane] + ((codes >> (lane * n_bits)) & mask)
                    if n_shared:
                        cuda.atomic.add(sums, bucket - first, sum_type(gradient))
                        cuda.atomic.add(sums, bucket - first + size, sum_type(hessian))
                        if n_channels > 2:
                            cuda.atomic.add(sums, bucket - first + 2 * size, 1)
                    else:
                        cuda.atomic.add(histograms, (slot, 0, bucket), gradient)
                        cuda.atomic.add(histograms, (slot, 1, bucket), hessian)
                        if n_channels > 2:
                            cuda.atomic.add(histograms, (slot, 2, bucket), 1)
            cuda.syncthreads()

            for channel in range(n_channels if n_shared else 0):
                for place in range(thread, size, n_threads):
                    total = np.int64(sums[channel * size + place])
                    if total:
                        cuda.atomic.add(histograms, (slot, channel, first + place), total)
            cuda.syncthreads()

    return DeviceKernel(fill, name="wide" if is_wide else "packed")


FILL = _filler(np.int32), _filler(np.int64)
"""For packed rows, and for wide."""


@device_kernel
def clear_filled(slots: Int64Table, n_jobs: int, histograms: Histograms) -> None:
    """`slots` has, for each job, that of the node to fill and that of its sibling, or NONE."""
    size = histograms.shape[2]
    for item in range(cuda.grid(1), n_jobs * size, cuda.gridsize(1)):
        for channel in range(histograms.shape[1]):
            histograms[slots[item // size, 0], channel, item % size] = 0


@device_kernel
def subtract_filled(slots: Int64Table, n_jobs: int, histograms: Histograms) -> None:
    size = histograms.shape[2]
    for item in range(cuda.grid(1), n_jobs * size, cuda.gridsize(1)):
        filled, sibling, bucket = slots[item // size, 0], slots[item // size, 1], item % size
        for channel in range(0 if sibling == NONE else histograms.shape[1]):
            histograms[sibling, channel, bucket] -= histograms[filled, channel, bucket]

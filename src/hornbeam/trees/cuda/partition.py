"""Send rows down splits: to their children's lists while a tree grows, and then to its leaves.

The list of rows has two halves, and children are written to the half that their parent is not in:
the left child from the front of its segment and the right from the back. Their order is then the
order in which blocks came, which changes no sum of integers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.routing import code_goes_left, in_set
from hornbeam.core.tree import NONE, Split
from hornbeam.jit.cuda import cuda, device_function, device_kernel
from hornbeam.trees.cuda.arrays import (
    Bytes,
    Float64s,
    Float64Table,
    Int32s,
    Int64Table,
    Nodes,
    Segments,
    Splits,
    Words,
    find_chunk,
)
from hornbeam.trees.cuda.encoding import code_at

ROWS_PER_THREAD = 8


@device_function
def _goes_left(words: Words, n_bits: int, row: int, split: Split, sets: Bytes) -> Any:
    code = code_at(words, n_bits, row, split.feature)
    if split.set_start == NONE:
        return code_goes_left(code, split.cut, split.missing_left)
    return in_set(sets, split.set_start, code)


@device_kernel
def partition_rows(
    words: Words,
    n_bits: int,
    splits: Splits,
    sets: Bytes,
    segments: Segments,
    n_parents: int,
    n_chunks: int,
    rows: Int32s,
    counts: Int64Table,
) -> None:
    """Add each child's rows to `counts`. A split of no feature sends the sampled rows left."""
    taken = cuda.shared.array(2, np.int32)
    claimed = cuda.shared.array(2, np.int64)
    thread, n_threads, half = cuda.threadIdx.x, cuda.blockDim.x, len(words)
    for chunk in range(cuda.blockIdx.x, n_chunks, cuda.gridDim.x):
        parent, start, stop = find_chunk(segments, n_parents, chunk, n_threads * ROWS_PER_THREAD)
        split, segment = splits[parent], segments[parent]
        if thread == 0:
            taken[0] = taken[1] = 0
        cuda.syncthreads()

        sides = n_seen = n_left = 0
        for position in range(start + thread, stop, n_threads):
            row = rows[position]
            if row >= 0 and (split.feature == NONE or _goes_left(words, n_bits, row, split, sets)):
                sides, n_left = sides | 1 << n_seen, n_left + 1
            n_seen += 1
        left = np.int64(cuda.atomic.add(taken, 0, n_left))
        right = np.int64(cuda.atomic.add(taken, 1, n_seen - n_left))
        cuda.syncthreads()
        if thread == 0:
            for side in range(2):
                claimed[side] = cuda.atomic.add(counts, (parent, side), np.int64(taken[side]))
        cuda.syncthreads()

        across = half if start < half else -half
        left = segment.start + across + claimed[0] + left
        right = segment.stop + across - claimed[1] - right - (n_seen - n_left)
        for position in range(start + thread, stop, n_threads):
            is_left, sides = sides & 1, sides >> 1
            rows[left if is_left else right] = rows[position]
            left, right = left + is_left, right + 1 - is_left


@device_kernel
def add_leaves(
    words: Words,
    n_bits: int,
    nodes: Nodes,
    splits: Splits,
    sets: Bytes,
    values: Float64s,
    output: int,
    raw: Float64Table,
) -> None:
    for row in range(cuda.grid(1), len(words), cuda.gridsize(1)):
        number = 0
        while nodes[number].left != NONE:
            is_left = _goes_left(words, n_bits, row, splits[number], sets)
            number = nodes[number].left + (0 if is_left else 1)
        raw[output, row] += values[number]

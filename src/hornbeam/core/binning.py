"""Convert keys to bin codes by searching a feature's edges."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.jit import Int64s, UInt32s, clear, copy, kernel, stack
from hornbeam.jit.simd import count_true, load, where

_WIDTH = 16
_TABLE = _WIDTH * _WIDTH


@kernel
def find_codes(bins: Bins, feature: int, keys: Int64s, codes: UInt32s) -> None:
    binning = bins.features[feature]
    if binning.is_category:
        for position in range(len(keys)):
            codes[position] = where(keys[position] == MISSING, 0, keys[position] + 1)
        return
    edges = bins.edges[binning.first_edge : binning.first_edge + binning.n_codes - 2]
    if len(edges) >= _TABLE or len(keys) < _WIDTH:
        # A binary search, every key a step at a time, so that the loads overlap.
        size = len(edges)
        clear(codes[: len(keys)])
        while size > 0:
            half = size >> 1
            for position in range(len(keys)):
                codes[position] += (size - half) & -np.int64(
                    edges[codes[position] + half] < keys[position]
                )
            size = half
        for position in range(len(keys)):
            codes[position] += keys[position] != MISSING
        return
    # Two comparisons of sixteen edges each: which segment of the table, then where in it.
    table, ends = stack(np.int64, _TABLE), stack(np.int64, _WIDTH)
    for edge in range(_TABLE):
        table[edge] = HIGHEST
    copy(edges, table)
    for segment in range(_WIDTH):
        ends[segment] = table[segment * _WIDTH + _WIDTH - 1]
    segment_ends, is_short = load(ends, 0, _WIDTH), len(edges) < _WIDTH
    for position in range(len(keys)):
        key = keys[position]
        start = 0 if is_short else count_true(segment_ends < key) * _WIDTH
        codes[position] = start + count_true(load(table, start, _WIDTH) < key) + (key != MISSING)

"""Masks for a block of sparse rows, made from the entries that it stores.

A listed *entry* is one number: its place among the block's entries, and below that its row.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.inference.bitmask.bits import BLOCK, WORDS
from hornbeam.inference.bitmask.masks import Band, Tests, code_of_key, mask_keys
from hornbeam.inference.traversal.walk import Rows, read_sparse
from hornbeam.jit import Bytes, Int32s, Int64s, Task, call, clear, kernel, stack
from hornbeam.jit.simd import load, splat, store, where

_ROW_BITS = BLOCK.bit_length() - 1
_MOST_SINGLY = BLOCK // 8
"""With more entries than this, it is quicker to search for every row's key."""
_HOT_WORDS = 257 * WORDS


@kernel
def read_entries(
    rows: Rows, are_levels: Bytes, start: int, count: int, keys: Int64s, lists: Int64s, gaps: Bytes
) -> None:
    """`keys` are filled unless they are empty, and `gaps[0]` says whether there may be any.

    `lists` gets each feature's first place in itself, then where the last ends, and the entries.
    """
    n_features, first, has_missing = len(are_levels), rows.bounds[start], False
    features = rows.features[first : rows.bounds[start + count]]
    ends, place = lists[1 : n_features + 1], n_features + 1
    clear(ends)
    for entry in range(len(features)):
        ends[features[entry]] += 1
        has_missing |= rows.keys[first + entry] == MISSING
    lists[0] = place
    for feature in range(n_features):
        ends[feature], place = place, place + ends[feature]
        has_missing |= (rows.absent_keys[feature] == MISSING) & (are_levels[feature] == 0)
    for row in range(count):
        for entry in range(rows.bounds[start + row] - first, rows.bounds[start + row + 1] - first):
            lists[ends[features[entry]]] = entry << _ROW_BITS | row
            ends[features[entry]] += 1
    if len(keys):
        read_sparse(rows, start, count, keys, BLOCK)
    gaps[0] = has_missing


@kernel
def mask_entries(
    tests: Tests, band: Band, rows: Rows, start: int, lists: Int64s, levels: Task, masks: Int32s
) -> None:
    """`levels` is the kernel that masks a category's codes."""
    entries = lists[lists[band.place] : lists[band.place + 1]]
    stored, absent = rows.keys[rows.bounds[start] :], rows.absent_keys[band.place]
    if band.n_codes or len(entries) > _MOST_SINGLY:
        keys, codes = stack(np.int64, BLOCK), stack(np.int32, BLOCK)
        for row in range(BLOCK):
            keys[row] = absent
        for at in range(len(entries)):
            keys[entries[at] & BLOCK - 1] = stored[entries[at] >> _ROW_BITS]
        if band.n_codes:
            for row in range(BLOCK):
                codes[row] = where(keys[row] == MISSING, 0, keys[row] + 1)
            call(levels, (tests, band, codes, masks))
        else:
            mask_keys(tests, band, keys, masks)
        return
    # For each code, the rows that store a key of it.
    edges, n_tests, own = tests.edges[band.start :], band.n_tests, stack(np.int32, _HOT_WORDS)
    clear(own[: (n_tests + 1) * WORDS])
    for at in range(len(entries)):
        row = entries[at] & BLOCK - 1
        code = code_of_key(edges, n_tests, stored[entries[at] >> _ROW_BITS])
        own[code * WORDS + (row & WORDS - 1)] |= 1 << (row >> 4)
    common, rows_of = code_of_key(edges, n_tests, absent), splat(0, np.int32, WORDS)
    # Only stored rows can be at or below these edges, or above the rest.
    for test in range(common):
        rows_of |= load(own, test * WORDS, WORDS)
        store(masks, test * WORDS, rows_of ^ -1)
    rows_of = splat(0, np.int32, WORDS)
    for test in range(n_tests - 1, common - 1, -1):
        rows_of |= load(own, (test + 1) * WORDS, WORDS)
        store(masks, test * WORDS, rows_of)

"""Masks for a block of sparse rows, made from the entries that it stores.

A listed *entry* is one number: its position among the block's entries, and below that its row.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.inference.bitmask.bits import BLOCK, WORDS
from hornbeam.inference.bitmask.masks import SplitTests, TestGroup, code_of_key, mask_keys
from hornbeam.inference.traversal.plain_walk import InputRows, read_sparse
from hornbeam.jit import Bytes, Int32s, Int64s, Task, call, clear, kernel, stack
from hornbeam.jit.simd import load, splat, store, where

_ROW_BITS = BLOCK.bit_length() - 1
_MAX_SINGLY = BLOCK // 8
"""With more entries than this, it is quicker to search for every row's key."""
_HOT_WORDS = 257 * WORDS


@kernel
def read_entries(
    rows: InputRows,
    is_categorical: Bytes,
    start: int,
    count: int,
    keys: Int64s,
    lists: Int64s,
    has_missing_out: Bytes,
) -> None:
    """List a block's entries by feature, and set `has_missing_out[0]` if any value may be missing.

    `lists` gets the position in itself of each feature's first entry, then the end of the last,
    then the entries. `keys` is filled too, unless it is empty.
    """
    n_features, first, has_missing = len(is_categorical), rows.bounds[start], False
    features = rows.features[first : rows.bounds[start + count]]
    ends, place = lists[1 : n_features + 1], n_features + 1
    clear(ends)
    for entry in range(len(features)):
        ends[features[entry]] += 1
        has_missing |= rows.keys[first + entry] == MISSING
    lists[0] = place
    for feature in range(n_features):
        ends[feature], place = place, place + ends[feature]
        has_missing |= (rows.absent_keys[feature] == MISSING) & (is_categorical[feature] == 0)
    for row in range(count):
        for entry in range(rows.bounds[start + row] - first, rows.bounds[start + row + 1] - first):
            lists[ends[features[entry]]] = entry << _ROW_BITS | row
            ends[features[entry]] += 1
    if len(keys):
        read_sparse(rows, start, count, keys, BLOCK)
    has_missing_out[0] = has_missing


@kernel
def mask_entries(
    tests: SplitTests,
    group: TestGroup,
    rows: InputRows,
    start: int,
    lists: Int64s,
    mask_categories: Task,
    masks: Int32s,
) -> None:
    """Write a group's masks. `mask_categories` is the kernel for a categorical feature."""
    entries = lists[lists[group.place] : lists[group.place + 1]]
    stored, absent = rows.keys[rows.bounds[start] :], rows.absent_keys[group.place]
    if group.n_codes or len(entries) > _MAX_SINGLY:
        keys, codes = stack(np.int64, BLOCK), stack(np.int32, BLOCK)
        for row in range(BLOCK):
            keys[row] = absent
        for at in range(len(entries)):
            keys[entries[at] & BLOCK - 1] = stored[entries[at] >> _ROW_BITS]
        if group.n_codes:
            for row in range(BLOCK):
                codes[row] = where(keys[row] == MISSING, 0, keys[row] + 1)
            call(mask_categories, (tests, group, codes, masks))
        else:
            mask_keys(tests, group, keys, masks)
        return
    # For each code, the rows that store a key of it.
    edges, n_tests, by_code = tests.edges[group.start :], group.n_tests, stack(np.int32, _HOT_WORDS)
    clear(by_code[: (n_tests + 1) * WORDS])
    for at in range(len(entries)):
        row = entries[at] & BLOCK - 1
        code = code_of_key(edges, n_tests, stored[entries[at] >> _ROW_BITS])
        by_code[code * WORDS + (row & WORDS - 1)] |= 1 << (row >> 4)
    common, rows_of = code_of_key(edges, n_tests, absent), splat(0, np.int32, WORDS)
    # Only stored rows can be at or below these edges, or above the rest.
    for test in range(common):
        rows_of |= load(by_code, test * WORDS, WORDS)
        store(masks, test * WORDS, rows_of ^ -1)
    rows_of = splat(0, np.int32, WORDS)
    for test in range(n_tests - 1, common - 1, -1):
        rows_of |= load(by_code, (test + 1) * WORDS, WORDS)
        store(masks, test * WORDS, rows_of)

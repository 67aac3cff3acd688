"""Which child a row goes to: by its code while training, by its key afterwards.

A *category set* has a bit for each code of a categorical feature, set if it goes left. A *category
list* is shorter where a node saw few categories: a count, then the ascending codes that do not go
with the missing values, each in two bytes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.jit import Bytes, inline
from hornbeam.jit.simd import where

THRESHOLD, CATEGORY_SET, CATEGORY_LIST = range(3)


def set_size(n_codes: Any) -> Any:
    """Bytes in a category set."""
    return (n_codes + 7) >> 3


set_size_in_kernel = inline(set_size)


@inline
def in_set(sets: Bytes, start: int, code: int) -> bool:
    return (sets[start + (code >> 3)] >> (code & 7)) & 1 != 0


@inline
def _in_list(words: Bytes, code: int) -> bool:
    last, size = 0, words[0] + (words[1] << 8)
    while size > 0:
        half = size >> 1
        probe = 2 * (last + half + 1)
        last += (size - half) * (words[probe] + (words[probe + 1] << 8) <= code)
        size = half
    return (last > 0) & (words[2 * last] + (words[2 * last + 1] << 8) == code)


@inline
def code_goes_left(code: int, cut: int, missing_left: int) -> Any:
    # One unsigned comparison: code 0 wraps round to the top unless it goes left.
    return np.uint32(code + missing_left - 1) < np.uint32(cut + missing_left)


@inline
def key_goes_left(key: int, node: Any, sets: Bytes) -> bool:
    if node.form == CATEGORY_SET:
        return in_set(sets, node.threshold, where(key == MISSING, 0, key + 1))
    if node.form == CATEGORY_LIST:
        return _in_list(sets[node.threshold :], key + 1) != (node.missing_left != 0)
    return where(key == MISSING, node.missing_left != 0, key <= node.threshold)

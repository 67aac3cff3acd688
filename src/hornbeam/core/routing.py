"""Which child a row goes to: by its code while training, by its key afterwards.

A *level set* has a bit for each code of a category, set if it goes left.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.jit import Bytes, inline
from hornbeam.jit.simd import where


def set_size(n_codes: Any) -> Any:
    """Bytes in a level set."""
    return (n_codes + 7) >> 3


set_size_in_kernel = inline(set_size)


@inline
def in_set(sets: Bytes, start: int, code: int) -> bool:
    return (sets[start + (code >> 3)] >> (code & 7)) & 1 != 0


@inline
def code_goes_left(code: int, cut: int, missing_left: int) -> Any:
    # One unsigned comparison: code 0 wraps round to the top unless it goes left.
    return np.uint32(code + missing_left - 1) < np.uint32(cut + missing_left)


@inline
def key_goes_left(key: int, node: Any, sets: Bytes) -> bool:
    if node.is_category:
        return in_set(sets, node.threshold, where(key == MISSING, 0, key + 1))
    return where(key == MISSING, node.missing_left != 0, key <= node.threshold)

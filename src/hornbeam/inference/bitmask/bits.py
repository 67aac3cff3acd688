"""A *mask* has a bit for each row of a block: bit `row // 16` of word `row % 16`.

In this order, masks turn into small numbers and back by shifts within the lanes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.jit import Int32s, inline, span_at
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, LANES
from hornbeam.jit.simd import load, store
from hornbeam.jit.system import address_of

BLOCK, WORDS = 512, 16
PAIRS = BLOCK // 2
"""Numbers of 16 bits come in *pairs*: int32 n has those of row n and of row `PAIRS + n`."""


@inline
def four_numbers(span: Any) -> tuple[int, int, int, int]:
    """Eight bytes as numbers of 16 bits. Loads are scarcer than shifts."""
    word = span_at(address_of(span), np.int64, 1)[0]
    return word & 0xFFFF, word >> 16 & 0xFFFF, word >> 32 & 0xFFFF, word >> 48 & 0xFFFF


@inline
def choose(mask: Any, where_set: Any, elsewhere: Any) -> Any:
    return elsewhere ^ (mask & (where_set ^ elsewhere))


@inline
def between(mask: Any, wider: Any, narrower: Any) -> Any:
    """A cheaper `choose`, for when every row of `narrower` is in `wider`."""
    return narrower | (mask & wider)


@inline
def _exchange(words: Int32s, n_vectors: int, apart: int, low_bits: int) -> None:
    for pair in range(n_vectors // 2):
        at = (pair + (pair & -apart)) * WORDS
        first, second = load(words, at, LANES), load(words, at + apart * WORDS, LANES)
        if HAS_WIDE_REGISTERS:  # There, `choose` is one instruction.
            store(words, at, choose(low_bits, first, second << apart))
            store(words, at + apart * WORDS, choose(low_bits, first >> apart, second))
        else:
            differences = (first >> apart ^ second) & low_bits
            store(words, at, first ^ differences << apart)
            store(words, at + apart * WORDS, second ^ differences)


@inline
def transpose(words: Int32s, n_vectors: int) -> None:
    """Swap bit `b` of vector `v` with bit `v` of vector `b`, in each field of `n_vectors` bits.

    There are 4, 8, 16 or 32 vectors.
    """
    for lane in range(0, WORDS, LANES):
        lanes = words[lane:]
        _exchange(lanes, n_vectors, 1, 0x55555555)
        _exchange(lanes, n_vectors, 2, 0x33333333)
        if n_vectors > 4:
            _exchange(lanes, n_vectors, 4, 0x0F0F0F0F)
        if n_vectors > 8:
            _exchange(lanes, n_vectors, 8, 0x00FF00FF)
        if n_vectors > 16:
            _exchange(lanes, n_vectors, 16, 0x0000FFFF)

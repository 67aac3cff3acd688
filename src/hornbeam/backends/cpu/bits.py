"""A *mask* has a bit for each row of a block: bit `row // 16` of word `row % 16`.

In this order, masks turn into small numbers and back by shifts within the lanes.
"""

from __future__ import annotations

from typing import Any

from hornbeam.jit import Int32s, inline
from hornbeam.jit.simd import load, store

BLOCK, WORDS = 512, 16


@inline
def choose(mask: Any, where_set: Any, elsewhere: Any) -> Any:
    return elsewhere ^ (mask & (where_set ^ elsewhere))


@inline
def _exchange(words: Int32s, n_vectors: int, apart: int, low_bits: int) -> None:
    for pair in range(n_vectors // 2):
        at = (pair + (pair & -apart)) * WORDS
        first, second = load(words, at, WORDS), load(words, at + apart * WORDS, WORDS)
        store(words, at, choose(low_bits, first, second << apart))
        store(words, at + apart * WORDS, choose(low_bits, first >> apart, second))


@inline
def transpose(words: Int32s, n_vectors: int) -> None:
    """Swap bit `b` of vector `v` with bit `v` of vector `b`, in each field of `n_vectors` bits.

    There are 8, 16 or 32 vectors.
    """
    _exchange(words, n_vectors, 1, 0x55555555)
    _exchange(words, n_vectors, 2, 0x33333333)
    _exchange(words, n_vectors, 4, 0x0F0F0F0F)
    if n_vectors > 8:
        _exchange(words, n_vectors, 8, 0x00FF00FF)
    if n_vectors > 16:
        _exchange(words, n_vectors, 16, 0x0000FFFF)

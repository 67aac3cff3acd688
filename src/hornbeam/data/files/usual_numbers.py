"""Read a vector of decimal numbers at once, from the words that hold their bytes.

They are *usual* if they have no exponent, plus sign or space, and either fit one word, or fit three
and have their mark in the first. Most numbers in files are. Each is rounded as `float` rounds it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.files.plain_cells import (
    EACH_BYTE,
    MINUS,
    ZERO,
    eight_digits,
    non_digits,
    product_error,
)
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum, minimum, reinterpret, where

_TWO_TO_THE_52 = 0x433 << 52
_DOUBT = 2.0**-49
"""Over the error of a rest below 2, after the few roundings that it goes through."""


@inline
def _value(digits: Any) -> Any:
    """As floats. Few processors can convert a vector of 64-bit integers."""
    return reinterpret(eight_digits(digits) | _TWO_TO_THE_52, np.float64) - 2.0**52


@inline
def read_first_word(word: Any, size: Any, mark: int) -> tuple[Any, Any, Any, Any]:
    """Its digits, the power of ten to divide them by, its sign's bit, and if it may be usual."""
    minus = where((word & 255) == MINUS, (word & 0) + 1, 0)
    word = (word + ((0 - minus) & (ZERO - MINUS))) ^ (ZERO * EACH_BYTE)
    word = where(size < 8, word << ((0 - size << 3) & 63), word)
    point = (non_digits(word) >> 7) & EACH_BYTE
    at_point, n_points = (point << 8) - point, where(point == 0, point, 1)
    is_usual = ((point & (point - 1)) | ((word ^ (mark ^ ZERO) * EACH_BYTE) & at_point)) == 0
    is_usual &= (size > minus + n_points) & (size < 9 + (n_points << 4))
    before = point - n_points
    digits = _value((word & before) << 8 | word & ((before | at_point) ^ -1))
    return digits, maximum(_value(point), 1.0), minus << 63, is_usual


@inline
def _decimals(word: Any, count: Any) -> Any:
    """Its first digits, and then zeros."""
    half = minimum(maximum(count, 0), 8) << 2
    return (word ^ (ZERO * EACH_BYTE)) & ((((count & 0) + 1) << half << half) - 1)


@inline
def append_words(digits: Any, power: Any, second: Any, third: Any, size: Any) -> tuple[Any, Any]:
    """The whole number's size, and whether it is sure: it is not if it is very near a tie."""
    second, third = _decimals(second, size - 8), _decimals(third, size - 16)
    digits, power = digits * 1e8 + _value(second), power * 1e8  # Both are still exact.
    near, unit = digits / power, 1.0 / power
    rest = digits - near * power - product_error(near, power) + _value(third) * 1e-8
    low, high = near + (rest - _DOUBT) * unit, near + (rest + _DOUBT) * unit
    is_sure = (low == high) & ((non_digits(second) | non_digits(third)) == 0)
    return where(size > 8, low, near), is_sure | (size <= 8)

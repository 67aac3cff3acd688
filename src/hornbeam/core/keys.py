"""Keys: int64 values that sort as a feature's values do.

Floats, 64-bit integers, timestamps and category numbers all have one, so binning, thresholds and
routing have one form and lose no precision. The lowest int64 stands for a missing value.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array, inline
from hornbeam.jit.simd import reinterpret, where

MISSING = -(2**63)
HIGHEST = 2**63 - 1


@inline
def key_of_float(value: float) -> int:
    bits = reinterpret(value, np.int64)
    # Sign and magnitude to two's complement, which also makes -0.0 equal to 0.0.
    return where(value != value, MISSING, where(bits < 0, MISSING - bits, bits))


@inline
def float_of_key(key: int) -> float:
    return reinterpret(where(key < 0, MISSING - key, key), np.float64)


@inline
def key_between(low: int, high: int, is_float: bool) -> int:
    """The midpoint of two keys' values: at least `low`, and less than `high`."""
    if is_float:
        middle = key_of_float(float_of_key(low) / 2 + float_of_key(high) / 2)
    else:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
    return where((low <= middle) & (middle < high), middle, low)


def floats_of_keys(keys: Array) -> Array:
    """Thresholds as numbers; `HIGHEST`, which every value is below, gives infinity."""
    values = np.where(keys < 0, MISSING - keys, keys).view(np.float64)
    return np.where(keys == HIGHEST, np.inf, values)


def floats_or_nan(keys: Array) -> Array:
    return np.where(keys == MISSING, np.nan, floats_of_keys(keys))


def keys_of_floats(values: Array) -> Array:
    """Of float64 values that are not NaN."""
    bits = values.view(np.int64)
    return np.where(bits < 0, MISSING - bits, bits)

"""exp and log of float64 arrays, with the same bits on every processor.

NumPy's and the system's differ in the last bit from one instruction set to another. Whatever goes
into a model or a prediction uses these instead.
"""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

import numpy as np

from hornbeam.core.elementary import precise_log
from hornbeam.jit import Array, Float64s, clear, copy, inline, stack
from hornbeam.jit.kernels import variant
from hornbeam.jit.simd import load, reinterpret, splat, store, where

_LANES = 8
_LN2 = float(Decimal(2).ln())
_LN2_HEAD = round(_LN2 * 2**32) / 2**32  # So few bits that its multiples are exact.
_LN2_TAIL = float(Decimal(2).ln() - Decimal(_LN2_HEAD))
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -746.0, 710.0  # Beyond them, results are 0 and infinity.
_ROUNDER, _BIAS, _SHIFT = 1.5 * 2**52, 1023, 64.0
_RAISER, _LOWERER, _SMALLEST_NORMAL = 2.0**_SHIFT, 2.0**-_SHIFT, 2.0**-1022
_INFINITY, _NAN = math.inf, math.nan


@inline
def _exp(x: Any) -> Any:
    """To about the last place."""
    x = where(x < _LOWEST_EXPONENT, _LOWEST_EXPONENT, x)
    x = where(x > _HIGHEST_EXPONENT, _HIGHEST_EXPONENT, x)
    rounded = x * (1 / _LN2_HEAD) + _ROUNDER
    twos = rounded - _ROUNDER
    r = x - twos * _LN2_HEAD - twos * _LN2_TAIL
    s = r * r
    even = 1 / 720 + s * (1 / 40_320 + s * (1 / 3_628_800 + s * (1 / 479_001_600)))
    odd = 1 / 5040 + s * (1 / 362_880 + s * (1 / 39_916_800 + s * (1 / 6_227_020_800)))
    rest = 1 / 2 + s * (1 / 24 + s * even) + r * (1 / 6 + s * (1 / 120 + s * odd))
    # In two steps, since a power of two outside the normal range does not fit in the exponent.
    shifted = where(x > 0.0, rounded - _SHIFT, rounded + _SHIFT)
    power = reinterpret((reinterpret(shifted, np.int64) + _BIAS) << 52, np.float64)
    back = where(x > 0.0, _RAISER, splat(_LOWERER, np.float64, _LANES))
    return (1.0 + (r + s * rest)) * power * back


@inline
def _log(x: Any) -> Any:
    is_tiny = x < _SMALLEST_NORMAL
    logs = precise_log(where(is_tiny, x * _RAISER, x))
    logs = where(is_tiny, logs - _SHIFT * _LN2, logs)
    logs = where(x > 0.0, where(x == _INFINITY, x, logs), _NAN)
    return where(x == 0.0, -_INFINITY, logs)


def _in_place(name: str, function: Any) -> Any:
    def apply(values: Float64s) -> None:
        last, n_whole = stack(np.float64, _LANES), len(values) & -_LANES
        clear(last)
        copy(values[n_whole:], last)
        for at in range(0, n_whole + 1, _LANES):
            part = values[at:] if at < n_whole else last
            store(part, 0, function(load(part, 0, _LANES)))
        copy(last[: len(values) - n_whole], values[n_whole:])

    return variant(name)(apply)


exp_in_place, _log_in_place = _in_place("exp", _exp), _in_place("log", _log)


def exp(values: Any) -> Array:
    """Like `np.exp`."""
    exp_in_place(result := np.array(values, np.float64, order="C"))
    return result


def log(values: Any) -> Array:
    """Like `np.log`, with no warning for 0."""
    _log_in_place(result := np.array(values, np.float64, order="C"))
    return result


def log1p(values: Array) -> Array:
    """Like `np.log1p`, for finite values above -1."""
    sums = 1 + values
    added = sums - 1  # What is left of each value after the sum was rounded.
    return np.divide(log(sums) * values, added, np.array(values, np.float64), where=added != 0)


def expm1(values: Array) -> Array:
    """Like `np.expm1`, for values whose exponential is finite and above 0."""
    powers = exp(values)
    tiny = np.array(values, np.float64)
    return np.divide((powers - 1) * values, log(powers), tiny, where=powers != 1)


def exp2(values: Array) -> Array:
    """Like `np.exp2`, and exact for whole numbers."""
    fractions, wholes = np.modf(values)
    return np.ldexp(exp(fractions * _LN2), wholes.astype(np.int32))

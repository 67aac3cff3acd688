"""exp and log on vectors: float32 to about one part in ten million, and a float64 log.

The C library's versions are scalar, and differ in the last bit from one machine to another.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hornbeam.jit import inline
from hornbeam.jit.simd import convert, maximum, minimum, nearest_whole, reinterpret

_LN2 = math.log(2)
_LN2_HEAD = 355 / 512  # So few bits that its multiples are exact.
_LARGEST_EXPONENT = 60.0  # Beyond it, squares and sums of results would leave float32.
_MANTISSA_BITS, _BIAS = 23, 127
_OFFSET = 1.5 * 2**52
_OFFSET_BITS, _ROOT_HALF_BITS = np.array([_OFFSET, math.sqrt(0.5)]).view(np.int64).tolist()


@inline
def exp(x: Any) -> Any:
    x = minimum(maximum(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    twos = nearest_whole(x * (1 / _LN2))
    r = x - twos * _LN2_HEAD - twos * (_LN2 - _LN2_HEAD)
    square = r * r
    tail = (r * (1 / 120) + 1 / 24) + square * (r * (1 / 5040) + 1 / 720)
    series = (r + 1.0) + square * ((r * (1 / 6) + 0.5) + square * tail)
    return series * reinterpret((convert(twos, np.int32) + _BIAS) << _MANTISSA_BITS, np.float32)


@inline
def log1p_of_fraction(x: Any) -> Any:
    """ln(1 + x) for x from 0 to 1, as twice the inverse hyperbolic tangent of x / (2 + x)."""
    s = maximum(x / (x + 2.0), 1e-18)  # Squares below float32's normal range are slow.
    t = s * s
    tail = 2 / 7 + t * (2 / 9 + t * (2 / 11 + t * (2 / 13)))
    return s * (2.0 + t * (2 / 3 + t * (2 / 5 + t * tail)))


@inline
def log(x: Any) -> Any:
    bits = reinterpret(x, np.int32)
    twos = (bits >> _MANTISSA_BITS) - _BIAS
    mantissa = reinterpret(bits - (twos << _MANTISSA_BITS), np.float32)
    return convert(twos, np.float32) * _LN2 + log1p_of_fraction(mantissa - 1.0)


@inline
def precise_log(x: Any) -> Any:
    bits = reinterpret(x, np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52  # Leaves a mantissa between √½ and √2.
    mantissa = reinterpret(bits - (twos << 52), np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    u = t * t
    even = 2.0 + u * (2 / 5 + u * (2 / 9 + u * (2 / 13 + u * (2 / 17))))
    odd = 2 / 3 + u * (2 / 7 + u * (2 / 11 + u * (2 / 15 + u * (2 / 19))))
    return exact_float(twos) * _LN2 + s * (even + t * odd)


@inline
def exact_float(whole: Any) -> Any:
    """An int64 under 2⁵¹ in size as float64. Few processors convert vectors of them directly."""
    return reinterpret(whole + _OFFSET_BITS, np.float64) - _OFFSET

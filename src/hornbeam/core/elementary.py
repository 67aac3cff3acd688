"""exp and log on float32 vectors, to about one part in ten million.

The system's own are scalar, and differ in the last bit from one machine to another.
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

"""Thresholds on float64 values that send them where a library's rounding to float32 would."""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array

_INFINITY = np.float32(np.inf)
_PAST_FLOAT32 = 2.0**128
"""Rounding treats infinity as if it were this number."""


@np.errstate(over="ignore")
def float32_at_most(limits: Array) -> Array:
    """For each limit, the largest x with float32(x) <= limit."""
    nearest = limits.astype(np.float32)
    below = np.where(nearest > limits, np.nextafter(nearest, -_INFINITY), nearest)
    ends = np.array([below, np.nextafter(below, _INFINITY)], np.float64)
    middle = np.clip(ends, -_PAST_FLOAT32, _PAST_FLOAT32).mean(axis=0)
    largest = np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)
    return np.where(below == _INFINITY, np.inf, largest)


def float32_below(limits: Array) -> Array:
    """For each limit above minus infinity, the largest x with float32(x) < limit."""
    return float32_at_most(np.nextafter(limits.astype(np.float64), -np.inf))

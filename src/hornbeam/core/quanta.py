"""A row's derivatives as whole numbers of *quanta*. For scalars and vectors alike."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.jit import inline
from hornbeam.jit.simd import convert, magnitude, maximum, nearest_whole, where

ALL_WEIGHT = 2.0**60
"""Shares of the total weight are integers, so that they add up alike in any order."""


@inline
def weighted(gradient: Any, hessian: Any, weight: Any, is_repeats: bool) -> Any:
    """A whole weight gives exactly what so many copies of the row would."""
    if is_repeats:
        gradient, hessian = nearest_whole(gradient), maximum(nearest_whole(hessian), 1.0)
    return gradient * weight, hessian * weight


@inline
def rounded(gradient: Any, hessian: Any) -> Any:
    # At least one quantum, so that a sum of Hessians is zero only where there are no rows.
    hessian = maximum(nearest_whole(hessian), 1.0)
    return convert(nearest_whole(gradient), np.int64), convert(hessian, np.int64)


@inline
def lost_weight(gradient: Any, quantum: float, share: Any) -> Any:
    """The row's `share` of `ALL_WEIGHT` if its gradient is less than a quantum, or else 0."""
    size = magnitude(gradient)
    return where((size > 0.0) & (size < quantum), convert(share, np.int64), 0)

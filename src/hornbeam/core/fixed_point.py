"""A row's derivatives as whole numbers of *quanta*. For scalars and vectors alike."""

from __future__ import annotations

from typing import Any

from hornbeam.jit import inline
from hornbeam.jit.simd import magnitude, maximum, nearest_whole

ALL_WEIGHT = 2.0**60
"""Shares of the total weight are integers, so that they add up alike in any order."""


@inline
def weighted(gradient: Any, hessian: Any, weight: Any, is_repeats: bool) -> Any:
    """A whole weight gives exactly what so many copies of the row would."""
    if is_repeats:
        gradient, hessian = rounded(gradient, hessian)
    return gradient * weight, hessian * weight


@inline
def rounded(gradient: Any, hessian: Any) -> Any:
    # At least one quantum, so that a sum of Hessians is zero only where there are no rows.
    return nearest_whole(gradient), maximum(nearest_whole(hessian), 1.0)


@inline
def is_lost(gradient: Any, quantum: float) -> Any:
    size = magnitude(gradient)
    return (size > 0.0) & (size < quantum)

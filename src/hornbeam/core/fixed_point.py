"""Round a row's gradient and Hessian to fixed point. For scalars and vectors alike.

The caller has already multiplied them by the tree's scale, so one fixed-point *step* is 1.
"""

from __future__ import annotations

from typing import Any

from hornbeam.jit import inline
from hornbeam.jit.simd import magnitude, maximum, nearest_whole

ALL_WEIGHT = 2.0**60
"""Fractions of the total weight are counted out of this, so that they add up alike in any order."""


@inline
def weighted(gradient: Any, hessian: Any, weight: Any, is_repeats: bool) -> Any:
    """With `is_repeats`, an integer weight gives exactly what so many copies of the row would."""
    if is_repeats:
        gradient, hessian = rounded(gradient, hessian)
    return gradient * weight, hessian * weight


@inline
def rounded(gradient: Any, hessian: Any) -> Any:
    # At least one step, so that a sum of Hessians is zero only where there are no rows.
    return nearest_whole(gradient), maximum(nearest_whole(hessian), 1.0)


@inline
def is_lost(gradient: Any, step: float) -> Any:
    size = magnitude(gradient)
    return (size > 0.0) & (size < step)

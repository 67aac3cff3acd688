"""Each loss at one row: its value, gradient and Hessian, as float32.

A regression loss takes the *error*, the raw prediction less the target, in the target's own unit
so that no scale is special. A two-class loss takes the *margin*, the raw prediction signed so that
more is better, and its gradient is with respect to that.
"""

from __future__ import annotations

from typing import Any

from hornbeam.core.elementary import exp, log1p_of_fraction
from hornbeam.jit import inline
from hornbeam.jit.simd import magnitude, maximum, minimum, where


@inline
def squared(error: Any, width: float) -> Any:
    return 0.5 * error * error, error, error * 0.0 + 1.0


@inline
def absolute(error: Any, width: float) -> Any:
    zero = error * 0.0
    return magnitude(error), where(error > 0.0, 1.0, where(error < 0.0, -1.0, zero)), zero


@inline
def huber(error: Any, width: float) -> Any:
    clipped = minimum(maximum(error, -width), width)
    return clipped * (error - 0.5 * clipped), clipped, where(clipped == error, 1.0, error * 0.0)


@inline
def logistic(margin: Any) -> Any:
    odds = exp(0.0 - magnitude(margin))
    likelier = 1.0 / (odds + 1.0)
    rarer = odds * likelier
    value = maximum(0.0 - margin, 0.0) + log1p_of_fraction(odds)
    return value, 0.0 - where(margin > 0.0, rarer, likelier), rarer * likelier


@inline
def exponential(margin: Any) -> Any:
    value = exp(0.0 - margin)
    return value, 0.0 - value, value


@inline
def softmax(probability: Any, is_label: Any) -> Any:
    """The gradient and the Hessian's diagonal for one class."""
    return where(is_label, probability - 1.0, probability), probability * (1.0 - probability)

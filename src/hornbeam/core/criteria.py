"""Leaf values and split scores from sums of gradients and Hessians, as scalars or vectors."""

from __future__ import annotations

from typing import Any

from hornbeam.jit import inline
from hornbeam.jit.simd import magnitude, maximum, minimum


@inline
def best_leaf(gradient: Any, hessian: Any, l1: float, l2: float, low: float, high: float) -> Any:
    """The best value from `low` to `high`, and twice the fall in loss that it brings."""
    curvature = hessian + l2
    shrunk = minimum(maximum(gradient, -l1), l1) - gradient
    value = minimum(maximum(shrunk / curvature, low), high)
    score = 0.0 - value * (2.0 * gradient + curvature * value) - 2.0 * l1 * magnitude(value)
    return value, score


@inline
def separation(
    left_gradient: Any, right_gradient: Any, left_fraction: Any, right_fraction: Any
) -> Any:
    """Ranks one node's cuts as the children's scores do, if there is no L1 penalty or bound.

    The fractions are of T, the sum of the children's curvatures. Their scores add up to
    (G² + separation) / T, and leaving out the constant makes float32 enough. Swapping the sides
    gives the same bits, so two features that split the rows alike tie exactly.
    """
    excess = left_gradient * right_fraction - right_gradient * left_fraction
    return excess * excess / (left_fraction * right_fraction)

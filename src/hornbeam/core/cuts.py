"""Score a cut from fixed-point sums, for the histogram growers of both the CPU and the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.criteria import best_leaf, separation
from hornbeam.core.tree import ALL_CODES, Node, Split
from hornbeam.jit import inline
from hornbeam.jit.simd import convert, minimum, where


@inline
def plain_score(
    node_sums: Any, left_sums: Any, l2: float, per_curvature: float, min_hessian: int
) -> Any:
    """For packed sums with no L1 penalty or constraint: float32, and -1 if a side is too light.

    Sums are a gradient and a Hessian. `per_curvature` is 1 / (the node's Hessian + 2 × l2).
    """
    left_gradient, left_hessian = left_sums
    right_hessian = node_sums[1] - left_hessian
    score = separation(
        convert(left_gradient, np.float32),
        convert(node_sums[0] - left_gradient, np.float32),
        (convert(left_hessian, np.float32) + l2) * per_curvature,
        (convert(right_hessian, np.float32) + l2) * per_curvature,
    )
    return where(minimum(left_hessian, right_hessian) >= min_hessian, score, -1.0)


@inline
def general_score(scale: Any, node: Node, unsplit: float, left_sums: Any, sign: Any) -> Any:
    """The gain over `unsplit`, and whether the cut is allowed. Sums end with a count."""
    l1, l2, low, high = scale.l1, scale.l2, node.low, node.high
    gradient, hessian, count = left_sums
    left_value, left_score = best_leaf(
        convert(gradient, np.float64), convert(hessian, np.float64), l1, l2, low, high
    )
    right_gradient = convert(node.gradient - gradient, np.float64)
    right_hessian = node.hessian - hessian
    right_value, right_score = best_leaf(
        right_gradient, convert(right_hessian, np.float64), l1, l2, low, high
    )
    allowed = minimum(hessian, right_hessian) >= scale.min_hessian
    allowed &= (right_value - left_value) * sign >= 0.0
    if scale.min_count:
        allowed &= minimum(count, node.count - count) >= scale.min_count
    return left_score + right_score - unsplit, allowed


@inline
def place_missing(node: Node, missing_hessian: int, split: Split) -> None:
    """If the node has no missing values, those met in prediction go to the heavier side."""
    hessian = split.left_hessian
    if missing_hessian == 0:
        split.missing_left = hessian > node.hessian - hessian
    elif not split.missing_left and hessian + missing_hessian == node.hessian:
        split.cut = ALL_CODES

"""How good a cut is, from sums in quanta, and in what order a category's levels are cut."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hornbeam.core.criteria import best_leaf, separation
from hornbeam.core.tree import ALL_CODES, Node, Split
from hornbeam.jit import inline
from hornbeam.jit.simd import convert, maximum, minimum, where

MOST_RANKS = 255
_LEAST_KEPT = 1e-4
"""The share of a score that no handicap takes away."""
# Ordering k levels of pure noise and cutting in the middle gains 2k/π times what one cut does by
# chance. Without that much taken off, a column of ids would win every split. Few levels go free.
_HANDICAP, _FREE_LEVELS = 2 / np.pi, 16
_MARGIN = 3.0
"""Times √k. That gain varies by more than √k, and a tree has many nodes in which to be lucky."""
# Among many levels, rare ones stay together unless they differ by so many times what chance gives.
_MANY_LEVELS, _FEWEST_ROWS, _TIMES_CHANCE = 64, 20.0, 2.0


@inline
def plain_score(node_sums: Any, left_sums: Any, l2: float, share: float, min_hessian: int) -> Any:
    """For packed sums with no L1 penalty or constraint: float32, and -1 if a side is too light.

    Sums are a gradient and a Hessian. `share` is one over the children's curvatures together.
    """
    left_gradient, left_hessian = left_sums
    right_hessian = node_sums[1] - left_hessian
    score = separation(
        convert(left_gradient, np.float32),
        convert(node_sums[0] - left_gradient, np.float32),
        (convert(left_hessian, np.float32) + l2) * share,
        (convert(right_hessian, np.float32) + l2) * share,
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
    """Where the node saw no gap, later ones go with the heavier side."""
    hessian = split.left_hessian
    if missing_hessian == 0:
        split.missing_left = hessian > node.hessian - hessian
    elif not split.missing_left and hessian + missing_hessian == node.hessian:
        split.cut = ALL_CODES


@inline
def handicap(n_levels: int, noise: float) -> float:
    excess = max(n_levels - _FREE_LEVELS, 0)
    return (_HANDICAP * excess + _MARGIN * math.sqrt(excess)) * noise


@inline
def handicapped(score: Any, amount: Any) -> Any:
    return maximum(score - amount, score * _LEAST_KEPT)


@inline
def rare_below(n_levels: int, row_hessian: float) -> float:
    """The Hessian under which a level is rare."""
    return _FEWEST_ROWS * row_hessian if n_levels > _MANY_LEVELS else 0.0


@inline
def category_mean(gradient: Any, hessian: Any, node_mean: float, l2: float) -> Any:
    return np.float32((gradient - node_mean * hessian) / (hessian + l2))


@inline
def evidence(mean: Any, hessian: Any, l2: float, rare: float, noise: float) -> Any:
    """Unless its sum over the levels present is above 0, the rare ones have a mean of 0."""
    gain = np.float64(mean) * np.float64(mean) * (hessian + l2)
    return where(hessian < rare, gain - _TIMES_CHANCE * noise, 0.0)


@inline
def rough_rank(mean: Any, typical: Any) -> Any:
    """For more levels than ranks. `typical` is the average size of their means."""
    return np.int32(mean / (abs(mean) + typical) * np.float32(127) + np.float32(128.5))

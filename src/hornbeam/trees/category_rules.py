"""The rules for splitting a categorical feature, shared by the growers.

The best subset of categories is a cut of their order by mean (Fisher 1958). Ordering many
categories finds a large gain even in pure noise, so that a column of ids would win every split.
A feature therefore competes on its gain less a *cardinality penalty*: about what noise would gain.

The histogram growers, on the CPU and the GPU, order by a regularised mean gradient. CART has no
regularisation and orders by the exact mean target, so it shares only the penalty.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hornbeam.jit import inline
from hornbeam.jit.simd import maximum, where

MOST_RANKS = 255
# A penalty is (slope × k + margin × √k) times what one cut gains by chance, where k counts the
# categories past some free ones. These are the free number, the slope and the margin.
HISTOGRAM_PENALTY = 16.0, 2 / np.pi, 3.0
"""In noise, the middle cut gains 2k/π. That varies by more than √k, and a tree has many nodes."""
CART_PENALTY = 1.0, 1.0, 0.0
"""Each category past the first is one degree of freedom."""
CART_FREE_UP_TO = 32
"""CART does not penalise a feature of up to this many categories in the whole table."""
_HISTOGRAM_KEPT, _CART_KEPT = 1e-4, 0.01
"""The fraction of a gain that no penalty takes away, so that the node can still be split."""
# Among many categories, rare ones are pooled unless they differ by more than chance would give.
_MANY_CATEGORIES, _FEWEST_ROWS, _TIMES_CHANCE = 64, 20.0, 2.0


@inline
def cardinality_penalty(n_categories: int, noise: float, terms: Any) -> float:
    """`noise` is what one cut gains by chance, and `terms` is one of the two tuples above."""
    n_free, slope, margin = terms
    excess = max(n_categories - n_free, 0.0)
    return (slope * excess + margin * math.sqrt(excess)) * noise


@inline
def penalized(score: Any, penalty: Any) -> Any:
    """For the histogram growers, whose scores are gains."""
    return maximum(score - penalty, score * _HISTOGRAM_KEPT)


@inline
def capped_penalty(gain: float, penalty: float) -> float:
    """For CART, whose scores include the unsplit node's, and which adds the penalty back later."""
    return min(penalty, gain * (1 - _CART_KEPT))


@inline
def rare_below(n_categories: int, row_hessian: float) -> float:
    """The sum of Hessians below which a category is rare."""
    return _FEWEST_ROWS * row_hessian if n_categories > _MANY_CATEGORIES else 0.0


@inline
def category_mean(gradient: Any, hessian: Any, node_mean: float, l2: float) -> Any:
    """A category's mean gradient less the node's, shrunk towards 0 by the L2 penalty."""
    return np.float32((gradient - node_mean * hessian) / (hessian + l2))


@inline
def evidence(mean: Any, hessian: Any, l2: float, rare: float, noise: float) -> Any:
    """What a rare category gains beyond chance. If the total is negative, rare ones are pooled."""
    gain = np.float64(mean) * np.float64(mean) * (hessian + l2)
    return where(hessian < rare, gain - _TIMES_CHANCE * noise, 0.0)


@inline
def pooled_mean(mean: Any, hessian: Any, pooled_below: float) -> Any:
    return where(hessian < pooled_below, np.float32(0), mean)


@inline
def rough_rank(mean: Any, typical: Any) -> Any:
    """A rank for when there are more categories than ranks. `typical` is their average |mean|."""
    return np.int32(mean / (abs(mean) + typical) * np.float32(127) + np.float32(128.5))

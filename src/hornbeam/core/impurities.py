"""CART's criteria, for scalars and vectors alike.

Each side of a cut starts from 0 and *folds* in its sums: one for each class, or one of the target.
The two sides then make a *score*, which is higher as their weighted impurity is lower. An unsplit
node scores as a cut with nothing on the right.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.elementary import precise_log
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum, where


@inline
def fold_squares(folded: Any, total: Any, weight: Any) -> Any:
    return folded + total * total


@inline
def score_quadratic(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    """Squared error of a target, and Gini of classes."""
    return (left * right_weight + right * left_weight) / (left_weight * right_weight)


@inline
def _times_log(value: Any) -> Any:
    return value * precise_log(maximum(value, 1.0))  # Sums are whole, so only 0 is raised.


@inline
def fold_entropy(folded: Any, total: Any, weight: Any) -> Any:
    return folded + _times_log(total)


@inline
def score_entropy(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    return (left - _times_log(left_weight)) + (right - _times_log(right_weight))


@inline
def fold_majority(folded: Any, total: Any, weight: Any) -> Any:
    return maximum(folded, total)


@inline
def score_majority(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    # Most cuts gain exactly nothing. A trace for evenness keeps such a tree from being a chain.
    return left + right + 4e-12 * (left_weight * right_weight) / (left_weight + right_weight)


@inline
def fold_poisson(folded: Any, total: Any, weight: Any) -> Any:
    """A side whose targets are all 0 would predict 0, where the deviance has no bound."""
    return where(
        total > 0.0, total * precise_log(maximum(total, 1.0) / maximum(weight, 1.0)), -np.inf
    )


@inline
def fold_nothing(folded: Any, total: Any, weight: Any) -> Any:
    return folded


@inline
def score_sum(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    return left + right

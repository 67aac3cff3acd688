"""What a criterion gives CART, for scalars and vectors alike.

Each side of a cut starts from 0 and *folds* in its sums: one for each class, or one of the target.
The two sides then make a *score*, which is higher as their weighted impurity is lower. An unsplit
node scores as a cut whose right side has folded nothing and weighs 1. Sums are whole numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from hornbeam.jit import inline


@dataclass(frozen=True)
class Criterion:
    names: tuple[str, ...]
    takes: Literal["classes", "numbers", "counts", "positive numbers"]
    fold: Callable[..., Any]
    """`fold(folded, total, weight)`"""
    score: Callable[..., Any]
    """`score(left, left_weight, right, right_weight)`"""
    pure_score: float = 1.0
    """For classes: the impurity is this less the score for each unit of weight, over `unit`."""
    unit: float = 1.0
    deviance: Callable[..., Any] | None = None
    """For regression: `deviance(target, mean)` is a row's impurity. With one, the sums are of the
    targets themselves. Without, they are measured from some target, and the error is squared."""
    degree: int = 2
    """Targets k times as large have k to this power times the impurity: 0, 1 or 2."""
    by_medians: bool = False


@inline
def score_sum(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    return left + right

"""The fraction of rows that are not of the commonest class."""

from __future__ import annotations

from typing import Any

from hornbeam.core.impurities.criterion import Criterion
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum


@inline
def fold_majority(folded: Any, total: Any, weight: Any) -> Any:
    return maximum(folded, total)


@inline
def score_majority(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    # Most cuts gain exactly nothing. A tiny bonus for balance keeps the tree from being a chain.
    return left + right + 4e-12 * (left_weight * right_weight) / (left_weight + right_weight)


MISCLASSIFICATION = Criterion(("misclassification",), "classes", fold_majority, score_majority)

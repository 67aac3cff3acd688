"""Gini impurity and squared error, which have one formula."""

from __future__ import annotations

from typing import Any

from hornbeam.core.impurities.criterion import Criterion
from hornbeam.jit import inline


@inline
def fold_squares(folded: Any, total: Any, weight: Any) -> Any:
    return folded + total * total


@inline
def score_quadratic(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    return (left * right_weight + right * left_weight) / (left_weight * right_weight)


GINI = Criterion(("gini",), "classes", fold_squares, score_quadratic)
SQUARED = Criterion(("squared_error", "friedman_mse"), "numbers", fold_squares, score_quadratic)

"""Absolute error. It has no additive sums, so a scan of medians does the folding."""

from __future__ import annotations

from typing import Any

from hornbeam.core.impurities.criterion import Criterion, score_sum
from hornbeam.jit import inline


@inline
def fold_nothing(folded: Any, total: Any, weight: Any) -> Any:
    return folded


ABSOLUTE = Criterion(
    ("absolute_error",), "numbers", fold_nothing, score_sum, degree=1, by_medians=True
)

"""Entropy, in bits."""

from __future__ import annotations

import math
from typing import Any

from hornbeam.core.elementary import precise_log
from hornbeam.core.impurities.criterion import Criterion
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum


@inline
def _times_log(value: Any) -> Any:
    return value * precise_log(maximum(value, 1.0))  # Sums are whole, so only 0 is raised.


@inline
def fold_entropy(folded: Any, total: Any, weight: Any) -> Any:
    return folded + _times_log(total)


@inline
def score_entropy(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    return (left - _times_log(left_weight)) + (right - _times_log(right_weight))


ENTROPY = Criterion(
    ("entropy", "log_loss"), "classes", fold_entropy, score_entropy, pure_score=0, unit=math.log(2)
)

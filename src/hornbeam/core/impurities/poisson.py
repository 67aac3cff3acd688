"""Half the Poisson deviance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hornbeam.core.elementary import precise_log
from hornbeam.core.impurities.criterion import Criterion, score_sum
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum, where


@inline
def fold_poisson(folded: Any, total: Any, weight: Any) -> Any:
    """A side whose targets are all 0 would predict 0, where the deviance has no bound."""
    return where(
        total > 0.0, total * precise_log(maximum(total, 1.0) / maximum(weight, 1.0)), -np.inf
    )


@inline
def deviance(target: float, mean: float) -> float:
    """Without `mean - target`, which adds up to nothing."""
    return target * math.log(target / mean) if target else 0.0


POISSON = Criterion(("poisson",), "counts", fold_poisson, score_sum, deviance=deviance, degree=1)

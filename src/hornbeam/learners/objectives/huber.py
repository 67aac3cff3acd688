"""Huber's loss, which predicts a mean that outliers move little."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.jit import inline
from hornbeam.jit.simd import maximum, minimum, where
from hornbeam.learners.objectives.absolute import Absolute
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.objectives.quantiles import quantile
from hornbeam.trees.histogram.gradients import on_errors


@inline
def huber(error: Any, width: float) -> Any:
    clipped = minimum(maximum(error, -width), width)
    return clipped * (error - 0.5 * clipped), clipped, where(clipped == error, 1.0, error * 0.0)


class Huber(Absolute):
    """Squared for the smallest errors, a fraction `alpha` of them, and absolute beyond."""

    name, rule, parameter_name = "huber", on_errors(huber, __name__), "alpha"
    degree, may_lose_rows = 2, True
    searcher = Objective.searcher

    def adapt(self) -> None:
        sizes = np.abs(self.y - self.raw[0])
        width = quantile(self.team, sizes, self.weights, self.parameter)
        # Where most rows fit exactly, a width of 0 would stop the rest.
        if width == 0 and workers.anywhere(sizes.any()):
            wrong = sizes > 0
            weights = None if self.weights is None else self.weights[wrong]
            width = quantile(self.team, sizes[wrong], weights, 0.5)
        self.rows.parameters[0] = width / self.unit

    @property
    def _stride(self) -> float:
        return float(self.rows.parameters[0]) * self.unit

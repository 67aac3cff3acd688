"""Absolute error, which predicts the median."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hornbeam.jit import Array, inline
from hornbeam.jit.simd import magnitude, where
from hornbeam.jit.team import run_tasks
from hornbeam.learners.objectives.families import ResidualLoss
from hornbeam.learners.objectives.leaf_rows import Leaves, gather_shard
from hornbeam.learners.objectives.quantiles import quantile, run_quantiles
from hornbeam.trees.histogram.gradients import on_errors


@inline
def absolute(error: Any, parameter: float) -> Any:
    zero = error * 0.0
    return magnitude(error), where(error > 0.0, 1.0, where(error < 0.0, -1.0, zero)), zero


class Absolute(ResidualLoss):
    name, rule = "absolute_error", on_errors(absolute, __name__)
    degree, always_searches, may_lose_rows = 1, True, False
    quantiles: Sequence[float] = (0.5,)

    def best_constant(self) -> Array:
        pairs = zip(self._less_offset, self.quantiles, strict=True)
        return np.array([quantile(self.team, y, self.weights, fraction) for y, fraction in pairs])

    def searcher(self, leaves: Leaves, l1: float, l2: float) -> Callable[[int], None]:
        gathers = self._gathers(leaves, self.raw, [1])
        gathered = gathers[0].gathered

        def search(output: int) -> None:
            run_tasks(self.team, gather_shard, gathers[output], leaves.n_shards)
            bounds = leaves.leaf_bounds
            residuals, raw = gathered.y[: bounds[-1]], gathered.raw[: bounds[-1]]
            residuals -= raw
            weights = None if self.weights is None else gathered.weights[: bounds[-1]]
            found = run_quantiles(self.team, residuals, weights, bounds, self.quantiles[output])
            leaves.values[: len(found)] = found

        return search

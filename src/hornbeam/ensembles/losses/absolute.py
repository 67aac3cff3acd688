"""Absolute error, which predicts the median."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.backends.cpu.gradients import on_errors
from hornbeam.ensembles.line_search import Line
from hornbeam.ensembles.losses.kinds import OfErrors
from hornbeam.ensembles.quantiles import group_quantiles, quantile
from hornbeam.jit import Array, inline
from hornbeam.jit.simd import magnitude, where


@inline
def absolute(error: Any, parameter: float) -> Any:
    zero = error * 0.0
    return magnitude(error), where(error > 0.0, 1.0, where(error < 0.0, -1.0, zero)), zero


class Absolute(OfErrors):
    name, rule = "absolute_error", on_errors(absolute, __name__)
    degree, always_searches, may_lose_rows = 1, True, False
    shares: Sequence[float] = (0.5,)

    def best_constant(self) -> Array:
        pairs = zip(self._less_offset, self.shares, strict=True)
        return np.array([quantile(self.team, y, self.weights, share) for y, share in pairs])

    def best_leaves(self, line: Line, leaves: Array, n_leaves: int, l1: float, l2: float) -> Array:
        residuals, share = self.y - self.raw[line.output], self.shares[line.output]
        return group_quantiles(self.team, residuals, self.weights, leaves, n_leaves, share)

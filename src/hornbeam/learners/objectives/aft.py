"""The accelerated failure time model: the log time is minus the risk, plus logistic noise.

The noise's *scale* is the likeliest for the present risks. It is one of a fixed list of values, so
that it does not depend on where the search for it began, and a resumed fit finds the same.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core import portable, sums
from hornbeam.core.losses import limiting_step, logistic
from hornbeam.jit import Array, Float64s, inline, kernel
from hornbeam.jit.simd import convert, lane_sum, load, splat, where
from hornbeam.jit.team import Team
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.baseline import log_times
from hornbeam.trees.histogram.gradients import LANES, Derivatives, on_rows, weights_at

_SCALES_PER_DOUBLING = 64
_SCALES = portable.exp2(
    np.arange(-8 * _SCALES_PER_DOUBLING, 5 * _SCALES_PER_DOUBLING) / _SCALES_PER_DOUBLING
)
_FIRST_STEPS = 30


@inline
def _standardised(rows: Derivatives, row: int, scale: float) -> tuple[Any, Any, Any, Any]:
    """The residual over the scale, and the loss and its derivatives with respect to that."""
    residual = load(rows.targets, row, LANES) + load(rows.raw, row, LANES)
    z, is_event = convert(residual * (1 / scale), np.float32), load(rows.labels, row, LANES) != 0
    loss, gradient, hessian = logistic(0.0 - z)
    # An event's density is its survival times the logistic function, whose loss is that less z.
    return (
        z,
        where(is_event, loss + loss - z, loss),
        where(is_event, -2.0 * gradient - 1.0, 0.0 - gradient),
        where(is_event, hessian + hessian, hessian),
    )


@inline
def aft(rows: Derivatives, row: int) -> Any:
    """The derivatives are times the scale squared, so that the penalties suit any scale."""
    _, loss, gradient, hessian = _standardised(rows, row, rows.parameters[0])
    return loss, gradient * rows.parameters[0], limiting_step(gradient, hessian)


@kernel
def _suffices(rows: Derivatives, scale: float, event_weight: float) -> bool:
    """Whether a larger scale would be less likely."""
    total = splat(0, np.float64, LANES)
    for row in range(0, rows.n_rows, LANES):
        z, _, gradient, _ = _standardised(rows, row, scale)
        total += convert(z * gradient, np.float64) * weights_at(rows, row)
    return lane_sum(total) <= event_weight


@kernel
def _likeliest_scale(rows: Derivatives, scales: Float64s, start: int, event_weight: float) -> int:
    """The first of the scales that suffices. The search gallops away from `start`, then halves."""
    low, high, probe, stride = -1, len(scales) - 1, min(start, len(scales) - 2), 1
    while high - low > 1:
        if _suffices(rows, scales[probe], event_weight):
            high, probe = probe, probe - stride
        else:
            low, probe = probe, probe + stride
        stride *= 2
        if not low < probe < high:
            probe = (low + high) >> 1
    return high


class AcceleratedFailure(Objective):
    """Its parameter is the shortest training time above 0. Its loss is e to the mean loss."""

    rule, link = on_rows(aft, __name__), "identity"

    def __init__(self, team: Team, outcomes: Outcomes, n_outputs: int, shortest: float) -> None:
        super().__init__(team, replace(outcomes, y=log_times(outcomes.y, shortest)), n_outputs)
        assert outcomes.events is not None
        events = np.zeros(self.rows.stride, np.int16)
        events[: len(self.y)] = outcomes.events
        self.rows, self._place = replace(self.rows, labels=events), len(_SCALES) // 2
        self._event_weight = sums.total(outcomes.events * np.float64(self._weights_or_one))

    def best_constant(self) -> Array:
        base = np.array([-sums.mean(self.y, self.weights)])
        pairs = self.rows.pairs.view(np.float32).reshape(-1, 2)[: len(self.y)]
        for _ in range(_FIRST_STEPS):
            self.start_from(base)
            self.derive()
            hessian, gradient = (
                sums.mean(part.astype(np.float64), self.weights) for part in pairs.T
            )
            base = base - (move := gradient / hessian)
            if abs(move) < 0.01 * self.rows.parameters[0]:
                break
        return base

    def derive(self) -> float:
        self._place = _likeliest_scale(self.rows, _SCALES, self._place, self._event_weight)
        self.rows.parameters[0] = scale = _SCALES[self._place]
        total = self._total_loss() + self._event_weight * portable.log(scale)
        return float(portable.exp(total / self.total_weight))

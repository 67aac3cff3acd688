"""A booster's survival curves: one baseline curve, which each row's risk shifts.

Where all risks are equal, both kinds give the Kaplan-Meier curve of the training rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hornbeam.core import portable
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.kaplan_meier import (
    MOST_TIMES,
    events_and_at_risk,
    is_grid,
    kaplan_meier,
    place_on_grid,
)

LARGEST_RISK = 100.0
"""Risks are clipped to this size before `exp`, so that sums of the results stay finite."""
_NEWTON_STEPS, _SETTLED = 100, 1e-10
_FRACTIONS = np.array([1, 3, 5, 7]) / 8


class Baseline(NamedTuple):
    loss: str
    grid: Array
    points: Array
    """Under "cox", the grid. Under "aft", values of the log time plus the risk."""
    hazards: Array
    """The cumulative hazard of a row of risk 0, before the points and at each of them."""

    def survival(self, risks: Array, times: Array) -> Array:
        """Rows × times."""
        places = np.searchsorted(self.grid, times, "right")
        if self.loss == "cox":
            return portable.exp(_hazard_ratios(risks)[:, None] * -self.hazards[places])
        shifted = risks[:, None] + np.append(-np.inf, log_times(self.grid))[places]
        return portable.exp(-self.hazards)[np.searchsorted(self.points, shifted, "right")]

    def medians(self, risks: Array) -> Array:
        """The first time at which each row's curve reaches a half; infinity if it never does."""
        if self.loss == "cox":
            places = np.searchsorted(self.hazards[1:], math.log(2) / _hazard_ratios(risks))
        else:
            point = np.append(self.points, np.inf)[np.searchsorted(self.hazards[1:], math.log(2))]
            places = np.searchsorted(log_times(self.grid), point - risks)
        return np.asarray(np.append(self.grid, np.inf)[places])

    def is_valid(self) -> bool:
        loss, grid, points, hazards = self
        if not (loss in ("cox", "aft") and is_grid(grid) and is_grid(points)):
            return False
        n_points = len(grid if loss == "cox" else points)
        has_shape = (hazards.dtype, hazards.shape) == (np.float64, (n_points + 1,))
        return bool(has_shape and hazards[0] == 0 and np.all(hazards[1:] >= hazards[:-1]))


def log_times(times: Array, shortest: float | None = None) -> Array:
    """A time of 0 counts as half the `shortest` that is above 0."""
    return portable.log(np.maximum(times, (shortest or shortest_time(times)) / 2))


def shortest_time(times: Array) -> float:
    return float(times[times > 0].min()) if times.any() else 1.0


def _hazard_ratios(risks: Array) -> Array:
    return portable.exp(np.clip(risks, -LARGEST_RISK, LARGEST_RISK))


def fit_baseline(loss: str, outcomes: Outcomes, risks: Array) -> Baseline:
    assert outcomes.events is not None
    grid, steps = place_on_grid(outcomes.y, outcomes.events, outcomes.weights, MOST_TIMES)
    weights = np.ones(len(steps)) if outcomes.weights is None else outcomes.weights
    if loss == "cox":
        hazards = _hazards(steps, weights, _hazard_ratios(risks), len(grid))
        return Baseline(loss, grid, grid, np.append(0, np.cumsum(hazards)))
    # An event is spread over the span since the time before, which is all that a coarse time says.
    ends, happened = (
        np.append(0, np.maximum(grid, shortest_time(grid) / 2)),
        np.flatnonzero(steps & 1),
    )
    censored, places = np.flatnonzero((steps > 0) & (steps & 1 == 0)), steps[happened] >> 1
    spread = ends[places] + _FRACTIONS[:, None] * np.diff(ends)[places]
    rows = np.append(np.tile(happened, len(_FRACTIONS)), censored)
    residuals = portable.log(np.append(spread, ends[steps[censored] >> 1])) + risks[rows]
    events = steps[rows] & 1
    weights = weights[rows] / np.where(events, len(_FRACTIONS), 1)
    curve = kaplan_meier(residuals, events, weights, 4 * MOST_TIMES)
    return Baseline(loss, grid, curve.times, 0 - portable.log(np.append(1, curve.survival)))


def _hazards(steps: Array, weights: Array, ratios: Array, n_times: int) -> Array:
    """The most likely hazard of risk 0 at each time (Kalbfleisch and Prentice 1973).

    Breslow's estimate is where Newton's method starts. It is too low where many events tie.
    """
    by_step = np.bincount(steps, weights * ratios, 2 * n_times + 1)
    survivors = np.cumsum(by_step[::-1])[::-1][2::2]
    events = events_and_at_risk(steps, weights, n_times)[0]
    hazards = events / (survivors + by_step[1::2])
    # If the last rows all have the event, the likeliest hazard is infinite, for every risk.
    survivors[-1] = survivors[-1] or by_step[-2] / np.count_nonzero(steps == 2 * n_times - 1) / 2
    rows = np.flatnonzero(steps & 1)
    places, ratios, weights = steps[rows] >> 1, ratios[rows], weights[rows]
    for _ in range(_NEWTON_STEPS):
        # The events' sum of these must equal the survivors' sum of ratios.
        terms = ratios / portable.expm1(np.minimum(hazards[places] * ratios, LARGEST_RISK))
        excess = np.bincount(places, weights * terms, n_times) - survivors
        slopes = np.bincount(places, weights * terms * (terms + ratios), n_times)
        moves = np.divide(excess, slopes, np.zeros(n_times), where=slopes > 0)
        hazards += moves
        if np.all(np.abs(moves) <= _SETTLED * hazards):
            break
    return np.asarray(hazards)

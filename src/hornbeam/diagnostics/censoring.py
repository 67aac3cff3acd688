"""Kaplan-Meier curves: of the time until an event, and of the time until censoring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.data.targets import read_weights
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.statistics import Z_95, wilson_interval
from hornbeam.estimators.survival import read_curve_times
from hornbeam.jit import Array
from hornbeam.learners.survival import kaplan_meier as counting
from hornbeam.learners.survival.kaplan_meier import Curve, events_and_at_risk
from hornbeam.learners.tasks.survival import read_survival, with_events

_ROUNDING = 1e-12


@dataclass(frozen=True)
class KaplanMeier(Result):
    """The fraction of rows that last beyond each time, allowing for those that are censored.

    Attributes
    ----------
    time, survival : ndarray
        Each distinct time, and the probability of lasting beyond it.
    low, high : ndarray
        A 95% confidence interval for `survival`.
    at_risk, events : ndarray
        The weight of the rows that were observed up to that time, and of those with an event then.
    """

    time: Array
    survival: Array
    low: Array
    high: Array
    at_risk: Array
    events: Array

    @property
    def median(self) -> float:
        """The first time by which half of the rows have had their event. NaN if there is none."""
        reached = self.time[self.survival <= 0.5 + _ROUNDING]
        return float(reached[0]) if len(reached) else np.nan

    def at(self, times: Any) -> Array:
        """The probability of lasting beyond each of these times. After the last row it is flat."""
        return Curve(self.time, self.survival).at(read_curve_times(times))


@documented("X, y = hb.datasets.lifetimes()\nmonths = hb.diagnostics.kaplan_meier(y).median")
def kaplan_meier(y: Any, *, event: Any = None, sample_weight: Any = None) -> KaplanMeier:
    """Estimate the survival curve of some rows, without a model.

    Parameters
    ----------
    y : array-like
        A structured array or a frame of the event and the time. With `event`, only the time.
    """
    if y is None or isinstance(y, str):
        raise ValueError(f"y must hold each row's event and time. Got {y!r}.")
    if not (n_rows := len(y)):
        raise ValueError("y has no rows.")
    weights = read_weights(sample_weight, n_rows)
    found: Any = read_survival(with_events(y, event), n_rows, weights)
    weights = np.ones(n_rows) if weights is None else weights
    return observed_curve(found.y[weights > 0], found.events[weights > 0], weights[weights > 0])


def observed_curve(times: Array, events: Array, weights: Array, z: float = Z_95) -> KaplanMeier:
    """Its interval is `z` standard errors wide on either side.

    It is Wilson's, for as many uncensored rows as would give Greenwood's variance (Rothman 1978).
    Unlike the usual intervals, it has a width before the first event and after the last.
    """
    grid, places = np.unique(times, return_inverse=True)
    steps = 2 * places + 2 - (events > 0)
    n_events, at_risk = events_and_at_risk(steps, weights, len(grid))
    squares = events_and_at_risk(steps, weights**2, len(grid))[1]
    survival = counting.kaplan_meier(times, events, weights).at(grid)
    n_effective, is_between = at_risk**2 / squares, (survival > 0) & (survival < 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        of_logarithm = np.cumsum(n_events / (at_risk - n_events) / n_effective)
        counts = np.where(is_between, (1 - survival) / (survival * of_logarithm), n_effective)
    if survival[-1] == 0 and len(grid) > 1:
        counts[-1] = counts[-2]
    return KaplanMeier(grid, survival, *wilson_interval(survival, counts, z), at_risk, n_events)


def censoring_curve(times: Array, events: Array, weights: Array) -> Curve:
    """The probability of staying uncensored. An event comes before a censoring at the same time."""
    distinct, ranks = np.unique(times, return_inverse=True)
    is_censored = events == 0
    curve = counting.kaplan_meier(2 * ranks + is_censored, is_censored, weights)
    return Curve(distinct[curve.times // 2], curve.survival)

"""Count the events and the rows at risk at each time, and from them estimate survival."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array, Float64s, kernel

MOST_TIMES = 2048
"""A model's curves have no more steps than this."""


def place_on_grid(
    times: Array, events: Array, weights: Array | None = None, most: int | None = None
) -> tuple[Array, Array]:
    """The grid, and each row's step. An event between two of its times counts at the later.

    Of more than `most` times, those are kept that divide the events' weight evenly. They include
    every time at which many events tie.
    """
    order = np.argsort(times)
    ordered, is_event = times[order], events[order] > 0
    of_events = ordered[is_event]
    grid = of_events[np.diff(of_events, append=np.inf) > 0]
    if most is not None and len(grid) > most:
        so_far = np.cumsum(np.ones(len(of_events)) if weights is None else weights[order[is_event]])
        reached = np.searchsorted(so_far, np.arange(1, most) / most * so_far[-1])
        grid = np.unique(np.append(of_events[reached], grid[-1]))
    steps = np.empty(len(times), np.int64)
    if_event = 2 * np.searchsorted(grid, ordered) + 1
    steps[order] = np.where(is_event, if_event, 2 * np.searchsorted(grid, ordered, "right"))
    return grid, steps


def is_grid(times: Array) -> bool:
    """For an array from a model file."""
    has_floats = times.dtype == np.float64 and times.ndim == 1 and len(times) > 0
    return bool(has_floats and np.isfinite(times).all() and np.all(np.diff(times) > 0))


def events_and_at_risk(steps: Array, weights: Array | None, n_times: int) -> tuple[Array, Array]:
    """Their weights at each time of the grid."""
    by_step = np.bincount(steps, weights, 2 * n_times + 1).astype(np.float64)
    return by_step[1::2], np.cumsum(by_step[::-1])[::-1][1::2]


@kernel
def multiply_out(by_step: Float64s, survival: Float64s) -> None:
    """From the weight at each step, write the survival before the grid and after each time."""
    at_risk = 0.0
    for number in range(len(survival) - 1, 0, -1):
        survivors = at_risk + by_step[2 * number]
        at_risk = survivors + by_step[2 * number - 1]
        survival[number] = survivors / at_risk if at_risk > 0 else 1.0
    survival[0] = 1.0
    for number in range(1, len(survival)):
        survival[number] *= survival[number - 1]


class Curve(NamedTuple):
    """A survival curve, which falls in steps from 1."""

    times: Array
    survival: Array
    """The probability of lasting beyond each of the times."""

    def at(self, times: Array, side: str = "right") -> Array:
        """With `side="left"`, just before each time."""
        return np.append(1.0, self.survival)[np.searchsorted(self.times, times, side)]  # type: ignore[call-overload]


def kaplan_meier(
    times: Array, events: Array, weights: Array | None = None, most: int | None = None
) -> Curve:
    grid, steps = place_on_grid(times, events, weights, most)
    by_step = np.bincount(steps, weights, 2 * len(grid) + 1).astype(np.float64)
    multiply_out(by_step, survival := np.empty(len(grid) + 1))
    return Curve(grid, survival[1:])

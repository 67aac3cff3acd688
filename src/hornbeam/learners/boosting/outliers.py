"""Find targets so extreme that the validation loss cannot tell when to stop.

Squared error starts from the mean. If a few rows drag that far from all the others, early rounds
only bring the others back, and the same few rows hide this progress from the loss.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import portable, sums, workers
from hornbeam.data.linear import sample_of
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes

_FAR, _TAIL = 100, 0.01
"""In widths of the range that holds all targets but this fraction at each end."""
_DISTANCE_TO_LEARN = 8.0
_MOST_BEYOND_A_JUMP, _ROUNDING = 100, 2.0**-46


def distance_to_recover(outcomes: Outcomes, rows: Array) -> float:
    """The rounds × learning rate that bring ordinary rows back from the mean. Usually 0."""
    used, sample, most = outcomes.take(rows), np.searchsorted(rows, sample_of(rows, 1)), 0.0
    for output, y in enumerate(np.atleast_2d(used.y.T)):
        y = y if used.offset is None else y - used.offset[:, output]
        ordered, mean = np.sort(workers.joined(y[sample])), sums.mean(y, used.weights)
        most = max(most, _distance_from(mean, ordered), _distance_from(mean, _before_jump(ordered)))
    return most


def _distance_from(mean: float, ordered: Array) -> float:
    n_cut = min(math.ceil(_TAIL * len(ordered)), len(ordered) // 4)
    low, high = float(ordered[n_cut]), float(ordered[-1 - n_cut])
    distance = abs(mean - low)
    if high > low and distance > _FAR * (high - low):
        return float(portable.log(distance) - portable.log(high - low)) + _DISTANCE_TO_LEARN
    return 0.0


def _before_jump(ordered: Array) -> Array:
    """The targets without a few that lie far beyond all the others.

    A heavy tail has no such jump, so it is kept whole. Nor does a jump count if the others differ
    only by rounding, as zeros that are the results of a subtraction do.
    """
    distances = np.abs(ordered - ordered[len(ordered) // 2])
    outer = np.sort(distances)[-1 - min(len(ordered) // 10, _MOST_BEYOND_A_JUMP) :]
    is_jump = (outer[1:] / _FAR > outer[:-1]) & (outer[:-1] > _ROUNDING * outer[-1])
    return ordered[distances <= outer[is_jump.argmax()]] if is_jump.any() else ordered

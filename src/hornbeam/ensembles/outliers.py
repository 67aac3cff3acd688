"""Targets so extreme that held-out loss cannot tell when to stop.

Squared error starts from the mean. If a few rows drag that far from all the others, early rounds
only bring the others back, and the same few rows hide this progress from the loss.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import peers, sums
from hornbeam.data.linear import sample_of
from hornbeam.ensembles.objectives import Outcomes
from hornbeam.jit import Array

_FAR, _TAIL = 100, 0.01
"""In widths of the range that holds all targets but this share at each end."""
_WAY_TO_LEARN = 8.0


def way_back(outcomes: Outcomes, rows: Array) -> float:
    """The rounds, times the rate, that bring ordinary rows back from the mean. Usually 0."""
    own, sample, way = outcomes.take(rows), np.searchsorted(rows, sample_of(rows, 1)), 0.0
    for output, y in enumerate(np.atleast_2d(own.y.T)):
        y = y if own.offset is None else y - own.offset[:, output]
        ordered = np.sort(peers.joined(y[sample]))
        n_cut = min(math.ceil(_TAIL * len(ordered)), len(ordered) // 4)
        low, high = float(ordered[n_cut]), float(ordered[-1 - n_cut])
        distance = abs(sums.mean(y, own.weights) - low)
        if high > low and distance > _FAR * (high - low):
            way = max(way, math.log(distance) - math.log(high - low) + _WAY_TO_LEARN)
    return way

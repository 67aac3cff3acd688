"""Probabilities from log-odds, a vector at a time, with the same bits on every processor."""

from __future__ import annotations

import numpy as np

from hornbeam.core.portable import exp_in_place
from hornbeam.jit import Float64s, kernel, stack
from hornbeam.jit.simd import magnitude, maximum, where

_BLOCK = 512


@kernel
def write_pairs(log_odds: Float64s, chances: Float64s) -> None:
    """For each of the log-odds, the chance against and the chance for."""
    odds = stack(np.float64, _BLOCK)
    for first in range(0, len(log_odds), _BLOCK):
        own, pairs = log_odds[first : min(first + _BLOCK, len(log_odds))], chances[2 * first :]
        for row in range(len(own)):
            odds[row] = -magnitude(own[row])
        exp_in_place(odds[: len(own)])
        for row in range(len(own)):
            against, total = where(own[row] < 0, 1.0, odds[row]), 1.0 + odds[row]
            pairs[2 * row], pairs[2 * row + 1] = (
                against / total,
                where(own[row] < 0, odds[row], 1.0) / total,
            )


@kernel
def write_softmax(raw: Float64s, n_classes: int, chances: Float64s) -> None:
    size = (_BLOCK // n_classes + 1) * n_classes
    for start in range(0, len(raw), size):
        stop = min(start + size, len(raw))
        for first in range(start, stop, n_classes):
            highest = raw[first]
            for at in range(first, first + n_classes):
                highest = maximum(highest, raw[at])
            for at in range(first, first + n_classes):
                chances[at] = raw[at] - highest
        exp_in_place(chances[start:stop])
        for first in range(start, stop, n_classes):
            total = 0.0
            for at in range(first, first + n_classes):
                total += chances[at]
            for at in range(first, first + n_classes):
                chances[at] /= total

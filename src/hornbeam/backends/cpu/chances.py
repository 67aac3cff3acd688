"""Probabilities from log-odds, a vector at a time, with the same bits on every processor."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

import numpy as np

from hornbeam.jit import Float64s, clear, copy, inline, kernel, stack
from hornbeam.jit.simd import load, magnitude, maximum, reinterpret, store, where

_LANES, _BLOCK = 8, 512
_LN2_HEAD = round(math.log(2) * 2**32) / 2**32  # So few bits that its multiples are exact.
_LN2_TAIL = float(Decimal(2).ln() - Decimal(_LN2_HEAD))
_LOWEST_EXPONENT = -746.0  # From here down, the result rounds to 0.
_ROUNDER, _RAISED, _BIAS = 1.5 * 2**52, 64, 1023
_LOWERED = 2.0**-_RAISED


@inline
def _exp(x: Any) -> Any:
    """Of numbers up to 0, to about the last place."""
    x = where(x < _LOWEST_EXPONENT, _LOWEST_EXPONENT, x)
    rounded = x * (1 / _LN2_HEAD) + _ROUNDER
    twos = rounded - _ROUNDER
    r = x - twos * _LN2_HEAD - twos * _LN2_TAIL
    s = r * r
    even = 1 / 720 + s * (1 / 40_320 + s * (1 / 3_628_800 + s * (1 / 479_001_600)))
    odd = 1 / 5040 + s * (1 / 362_880 + s * (1 / 39_916_800 + s * (1 / 6_227_020_800)))
    rest = 1 / 2 + s * (1 / 24 + s * even) + r * (1 / 6 + s * (1 / 120 + s * odd))
    # In two steps, since a power of two below the normal range has no exponent of its own.
    power = reinterpret((reinterpret(rounded, np.int64) + (_BIAS + _RAISED)) << 52, np.float64)
    return (1.0 + (r + s * rest)) * power * _LOWERED


@kernel
def _exponentiate(values: Float64s) -> None:
    last, n_whole = stack(np.float64, _LANES), len(values) & -_LANES
    clear(last)
    copy(values[n_whole:], last)
    for at in range(0, n_whole + 1, _LANES):
        own = values[at:] if at < n_whole else last
        store(own, 0, _exp(load(own, 0, _LANES)))
    copy(last[: len(values) - n_whole], values[n_whole:])


@kernel
def write_pairs(log_odds: Float64s, chances: Float64s) -> None:
    """For each of the log-odds, the chance against and the chance for."""
    odds = stack(np.float64, _BLOCK)
    for first in range(0, len(log_odds), _BLOCK):
        own, pairs = log_odds[first : min(first + _BLOCK, len(log_odds))], chances[2 * first :]
        for row in range(len(own)):
            odds[row] = -magnitude(own[row])
        _exponentiate(odds[: len(own)])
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
        _exponentiate(chances[start:stop])
        for first in range(start, stop, n_classes):
            total = 0.0
            for at in range(first, first + n_classes):
                total += chances[at]
            for at in range(first, first + n_classes):
                chances[at] /= total

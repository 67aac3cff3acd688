"""Weights as integers, for counts that must not depend on the order of the rows."""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import sums
from hornbeam.jit import Array


def whole_unit(weights: Array) -> float:
    """A scale at which float64 holds any sum exactly. As a power of two, it keeps ratios exact."""
    return math.ldexp(1.0, min(51 - math.frexp(sums.total(weights))[1], 1023))


def whole_weights(weights: Array) -> Array:
    """Positive weights as integers, on a scale that all workers share."""
    return np.maximum(np.rint(weights * whole_unit(weights)), 1).astype(np.int64)

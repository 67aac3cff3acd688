"""Weights as integers, for counts that must not depend on the order of the rows."""

from __future__ import annotations

import math

import numpy as np

from hornbeam.jit import Array


def whole_weights(weights: Array) -> Array:
    """Scaled by a power of two, so whole weights keep their exact ratios; float64 holds any sum."""
    exponent = math.frexp(float(weights.sum()))[1]
    return np.maximum(np.rint(np.ldexp(weights, 51 - exponent)), 1).astype(np.int64)

"""The leaf values of isolation trees (Liu, Ting and Zhou 2008).

A row's *anomaly score* is 2 to the power of minus its mean path length over the usual one. A leaf
holds the logarithm of that score for its own path, so the forest is a mean under the log link.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import portable
from hornbeam.jit import Array

_LN2 = 0.6931471805599453


def usual_path_lengths(n_rows: Array) -> Array:
    """The mean depth at which random splits isolate one of so many rows."""
    others = np.maximum(n_rows - 1.0, 1)
    lengths = 2 * (portable.log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(n_rows > 2, lengths, n_rows == 2)


def log_scores(depths: Array, n_rows: Array, n_sampled: int) -> Array:
    """For leaves of these depths and sizes, in trees that were each grown on `n_sampled` rows."""
    if n_sampled < 2:  # One row is neither usual nor strange.
        return np.full(len(depths), -_LN2)
    lengths = usual_path_lengths(np.append(n_rows, n_sampled))
    return np.asarray((depths + lengths[:-1]) * (-_LN2 / lengths[-1]))


def depth_limit(n_sampled: int) -> int:
    return math.ceil(math.log2(max(n_sampled, 2)))

"""From raw predictions to class probabilities."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, softmax

from hornbeam.core.model import Link
from hornbeam.jit import Array


def probabilities(raw: Array, link: Link) -> Array:
    if link == "softmax":
        return np.asarray(softmax(raw, axis=1)) if len(raw) else raw
    log_odds = raw * 2 if link == "half-logit" else raw
    return np.asarray(expit(log_odds * [-1, 1]))

"""From raw predictions to class probabilities."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, softmax

from hornbeam.core.model import Link
from hornbeam.jit import Array


def probabilities(raw: Array, link: Link) -> Array:
    if link == "shares":
        return raw
    if link == "samme":
        raw = samme_scores(raw) / (raw.shape[1] - 1)
    if link in ("softmax", "samme"):
        return np.asarray(softmax(raw, axis=1)) if len(raw) else raw
    log_odds = raw * 2 if link == "half-logit" else raw
    return np.asarray(expit(log_odds * [-1, 1]))


def samme_scores(votes: Array) -> Array:
    """From shares of the weighted vote: a vote is 1 for its class, and -1 spread over the rest."""
    n_classes = votes.shape[1]
    return np.asarray((votes * n_classes - 1) / (n_classes - 1))

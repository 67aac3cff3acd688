"""From raw predictions to amounts and class probabilities."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from hornbeam.core.model import Link
from hornbeam.jit import Array, Float64s, kernel
from hornbeam.jit.simd import maximum

_AMOUNTS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "log": np.exp,
    "logistic": expit,
    "softplus": lambda raw: np.logaddexp(0, raw),
    "signed-square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
    "sorted": np.sort,
}


def amounts(raw: Array, link: Link) -> Array:
    return _AMOUNTS[link](raw)


def probabilities(raw: Array, link: Link) -> Array:
    if link == "shares":
        return raw
    if link in ("logistic", "step"):  # Each output is a question of its own.
        chances = amounts(raw, link)
        return chances if raw.shape[1] > 1 else np.hstack([1 - chances, chances])
    if link == "samme":
        raw = samme_scores(raw) / (raw.shape[1] - 1)
    if link in ("softmax", "samme"):
        chances = np.empty(raw.shape)
        _softmax(np.ascontiguousarray(raw, np.float64), raw.shape[1], chances)
        return chances
    # Column by column, since NumPy is slow along an axis of two.
    log_odds, chances = (
        raw[:, 0] * 2 if link == "half-logit" else raw[:, 0],
        np.empty((len(raw), 2)),
    )
    expit(-log_odds, out=chances[:, 0])
    expit(log_odds, out=chances[:, 1])
    return chances


@kernel
def _softmax(raw: Float64s, n_classes: int, chances: Float64s) -> None:
    for first in range(0, len(raw), n_classes):
        highest, total = raw[first], 0.0
        for at in range(first, first + n_classes):
            highest = maximum(highest, raw[at])
        for at in range(first, first + n_classes):
            chances[at] = math.exp(raw[at] - highest)
            total += chances[at]
        for at in range(first, first + n_classes):
            chances[at] /= total


def samme_scores(votes: Array) -> Array:
    """From shares of the weighted vote: a vote is 1 for its class, and -1 spread over the rest."""
    n_classes = votes.shape[1]
    return np.asarray((votes * n_classes - 1) / (n_classes - 1))


def samme_decisions(votes: Array) -> Array:
    scores = samme_scores(votes)
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

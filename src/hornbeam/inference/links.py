"""From raw predictions to amounts and class probabilities."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import Link
from hornbeam.inference.probabilities import write_pairs, write_softmax
from hornbeam.jit import Array

_AMOUNTS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "log": portable.exp,
    "logistic": lambda raw: _pairs(raw)[..., 1].copy(),
    "softplus": lambda raw: np.maximum(raw, 0) + portable.log1p(portable.exp(-np.abs(raw))),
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
        write_softmax(np.ascontiguousarray(raw, np.float64), raw.shape[1], chances)
        return chances
    return _pairs(raw[:, 0] * 2 if link == "half-logit" else raw[:, 0])


def _pairs(log_odds: Array) -> Array:
    chances = np.empty((*log_odds.shape, 2))
    write_pairs(np.ascontiguousarray(log_odds, np.float64), chances)
    return chances


def samme_scores(votes: Array) -> Array:
    """From shares of the weighted vote: a vote is 1 for its class, and -1 spread over the rest."""
    n_classes = votes.shape[1]
    return np.asarray((votes * n_classes - 1) / (n_classes - 1))


def samme_decisions(votes: Array) -> Array:
    scores = samme_scores(votes)
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

"""Arithmetic that needs no model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from hornbeam.data.results import Result
from hornbeam.jit import Array


@dataclass(frozen=True)
class MajorityVote(Result):
    n_voters: Array
    accuracy: Array


@dataclass(frozen=True)
class LeftOut(Result):
    n_rows: Array
    share: Array


def _counts(given: Any, name: str) -> Array:
    counts = np.atleast_1d(given)
    if counts.dtype.kind not in "iu" or counts.ndim != 1 or np.any(counts < 1):
        raise ValueError(f"{name} must be whole numbers from 1 up. Got {given!r}.")
    return counts


def majority_vote(accuracy: float, n_voters: Any = (1, 5, 25, 51)) -> MajorityVote:
    """How often independent voters, each right with chance `accuracy`, are right by majority.

    A tie is settled by a coin.
    """
    if not 0 <= accuracy <= 1:
        raise ValueError(f"accuracy must be from 0 to 1. Got {accuracy!r}.")
    counts = _counts(n_voters, "n_voters")
    ties = binom.pmf(counts // 2, counts, accuracy) * (counts % 2 == 0)
    return MajorityVote(counts, binom.sf(counts // 2, counts, accuracy) + ties / 2)


def bootstrap_left_out(n_rows: Any) -> LeftOut:
    """The expected share of rows that a bootstrap never draws: (1 − 1/n)ⁿ."""
    counts = _counts(n_rows, "n_rows")
    return LeftOut(counts, binom.pmf(0, counts, 1 / counts))

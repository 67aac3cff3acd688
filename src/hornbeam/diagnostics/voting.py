"""The arithmetic of majority votes and bootstrap samples, which needs no model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.jit import Array


@dataclass(frozen=True)
class MajorityVote(Result):
    """The accuracy of a majority vote.

    Attributes
    ----------
    n_voters, accuracy : ndarray
        Each number of voters, and the probability that their majority is right.
    """

    n_voters: Array
    accuracy: Array


@dataclass(frozen=True)
class LeftOut(Result):
    """How many rows a bootstrap sample misses.

    Attributes
    ----------
    n_rows, share : ndarray
        Each size of table, and the expected fraction of its rows that are never drawn.
    """

    n_rows: Array
    share: Array


def _counts(given: Any, name: str) -> Array:
    counts = np.atleast_1d(given)
    if counts.dtype.kind not in "iu" or counts.ndim != 1 or np.any(counts < 1):
        raise ValueError(f"{name} must be whole numbers from 1 up. Got {given!r}.")
    return counts


@documented("result = hb.diagnostics.majority_vote(0.7, [1, 5, 25])")
def majority_vote(accuracy: float, n_voters: Any = (1, 5, 25, 51)) -> MajorityVote:
    """Compute how often a majority of independent voters is right. A coin settles a tie.

    Parameters
    ----------
    accuracy, n_voters : float, and int or sequence of int
        The probability that one voter is right, and the numbers of voters.
    """
    if not 0 <= accuracy <= 1:
        raise ValueError(f"accuracy must be from 0 to 1. Got {accuracy!r}.")
    counts = _counts(n_voters, "n_voters")
    ties = binom.pmf(counts // 2, counts, accuracy) * (counts % 2 == 0)
    return MajorityVote(counts, binom.sf(counts // 2, counts, accuracy) + ties / 2)


@documented("result = hb.diagnostics.bootstrap_left_out(150)")
def bootstrap_left_out(n_rows: Any) -> LeftOut:
    """Compute the expected fraction of rows that a bootstrap sample never draws: (1 − 1/n)ⁿ.

    Parameters
    ----------
    n_rows : int or sequence of int
        The sizes of the tables.
    """
    counts = _counts(n_rows, "n_rows")
    return LeftOut(counts, binom.pmf(0, counts, 1 / counts))

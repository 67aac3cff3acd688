"""The weighted mean of members' outputs, with only one member's in memory at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

import numpy as np

from hornbeam.jit import Array

Members = Iterable[tuple[Array, Any]]
"""Each member's outputs, rows × width, and its weight: one for each row, or one for all."""


def _running_sums(members: Members) -> Iterator[tuple[Array, Array]]:
    totals = weights = np.zeros(())
    for outputs, weight in members:
        totals, weights = totals + outputs * np.expand_dims(weight, -1), weights + weight
        yield totals, weights


def _means(totals: Array, weights: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(totals / weights[..., None])


def running_means(members: Members) -> Iterator[Array]:
    """The means after each member. A row's is NaN until it has had some weight."""
    return starmap(_means, _running_sums(members))


def final_means(members: Members) -> tuple[Array, Array]:
    """The means after the last member, and the total weights."""
    totals, weights = deque(_running_sums(members), maxlen=1)[0]
    return _means(totals, weights), weights

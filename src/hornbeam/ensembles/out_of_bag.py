"""Judge each row by the members that never drew it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import starmap

import numpy as np

from hornbeam.jit import Array

_ENOUGH_ROWS, _ENOUGH_JUDGES = 1_000, 16
Members = Iterable[tuple[Array, Array]]
"""Each one's outputs, rows × width, and whether each row was out of its bag."""


def _running_sums(members: Members) -> Iterator[tuple[Array, Array]]:
    totals = counts = np.zeros(())
    for outputs, is_out in members:
        totals, counts = totals + outputs * is_out[:, None], counts + is_out
        yield totals, counts


def _means(totals: Array, counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return totals / counts[:, None]


def staged_out_of_bag(members: Members) -> Iterator[Array]:
    """After each member, every row's mean out-of-bag output; NaN while it has none."""
    return starmap(_means, _running_sums(members))


def out_of_bag_means(members: Members) -> tuple[Array, Array]:
    """Also how many members left each row out."""
    totals, counts = deque(_running_sums(members), maxlen=1)[0]
    return _means(totals, counts), counts


def best_judged(counts: Array) -> Array:
    """The rows that most members left out, while enough rows remain.

    A mean of two or three members errs more than the whole bag does. The counts are drawn blind to
    the data, so choosing by them biases nothing.
    """
    reached = np.sort(counts)[-min(_ENOUGH_ROWS, len(counts))]
    return np.asarray(counts >= min(reached, _ENOUGH_JUDGES))

"""Count distinct keys, in parts that can be merged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.jit import Array, Int64s, copy, kernel
from hornbeam.jit.simd import where


class Tally(NamedTuple):
    """Distinct keys in order, and the whole weight of each."""

    keys: Array
    counts: Array


def tally(keys: Array, counts: Array | None = None) -> Tally:
    """Count this worker's keys alone."""
    if counts is None:
        ordered = Tally(np.sort(keys), np.ones(len(keys), np.int64))
    else:
        order = np.argsort(keys)
        ordered = Tally(keys[order], counts[order])
    return _shortened(ordered, _add_up(*ordered))


def merged(*tallies: Tally) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    half = len(tallies) // 2
    first, second = merged(*tallies[:half]), merged(*tallies[half:])
    both = Tally(*(np.empty(len(first.keys) + len(second.keys), np.int64) for _ in range(2)))
    return _shortened(both, _merge(*first, *second, *both))


def _shortened(padded: Tally, size: int) -> Tally:
    """The first `size` entries, copied if that frees much memory."""
    return Tally(*(part[:size].copy() if 2 * size < len(part) else part[:size] for part in padded))


@kernel
def _add_up(keys: Int64s, counts: Int64s) -> int:
    """In place. Return how many keys are distinct."""
    last, total = 0, 0
    for entry in range(len(keys)):
        is_new = keys[entry] != keys[max(entry - 1, 0)]
        last, total = last + is_new, where(is_new, 0, total) + counts[entry]
        keys[last], counts[last] = keys[entry], total
    return min(last + 1, len(keys))


@kernel
def _merge(
    left: Int64s,
    left_counts: Int64s,
    right: Int64s,
    right_counts: Int64s,
    keys: Int64s,
    counts: Int64s,
) -> int:
    n_left = n_right = size = 0
    while n_left < len(left) and n_right < len(right):
        keys[size] = key = min(left[n_left], right[n_right])
        is_left, is_right = left[n_left] == key, right[n_right] == key
        counts[size] = left_counts[n_left] * is_left + right_counts[n_right] * is_right
        n_left, n_right, size = n_left + is_left, n_right + is_right, size + 1
    # Only one has any more.
    copy(left[n_left:], keys[size:])
    copy(left_counts[n_left:], counts[size:])
    copy(right[n_right:], keys[size:])
    copy(right_counts[n_right:], counts[size:])
    return size + len(left) - n_left + len(right) - n_right

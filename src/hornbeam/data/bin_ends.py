"""Group a feature's distinct values into bins of about equal weight.

A value is *heavy* if it would fill a bin. The choice is one sweep upward, so workers that each have
a range of the values can make it in turn.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.keys import MISSING
from hornbeam.core.sequential import hand_on, take_over
from hornbeam.core.tallies import Tally, merged
from hornbeam.jit import Array, Int64s, kernel, record, stack

_SWEEP = record(
    heavy=np.float64,
    n_heavy=np.int64,  # This and the next two count what is not yet in a bin.
    light_left=np.int64,
    n_values=np.int64,  # Not yet swept.
    n_edges=np.int64,
    filled=np.int64,
)
_Sweep = Annotated[Any, _SWEEP]
_SAMPLES_PER_WORKER = 16


@kernel
def _weigh(counts: Int64s, heavy: float, sweep: _Sweep) -> None:
    n_heavy = light = 0
    for value in range(len(counts)):
        n_heavy += counts[value] >= heavy
        light += counts[value] * (counts[value] < heavy)
    sweep.heavy, sweep.n_heavy, sweep.light_left = heavy, n_heavy, light
    sweep.n_values, sweep.n_edges, sweep.filled = len(counts), 0, 0


@kernel
def _sweep(counts: Int64s, max_bins: int, sweep: _Sweep, ends: Int64s) -> int:
    """Write where bins end, and return how many. The last count is only a look-ahead."""
    heavy, n_heavy, light_left = sweep.heavy, sweep.n_heavy, sweep.light_left
    n_values, n_edges, filled, n_before = sweep.n_values, sweep.n_edges, sweep.filled, sweep.n_edges
    target = light_left / max(max_bins - n_edges - n_heavy, 1)
    for value in range(len(counts) - 1):
        filled += counts[value]
        is_heavy = counts[value] >= heavy
        stops_short = counts[value + 1] >= heavy and 2 * filled >= target
        few_left = n_values - value <= max_bins - n_edges
        if (is_heavy or filled >= target or stops_short or few_left) and n_edges < max_bins - 1:
            ends[n_edges - n_before] = value
            n_edges += 1
            n_heavy -= is_heavy
            light_left -= filled - counts[value] * is_heavy
            target, filled = light_left / max(max_bins - n_edges - n_heavy, 1), 0
    sweep.n_heavy, sweep.light_left, sweep.filled = n_heavy, light_left, filled
    sweep.n_values, sweep.n_edges = n_values - max(len(counts) - 1, 0), n_edges
    return n_edges - n_before


@kernel
def end_bins(counts: Int64s, max_bins: int, ends: Int64s) -> int:
    """Write the position of each bin's last value, but for the last bin; return how many."""
    if len(counts) <= max_bins:
        for value in range(len(counts) - 1):
            ends[value] = value
        return max(len(counts) - 1, 0)
    total, sweep = 0, stack(_SWEEP, 1)[0]
    for value in range(len(counts)):
        total += counts[value]
    _weigh(counts, total / max_bins, sweep)
    return _sweep(counts, max_bins, sweep, ends)


class Binned(NamedTuple):
    highest: Tally
    """Each bin's highest key and its weight, after those of the missing values, if any."""
    lowest: Array
    """Empty if each value has a bin."""
    n_values: int


def bin_among_workers(tally: Tally, max_bins: int) -> Binned:
    """Choose bins from each worker's tally, when together they may be too large for one."""
    keys, counts = _exchange_ranges(tally)
    is_missing_value = keys[:1] == MISSING
    missing = Tally(
        workers.joined(keys[:1][is_missing_value]), workers.joined(counts[:1][is_missing_value])
    )
    keys, counts = keys[is_missing_value.sum() :], counts[is_missing_value.sum() :]
    n_values = workers.count(keys)
    if n_values <= max_bins:
        return Binned(
            merged(missing, Tally(*map(workers.joined, (keys, counts)))), keys[:0], n_values
        )
    totals, heads = zip(*workers.gather((int(counts.sum()), (keys[:1], counts[:1]))), strict=True)
    next_key, next_count = next(
        (head for head in heads[workers.rank() + 1 :] if len(head[0])), (keys[:0], counts[:0])
    )
    sweep, ends = np.zeros(1, _SWEEP), np.empty(max_bins, np.int64)
    _weigh(counts, sum(totals) / max_bins, sweep)
    for name in ("n_heavy", "light_left", "n_values"):
        sweep[name] = workers.total(sweep[name])
    sweep = take_over(sweep)
    ends = ends[: _sweep(np.append(counts, next_count), max_bins, sweep, ends)]
    hand_on(sweep)
    lowest = np.append(
        keys[: not any(totals[: workers.rank()])], np.append(keys, next_key)[ends + 1]
    )
    if len(keys) and not len(next_key):
        ends = np.append(ends, len(keys) - 1)
    reached = workers.joined(sum(totals[: workers.rank()]) + np.cumsum(counts)[ends])
    bins = Tally(workers.joined(keys[ends]), np.diff(reached, prepend=0))
    return Binned(merged(missing, bins), workers.joined(lowest), n_values)


def _exchange_ranges(tally: Tally) -> Tally:
    """Give the workers, in order, about equal ranges of all the keys. Return this one's."""
    size = workers.size()
    step = max(workers.count(tally.keys) // (_SAMPLES_PER_WORKER * size * size), 1)
    sample = np.sort(workers.joined(tally.keys[::step]))
    cuts = np.searchsorted(tally.keys, sample[np.arange(1, size) * len(sample) // size])
    spans = (slice(*ends) for ends in pairwise([0, *cuts, None]))
    return merged(
        *workers.exchange([Tally(tally.keys[span], tally.counts[span]) for span in spans])
    )

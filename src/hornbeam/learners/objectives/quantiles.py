"""Weighted quantiles within groups of rows, in linear time."""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.keys import floats_of_keys, keys_of_floats
from hornbeam.core.random import draw
from hornbeam.core.selection import first_to_reach
from hornbeam.core.weights import whole_weights
from hornbeam.jit import Array, Float64s, Int64s, Struct, inline, kernel
from hornbeam.jit.team import Team, run_tasks


class _Groups(Struct):
    fraction: float
    bounds: Int64s
    values: Float64s
    weights: Int64s
    """Empty if all are 1."""
    quantiles: Float64s


def group_quantiles(
    team: Team, values: Array, weights: Array | None, groups: Array, n_groups: int, fraction: float
) -> Array:
    """Each group's quantile: the midpoint if it falls between two values, and 0 for no values."""
    if workers.size() > 1:
        return _across_workers(values, weights, groups, n_groups, fraction)
    counts = np.empty(0, np.int64) if weights is None else whole_weights(weights)
    bounds, found = np.zeros(n_groups + 2, np.int64), np.zeros(n_groups)
    job = _Groups(fraction, bounds, np.empty_like(values), np.empty_like(counts), found)
    _sort_into_groups(job, values, counts, groups)
    run_tasks(team, _select, job, n_groups)
    return job.quantiles


def run_quantiles(
    team: Team, values: Array, weights: Array | None, bounds: Array, fraction: float
) -> Array:
    """`group_quantiles` for groups that are consecutive runs of the values. It reorders them."""
    n_runs = len(bounds) - 1
    if workers.size() > 1:
        groups = np.repeat(np.arange(n_runs), np.diff(bounds))
        return _across_workers(values, weights, groups, n_runs, fraction)
    counts = np.empty(0, np.int64) if weights is None else whole_weights(weights)
    job = _Groups(fraction, bounds, values, counts, np.zeros(n_runs))
    run_tasks(team, _select, job, n_runs)
    return job.quantiles


def _across_workers(
    values: Array, weights: Array | None, groups: Array, n_groups: int, fraction: float
) -> Array:
    """`group_quantiles` without sending values between workers, which takes several passes."""
    counts = None if weights is None else whole_weights(weights)
    totals = sums.weight_by_group(groups, counts, n_groups)
    keys, reached = first_to_reach(keys_of_floats(values), counts, groups, fraction * totals)
    found, next_above = floats_of_keys(keys), np.full(n_groups, np.inf)
    is_above = values > found[groups]
    np.minimum.at(next_above, groups[is_above], values[is_above])
    next_above = workers.lowest(next_above)
    is_between = (reached == fraction * totals) & (next_above < np.inf)
    return np.where(totals > 0, np.where(is_between, found / 2 + next_above / 2, found), 0.0)


def quantile(team: Team, values: Array, weights: Array | None, fraction: float) -> float:
    if weights is None and workers.size() == 1 and len(values):
        # NumPy selects in vectors.
        wanted = fraction * len(values)
        rank = max(math.ceil(wanted) - 1, 0)
        parted = np.partition(values, rank)
        is_between = rank + 1 == wanted and wanted < len(values)
        low = float(parted[rank])
        return low / 2 + float(parted[rank + 1 :].min()) / 2 if is_between else low
    one_group = np.zeros(len(values), np.int64)
    return float(group_quantiles(team, values, weights, one_group, 1, fraction)[0])


@kernel
def _sort_into_groups(job: _Groups, values: Float64s, weights: Int64s, groups: Int64s) -> None:
    ends, placed = job.bounds[1:], job.values
    for row in range(len(groups)):
        ends[groups[row] + 1] += 1
    for group in range(1, len(ends)):
        ends[group] += ends[group - 1]
    for row in range(len(values)):
        place = ends[groups[row]]
        ends[groups[row]] = place + 1
        placed[place] = values[row]
        if len(weights):
            job.weights[place] = weights[row]


@inline
def _move_to_front(
    values: Float64s, weights: Int64s, pivot: float, or_equal: bool
) -> tuple[int, int]:
    """Move the values below the pivot; return their number and their weight."""
    count = total = 0
    for position in range(len(values)):
        value = values[position]
        values[position], values[count] = values[count], value
        moves = (value < pivot) | (or_equal & (value == pivot))
        if len(weights):
            weight = weights[position]
            weights[position], weights[count] = weights[count], weight
            total += weight * moves
        count += moves
    return count, total if len(weights) else count


@inline
def _after(weights: Int64s, count: int) -> Int64s:
    return weights[min(count, len(weights)) :]


@kernel
def _select(job: _Groups, group: int, thread: int) -> None:
    start, stop = job.bounds[group], job.bounds[group + 1]
    values, weights, total = job.values[start:stop], _after(job.weights, start), stop - start
    if len(weights):
        total = 0
        for position in range(len(values)):
            total += weights[position]
    wanted, next_above = job.fraction * total, np.inf
    while len(values):
        pivot = values[draw(group, len(values)) % len(values)]
        count, weight = _move_to_front(values, weights, pivot, False)
        if count and weight >= wanted:
            values, next_above = values[:count], pivot
            continue
        values, weights, wanted = values[count:], _after(weights, count), wanted - weight
        if count:
            continue
        # Nothing was below the pivot, so take off its equals: this step always makes progress.
        count, weight = _move_to_front(values, weights, pivot, True)
        count = max(count, 1)
        values, weights, wanted = values[count:], _after(weights, count), wanted - weight
        job.quantiles[group] = pivot
        if wanted == 0:
            for position in range(len(values)):
                next_above = min(next_above, values[position])
            job.quantiles[group] = pivot if next_above == np.inf else pivot / 2 + next_above / 2
        if wanted <= 0:
            return

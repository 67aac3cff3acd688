"""For each leaf, the sums of a loss's derivatives once its rows have moved by the leaf's value.

As in `gradients`, floats are added in a fixed order within a block, and blocks exactly.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hornbeam.backends.cpu.gradients import Derivatives, Rule, unpack_pairs
from hornbeam.backends.cpu.shards import BLOCK, block_of
from hornbeam.core import sums
from hornbeam.jit import Array, Float64s, Int64s, Struct, Task, call, clear, kernel
from hornbeam.jit.team import Team, run_tasks

Slopes = Callable[[Array], Array]
"""From the leaves' values to three rows of weighted sums: gradients, Hessians and |gradients|."""


class _Moving(Struct):
    trial: Derivatives
    derive_shard: Task
    start: Float64s
    leaves: Int64s
    values: Float64s
    n_slots: int
    """In a block: one for each leaf, or if there are as many leaves as rows, for each row."""
    gradients: Float64s
    hessians: Float64s
    sizes: Float64s


@kernel
def _add_block(job: _Moving, start: int, stop: int) -> None:
    first, pairs, weights = start // BLOCK * job.n_slots, job.trial.pairs, job.trial.weights
    gradients, hessians, sizes = job.gradients[first:], job.hessians[first:], job.sizes[first:]
    clear(gradients[: job.n_slots])
    clear(hessians[: job.n_slots])
    clear(sizes[: job.n_slots])
    for row in range(start, stop):
        slot = job.leaves[row] if job.n_slots < BLOCK else row - start
        gradient, hessian = unpack_pairs(pairs[row])
        if len(weights):
            gradient, hessian = gradient * weights[row], hessian * weights[row]
        gradients[slot] += gradient
        hessians[slot] += hessian
        sizes[slot] += abs(gradient)


@kernel
def _measure_shard(job: _Moving, shard: int, member: int) -> None:
    shards, raw = job.trial.shards, job.trial.raw
    for turn in range(shards.n_turns):
        start, stop = block_of(shards, shard, turn)
        for row in range(start, stop):
            raw[row] = job.start[row] + job.values[job.leaves[row]]
    call(job.derive_shard, (job.trial, shard, member))
    for turn in range(shards.n_turns):
        start, stop = block_of(shards, shard, turn)
        if start < stop:
            _add_block(job, start, stop)


def slopes_of(
    team: Team,
    rule: Rule,
    trial: Derivatives,
    start: Array,
    unit: float,
    leaves: Array,
    n_leaves: int,
) -> Slopes:
    """`trial` has room for one output, whose raw predictions move from `start`."""
    n_slots = min(n_leaves, BLOCK)
    groups = np.tile(np.arange(n_slots), trial.n_blocks) if n_slots < BLOCK else leaves
    terms, units = np.empty((3, trial.n_blocks * n_slots)), np.array([[unit], [1.0], [unit]])
    start = np.ascontiguousarray(start)
    job = _Moving(trial, rule.derive_shard, start, leaves, np.empty(n_leaves), n_slots, *terms)

    def measure(values: Array) -> Array:
        job.values[:] = values
        run_tasks(team, _measure_shard, job, team.size)
        return np.asarray(sums.by_group(list(terms[:, : len(groups)]), groups, n_leaves) * units)

    return measure

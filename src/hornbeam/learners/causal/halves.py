"""Which units a tree draws, and each row's mean over the trees that left it out.

A unit's part in a tree follows from a hash, so no sample is stored.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hornbeam.core.features import Features
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.core.model import Model, ModelNodes
from hornbeam.core.random import Purpose, derive, draws
from hornbeam.core.threads import CELLS_PER_THREAD, thread_count
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array, Float64s, Int32s, Int64s, Struct, inline, kernel
from hornbeam.jit.team import team_of

LEFT_OUT, SPLITS, ESTIMATES = range(3)
"""A unit's part in an honest tree."""
_LEAVES_AT_ONCE, _FEWEST_AT_ONCE, _ROWS_PER_TASK = 2**22, 16, 1024


@inline
def part_in(key: int, tree: int, unit: int) -> int:
    """`key` is that of the tree's pair. Its two trees divide their half independently."""
    bits = derive(key, unit)
    return (bits & 1) * (1 + (bits >> 1 + (tree & 1) & 1))


@kernel
def _write_parts(key: int, tree: int, units: Int64s, parts: Int32s) -> None:
    for row in range(len(units)):
        parts[row] = part_in(key, tree, units[row])


class Leaves(Struct):
    """Every row's leaf in some consecutive trees."""

    nodes: ModelNodes
    roots: Int64s
    first_values: Int64s
    values: Float64s
    keys: Int64s
    units: Int64s
    first_tree: int
    n_trees: int
    leaves: Int32s
    """Rows × trees."""


@inline
def value_place(found: Leaves, row: int, number: int) -> int:
    tree = found.first_tree + number
    leaf = found.roots[tree] + found.leaves[row * found.n_trees + number]
    return found.first_values[tree] + found.nodes[leaf].left


class _OutOfBag(Struct):
    found: Leaves
    sums: Float64s
    counts: Float64s


@kernel
def _add_left_out(job: _OutOfBag, task: int, thread: int) -> None:
    found = job.found
    for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(found.units))):
        total, count = job.sums[row], job.counts[row]
        for number in range(found.n_trees):
            tree = found.first_tree + number
            is_out = part_in(found.keys[tree], tree, found.units[row]) == LEFT_OUT
            total += found.values[value_place(found, row, number)] * is_out
            count += is_out
        job.sums[row], job.counts[row] = total, count


@dataclass(frozen=True)
class Halves:
    keys: Array
    """One for each tree."""
    units: Array
    """One for each row."""

    @classmethod
    def of(cls, seed: int, n_trees: int, trees_per_half: int, units: Array) -> Halves:
        return cls(draws(seed, Purpose.BAG, np.arange(n_trees) // trees_per_half), units)

    def counts(self, tree: int, is_honest: bool) -> Array:
        """1 for each row that the tree's splits are chosen on."""
        parts = np.empty(len(self.units), np.int32)
        _write_parts(self.keys[tree], tree, self.units, parts)
        counts = (parts == SPLITS if is_honest else parts != LEFT_OUT).astype(np.int32)
        counts[0] |= not counts.any()  # Of few units, it may draw none. The tree is then one leaf.
        return counts


class OutOfBagMeans:
    def __init__(
        self, model: Model, features: Features, halves: Halves, n_jobs: int | None
    ) -> None:
        """`features` are all of the model's, for the rows of `halves`."""
        self._model, self._halves, self._n_jobs = model, halves, n_jobs
        self._predictor = Predictor(model)
        self._features = features.select(self._predictor.used_features)
        self._sums, self._counts = np.zeros((2, len(halves.units)))
        self.n_threads = thread_count(n_jobs, len(halves.units) * model.n_trees / CELLS_PER_THREAD)

    def leaves(self) -> Iterator[Leaves]:
        model, keys, units = self._model, self._halves.keys, self._halves.units
        size = max(_LEAVES_AT_ONCE // len(units), _FEWEST_AT_ONCE)
        arrays = model.nodes, model.roots, model.first_values, model.values, keys, units
        for first in range(0, model.n_trees, size):
            trees = range(model.n_trees)[first : first + size]
            leaves = self._predictor.leaves(self._features, self._n_jobs, trees)
            yield Leaves(*arrays, first, len(trees), leaves)

    def add(self, found: Leaves) -> None:
        n_tasks, job = (
            -(-len(self._sums) // _ROWS_PER_TASK),
            _OutOfBag(found, self._sums, self._counts),
        )
        with team_of(self.n_threads) as team:
            run_in_chunks(team, _add_left_out, job, n_tasks, _ROWS_PER_TASK * found.n_trees)

    def means(self, default: float) -> Array:
        """`default` is for a row that every tree drew."""
        known = self._counts > 0
        return np.divide(self._sums, self._counts, np.full(len(known), default), where=known)

"""Grow trees on rows that no worker holds all of: the top together, then a subtree to a thread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import FittedTree
from hornbeam.core.threads import map_in_threads
from hornbeam.data.encoding import each_column
from hornbeam.data.shuffling import codes_of
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE, Team
from hornbeam.trees.cart.builder import Cart, CartSettings, Grown, as_fitted, pruned, tidied
from hornbeam.trees.cart.grafting import graft
from hornbeam.trees.cart.grower import GROWING, bound_tree
from hornbeam.trees.cart.problem import FRACTIONAL, Problem, with_rows
from hornbeam.trees.cart.shared_top import Bud, Budding, Trunk


class Order(NamedTuple):
    """A tree to grow."""

    member: int
    key: int
    weights: Array
    """Of the shard's rows."""


class _Job(NamedTuple):
    member: int
    tree: Budding
    bud: Bud


class ShardedGrower:
    def __init__(
        self, team: Team, shard: Problem, y: Array, settings: CartSettings, subtree_rows: int
    ) -> None:
        """Each thread is sent about `subtree_rows` rows at a time. All workers give the same."""
        self._shard, self._y, self._settings, self._subtree_rows = shard, y, settings, subtree_rows
        self._trunk, self._n_threads = Trunk(team, shard, settings), team.size
        self._threads, self._columns = np.array(workers.gather(team.size)), each_column(shard.codes)

    def grow(self, orders: Iterable[Order]) -> Iterator[tuple[int, FittedTree]]:
        """Each member and its tree, on only one of the workers."""
        trees: dict[int, Budding] = {}
        n_rows, enough = 0, self._subtree_rows * self._threads.sum()
        for member, key, weights in orders:
            trees[member] = tree = self._trunk.grow(weights, key, self._subtree_rows)
            # Small bags wait for one another, so that every thread has one.
            n_rows += sum(bud.n_rows for bud in tree.buds)
            if n_rows >= enough or not tree.buds:
                yield from self._finish(trees)
                trees, n_rows = {}, 0
        yield from self._finish(trees)

    def _finish(self, trees: dict[int, Budding]) -> Iterator[tuple[int, FittedTree]]:
        jobs = [_Job(member, tree, bud) for member, tree in trees.items() for bud in tree.buds]
        branches: dict[int, dict[int, Grown]] = {member: {} for member in trees}
        for wave in self._waves(jobs):
            received = workers.exchange([[self._rows_of(job.bud) for job in own] for own in wave])
            own = list(zip(wave[workers.rank()], zip(*received, strict=True), strict=True))
            results = map_in_threads(lambda pair: self._branch(*pair), own, self._n_threads)
            parcels: list[list[tuple[int, int, Grown]]] = [[] for _ in wave]
            for job, branch in zip(wave[workers.rank()], results, strict=True):
                parcels[job.member % len(wave)].append((job.member, job.bud.number, branch))
            del received, own, results
            for parcel in workers.exchange(parcels):
                for member, number, branch in parcel:
                    branches[member][number] = branch
        for member, tree in trees.items():
            if member % workers.size() == workers.rank():
                yield member, self._fitted(graft(tree.grown, branches.pop(member)), tree.key)

    def _waves(self, jobs: list[_Job]) -> Iterator[list[list[_Job]]]:
        """For each worker, the jobs that it has room for at once."""
        waiting = sorted(jobs, key=lambda job: job.bud.n_rows)
        while waiting:
            wave: list[list[_Job]] = [[] for _ in self._threads]
            loads = np.zeros(len(wave), np.int64)
            while waiting:
                rank, n_rows = np.argmin(loads / self._threads), waiting[-1].bud.n_rows
                if loads[rank] + n_rows > 2 * self._subtree_rows * self._threads[rank]:
                    break
                wave[rank].append(waiting.pop())
                loads[rank] += n_rows
            yield wave

    def _rows_of(self, bud: Bud) -> tuple[Array, Array, Array]:
        rows = bud.rows.astype(np.intp)
        codes = np.stack([column.take(rows) for column in self._columns])
        return codes, self._y.take(rows, 1), bud.weights

    def _branch(self, job: _Job, parts: tuple[tuple[Array, Array, Array], ...]) -> Grown:
        _, tree, bud = job
        columns, y, weights = (np.concatenate(own, -1) for own in zip(*parts, strict=True))
        codes, settings = codes_of(self._shard.bins, bud.n_rows, columns), self._settings
        del columns
        settings = replace(
            settings, max_depth=settings.max_depth and settings.max_depth - bud.depth
        )
        problem = with_rows(ALONE, self._shard, codes, y, settings.wants_panel)
        cart = Cart(ALONE, problem, settings, np.arange(bud.n_rows))
        is_fractional = tree.weights_are == FRACTIONAL
        return cart.grow_branch(weights, bud.key, tree.key, tree.total_weight, is_fractional)

    def _fitted(self, grown: Grown, key: int) -> FittedTree:
        grower = self._trunk.grower
        if grower.is_constrained:
            growing = np.empty(len(grown.nodes), GROWING)
            bound_tree(replace(grower, growing=growing, nodes=grown.nodes, values=grown.values))
        if self._settings.ccp_alpha:
            grown, _ = pruned(grown, self._settings.ccp_alpha)
        return as_fitted(tidied(grown, grower.focus, key))

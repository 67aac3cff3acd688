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
from hornbeam.trees.cart.builder import Cart, CartSettings, CartTree
from hornbeam.trees.cart.grower import GROWING, bound_tree
from hornbeam.trees.cart.problem import FRACTIONAL, CartProblem, with_rows
from hornbeam.trees.cart.shared_top import GrownTop, SharedTop, SubtreeTask
from hornbeam.trees.cart.subtrees import join_subtrees


class _Subtree(NamedTuple):
    member: int
    tree: GrownTop
    task: SubtreeTask


class ShardedGrower:
    def __init__(
        self, team: Team, shard: CartProblem, y: Array, settings: CartSettings, subtree_rows: int
    ) -> None:
        """Each thread is sent about `subtree_rows` rows at a time. All workers give the same."""
        self._shard, self._y, self._settings, self._subtree_rows = shard, y, settings, subtree_rows
        self._top, self._n_threads = SharedTop(team, shard, settings), team.size
        self._threads, self._columns = np.array(workers.gather(team.size)), each_column(shard.codes)

    def grow(self, to_grow: Iterable[tuple[int, int, Array]]) -> Iterator[tuple[int, FittedTree]]:
        """From members, keys and local row weights, yield members and trees, each on one worker."""
        trees: dict[int, GrownTop] = {}
        n_rows, enough = 0, self._subtree_rows * self._threads.sum()
        for member, key, weights in to_grow:
            trees[member] = tree = self._top.grow(weights, key, self._subtree_rows)
            # Small trees wait for one another, so that every thread has one.
            n_rows += sum(task.n_rows for task in tree.tasks)
            if n_rows >= enough or not tree.tasks:
                yield from self._finish(trees)
                trees, n_rows = {}, 0
        yield from self._finish(trees)

    def _finish(self, trees: dict[int, GrownTop]) -> Iterator[tuple[int, FittedTree]]:
        jobs = [_Subtree(member, top, task) for member, top in trees.items() for task in top.tasks]
        subtrees: dict[int, dict[int, CartTree]] = {member: {} for member in trees}
        for batch in self._batches(jobs):
            received = workers.exchange(
                [[self._rows_of(job.task) for job in part] for part in batch]
            )
            local = list(zip(batch[workers.rank()], zip(*received, strict=True), strict=True))
            results = map_in_threads(lambda pair: self._grow_subtree(*pair), local, self._n_threads)
            messages: list[list[tuple[int, int, CartTree]]] = [[] for _ in batch]
            for job, subtree in zip(batch[workers.rank()], results, strict=True):
                messages[job.member % len(batch)].append((job.member, job.task.number, subtree))
            del received, local, results
            for message in workers.exchange(messages):
                for member, number, subtree in message:
                    subtrees[member][number] = subtree
        for member, tree in trees.items():
            if member % workers.size() == workers.rank():
                grown = join_subtrees(tree.grown, subtrees.pop(member))
                yield member, self._fitted(grown, tree.key)

    def _batches(self, jobs: list[_Subtree]) -> Iterator[list[list[_Subtree]]]:
        """For each worker, the jobs that fit in part memory at once."""
        waiting = sorted(jobs, key=lambda job: job.task.n_rows)
        while waiting:
            batch: list[list[_Subtree]] = [[] for _ in self._threads]
            loads = np.zeros(len(batch), np.int64)
            while waiting:
                rank, n_rows = np.argmin(loads / self._threads), waiting[-1].task.n_rows
                if loads[rank] + n_rows > 2 * self._subtree_rows * self._threads[rank]:
                    break
                batch[rank].append(waiting.pop())
                loads[rank] += n_rows
            yield batch

    def _rows_of(self, task: SubtreeTask) -> tuple[Array, Array, Array]:
        rows = task.rows.astype(np.intp)
        codes = np.stack([column.take(rows) for column in self._columns])
        return codes, self._y.take(rows, 1), task.weights

    def _grow_subtree(
        self, job: _Subtree, parts: tuple[tuple[Array, Array, Array], ...]
    ) -> CartTree:
        _, tree, task = job
        columns, y, weights = (np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
        codes, settings = codes_of(self._shard.bins, task.n_rows, columns), self._settings
        del columns
        max_depth = settings.max_depth and settings.max_depth - task.depth
        settings = replace(settings, max_depth=max_depth)
        problem = with_rows(ALONE, self._shard, codes, y, settings.wants_panel)
        cart = Cart(ALONE, problem, settings, np.arange(task.n_rows))
        is_fractional = tree.weights_are == FRACTIONAL
        return cart.grow_subtree(weights, task.key, tree.key, tree.total_weight, is_fractional)

    def _fitted(self, grown: CartTree, key: int) -> FittedTree:
        grower = self._top.grower
        if grower.is_constrained:
            growing = np.empty(len(grown.nodes), GROWING)
            bound_tree(replace(grower, growing=growing, nodes=grown.nodes, values=grown.values))
        if self._settings.ccp_alpha:
            grown, _ = grown.pruned(self._settings.ccp_alpha)
        return grown.finalized(grower.context, key).fitted()

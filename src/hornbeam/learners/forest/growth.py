"""Grow a forest's trees: each on one thread (as on a single machine), or on all workers' rows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle

import numpy as np

from hornbeam.core import workers
from hornbeam.core.dataset import Codes
from hornbeam.core.model import FittedTree
from hornbeam.core.random import Purpose, draws, member_key
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.data.encoding import encode, stored_arrays
from hornbeam.data.shuffling import SortedShuffle, moved_codes
from hornbeam.data.targets import count_classes
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE, team_of
from hornbeam.learners.cart import CartExamples, Prepared, with_all_rows
from hornbeam.learners.checkpoint_keys import digests
from hornbeam.learners.forest.bags import Bags
from hornbeam.learners.forest.members import ENTRIES_PER_THREAD
from hornbeam.learners.tasks.classification import class_factors
from hornbeam.trees.cart.batches import Batcher
from hornbeam.trees.cart.builder import Cart
from hornbeam.trees.cart.problem import with_rows
from hornbeam.trees.cart.sharded import ShardedGrower

_ENTRIES_PER_BATCH = 2**17
Keep = Callable[[int, FittedTree], None]
"""Takes a member's number and its tree, from any thread of the one worker that has it."""


@dataclass(frozen=True)
class Sampling:
    """What makes one member differ from another."""

    bags: Bags
    column_bags: Bags
    rebalances: bool

    def keys(self, members: Array) -> Array:
        return draws(self.bags.seed, Purpose.TREE, members)


class WholeTrees:
    """Every worker has all the rows, and grows some of the trees."""

    def __init__(self, outline: Prepared, examples: CartExamples, n_jobs: int | None) -> None:
        self._prepared, self._n_jobs = with_all_rows(outline, examples, n_jobs), n_jobs
        order = self._prepared.order
        self._weights = workers.joined(examples.weights_or_ones)[order]
        self._y = workers.joined(examples.y, 1)[:, order]

    def digest(self) -> list[int]:
        prepared = self._prepared
        with workers.alone():
            return _digest(prepared.problem.codes, self._y, self._weights, prepared.order)

    def grow(self, sampling: Sampling, members: Sequence[int], keep: Keep) -> None:
        prepared, weights, per_thread = self._prepared, self._weights, threading.local()
        settings = prepared.settings
        columns_of = prepared.blank.schema.feature_columns[prepared.problem.feature_numbers]
        n_entries = len(members) * len(weights) * settings.n_drawn
        n_threads = thread_count(self._n_jobs, min(len(members), n_entries / ENTRIES_PER_THREAD))
        local = np.array(_local_members(members, n_threads), np.int64)
        most = _ENTRIES_PER_BATCH // (len(weights) * max(settings.n_drawn, prepared.problem.width))
        if settings.ccp_alpha or sampling.rebalances or sampling.column_bags.leaves_some_out:
            most = 1

        def grow_one(member: int) -> FittedTree:
            counts, features, given = sampling.bags.counts(member), None, weights
            if sampling.column_bags.leaves_some_out:
                features = np.flatnonzero(sampling.column_bags.counts(member)[columns_of])
            if sampling.rebalances:
                given = _balanced(weights, counts[prepared.order], self._y)
            key = member_key(sampling.bags.seed, Purpose.TREE, member)
            tree: FittedTree = per_thread.cart.grow(given, key, counts, features)
            return tree

        def grow_batch(batch: Array) -> None:
            if not hasattr(per_thread, "cart"):
                per_thread.cart = Cart(ALONE, prepared.problem, settings, prepared.order)
                per_thread.batcher = Batcher(per_thread.cart, most) if most > 1 else None
            trees = map(grow_one, batch.tolist())
            if per_thread.batcher:
                counts = sampling.bags.counts_of_each(batch)
                trees = per_thread.batcher.grow(weights, sampling.keys(batch), counts)
            for member, tree in zip(batch.tolist(), trees, strict=True):
                keep(member, tree)

        with workers.alone():
            map_in_threads(grow_batch, list(_batches(local, most, n_threads)), n_threads)


def _batches(members: Array, most: int, n_threads: int) -> Iterator[Array]:
    """Batches shrink towards the end, so that the threads finish together."""
    while len(members):
        size = max(min(most, len(members) // (2 * n_threads - 1)), 1)
        yield members[:size]
        members = members[size:]


def _local_members(members: Sequence[int], n_threads: int) -> list[int]:
    """This worker's members. They go in turn to the workers' first threads, second threads, etc."""
    threads = workers.gather(n_threads)
    ranks = [rank for turn in range(max(threads)) for rank, n in enumerate(threads) if turn < n]
    return [member for member, rank in zip(members, cycle(ranks)) if rank == workers.rank()]


class ShardedRows:
    """Every worker has some of the rows, and a part in every tree. Members draw no columns."""

    def __init__(
        self, outline: Prepared, examples: CartExamples, n_threads: int, subtree_rows: int
    ) -> None:
        self._settings, self._examples = outline.settings, examples
        self._n_threads, self._subtree_rows, bins = n_threads, subtree_rows, outline.problem.bins
        self._shuffle = shuffle = SortedShuffle(examples.y[0])
        with team_of(n_threads) as team:
            codes = encode(team, outline.features, bins, examples.rows)
        codes, self._y = moved_codes(codes, bins, shuffle, shuffle.n_rows), shuffle(examples.y)
        self._shard = with_rows(ALONE, outline.problem, codes, self._y, is_deep=False)

    def digest(self) -> list[int]:
        weights = self._examples.weights_or_ones
        order = self._shuffle(workers.positions(weights))
        return _digest(self._shard.codes, self._y, self._shuffle(weights), order)

    def grow(self, sampling: Sampling, members: Sequence[int], keep: Keep) -> None:
        weights, y = self._examples.weights_or_ones, self._examples.y

        def to_grow() -> Iterator[tuple[int, int, Array]]:
            for member, key in zip(members, sampling.keys(np.array(members)).tolist(), strict=True):
                counts = sampling.bags.local_counts(member, len(weights))
                given = _balanced(weights, counts, y) if sampling.rebalances else weights
                yield member, key, self._shuffle(given * counts)

        with team_of(self._n_threads) as team:
            grower = ShardedGrower(team, self._shard, self._y, self._settings, self._subtree_rows)
            for member, tree in grower.grow(to_grow()):
                keep(member, tree)


def _digest(codes: Codes, y: Array, weights: Array, order: Array) -> list[int]:
    """Hash the sorted rows alike in both classes, so that either can use the other's checkpoint."""
    first = workers.first(order)
    numbers = chain(stored_arrays(codes), [codes.sparse_rows, order])
    words = chain((part.astype(np.int64) for part in numbers), y.astype(np.float64), [weights])
    return [digests([part], first)[0] for part in words]


def _balanced(weights: Array, counts: Array, labels: Array) -> Array:
    """Weights under which the classes of each output weigh the same among the rows drawn."""
    for output in labels:
        classes = np.arange(count_classes(output))
        weights = weights * class_factors("balanced", classes, output, weights * counts)[output]
    return weights

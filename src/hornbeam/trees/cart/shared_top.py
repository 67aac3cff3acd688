"""Grow the top of a CART tree whose rows lie on several workers.

All workers grow the same *shared top*, each with its shard: a range of the rows sorted by target. A
node with few enough rows is left as a *subtree task*, for one thread of one worker to finish.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import LEAF
from hornbeam.core.sequential import in_turn
from hornbeam.jit import Array, kernel
from hornbeam.jit.team import Team
from hornbeam.trees.cart.builder import NO_COUNTS, CartSettings, CartTree, new_grower, rules_of
from hornbeam.trees.cart.distributed_search import DistributedSearch
from hornbeam.trees.cart.grower import (
    MOST_SET_BYTES,
    CartGrower,
    describe_node,
    is_complete,
    place_root,
    split_next,
    take_best_split,
    weigh_rows,
)
from hornbeam.trees.cart.leaf_samples import sample_leaves
from hornbeam.trees.cart.node_statistics import describe_shared_classes, describe_shared_targets
from hornbeam.trees.cart.problem import CartProblem, SearchScratch, new_context
from hornbeam.trees.cart.reductions import worker_reducer

_FIRST_NODES = 16


class SubtreeTask(NamedTuple):
    number: int
    n_rows: int
    key: int
    depth: int
    rows: Array
    """The node's rows in this worker's shard."""
    weights: Array


class GrownTop(NamedTuple):
    """A shared top, with a leaf in place of each task, and what its subtrees must know of it."""

    grown: CartTree
    tasks: list[SubtreeTask]
    key: int
    total_weight: float
    weights_are: int


@kernel
def _start(grower: CartGrower, key: int) -> None:
    place_root(grower, key, 0.0)


@kernel
def _describe(grower: CartGrower, number: int, n_rows: int, n_local: int) -> int:
    return describe_node(grower, number, n_rows, n_local)


@kernel
def _take_best_split(grower: CartGrower, scratch: SearchScratch, number: int) -> int:
    return take_best_split(grower, scratch, number)


@kernel
def _split_next(grower: CartGrower) -> int:
    return LEAF if is_complete(grower) else split_next(grower)


class SharedTop:
    def __init__(self, team: Team, shard: CartProblem, settings: CartSettings) -> None:
        describe = describe_shared_classes if len(shard.output_ends) else describe_shared_targets
        rules = rules_of(shard, settings, workers.total(shard.codes.n_rows))
        context = new_context(shard, replace(rules, describe=describe), worker_reducer(shard.width))
        self.grower, self._settings = new_grower(team, context, settings, _FIRST_NODES), settings
        self._search = DistributedSearch(self.grower.search)

    def grow(self, weights: Array, key: int, subtree_rows: int) -> GrownTop:
        """A node of at most `subtree_rows` rows becomes a subtree task."""
        context, tasks = self.grower.context, []
        sizes = [weigh_rows(context, weights, NO_COUNTS, np.empty(0, np.int64))]
        _start(self.grower, key)

        def rows_of(number: int) -> Array:
            return context.rows[self.grower.growing["start"][number] :][: sizes[number]]

        def open_node(number: int, n_rows: int) -> None:
            grower = self.grower
            node_key, depth = grower.growing[["key", "depth"]][number].tolist()
            # Which leaf is best to split next depends on all of them.
            if n_rows > subtree_rows or depth == context.rules.max_depth or grower.is_best_first:
                self._open(number, n_rows, sizes[number])
                return
            rows = rows_of(number).copy()
            tasks.append(SubtreeTask(number, n_rows, node_key, depth, rows, weights[rows]))
            grower.nodes[number], grower.nodes["feature"][number] = 0, LEAF
            grower.impurities[number] = 0

        open_node(0, workers.total(sizes[0]))
        while (parent := _split_next(self._enlarged())) != LEAF:
            n_left = int(self.grower.growing["n_left"][parent])
            sides = np.array([n_left, sizes[parent] - n_left])
            sizes += sides.tolist()
            for number, n_rows in enumerate(workers.total(sides).tolist(), len(sizes) - 2):
                open_node(number, n_rows)
        grown = CartTree(*map(_copy, CartTree.of(self.grower)))
        impurities = grown.leaf_impurities()
        if self._settings.keeps_samples and impurities.any():
            leaves, targets = np.zeros(len(weights), np.int32), context.problem.targets
            for number in np.flatnonzero(grown.nodes["feature"] == LEAF).tolist():
                leaves[rows_of(number)] = number
            samples = sample_leaves(grown.nodes, impurities, leaves, targets, weights, key, in_turn)
            grown = grown._replace(samples=samples)
        total_weight = float(self.grower.progress["total_weight"][0])
        return GrownTop(grown, tasks, key, total_weight, int(context.node["weights_are"][0]))

    def _open(self, number: int, n_rows: int, n_local: int) -> None:
        grower, search = self.grower, self._search
        is_searched = _describe(grower, number, n_rows, n_local)
        workers.raise_any_failure()
        if is_searched and search.search() and _take_best_split(grower, search.scratch, number):
            grower.growing["n_left"][number] = search.move_rows(grower.nodes[number : number + 1])

    def _enlarged(self) -> CartGrower:
        """Make space for two more nodes. A top that splits off a few rows at a time is large."""
        grower = self.grower
        n_nodes, n_set_bytes, _ = grower.progress[0].tolist()
        if n_nodes + 2 > len(grower.nodes):
            names = "growing", "nodes", "values", "impurities"
            queue = replace(grower.queue, items=_copy(grower.queue.items, 2))
            larger = {name: _copy(getattr(grower, name), 2) for name in names}
            grower = replace(grower, queue=queue, **larger)  # type: ignore[arg-type]
        if n_set_bytes + 2 * MOST_SET_BYTES > len(grower.sets):
            grower = replace(grower, sets=_copy(grower.sets, 2))
        self.grower = grower
        return grower


def _copy(values: Array, times: int = 1) -> Array:
    """As bytes, because NumPy need not copy the zeros between a record's fields."""
    return np.tile(values.view(np.uint8), times).view(values.dtype)

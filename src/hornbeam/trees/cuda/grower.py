"""Grow a tree on a GPU, a level of nodes at a time.

The device fills, searches and partitions. The host keeps the books with the CPU's own frontier:
which nodes wait, which have histograms, which features are open and which splits gain enough.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import numpy as np

from hornbeam.core.random import RESOLUTION
from hornbeam.core.tree import NONE, SPLIT
from hornbeam.jit import Array, Bytes, Int64s, copy, kernel
from hornbeam.jit.team import ALONE
from hornbeam.trees.cuda.encoding import DeviceCodes
from hornbeam.trees.cuda.workspace import Workspace
from hornbeam.trees.histogram.constraints import Gate, open_lanes
from hornbeam.trees.histogram.gradients import Derivatives
from hornbeam.trees.histogram.grower import (
    Frontier,
    choose_split,
    make_children,
    plan_batch,
    start_tree,
)
from hornbeam.trees.histogram.layout import Layout
from hornbeam.trees.histogram.search import JOB
from hornbeam.trees.histogram.workspace import TreeRules, new_frontier
from hornbeam.trees.node_queue import pop

_BY_SAMPLING = np.zeros(1, SPLIT)
_BY_SAMPLING["feature"] = NONE


@kernel
def _open_features(gate: Gate, numbers: Int64s, allowed: Bytes) -> None:
    for entry in range(len(numbers)):
        gate.search.jobs[0].filled = numbers[entry]
        open_lanes(gate, 0, 0)
        copy(gate.allowed, allowed[entry * len(gate.allowed) :])


@kernel
def _take_splits(
    frontier: Frontier, numbers: Int64s, splits: Annotated[Array, SPLIT], sets: Bytes
) -> None:
    search = frontier.search
    for entry in range(len(numbers)):
        search.candidates[0] = splits[entry]
        copy(sets[entry * search.set_size : (entry + 1) * search.set_size], search.candidate_sets)
        choose_split(frontier, 0, numbers[entry])


@kernel
def _open_batch(frontier: Frontier) -> int:
    """Split waiting nodes, and return how many of them need their rows partitioned."""
    batch, state = frontier.search.batch, frontier.search.tree.state
    batch.n_jobs = batch.n_parents = 0
    while (
        frontier.queue.size[0] > 0
        and batch.n_parents < len(frontier.parents)
        and state.n_nodes < 2 * frontier.max_leaves - 1
    ):
        make_children(frontier, pop(frontier.queue))
    return batch.n_parents


class DeviceGrower:
    def __init__(
        self,
        layout: Layout,
        codes: DeviceCodes,
        rows: Derivatives,
        rules: TreeRules,
        may_lose_rows: bool,
    ) -> None:
        """`layout` is of a single row, since the host needs only its features."""
        frontier = new_frontier(ALONE, layout, rows, rules, may_lose_rows)
        search, penalties = frontier.search, rules.penalties
        self.tree, self.planes = search.tree, search.planes
        self._is_plain = not (penalties.l1 or penalties.min_count > 1 or rules.signs.any())
        self._n_gated = len(layout.bins.features) if len(search.open_lanes) else 0
        self.workspace = Workspace(
            codes,
            layout.bins,
            self.tree,
            frontier.signs,
            best_first=frontier.best_first,
            has_counts=penalties.min_count > 1,
            is_gated=self._n_gated > 0,
        )
        n_parents, self._n_rows = self.workspace.n_parents, codes.n_rows
        # Ranges are places in the device's list. The host's is only measured, so takes no memory.
        n_places = max(2 * codes.n_rows, len(search.row_set.rows))
        row_set = replace(search.row_set, rows=np.empty(n_places, np.uint32))
        search.candidates["score"], search.candidates["feature"] = 0.0, NONE
        self._frontier = replace(
            frontier,
            search=replace(search, row_set=row_set, jobs=np.zeros(2 * n_parents, JOB)),
            parents=np.empty(n_parents, np.int64),
            child_rows=np.empty(2 * n_parents, np.int64),
            free_slots=np.empty(self.workspace.n_slots + 1, np.int64),
        )

    def grow(self, key: int) -> None:
        """Grow the tree whose root has its sums, and whose rows have their quanta."""
        frontier, search, tree = self._frontier, self._frontier.search, self.tree
        ranges = search.row_set.ranges
        start_tree(frontier, key)
        ranges["start"][0], ranges["stop"][0] = 0, self._n_rows
        if self.planes.sampled_below < RESOLUTION:
            start, stop, _ = self.workspace.partition(ranges[:1], _BY_SAMPLING)
            ranges["start"][:1], ranges["stop"][:1] = start, stop
        while True:
            if n_jobs := search.batch["n_jobs"][0]:
                self._run_jobs(search.jobs[:n_jobs])
            parents = frontier.parents[: _open_batch(frontier)]
            if not len(parents):
                return
            start, middle, stop = self.workspace.partition(ranges[parents], tree.splits[parents])
            lefts = tree.nodes["left"][parents]
            ranges["start"][lefts], ranges["stop"][lefts] = start, middle
            ranges["start"][lefts + 1], ranges["stop"][lefts + 1] = middle, stop
            plan_batch(frontier)

    def _run_jobs(self, jobs: Array) -> None:
        frontier, nodes = self._frontier, self.tree.nodes
        pairs = np.column_stack([jobs["filled"], jobs["sibling"]])
        slots = np.where(pairs == NONE, NONE, nodes["slot"][pairs]).astype(np.int64)
        self.workspace.fill(frontier.search.row_set.ranges[jobs["filled"]], slots)
        numbers = pairs[pairs != NONE]
        allowed = np.empty((len(numbers) if self._n_gated else 0, self._n_gated), np.uint8)
        if self._n_gated:
            _open_features(frontier.gate, numbers, allowed)
        is_plain = self._is_plain and not self.tree.scale["is_wide"][0]
        _take_splits(frontier, numbers, *self.workspace.search(nodes[numbers], allowed, is_plain))

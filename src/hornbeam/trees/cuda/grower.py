"""Grow boosted trees on a GPU, a level of nodes at a time.

The device fills histograms, searches them and partitions rows. The host does the bookkeeping with
the CPU's `HistogramGrower`: which nodes wait, which have histograms, which features are allowed and
which splits gain enough.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import numpy as np

from hornbeam.core.dataset import Codes
from hornbeam.core.random import RESOLUTION
from hornbeam.core.tree import NONE, SPLIT
from hornbeam.jit import Array, Bytes, Int64s, copy, kernel
from hornbeam.jit.cuda import read
from hornbeam.jit.team import ALONE
from hornbeam.trees.cuda.rows import DeviceRows
from hornbeam.trees.cuda.workspace import DeviceWorkspace
from hornbeam.trees.grower import GrowerSettings, new_step, set_newton_values, start_output
from hornbeam.trees.histogram.constraints import FeatureSampler, choose_lanes
from hornbeam.trees.histogram.grower import (
    HistogramGrower,
    choose_split,
    make_children,
    plan_batch,
    start_tree,
)
from hornbeam.trees.histogram.layout import lay_out
from hornbeam.trees.histogram.model_nodes import finish
from hornbeam.trees.histogram.quantize import choose_scale, loses_too_much
from hornbeam.trees.histogram.search import JOB
from hornbeam.trees.histogram.workspace import new_histogram_grower
from hornbeam.trees.node_queue import pop

_BY_SAMPLING = np.zeros(1, SPLIT)
_BY_SAMPLING["feature"] = NONE


@kernel
def _sample_features(sampler: FeatureSampler, numbers: Int64s, allowed: Bytes) -> None:
    for entry in range(len(numbers)):
        sampler.search.jobs[0].filled = numbers[entry]
        choose_lanes(sampler, 0, 0)
        copy(sampler.allowed, allowed[entry * len(sampler.allowed) :])


@kernel
def _take_splits(
    grower: HistogramGrower, numbers: Int64s, splits: Annotated[Array, SPLIT], sets: Bytes
) -> None:
    search = grower.search
    for entry in range(len(numbers)):
        search.candidates[0] = splits[entry]
        copy(sets[entry * search.set_size : (entry + 1) * search.set_size], search.candidate_sets)
        choose_split(grower, 0, numbers[entry])


@kernel
def _next_batch(grower: HistogramGrower) -> int:
    """Split waiting nodes, and return how many of them need their rows partitioned."""
    batch, state = grower.search.batch, grower.search.tree.state
    batch.n_jobs = batch.n_parents = 0
    while (
        grower.queue.size[0] > 0
        and batch.n_parents < len(grower.parents)
        and state.n_nodes < 2 * grower.max_leaves - 1
    ):
        make_children(grower, pop(grower.queue))
    return batch.n_parents


class DeviceGrower:
    """The GPU's `Grower`. Trees are grown on the first of `row_sets`, and added to all."""

    def __init__(
        self,
        settings: GrowerSettings,
        one_row: Codes,
        row_sets: list[DeviceRows],
        may_lose_rows: bool,
    ) -> None:
        """The host's bookkeeping needs only the features, so it is laid out for `one_row`."""
        rules, bins, codes = settings.rules, settings.bins, row_sets[0].codes
        layout = lay_out(ALONE, one_row, bins, rules.signs, 1)
        grower = new_histogram_grower(ALONE, layout, row_sets[0].host, rules, may_lose_rows)
        search, self._tree, self._row_sets = grower.search, grower.search.tree, row_sets
        self.step, self._workspace = new_step(settings, search.tree), DeviceWorkspace(codes, grower)
        self._n_features = len(bins.features) if len(search.allowed_lanes) else 0
        n_parents, self._n_rows = self._workspace.n_parents, codes.n_rows
        # Ranges index the device's list of rows. The host's is never filled, so it takes no memory.
        n_places = max(2 * codes.n_rows, len(search.row_set.rows))
        row_set = replace(search.row_set, rows=np.empty(n_places, np.uint32))
        search.candidates["score"], search.candidates["feature"] = 0.0, NONE
        self._host = replace(
            grower,
            search=replace(search, row_set=row_set, jobs=np.zeros(2 * n_parents, JOB)),
            parents=np.empty(n_parents, np.int64),
            child_rows=np.empty(2 * n_parents, np.int64),
            free_slots=np.empty(self._workspace.n_slots + 1, np.int64),
        )

    def derive(self, row_set: int) -> float:
        return self._row_sets[row_set].derive()

    def read_raw(self, row_set: int) -> Array:
        return read(self._row_sets[row_set].raw)

    def grow(self, n_trees: int) -> None:
        step, tree, training = self.step, self._tree, self._row_sets[0]
        _, output, gradient_unit = step.state[0].tolist()
        key, channels = start_output(step, tree, output, 0), self._host.search.channels
        training.measure(output)
        choose_scale(channels, gradient_unit, channels.always_wide)
        lost = self._workspace.quantize(training, channels)
        if channels.may_lose_rows and not channels.always_wide and loses_too_much(lost):
            choose_scale(channels, gradient_unit, True)
            self._workspace.quantize(training, channels)
        self._split_nodes(key)
        set_newton_values(step, tree)
        self._workspace.add_leaves(self._row_sets)
        finish(tree, tree.values, self._host.search.layout.bins, gradient_unit, step.finished[0])

    def _split_nodes(self, key: int) -> None:
        grower, search, tree = self._host, self._host.search, self._tree
        ranges = search.row_set.ranges
        start_tree(grower, key)
        ranges["start"][0], ranges["stop"][0] = 0, self._n_rows
        if search.channels.sampled_below < RESOLUTION:
            start, stop, _ = self._workspace.partition(ranges[:1], _BY_SAMPLING)
            ranges["start"][:1], ranges["stop"][:1] = start, stop
        while True:
            if n_jobs := search.batch["n_jobs"][0]:
                self._run_jobs(search.jobs[:n_jobs])
            parents = grower.parents[: _next_batch(grower)]
            if not len(parents):
                return
            start, middle, stop = self._workspace.partition(ranges[parents], tree.splits[parents])
            lefts = tree.nodes["left"][parents]
            ranges["start"][lefts], ranges["stop"][lefts] = start, middle
            ranges["start"][lefts + 1], ranges["stop"][lefts + 1] = middle, stop
            plan_batch(grower)

    def _run_jobs(self, jobs: Array) -> None:
        grower, nodes = self._host, self._tree.nodes
        pairs = np.column_stack([jobs["filled"], jobs["sibling"]])
        slots = np.where(pairs == NONE, NONE, nodes["slot"][pairs]).astype(np.int64)
        self._workspace.fill(grower.search.row_set.ranges[jobs["filled"]], slots)
        numbers = pairs[pairs != NONE]
        allowed = np.empty((len(numbers) if self._n_features else 0, self._n_features), np.uint8)
        if self._n_features:
            _sample_features(grower.sampler, numbers, allowed)
        is_plain = grower.search.is_plain and not self._tree.scale["is_wide"][0]
        _take_splits(grower, numbers, *self._workspace.search(nodes[numbers], allowed, is_plain))

"""Vector leaves: one tree a round for all outputs, with a value for each output in every leaf.

The tree is grown on a *sketch*: the outputs' gradients added up with random signs, drawn afresh
each round (Iosipoi and Vakhrushev 2022). That costs what one output's tree does. Each output then
takes a separate Newton step in each leaf.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hornbeam.core.interrupts import Stoppable
from hornbeam.core.random import Purpose, derive, draw_below
from hornbeam.core.tree import Tree, empty_tree
from hornbeam.core.workers import add_across
from hornbeam.jit import Float64s, Int32s, Int64s, Struct, Task, clear, kernel
from hornbeam.jit.simd import convert, load, splat, store
from hornbeam.jit.team import Team, run_tasks
from hornbeam.learners.boosting.scalar_leaves import CpuGrower, TreeWorkspace, grow_output
from hornbeam.trees.grower import BoostingStep, new_step
from hornbeam.trees.histogram.gradients import (
    GIVEN,
    LANES,
    Derivatives,
    derive_all,
    one_output,
    pack_pairs,
    unpack_pairs,
)
from hornbeam.trees.histogram.grower import leaf_value
from hornbeam.trees.histogram.leaves import ScoredRows, add_leaves
from hornbeam.trees.histogram.model_nodes import finish
from hornbeam.trees.histogram.quantize import RowChannels, channel_values, leading_bits, quantize
from hornbeam.trees.histogram.workspace import tree_work
from hornbeam.trees.shards import block_of


class RowLeaves(Struct):
    """Some rows, and the leaf of each in the tree just grown."""

    rows: Derivatives
    scratch: Float64s
    leaves: Int32s
    values: Float64s
    """Outputs × nodes."""


class Sketch(Struct):
    team: Team
    rows: Derivatives
    """One output, which is the sketch."""
    measure: Task
    signs: Float64s
    evens_outputs: bool
    """Whether signs are scaled so that each output counts equally, whatever its unit."""
    channels: RowChannels
    """The real outputs' channels. Their tree only holds a scale."""
    row_leaves: tuple[RowLeaves, ...]
    """The training rows come first."""
    max_nodes: int
    sums: Int64s
    """Shards × nodes × 2 channels."""


@kernel
def _sketch_shard(sketch: Sketch, shard: int, thread: int) -> None:
    rows = sketch.channels.rows
    for turn in range(rows.shards.n_turns):
        start, stop = block_of(rows.shards, shard, turn)
        for row in range(start, stop, LANES):
            gradients = hessians = splat(0, np.float64, LANES)
            for output in range(rows.n_outputs):
                pairs = load(rows.pairs, output * rows.stride + row, LANES)
                gradient, hessian = unpack_pairs(pairs)
                gradients += gradient * sketch.signs[output]
                hessians += hessian
            pairs = pack_pairs(convert(gradients, np.float32), convert(hessians, np.float32))
            store(sketch.rows.pairs, row, pairs)


@kernel
def _draw_sketch(sketch: Sketch, key: int) -> None:
    signs = sketch.signs
    for output in range(len(signs)):
        signs[output] = 2 * draw_below(key, output, 2) - 1
    # The gradients of all classes add up to zero, so at least two signs must differ.
    first = draw_below(derive(key, -1), 0, len(signs))
    signs[(first + 1 + draw_below(derive(key, -1), 1, len(signs) - 1)) % len(signs)] = -signs[first]
    rows = sketch.channels.rows
    for output in range(len(signs) if sketch.evens_outputs else 0):
        totals = rows.totals[output]
        signs[output] *= leading_bits((totals.hessian + 1e-30) / (totals.gradient + 1e-30), 0)
    run_tasks(sketch.team, _sketch_shard, sketch, sketch.team.size)
    derive_all(sketch.team, sketch.measure, sketch.rows)


@kernel
def _take_leaves(row_leaves: RowLeaves, shard: int, thread: int) -> None:
    shards = row_leaves.rows.shards
    for turn in range(shards.n_turns):
        start, stop = block_of(shards, shard, turn)
        for row in range(start, stop, LANES):
            store(row_leaves.leaves, row, convert(load(row_leaves.scratch, row, LANES), np.int32))
            store(row_leaves.scratch, row, splat(0, np.float64, LANES))


@kernel
def _sum_shard(sketch: Sketch, shard: int, thread: int) -> None:
    channels, leaves = sketch.channels, sketch.row_leaves[0].leaves
    sums = sketch.sums[2 * shard * sketch.max_nodes :]
    clear(sums[: 2 * channels.tree.state.n_nodes])
    for channel in range(1 + channels.tree.scale.is_wide):
        channel_sums, values = sums[channel:], channel_values(channels, channel)
        for turn in range(channels.shards.n_turns):
            start, stop = block_of(channels.shards, shard, turn)
            for row in range(start, stop):
                channel_sums[2 * leaves[row]] += values[row]


@kernel
def _add_shard(row_leaves: RowLeaves, shard: int, thread: int) -> None:
    rows, leaves = row_leaves.rows, row_leaves.leaves
    max_nodes = len(row_leaves.values) // rows.n_outputs
    for turn in range(rows.shards.n_turns):
        start, stop = block_of(rows.shards, shard, turn)
        for output in range(rows.n_outputs):
            raw, values = rows.raw[output * rows.stride :], row_leaves.values[output * max_nodes :]
            for row in range(start, stop):
                raw[row] += values[leaves[row]]


@kernel
def _number_leaves(team: Team, tree: Tree, scored: ScoredRows) -> None:
    for node in range(tree.state.n_nodes):
        tree.values[node] = node
    run_tasks(team, add_leaves, scored, team.size)


@kernel
def _fit_vectors(sketch: Sketch, tree: Tree, gradient_unit: float, learning_rate: float) -> None:
    """Give the leaves their values and add them to the rows, whose leaves `scratch` holds."""
    team, channels, n_nodes = sketch.team, sketch.channels, tree.state.n_nodes
    state, scale, leaf = channels.tree.state, channels.tree.scale, channels.tree.nodes[0]
    state.row_key, state.n_nodes, leaf.low, leaf.high = tree.state.row_key, n_nodes, -np.inf, np.inf
    for number in range(len(sketch.row_leaves)):
        run_tasks(team, _take_leaves, sketch.row_leaves[number], team.size)
    for output in range(channels.rows.n_outputs):
        if channels.rows.stop[0]:
            return
        state.output = output
        quantize(team, channels, gradient_unit)
        run_tasks(team, _sum_shard, sketch, team.size)
        factor = scale.hessian / scale.gradient * gradient_unit * learning_rate
        sums = sketch.sums[: 2 * n_nodes]
        for shard in range(1, team.size):
            for place in range(len(sums)):
                sums[place] += sketch.sums[2 * shard * sketch.max_nodes + place]
        add_across(channels.rows.workers, sums)
        for node in range(n_nodes):
            first, second = sums[2 * node], sums[2 * node + 1]
            leaf.gradient = first if scale.is_wide else first >> 32
            leaf.hessian = second if scale.is_wide else first & 0xFFFFFFFF
            value = leaf_value(scale, leaf) * factor
            sketch.row_leaves[0].values[output * sketch.max_nodes + node] = value
    for number in range(len(sketch.row_leaves)):
        run_tasks(team, _add_shard, sketch.row_leaves[number], team.size)


@kernel
def _boost_vector(step: BoostingStep, workspace: TreeWorkspace, sketch: Sketch) -> None:
    search, gradient_unit = workspace.grower.search, step.state.gradient_unit
    _draw_sketch(sketch, derive(derive(step.seed, Purpose.SKETCH), step.state.round_number))
    grow_output(step, workspace, 0)
    for number in range(len(workspace.scored)):
        _number_leaves(sketch.team, search.tree, workspace.scored[number])
    _fit_vectors(sketch, search.tree, gradient_unit, step.learning_rate)
    values = sketch.row_leaves[0].values
    finish(search.tree, values, search.layout.bins, gradient_unit, step.finished[0])


class VectorGrower(CpuGrower):
    def __post_init__(self) -> None:
        team, rows = self.objectives[0].team, self.objectives[0].rows
        # Adding a tree whose values are its node numbers writes each row's leaf to these.
        scratches = [np.zeros(objective.rows.stride) for objective in self.objectives]
        self._workspace = self._new_workspace(team, one_output(rows), scratches)
        search = self._workspace.grower.search
        values = np.zeros(rows.n_outputs * (max_nodes := len(search.tree.nodes)))
        self._sketch = Sketch(
            team=team,
            rows=search.channels.rows,
            measure=GIVEN.derive_shard,
            signs=np.ones(rows.n_outputs),
            evens_outputs=len(rows.labels) == 0,
            channels=replace(search.channels, rows=rows, tree=empty_tree(1, 0)),
            row_leaves=tuple(
                RowLeaves(objective.rows, scratch, np.zeros(len(scratch), np.int32), values)
                for objective, scratch in zip(self.objectives, scratches, strict=True)
            ),
            max_nodes=max_nodes,
            sums=np.empty(team.size * 2 * max_nodes, np.int64),
        )
        self.step = new_step(self.settings, search.tree)
        self._stoppable = Stoppable(tree_work(self._workspace.grower))

    def grow(self, n_trees: int) -> None:
        self._stoppable.run(_boost_vector, self.step, self._workspace, self._sketch)

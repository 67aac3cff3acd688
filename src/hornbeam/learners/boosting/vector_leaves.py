"""One tree a round for all outputs, with a value for each in every leaf.

The tree is grown on a *sketch*: the outputs' gradients added up with random signs, drawn afresh
each round (Iosipoi and Vakhrushev 2022). That costs what one output's tree does. Each output then
takes its own Newton step in each leaf.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hornbeam.core.random import derive, draw_below
from hornbeam.core.tree import Tree, empty_tree
from hornbeam.core.workers import add_across
from hornbeam.jit import Float64s, Int32s, Int64s, Struct, Task, clear, kernel
from hornbeam.jit.simd import convert, load, splat, store
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.gradients import (
    GIVEN,
    LANES,
    Derivatives,
    derive_all,
    pack_pairs,
    unpack_pairs,
)
from hornbeam.trees.histogram.grower import leaf_value
from hornbeam.trees.histogram.leaves import Recipients, add_leaves
from hornbeam.trees.histogram.quantize import Planes, leading_bits, plane_of_rows, quantize
from hornbeam.trees.shards import block_of


class Placed(Struct):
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
    """Whether signs are scaled so that each output has an equal say, whatever its unit."""
    planes: Planes
    """Of the real outputs, with a tree of their own to hold a scale."""
    placed: tuple[Placed, ...]
    """The training rows come first."""
    max_nodes: int
    sums: Int64s
    """Shards × nodes × 2 planes."""


def new_sketch(team: Team, grown_on: Planes, all_rows: list[Derivatives]) -> Sketch:
    """`all_rows` are the training rows and then any validation rows."""
    rows, max_nodes = all_rows[0], len(grown_on.tree.nodes)
    values = np.zeros(rows.n_outputs * max_nodes)
    return Sketch(
        team=team,
        rows=grown_on.rows,
        measure=GIVEN.derive_shard,
        signs=np.ones(rows.n_outputs),
        evens_outputs=len(rows.labels) == 0,
        planes=replace(grown_on, rows=rows, tree=empty_tree(1, 0)),
        placed=tuple(
            Placed(own, np.zeros(own.stride), np.zeros(own.stride, np.int32), values)
            for own in all_rows
        ),
        max_nodes=max_nodes,
        sums=np.empty(team.size * 2 * max_nodes, np.int64),
    )


@kernel
def _sketch_shard(sketch: Sketch, shard: int, member: int) -> None:
    rows = sketch.planes.rows
    for turn in range(rows.shards.n_turns):
        start, stop = block_of(rows.shards, shard, turn)
        for row in range(start, stop, LANES):
            gradients = hessians = splat(0, np.float64, LANES)
            for output in range(rows.n_outputs):
                gradient, hessian = unpack_pairs(
                    load(rows.pairs, output * rows.stride + row, LANES)
                )
                gradients += gradient * sketch.signs[output]
                hessians += hessian
            pairs = pack_pairs(convert(gradients, np.float32), convert(hessians, np.float32))
            store(sketch.rows.pairs, row, pairs)


@kernel
def draw_sketch(sketch: Sketch, key: int) -> None:
    signs = sketch.signs
    for output in range(len(signs)):
        signs[output] = 2 * draw_below(key, output, 2) - 1
    # The gradients of all classes add up to nothing, so two signs always differ.
    first = draw_below(derive(key, -1), 0, len(signs))
    signs[(first + 1 + draw_below(derive(key, -1), 1, len(signs) - 1)) % len(signs)] = -signs[first]
    rows = sketch.planes.rows
    for output in range(len(signs) if sketch.evens_outputs else 0):
        totals = rows.totals[output]
        signs[output] *= leading_bits((totals.hessian + 1e-30) / (totals.gradient + 1e-30), 0)
    run_tasks(sketch.team, _sketch_shard, sketch, sketch.team.size)
    derive_all(sketch.team, sketch.measure, sketch.rows)


@kernel
def _take_leaves(placed: Placed, shard: int, member: int) -> None:
    shards = placed.rows.shards
    for turn in range(shards.n_turns):
        start, stop = block_of(shards, shard, turn)
        for row in range(start, stop, LANES):
            store(placed.leaves, row, convert(load(placed.scratch, row, LANES), np.int32))
            store(placed.scratch, row, splat(0, np.float64, LANES))


@kernel
def _sum_shard(sketch: Sketch, shard: int, member: int) -> None:
    planes, leaves = sketch.planes, sketch.placed[0].leaves
    sums = sketch.sums[2 * shard * sketch.max_nodes :]
    clear(sums[: 2 * planes.tree.state.n_nodes])
    for plane in range(1 + planes.tree.scale.is_wide):
        own, values = sums[plane:], plane_of_rows(planes, plane)
        for turn in range(planes.shards.n_turns):
            start, stop = block_of(planes.shards, shard, turn)
            for row in range(start, stop):
                own[2 * leaves[row]] += values[row]


@kernel
def _add_shard(placed: Placed, shard: int, member: int) -> None:
    rows, leaves = placed.rows, placed.leaves
    max_nodes = len(placed.values) // rows.n_outputs
    for turn in range(rows.shards.n_turns):
        start, stop = block_of(rows.shards, shard, turn)
        for output in range(rows.n_outputs):
            raw, values = rows.raw[output * rows.stride :], placed.values[output * max_nodes :]
            for row in range(start, stop):
                raw[row] += values[leaves[row]]


@kernel
def number_leaves(team: Team, tree: Tree, recipients: Recipients) -> None:
    for node in range(tree.state.n_nodes):
        tree.values[node] = node
    run_tasks(team, add_leaves, recipients, team.size)


@kernel
def fit_vectors(sketch: Sketch, tree: Tree, gradient_unit: float, learning_rate: float) -> None:
    """Give the leaves their values and add them to the rows, whose leaves `scratch` holds."""
    team, planes, n_nodes = sketch.team, sketch.planes, tree.state.n_nodes
    state, scale, leaf = planes.tree.state, planes.tree.scale, planes.tree.nodes[0]
    state.row_key, state.n_nodes, leaf.low, leaf.high = tree.state.row_key, n_nodes, -np.inf, np.inf
    for number in range(len(sketch.placed)):
        run_tasks(team, _take_leaves, sketch.placed[number], team.size)
    for output in range(planes.rows.n_outputs):
        if planes.rows.stop[0]:
            return
        state.output = output
        quantize(team, planes, gradient_unit)
        run_tasks(team, _sum_shard, sketch, team.size)
        factor = scale.hessian / scale.gradient * gradient_unit * learning_rate
        sums = sketch.sums[: 2 * n_nodes]
        for shard in range(1, team.size):
            for place in range(len(sums)):
                sums[place] += sketch.sums[2 * shard * sketch.max_nodes + place]
        add_across(planes.rows.workers, sums)
        for node in range(n_nodes):
            first, second = sums[2 * node], sums[2 * node + 1]
            leaf.gradient = first if scale.is_wide else first >> 32
            leaf.hessian = second if scale.is_wide else first & 0xFFFFFFFF
            value = leaf_value(scale, leaf) * factor
            sketch.placed[0].values[output * sketch.max_nodes + node] = value
    for number in range(len(sketch.placed)):
        run_tasks(team, _add_shard, sketch.placed[number], team.size)

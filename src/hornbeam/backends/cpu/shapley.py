"""Path-dependent SHAP values, with rows in vector lanes.

A *player* is some features. On the path to a leaf of value v, let j's splits keep a share zⱼ of
the cover, and let oⱼ be 1 if the row follows them all. Then the leaf gives player i

    v (oᵢ − zᵢ) ∫₀¹ ∏ⱼ≠ᵢ (zⱼ + t (oⱼ − zⱼ)) dt,

a polynomial, which n Gauss-Legendre points integrate exactly for up to 2n players. The *product*
over all players is passed down the tree, and its value-weighted *total* over the leaves comes back
up. An edge's *credit* is the change that it makes to its player's (o − z) / (z + t (o − z)).
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.walk import Rows, Trees, read_block
from hornbeam.core.keys import MISSING
from hornbeam.core.model import LEAF
from hornbeam.core.routing import THRESHOLD, key_goes_left
from hornbeam.jit import Array, Float64s, Int64s, Struct, clear, inline, kernel, record
from hornbeam.jit.simd import load, splat, store, where

LANES = 16
FRAME = record(node=np.int64, side=np.int64, player=np.int64, earlier=np.int64, share=np.float64)


class Room(Struct):
    """One thread's. Arrays of rows are indexed by depth, then by point where that applies."""

    keys: Int64s
    frames: Annotated[Array, FRAME]
    last_depths: Int64s
    goes_left: Int64s
    follows: Int64s
    products: Float64s
    totals: Float64s
    credits: Float64s
    sums: Float64s
    """Outputs × players × (the value, then with interactions each other player) × rows."""


class Explaining(Struct):
    trees: Trees
    rows: Rows
    players: Int64s
    """For each used feature."""
    n_players: int
    n_partners: int
    """1, or with interactions 1 more than the players."""
    n_outputs: int
    first_value: int
    """The first of a leaf's values to explain."""
    point_counts: Int64s
    points: Float64s
    """For each count n, from place n(n − 1): the points, and then their weights."""
    first_row: int
    stop_row: int
    block: int
    rooms: tuple[Room, ...]
    result: Float64s
    """From `first_row`."""
    stop: Int64s
    """A flag: see `interrupts`."""


@inline
def left_share(nodes: Any, node: Any) -> float:
    left, right = nodes[node.left].cover, nodes[node.left + 1].cover
    return left / (left + right) if left + right > 0 else 0.5


@inline
def _route(job: Explaining, room: Room, node: Any, depth: int) -> None:
    keys = room.keys[job.trees.places[node.feature] * job.block :]
    sides = room.goes_left[depth * job.block :]
    if node.form != THRESHOLD:
        for row in range(job.block):
            sides[row] = key_goes_left(keys[row], node, job.trees.sets)
        return
    for row in range(0, job.block, LANES):
        own = load(keys, row, LANES)
        by_value = where(own <= node.threshold, splat(1, np.int64, LANES), 0)
        store(sides, row, where(own == MISSING, node.missing_left, by_value))


@kernel
def _descend(job: Explaining, room: Room, depth: int, share: float, points: Float64s) -> None:
    """Take the edge below `depth`, which keeps this `share` of its parent's cover."""
    frame, block, n_points = room.frames[depth], job.block, len(points) >> 1
    before = room.frames[frame.earlier].share if frame.earlier >= 0 else 1.0
    frame.share = after = before * share
    # Row 0 of `follows` is all ones, for a player that is new to the path.
    followed = room.follows[(frame.earlier + 1) * block :]
    follows = room.follows[(depth + 1) * block :]
    sides, side = room.goes_left[depth * block :], frame.side
    for row in range(0, block, LANES):
        store(follows, row, load(followed, row, LANES) & (load(sides, row, LANES) ^ side))
    for point in range(n_points):
        t, at = points[point], (depth * n_points + point) * block
        old, new = before + t * (1 - before), after + t * (1 - after)
        if_kept, if_lost = new / old, after * (1 - t) / old
        kept_credit = (1 - after) / new - (1 - before) / old
        lost_credit = -1 / (1 - t) - (1 - before) / old
        products = room.products[at:]
        below = room.products[at + n_points * block :]
        credits = room.credits[at:]
        for row in range(0, block, LANES):
            did, does = load(followed, row, LANES) != 0, load(follows, row, LANES) != 0
            factor = where(does, if_kept, where(did, if_lost, splat(share, np.float64, LANES)))
            store(below, row, load(products, row, LANES) * factor)
            store(
                credits,
                row,
                where(does, kept_credit, where(did, lost_credit, splat(0, np.float64, LANES))),
            )


@kernel
def _ascend(
    job: Explaining,
    room: Room,
    depth: int,
    below: Float64s,
    value: float,
    points: Float64s,
    sums: Float64s,
) -> None:
    """Credit the edge below `depth`, whose subtree's total is `value` times `below`."""
    frame, block, n_points = room.frames[depth], job.block, len(points) >> 1
    size = n_points * block
    totals, credits = room.totals[depth * size :], room.credits[depth * size :]
    own, keeps = sums[frame.player * job.n_partners * block :], frame.side
    for row in range(0, block, LANES):
        gained = load(own, row, LANES)
        for point in range(n_points):
            at = point * block + row
            total = load(below, at, LANES) * value
            store(totals, at, total + load(totals, at, LANES) if keeps else total)
            credit = load(credits, at, LANES) * total * points[n_points + point]
            store(credits, at, credit)
            gained += credit
        store(own, row, gained)
    for above in range(depth if job.n_partners > 1 else 0):
        partner = room.frames[above].player
        if partner != frame.player:
            pair, theirs = own[(partner + 1) * block :], room.credits[above * size :]
            for row in range(0, block, LANES):
                gained = load(pair, row, LANES)
                for at in range(row, size, block):
                    gained += load(credits, at, LANES) * load(theirs, at, LANES)
                store(pair, row, gained)


@inline
def _add_to_outputs(job: Explaining, sums: Float64s, values: Float64s, credit: Any) -> None:
    stride = job.n_players * job.n_partners * job.block
    for output in range(len(values)):
        if values[output] != 0:
            store(
                sums, output * stride, load(sums, output * stride, LANES) + credit * values[output]
            )


@kernel
def _credit_path(
    job: Explaining, room: Room, depth: int, values: Float64s, points: Float64s, sums: Float64s
) -> None:
    """Credit every edge above a leaf with a vector, whose outputs then share all the integrals."""
    block, n_points = job.block, len(points) >> 1
    size, weighted = n_points * block, room.totals
    products = room.products[depth * size :]
    for edge in range(depth):
        player, credits = room.frames[edge].player, room.credits[edge * size :]
        own = sums[player * job.n_partners * block :]
        for row in range(0, block, LANES):
            gained = splat(0, np.float64, LANES)
            for point in range(n_points):
                at = point * block + row
                credit = load(credits, at, LANES) * load(products, at, LANES)
                credit *= points[n_points + point]
                store(weighted, at, credit)
                gained += credit
            _add_to_outputs(job, own[row:], values, gained)
        for above in range(edge if job.n_partners > 1 else 0):
            partner, theirs = room.frames[above].player, room.credits[above * size :]
            for row in range(0, block if partner != player else 0, LANES):
                gained = splat(0, np.float64, LANES)
                for at in range(row, size, block):
                    gained += load(weighted, at, LANES) * load(theirs, at, LANES)
                _add_to_outputs(job, own[(partner + 1) * block + row :], values, gained)


@kernel
def _explain_tree(job: Explaining, room: Room, tree: int, values: Float64s, sums: Float64s) -> None:
    nodes = job.trees.nodes[job.trees.roots[tree] :]
    frames, n_values = room.frames, job.trees.width - job.first_value
    n_points = job.point_counts[tree]
    points = job.points[n_points * (n_points - 1) : n_points * (n_points + 1)]
    size = n_points * job.block
    for at in range(size):
        room.products[at] = 1.0
    depth, number = 0, 0
    while True:
        node = nodes[number]
        if node.feature != LEAF:
            frame, player = frames[depth], job.players[job.trees.places[node.feature]]
            frame.node = number
            frame.side = 0
            frame.player = player
            frame.earlier = room.last_depths[player]
            room.last_depths[player] = depth
            _route(job, room, node, depth)
            _descend(job, room, depth, left_share(nodes, node), points)
            depth, number = depth + 1, node.left
            continue
        own = values[node.left * job.trees.width :]
        below, value = room.products[depth * size :], own[0]
        if n_values > 1:
            _credit_path(job, room, depth, own[:n_values], points, sums)
        while depth > 0:
            frame = frames[depth - 1]
            if n_values == 1:
                _ascend(job, room, depth - 1, below, value, points, sums)
            if frame.side == 0:
                break
            depth, room.last_depths[frame.player] = depth - 1, frame.earlier
            below, value = room.totals[depth * size :], 1.0
        if depth == 0:
            return
        parent, frames[depth - 1].side = nodes[frames[depth - 1].node], 1
        _descend(job, room, depth - 1, 1 - left_share(nodes, parent), points)
        number = parent.left + 1


@inline
def start_block(job: Explaining, room: Room, task: int) -> tuple[int, int]:
    """Read the task's keys, each feature a whole block from the next, and clear its sums."""
    start = job.first_row + task * job.block
    count = min(job.block, job.stop_row - start)
    read_block(job.rows, start, count, room.keys)
    for place in range(job.trees.n_features - 1 if count < job.block else -1, -1, -1):
        for row in range(job.block - 1, -1, -1):
            room.keys[place * job.block + row] = room.keys[place * count + min(row, count - 1)]
    clear(room.sums)
    return start, count


@inline
def end_block(job: Explaining, room: Room, start: int, count: int) -> None:
    size = job.n_outputs * job.n_players * job.n_partners
    result = job.result[(start - job.first_row) * size :]
    for row in range(count):
        for place in range(size):
            result[row * size + place] = room.sums[place * job.block + row]


@kernel
def explain_block(job: Explaining, task: int, member: int) -> None:
    trees, room = job.trees, job.rooms[member]
    start, count = start_block(job, room, task)
    for tree in range(len(trees.outputs)):
        if job.stop[0]:
            return
        output = trees.outputs[tree] + job.first_value
        values = trees.values[trees.first_values[tree] * trees.width + job.first_value :]
        sums = room.sums[output * job.n_players * job.n_partners * job.block :]
        _explain_tree(job, room, tree, values, sums)
    end_block(job, room, start, count)


@kernel
def survey_trees(
    trees: Trees, depths: Int64s, expected: Float64s, reach: Float64s, levels: Int64s
) -> None:
    """Write each tree's depth, and add its leaves' mean under the cover to `expected`."""
    for tree in range(len(depths)):
        nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
        reach[0], levels[0], depths[tree] = 1.0, 0, 0
        for number in range(len(nodes)):
            node, depths[tree] = nodes[number], max(depths[tree], levels[number])
            if node.feature == LEAF:
                values = trees.values[(trees.first_values[tree] + node.left) * trees.width :]
                for output in range(trees.width):
                    expected[trees.outputs[tree] + output] += reach[number] * values[output]
            else:
                share = left_share(nodes, node)
                reach[node.left] = reach[number] * share
                reach[node.left + 1] = reach[number] * (1 - share)
                levels[node.left] = levels[node.left + 1] = levels[number] + 1


@kernel
def add_steps(trees: Trees, slots: Int64s, means: Float64s, steps: Float64s) -> None:
    """Add each split's rise from left to right, times its share of the cover, to `steps`.

    `slots` has each node's place there, or -1. `means` is room for the largest tree's values.
    """
    width = trees.width
    for tree in range(len(trees.outputs)):
        root = trees.roots[tree]
        nodes = trees.nodes[root : trees.roots[tree + 1]]
        for number in range(len(nodes) - 1, -1, -1):
            node, own, slot = nodes[number], means[number * width :], slots[root + number]
            if node.feature == LEAF:
                values = trees.values[(trees.first_values[tree] + node.left) * width :]
                for output in range(width):
                    own[output] = values[output]
                continue
            share, below = left_share(nodes, node), means[node.left * width :]
            reach = node.cover / nodes[0].cover if nodes[0].cover > 0 else 0.0
            for output in range(width):
                rise = below[width + output] - below[output]
                own[output] = below[output] + (1 - share) * rise
                if slot >= 0:
                    steps[slot + trees.outputs[tree] + output] += reach * rise

"""Path-dependent SHAP values, with rows in vector lanes.

A *player* is some features. On the path to a leaf of value v, let j's splits keep a share zⱼ of
the cover, and let oⱼ be 1 if the row follows them all. Then the leaf gives player i

    v (oᵢ − zᵢ) ∫₀¹ ∏ⱼ≠ᵢ (zⱼ + t (oⱼ − zⱼ)) dt,

a polynomial, which n Gauss-Legendre points integrate exactly for up to 2n players. The *product*
over all players is passed down the tree, and its value-weighted *total* over the leaves comes back
up. An edge's *credit* is the change that it makes to its player's (o − z) / (z + t (o − z)).

A split's two edges are worked out together. Let s be its left share of the cover, and z its
player's share above it. A row's *lean* is 1 − s if it goes left, −s if it goes right, and 0 if it
failed that player above. With u = z + t (1 − z), the left edge multiplies the product by
s + lean t / u and the right edge by 1 less that, and the player gains
lean z / u² × the product × (the left total − the right).
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.core.routing import THRESHOLD, key_goes_left
from hornbeam.inference.traversal.walk import Rows, Trees, read_block
from hornbeam.jit import Array, Float64s, Int64s, Struct, clear, inline, kernel, record
from hornbeam.jit.simd import load, splat, store, where

LANES = 16
FRAME = record(
    node=np.int64,
    side=np.int64,
    player=np.int64,
    earlier=np.int64,
    left_fraction=np.float64,
    before=np.float64,
    after=np.float64,
)
"""A split on the path. The last two are its player's share of the cover above and below it."""


class Room(Struct):
    """One thread's. Arrays of rows are indexed by depth, then by point where that applies."""

    keys: Int64s
    frames: Annotated[Array, FRAME]
    last_depths: Int64s
    leans: Float64s
    follows: Float64s
    """From depth 1, since the first row is all ones, for a player that is new to the path."""
    rates: Float64s
    """By depth: t / u at each point, and then z / u² times each weight."""
    products: Float64s
    totals: Float64s
    """A split finds its left child's one depth below its own, and its right child's two below."""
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
def left_fraction(nodes: Any, node: Any) -> float:
    left, right = nodes[node.left].cover, nodes[node.left + 1].cover
    return left / (left + right) if left + right > 0 else 0.5


@kernel
def _route(job: Explaining, room: Room, depth: int, nodes: ModelNodes, points: Float64s) -> None:
    """Work out what both edges of the split at `depth` need, and follow the left one."""
    frame, block, n_points = room.frames[depth], job.block, len(points) >> 1
    node = nodes[frame.node]
    frame.left_fraction = share = left_fraction(nodes, node)
    frame.before = before = room.frames[frame.earlier].after if frame.earlier >= 0 else 1.0
    rates = room.rates[depth * len(points) :]
    for point in range(n_points):
        inverse = 1 / (before + points[point] * (1 - before))
        rates[point] = points[point] * inverse
        rates[n_points + point] = points[n_points + point] * before * inverse * inverse
    keys, leans = room.keys[job.trees.places[node.feature] * block :], room.leans[depth * block :]
    followed = room.follows[(frame.earlier + 1) * block :]
    follows = room.follows[(depth + 1) * block :]
    if node.form != THRESHOLD:
        for row in range(block):
            follows[row] = followed[row] * key_goes_left(keys[row], node, job.trees.sets)
            leans[row] = follows[row] - followed[row] * share
        return
    threshold, if_missing = node.threshold, np.float64(node.missing_left)
    for row in range(0, block, LANES):
        own, did = load(keys, row, LANES), load(followed, row, LANES)
        does = where(own == MISSING, did * if_missing, where(own <= threshold, did, 0.0))
        store(follows, row, does)
        store(leans, row, does - did * share)


@kernel
def _descend(job: Explaining, room: Room, depth: int, points: Float64s) -> None:
    """Take the edge on its frame's side of the split at `depth`."""
    frame, block, n_points = room.frames[depth], job.block, len(points) >> 1
    share, sign = (1 - frame.left_fraction, -1) if frame.side else (frame.left_fraction, 1)
    frame.after = frame.before * share
    followed = room.follows[(frame.earlier + 1) * block :]
    follows, leans = room.follows[(depth + 1) * block :], room.leans[depth * block :]
    for row in range(0, block if frame.side else 0, LANES):
        store(follows, row, load(followed, row, LANES) - load(follows, row, LANES))
    for point in range(n_points):
        at, rate = (
            (depth * n_points + point) * block,
            sign * room.rates[depth * len(points) + point],
        )
        products, below = room.products[at:], room.products[at + n_points * block :]
        for row in range(0, block, LANES):
            store(below, row, load(products, row, LANES) * (load(leans, row, LANES) * rate + share))
    needs_credits = job.n_partners > 1 or job.trees.width - job.first_value > 1
    for point in range(n_points if needs_credits else 0):
        t, credits = points[point], room.credits[(depth * n_points + point) * block :]
        old = (1 - frame.before) / (frame.before + t * (1 - frame.before))
        if_kept = (1 - frame.after) / (frame.after + t * (1 - frame.after)) - old
        if_lost = -1 / (1 - t) - old
        for row in range(0, block, LANES):
            does = load(follows, row, LANES)
            store(credits, row, does * if_kept + (load(followed, row, LANES) - does) * if_lost)


@inline
def _total(totals: Float64s, at: int, is_leaf: bool, value: float) -> Any:
    return splat(value, np.float64, LANES) if is_leaf else load(totals, at, LANES)


@kernel
def _ascend(
    job: Explaining,
    room: Room,
    depth: int,
    children: ModelNodes,
    values: Float64s,
    n_points: int,
    sums: Float64s,
) -> None:
    """Credit the split at `depth`, and leave its total where its parent will look for it."""
    frame, block, size = room.frames[depth], job.block, n_points * job.block
    share, rates, has_pairs = (
        frame.left_fraction,
        room.rates[2 * depth * n_points :],
        job.n_partners > 1,
    )
    left_ends, right_ends = children[0].feature == LEAF, children[1].feature == LEAF
    left_value = values[children[0].left * job.trees.width] if left_ends else 0.0
    right_value = values[children[1].left * job.trees.width] if right_ends else 0.0
    lefts, rights = room.totals[(depth + 1) * size :], room.totals[(depth + 2) * size :]
    totals = room.totals[(depth + (room.frames[depth - 1].side if depth else 0)) * size :]
    products, credits = room.products[depth * size :], room.credits[depth * size :]
    own, leans = sums[frame.player * job.n_partners * block :], room.leans[depth * block :]
    for row in range(0, block, LANES):
        lean, gained = load(leans, row, LANES), splat(0, np.float64, LANES)
        for point in range(n_points):
            at = point * block + row
            right = _total(rights, at, right_ends, right_value)
            gap = _total(lefts, at, left_ends, left_value) - right
            store(totals, at, right + gap * (lean * rates[point] + share))
            credit = load(products, at, LANES) * gap * rates[n_points + point]
            gained += credit
            if has_pairs:
                store(credits, at, credit * lean)
        store(own, row, load(own, row, LANES) + gained * lean)
    for above in range(depth if has_pairs else 0):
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
            _route(job, room, depth, nodes, points)
        else:
            if n_values > 1:
                own = values[node.left * job.trees.width :]
                _credit_path(job, room, depth, own[:n_values], points, sums)
            depth -= 1
            while depth >= 0 and frames[depth].side:
                frame = frames[depth]
                if n_values == 1:
                    children = nodes[nodes[frame.node].left :]
                    _ascend(job, room, depth, children, values, n_points, sums)
                depth, room.last_depths[frame.player] = depth - 1, frame.earlier
            if depth < 0:
                return
            frames[depth].side = 1
        number = nodes[frames[depth].node].left + frames[depth].side
        if n_values > 1 or nodes[number].feature != LEAF:
            _descend(job, room, depth, points)
        depth += 1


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
                share = left_fraction(nodes, node)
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
            share, below = left_fraction(nodes, node), means[node.left * width :]
            reach = node.cover / nodes[0].cover if nodes[0].cover > 0 else 0.0
            for output in range(width):
                rise = below[width + output] - below[output]
                own[output] = below[output] + (1 - share) * rise
                if slot >= 0:
                    steps[slot + trees.outputs[tree] + output] += reach * rise

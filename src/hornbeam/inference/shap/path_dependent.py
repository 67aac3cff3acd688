"""Path-dependent SHAP values, with rows in vector lanes.

On the path to a leaf of value v, let player j's splits keep a fraction zⱼ of the cover, and let oⱼ
be 1 if the row follows them all. Then the leaf gives player i

    v (oᵢ − zᵢ) ∫₀¹ ∏ⱼ≠ᵢ (zⱼ + t (oⱼ − zⱼ)) dt,

a polynomial, which n Gauss-Legendre points integrate exactly for up to 2n players. The *product*
over all players is passed down the tree, and its value-weighted *total* over the leaves comes back
up. An edge's *credit* is the change that it makes to its player's (o − z) / (z + t (o − z)).

A split's two edges are worked out together. Let s be its left fraction of the cover, and z its
player's fraction above it. A row's *deviation* d is 1 − s if it goes left, −s if it goes right, and
0 if it failed that player above. With u = z + t (1 − z), the left edge multiplies the product by s
+ d t / u and the right edge by 1 less that, and the player gains

    d z / u² × the product × (the left total − the right total).
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.core.routing import THRESHOLD, key_goes_left
from hornbeam.inference.traversal.plain_walk import InputRows, Trees, read_block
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
"""A split on the path. The last two are its player's fraction of the cover above and below it."""


class ShapScratch(Struct):
    """One thread's buffers. Arrays of rows are indexed by depth, then by point if that applies."""

    keys: Int64s
    frames: Annotated[Array, FRAME]
    last_depths: Int64s
    deviations: Float64s
    follows: Float64s
    """From depth 1, since the first row is all ones, for a player that is new to the path."""
    rates: Float64s
    """By depth: t / u at each point, and then z / u² times each weight."""
    products: Float64s
    totals: Float64s
    """A split at depth d finds its left child's at d + 1, and its right child's at d + 2."""
    credits: Float64s
    sums: Float64s
    """Outputs × players × (the value, then with interactions each other player) × rows."""


class ShapJob(Struct):
    trees: Trees
    rows: InputRows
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
    scratches: tuple[ShapScratch, ...]
    result: Float64s
    """From `first_row`."""
    stop: Int64s
    """A flag: see `interrupts`."""


@inline
def left_fraction(nodes: Any, node: Any) -> float:
    left, right = nodes[node.left].cover, nodes[node.left + 1].cover
    return left / (left + right) if left + right > 0 else 0.5


@kernel
def _route(
    job: ShapJob, scratch: ShapScratch, depth: int, nodes: ModelNodes, points: Float64s
) -> None:
    """Work out what both edges of the split at `depth` need, and follow the left one."""
    frame, block, n_points = scratch.frames[depth], job.block, len(points) >> 1
    node = nodes[frame.node]
    frame.left_fraction = fraction = left_fraction(nodes, node)
    frame.before = before = scratch.frames[frame.earlier].after if frame.earlier >= 0 else 1.0
    rates = scratch.rates[depth * len(points) :]
    for point in range(n_points):
        inverse = 1 / (before + points[point] * (1 - before))
        rates[point] = points[point] * inverse
        rates[n_points + point] = points[n_points + point] * before * inverse * inverse
    keys = scratch.keys[job.trees.places[node.feature] * block :]
    deviations = scratch.deviations[depth * block :]
    followed = scratch.follows[(frame.earlier + 1) * block :]
    follows = scratch.follows[(depth + 1) * block :]
    if node.form != THRESHOLD:
        for row in range(block):
            follows[row] = followed[row] * key_goes_left(keys[row], node, job.trees.sets)
            deviations[row] = follows[row] - followed[row] * fraction
        return
    threshold, if_missing = node.threshold, np.float64(node.missing_left)
    for row in range(0, block, LANES):
        key, did = load(keys, row, LANES), load(followed, row, LANES)
        does = where(key == MISSING, did * if_missing, where(key <= threshold, did, 0.0))
        store(follows, row, does)
        store(deviations, row, does - did * fraction)


@kernel
def _descend(job: ShapJob, scratch: ShapScratch, depth: int, points: Float64s) -> None:
    """Take the edge on its frame's side of the split at `depth`."""
    frame, block, n_points = scratch.frames[depth], job.block, len(points) >> 1
    fraction, sign = (1 - frame.left_fraction, -1) if frame.side else (frame.left_fraction, 1)
    frame.after = frame.before * fraction
    followed = scratch.follows[(frame.earlier + 1) * block :]
    follows = scratch.follows[(depth + 1) * block :]
    deviations = scratch.deviations[depth * block :]
    for row in range(0, block if frame.side else 0, LANES):
        store(follows, row, load(followed, row, LANES) - load(follows, row, LANES))
    for point in range(n_points):
        at = (depth * n_points + point) * block
        rate = sign * scratch.rates[depth * len(points) + point]
        products, below = scratch.products[at:], scratch.products[at + n_points * block :]
        for row in range(0, block, LANES):
            product = load(products, row, LANES)
            store(below, row, product * (load(deviations, row, LANES) * rate + fraction))
    needs_credits = job.n_partners > 1 or job.trees.width - job.first_value > 1
    for point in range(n_points if needs_credits else 0):
        t, credits = points[point], scratch.credits[(depth * n_points + point) * block :]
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
    job: ShapJob,
    scratch: ShapScratch,
    depth: int,
    children: ModelNodes,
    values: Float64s,
    n_points: int,
    sums: Float64s,
) -> None:
    """Credit the split at `depth`, and leave its total where its parent will look for it."""
    frame, block, size = scratch.frames[depth], job.block, n_points * job.block
    fraction = frame.left_fraction
    rates = scratch.rates[2 * depth * n_points :]
    has_pairs = job.n_partners > 1
    left_ends, right_ends = children[0].feature == LEAF, children[1].feature == LEAF
    left_value = values[children[0].left * job.trees.width] if left_ends else 0.0
    right_value = values[children[1].left * job.trees.width] if right_ends else 0.0
    lefts, rights = scratch.totals[(depth + 1) * size :], scratch.totals[(depth + 2) * size :]
    totals = scratch.totals[(depth + (scratch.frames[depth - 1].side if depth else 0)) * size :]
    products, credits = scratch.products[depth * size :], scratch.credits[depth * size :]
    player_sums = sums[frame.player * job.n_partners * block :]
    deviations = scratch.deviations[depth * block :]
    for row in range(0, block, LANES):
        deviation, gained = load(deviations, row, LANES), splat(0, np.float64, LANES)
        for point in range(n_points):
            at = point * block + row
            right = _total(rights, at, right_ends, right_value)
            difference = _total(lefts, at, left_ends, left_value) - right
            store(totals, at, right + difference * (deviation * rates[point] + fraction))
            credit = load(products, at, LANES) * difference * rates[n_points + point]
            gained += credit
            if has_pairs:
                store(credits, at, credit * deviation)
        store(player_sums, row, load(player_sums, row, LANES) + gained * deviation)
    for above in range(depth if has_pairs else 0):
        partner = scratch.frames[above].player
        if partner != frame.player:
            pair, theirs = player_sums[(partner + 1) * block :], scratch.credits[above * size :]
            for row in range(0, block, LANES):
                gained = load(pair, row, LANES)
                for at in range(row, size, block):
                    gained += load(credits, at, LANES) * load(theirs, at, LANES)
                store(pair, row, gained)


@inline
def _add_to_outputs(job: ShapJob, sums: Float64s, values: Float64s, credit: Any) -> None:
    stride = job.n_players * job.n_partners * job.block
    for output in range(len(values)):
        if values[output] != 0:
            at = output * stride
            store(sums, at, load(sums, at, LANES) + credit * values[output])


@kernel
def _credit_path(
    job: ShapJob,
    scratch: ShapScratch,
    depth: int,
    values: Float64s,
    points: Float64s,
    sums: Float64s,
) -> None:
    """Credit every edge above a leaf with a vector, whose outputs then share all the integrals."""
    block, n_points = job.block, len(points) >> 1
    size, weighted = n_points * block, scratch.totals
    products = scratch.products[depth * size :]
    for edge in range(depth):
        player, credits = scratch.frames[edge].player, scratch.credits[edge * size :]
        player_sums = sums[player * job.n_partners * block :]
        for row in range(0, block, LANES):
            gained = splat(0, np.float64, LANES)
            for point in range(n_points):
                at = point * block + row
                credit = load(credits, at, LANES) * load(products, at, LANES)
                credit *= points[n_points + point]
                store(weighted, at, credit)
                gained += credit
            _add_to_outputs(job, player_sums[row:], values, gained)
        for above in range(edge if job.n_partners > 1 else 0):
            partner, theirs = scratch.frames[above].player, scratch.credits[above * size :]
            for row in range(0, block if partner != player else 0, LANES):
                gained = splat(0, np.float64, LANES)
                for at in range(row, size, block):
                    gained += load(weighted, at, LANES) * load(theirs, at, LANES)
                _add_to_outputs(job, player_sums[(partner + 1) * block + row :], values, gained)


@kernel
def _explain_tree(
    job: ShapJob, scratch: ShapScratch, tree: int, values: Float64s, sums: Float64s
) -> None:
    nodes = job.trees.nodes[job.trees.roots[tree] :]
    frames, n_values = scratch.frames, job.trees.width - job.first_value
    n_points = job.point_counts[tree]
    points = job.points[n_points * (n_points - 1) : n_points * (n_points + 1)]
    size = n_points * job.block
    for at in range(size):
        scratch.products[at] = 1.0
    depth, number = 0, 0
    while True:
        node = nodes[number]
        if node.feature != LEAF:
            frame, player = frames[depth], job.players[job.trees.places[node.feature]]
            frame.node = number
            frame.side = 0
            frame.player = player
            frame.earlier = scratch.last_depths[player]
            scratch.last_depths[player] = depth
            _route(job, scratch, depth, nodes, points)
        else:
            if n_values > 1:
                leaf_values = values[node.left * job.trees.width :]
                _credit_path(job, scratch, depth, leaf_values[:n_values], points, sums)
            depth -= 1
            while depth >= 0 and frames[depth].side:
                frame = frames[depth]
                if n_values == 1:
                    children = nodes[nodes[frame.node].left :]
                    _ascend(job, scratch, depth, children, values, n_points, sums)
                depth, scratch.last_depths[frame.player] = depth - 1, frame.earlier
            if depth < 0:
                return
            frames[depth].side = 1
        number = nodes[frames[depth].node].left + frames[depth].side
        if n_values > 1 or nodes[number].feature != LEAF:
            _descend(job, scratch, depth, points)
        depth += 1


@inline
def start_block(job: ShapJob, scratch: ShapScratch, task: int) -> tuple[int, int]:
    """Read the task's keys, each feature a whole block from the next, and clear its sums."""
    start = job.first_row + task * job.block
    count = min(job.block, job.stop_row - start)
    read_block(job.rows, start, count, scratch.keys)
    for place in range(job.trees.n_features - 1 if count < job.block else -1, -1, -1):
        for row in range(job.block - 1, -1, -1):
            key = scratch.keys[place * count + min(row, count - 1)]
            scratch.keys[place * job.block + row] = key
    clear(scratch.sums)
    return start, count


@inline
def end_block(job: ShapJob, scratch: ShapScratch, start: int, count: int) -> None:
    size = job.n_outputs * job.n_players * job.n_partners
    result = job.result[(start - job.first_row) * size :]
    for row in range(count):
        for place in range(size):
            result[row * size + place] = scratch.sums[place * job.block + row]


@kernel
def explain_block(job: ShapJob, task: int, thread: int) -> None:
    trees, scratch = job.trees, job.scratches[thread]
    start, count = start_block(job, scratch, task)
    for tree in range(len(trees.outputs)):
        if job.stop[0]:
            return
        output = trees.outputs[tree] + job.first_value
        values = trees.values[trees.first_values[tree] * trees.width + job.first_value :]
        sums = scratch.sums[output * job.n_players * job.n_partners * job.block :]
        _explain_tree(job, scratch, tree, values, sums)
    end_block(job, scratch, start, count)


@kernel
def survey_trees(
    trees: Trees, depths: Int64s, expected: Float64s, reach: Float64s, node_depths: Int64s
) -> None:
    """Write each tree's depth, and add its leaves' mean under the cover to `expected`."""
    for tree in range(len(depths)):
        nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
        reach[0], node_depths[0], depths[tree] = 1.0, 0, 0
        for number in range(len(nodes)):
            node, depths[tree] = nodes[number], max(depths[tree], node_depths[number])
            if node.feature == LEAF:
                values = trees.values[(trees.first_values[tree] + node.left) * trees.width :]
                for output in range(trees.width):
                    expected[trees.outputs[tree] + output] += reach[number] * values[output]
            else:
                fraction = left_fraction(nodes, node)
                reach[node.left] = reach[number] * fraction
                reach[node.left + 1] = reach[number] * (1 - fraction)
                node_depths[node.left] = node_depths[node.left + 1] = node_depths[number] + 1


@kernel
def add_steps(trees: Trees, slots: Int64s, means: Float64s, steps: Float64s) -> None:
    """Add each split's rise from left to right, times its fraction of the cover, to `steps`.

    `slots` has each node's position there, or -1. `means` is a scratch buffer for one tree's
    values.
    """
    width = trees.width
    for tree in range(len(trees.outputs)):
        root = trees.roots[tree]
        nodes = trees.nodes[root : trees.roots[tree + 1]]
        for number in range(len(nodes) - 1, -1, -1):
            node, mean, slot = nodes[number], means[number * width :], slots[root + number]
            if node.feature == LEAF:
                values = trees.values[(trees.first_values[tree] + node.left) * width :]
                for output in range(width):
                    mean[output] = values[output]
                continue
            fraction, below = left_fraction(nodes, node), means[node.left * width :]
            reach = node.cover / nodes[0].cover if nodes[0].cover > 0 else 0.0
            for output in range(width):
                rise = below[width + output] - below[output]
                mean[output] = below[output] + (1 - fraction) * rise
                if slot >= 0:
                    steps[slot + trees.outputs[tree] + output] += reach * rise

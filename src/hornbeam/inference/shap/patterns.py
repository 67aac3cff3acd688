"""SHAP values against background rows for shallow trees, where few rows differ at any one leaf.

At a leaf, a row's *pattern* has a bit for each player on the path, set if the row fails one of its
splits. A mixture must take such a player from the other row. So the credits depend only on the two
patterns, and are worked out once for each pattern in a block.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.model import LEAF
from hornbeam.core.routing import key_goes_left
from hornbeam.inference.shap.background import BackgroundJob
from hornbeam.inference.shap.path_dependent import ShapScratch, end_block, start_block
from hornbeam.jit import Bytes, Float64s, Int32s, Int64s, clear, inline, kernel, stack
from hornbeam.jit.simd import count_ones

MAX_DEPTH, MAX_ROWS = 10, 1024
_PATTERNS, _BOTH = 1 << MAX_DEPTH, 2 * MAX_ROWS
_CREDITS, _BY_LEVEL, _PATH = MAX_DEPTH * _PATTERNS, (MAX_DEPTH + 1) * _BOTH, MAX_DEPTH + 1


@inline
def _tally(patterns: Int32s, n_players: int, counts: Int32s, distinct: Int32s) -> Int32s:
    clear(counts[: 1 << n_players])
    for row in range(len(patterns)):
        counts[patterns[row]] += 1
    n_distinct = 0
    for pattern in range(1 << n_players):
        distinct[n_distinct] = pattern
        n_distinct += counts[pattern] > 0
    return distinct[:n_distinct]


@kernel
def _credit_leaf(
    against: BackgroundJob,
    players: Int64s,
    rows: Int32s,
    others: Int32s,
    values: Float64s,
    sums: Float64s,
) -> None:
    job, stride, n_players = against.job, against.n_integrals, len(players)
    counts, credits = stack(np.int32, _PATTERNS), stack(np.float64, _CREDITS)
    of_rows = _tally(rows, n_players, counts, stack(np.int32, _PATTERNS))
    of_background = _tally(others, n_players, counts, stack(np.int32, _PATTERNS))
    compatible = stack(np.int32, _PATTERNS)
    for number in range(len(of_rows)):
        pattern, n_compatible, loss = of_rows[number], 0, 0.0
        for other in range(len(of_background)):
            compatible[n_compatible] = of_background[other]
            n_compatible += of_background[other] & pattern == 0
        gains, n_given = credits[pattern * n_players :][:n_players], count_ones(pattern)
        clear(gains)
        for other in range(n_compatible):
            taken = compatible[other]
            place = count_ones(taken) * stride + n_given
            loss += counts[taken] * against.integrals[max(place - 1, 0)]
            gain = counts[taken] * against.integrals[max(place - stride, 0)]
            for bit in range(n_players):
                gains[bit] += gain * (taken >> bit & 1)
        for bit in range(n_players):
            gains[bit] -= loss * (pattern >> bit & 1)
    for output in range(len(values)):
        value = values[output]
        for bit in range(n_players if value != 0 else 0):
            total = sums[(output * job.n_players + players[bit]) * job.block :]
            for row in range(len(rows)):
                total[row] += value * credits[rows[row] * n_players + bit]


@inline
def _route(
    against: BackgroundJob, scratch: ShapScratch, node: Any, count: int, first: int, sides: Bytes
) -> None:
    trees = against.job.trees
    place = trees.places[node.feature]
    keys = scratch.keys[place * against.job.block :]
    for row in range(count):
        sides[row] = not key_goes_left(keys[row], node, trees.sets)
    for other in range(len(sides) - count):
        key = against.keys[(first + other) * trees.n_features + place]
        sides[count + other] = not key_goes_left(key, node, trees.sets)


@kernel
def _explain_tree(
    against: BackgroundJob, scratch: ShapScratch, tree: int, count: int, first: int
) -> None:
    """Against the background rows from `first`, whose patterns follow those of the block's rows."""
    job, trees, frames = against.job, against.job.trees, scratch.frames
    nodes = trees.nodes[trees.roots[tree] :]
    patterns, sides = stack(np.int32, _BY_LEVEL), stack(np.uint8, _BY_LEVEL)
    players, n_rows = stack(np.int64, _PATH), count + min(MAX_ROWS, against.n_background - first)
    sums = scratch.sums[(trees.outputs[tree] + job.first_value) * job.n_players * job.block :]
    clear(patterns[:n_rows])
    depth = number = n_players = 0
    while True:
        node = nodes[number]
        if node.feature != LEAF:
            frame, player, bit = frames[depth], job.players[trees.places[node.feature]], 0
            players[n_players] = player
            while players[bit] != player:
                bit += 1
            frame.node, frame.side, frame.player = number, 0, bit
            frame.earlier = max(n_players, bit + 1)  # How many players the path has below it.
            _route(against, scratch, node, count, first, sides[depth * _BOTH :][:n_rows])
        else:
            leaf = patterns[depth * _BOTH :]
            start = (trees.first_values[tree] + node.left) * trees.width
            values = trees.values[start + job.first_value : start + trees.width]
            _credit_leaf(
                against, players[:n_players], leaf[:count], leaf[count:n_rows], values, sums
            )
            depth -= 1
            while depth >= 0 and frames[depth].side:
                depth -= 1
            if depth < 0:
                return
            frames[depth].side = 1
        frame, above, went = frames[depth], patterns[depth * _BOTH :], sides[depth * _BOTH :]
        side, bit = frame.side, frame.player
        for row in range(n_rows):
            above[_BOTH + row] = above[row] | (went[row] ^ side) << bit
        depth, number, n_players = depth + 1, nodes[frame.node].left + side, frame.earlier


@kernel
def explain_by_patterns(against: BackgroundJob, task: int, thread: int) -> None:
    job, scratch = against.job, against.job.scratches[thread]
    start, count = start_block(job, scratch, task)
    for first in range(0, against.n_background, MAX_ROWS):
        for tree in range(len(job.trees.outputs)):
            if job.stop[0]:
                return
            _explain_tree(against, scratch, tree, count, first)
    end_block(job, scratch, start, count)

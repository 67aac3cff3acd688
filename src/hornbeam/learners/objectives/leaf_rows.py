"""Copy rows' raw predictions, targets and weights, so that each leaf's lie together.

A *piece* is the rows of one leaf in one shard. *Places* count rows piece by piece, leaf by leaf.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.tree import NONE, Tree
from hornbeam.jit import Array, Float64s, Int64s, Struct, UInt32s, inline, kernel
from hornbeam.jit.simd import reinterpret
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.gradients import LANES, Derivatives
from hornbeam.trees.histogram.leaves import window_for
from hornbeam.trees.histogram.partition import RowSet, partition_rows, range_of
from hornbeam.trees.sparse_search import first_at_least

_BITS_OF_ONE = 1023 << 52


class Leaves(Struct):
    n_shards: int
    count: Int64s
    rows: UInt32s
    firsts: Int64s
    """For each piece, where it starts in `rows`."""
    bounds: Int64s
    """Each piece's first place, and then the number of places."""
    cursors: Int64s
    values: Float64s

    @property
    def leaf_bounds(self) -> Array:
        return self.bounds[: self.count[0] * self.n_shards + 1 : self.n_shards].copy()

    def listed(self) -> tuple[Array, Array]:
        """Each place's row and leaf."""
        sizes = np.diff(self.bounds[: self.count[0] * self.n_shards + 1])
        pieces = np.repeat(np.arange(len(sizes)), sizes)
        positions = np.arange(len(pieces)) + (self.firsts - self.bounds)[pieces]
        return self.rows[positions], pieces // self.n_shards


def new_leaves(rows: Array, n_shards: int, most: int) -> Leaves:
    firsts, bounds, cursors = np.zeros((3, most * n_shards + 1), np.int64)
    return Leaves(n_shards, np.ones(1, np.int64), rows, firsts, bounds, cursors, np.zeros(most))


def one_leaf(n_rows: int, n_shards: int) -> Leaves:
    leaves = new_leaves(np.arange(n_rows, dtype=np.uint32), n_shards, 1)
    leaves.firsts[:] = leaves.bounds[:] = np.arange(n_shards + 1) * n_rows // n_shards
    return leaves


class Grown(Struct):
    row_set: RowSet
    tree: Tree
    leaves: Leaves


@kernel
def _partition_last_level(grown: Grown, shard: int, thread: int) -> None:
    for number in range(grown.tree.state.n_nodes):
        node = grown.tree.nodes[number]
        if node.left != NONE and not node.partitioned:
            partition_rows(grown.row_set, grown.tree, shard, number)


@kernel
def list_leaves(team: Team, grown: Grown) -> None:
    """Fill `grown.leaves`, in the order of the nodes."""
    leaves, piece = grown.leaves, 0
    run_tasks(team, _partition_last_level, grown, leaves.n_shards)
    for number in range(grown.tree.state.n_nodes):
        node = grown.tree.nodes[number]
        node.partitioned = node.left != NONE
        for shard in range(leaves.n_shards if node.left == NONE else 0):
            extent = range_of(grown.row_set, shard, number)
            leaves.firsts[piece] = extent.start
            leaves.bounds[piece + 1] = leaves.bounds[piece] + (extent.stop - extent.start)
            piece += 1
    leaves.count[0] = piece // leaves.n_shards


class GatheredRows(Struct):
    raw: Float64s
    y: Float64s
    weights: Float64s


def new_gathered(rows: Derivatives) -> GatheredRows:
    raw, y = np.zeros((2, rows.stride + LANES))
    return GatheredRows(raw, y, np.zeros(len(raw) if len(rows.weights) else 0))


class LeafGather(Struct):
    rows: Derivatives
    leaves: Leaves
    raw: Float64s
    label: int
    """For classes, the one whose rows have a target of 1."""
    gathered: GatheredRows


@inline
def _gather(source: Any, rows: UInt32s, target: Float64s, first: int) -> None:
    for position in range(len(rows) if len(source) else 0):
        target[first + position] = source[rows[position]]


@kernel
def _gather_piece(job: LeafGather, rows: UInt32s, first: int) -> None:
    source, gathered = job.rows, job.gathered
    _gather(job.raw, rows, gathered.raw, first)
    _gather(source.targets, rows, gathered.y, first)
    _gather(source.weights, rows, gathered.weights, first)
    for position in range(len(rows) if len(source.labels) else 0):
        is_label = np.int64(source.labels[rows[position]] == job.label)
        # LLVM would choose between 0.0 and 1.0 by a branch.
        gathered.y[first + position] = reinterpret(-is_label & _BITS_OF_ONE, np.float64)


@kernel
def gather_shard(job: LeafGather, shard: int, thread: int) -> None:
    leaves, n_leaves = job.leaves, job.leaves.count[0]
    cursors, window = leaves.cursors[shard * n_leaves :], window_for(2 * n_leaves)
    for start in range(0, job.rows.n_rows, window):
        for leaf in range(n_leaves):
            piece = leaf * leaves.n_shards + shard
            place, done = leaves.bounds[piece], cursors[leaf] if start else 0
            rows = leaves.rows[leaves.firsts[piece] :][: leaves.bounds[piece + 1] - place]
            cursors[leaf] = first_at_least(rows, done, start + window)
            _gather_piece(job, rows[done : cursors[leaf]], place + done)

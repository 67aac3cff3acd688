"""Add a grown tree's leaf values to the raw predictions of a set of rows."""

from __future__ import annotations

import numpy as np

from hornbeam.core.tree import NONE, Tree
from hornbeam.jit import Float64s, Struct, UInt32s, inline, kernel, stack
from hornbeam.jit.simd import convert
from hornbeam.trees.histogram.partition import (
    RowSet,
    find_sides,
    gather_root,
    partition_rows,
    range_of,
    rows_of,
)
from hornbeam.trees.shards import BLOCK
from hornbeam.trees.sparse_search import first_at_least

_WINDOW = 32_768


class ScoredRows(Struct):
    row_set: RowSet
    tree: Tree
    grew_tree: bool
    """Whether the tree was grown on these rows, which are then already partitioned."""
    raw: Float64s
    stride: int


@inline
def window_for(n_nodes: int) -> int:
    """How many rows all leaves process at a time, so that these scattered rows stay in cache."""
    return max(_WINDOW, n_nodes * 32)


@inline
def _add_node(scored: ScoredRows, number: int, rows: UInt32s) -> None:
    tree, sides = scored.tree, stack(np.uint8, BLOCK)
    raw = scored.raw[tree.state.output * scored.stride :]
    left = convert(tree.nodes[number].left, np.int64)
    if left == NONE:
        value = tree.values[number]
        for position in range(len(rows)):
            raw[rows[position]] += value
        return
    values = tree.values[left:]
    for start in range(0, len(rows), BLOCK):
        block = rows[start : min(start + BLOCK, len(rows))]
        find_sides(scored.row_set, tree, number, False, rows[start:], sides[: len(block)])
        for position in range(len(block)):
            raw[block[position]] += values[1 - sides[position]]


@kernel
def add_leaves(scored: ScoredRows, shard: int, thread: int) -> None:
    row_set, tree = scored.row_set, scored.tree
    n_nodes, n_rows = tree.state.n_nodes, row_set.codes.n_rows
    if not scored.grew_tree:
        gather_root(row_set, tree.state.row_key, shard)
        for number in range(n_nodes):
            if tree.nodes[number].partitioned:
                partition_rows(row_set, tree, shard, number)
    window = window_for(n_nodes)
    for start in range(0, n_rows, window):
        for number in range(n_nodes):
            node = tree.nodes[number]
            if node.partitioned or (number > 0 and not tree.nodes[node.parent].partitioned):
                continue
            rows = rows_of(row_set, shard, number)
            if window < n_rows:
                extent = range_of(row_set, shard, number)
                first = convert(extent.cursor, np.int64) if start else 0
                extent.cursor = last = first_at_least(rows, first, start + window)
                rows = rows[first:last]
            _add_node(scored, number, rows)

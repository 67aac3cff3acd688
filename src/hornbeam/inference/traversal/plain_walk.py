"""The plain walk: blocks of rows go down a model's nodes. Every other engine must equal it."""

from __future__ import annotations

import numpy as np

from hornbeam.core.features import Sources, read_keys
from hornbeam.core.model import LEAF, ModelNodes
from hornbeam.core.routing import key_goes_left
from hornbeam.jit import Bytes, Float64s, Int32s, Int64s, Struct, kernel, stack

MAX_BLOCK = 256


class Trees(Struct):
    n_features: int
    """How many the trees use."""
    places: Int64s
    """Each feature's place: its position among those."""
    width: int
    nodes: ModelNodes
    values: Float64s
    sets: Bytes
    roots: Int64s
    first_values: Int64s
    outputs: Int64s


class InputRows(Struct):
    """Dense rows have `sources`; sparse ones have the rest."""

    sources: Sources
    bounds: Int64s
    features: Int64s
    keys: Int64s
    absent_keys: Int64s


class Walk(Struct):
    trees: Trees
    rows: InputRows
    first_tree: int
    n_trees: int
    first_row: int
    stop_row: int
    block: int
    keys: Int64s
    """Threads × features × the rows of a block."""
    n_outputs: int
    raw: Float64s
    """Rows × outputs, added to. Empty if not wanted, as is the next."""
    leaves: Int32s
    """Rows × trees."""


@kernel
def read_sparse(rows: InputRows, start: int, count: int, keys: Int64s, by_feature: int) -> None:
    for feature in range(len(rows.absent_keys)):
        for row in range(count):
            keys[feature * by_feature + row] = rows.absent_keys[feature]
    for row in range(count if len(rows.bounds) else 0):
        for entry in range(rows.bounds[start + row], rows.bounds[start + row + 1]):
            keys[rows.features[entry] * by_feature + row] = rows.keys[entry]


@kernel
def read_block(rows: InputRows, start: int, count: int, keys: Int64s) -> None:
    for first in range(0, count, MAX_BLOCK):
        numbers = stack(np.int64, MAX_BLOCK)[: min(MAX_BLOCK, count - first)]
        for row in range(len(numbers)):
            numbers[row] = start + first + row
        for feature in range(len(rows.sources)):
            read_keys(rows.sources[feature], numbers, keys[feature * count + first :])
    read_sparse(rows, start, count, keys, count)


@kernel
def walk_block(walk: Walk, block: int, thread: int) -> None:
    trees, start = walk.trees, walk.first_row + block * walk.block
    count = min(walk.block, walk.stop_row - start)
    keys = walk.keys[thread * walk.block * trees.n_features :]
    read_block(walk.rows, start, count, keys)
    current, moving = stack(np.int32, MAX_BLOCK), stack(np.int32, MAX_BLOCK)
    for tree in range(walk.first_tree, walk.first_tree + walk.n_trees):
        nodes = trees.nodes[trees.roots[tree] :]
        values = trees.values[trees.first_values[tree] * trees.width :]
        for row in range(count):
            current[row], moving[row] = 0, row
        n_moving = count if nodes[0].feature != LEAF else 0
        # All rows take a step before any takes the next, so that their loads overlap.
        while n_moving:
            n_moved, n_moving = n_moving, 0
            for position in range(n_moved):
                row = moving[position]
                node = nodes[current[row]]
                key = keys[trees.places[node.feature] * count + row]
                child = node.left + 1 - key_goes_left(key, node, trees.sets)
                current[row], moving[n_moving] = child, row
                n_moving += nodes[child].feature != LEAF
        if len(walk.raw):
            raw = walk.raw[start * walk.n_outputs + trees.outputs[tree] :]
            for row in range(count):
                for output in range(trees.width):
                    value = values[nodes[current[row]].left * trees.width + output]
                    raw[row * walk.n_outputs + output] += value
        for row in range(count if len(walk.leaves) else 0):
            walk.leaves[(start + row) * walk.n_trees + tree - walk.first_tree] = current[row]


@kernel
def mark_used(nodes: ModelNodes, is_used: Bytes) -> None:
    """`is_used` has a first entry for leaves, and then one for each feature."""
    for number in range(len(nodes)):
        is_used[nodes[number].feature - LEAF] = True

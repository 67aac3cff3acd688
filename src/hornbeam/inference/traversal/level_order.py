"""Shallow trees laid out so that one row walks down many at once, with no branch to mispredict.

A *group* of consecutive trees is stored level by level. A leaf leads to itself, so every tree takes
as many steps as the deepest. A node tests one of its feature's three *operands*: the key as an
unsigned number with missing values lowest, the same with them highest, and for a feature of few
categories the bit of its code.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.routing import key_goes_left
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.compact_nodes import (
    CompactTrees,
    add_reached,
    add_trees_of_row,
    finish_walks,
    start_at_root,
)
from hornbeam.inference.traversal.row import MAX_ROW_FEATURES
from hornbeam.jit import (
    Array,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    aligned_empty,
    copy,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.simd import where

GROUP_TREES, OPERANDS = 128, 3
_MAX_DEPTH, _MAX_OPERANDS = 12, 1 + OPERANDS * MAX_ROW_FEATURES
_ORDERED, _FEW_CATEGORIES, _MANY_CATEGORIES = range(3)
LEVEL_NODE = record(
    threshold=np.int64,  # For few categories, the bits of those that go right; for many, the node.
    left=np.uint32,  # From the group's start. The right child follows.
    operand=np.uint16,  # A leaf uses operand 0, which is 0. Its threshold is its row of values.
    form=np.uint16,
)


class LevelOrder(Struct):
    compact: CompactTrees
    n_codes: Int64s
    """For each used feature; 0 if it is ordered."""
    nodes: Annotated[Array, LEVEL_NODE]
    """A group starts where its first tree does among the model's nodes."""
    depths: Int64s
    n_outputs: int


def make_level_order(compact: CompactTrees, n_codes: Array, n_outputs: int) -> LevelOrder:
    """It has no nodes if the trees are so uneven or deep that most steps would be idle."""
    roots, n_nodes = compact.trees.roots, len(compact.trees.nodes)
    depths = np.zeros(-(-len(compact.starts) // GROUP_TREES), np.int64)
    if np.diff(roots).max(initial=0) < 2 << _MAX_DEPTH:
        level_order = LevelOrder(
            compact, n_codes, aligned_empty(n_nodes, LEVEL_NODE), depths, n_outputs
        )
        _write_groups(level_order)
        if depths.sum() <= _MAX_DEPTH * len(depths):
            return level_order
    return LevelOrder(compact, n_codes, np.empty(0, LEVEL_NODE), depths, n_outputs)


@kernel
def _write_groups(level_order: LevelOrder) -> None:
    compact, trees = level_order.compact, level_order.compact.trees
    for group in range(len(level_order.depths)):
        first = group * GROUP_TREES
        nodes = level_order.nodes[trees.roots[first] :]
        count = min(GROUP_TREES, len(trees.outputs) - first)
        for tree in range(count):
            nodes[tree].threshold = compact.starts[first + tree]  # A reference, for now.
        number, level_end, depth = 0, count, 0
        while number < count:
            if number == level_end:
                level_end, depth = count, depth + 1
            node, ref = nodes[number], nodes[number].threshold
            node.threshold, node.left, node.operand, node.form = ~ref, number, 0, _ORDERED
            number += 1
            if ref < 0:
                continue
            split = compact.splits[ref]
            node.threshold, node.left = split.threshold ^ MISSING, count
            node.operand = 1 + OPERANDS * split.place + split.shift
            nodes[count].threshold, nodes[count + 1].threshold = split.left, split.right
            count += 2
            if level_order.n_codes[split.place] > 64:
                node.threshold, node.form = split.threshold, _MANY_CATEGORIES
            elif split.is_category:
                node.threshold, node.form, node.operand = 0, _FEW_CATEGORIES, node.operand + 2
                for code in range(level_order.n_codes[split.place]):
                    key = where(code == 0, MISSING, code - 1)
                    model_node = trees.nodes[split.threshold]
                    node.threshold |= (1 - key_goes_left(key, model_node, trees.sets)) << code
        level_order.depths[group] = depth


@inline
def _write_operands(keys: Int64s, operands: Int64s) -> None:
    operands[0] = 0
    for place in range(len(keys)):
        three, key = operands[1 + OPERANDS * place :], keys[place]
        three[0] = key ^ MISSING
        three[1] = (key ^ MISSING) - 1
        three[2] = 1 << (max(key, -1) + 1 & 63)


@inline
def _descend(
    level_order: LevelOrder, nodes: Any, operands: Int64s, current: Int32s, has_sets: bool
) -> None:
    trees = level_order.compact.trees
    for tree in range(len(current)):
        node = nodes[current[tree]]
        operand = operands[node.operand]
        goes_right = bool(np.uint64(operand) > np.uint64(node.threshold))
        if has_sets:
            goes_right = where(node.form == _ORDERED, goes_right, operand & node.threshold != 0)
            if node.form == _MANY_CATEGORIES:
                model_node = trees.nodes[node.threshold]
                goes_right = not key_goes_left(operand ^ MISSING, model_node, trees.sets)
        current[tree] = node.left + goes_right


@kernel
def _descend_group(level_order: LevelOrder, first: int, operands: Int64s, refs: Int32s) -> None:
    """Write references to the leaves that a row reaches in the group from tree `first`."""
    nodes = level_order.nodes[level_order.compact.trees.roots[first] :]
    for tree in range(len(refs)):
        refs[tree] = tree
    for _ in range(level_order.depths[first // GROUP_TREES]):
        if level_order.compact.has_categories:
            _descend(level_order, nodes, operands, refs, True)
        else:
            _descend(level_order, nodes, operands, refs, False)
    for tree in range(len(refs)):
        refs[tree] = ~nodes[refs[tree]].threshold


@inline
def _add_each_tree(level_order: LevelOrder, keys: Int64s, raw: Float64s) -> None:
    """One row goes down many trees at once."""
    compact, operands = level_order.compact, stack(np.int64, _MAX_OPERANDS)
    trees, n_trees, refs = compact.trees, len(compact.starts), stack(np.int32, GROUP_TREES)
    _write_operands(keys[: trees.n_features], operands)
    for first in range(0, n_trees, GROUP_TREES):
        count = min(GROUP_TREES, n_trees - first)
        if len(level_order.nodes):
            _descend_group(level_order, first, operands, refs[:count])
        else:
            copy(compact.starts[first : first + count], refs)
            finish_walks(compact, refs[:count], keys, 1, 0)
        add_trees_of_row(trees, first, refs[:count], raw[: level_order.n_outputs])


@kernel
def walk_rows(
    level_order: LevelOrder, keys: Int64s, n_places: int, n_rows: int, sums: Float64s
) -> None:
    """Add each row's leaves to its sums. `keys` is rows × places, for up to a block of rows."""
    compact, n_outputs = level_order.compact, level_order.n_outputs
    if n_rows <= len(compact.starts):
        for row in range(n_rows):
            _add_each_tree(level_order, keys[row * n_places :], sums[row * n_outputs :])
        return
    refs = stack(np.int32, BLOCK)[:n_rows]
    for tree in range(len(compact.starts)):
        start_at_root(compact, tree, refs)
        finish_walks(compact, refs, keys, 1, n_places)
        add_reached(compact, tree, refs, n_outputs, sums)

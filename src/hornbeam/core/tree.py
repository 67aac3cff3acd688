"""A tree while it grows. Cuts are bin codes, and gradient sums are fixed-point integers."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.jit import Array, Bytes, Float64s, Struct, inline, kernel, record

NONE = -1
ALL_CODES = 2**16
"""The cut that separates missing values from all others."""

NODE = record(
    gradient=np.int64,
    hessian=np.int64,
    count=np.int64,  # Kept only under a limit on rows in a leaf.
    low=np.float64,  # Bounds on the value, from monotone constraints.
    high=np.float64,
    key=np.int64,  # For random draws; it depends only on the path from the root.
    parent=np.int32,
    left=np.int32,  # The right child follows the left. A leaf has NONE.
    depth=np.int32,
    slot=np.int32,  # Where its histogram is.
    may_split=np.uint8,
    partitioned=np.uint8,  # Whether its rows were moved to its children.
)
SPLIT = record(
    score=np.float64,  # Ranks one node's splits.
    gain=np.float64,
    left_gradient=np.int64,
    left_hessian=np.int64,
    left_count=np.int64,
    set_start=np.int64,  # NONE unless the feature is a category.
    feature=np.int32,
    cut=np.int32,
    missing_left=np.int64,
)
SCALE = record(
    gradient=np.float64,  # The fixed-point value of a gradient of 1.
    hessian=np.float64,
    is_wide=np.int64,
    n_channels=np.int64,
    l1=np.float64,  # This and the rest are in fixed-point units.
    l2=np.float64,
    min_hessian=np.int64,
    min_count=np.int64,
    min_gain=np.float64,
    noise=np.float64,  # What a cut gains, on average, by chance.
    row_hessian=np.float64,  # About the average row's.
)
STATE = record(
    output=np.int64,
    row_key=np.int64,
    n_nodes=np.int64,
    n_set_bytes=np.int64,
)
Node: TypeAlias = Annotated[Any, NODE]
Split: TypeAlias = Annotated[Any, SPLIT]
Scale: TypeAlias = Annotated[Any, SCALE]


class Tree(Struct):
    state: Annotated[Any, STATE]
    scale: Scale
    nodes: Annotated[Array, NODE]
    splits: Annotated[Array, SPLIT]
    values: Float64s
    sets: Bytes


def empty_tree(max_nodes: int, set_size: int) -> Tree:
    return Tree(
        state=np.zeros(1, STATE),
        scale=np.zeros(1, SCALE),
        nodes=np.empty(max_nodes, NODE),
        splits=np.empty(max_nodes, SPLIT),
        values=np.empty(max_nodes),
        sets=np.empty(max_nodes * set_size, np.uint8),
    )


@inline
def beats(score: float, feature: int, best: Split) -> bool:
    """Ties go to the lowest feature, so that where features lie in memory does not matter."""
    return bool(score > best.score or (score == best.score and feature < best.feature))


@kernel
def bound_children(tree: Tree, number: int, signs: Float64s, middle: float) -> None:
    """Pass a node's bounds down. Under a monotone constraint, `middle` divides the sides."""
    node, sign = tree.nodes[number], signs[tree.splits[number].feature]
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.low, left.high, right.low, right.high = node.low, node.high, node.low, node.high
    if sign > 0:
        left.high = right.low = middle
    elif sign < 0:
        left.low = right.high = middle

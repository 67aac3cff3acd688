"""Set each leaf to the value that most lowers the loss of its rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums
from hornbeam.core.tree import NONE, Tree, bound_children
from hornbeam.jit import Array, Float64s, kernel

_MOST_STEPS = 100
_TOLERANCE = 2e-6
"""Of the sum of a leaf's gradients' sizes. They are float32."""


class Line(NamedTuple):
    """The loss as one output's raw predictions move."""

    derivatives: Callable[[Array], tuple[Array, Array]]
    """From each row's step to its gradient and Hessian."""
    stride: float
    """The longest first step: Newton's can be wild where the loss is flat."""
    limit: float
    """The largest value. A leaf of one class has no finite best."""
    output: int = 0


def search_leaves(
    line: Line, leaves: Array, weights: Array | float, start: Array, l1: float = 0, l2: float = 0
) -> Array:
    """Newton's method, held inside a bracket. `leaves` has each row's position in `start`."""
    values, stride = start.copy(), line.stride
    low, high = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for _ in range(_MOST_STEPS):
        gradients, hessians = (part * weights for part in line.derivatives(values[leaves]))
        terms = gradients, hessians, abs(gradients)
        gradient, hessian, size = sums.by_group(terms, leaves, len(values))
        pull = hessian * values - gradient
        # How far the slope is from 0 once the penalties have had their say.
        excess = pull - np.clip(pull, -l1, l1) - (hessian + l2) * values
        moving = (abs(excess) > _TOLERANCE * size) & (values * np.sign(excess) < line.limit)
        moving &= high - low > _TOLERANCE * abs(values)
        if not moving.any():
            break
        low, high = np.where(excess > 0, values, low), np.where(excess < 0, values, high)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            proposed = values + np.clip(excess / (hessian + l2), -stride, stride)
            proposed = np.where((low < proposed) & (proposed < high), proposed, (low + high) / 2)
        moving &= np.isfinite(proposed)
        values = np.where(moving, np.clip(proposed, -line.limit, line.limit), values)
        stride = stride * 2
    return values


@kernel
def restore_monotony(tree: Tree, signs: Float64s) -> None:
    """Clip searched leaves so that, at each constrained split, one side stays below the other."""
    nodes, values = tree.nodes, tree.values
    for number in range(tree.state.n_nodes - 1, -1, -1):
        left = nodes[number].left
        if left != NONE:
            share = nodes[left].hessian / nodes[number].hessian
            values[number] = share * values[left] + (1 - share) * values[left + 1]
    nodes[0].low, nodes[0].high = -np.inf, np.inf
    for number in range(tree.state.n_nodes):
        node = nodes[number]
        values[number] = min(max(values[number], node.low), node.high)
        if node.left != NONE:
            middle = (values[node.left] + values[node.left + 1]) / 2
            bound_children(tree, number, signs, min(max(middle, node.low), node.high))

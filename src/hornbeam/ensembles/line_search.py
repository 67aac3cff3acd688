"""Set each leaf to the value that most lowers the loss of its rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.slopes import Slopes
from hornbeam.core.tree import NONE, Tree, bound_children
from hornbeam.jit import Array, Float64s, kernel
from hornbeam.jit.simd import where

_MOST_STEPS = 100
_TOLERANCE = 2e-6
"""Of the sum of a leaf's gradients' sizes. They are float32."""


class Line(NamedTuple):
    """The loss as one output's raw predictions move."""

    slopes: Callable[[Array, int], Slopes]
    """Given each row's leaf, and the number of leaves."""
    stride: float
    """The longest first step: Newton's can be wild where the loss is flat."""
    limit: float
    """The largest value. A leaf of one class has no finite best."""
    output: int = 0


def search_leaves(line: Line, leaves: Array, start: Array, l1: float = 0, l2: float = 0) -> Array:
    """Newton's method, held inside a bracket. `leaves` has each row's position in `start`."""
    values, measure = start.copy(), line.slopes(leaves, len(start))
    brackets = np.repeat([-np.inf, np.inf], len(values))
    for step in range(_MOST_STEPS):
        if not _step(
            values, measure(values), brackets, line.stride * 2.0**step, line.limit, l1, l2
        ):
            break
    return values


@kernel
def _step(
    values: Float64s,
    slopes: Float64s,
    brackets: Float64s,
    stride: float,
    limit: float,
    l1: float,
    l2: float,
) -> bool:
    """Whether any leaf had further to go."""
    n_leaves, any_moves = len(values), False
    lows, highs = brackets, brackets[n_leaves:]
    for leaf in range(n_leaves):
        value, hessian, size = values[leaf], slopes[n_leaves + leaf], slopes[2 * n_leaves + leaf]
        pull = hessian * value - slopes[leaf]
        # How far the slope is from 0 once the penalties have had their say.
        excess = pull - min(max(pull, -l1), l1) - (hessian + l2) * value
        moves = (abs(excess) > _TOLERANCE * size) & (where(excess > 0, value, -value) < limit)
        if moves & (highs[leaf] - lows[leaf] > _TOLERANCE * abs(value)):
            low = lows[leaf] = where(excess > 0, value, lows[leaf])
            high = highs[leaf] = where(excess < 0, value, highs[leaf])
            proposed = value + min(max(excess / (hessian + l2), -stride), stride)
            proposed = where((low < proposed) & (proposed < high), proposed, (low + high) / 2)
            values[leaf] = where(abs(proposed) < np.inf, min(max(proposed, -limit), limit), value)
            any_moves = True
    return any_moves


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

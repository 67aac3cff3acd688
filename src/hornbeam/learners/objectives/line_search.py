"""Set each leaf to the value that most lowers the loss of its rows.

It is Newton's method, held inside a bracket. A leaf that has converged is not measured again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.tree import NONE, Tree, bound_children
from hornbeam.core.workers import add_across
from hornbeam.jit import Array, Float64s, Int64s, Struct, Task, call, inline, kernel, record, stack
from hornbeam.jit.simd import where
from hornbeam.jit.team import Team, run_tasks
from hornbeam.learners.objectives.leaf_rows import LeafGather, gather_shard
from hornbeam.trees.histogram.slopes import MOST_FIXED_POINT, MOVE

_MOST_STEPS = 200
_TOLERANCE = 2e-5
"""A fraction of a leaf's sum of |gradients|. Within it, one last step is taken unmeasured."""
_LONGEST_UNMEASURED = 0.01
"""The longest such step, as a fraction of the leaf's value."""
_FIXED_POINT_HESSIAN = 2.0**40

SEARCH_STATE = record(
    value=np.float64,
    low=np.float64,
    high=np.float64,
    size=np.float64,  # The sum of its |gradients| at the start.
    scale=np.float64,  # Fixed-point steps in one unit of gradient.
    last_value=np.float64,
    last_gradient=np.float64,
    last_hessian=np.float64,
    is_moving=np.int64,
)
_SearchState: TypeAlias = Annotated[Any, SEARCH_STATE]


class SearchSettings(Struct):
    """The penalties and limits of all of a fit's line searches, and each leaf's state."""

    l1: float
    l2: float
    limit: float
    """The largest value. A leaf of one class has no finite best."""
    damping: float
    states: Annotated[Array, SEARCH_STATE]


@inline
def _curvature(state: _SearchState, gradient: float, hessian: float) -> Any:
    """Corrected by how the last step changed the gradient, as a loss may only bound its Hessian."""
    seen = max((gradient - state.last_gradient) / (state.value - state.last_value), 0.0)
    both = hessian + state.last_hessian
    return seen * (2 * hessian / both if both > 0 else 1.0)


@kernel
def _step(
    settings: SearchSettings,
    state: _SearchState,
    step: int,
    stride: float,
    gradient: float,
    hessian: float,
) -> None:
    """`stride` is the longest first step: Newton's can be wild where the loss is flat."""
    value, l1, descent = state.value, settings.l1, -gradient - settings.l2 * state.value
    excess = descent - (min(max(descent, -l1), l1) if value == 0 else where(value > 0, l1, -l1))
    curvature = hessian if value == state.last_value else _curvature(state, gradient, hessian)
    state.last_value, state.last_gradient, state.last_hessian = value, gradient, hessian
    longest = stride * 2.0**step
    change = min(max(excess / (curvature + settings.l2), -longest), longest) if excess else 0.0
    # The first sums are rough, so they neither end the search nor bound it.
    if step:
        state.low = where(excess > 0, value, state.low)
        state.high = where(excess < 0, value, state.high)
        state.is_moving = (
            abs(excess) > _TOLERANCE * state.size
            and where(excess > 0, value, -value) < settings.limit
            and state.high - state.low > _TOLERANCE * min(abs(value), stride)
        )
    proposed = where((l1 > 0) & (value * (value + change) < 0), 0.0, value + change)
    is_inside = (state.low < proposed) & (proposed < state.high)
    if state.is_moving:
        proposed = proposed if is_inside else (state.low + state.high) / 2
        state.is_moving = (state.low < proposed) & (proposed < state.high)
    elif not (is_inside and abs(change) <= _LONGEST_UNMEASURED * abs(value)):
        return
    if abs(proposed) < np.inf:
        state.value = min(max(proposed, -settings.limit), settings.limit)


@kernel
def _start(settings: SearchSettings, n_leaves: int, scale: float) -> None:
    for leaf in range(n_leaves):
        state = settings.states[leaf]
        state.value = state.last_value = 0.0
        state.low, state.high, state.scale, state.is_moving = -np.inf, np.inf, scale, True


class Line(Struct):
    """The loss as one output's raw predictions move."""

    gather: LeafGather
    output: int
    add_slopes: Task
    settings: SearchSettings
    total_weight: float
    sums: Int64s
    """Three for each leaf, shard after shard."""


@inline
def _hessian_scale(line: Line) -> Any:
    most = line.total_weight + line.gather.rows.totals[line.output].gradient
    return _FIXED_POINT_HESSIAN / most


@kernel
def _measure_shard(line: Line, shard: int, thread: int) -> None:
    rows, leaves, gathered = line.gather.rows, line.gather.leaves, line.gather.gathered
    move, n_leaves = stack(MOVE, 1)[0], leaves.count[0]
    move.unit, move.log_unit = rows.shape.unit, rows.shape.log_unit
    move.parameter, move.hessian_scale = rows.parameters[line.output], _hessian_scale(line)
    for leaf in range(n_leaves):
        state, piece = line.settings.states[leaf], leaf * leaves.n_shards + shard
        if state.is_moving:
            move.value, move.gradient_scale = state.value, state.scale
            first, stop = leaves.bounds[piece], leaves.bounds[piece + 1]
            raw, y = gathered.raw[first:], gathered.y[first:]
            weights = gathered.weights[min(first, len(gathered.weights)) :]
            sums = line.sums[3 * (shard * n_leaves + leaf) :]
            call(line.add_slopes, (move, stop - first, raw, y, weights, sums))


@inline
def _add_up_shards(line: Line, n_leaves: int) -> None:
    sums = line.sums
    for leaf in range(n_leaves):
        for at in range(3 * leaf, 3 * leaf + 3):
            total = 0
            for shard in range(line.gather.leaves.n_shards * line.settings.states[leaf].is_moving):
                total += sums[3 * shard * n_leaves + at]
            sums[at] = total
    add_across(line.gather.rows.workers, sums[: 3 * n_leaves])


@kernel
def search_line(team: Team, line: Line, stride: float, gradient_unit: float) -> None:
    """Give the leaves their values. The rows' totals must be those of the line's start."""
    rows, leaves, settings = line.gather.rows, line.gather.leaves, line.settings
    n_leaves, half_range = leaves.count[0], MOST_FIXED_POINT / 2.0
    run_tasks(team, gather_shard, line.gather, leaves.n_shards)
    _start(settings, n_leaves, half_range / max(rows.totals[line.output].gradient, 1e-200))
    step, any_moves = 0, True
    while any_moves and step < _MOST_STEPS and not rows.stop[0]:
        run_tasks(team, _measure_shard, line, leaves.n_shards)
        _add_up_shards(line, n_leaves)
        any_moves = False
        for leaf in range(n_leaves):
            state, sums = settings.states[leaf], line.sums[3 * leaf :]
            if state.is_moving:
                clipped = min(max(sums[0], -MOST_FIXED_POINT), MOST_FIXED_POINT)
                gradient = clipped / state.scale * gradient_unit
                if step == 0:  # Give the leaf a scale of its own. Each row may have lost a step.
                    state.size = sums[2] / state.scale * gradient_unit
                    state.scale *= half_range / (sums[2] + rows.n_all_rows)
                hessian = min(sums[1], MOST_FIXED_POINT) / _hessian_scale(line)
                _step(settings, state, step, stride, gradient, hessian)
                any_moves |= state.is_moving != 0
                leaves.values[leaf] = state.value * settings.damping
        step += 1


@kernel
def _step_all(settings: SearchSettings, step: int, stride: float, slopes: Float64s) -> None:
    n_leaves = len(slopes) // 3
    for leaf in range(n_leaves):
        state = settings.states[leaf]
        state.size = state.size if step else slopes[2 * n_leaves + leaf]
        if state.is_moving:
            _step(settings, state, step, stride, slopes[leaf], slopes[n_leaves + leaf])


def search_function(
    measure: Callable[[Array], Array], settings: SearchSettings, n_leaves: int, stride: float
) -> Array:
    """`measure` takes the values, and gives rows of sums: gradients, Hessians and |gradients|."""
    states = settings.states[:n_leaves]
    _start(settings, n_leaves, 1.0)
    for step in range(_MOST_STEPS):
        _step_all(settings, step, stride, measure(states["value"]))
        if not states["is_moving"].any():
            break
    return np.asarray(states["value"] * settings.damping)


@kernel
def take_values(tree: Tree, values: Float64s, rate: float) -> None:
    """Give the tree's leaves these values, which are in the order of the nodes."""
    leaf = 0
    for number in range(tree.state.n_nodes):
        if tree.nodes[number].left == NONE:
            tree.values[number], leaf = values[leaf] * rate, leaf + 1


@kernel
def restore_monotonicity(tree: Tree, signs: Float64s) -> None:
    """Clip searched leaves so that, at each constrained split, one side stays below the other."""
    nodes, values = tree.nodes, tree.values
    for number in range(tree.state.n_nodes - 1, -1, -1):
        left = nodes[number].left
        if left != NONE:
            fraction = nodes[left].hessian / nodes[number].hessian
            values[number] = fraction * values[left] + (1 - fraction) * values[left + 1]
    nodes[0].low, nodes[0].high = -np.inf, np.inf
    for number in range(tree.state.n_nodes):
        node = nodes[number]
        values[number] = min(max(values[number], node.low), node.high)
        if node.left != NONE:
            middle = (values[node.left] + values[node.left + 1]) / 2
            bound_children(tree, number, signs, min(max(middle, node.low), node.high))

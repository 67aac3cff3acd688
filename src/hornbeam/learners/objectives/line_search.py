"""Set each leaf to the value that most lowers the loss of its rows.

It is Newton's method, held inside a bracket. A leaf that has arrived is not measured again.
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
from hornbeam.learners.objectives.leaf_rows import Placing, place_shard
from hornbeam.trees.histogram.slopes import MOST_FIXED_POINT, MOVE

_MOST_STEPS = 200
_TOLERANCE = 2e-5
"""Of the sum of a leaf's gradients' sizes. Within it, one more step is taken without measuring."""
_LONGEST_UNMEASURED = 0.01
"""Of the value."""
_HESSIAN_QUANTA = 2.0**40

_SEEKER = record(
    value=np.float64,
    low=np.float64,
    high=np.float64,
    size=np.float64,  # Of its gradients, before it moved.
    scale=np.float64,  # Quanta in one unit of gradient.
    last_value=np.float64,
    last_gradient=np.float64,
    last_hessian=np.float64,
    is_moving=np.int64,
)
_Seeker: TypeAlias = Annotated[Any, _SEEKER]


class Terms(Struct):
    """What all of a fit's searches keep to."""

    l1: float
    l2: float
    limit: float
    """The largest value. A leaf of one class has no finite best."""
    damping: float
    seekers: Annotated[Array, _SEEKER]


def new_terms(l1: float, l2: float, limit: float, damping: float, most_leaves: int) -> Terms:
    return Terms(l1, l2, limit, damping, np.empty(most_leaves, _SEEKER))


@inline
def _curvature(own: _Seeker, gradient: float, hessian: float) -> Any:
    """Corrected by how the last step changed the gradient, as a loss may only bound its Hessian."""
    seen = max((gradient - own.last_gradient) / (own.value - own.last_value), 0.0)
    both = hessian + own.last_hessian
    return seen * (2 * hessian / both if both > 0 else 1.0)


@kernel
def _step(
    terms: Terms, own: _Seeker, step: int, stride: float, gradient: float, hessian: float
) -> None:
    """`stride` is the longest first step: Newton's can be wild where the loss is flat."""
    value, l1, pull = own.value, terms.l1, -gradient - terms.l2 * own.value
    excess = pull - (min(max(pull, -l1), l1) if value == 0 else where(value > 0, l1, -l1))
    curvature = hessian if value == own.last_value else _curvature(own, gradient, hessian)
    own.last_value, own.last_gradient, own.last_hessian = value, gradient, hessian
    longest = stride * 2.0**step
    change = min(max(excess / (curvature + terms.l2), -longest), longest) if excess else 0.0
    # The first sums are rough, so they neither end the search nor bound it.
    if step:
        own.low, own.high = where(excess > 0, value, own.low), where(excess < 0, value, own.high)
        own.is_moving = (
            abs(excess) > _TOLERANCE * own.size
            and where(excess > 0, value, -value) < terms.limit
            and own.high - own.low > _TOLERANCE * min(abs(value), stride)
        )
    proposed = where((l1 > 0) & (value * (value + change) < 0), 0.0, value + change)
    is_inside = (own.low < proposed) & (proposed < own.high)
    if own.is_moving:
        proposed = proposed if is_inside else (own.low + own.high) / 2
        own.is_moving = (own.low < proposed) & (proposed < own.high)
    elif not (is_inside and abs(change) <= _LONGEST_UNMEASURED * abs(value)):
        return
    if abs(proposed) < np.inf:
        own.value = min(max(proposed, -terms.limit), terms.limit)


@kernel
def _start(terms: Terms, n_leaves: int, scale: float) -> None:
    for leaf in range(n_leaves):
        own = terms.seekers[leaf]
        own.value = own.last_value = 0.0
        own.low, own.high, own.scale, own.is_moving = -np.inf, np.inf, scale, True


class Line(Struct):
    """The loss as one output's raw predictions move."""

    placing: Placing
    output: int
    add_slopes: Task
    terms: Terms
    total_weight: float
    sums: Int64s
    """Three for each leaf, shard after shard."""


@inline
def _hessian_scale(line: Line) -> Any:
    return _HESSIAN_QUANTA / (line.total_weight + line.placing.rows.totals[line.output].gradient)


@kernel
def _measure_shard(line: Line, shard: int, member: int) -> None:
    rows, leaves, placed = line.placing.rows, line.placing.leaves, line.placing.placed
    move, n_leaves = stack(MOVE, 1)[0], leaves.count[0]
    move.unit, move.log_unit = rows.shape.unit, rows.shape.log_unit
    move.parameter, move.hessian_scale = rows.parameters[line.output], _hessian_scale(line)
    for leaf in range(n_leaves):
        own, piece = line.terms.seekers[leaf], leaf * leaves.n_shards + shard
        if own.is_moving:
            move.value, move.gradient_scale = own.value, own.scale
            first, stop = leaves.bounds[piece], leaves.bounds[piece + 1]
            raw, y = placed.raw[first:], placed.y[first:]
            weights = placed.weights[min(first, len(placed.weights)) :]
            sums = line.sums[3 * (shard * n_leaves + leaf) :]
            call(line.add_slopes, (move, stop - first, raw, y, weights, sums))


@inline
def _add_up_shards(line: Line, n_leaves: int) -> None:
    sums = line.sums
    for leaf in range(n_leaves):
        for at in range(3 * leaf, 3 * leaf + 3):
            total = 0
            for shard in range(line.placing.leaves.n_shards * line.terms.seekers[leaf].is_moving):
                total += sums[3 * shard * n_leaves + at]
            sums[at] = total
    add_across(line.placing.rows.workers, sums[: 3 * n_leaves])


@kernel
def search_line(team: Team, line: Line, stride: float, gradient_unit: float) -> None:
    """Give the leaves their values. The rows' totals must be those of the line's start."""
    rows, leaves, terms = line.placing.rows, line.placing.leaves, line.terms
    n_leaves, quanta = leaves.count[0], MOST_FIXED_POINT / 2.0
    run_tasks(team, place_shard, line.placing, leaves.n_shards)
    _start(terms, n_leaves, quanta / max(rows.totals[line.output].gradient, 1e-200))
    step, any_moves = 0, True
    while any_moves and step < _MOST_STEPS and not rows.stop[0]:
        run_tasks(team, _measure_shard, line, leaves.n_shards)
        _add_up_shards(line, n_leaves)
        any_moves = False
        for leaf in range(n_leaves):
            own, sums = terms.seekers[leaf], line.sums[3 * leaf :]
            if own.is_moving:
                gradient = (
                    min(max(sums[0], -MOST_FIXED_POINT), MOST_FIXED_POINT)
                    / own.scale
                    * gradient_unit
                )
                if step == 0:  # From here on its quanta are its own. Each row may have lost one.
                    own.size = sums[2] / own.scale * gradient_unit
                    own.scale *= quanta / (sums[2] + rows.n_all_rows)
                hessian = min(sums[1], MOST_FIXED_POINT) / _hessian_scale(line)
                _step(terms, own, step, stride, gradient, hessian)
                any_moves |= own.is_moving != 0
                leaves.values[leaf] = own.value * terms.damping
        step += 1


@kernel
def _step_all(terms: Terms, step: int, stride: float, slopes: Float64s) -> None:
    n_leaves = len(slopes) // 3
    for leaf in range(n_leaves):
        own = terms.seekers[leaf]
        own.size = own.size if step else slopes[2 * n_leaves + leaf]
        if own.is_moving:
            _step(terms, own, step, stride, slopes[leaf], slopes[n_leaves + leaf])


def search_function(
    measure: Callable[[Array], Array], terms: Terms, n_leaves: int, stride: float
) -> Array:
    """`measure` takes the values, and gives rows of sums: gradients, Hessians and |gradients|."""
    seekers = terms.seekers[:n_leaves]
    _start(terms, n_leaves, 1.0)
    for step in range(_MOST_STEPS):
        _step_all(terms, step, stride, measure(seekers["value"]))
        if not seekers["is_moving"].any():
            break
    return np.asarray(seekers["value"] * terms.damping)


@kernel
def take_values(tree: Tree, values: Float64s, rate: float) -> None:
    """From the leaves, in the order of the nodes."""
    leaf = 0
    for number in range(tree.state.n_nodes):
        if tree.nodes[number].left == NONE:
            tree.values[number], leaf = values[leaf] * rate, leaf + 1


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

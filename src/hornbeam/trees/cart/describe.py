"""Bring a node into focus: its value, its impurity and its planes.

Whole weights are used as they are, so a weight of 2 gives the sums of a repeated row. Other
weights, and all targets, are made whole afresh in each node, so that precision follows its rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.jit import Float64s, Int64s, call, clear, inline, kernel, variant
from hornbeam.jit.simd import (
    count_true,
    lane_numbers,
    lane_sum,
    load,
    nearest_whole,
    reinterpret,
    splat,
    where,
)
from hornbeam.trees.cart.entries import rows_in_focus
from hornbeam.trees.cart.pooling import (
    first_known,
    highest_size,
    pooled,
    sum_so_far,
    whole_sum,
)
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    FRACTIONAL,
    SMALL,
    VALUES,
    WEIGHTS,
    WIDE,
    Bench,
    Focus,
)
from hornbeam.trees.cart.ranks import rank_codes

_ROOM = 2.0**49


@inline
def _scale_for(total: float) -> float:
    """The largest power of two that keeps `total` within the room."""
    return reinterpret(reinterpret(_ROOM / total, np.int64) & -(1 << 52), np.float64)


@inline
def _add_plane(
    focus: Focus, first_code: int, first_value: int, size: int, total: int, role: int
) -> None:
    plane = focus.planes[focus.node.n_channels]
    plane.first_code, plane.first_value, plane.size = first_code, first_value, size
    plane.total, plane.role = total, role
    focus.node.n_channels += 1


@inline
def _weigh(focus: Focus, is_shared: bool) -> Int64s:
    """Start the planes, and return the rows' weights as whole numbers."""
    rows, node, weights, total, scale = rows_in_focus(focus), focus.node, focus.weights, 0, 1.0
    own = focus.values[: len(rows)]
    if node.weights_are == FRACTIONAL:
        rough = sum_so_far(focus.pool, is_shared, 0.0)
        for position in range(len(rows)):
            rough += weights[rows[position]]
        scale = _scale_for(max(whole_sum(focus.pool, is_shared, rough), 1e-280))
    if node.weights_are == SMALL:
        for position in range(len(rows)):
            own[position] = whole = focus.small_weights[rows[position]]
            total += whole
    else:
        for position in range(len(rows)):
            own[position] = whole = int(max(nearest_whole(weights[rows[position]] * scale), 1.0))
            total += whole
    node.weight, node.per_weight = pooled(focus.pool, is_shared, total), 1 / scale
    node.n_channels, node.unsplit_score = 0, 0.0
    if focus.rules.min_leaf_rows > 1:
        for position in range(len(rows)):
            focus.values[len(rows) + position] = 1
        _add_plane(focus, 0, len(rows), len(rows), pooled(focus.pool, is_shared, len(rows)), COUNTS)
    return own


@kernel
def _pool_runs(focus: Focus, n_runs: int, result: Float64s) -> int:
    """Give a plane to each class that any worker has in the node, and count them."""
    node, rows, width = focus.node, rows_in_focus(focus), focus.problem.width
    totals, sizes, start, n_present = focus.pool.room[:width], focus.pool.room[width:], 0, 0
    clear(focus.pool.room)
    node.n_channels -= n_runs
    for number in range(node.n_channels, node.n_channels + n_runs):
        plane = focus.planes[number]
        label = focus.problem.labels[rows[plane.first_code]]
        totals[label], sizes[label] = plane.total, plane.size
    call(focus.pool.add, (totals,))
    for label in range(width):
        result[label] = totals[label] / node.weight
        if totals[label]:
            _add_plane(focus, start, start, sizes[label], totals[label], WEIGHTS | VALUES)
            start, n_present = start + sizes[label], n_present + 1
    return n_present


@inline
def _describe_classes(bench: Bench, result: Float64s, is_shared: bool) -> None:
    """`result` receives each class's share, and then the impurity."""
    focus, problem, node = bench.focus, bench.focus.problem, bench.focus.node
    rows, own = rows_in_focus(focus), _weigh(focus, is_shared)
    clear(result)
    n_present = 0
    if problem.n_outputs == 1:
        stop = 0
        while stop < len(rows):
            start, label, sums = stop, problem.labels[rows[stop]], splat(0, np.int64, WIDE)
            end, count = problem.class_ends[label], WIDE
            while count == WIDE:
                in_run = load(focus.rows, node.start + stop, WIDE) < end
                in_run &= lane_numbers(WIDE) < len(rows) - stop
                sums += where(in_run, load(focus.values, stop, WIDE), 0)
                count = count_true(in_run)
                stop += count
            total = lane_sum(sums)
            result[label], n_present = total / node.weight, n_present + 1
            _add_plane(focus, start, start, stop - start, total, WEIGHTS | VALUES)
        if is_shared:
            n_present = _pool_runs(focus, n_present, result)
            if n_present == 0:  # A worker was lost.
                return
        focus.planes[node.n_channels - 1].role |= ENDS_OUTPUT
        node.n_orderings = n_present if n_present > 2 else 1
    else:
        _add_plane(focus, 0, 0, len(rows), int(node.weight), WEIGHTS)
        for output in range(problem.n_outputs):
            labels = problem.labels[output * problem.codes.n_rows :]
            for label in range(
                problem.output_ends[output - 1] if output else 0, problem.output_ends[output]
            ):
                first, total = (n_present + 2) * len(rows), 0
                for position in range(len(rows)):
                    focus.values[first + position] = own[position] * (
                        labels[rows[position]] == label
                    )
                    total += focus.values[first + position]
                total = pooled(focus.pool, is_shared, total)
                if total:
                    result[label], n_present = total / node.weight, n_present + 1
                    _add_plane(focus, 0, first, len(rows), total, VALUES)
            focus.planes[node.n_channels - 1].role |= ENDS_OUTPUT
        node.n_orderings = n_present
    if n_present > problem.n_outputs:
        call(focus.rules.score_unsplit, (focus,))
        per_output = 1 / (problem.n_outputs * focus.rules.score_unit)
        node.per_score = node.per_weight * per_output
        impurity = focus.rules.pure_score - node.unsplit_score * per_output / node.weight
        result[problem.width] = max(impurity, 1e-300)


@kernel
def _find_median(bench: Bench, output: int, own: Int64s) -> float:
    """Also ranks the node's rows by this output."""
    focus, problem, rows = bench.focus, bench.focus.problem, rows_in_focus(bench.focus)
    ranks = focus.ranks[output * len(rows) :]
    first = output * problem.codes.n_rows
    order = bench.spare
    for position in range(len(rows)):
        bench.codes[position] = problem.target_ranks[first + rows[position]]
    rank_codes(bench.codes[: len(rows)], problem.codes.n_rows, bench.words, ranks)
    for position in range(len(rows)):
        order[ranks[position]] = position
    rank, below = 0, own[order[0]]
    while 2 * below < focus.node.weight:
        rank += 1
        below += own[order[rank]]
    upper = rank + (2 * below == focus.node.weight)
    low = problem.targets[first + rows[order[rank]]]
    high = problem.targets[first + rows[order[upper]]]
    return low + (high - low) / 2


@inline
def _first_target(focus: Focus, targets: Float64s, is_shared: bool) -> float:
    rows = rows_in_focus(focus)
    return first_known(focus.pool, is_shared, targets[rows[0]] if len(rows) else 0.0, len(rows) > 0)


@inline
def _describe_amounts(bench: Bench, result: Float64s, is_shared: bool) -> None:
    """`result` receives each output's prediction, and then the impurity."""
    focus, problem, node = bench.focus, bench.focus.problem, bench.focus.node
    rows, rules = rows_in_focus(focus), focus.rules
    by_medians, from_zero = rules.by_medians, rules.has_deviance
    own, reach, error, pool = _weigh(focus, is_shared), 0.0, 0.0, focus.pool
    for output in range(problem.n_outputs):
        targets = problem.targets[output * problem.codes.n_rows :]
        first = _first_target(focus, targets, is_shared)
        spread, farthest = sum_so_far(pool, is_shared, 0.0), 0.0
        for position in range(len(rows)):
            spread += (targets[rows[position]] - first) * own[position]
            farthest = max(farthest, abs(targets[rows[position]] - first))
        spread = whole_sum(pool, is_shared, spread)
        farthest = highest_size(pool, is_shared, farthest)
        result[output] = first + spread / node.weight if farthest else first
        if by_medians:
            result[output] = _find_median(bench, output, own)
        # Every target is within this of the centre, which for a deviance is 0.
        reach = max(reach, farthest + first * (from_zero and farthest > 0))
    result[problem.width] = 0.0
    if reach == 0:
        return
    if from_zero:
        for output in range(problem.n_outputs):
            reach = max(reach, result[output])
    are_whole, per_weight = node.weights_are != FRACTIONAL, 1 / node.weight
    finer = _scale_for(2 * node.weight) if are_whole else 0.5
    per_target, node.n_orderings = finer / reach, problem.n_outputs
    _add_plane(focus, 0, 0, len(rows), int(node.weight), WEIGHTS)
    for output in range(problem.n_outputs):
        targets, mean = problem.targets[output * problem.codes.n_rows :], result[output]
        # A target itself, unlike the mean, is the same to the last bit for weights and repeats.
        centre = 0.0 if from_zero else _first_target(focus, targets, is_shared)
        values, total = focus.values[(output + 2) * len(rows) :], 0
        error = sum_so_far(pool, is_shared, error)
        for position in range(len(rows)):
            target = targets[rows[position]]
            level = (target - centre) * per_target
            level = nearest_whole(level) if are_whole else level
            values[position] = np.int64(nearest_whole(level * own[position]))
            total += values[position]
            if by_medians:
                focus.levels[output * len(rows) + focus.ranks[output * len(rows) + position]] = (
                    level
                )
                error += abs(target - mean) * own[position]
            elif not from_zero:
                error += (target - mean) * (target - mean) * (own[position] * per_weight)
        if from_zero:
            result[problem.width] = error
            call(rules.add_deviances, (focus, targets, mean, result[problem.width :]))
            error = result[problem.width]
        error = whole_sum(pool, is_shared, error)
        total = pooled(pool, is_shared, total)
        _add_plane(focus, 0, (output + 2) * len(rows), len(rows), total, VALUES | ENDS_OUTPUT)
    is_squared = not (by_medians or from_zero)
    result[problem.width] = max(
        error / problem.n_outputs / (1.0 if is_squared else node.weight), 1e-300
    )
    node.per_score = node.per_weight / problem.n_outputs
    for _ in range(rules.degree):
        node.per_score /= per_target
    if by_medians:
        node.unsplit_score = -error * per_target
    call(focus.rules.score_unsplit, (focus,))


def _describer(name: str, describe: Callable[..., None], is_shared: bool) -> Any:
    @variant(name)
    def describe_node(bench: Bench, result: Float64s) -> None:
        describe(bench, result, is_shared)

    return describe_node


describe_classes = _describer("classes", _describe_classes, False)
describe_amounts = _describer("amounts", _describe_amounts, False)
describe_shared_classes = _describer("shared_classes", _describe_classes, True)
describe_shared_amounts = _describer("shared_amounts", _describe_amounts, True)

"""Compute a node's value and impurity, and fill its channels.

Integer weights are used as they are, so a weight of 2 gives the sums of a repeated row. Other
weights, and all targets, are converted to fixed point afresh in each node, so that the precision
suits its rows.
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
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    FRACTIONAL,
    SMALL,
    VALUES,
    WEIGHTS,
    WIDE,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.ranks import rank_codes
from hornbeam.trees.cart.read_codes import node_rows
from hornbeam.trees.cart.reductions import (
    first_known,
    max_across,
    sum_so_far,
    total_across,
    whole_sum,
)

_MAX_TOTAL = 2.0**49


@inline
def _scale_for(total: float) -> float:
    """The largest power of two that keeps `total` within `_MAX_TOTAL`."""
    return reinterpret(reinterpret(_MAX_TOTAL / total, np.int64) & -(1 << 52), np.float64)


@inline
def add_channel(
    context: NodeContext, first_code: int, first_value: int, size: int, total: int, role: int
) -> None:
    channel = context.channels[context.node.n_channels]
    channel.first_code, channel.first_value, channel.size = first_code, first_value, size
    channel.total, channel.role = total, role
    context.node.n_channels += 1


@inline
def start_channels(context: NodeContext, is_shared: bool) -> Int64s:
    """Start the channels, and return the rows' weights as integers."""
    rows, node, weights, total, scale = node_rows(context), context.node, context.weights, 0, 1.0
    row_weights = context.values[: len(rows)]
    if node.weights_are == FRACTIONAL:
        rough = sum_so_far(context.reducer, is_shared, 0.0)
        for position in range(len(rows)):
            rough += weights[rows[position]]
        scale = _scale_for(max(whole_sum(context.reducer, is_shared, rough), 1e-280))
    if node.weights_are == SMALL:
        for position in range(len(rows)):
            row_weights[position] = whole = context.small_weights[rows[position]]
            total += whole
    else:
        for position in range(len(rows)):
            whole = int(max(nearest_whole(weights[rows[position]] * scale), 1.0))
            row_weights[position] = whole
            total += whole
    node.weight, node.per_weight = total_across(context.reducer, is_shared, total), 1 / scale
    node.n_channels, node.unsplit_score = 0, 0.0
    if context.rules.min_leaf_rows > 1:
        for position in range(len(rows)):
            context.values[len(rows) + position] = 1
        n_all_rows = total_across(context.reducer, is_shared, len(rows))
        add_channel(context, 0, len(rows), len(rows), n_all_rows, COUNTS)
    return row_weights


@kernel
def _merge_class_runs(context: NodeContext, n_runs: int, result: Float64s) -> int:
    """Give a channel to each class that any worker has in the node, and count them."""
    node, rows, width = context.node, node_rows(context), context.problem.width
    totals, sizes = context.reducer.buffer[:width], context.reducer.buffer[width:]
    start = n_present = 0
    clear(context.reducer.buffer)
    node.n_channels -= n_runs
    for number in range(node.n_channels, node.n_channels + n_runs):
        channel = context.channels[number]
        label = context.problem.labels[rows[channel.first_code]]
        totals[label], sizes[label] = channel.total, channel.size
    call(context.reducer.add, (totals,))
    for label in range(width):
        result[label] = totals[label] / node.weight
        if totals[label]:
            add_channel(context, start, start, sizes[label], totals[label], WEIGHTS | VALUES)
            start, n_present = start + sizes[label], n_present + 1
    return n_present


@inline
def _describe_classes(scratch: SearchScratch, result: Float64s, is_shared: bool) -> None:
    """`result` receives each class's fraction, and then the impurity."""
    context, problem, node = scratch.context, scratch.context.problem, scratch.context.node
    rows, row_weights = node_rows(context), start_channels(context, is_shared)
    clear(result)
    n_present = 0
    if problem.n_outputs == 1:
        stop = 0
        while stop < len(rows):
            start, label, sums = stop, problem.labels[rows[stop]], splat(0, np.int64, WIDE)
            end, count = problem.class_ends[label], WIDE
            while count == WIDE:
                in_run = load(context.rows, node.start + stop, WIDE) < end
                in_run &= lane_numbers(WIDE) < len(rows) - stop
                sums += where(in_run, load(context.values, stop, WIDE), 0)
                count = count_true(in_run)
                stop += count
            total = lane_sum(sums)
            result[label], n_present = total / node.weight, n_present + 1
            add_channel(context, start, start, stop - start, total, WEIGHTS | VALUES)
        if is_shared:
            n_present = _merge_class_runs(context, n_present, result)
            if n_present == 0:  # A worker was lost.
                return
        context.channels[node.n_channels - 1].role |= ENDS_OUTPUT
        node.n_orderings = n_present if n_present > 2 else 1
    else:
        add_channel(context, 0, 0, len(rows), int(node.weight), WEIGHTS)
        for output in range(problem.n_outputs):
            labels = problem.labels[output * problem.codes.n_rows :]
            for label in range(
                problem.output_ends[output - 1] if output else 0, problem.output_ends[output]
            ):
                first, total = (n_present + 2) * len(rows), 0
                for position in range(len(rows)):
                    context.values[first + position] = row_weights[position] * (
                        labels[rows[position]] == label
                    )
                    total += context.values[first + position]
                total = total_across(context.reducer, is_shared, total)
                if total:
                    result[label], n_present = total / node.weight, n_present + 1
                    add_channel(context, 0, first, len(rows), total, VALUES)
            context.channels[node.n_channels - 1].role |= ENDS_OUTPUT
        node.n_orderings = n_present
    if n_present > problem.n_outputs:
        call(context.rules.score_unsplit, (context,))
        per_output = 1 / (problem.n_outputs * context.rules.score_unit)
        node.per_score = node.per_weight * per_output
        impurity = context.rules.pure_score - node.unsplit_score * per_output / node.weight
        result[problem.width] = max(impurity, 1e-300)


@kernel
def _find_median(scratch: SearchScratch, output: int, row_weights: Int64s) -> float:
    """Return the weighted median of one output, and rank the node's rows by it."""
    context, problem, rows = scratch.context, scratch.context.problem, node_rows(scratch.context)
    ranks = context.ranks[output * len(rows) :]
    first = output * problem.codes.n_rows
    order = scratch.spare
    for position in range(len(rows)):
        scratch.codes[position] = problem.target_ranks[first + rows[position]]
    rank_codes(scratch.codes[: len(rows)], problem.codes.n_rows, scratch.words, ranks)
    for position in range(len(rows)):
        order[ranks[position]] = position
    rank, below = 0, row_weights[order[0]]
    while 2 * below < context.node.weight:
        rank += 1
        below += row_weights[order[rank]]
    upper = rank + (2 * below == context.node.weight)
    low = problem.targets[first + rows[order[rank]]]
    high = problem.targets[first + rows[order[upper]]]
    return low + (high - low) / 2


@inline
def _first_target(context: NodeContext, targets: Float64s, is_shared: bool) -> float:
    rows = node_rows(context)
    first = targets[rows[0]] if len(rows) else 0.0
    return first_known(context.reducer, is_shared, first, len(rows) > 0)


@inline
def _describe_targets(scratch: SearchScratch, result: Float64s, is_shared: bool) -> None:
    """`result` receives each output's prediction, and then the impurity."""
    context, problem, node = scratch.context, scratch.context.problem, scratch.context.node
    rows, rules = node_rows(context), context.rules
    by_medians, from_zero = rules.by_medians, rules.has_deviance
    row_weights, reach, error, reducer = (
        start_channels(context, is_shared),
        0.0,
        0.0,
        context.reducer,
    )
    for output in range(problem.n_outputs):
        targets = problem.targets[output * problem.codes.n_rows :]
        first = _first_target(context, targets, is_shared)
        offset_sum, farthest = sum_so_far(reducer, is_shared, 0.0), 0.0
        for position in range(len(rows)):
            offset_sum += (targets[rows[position]] - first) * row_weights[position]
            farthest = max(farthest, abs(targets[rows[position]] - first))
        offset_sum = whole_sum(reducer, is_shared, offset_sum)
        farthest = max_across(reducer, is_shared, farthest)
        result[output] = first + offset_sum / node.weight if farthest else first
        if by_medians:
            result[output] = _find_median(scratch, output, row_weights)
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
    add_channel(context, 0, 0, len(rows), int(node.weight), WEIGHTS)
    for output in range(problem.n_outputs):
        targets, mean = problem.targets[output * problem.codes.n_rows :], result[output]
        # A target itself, unlike the mean, is the same to the last bit for weights and repeats.
        centre = 0.0 if from_zero else _first_target(context, targets, is_shared)
        values, total = context.values[(output + 2) * len(rows) :], 0
        error = sum_so_far(reducer, is_shared, error)
        for position in range(len(rows)):
            target = targets[rows[position]]
            scaled = (target - centre) * per_target
            scaled = nearest_whole(scaled) if are_whole else scaled
            values[position] = np.int64(nearest_whole(scaled * row_weights[position]))
            total += values[position]
            if by_medians:
                context.scaled_targets[
                    output * len(rows) + context.ranks[output * len(rows) + position]
                ] = scaled
                error += abs(target - mean) * row_weights[position]
            elif not from_zero:
                error += (target - mean) * (target - mean) * (row_weights[position] * per_weight)
        if from_zero:
            result[problem.width] = error
            call(rules.add_deviances, (context, targets, mean, result[problem.width :]))
            error = result[problem.width]
        error = whole_sum(reducer, is_shared, error)
        total = total_across(reducer, is_shared, total)
        add_channel(context, 0, (output + 2) * len(rows), len(rows), total, VALUES | ENDS_OUTPUT)
    is_squared = not (by_medians or from_zero)
    result[problem.width] = max(
        error / problem.n_outputs / (1.0 if is_squared else node.weight), 1e-300
    )
    node.per_score = node.per_weight / problem.n_outputs
    for _ in range(rules.degree):
        node.per_score /= per_target
    if by_medians:
        node.unsplit_score = -error * per_target
    call(context.rules.score_unsplit, (context,))


def _describer(name: str, describe: Callable[..., None], is_shared: bool) -> Any:
    @variant(name)
    def describe_node(scratch: SearchScratch, result: Float64s) -> None:
        describe(scratch, result, is_shared)

    return describe_node


describe_classes = _describer("classes", _describe_classes, False)
describe_targets = _describer("targets", _describe_targets, False)
describe_shared_classes = _describer("shared_classes", _describe_classes, True)
describe_shared_targets = _describer("shared_targets", _describe_targets, True)

"""Describe a node by *pseudo-outcomes*, which are computed afresh from its rows.

A split that separates their means is a good one for the task, so the usual search for squared error
serves survival and treatment effects too (Athey, Tibshirani and Wager 2019). These kernels take the
place of those in `node_statistics`. They give a node no value: the learner sets those of leaves.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Float64s, Int64s, call, clear, inline, kernel
from hornbeam.jit.simd import nearest_whole
from hornbeam.trees.cart.node_statistics import add_channel, start_channels
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    VALUES,
    WEIGHTS,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.read_codes import node_rows

_ROUNDING = 1e-12
_TAIL_ALLOWANCE = 2.0
"""Early events have a long tail of pseudo-outcomes, so many categories gain more by chance."""
_LEAST_EXPECTED = 1e-3
"""As a fraction of the most, so that a row which was censored before any event has some weight."""


@kernel
def _fill_channels(
    context: NodeContext, outcomes: Float64s, weights: Int64s, first_value: int
) -> float:
    """The pseudo-outcomes must average 0. Return a measure of their variance, or 0 if none vary."""
    node, reach, squares, total = context.node, 0.0, 0.0, 0
    for position in range(len(weights)):
        reach = max(reach, abs(outcomes[position]))
        squares += (outcomes[position] * weights[position]) ** 2
    if reach < _ROUNDING:
        return 0.0
    per_outcome, values = 0.5 / reach, context.values[first_value:]
    for position in range(len(weights)):
        scaled = outcomes[position] * per_outcome * weights[position]
        values[position] = np.int64(nearest_whole(scaled))
        total += values[position]
    add_channel(context, 0, 0, len(weights), int(node.weight), WEIGHTS)
    add_channel(context, 0, first_value, len(weights), total, VALUES | ENDS_OUTPUT)
    node.n_orderings, node.per_score = 1, node.per_weight / per_outcome / per_outcome
    call(context.rules.score_unsplit, (context,))
    return squares * len(weights) / node.weight / node.weight


@inline
def _both_targets(context: NodeContext) -> tuple[Float64s, Float64s]:
    return context.problem.targets, context.problem.targets[context.problem.codes.n_rows :]


@kernel
def describe_survival(scratch: SearchScratch, result: Float64s) -> None:
    """A split then scores Peto's form of the log-rank statistic.

    A row weighs the events expected of it, and its pseudo-outcome is its excess over those, as a
    fraction of them. The first target orders the rows by time, and is equal only where the second,
    which is the event, is equal too.
    """
    context, scores = scratch.context, scratch.scores
    rows, weights = node_rows(context), start_channels(context, False)
    order, events = _both_targets(context)
    at_risk, hazard, stop = context.node.weight, 0.0, 0
    while stop < len(rows):
        start, tied, first = stop, 0, rows[stop]
        while stop < len(rows) and order[rows[stop]] == order[first]:
            tied, stop = tied + weights[stop], stop + 1
        hazard += events[first] * tied / at_risk
        at_risk -= tied
        for position in range(start, stop):
            scores[position] = hazard
    clear(result)
    if hazard == 0:
        return
    total = 0
    for position in range(len(rows)):
        expected = scores[position] + _LEAST_EXPECTED * hazard
        scores[position] = (events[rows[position]] - scores[position]) / expected
        weights[position] = max(int(weights[position] * (expected / hazard)), 1)
        total += weights[position]
    # The node's cover stays the weight of its rows.
    context.node.per_weight *= context.node.weight / total
    context.node.weight = total
    variance = _fill_channels(context, scores, weights, 2 * len(rows))
    result[context.problem.width] = _TAIL_ALLOWANCE * variance


@kernel
def describe_effect(scratch: SearchScratch, result: Float64s) -> None:
    """The pseudo-outcome is a row's influence on the node's slope of outcome on treatment.

    The targets are the centred outcome, in units of its spread, and the centred treatment, which is
    above 0 for a treated row. Each child must get `min_leaf_rows` of both arms.
    """
    context, influences = scratch.context, scratch.scores
    rows, weights, node = node_rows(context), start_channels(context, False), context.node
    outcomes, doses = _both_targets(context)
    n_rows, n_treated = len(rows), 0
    is_treated, is_control = context.values[n_rows:], context.values[2 * n_rows :]
    mean_outcome = mean_dose = covariance = variance = 0.0
    for position in range(n_rows):
        outcome, dose, weight = outcomes[rows[position]], doses[rows[position]], weights[position]
        is_treated[position], is_control[position] = dose > 0, dose <= 0
        n_treated += dose > 0
        mean_outcome, mean_dose = mean_outcome + outcome * weight, mean_dose + dose * weight
        covariance, variance = covariance + outcome * dose * weight, variance + dose * dose * weight
    clear(result)
    if min(n_treated, n_rows - n_treated) < 2 * context.rules.min_leaf_rows:
        return
    mean_outcome, mean_dose = mean_outcome / node.weight, mean_dose / node.weight
    variance = variance / node.weight - mean_dose * mean_dose
    if variance <= 0:  # One arm has next to no weight.
        return
    slope = (covariance / node.weight - mean_outcome * mean_dose) / variance
    for position in range(n_rows):
        dose = doses[rows[position]] - mean_dose
        influences[position] = dose * (outcomes[rows[position]] - mean_outcome - slope * dose)
    node.n_channels = 0
    add_channel(context, 0, n_rows, n_rows, n_treated, COUNTS)
    add_channel(context, 0, 2 * n_rows, n_rows, n_rows - n_treated, COUNTS)
    result[context.problem.width] = _fill_channels(context, influences, weights, 3 * n_rows)


RELABELLINGS = {"survival": describe_survival, "effect": describe_effect}

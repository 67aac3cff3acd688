"""Score every candidate, eight at a time, under each criterion.

The sums on the left come by one of four methods. A few candidates are each *compared* with every
entry, which needs no order. Many are *buckets*, filled and then added up. A random cut is a
*single* one. For a categorical feature, the candidates may be all *subsets* of the categories.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.elementary import exact_float
from hornbeam.core.impurities import CRITERIA, Criterion
from hornbeam.jit import Float64s, Int64s, UInt32s, call, clear, inline, stack, variant
from hornbeam.jit.simd import (
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    running_sum,
    splat,
    store,
    where,
)
from hornbeam.trees.cart.channel_pairs import pair_scorer
from hornbeam.trees.cart.multi_feature import multi_feature_kernel
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    LANES,
    PAIR,
    VALUES,
    WEIGHTS,
    WIDE,
    Channels,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.read_codes import node_rows

COMPARED, BUCKETS, SINGLE, SUBSETS = range(4)


@inline
def _add_left(
    method: int, codes: UInt32s, values: Int64s, cuts: UInt32s, n_cuts: int, left: Int64s
) -> None:
    if method == COMPARED:
        for first in range(0, n_cuts, WIDE):
            bounds, sums = load(cuts, first, WIDE), splat(0, np.int64, WIDE)
            for entry in range(len(values)):
                sums = where(bounds >= codes[entry], sums + values[entry], sums)
            store(left, first, sums)
    elif method == BUCKETS:
        for first in range(0, n_cuts, WIDE):
            store(left, first, splat(0, np.int64, WIDE))
        for entry in range(len(values)):
            left[codes[entry]] += values[entry]
    elif method == SINGLE:
        total, cut = 0, cuts[0]
        for entry in range(len(values)):
            total += where(codes[entry] <= cut, values[entry], 0)
        store(left, 0, where(lane_numbers(LANES) == 0, splat(total, np.int64, LANES), 0))
    else:
        by_category = stack(np.int64, LANES)
        clear(by_category)
        for entry in range(len(values)):
            by_category[codes[entry]] += values[entry]
        for first in range(0, n_cuts, LANES):
            for subset in range(first, first + LANES):
                is_in = (splat(subset, np.int64, LANES) >> lane_numbers(LANES)) & 1 != 0
                left[subset] = lane_sum(where(is_in, load(by_category, 0, LANES), 0))


@inline
def _sums_on_left(method: int, left: Int64s, at: int, before: Any) -> tuple[Any, Any]:
    """The sums left of a vector of candidates, and the running total for the next vector."""
    sums = load(left, at, LANES)
    if method == BUCKETS:
        within = running_sum(sums)
        return within + before, before + within[LANES - 1]
    return sums, before


@inline
def _if_allowed(
    scratch: SearchScratch,
    at: int,
    scores: Any,
    left_weight: Any,
    left: Any,
    total: float,
    sign: float,
) -> Any:
    """`left` and `total` are of the last channel."""
    node, min_rows = scratch.context.node, scratch.context.rules.min_leaf_rows
    right_weight = node.weight - left_weight
    allowed = minimum(left_weight, right_weight) >= node.min_weight
    if scratch.context.channels[0].role == COUNTS:
        allowed &= load(scratch.counts, at, LANES) >= min_rows
    if sign != 0:
        allowed &= ((total - left) * left_weight - left * right_weight) * sign >= 0.0
    return where(allowed, scores, -np.inf)


class Kernels(NamedTuple):
    sweep: Any
    score_unsplit: Any
    search_in_lanes: Any
    add_deviances: Any


def _specialise(criterion: Criterion) -> Kernels:
    name, fold, score = criterion.names[0], criterion.fold, criterion.score
    by_medians, deviance = criterion.by_medians, criterion.deviance
    score_pair = pair_scorer(fold, score)

    @variant(name)
    def sweep(
        scratch: SearchScratch,
        channels: Channels,
        values: Int64s,
        codes: UInt32s,
        cuts: UInt32s,
        n_cuts: int,
        method: int,
        sign: float,
    ) -> None:
        """Fill `scratch.scores`, and leave the highest after the last vector of them."""
        node, rules = scratch.context.node, scratch.context.rules
        weight, zero, seen = node.weight, splat(0, np.float64, LANES), 0
        best = zero - np.inf
        if by_medians:
            call(rules.sum_deviations, (scratch, codes, n_cuts))
        for number in range(len(channels)):
            channel = channels[number]
            role, total = channel.role, np.float64(channel.total)
            terms = values[channel.first_value : channel.first_value + channel.size]
            _add_left(method, codes[channel.first_code :], terms, cuts, n_cuts, scratch.left)
            is_last, before = number == len(channels) - 1, splat(0, np.int64, LANES)
            if role & PAIR:
                whole, shift, are_classes = channel.total, node.pair_shift, node.pairs_classes
                for at in range(0, n_cuts, LANES):
                    sums, before = _sums_on_left(method, scratch.left, at, before)
                    scores, left_weight, left = score_pair(sums, whole, shift, are_classes, weight)
                    total = np.float64(whole >> shift)
                    scores = _if_allowed(scratch, at, scores, left_weight, left, total, sign)
                    best = maximum(scores, best)
                    store(scratch.scores, at, scores)
                break
            for at in range(0, n_cuts, LANES):
                sums, before = _sums_on_left(method, scratch.left, at, before)
                left = exact_float(sums)
                if role == COUNTS:
                    fewest = minimum(left, total - left)
                    if seen & COUNTS:
                        fewest = minimum(fewest, load(scratch.counts, at, LANES))
                    store(scratch.counts, at, fewest)
                    continue
                left_weight = load(scratch.weights, at, LANES) if seen & WEIGHTS else zero
                if role & WEIGHTS:
                    left_weight += left
                    store(scratch.weights, at, left_weight)
                if not role & VALUES:
                    continue
                right_weight, folded_left, folded_right = weight - left_weight, zero, zero
                if seen & VALUES or by_medians:
                    folded_left = load(scratch.folded_left, at, LANES)
                    folded_right = load(scratch.folded_right, at, LANES)
                folded_left = fold(folded_left, left, left_weight)
                folded_right = fold(folded_right, total - left, right_weight)
                if not role & ENDS_OUTPUT:
                    store(scratch.folded_left, at, folded_left)
                    store(scratch.folded_right, at, folded_right)
                    continue
                scores = score(folded_left, left_weight, folded_right, right_weight)
                if seen & ENDS_OUTPUT:
                    scores += load(scratch.scores, at, LANES)
                if is_last:
                    scores = _if_allowed(scratch, at, scores, left_weight, left, total, sign)
                    best = maximum(scores, best)
                store(scratch.scores, at, scores)
            seen = (seen | role) & ~VALUES if role & ENDS_OUTPUT else seen | role
        scratch.scores[(n_cuts + LANES - 1) & -LANES] = lane_max(best)

    @variant(name)
    def score_unsplit(context: NodeContext) -> None:
        node, zero = context.node, splat(0, np.float64, LANES)
        weight, folded, total = zero + node.weight, zero, zero
        for number in range(node.n_channels):
            channel = context.channels[number]
            if channel.role & VALUES:
                folded = fold(folded, zero + channel.total, weight)
            if channel.role & ENDS_OUTPUT:
                total, folded = total + score(folded, weight, zero, zero + 1.0), zero
        node.unsplit_score += total[0]

    in_lanes = multi_feature_kernel(name, fold, score)
    return Kernels(sweep, score_unsplit, in_lanes, deviance and _deviance_kernel(name, deviance))


def _deviance_kernel(name: str, deviance: Callable[..., Any]) -> Any:
    @variant(name)
    def add_deviances(
        context: NodeContext, targets: Float64s, mean: float, total: Float64s
    ) -> None:
        rows, so_far = node_rows(context), total[0]
        for position in range(len(rows)):
            so_far += deviance(targets[rows[position]], mean) * context.values[position]
        total[0] = so_far

    return add_deviances


def _by_name() -> dict[str, Kernels]:
    """Criteria with the same formulas share their kernels."""
    made: dict[Any, Kernels] = {}
    named = {}
    for name, criterion in CRITERIA.items():
        if (formulas := (criterion.fold, criterion.score, criterion.deviance)) not in made:
            made[formulas] = _specialise(criterion)
        named[name] = made[formulas]
    return named


KERNELS_OF = _by_name()

"""Score every candidate, eight at a time, under each criterion.

The sums on the left come in one of four ways. A few candidates are each *compared* with every
entry, which needs no order. Many are *buckets*, filled and then added up. A random cut is a
*single* one. For a category, the candidates may be all *subsets* of the levels.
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
from hornbeam.trees.cart.across import across_kernel
from hornbeam.trees.cart.entries import rows_in_focus
from hornbeam.trees.cart.pairs import pair_scorer
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    LANES,
    PAIR,
    VALUES,
    WEIGHTS,
    WIDE,
    Bench,
    Focus,
    Planes,
)

COMPARED, BUCKETS, SINGLE, SUBSETS = range(4)


@inline
def _add_left(
    way: int, codes: UInt32s, values: Int64s, cuts: UInt32s, n_cuts: int, left: Int64s
) -> None:
    if way == COMPARED:
        for first in range(0, n_cuts, WIDE):
            bounds, sums = load(cuts, first, WIDE), splat(0, np.int64, WIDE)
            for entry in range(len(values)):
                sums = where(bounds >= codes[entry], sums + values[entry], sums)
            store(left, first, sums)
    elif way == BUCKETS:
        for first in range(0, n_cuts, WIDE):
            store(left, first, splat(0, np.int64, WIDE))
        for entry in range(len(values)):
            left[codes[entry]] += values[entry]
    elif way == SINGLE:
        total, cut = 0, cuts[0]
        for entry in range(len(values)):
            total += where(codes[entry] <= cut, values[entry], 0)
        store(left, 0, where(lane_numbers(LANES) == 0, splat(total, np.int64, LANES), 0))
    else:
        by_level = stack(np.int64, LANES)
        clear(by_level)
        for entry in range(len(values)):
            by_level[codes[entry]] += values[entry]
        for first in range(0, n_cuts, LANES):
            for subset in range(first, first + LANES):
                is_in = (splat(subset, np.int64, LANES) >> lane_numbers(LANES)) & 1 != 0
                left[subset] = lane_sum(where(is_in, load(by_level, 0, LANES), 0))


@inline
def _sums_on_left(way: int, left: Int64s, at: int, before: Any) -> tuple[Any, Any]:
    """Also what the next candidates have before them."""
    sums = load(left, at, LANES)
    if way == BUCKETS:
        within = running_sum(sums)
        return within + before, before + within[LANES - 1]
    return sums, before


@inline
def _if_allowed(
    bench: Bench, at: int, scores: Any, left_weight: Any, left: Any, total: float, sign: float
) -> Any:
    """`left` and `total` are of the last plane."""
    node, min_rows = bench.focus.node, bench.focus.rules.min_leaf_rows
    right_weight = node.weight - left_weight
    allowed = minimum(left_weight, right_weight) >= node.min_weight
    if min_rows > 1:
        allowed &= load(bench.counts, at, LANES) >= min_rows
    if sign != 0:
        allowed &= ((total - left) * left_weight - left * right_weight) * sign >= 0.0
    return where(allowed, scores, -np.inf)


class Kernels(NamedTuple):
    sweep: Any
    score_unsplit: Any
    search_across: Any
    add_deviances: Any


def _specialise(criterion: Criterion) -> Kernels:
    name, fold, score = criterion.names[0], criterion.fold, criterion.score
    by_medians, deviance = criterion.by_medians, criterion.deviance
    score_pair = pair_scorer(fold, score)

    @variant(name)
    def sweep(
        bench: Bench,
        planes: Planes,
        values: Int64s,
        codes: UInt32s,
        cuts: UInt32s,
        n_cuts: int,
        way: int,
        sign: float,
    ) -> None:
        """Fill `bench.scores`, and leave the highest after the last vector of them."""
        node, rules = bench.focus.node, bench.focus.rules
        weight, zero, seen = node.weight, splat(0, np.float64, LANES), 0
        best = zero - np.inf
        if by_medians:
            call(rules.sum_deviations, (bench, codes, n_cuts))
        for number in range(len(planes)):
            plane = planes[number]
            role, total = plane.role, np.float64(plane.total)
            own = values[plane.first_value : plane.first_value + plane.size]
            _add_left(way, codes[plane.first_code :], own, cuts, n_cuts, bench.left)
            is_last, before = number == len(planes) - 1, splat(0, np.int64, LANES)
            if role & PAIR:
                whole, shift, are_classes = plane.total, node.pair_shift, node.pairs_classes
                for at in range(0, n_cuts, LANES):
                    sums, before = _sums_on_left(way, bench.left, at, before)
                    scores, left_weight, left = score_pair(sums, whole, shift, are_classes, weight)
                    total = np.float64(whole >> shift)
                    scores = _if_allowed(bench, at, scores, left_weight, left, total, sign)
                    best = maximum(scores, best)
                    store(bench.scores, at, scores)
                break
            for at in range(0, n_cuts, LANES):
                sums, before = _sums_on_left(way, bench.left, at, before)
                left = exact_float(sums)
                if role == COUNTS:
                    store(bench.counts, at, minimum(left, total - left))
                    continue
                left_weight = load(bench.weights, at, LANES) if seen & WEIGHTS else zero
                if role & WEIGHTS:
                    left_weight += left
                    store(bench.weights, at, left_weight)
                if not role & VALUES:
                    continue
                right_weight, folded_left, folded_right = weight - left_weight, zero, zero
                if seen & VALUES or by_medians:
                    folded_left = load(bench.folded_left, at, LANES)
                    folded_right = load(bench.folded_right, at, LANES)
                folded_left = fold(folded_left, left, left_weight)
                folded_right = fold(folded_right, total - left, right_weight)
                if not role & ENDS_OUTPUT:
                    store(bench.folded_left, at, folded_left)
                    store(bench.folded_right, at, folded_right)
                    continue
                scores = score(folded_left, left_weight, folded_right, right_weight)
                if seen & ENDS_OUTPUT:
                    scores += load(bench.scores, at, LANES)
                if is_last:
                    scores = _if_allowed(bench, at, scores, left_weight, left, total, sign)
                    best = maximum(scores, best)
                store(bench.scores, at, scores)
            seen = (seen | role) & ~VALUES if role & ENDS_OUTPUT else seen | role
        bench.scores[(n_cuts + LANES - 1) & -LANES] = lane_max(best)

    @variant(name)
    def score_unsplit(focus: Focus) -> None:
        node, zero = focus.node, splat(0, np.float64, LANES)
        weight, folded, total = zero + node.weight, zero, zero
        for number in range(node.n_channels):
            plane = focus.planes[number]
            if plane.role & VALUES:
                folded = fold(folded, zero + plane.total, weight)
            if plane.role & ENDS_OUTPUT:
                total, folded = total + score(folded, weight, zero, zero + 1.0), zero
        node.unsplit_score += total[0]

    across = across_kernel(name, fold, score)
    return Kernels(sweep, score_unsplit, across, deviance and _deviance_kernel(name, deviance))


def _deviance_kernel(name: str, deviance: Callable[..., Any]) -> Any:
    @variant(name)
    def add_deviances(focus: Focus, targets: Float64s, mean: float, total: Float64s) -> None:
        rows, so_far = rows_in_focus(focus), total[0]
        for position in range(len(rows)):
            so_far += deviance(targets[rows[position]], mean) * focus.values[position]
        total[0] = so_far

    return add_deviances


def _by_name() -> dict[str, Kernels]:
    """Criteria with the same formulas share their kernels."""
    made: dict[Any, Kernels] = {}
    named = {}
    for name, own in CRITERIA.items():
        if (formulas := (own.fold, own.score, own.deviance)) not in made:
            made[formulas] = _specialise(own)
        named[name] = made[formulas]
    return named


KERNELS_OF = _by_name()

"""Search eight features at once, one in each lane.

This is used where a feature has few candidates: one random cut, or the values of a few rows. It
finds the same scores and cuts that a sweep of each feature would.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.core import impurities  # noqa: F401  # The cache's key must cover their rules.
from hornbeam.core.elementary import exact_float
from hornbeam.core.random import derive
from hornbeam.jit import Float64s, Int64s, UInt32s, inline, kernel, prefetch, variant
from hornbeam.jit.simd import (
    convert,
    count_true,
    load,
    magnitude,
    maximum,
    minimum,
    splat,
    store,
    where,
    with_lane,
)
from hornbeam.trees.cart.channel_pairs import pair_scorer
from hornbeam.trees.cart.problem import (
    COUNTS,
    ENDS_OUTPUT,
    LANES,
    PAIR,
    TIE,
    VALUES,
    WEIGHTS,
    SearchScratch,
)
from hornbeam.trees.cart.read_codes import node_rows

_AHEAD = 12
_PLACES, _FACTORS = 2**30 - 1, (0x1E3779B1, 0x05EBCA6B, 0x02B2AE35)
"""Multiplying by an odd factor is reversible, like the shifts, so distinct codes stay distinct."""


@inline
def draw_cut(key: int, feature: Any, low: Any, high: Any) -> Any:
    """Draw uniformly from `low` to below `high`, for one feature or a vector of them."""
    return low + (((derive(key, -1 - feature) & (2**31 - 1)) * (high - low)) >> 31)


@inline
def shuffled(key: int, feature: Any, codes: Any) -> Any:
    """Keys from 1 to 2³⁰ that put a feature's categories in a random order. Also for vectors."""
    word = derive(key, -1 - feature)
    mixed = (codes + convert(word >> 32, np.uint32)) & _PLACES
    for factor in _FACTORS:
        mixed = mixed * factor & _PLACES
        mixed ^= mixed >> 15
    return mixed + 1


@inline
def _gather(panel: Any, n_features: int, rows: UInt32s, features: Int64s, tile: UInt32s) -> None:
    by_lane, is_half = load(features, 0, LANES), features[LANES // 2 - 1] == features[LANES - 1]
    for position in range(len(rows)):
        coming = rows[min(position + _AHEAD, len(rows) - 1)] * n_features
        prefetch(panel, coming + by_lane[0])
        prefetch(panel, coming + by_lane[1])
        codes, gathered = panel[rows[position] * n_features :], splat(0, np.uint32, LANES)
        for lane in range(LANES // 2):
            gathered = with_lane(gathered, lane, codes[by_lane[lane]])
        if not is_half:
            for lane in range(LANES // 2, LANES):
                gathered = with_lane(gathered, lane, codes[by_lane[lane]])
        store(tile, position * LANES, gathered)


@kernel
def fill_tile(scratch: SearchScratch, features: Int64s) -> None:
    problem, rows = scratch.context.problem, node_rows(scratch.context)
    if len(problem.panel.wide):
        _gather(problem.panel.wide, len(problem.signs), rows, features, scratch.tile)
    else:
        _gather(problem.panel.narrow, len(problem.signs), rows, features, scratch.tile)


@kernel
def _shuffle_categories(scratch: SearchScratch, features: Int64s) -> None:
    node, flags, tile = scratch.context.node, splat(0, np.uint32, LANES), scratch.tile
    for lane in range(LANES):
        is_category = scratch.context.problem.bins.features[features[lane]].is_category
        flags = with_lane(flags, lane, is_category)
    by_lane, key = load(features, 0, LANES), node.key
    for at in range(0, node.n_rows * LANES if count_true(flags != 0) else 0, LANES):
        codes = load(tile, at, LANES)
        store(tile, at, where(flags != 0, shuffled(key, by_lane, codes), codes))


def multi_feature_kernel(name: str, fold: Callable[..., Any], score: Callable[..., Any]) -> Any:
    score_pair = pair_scorer(fold, score)

    @variant(name)
    def search_in_lanes(
        scratch: SearchScratch, features: Int64s, best_scores: Float64s, best_cuts: Int64s
    ) -> None:
        context, node, tile = scratch.context, scratch.context.node, scratch.tile
        weight, n_cuts, zero = node.weight, node.n_rows, splat(0, np.float64, LANES)
        fill_tile(scratch, features)
        cuts, top = tile, zero - np.inf
        if context.rules.cuts_at_random:
            _shuffle_categories(scratch, features)
            low = high = load(tile, 0, LANES)
            for position in range(1, node.n_rows):
                codes = load(tile, position * LANES, LANES)
                low, high = minimum(low, codes), maximum(high, codes)
            by_lane = load(features, 0, LANES)
            drawn = draw_cut(node.key, by_lane, convert(low, np.int64), convert(high, np.int64))
            cuts, n_cuts = scratch.spare, 1
            store(cuts, 0, convert(drawn, np.uint32))
        for candidate in range(n_cuts):
            cut = load(cuts, candidate * LANES, LANES)
            left_weight = folded_left = folded_right = scores = zero
            for number in range(node.n_channels):
                channel, sums = context.channels[number], splat(0, np.int64, LANES)
                values = context.values[channel.first_value :]
                codes_of = tile[channel.first_code * LANES :]
                for entry in range(channel.size):
                    goes_left = load(codes_of, entry * LANES, LANES) <= cut
                    sums = where(goes_left, sums + values[entry], sums)
                if channel.role & PAIR:
                    pair_scores, left_weight, _ = score_pair(
                        sums, channel.total, node.pair_shift, node.pairs_classes, weight
                    )
                    scores += pair_scores
                    break
                left = exact_float(sums)
                right = channel.total - left
                if channel.role == COUNTS:
                    is_allowed = minimum(left, right) >= context.rules.min_leaf_rows
                    scores = where(is_allowed, scores, -np.inf)
                if channel.role & WEIGHTS:
                    left_weight += left
                if channel.role & VALUES:
                    folded_left = fold(folded_left, left, left_weight)
                    folded_right = fold(folded_right, right, weight - left_weight)
                if channel.role & ENDS_OUTPUT:
                    scores += score(folded_left, left_weight, folded_right, weight - left_weight)
                    folded_left = folded_right = zero
            is_heavy = minimum(left_weight, weight - left_weight) >= node.min_weight
            scores = where(is_heavy, scores, -np.inf)
            store(scratch.scores, candidate * LANES, scores)
            top = maximum(scores, top)
        nearly, lowest = top - TIE * (magnitude(top) + weight), splat(2**32 - 1, np.uint32, LANES)
        for at in range(0, n_cuts * LANES, LANES):
            is_best = load(scratch.scores, at, LANES) >= nearly
            lowest = where(is_best, minimum(lowest, load(cuts, at, LANES)), lowest)
        store(best_scores, 0, top)
        store(best_cuts, 0, convert(lowest, np.int64))

    return search_in_lanes

"""Choose the best cut in one tile, its eight features at once.

A *bucket* holds the sums of rows that no cut can separate; bucket 0 holds the missing values. Each
cut is tried with the missing values on either side. Ties go to the lowest feature, then the lowest
cut, then to missing-right. Applying a cut to a row is the job of `routing`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.criteria import best_leaf
from hornbeam.core.cuts import general_score, place_missing, plain_score
from hornbeam.core.tree import NONE, Node, Scale, Split, beats
from hornbeam.jit import Float64s, Int64s, inline, kernel, record, variant
from hornbeam.jit.simd import convert, count_true, lane_numbers, load, maximum, splat, where
from hornbeam.trees.category_rules import penalized
from hornbeam.trees.histogram.layout import LANES, HistogramLayout
from hornbeam.trees.histogram.quantize import read_sums

BUCKETS = record(
    first_lane=np.int64,
    allowed_lanes=np.int64,  # A bit for each lane that may be split on.
    count=np.int64,
    channel_size=np.int64,
)
Buckets: TypeAlias = Annotated[Any, BUCKETS]


@inline
def sweep_packed(
    scale: Scale, node: Node, sums: Int64s, buckets: Buckets, signs: Float64s, missing: int
) -> Any:
    """Each lane's best score and cut, for one packed channel, no L1 penalty and no constraint."""
    l2, min_hessian, hessian = scale.l2, scale.min_hessian, node.hessian
    curvature = hessian + 2.0 * l2
    gradient, per_curvature = node.gradient, 1.0 / curvature
    left = load(sums, 0, LANES) & missing
    best = splat(-1, np.float32, LANES)
    best_cut = cut = splat(0, np.int32, LANES)
    for bucket in range(1, buckets.count):
        left += load(sums, bucket * LANES, LANES)
        cut += 1
        left_sums = convert(left >> 32, np.int32), convert(left, np.int32)
        score = plain_score((gradient, hessian), left_sums, l2, per_curvature, min_hessian)
        best_cut = where(score > best, cut, best_cut)
        best = maximum(score, best)
    return convert(best, np.float64) * per_curvature, convert(best_cut, np.int64)


@inline
def _sweep_general(
    scale: Scale, node: Node, sums: Int64s, buckets: Buckets, signs: Float64s, missing: int
) -> Any:
    l1, l2, low, high, sign = scale.l1, scale.l2, node.low, node.high, load(signs, 0, LANES)
    # Where the Hessians or counts have no channel, these are read and not used.
    hessians = sums[scale.is_wide * buckets.channel_size :]
    counts = sums[(scale.n_channels - 1) * buckets.channel_size :]
    first, second = load(sums, 0, LANES) & missing, load(hessians, 0, LANES) & missing
    count = load(counts, 0, LANES) & missing
    unsplit = best_leaf(np.float64(node.gradient), np.float64(node.hessian), l1, l2, low, high)[1]
    best, best_cut = splat(-1, np.float64, LANES), splat(0, np.int64, LANES)
    for bucket in range(1, buckets.count):
        first += load(sums, bucket * LANES, LANES)
        second += load(hessians, bucket * LANES, LANES)
        count += load(counts, bucket * LANES, LANES)
        gradient, hessian = (first, second) if scale.is_wide else (first >> 32, first & 0xFFFFFFFF)
        score, allowed = general_score(scale, node, unsplit, (gradient, hessian, count), sign)
        better = allowed & (score > best)
        best, best_cut = where(better, score, best), where(better, bucket, best_cut)
    return best, best_cut


@kernel
def add_up_left(scale: Scale, node: Node, lane: Int64s, channel_size: int, split: Split) -> None:
    gradient = hessian = count = 0
    for bucket in range(1 - split.missing_left, split.cut + 1):
        sums = read_sums(scale, lane, channel_size, bucket * LANES)
        gradient, hessian, count = gradient + sums[0], hessian + sums[1], count + sums[2]
    split.left_gradient, split.left_hessian, split.left_count = gradient, hessian, count
    place_missing(node, read_sums(scale, lane, channel_size, 0)[1], split)


def _scanner(name: str, sweep: Callable[..., Any]) -> Any:
    @variant(name)
    def scan(
        layout: HistogramLayout,
        scale: Scale,
        node: Node,
        sums: Int64s,
        buckets: Buckets,
        penalties: Float64s,
        best: Split,
    ) -> None:
        """Replace `best` if this tile has a better split."""
        signs, lanes = layout.lane_signs[buckets.first_lane :], lane_numbers(LANES)
        is_allowed = (splat(buckets.allowed_lanes, np.int64, LANES) >> lanes) & 1 != 0
        missing = load(sums, scale.is_wide * buckets.channel_size, LANES) != 0
        scores, cuts = splat(-1, np.float64, LANES), splat(0, np.int64, LANES)
        sides = cuts
        for side in range(2 if count_true(missing & is_allowed) else 1):
            score, cut = sweep(scale, node, sums, buckets, signs, -side)
            better = (score > scores) | ((score == scores) & (cut < cuts))
            scores, cuts = where(better, score, scores), where(better, cut, cuts)
            sides = where(better, side, sides)
        scores = penalized(scores, load(penalties, 0, LANES))
        scores = where(is_allowed & (scores > 0.0), scores, -1.0)
        if count_true(scores >= best.score) == 0:
            return
        winner = NONE
        for lane in range(LANES):
            feature = layout.lane_features[buckets.first_lane + lane]
            if beats(scores[lane], feature, best):
                best.score, best.feature, winner = scores[lane], feature, lane
        if winner != NONE:
            best.cut, best.missing_left, best.set_start = cuts[winner], sides[winner], NONE
            add_up_left(scale, node, sums[winner:], buckets.channel_size, best)

    return scan


scan_packed = _scanner("packed", sweep_packed)
scan_general = _scanner("general", _sweep_general)

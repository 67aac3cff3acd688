"""Split a categorical feature: order its categories by mean gradient, then scan as for numbers.

The rules are in `trees.category_rules`. If a node has more categories than there are ranks,
neighbours in the order share a rank. Categories that have no row in the node go to the same side as
the missing values.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.routing import set_size_in_kernel
from hornbeam.core.tree import Node, Scale, Split
from hornbeam.jit import (
    Bytes,
    Float32s,
    Float64s,
    Int64s,
    Struct,
    Task,
    UInt16s,
    call,
    clear,
    inline,
    kernel,
    stack,
)
from hornbeam.jit.simd import convert, load, splat, store
from hornbeam.trees.category_rules import (
    HISTOGRAM_PENALTY,
    MOST_RANKS,
    cardinality_penalty,
    category_mean,
    evidence,
    pooled_mean,
    rare_below,
    rough_rank,
)
from hornbeam.trees.histogram.layout import LANES, HistogramLayout, Tile
from hornbeam.trees.histogram.quantize import read_sums
from hornbeam.trees.histogram.scan import Buckets

_CHANNEL_SIZE = (MOST_RANKS + 1) * LANES
_ALL_CHANNELS = 3 * _CHANNEL_SIZE
_WIDTH = 16


class CategoryScratch(Struct):
    """One thread's scratch buffers. `codes` and `ranks` have `stride` items for each lane."""

    stride: int
    codes: UInt16s
    ranks: Bytes
    means: Float32s
    """This array and those below serve one lane at a time."""
    gains: Float64s
    hessians: Float64s


def new_category_scratch(n_codes: int) -> CategoryScratch:
    stride = n_codes + _WIDTH
    codes, ranks = np.empty(stride * LANES, np.uint16), np.empty(stride * LANES, np.uint8)
    means = np.zeros(stride, np.float32)
    return CategoryScratch(stride, codes, ranks, means, *np.empty((2, stride)))


@inline
def _list_present(hessians: Int64s, step: int, n_codes: int, codes: UInt16s) -> int:
    count = 0
    for code in range(1, n_codes):
        codes[count] = code
        count += hessians[code * step] != 0
    return count


@inline
def _find_means(
    scale: Scale, node: Node, rare: float, count: int, scratch: CategoryScratch
) -> None:
    """`gains` holds the gradients on entry. The loops are separate so that two are vectorised."""
    means, gains, hessians = scratch.means, scratch.gains, scratch.hessians
    node_mean, l2, noise, total_evidence = node.gradient / node.hessian, scale.l2, scale.noise, 0.0
    for category in range(count):
        means[category] = mean = category_mean(gains[category], hessians[category], node_mean, l2)
        gains[category] = evidence(mean, hessians[category], l2, rare, noise)
    for category in range(count if rare else 0):
        total_evidence += gains[category]
    for category in range(count if total_evidence < 0 else 0):
        means[category] = pooled_mean(means[category], hessians[category], rare)


@inline
def _rank(means: Float32s, n_present: int, ranks: Bytes) -> None:
    """Ranks start at 1, and equal means share one."""
    if n_present <= MOST_RANKS:
        for start in range(0, n_present, _WIDTH):
            some, rank = load(means, start, _WIDTH), splat(1, np.int32, _WIDTH)
            for other in range(n_present):
                rank += convert(some > means[other], np.int32)
            store(ranks, start, convert(rank, np.uint8))
        return
    total_size = 1e-30
    for category in range(n_present):
        total_size += abs(means[category])
    typical = np.float32(total_size / n_present)
    for category in range(n_present):
        ranks[category] = rough_rank(means[category], typical)


@kernel
def scan_categories(
    layout: HistogramLayout,
    scale: Scale,
    node: Node,
    histogram: Int64s,
    tile: Tile,
    buckets: Buckets,
    scratch: CategoryScratch,
    scan: Task,
    best: Split,
    best_set: Bytes,
) -> None:
    ordered, penalties = stack(np.int64, _ALL_CHANNELS), stack(np.float64, LANES)
    n_present, means, step = stack(np.int64, LANES), scratch.means, tile.step
    features = layout.lane_features[buckets.first_lane :]
    clear(penalties)
    n_buckets = 1
    for lane in range(LANES):
        count = 0
        if buckets.allowed_lanes >> lane & 1:
            lane_sums = histogram[tile.start + lane :]
            codes = scratch.codes[lane * scratch.stride :]
            n_codes = layout.bins.features[features[lane]].n_codes
            count = _list_present(lane_sums[scale.is_wide * layout.n_slots :], step, n_codes, codes)
            for category in range(count):
                slot = codes[category] * step
                gradient, hessian, _ = read_sums(scale, lane_sums, layout.n_slots, slot)
                scratch.gains[category], scratch.hessians[category] = gradient, hessian
            _find_means(scale, node, rare_below(n_codes - 1, scale.row_hessian), count, scratch)
            _rank(means, count, scratch.ranks[lane * scratch.stride :])
            penalties[lane] = cardinality_penalty(count, scale.noise, HISTOGRAM_PENALTY)
            n_buckets = max(n_buckets, min(count, MOST_RANKS) + 1)
        n_present[lane] = count

    for channel in range(scale.n_channels):
        sums = ordered[channel * _CHANNEL_SIZE :]
        clear(sums[: n_buckets * LANES])
        for lane in range(LANES):
            if buckets.allowed_lanes >> lane & 1:
                lane_sums = histogram[channel * layout.n_slots + tile.start + lane :]
                sums[lane] = lane_sums[0]
                for at in range(lane * scratch.stride, lane * scratch.stride + n_present[lane]):
                    sums[scratch.ranks[at] * LANES + lane] += lane_sums[scratch.codes[at] * step]

    buckets.count, buckets.channel_size = n_buckets, _CHANNEL_SIZE
    call(scan, (layout, scale, node, ordered, buckets, penalties, best))
    for lane in range(LANES):
        if buckets.allowed_lanes >> lane & 1 and features[lane] == best.feature:
            for byte in range(set_size_in_kernel(layout.bins.features[best.feature].n_codes)):
                best_set[byte] = 255 * best.missing_left
            for at in range(lane * scratch.stride, lane * scratch.stride + n_present[lane]):
                code, goes_left = scratch.codes[at], np.int64(scratch.ranks[at] <= best.cut)
                best_set[code >> 3] ^= (goes_left ^ best.missing_left) << (code & 7)
            best.set_start = 0

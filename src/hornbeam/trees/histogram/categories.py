"""Split categories: put their levels in order of mean gradient, then scan as for numbers.

The best of all subsets is a cut of that order (Fisher 1958). With more levels in a node than a tile
has buckets, neighbours in the order share one. Levels with no row in the node go with the missing.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.cuts import MOST_RANKS, category_mean, evidence, handicap, rare_below, rough_rank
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
from hornbeam.jit.simd import convert, load, splat, store, where
from hornbeam.trees.histogram.layout import LANES, Layout, Tile
from hornbeam.trees.histogram.quantize import read_sums
from hornbeam.trees.histogram.scan import Buckets

_PLANE_SIZE = (MOST_RANKS + 1) * LANES
_ALL_PLANES = 3 * _PLANE_SIZE
_WIDTH = 16


class Ranking(Struct):
    """One thread's room. Each array has a stretch for each lane."""

    stretch: int
    codes: UInt16s
    ranks: Bytes
    means: Float32s
    """This and the rest are for one lane at a time."""
    gains: Float64s
    hessians: Float64s


def new_ranking(n_codes: int) -> Ranking:
    stretch = n_codes + _WIDTH
    codes, ranks = np.empty(stretch * LANES, np.uint16), np.empty(stretch * LANES, np.uint8)
    return Ranking(stretch, codes, ranks, np.zeros(stretch, np.float32), *np.empty((2, stretch)))


@inline
def _list_present(hessians: Int64s, step: int, n_codes: int, codes: UInt16s) -> int:
    count = 0
    for code in range(1, n_codes):
        codes[count] = code
        count += hessians[code * step] != 0
    return count


@inline
def _find_means(scale: Scale, node: Node, rare: float, count: int, ranking: Ranking) -> None:
    """`gains` starts with the gradients. The loops are apart so that two become vector code."""
    means, gains, hessians = ranking.means, ranking.gains, ranking.hessians
    node_mean, l2, noise, apart = node.gradient / node.hessian, scale.l2, scale.noise, 0.0
    for level in range(count):
        means[level] = mean = category_mean(gains[level], hessians[level], node_mean, l2)
        gains[level] = evidence(mean, hessians[level], l2, rare, noise)
    for level in range(count if rare else 0):
        apart += gains[level]
    for level in range(count if apart < 0 else 0):
        means[level] = where(hessians[level] < rare, np.float32(0), means[level])


@inline
def _rank(means: Float32s, n_present: int, ranks: Bytes) -> None:
    """Ranks start at 1, and equal means share one."""
    if n_present <= MOST_RANKS:
        for start in range(0, n_present, _WIDTH):
            own, rank = load(means, start, _WIDTH), splat(1, np.int32, _WIDTH)
            for other in range(n_present):
                rank += convert(own > means[other], np.int32)
            store(ranks, start, convert(rank, np.uint8))
        return
    spread = 1e-30
    for level in range(n_present):
        spread += abs(means[level])
    typical = np.float32(spread / n_present)
    for level in range(n_present):
        ranks[level] = rough_rank(means[level], typical)


@kernel
def scan_categories(
    layout: Layout,
    scale: Scale,
    node: Node,
    histogram: Int64s,
    tile: Tile,
    buckets: Buckets,
    ranking: Ranking,
    scan: Task,
    best: Split,
    best_set: Bytes,
) -> None:
    ordered, handicaps = stack(np.int64, _ALL_PLANES), stack(np.float64, LANES)
    n_present, means, step = stack(np.int64, LANES), ranking.means, tile.step
    features = layout.lane_features[buckets.first_lane :]
    clear(handicaps)
    n_buckets = 1
    for lane in range(LANES):
        count = 0
        if buckets.open_lanes >> lane & 1:
            own, codes = histogram[tile.start + lane :], ranking.codes[lane * ranking.stretch :]
            n_codes = layout.bins.features[features[lane]].n_codes
            count = _list_present(own[scale.is_wide * layout.n_slots :], step, n_codes, codes)
            for level in range(count):
                gradient, hessian, _ = read_sums(scale, own, layout.n_slots, codes[level] * step)
                ranking.gains[level], ranking.hessians[level] = gradient, hessian
            _find_means(scale, node, rare_below(n_codes - 1, scale.row_hessian), count, ranking)
            _rank(means, count, ranking.ranks[lane * ranking.stretch :])
            handicaps[lane] = handicap(count, scale.noise)
            n_buckets = max(n_buckets, min(count, MOST_RANKS) + 1)
        n_present[lane] = count

    for plane in range(scale.n_channels):
        sums = ordered[plane * _PLANE_SIZE :]
        clear(sums[: n_buckets * LANES])
        for lane in range(LANES):
            if buckets.open_lanes >> lane & 1:
                own = histogram[plane * layout.n_slots + tile.start + lane :]
                sums[lane] = own[0]
                for level in range(
                    lane * ranking.stretch, lane * ranking.stretch + n_present[lane]
                ):
                    sums[ranking.ranks[level] * LANES + lane] += own[ranking.codes[level] * step]

    buckets.count, buckets.plane_size = n_buckets, _PLANE_SIZE
    call(scan, (layout, scale, node, ordered, buckets, handicaps, best))
    for lane in range(LANES):
        if buckets.open_lanes >> lane & 1 and features[lane] == best.feature:
            for byte in range(set_size_in_kernel(layout.bins.features[best.feature].n_codes)):
                best_set[byte] = 255 * best.missing_left
            for level in range(lane * ranking.stretch, lane * ranking.stretch + n_present[lane]):
                code, goes_left = ranking.codes[level], np.int64(ranking.ranks[level] <= best.cut)
                best_set[code >> 3] ^= (goes_left ^ best.missing_left) << (code & 7)
            best.set_start = 0

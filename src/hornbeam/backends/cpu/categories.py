"""Split categories: put their levels in order of mean gradient, then scan as for numbers.

The best of all subsets is a cut of that order (Fisher 1958). With more levels in a node than a tile
has buckets, neighbours in the order share one. Levels with no row in the node go with the missing.
"""

from __future__ import annotations

import numpy as np

from hornbeam.backends.cpu.layout import LANES, Layout, Tile
from hornbeam.backends.cpu.quantize import read_sums
from hornbeam.backends.cpu.scan import Buckets
from hornbeam.core.cuts import MOST_RANKS, evidence, handicap, level_mean, rare_below, rough_rank
from hornbeam.core.routing import set_size_in_kernel
from hornbeam.core.tree import Node, Scale, Split
from hornbeam.jit import (
    Bytes,
    Float32s,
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
from hornbeam.jit.simd import count_true, load, splat, store

_PLANE_SIZE = (MOST_RANKS + 1) * LANES
_ALL_PLANES = 3 * _PLANE_SIZE
_WIDTH = 16


class Ranking(Struct):
    """One thread's room. Each array has a stretch for each lane."""

    stretch: int
    codes: UInt16s
    ranks: Bytes
    means: Float32s


def new_ranking(n_codes: int) -> Ranking:
    stretch = n_codes + _WIDTH
    codes, ranks = np.empty(stretch * LANES, np.uint16), np.empty(stretch * LANES, np.uint8)
    return Ranking(stretch, codes, ranks, np.empty(stretch, np.float32))


@inline
def _rank(means: Float32s, n_present: int, ranks: Bytes) -> None:
    """Ranks start at 1, and equal means share one."""
    if n_present <= MOST_RANKS:
        store(means, n_present, splat(np.inf, np.float32, _WIDTH))
        for level in range(n_present):
            mean, rank = means[level], 1
            for start in range(0, n_present, _WIDTH):
                rank += count_true(load(means, start, _WIDTH) < mean)
            ranks[level] = rank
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
    node_mean, l2 = node.gradient / node.hessian, scale.l2
    features = layout.lane_features[buckets.first_lane :]
    clear(handicaps)
    n_buckets = 1
    for lane in range(LANES):
        count = 0
        if buckets.open_lanes >> lane & 1:
            own, codes = histogram[tile.start + lane :], ranking.codes[lane * ranking.stretch :]
            n_codes = layout.bins.features[features[lane]].n_codes
            rare, apart = rare_below(n_codes - 1, scale.row_hessian), 0.0
            for code in range(1, n_codes):
                gradient, hessian, _ = read_sums(scale, own, layout.n_slots, code * step)
                codes[count], means[count] = code, level_mean(gradient, hessian, node_mean, l2)
                apart += evidence(means[count], hessian, l2, rare, scale.noise)
                count += hessian != 0
            for level in range(count if apart < 0 else 0):
                hessian = read_sums(scale, own, layout.n_slots, codes[level] * step)[1]
                means[level] = np.float32(0) if hessian < rare else means[level]
            _rank(means, count, ranking.ranks[lane * ranking.stretch :])
            handicaps[lane] = handicap(count, scale.noise)
            n_buckets = max(n_buckets, min(count, MOST_RANKS) + 1)
        n_present[lane] = count

    for plane in range(scale.n_planes):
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

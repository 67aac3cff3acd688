"""Choose the one cut that gains most over all the nodes of a level, for symmetric trees."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from hornbeam.core.criteria import separation
from hornbeam.core.tree import NONE, SPLIT, Node, Scale, beats
from hornbeam.jit import Array, Float32s, Int64s, Struct, clear, inline, kernel
from hornbeam.jit.simd import convert, load, minimum, splat, store, where
from hornbeam.trees.histogram.layout import LANES
from hornbeam.trees.histogram.search import SplitSearch, histogram_of


class LevelScan(Struct):
    search: SplitSearch
    nodes: Int64s
    """The number of nodes in the level, followed by their numbers."""
    candidates: Annotated[Array, SPLIT]
    """Each tile's best split. Here `set_start` holds the feature's lane."""
    stride: int
    scores: Float32s
    """Threads × `stride`."""


def new_level_scan(search: SplitSearch, n_threads: int) -> LevelScan:
    tiles = search.layout.tiles[: len(search.layout.tiles) * search.is_symmetric]
    stride = LANES * int(tiles["n_codes"].max(initial=0))
    nodes, candidates = np.zeros(len(search.tree.nodes) + 1, np.int64), np.zeros(len(tiles), SPLIT)
    return LevelScan(search, nodes, candidates, stride, np.empty(stride * n_threads, np.float32))


@inline
def _add_scores(
    scale: Scale,
    node: Node,
    sums: Int64s,
    channel_size: int,
    n_buckets: int,
    side: int,
    scores: Float32s,
) -> None:
    l2, min_hessian = scale.l2, np.float32(scale.min_hessian)
    per_curvature = 1.0 / (node.hessian + 2.0 * l2)
    hessians = sums[scale.is_wide * channel_size :]
    first, second = load(sums, 0, LANES) & -side, load(hessians, 0, LANES) & -side
    for bucket in range(1, n_buckets):
        first += load(sums, bucket * LANES, LANES)
        gradient, hessian = first >> 32, first & 0xFFFFFFFF
        if scale.is_wide:
            second += load(hessians, bucket * LANES, LANES)
            gradient, hessian = first, second
        left, right = convert(hessian, np.float32), convert(node.hessian - hessian, np.float32)
        score = separation(
            convert(gradient, np.float32),
            convert(node.gradient - gradient, np.float32),
            (left + l2) * per_curvature,
            (right + l2) * per_curvature,
        )
        score = where(minimum(left, right) >= min_hessian, score * per_curvature, 0.0)
        store(scores, bucket * LANES, load(scores, bucket * LANES, LANES) + score)


@kernel
def scan_level(level: LevelScan, number: int, thread: int) -> None:
    search = level.search
    layout, tree = search.layout, search.tree
    tile, best = layout.tiles[number], level.candidates[number]
    best.score, best.feature = 0.0, NONE
    allowed_lanes = tile.ordered_lanes
    if len(search.allowed_lanes):
        allowed_lanes &= search.allowed_lanes[number]
    if allowed_lanes == 0:
        return
    features, has_missing = layout.lane_features[number * LANES :], 0
    for lane in range(LANES):
        if allowed_lanes >> lane & 1:
            has_missing |= layout.bins.features[features[lane]].has_missing
    scores = level.scores[thread * level.stride :]
    for side in range(1 + has_missing):
        clear(scores[: tile.n_codes * LANES])
        for position in range(1, level.nodes[0] + 1):
            node = level.nodes[position]
            sums = histogram_of(search, node)[tile.start :]
            _add_scores(
                tree.scale, tree.nodes[node], sums, layout.n_slots, tile.n_codes, side, scores
            )
        top, cuts = splat(0, np.float32, LANES), splat(0, np.int32, LANES)
        for bucket in range(1, tile.n_codes):
            score = load(scores, bucket * LANES, LANES)
            cuts, top = where(score > top, bucket, cuts), where(score > top, score, top)
        for lane in range(LANES):
            if allowed_lanes >> lane & 1 and beats(np.float64(top[lane]), features[lane], best):
                best.score, best.cut, best.missing_left = top[lane], cuts[lane], side
                best.feature, best.set_start = features[lane], lane

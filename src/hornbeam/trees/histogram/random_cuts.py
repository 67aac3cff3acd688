"""Try one random cut of each feature in a tile, as extra trees do.

The cut is drawn uniformly from those between the node's lowest and highest codes. The buckets on
each side of it become one, and the ordinary scan scores what is left.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.random import RESOLUTION, derive, draw
from hornbeam.core.tree import ALL_CODES, Node, Scale, Split
from hornbeam.jit import Float64s, Int64s, Task, call, inline, kernel, stack
from hornbeam.jit.simd import convert, load, maximum, minimum, splat, store, where
from hornbeam.trees.histogram.layout import LANES, HistogramLayout
from hornbeam.trees.histogram.quantize import node_sum
from hornbeam.trees.histogram.scan import Buckets

_CHANNEL_SIZE = 3 * LANES
_ALL_CHANNELS = 3 * _CHANNEL_SIZE


@inline
def _draw_cuts(key: int, features: Any, hessians: Int64s, n_buckets: int) -> Any:
    lowest, highest = splat(n_buckets, np.int64, LANES), splat(0, np.int64, LANES)
    for bucket in range(1, n_buckets):
        has_rows = load(hessians, bucket * LANES, LANES) != 0
        lowest = where(has_rows, minimum(lowest, bucket), lowest)
        highest = where(has_rows, bucket, highest)
    # Other counters make the keys of the node's children and choose its features.
    fractions = convert(draw(derive(key, -1), features), np.float64) * (1 / RESOLUTION)
    return lowest + convert(fractions * convert(maximum(highest - lowest, 0), np.float64), np.int64)


@kernel
def scan_at_random(
    layout: HistogramLayout,
    scale: Scale,
    node: Node,
    sums: Int64s,
    buckets: Buckets,
    no_penalties: Float64s,
    scan: Task,
    best: Split,
) -> None:
    merged, features = stack(np.int64, _ALL_CHANNELS), layout.lane_features[buckets.first_lane :]
    hessians = sums[scale.is_wide * buckets.channel_size :]
    cuts = _draw_cuts(node.key, load(features, 0, LANES), hessians, buckets.count)
    for channel in range(scale.n_channels):
        channel_sums, left = sums[channel * buckets.channel_size :], splat(0, np.int64, LANES)
        for bucket in range(1, buckets.count):
            left += where(cuts >= bucket, load(channel_sums, bucket * LANES, LANES), 0)
        missing = load(channel_sums, 0, LANES)
        store(merged, channel * _CHANNEL_SIZE, missing)
        store(merged, channel * _CHANNEL_SIZE + LANES, left)
        right = node_sum(scale, node, channel) - missing - left
        store(merged, channel * _CHANNEL_SIZE + 2 * LANES, right)
    buckets.count, buckets.channel_size = 3, _CHANNEL_SIZE
    call(scan, (layout, scale, node, merged, buckets, no_penalties, best))
    for lane in range(LANES):
        if buckets.allowed_lanes >> lane & 1 and features[lane] == best.feature:
            best.cut = cuts[lane] if best.cut == 1 else ALL_CODES

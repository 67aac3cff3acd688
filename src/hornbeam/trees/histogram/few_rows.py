"""Scan a node that has far fewer rows than its features have bins.

Most of its histogram is empty. Each code is given a *rank*, which keeps its order among the node's
codes, and the ordinary scan is run on a short histogram of ranks. Ties go to the lowest cut, which
is never an empty bucket past the first, so the split is the one that the whole histogram gives.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.dataset import PANEL_LANES
from hornbeam.core.tree import Split
from hornbeam.jit import Bytes, Task, call, clear, inline, kernel, stack
from hornbeam.jit.simd import convert, load, minimum, reinterpret, splat, store
from hornbeam.trees.histogram.fill import add_lanes, eight_codes
from hornbeam.trees.histogram.layout import LANES, MOST_FEW_ROWS, HistogramLayout, Unit
from hornbeam.trees.histogram.partition import RowSet, rows_of
from hornbeam.trees.histogram.quantize import RowChannels, channel_values
from hornbeam.trees.histogram.scan import BUCKETS

_KEPT_CODES = 2
"""The missing values' code and the lowest other code keep their numbers as ranks."""
_CELLS = (MOST_FEW_ROWS + 1) * PANEL_LANES
_CHANNEL_SIZE = (MOST_FEW_ROWS + _KEPT_CODES) * LANES
_ALL_CHANNELS = 3 * _CHANNEL_SIZE


@inline
def _signed(codes: Bytes, start: int) -> Any:
    """The codes as signed bytes in the same order, which most processors compare in one step."""
    return reinterpret(load(codes, start, PANEL_LANES) ^ 128, np.int8)


@inline
def _rank(codes: Bytes, n_rows: int, ranks: Bytes) -> None:
    """Rank all of a panel's features at once, two rows at a time."""
    for start in range(0, n_rows * PANEL_LANES, 2 * PANEL_LANES):
        second = start + PANEL_LANES
        first_rank = second_rank = splat(_KEPT_CODES, np.uint8, PANEL_LANES)
        for other in range(0, n_rows * PANEL_LANES, PANEL_LANES):
            first_rank += convert(_signed(codes, other) < _signed(codes, start), np.uint8)
            second_rank += convert(_signed(codes, other) < _signed(codes, second), np.uint8)
        store(ranks, start, minimum(first_rank, load(codes, start, PANEL_LANES)))
        store(ranks, second, minimum(second_rank, load(codes, second, PANEL_LANES)))


@kernel
def scan_few_rows(
    layout: HistogramLayout,
    unit: Unit,
    row_set: RowSet,
    channels: RowChannels,
    number: int,
    allowed_lanes: Bytes,
    scan: Task,
    best: Split,
) -> None:
    """Replace `best` if the unit's ordered features have a better split."""
    scale, node = channels.tree.scale, channels.tree.nodes[number]
    codes, ranks = stack(np.uint8, _CELLS), stack(np.uint8, _CELLS)
    rows, n_rows, panel = stack(np.int64, MOST_FEW_ROWS), 0, layout.panels[unit.data_start :]
    for shard in range(row_set.shards.count):
        shard_rows = rows_of(row_set, shard, number)
        for position in range(len(shard_rows)):
            rows[n_rows] = row = shard_rows[position]
            store(codes, n_rows * PANEL_LANES, load(panel, row * unit.row_size, PANEL_LANES))
            n_rows += 1
    clear(codes[n_rows * PANEL_LANES : (n_rows + 1) * PANEL_LANES])
    _rank(codes, n_rows, ranks)

    sums, buckets = stack(np.int64, _ALL_CHANNELS), stack(BUCKETS, 1)[0]
    buckets.count, buckets.channel_size = n_rows + _KEPT_CODES, _CHANNEL_SIZE
    no_penalties = stack(np.float64, LANES)
    clear(no_penalties)
    for tile in range(unit.first_tile, unit.first_tile + unit.n_tiles):
        buckets.first_lane, buckets.allowed_lanes = tile * LANES, layout.tiles[tile].ordered_lanes
        buckets.allowed_lanes &= allowed_lanes[tile] if len(allowed_lanes) else 255
        if not buckets.allowed_lanes:
            continue
        first, earlier = (tile - unit.first_tile) * LANES, best.feature
        for channel in range(scale.n_channels):
            values, target = channel_values(channels, channel), sums[channel * _CHANNEL_SIZE :]
            clear(target[: buckets.count * LANES])
            for position in range(n_rows):
                row_ranks = eight_codes(ranks, position * PANEL_LANES + first)
                add_lanes(target, row_ranks, LANES, values[rows[position]])
        call(scan, (layout, scale, node, sums, buckets, no_penalties, best))
        if best.feature != earlier:
            lane, rank = first, best.cut
            while layout.lane_features[unit.first_tile * LANES + lane] != best.feature:
                lane += 1
            for cell in range(lane, n_rows * PANEL_LANES, PANEL_LANES):
                best.cut = codes[cell] if ranks[cell] == rank else best.cut

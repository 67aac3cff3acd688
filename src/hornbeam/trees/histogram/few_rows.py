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
from hornbeam.trees.histogram.layout import LANES, MOST_FEW_ROWS, Layout, Unit
from hornbeam.trees.histogram.partition import RowSet, rows_of
from hornbeam.trees.histogram.quantize import Planes, plane_of_rows
from hornbeam.trees.histogram.scan import BUCKETS

_KEPT_CODES = 2
"""The missing values' code and the first are their own ranks."""
_CELLS = (MOST_FEW_ROWS + 1) * PANEL_LANES
_PLANE_SIZE = (MOST_FEW_ROWS + _KEPT_CODES) * LANES
_ALL_PLANES = 3 * _PLANE_SIZE


@inline
def _signed(codes: Bytes, start: int) -> Any:
    """In the same order. Most processors compare only signed bytes in one step."""
    return reinterpret(load(codes, start, PANEL_LANES) ^ 128, np.int8)


@inline
def _rank(codes: Bytes, n_rows: int, ranks: Bytes) -> None:
    """All of a panel's features at once, two rows at a time."""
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
    layout: Layout,
    unit: Unit,
    row_set: RowSet,
    planes: Planes,
    number: int,
    open_lanes: Bytes,
    scan: Task,
    best: Split,
) -> None:
    """Replace `best` if the unit's ordered features have better."""
    scale, node = planes.tree.scale, planes.tree.nodes[number]
    codes, ranks = stack(np.uint8, _CELLS), stack(np.uint8, _CELLS)
    rows, n_rows, panel = stack(np.int64, MOST_FEW_ROWS), 0, layout.panels[unit.data_start :]
    for shard in range(row_set.shards.count):
        own = rows_of(row_set, shard, number)
        for position in range(len(own)):
            rows[n_rows] = row = own[position]
            store(codes, n_rows * PANEL_LANES, load(panel, row * unit.row_size, PANEL_LANES))
            n_rows += 1
    clear(codes[n_rows * PANEL_LANES : (n_rows + 1) * PANEL_LANES])
    _rank(codes, n_rows, ranks)

    sums, buckets = stack(np.int64, _ALL_PLANES), stack(BUCKETS, 1)[0]
    buckets.count, buckets.plane_size = n_rows + _KEPT_CODES, _PLANE_SIZE
    no_handicaps = stack(np.float64, LANES)
    clear(no_handicaps)
    for tile in range(unit.first_tile, unit.first_tile + unit.n_tiles):
        buckets.first_lane, buckets.open_lanes = tile * LANES, layout.tiles[tile].ordered_lanes
        buckets.open_lanes &= open_lanes[tile] if len(open_lanes) else 255
        if not buckets.open_lanes:
            continue
        first, earlier = (tile - unit.first_tile) * LANES, best.feature
        for plane in range(scale.n_channels):
            values, target = plane_of_rows(planes, plane), sums[plane * _PLANE_SIZE :]
            clear(target[: buckets.count * LANES])
            for position in range(n_rows):
                own_ranks = eight_codes(ranks, position * PANEL_LANES + first)
                add_lanes(target, own_ranks, LANES, values[rows[position]])
        call(scan, (layout, scale, node, sums, buckets, no_handicaps, best))
        if best.feature != earlier:
            lane, rank = first, best.cut
            while layout.lane_features[unit.first_tile * LANES + lane] != best.feature:
                lane += 1
            for cell in range(lane, n_rows * PANEL_LANES, PANEL_LANES):
                best.cut = codes[cell] if ranks[cell] == rank else best.cut

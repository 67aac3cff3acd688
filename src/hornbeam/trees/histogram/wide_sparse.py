"""Search a unit of very many sparse features, in most of which a node stores no value.

A node of few rows keeps no histogram: its stored values are added to a scratch one, and only the
tiles that they touch are scanned and cleared. A larger node has about one value for each tile, so
it can afford a pass over its histogram. Either way the split is the one that `search_unit` would
find.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.random import RESOLUTION, draw
from hornbeam.core.tree import NONE, Node, Split
from hornbeam.jit import Int64s, call, clear, inline, kernel, stack
from hornbeam.jit.simd import count_true, lane_bits, load, splat, store, where
from hornbeam.trees.histogram.fill import fill
from hornbeam.trees.histogram.layout import LANES, HistogramLayout, Unit
from hornbeam.trees.histogram.partition import count_rows, rows_of
from hornbeam.trees.histogram.quantize import channel_values, node_sum
from hornbeam.trees.histogram.scan import BUCKETS, Buckets, sweep_packed
from hornbeam.trees.histogram.search import SplitSearch, complete_tile, fill_unit, histogram_of


@inline
def is_drawn(key: int, features: Any, drawn_below: int) -> Any:
    """For one feature or a vector. Counters 0 and 1 make the keys of the node's children."""
    return draw(key, features + 2) < drawn_below


@inline
def drawn_lanes(layout: HistogramLayout, tile: int, key: int, drawn_below: int) -> Any:
    return lane_bits(is_drawn(key, load(layout.lane_features, tile * LANES, LANES), drawn_below))


@inline
def _balance_tile(search: SplitSearch, node: Node, number: int, histogram: Int64s) -> None:
    """Make each lane add up to the node's sums, by way of the code that lists leave out."""
    layout, scale = search.layout, search.tree.scale
    tile, unlisted = layout.tiles[number], load(layout.lane_unlisted, number * LANES, LANES)
    for channel in range(scale.n_channels):
        sums = histogram[channel * layout.n_slots + tile.start :]
        rest = splat(node_sum(scale, node, channel), np.int64, LANES)
        for code in range(tile.n_codes):
            rest -= load(sums, code * LANES, LANES)
        for code in range(tile.n_codes):
            listed = load(sums, code * LANES, LANES)
            store(sums, code * LANES, where(unlisted == code, listed + rest, listed))


@kernel
def _scan_tile(
    search: SplitSearch,
    entry: int,
    node: Node,
    number: int,
    sums: Int64s,
    buckets: Buckets,
    best: Split,
) -> None:
    layout, scale, no_penalties = search.layout, search.tree.scale, stack(np.float64, LANES)
    buckets.first_lane, buckets.allowed_lanes = number * LANES, layout.tiles[number].ordered_lanes
    if search.drawn_below < RESOLUTION:
        buckets.allowed_lanes &= drawn_lanes(layout, number, node.key, search.drawn_below)
    elif len(search.allowed_lanes):
        buckets.allowed_lanes &= search.allowed_lanes[entry * len(layout.tiles) + number]
    if not buckets.allowed_lanes:
        return
    clear(no_penalties)
    scan = search.scan_wide if scale.is_wide else search.scan
    if search.cuts_at_random:
        call(search.scan_at_random, (layout, scale, node, sums, buckets, no_penalties, scan, best))
    else:
        call(scan, (layout, scale, node, sums, buckets, no_penalties, best))


@inline
def _search_tile(
    search: SplitSearch, entry: int, node: Node, number: int, histogram: Int64s, best: Split
) -> None:
    """Nearly all tiles lose, which their scores show before any feature is drawn."""
    layout, scale, buckets = search.layout, search.tree.scale, stack(BUCKETS, 1)[0]
    _balance_tile(search, node, number, histogram)
    sums = histogram[layout.tiles[number].start :]
    buckets.count, buckets.channel_size = layout.tiles[number].n_codes, layout.n_slots
    if search.is_plain and not scale.is_wide and not count_true(load(sums, 0, LANES) != 0):
        scores = sweep_packed(scale, node, sums, buckets, layout.lane_signs, 0)[0]
        if not count_true(scores >= best.score):
            return
    _scan_tile(search, entry, node, number, sums, buckets, best)


@kernel
def _search_histogram(
    search: SplitSearch, unit: Unit, entry: int, number: int, best: Split
) -> None:
    node, histogram = search.tree.nodes[number], histogram_of(search, number)
    for tile in range(unit.first_tile, unit.first_tile + unit.n_tiles):
        _search_tile(search, entry, node, tile, histogram, best)


@kernel
def _search_rows(
    search: SplitSearch, unit: Unit, entry: int, number: int, thread: int, best: Split
) -> None:
    layout = search.layout
    n_channels = search.tree.scale.n_channels
    scratch = search.scratch[thread]
    starts, node, n_touched = layout.list_starts[unit.data_start :], search.tree.nodes[number], 0
    for shard in range(search.row_set.shards.count):
        rows = rows_of(search.row_set, shard, number)
        for channel in range(n_channels):
            values = channel_values(search.channels, channel)
            fill(layout, unit, rows, values, scratch.histogram[channel * layout.n_slots :])
        for position in range(len(rows)):
            for place in range(starts[rows[position]], starts[rows[position] + 1]):
                tile = layout.tile_of_vector[layout.lists[place] // LANES]
                scratch.touched[n_touched] = tile
                n_touched += not scratch.is_touched[tile]
                scratch.is_touched[tile] = True
    for at in range(n_touched):
        touched = scratch.touched[at]
        _search_tile(search, entry, node, touched, scratch.histogram, best)
        scratch.is_touched[touched] = False
        for channel in range(n_channels):
            sums = scratch.histogram[channel * layout.n_slots + layout.tiles[touched].start :]
            for code in range(layout.tiles[touched].n_codes):
                store(sums, code * LANES, splat(0, np.int64, LANES))


@kernel
def _subtract_rows(search: SplitSearch, unit: Unit, number: int, histogram: Int64s) -> None:
    """Only from the listed codes: the others are balanced when they are searched."""
    layout = search.layout
    starts = layout.list_starts[unit.data_start :]
    for channel in range(search.tree.scale.n_channels):
        values = channel_values(search.channels, channel)
        sums = histogram[channel * layout.n_slots :]
        for shard in range(search.row_set.shards.count):
            rows = rows_of(search.row_set, shard, number)
            for position in range(len(rows)):
                row = rows[position]
                for place in range(starts[row], starts[row + 1]):
                    sums[layout.lists[place]] -= values[row]


@inline
def _has_histogram(search: SplitSearch, unit: Unit, number: int) -> Any:
    return number != NONE and count_rows(search.row_set, number) > unit.few_rows


@kernel
def search_wide_unit(search: SplitSearch, job: int, unit_number: int, thread: int) -> None:
    unit, work = search.layout.units[unit_number], search.jobs[job]
    if _has_histogram(search, unit, work.filled):
        if not work.is_shared:
            fill_unit(search, job, unit, 0, search.row_set.shards.count)
        for tile in range(unit.n_tiles if work.is_shared or work.sibling != NONE else 0):
            complete_tile(search, job, unit.first_tile + tile, False)
    elif _has_histogram(search, unit, work.sibling):
        _subtract_rows(search, unit, work.filled, histogram_of(search, work.sibling))
    for entry in range(2 * job, 2 * job + 2):
        best = search.candidates[entry * len(search.layout.units) + unit_number]
        best.score, best.feature = 0.0, NONE
        number = work.sibling if entry & 1 else work.filled
        if number == NONE or not search.tree.nodes[number].may_split:
            continue
        if _has_histogram(search, unit, number):
            _search_histogram(search, unit, entry, number, best)
        else:
            _search_rows(search, unit, entry, number, thread, best)

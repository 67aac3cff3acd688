"""Build the histograms of a batch of nodes, and find each node's best split in each unit.

A *job* fills the histogram of one node from its rows and, if the node's sibling holds their
parent's histogram, subtracts to get the sibling's. A job with many rows is *shared* among the
threads: each fills a partial histogram from its shard, and these are added up. Otherwise one thread
fills, subtracts and scans a unit while it is in cache. A node of very few rows needs no histogram
of a panel's numeric features (see `few_rows`), and nor do its descendants.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.tree import NONE, SPLIT, Tree
from hornbeam.jit import (
    Array,
    Bytes,
    Int32s,
    Int64s,
    Struct,
    Task,
    aligned_empty,
    call,
    clear,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.simd import load, splat, store
from hornbeam.trees.histogram.categories import CategoryScratch
from hornbeam.trees.histogram.fill import fill
from hornbeam.trees.histogram.layout import LANES, LISTS, HistogramLayout, Unit
from hornbeam.trees.histogram.partition import RowSet, count_rows, rows_of
from hornbeam.trees.histogram.quantize import RowChannels, channel_values, node_sum
from hornbeam.trees.histogram.scan import BUCKETS

JOB = record(filled=np.int64, sibling=np.int64, is_shared=np.int64)
COMPLETE = 2
"""The value of `is_shared` once the partial histograms have been added up."""
BATCH = record(n_jobs=np.int64, n_parents=np.int64)
_ROWS_PER_STOP_CHECK = 2**18


class SparseScratch(Struct):
    """One thread's buffers for `wide_sparse`. Between nodes, the histogram and flags are zero."""

    histogram: Int64s
    is_touched: Bytes
    touched: Int32s


def new_sparse_scratch(layout: HistogramLayout, n_channels: int) -> SparseScratch:
    n_tiles = len(layout.tiles) if len(layout.tile_of_vector) else 0
    histogram = aligned_empty(n_channels * LANES * len(layout.tile_of_vector), np.int64)
    histogram[:] = 0
    return SparseScratch(histogram, np.zeros(n_tiles, np.uint8), np.empty(n_tiles + 1, np.int32))


class SplitSearch(Struct):
    """The buffers and kernels of a search. A job has two *entries*: its node and the sibling."""

    layout: HistogramLayout
    row_set: RowSet
    channels: RowChannels
    tree: Tree
    batch: Annotated[Any, BATCH]
    jobs: Annotated[Array, JOB]
    histograms: Int64s
    parts: Int64s
    outbox: Int64s
    """The buffer for what workers send each other."""
    allowed_lanes: Bytes
    """For each entry and tile, the lanes that may be split on. Empty if all always may."""
    candidates: Annotated[Array, SPLIT]
    """The best split for each entry and unit."""
    set_size: int
    candidate_sets: Bytes
    category_scratch: tuple[CategoryScratch, ...]
    scan: Task
    scan_wide: Task
    scan_categories: Task
    scan_few_rows: Task
    ranks_few_rows: bool
    cuts_at_random: bool
    scan_at_random: Task
    is_symmetric: bool
    """Whether histograms are only filled here, because `level_scan` scans a whole level at once."""
    is_plain: bool
    """Whether there is no L1 penalty, limit on rows or monotone constraint."""
    search_wide_unit: Task
    scratch: tuple[SparseScratch, ...]
    drawn_below: int
    """If below `RESOLUTION`, wide units sample features themselves and ignore `allowed_lanes`."""


@inline
def is_stopped(search: SplitSearch) -> Any:
    """Whether the fit was interrupted, in which case histograms may lack rows."""
    return search.channels.rows.stop[0]


@inline
def histogram_of(search: SplitSearch, node: int) -> Int64s:
    size = search.tree.scale.n_channels * search.layout.n_slots
    return search.histograms[search.tree.nodes[node].slot * size :]


@inline
def part_of(search: SplitSearch, job: int, shard: int) -> Int64s:
    if shard == 0:
        return histogram_of(search, search.jobs[job].filled)
    size = search.tree.scale.n_channels * search.layout.n_slots
    return search.parts[(job * (search.row_set.shards.count - 1) + shard - 1) * size :]


@kernel
def fill_unit(search: SplitSearch, job: int, unit: Unit, first_shard: int, n_shards: int) -> None:
    layout, node = search.layout, search.jobs[job].filled
    for channel in range(search.tree.scale.n_channels):
        sums = part_of(search, job, first_shard)[channel * layout.n_slots :]
        clear(sums[unit.start : unit.stop])
        for shard in range(first_shard, first_shard + n_shards):
            rows = rows_of(search.row_set, shard, node)
            for start in range(0, len(rows), _ROWS_PER_STOP_CHECK):
                if not is_stopped(search):
                    some = rows[start : min(start + _ROWS_PER_STOP_CHECK, len(rows))]
                    fill(layout, unit, some, channel_values(search.channels, channel), sums)


@kernel
def fill_shared(search: SplitSearch, shard: int, thread: int) -> None:
    for job in range(search.batch.n_jobs):
        if search.jobs[job].is_shared:
            for unit in range(len(search.layout.units)):
                fill_unit(search, job, search.layout.units[unit], shard, 1)


@inline
def complete_tile(search: SplitSearch, job: int, number: int, is_listed: bool) -> None:
    layout, tree, work = search.layout, search.tree, search.jobs[job]
    tile = layout.tiles[number]
    size = tile.n_codes * tile.step
    for channel in range(tree.scale.n_channels):
        start = channel * layout.n_slots + tile.start
        sums = histogram_of(search, work.filled)[start:]
        for shard in range(1, search.row_set.shards.count if work.is_shared == 1 else 0):
            part = part_of(search, job, shard)[start:]
            for slot in range(0, size, LANES):
                store(sums, slot, load(sums, slot, LANES) + load(part, slot, LANES))
        listed = splat(0, np.int64, LANES)
        sibling = sums
        if work.sibling != NONE:
            sibling = histogram_of(search, work.sibling)[start:]
            for slot in range(0, size, LANES):
                filled = load(sums, slot, LANES)
                listed += filled
                store(sibling, slot, load(sibling, slot, LANES) - filled)
        elif is_listed:
            for slot in range(0, size, LANES):
                listed += load(sums, slot, LANES)
        if is_listed:
            total = node_sum(tree.scale, tree.nodes[work.filled], channel)
            for lane in range(LANES):
                unlisted = total - listed[lane]
                slot = layout.lane_unlisted[number * LANES + lane] * LANES + lane
                sums[slot] += unlisted
                if work.sibling != NONE:
                    sibling[slot] -= unlisted


@inline
def _has_few_rows(search: SplitSearch, unit: Unit, node: int) -> Any:
    if not search.ranks_few_rows or not unit.few_rows:
        return False
    return node == NONE or count_rows(search.row_set, node) <= unit.few_rows


@kernel
def search_unit(search: SplitSearch, task: int, thread: int) -> None:
    layout, scale, n_units = search.layout, search.tree.scale, len(search.layout.units)
    # Tasks go unit by unit, so that a thread tends to get the partial histograms that it filled.
    unit_number, job = task // search.batch.n_jobs, task % search.batch.n_jobs
    unit, work = layout.units[unit_number], search.jobs[job]
    if unit.is_wide and not search.is_symmetric:
        call(search.search_wide_unit, (search, job, unit_number, thread))
        return
    has_few = _has_few_rows(search, unit, work.filled), _has_few_rows(search, unit, work.sibling)
    both_few = has_few[0] & has_few[1]
    if not work.is_shared and (unit.has_categories or not both_few):
        fill_unit(search, job, unit, 0, search.row_set.shards.count)
    scan = search.scan_wide if scale.is_wide else search.scan
    buckets, no_penalties = stack(BUCKETS, 1)[0], stack(np.float64, LANES)
    clear(no_penalties)
    for entry in range(2 * job, 2 * job + 2):
        best = search.candidates[entry * n_units + unit_number]
        best.score, best.feature = 0.0, NONE
        node_number = work.sibling if entry & 1 else work.filled
        if has_few[entry & 1] and node_number != NONE and search.tree.nodes[node_number].may_split:
            first = min(entry * len(layout.tiles), len(search.allowed_lanes))
            allowed = search.allowed_lanes[first:]
            call(
                search.scan_few_rows,
                (layout, unit, search.row_set, search.channels, node_number, allowed, scan, best),
            )
    for number in range(unit.first_tile, unit.first_tile + unit.n_tiles):
        tile = layout.tiles[number]
        if both_few and not tile.category_lanes:
            continue
        complete_tile(search, job, number, unit.reads == LISTS)
        for entry in range(2 * job, 2 * job + (0 if search.is_symmetric else 2)):
            node_number = work.sibling if entry & 1 else work.filled
            if node_number == NONE or not search.tree.nodes[node_number].may_split:
                continue
            node, histogram = search.tree.nodes[node_number], histogram_of(search, node_number)
            candidate, allowed_lanes = entry * n_units + unit_number, 255
            best = search.candidates[candidate]
            if len(search.allowed_lanes):
                allowed_lanes = search.allowed_lanes[entry * len(layout.tiles) + number]
            buckets.first_lane = number * LANES
            buckets.allowed_lanes = allowed_lanes & tile.ordered_lanes
            if buckets.allowed_lanes and not has_few[entry & 1]:
                buckets.count, buckets.channel_size = tile.n_codes, layout.n_slots
                sums = histogram[tile.start :]
                if search.cuts_at_random:
                    call(
                        search.scan_at_random,
                        (layout, scale, node, sums, buckets, no_penalties, scan, best),
                    )
                else:
                    call(scan, (layout, scale, node, sums, buckets, no_penalties, best))
            buckets.allowed_lanes = allowed_lanes & tile.category_lanes
            if buckets.allowed_lanes:
                scratch = search.category_scratch[thread]
                best_set = search.candidate_sets[candidate * search.set_size :]
                call(
                    search.scan_categories,
                    (layout, scale, node, histogram, tile, buckets, scratch, scan, best, best_set),
                )

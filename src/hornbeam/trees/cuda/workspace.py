"""Allocate the device's buffers and launch each step's kernels. The host sees only nodes."""

from __future__ import annotations

from functools import partial

import numpy as np

from hornbeam.core.fixed_point import ALL_WEIGHT
from hornbeam.core.routing import set_size
from hornbeam.core.tree import NODE, NONE, SCALE, SPLIT
from hornbeam.jit import Array
from hornbeam.jit.cuda import block_size, device_empty, read, to_device, write
from hornbeam.trees.cuda import histograms
from hornbeam.trees.cuda.arrays import SEGMENT, in_chunks
from hornbeam.trees.cuda.encoding import DeviceCodes
from hornbeam.trees.cuda.gradients import quantize_rows
from hornbeam.trees.cuda.partition import ROWS_PER_THREAD, add_leaves, partition_rows
from hornbeam.trees.cuda.rows import DeviceRows
from hornbeam.trees.cuda.search import SEARCH_THREADS, choose_features, scan_features
from hornbeam.trees.histogram.grower import HistogramGrower
from hornbeam.trees.histogram.quantize import RowChannels

MOST_PARENTS = 512
POOL_BYTES = 2**30
"""For the histograms of a batch, and again for those of the nodes that wait."""
FEWEST_IN_CHUNK, _FILL_BLOCKS = 2048, 1024
"""A block adds all its buckets to global memory, so it should have many more rows than that."""


class DeviceWorkspace:
    def __init__(self, codes: DeviceCodes, host: HistogramGrower) -> None:
        search, tree, max_leaves = host.search, host.search.tree, host.max_leaves
        self._codes, self._tree, self._signs = codes, tree, to_device(host.signs)
        self._totals, features = device_empty(4, np.int64), search.layout.bins.features
        n_channels = 2 + (search.channels.penalties.min_count > 1)
        sizes = np.zeros(codes.words.shape[1] * 32 // codes.n_bits, np.int64)
        sizes[: len(features)] = features["n_codes"] * (features["commonest_fraction"] < 1)
        self._starts = to_device(np.where(sizes > 0, np.cumsum(sizes) - sizes, NONE))
        word_sizes = sizes.reshape(codes.words.shape[1], -1).sum(axis=1)
        capacities = [histograms.SHARED_BYTES // (size * n_channels) for size in (4, 8)]
        group = partial(histograms.group_words, word_sizes, block_size(histograms.FILL_THREADS))
        self._groups = [to_device(group(capacity)) for capacity in capacities]

        in_pool = POOL_BYTES // (8 * n_channels * max(int(sizes.sum()), 1))
        most_parents = 1 if host.best_first else min(max_leaves // 4, MOST_PARENTS, in_pool // 2)
        self.n_parents = max(most_parents, 1)
        n_entries = 2 * self.n_parents
        self.n_slots = 2 * n_entries + min(max_leaves, in_pool)
        self._histograms = device_empty((self.n_slots, n_channels, int(sizes.sum())), np.int64)
        self._channels = device_empty((2, codes.n_rows), np.int64)
        self._rows, self._scales = device_empty(2 * codes.n_rows, np.int32), device_empty(1, SCALE)

        n_categories = features["n_codes"] * (features["is_category"] != 0)
        self._rank_starts = to_device(np.cumsum(n_categories) - n_categories)
        self._ranks = device_empty((n_entries, int(n_categories.sum())), np.uint8)
        self._best_sets = device_empty((n_entries, set_size(int(n_categories.max()))), np.uint8)
        self._has_sets = bool(n_categories.any())
        n_masks = n_entries if len(search.allowed_lanes) else 1
        self._allowed = to_device(np.ones((n_masks, len(features)), np.uint8))
        self._candidates = device_empty((n_entries, len(features)), SPLIT)
        self._segments = device_empty(n_entries, SEGMENT)
        self._pairs = device_empty((n_entries, 2), np.int64)
        n_nodes = max(len(tree.nodes), n_entries)
        self._nodes, self._splits = device_empty(n_nodes, NODE), device_empty(n_nodes, SPLIT)
        self._values = device_empty(n_nodes, np.float64)
        self._sets = device_empty(len(tree.sets), np.uint8)

    def quantize(self, rows: DeviceRows, channels: RowChannels) -> int:
        """Fill the channels and give the root its sums. Return the weight of the lost rows."""
        tree, root = self._tree, self._tree.nodes[0]
        write(self._scales, tree.scale)
        write(self._totals, np.zeros(4, np.int64))
        quantize_rows.by_threads(
            rows.codes.n_rows,
            *(tree.state["output"][0], *rows.pairs, rows.weights, channels.weights_are_repeats),
            *(ALL_WEIGHT / channels.total_weight, self._scales, tree.state["row_key"][0]),
            *(channels.sampled_below, self._channels, self._rows, self._totals),
        )
        root["gradient"], root["hessian"], count, lost = read(self._totals).tolist()
        root["count"] = count if tree.scale["min_count"][0] else 0
        return int(lost)

    def fill(self, ranges: Array, slots: Array) -> None:
        """For each job, the range of its rows, and the slots of its node and the sibling."""
        codes, is_wide, n_jobs = self._codes, int(self._tree.scale["is_wide"][0]), len(ranges)
        groups, n_rows = self._groups[is_wide], int((ranges["stop"] - ranges["start"]).sum())
        chunk_size = max(-(-n_rows * len(groups) // _FILL_BLOCKS), FEWEST_IN_CHUNK)
        segments, n_chunks = in_chunks(ranges["start"], ranges["stop"], chunk_size)
        write(self._segments, segments)
        write(self._pairs, slots)
        n_buckets, jobs = n_jobs * self._histograms.shape[2], (self._pairs, n_jobs)
        histograms.clear_filled.by_threads(n_buckets, *jobs, self._histograms)
        histograms.FILL[is_wide].by_blocks(
            n_chunks * len(groups),
            *(self._channels, codes.words, codes.n_bits, self._starts, groups, self._rows),
            *(self._segments, *jobs, n_chunks, chunk_size, self._histograms),
            threads=histograms.FILL_THREADS,
        )
        if slots[:, 1].max() != NONE:
            histograms.subtract_filled.by_threads(n_buckets, *jobs, self._histograms)

    def search(self, nodes: Array, allowed: Array, is_plain: bool) -> tuple[Array, Array]:
        """Each node's best split and its category set. `allowed` is empty if all features are."""
        count, binnings, ranks = len(nodes), self._codes.binnings, (self._rank_starts, self._ranks)
        write(self._nodes, nodes)
        write(self._allowed, allowed)
        scan_features.by_blocks(
            count * len(binnings),
            *(self._scales, is_plain, self._nodes, count, self._allowed, binnings, self._starts),
            *(self._signs, self._histograms, *ranks, self._candidates),
            threads=SEARCH_THREADS,
        )
        choose_features.by_threads(
            count, self._candidates, count, binnings, *ranks, self._splits, self._best_sets
        )
        sets = read(self._best_sets, count) if self._has_sets else np.empty(0, np.uint8)
        return read(self._splits, count), sets

    def _write_splits(self, splits: Array) -> None:
        write(self._splits, splits)
        write(self._sets, self._tree.sets[: self._tree.state["n_set_bytes"][0]])

    def partition(self, ranges: Array, splits: Array) -> tuple[Array, Array, Array]:
        """Where the left children's rows start, where the right's start, and where those stop."""
        codes, count = self._codes, len(ranges)
        starts, stops = ranges["start"].astype(np.int64), ranges["stop"].astype(np.int64)
        segments, n_chunks = in_chunks(starts, stops, block_size() * ROWS_PER_THREAD)
        write(self._segments, segments)
        write(self._pairs, np.zeros((count, 2), np.int64))
        self._write_splits(splits)
        partition_rows.by_blocks(
            n_chunks,
            *(codes.words, codes.n_bits, self._splits, self._sets, self._segments, count),
            *(n_chunks, self._rows, self._pairs),
        )
        across = np.where(starts < codes.n_rows, codes.n_rows, -codes.n_rows)
        return starts + across, starts + across + read(self._pairs, count)[:, 0], stops + across

    def add_leaves(self, row_sets: list[DeviceRows]) -> None:
        """Add the grown tree to the raw predictions of each set of rows."""
        tree = self._tree
        n_nodes, output = tree.state["n_nodes"][0], tree.state["output"][0]
        write(self._nodes, tree.nodes[:n_nodes])
        write(self._values, tree.values[:n_nodes])
        self._write_splits(tree.splits[:n_nodes])
        parts = self._nodes, self._splits, self._sets, self._values
        for rows in row_sets:
            codes, raw = rows.codes, rows.raw
            add_leaves.by_threads(codes.n_rows, codes.words, codes.n_bits, *parts, output, raw)

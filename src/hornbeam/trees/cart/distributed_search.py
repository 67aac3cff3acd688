"""Search a node whose rows lie on several workers.

A *bucket* holds the rows that no cut of the node can separate. Its sums are added over the workers,
and it then stands for its rows as one row of a small problem, which the ordinary search is run on.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.dataset import QUADS
from hornbeam.core.tree import NONE
from hornbeam.jit import Array, Int64s, Struct, UInt32s, inline, kernel, record
from hornbeam.jit.simd import where
from hornbeam.jit.team import run_tasks
from hornbeam.trees.cart.apply_split import NO_CODE, ModelNode, move_rows
from hornbeam.trees.cart.cut_search import coarsening
from hornbeam.trees.cart.feature_search import FeatureSearch, order_features, search_feature
from hornbeam.trees.cart.panel import NO_PANEL
from hornbeam.trees.cart.problem import (
    MOST_BUCKETS,
    PADDING,
    WEIGHTS,
    SearchScratch,
    new_context,
    new_scratch,
)
from hornbeam.trees.cart.read_codes import read_codes

_BUCKETING = record(
    feature=np.int64,
    cut=np.int64,  # If not NONE, there is one bucket on each side of it.
    low=np.int64,  # The codes that stand for the first and the last bucket.
    high=np.int64,
    shift=np.int64,
    size=np.int64,  # Including the missing values' bucket, which comes first.
    first_sum=np.int64,
)
_Bucketing = Annotated[Any, _BUCKETING]
_Bucketings = Annotated[Array, _BUCKETING]
_SUMS_PER_MESSAGE = 2**22


class _BucketJob(Struct):
    scratches: tuple[SearchScratch, ...]
    bucketings: _Bucketings
    results: Int64s


@inline
def _bucket_of(code: Any, cut: int, low: int, shift: int) -> int:
    return where(code == 0, 0, 1 + where(cut == NONE, (code - low) >> shift, np.int64(code > cut)))


@inline
def _read_buckets(scratch: SearchScratch, bucketing: _Bucketing) -> UInt32s:
    cut, low, shift = bucketing.cut, bucketing.low, bucketing.shift
    read_codes(scratch, bucketing.feature)
    buckets = scratch.codes[: scratch.context.node.n_rows]
    for position in range(len(buckets)):
        buckets[position] = _bucket_of(np.int64(buckets[position]), cut, low, shift)
    return buckets


@kernel
def _find_extent(job: _BucketJob, number: int, thread: int) -> None:
    """Find the highest code and the negated lowest or, given a cut, the nearest on each side."""
    scratch, cut = job.scratches[thread], job.bucketings[number].cut
    floor, ceiling = max(cut, 0), NO_CODE if cut == NONE else cut
    highest, lowest = 0, NO_CODE
    read_codes(scratch, job.bucketings[number].feature)
    codes = scratch.codes
    for position in range(scratch.context.node.n_rows):
        code = np.int64(codes[position])
        highest = max(highest, where(code <= ceiling, code, 0))
        lowest = min(lowest, where(code > floor, code, NO_CODE))
    job.results[2 * number], job.results[2 * number + 1] = highest, -lowest


@kernel
def _lay_out(scratch: SearchScratch, bucketings: _Bucketings, extents: Int64s) -> int:
    """Return how many sums there are."""
    context, n_sums = scratch.context, 0
    for number in range(len(bucketings)):
        each, highest, lowest = bucketings[number], extents[2 * number], -extents[2 * number + 1]
        if each.cut != NONE:
            each.low, each.high = highest, lowest
        else:
            each.low, each.high = min(lowest, highest), highest
            if not context.problem.bins.features[each.feature].is_category:
                random_cut, each.shift = coarsening(context, each.feature, each.low, each.high)
                each.cut = random_cut if random_cut else NONE
        each.size = 3 if each.cut != NONE else ((each.high - each.low) >> each.shift) + 2
        each.first_sum = n_sums
        n_sums += each.size * context.node.n_channels
    return n_sums


@kernel
def _add_buckets(job: _BucketJob, number: int, thread: int) -> None:
    context, bucketing = job.scratches[thread].context, job.bucketings[number]
    buckets = _read_buckets(job.scratches[thread], bucketing)
    for place in range(context.node.n_channels):
        channel = context.channels[place]
        sums = job.results[bucketing.first_sum + place * bucketing.size :]
        entry_buckets, values = buckets[channel.first_code :], context.values[channel.first_value :]
        for entry in range(channel.size):
            sums[entry_buckets[entry]] += values[entry]


@kernel
def _move_by_bucket(
    scratch: SearchScratch, bucketing: _Bucketing, goes_left: UInt32s, node: ModelNode
) -> int:
    buckets = _read_buckets(scratch, bucketing)
    for position in range(len(buckets)):
        scratch.local[position] = goes_left[buckets[position]]
    return move_rows(scratch, scratch.local, node, True)


class DistributedSearch:
    def __init__(self, search: FeatureSearch) -> None:
        self._search, self._shard = search, search.scratches[0]
        problem, rules = self._shard.context.problem, self._shard.context.rules
        features = problem.bins.features
        is_whole = (features["is_category"] > 0) | rules.is_exact
        self._size = size = int(features["n_codes"].max(initial=MOST_BUCKETS + 1, where=is_whole))
        columns = np.zeros_like(problem.codes.columns)
        columns["store"] = QUADS  # All features read the same codes.
        quads = np.empty(size, np.uint32)
        codes = replace(problem.codes, n_rows=size, columns=columns, quads=quads)
        context = new_context(replace(problem, codes=codes, panel=NO_PANEL), rules)
        values = np.empty((len(context.channels) + 1) * size + PADDING, np.int64)
        self.scratch = new_scratch(replace(context, values=values))
        context.rows[:size] = np.arange(size)

    def search(self) -> bool:
        """Leave the best split in the last of the candidates, and its buckets in `scratch`."""
        search, best = self._search, self._search.candidates[-1:]
        order = np.empty(search.n_features[0], np.int64)
        n_drawn, best["score"] = order_features(search, order), -np.inf
        step = max(min(n_drawn, _SUMS_PER_MESSAGE // len(self.scratch.context.values)), 1)
        for n_tried, feature in enumerate(self._load_each(order, step, NONE), 1):
            search_feature(self.scratch, feature, best)
            if n_tried >= n_drawn and best["score"][0] > -np.inf:
                break
        else:
            return False
        # A threshold lies between the exact codes on its two sides, which buckets may hide.
        is_category = self.scratch.context.problem.bins.features["is_category"][best["feature"][0]]
        next(self._load_each(best["feature"], 1, NONE if is_category else best["cut"][0]))
        return True

    def move_rows(self, node: Array) -> int:
        """Once the buckets are split, move this worker's rows. Return how many go left."""
        goes_left = np.zeros(self._bucketing["size"][0], np.uint32)
        goes_left[self._filled] = self.scratch.local[: len(self._filled)]
        return _move_by_bucket(self._shard, self._bucketing, goes_left, node)

    def _load_each(self, features: Array, step: int, cut: int) -> Iterator[int]:
        team, scratches = self._search.team, self._search.scratches
        for start in range(0, len(features), step):
            some = features[start : start + step]
            bucketings, extents = np.zeros(len(some), _BUCKETING), np.empty(2 * len(some), np.int64)
            bucketings["feature"], bucketings["cut"] = some, cut
            run_tasks(team, _find_extent, _BucketJob(scratches, bucketings, extents), len(some))
            sums = np.zeros(_lay_out(self._shard, bucketings, workers.highest(extents)), np.int64)
            run_tasks(team, _add_buckets, _BucketJob(scratches, bucketings, sums), len(some))
            sums = workers.total(sums)
            for number, feature in enumerate(some.tolist()):
                self._load_buckets(bucketings[number : number + 1], sums)
                yield feature

    def _load_buckets(self, bucketing: Array, sums: Array) -> None:
        _, _, low, high, shift, size, first = bucketing[0].tolist()
        shard, context = self._shard.context, self.scratch.context
        channels = context.channels[: shard.node["n_channels"][0]]
        channels[:], context.node[:] = shard.channels[: len(channels)], shard.node
        sums = sums[first : first + len(channels) * size].reshape(-1, size)
        weights = sums[channels["role"] & WEIGHTS > 0].sum(axis=0)
        codes = np.concatenate([[0], low + (np.arange(size - 2) << shift), [high]])
        self._bucketing, self._filled = bucketing, (filled := np.flatnonzero(weights))
        context.node["start"], context.node["n_rows"] = 0, len(filled)
        context.problem.codes.quads[: len(filled)] = codes[filled]
        values = np.vstack([weights, sums])[:, filled]
        context.values[: values.size] = values.ravel()
        channels["first_code"], channels["size"] = 0, len(filled)
        channels["first_value"] = np.arange(1, len(channels) + 1) * len(filled)

"""Search a node whose rows lie on several workers.

A *bucket* holds the rows that no cut of the node can part. Its sums are added over the workers, and
it then stands for its rows as one row of a small problem, which the ordinary search is run on.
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
from hornbeam.trees.cart.cuts import coarsening
from hornbeam.trees.cart.entries import read_codes
from hornbeam.trees.cart.features import FeatureSearch, order_features, search_feature
from hornbeam.trees.cart.panel import NO_PANEL
from hornbeam.trees.cart.problem import (
    MOST_BUCKETS,
    ROOM_AFTER,
    WEIGHTS,
    Bench,
    new_bench,
    new_focus,
)
from hornbeam.trees.cart.settle import ModelNode, move_rows

_BUCKETING = record(
    feature=np.int64,
    cut=np.int64,  # If not NONE, there is one bucket on each side of it.
    low=np.int64,  # The codes that stand for the first and the last bucket.
    high=np.int64,
    shift=np.int64,
    size=np.int64,  # With the missing rows' bucket, which comes first.
    first_sum=np.int64,
)
_Bucketing = Annotated[Any, _BUCKETING]
_Bucketings = Annotated[Array, _BUCKETING]
_NO_CODE = 2**32 - 1
_SUMS_A_MESSAGE = 2**22


class _Pass(Struct):
    benches: tuple[Bench, ...]
    bucketings: _Bucketings
    results: Int64s


@inline
def _bucket_of(code: Any, cut: int, low: int, shift: int) -> int:
    return where(code == 0, 0, 1 + where(cut == NONE, (code - low) >> shift, np.int64(code > cut)))


@inline
def _read_buckets(bench: Bench, bucketing: _Bucketing) -> UInt32s:
    cut, low, shift = bucketing.cut, bucketing.low, bucketing.shift
    read_codes(bench, bucketing.feature)
    buckets = bench.codes[: bench.focus.node.n_rows]
    for position in range(len(buckets)):
        buckets[position] = _bucket_of(np.int64(buckets[position]), cut, low, shift)
    return buckets


@kernel
def _find_extent(job: _Pass, number: int, member: int) -> None:
    """The highest code and, negated, the lowest; or with a cut, the nearest on its two sides."""
    bench, cut = job.benches[member], job.bucketings[number].cut
    floor, ceiling = max(cut, 0), _NO_CODE if cut == NONE else cut
    highest, lowest = 0, _NO_CODE
    read_codes(bench, job.bucketings[number].feature)
    codes = bench.codes
    for position in range(bench.focus.node.n_rows):
        code = np.int64(codes[position])
        highest = max(highest, where(code <= ceiling, code, 0))
        lowest = min(lowest, where(code > floor, code, _NO_CODE))
    job.results[2 * number], job.results[2 * number + 1] = highest, -lowest


@kernel
def _lay_out(bench: Bench, bucketings: _Bucketings, extents: Int64s) -> int:
    """Return how many sums there are."""
    focus, n_sums = bench.focus, 0
    for number in range(len(bucketings)):
        own, highest, lowest = bucketings[number], extents[2 * number], -extents[2 * number + 1]
        if own.cut != NONE:
            own.low, own.high = highest, lowest
        else:
            own.low, own.high = min(lowest, highest), highest
            if not focus.problem.bins.features[own.feature].is_category:
                random_cut, own.shift = coarsening(focus, own.feature, own.low, own.high)
                own.cut = random_cut if random_cut else NONE
        own.size = 3 if own.cut != NONE else ((own.high - own.low) >> own.shift) + 2
        own.first_sum = n_sums
        n_sums += own.size * focus.node.n_channels
    return n_sums


@kernel
def _add_buckets(job: _Pass, number: int, member: int) -> None:
    focus, own = job.benches[member].focus, job.bucketings[number]
    buckets = _read_buckets(job.benches[member], own)
    for place in range(focus.node.n_channels):
        plane, sums = focus.planes[place], job.results[own.first_sum + place * own.size :]
        theirs, values = buckets[plane.first_code :], focus.values[plane.first_value :]
        for entry in range(plane.size):
            sums[theirs[entry]] += values[entry]


@kernel
def _move_by_bucket(bench: Bench, own: _Bucketing, goes_left: UInt32s, node: ModelNode) -> int:
    buckets = _read_buckets(bench, own)
    for position in range(len(buckets)):
        bench.local[position] = goes_left[buckets[position]]
    return move_rows(bench, bench.local, node, True)


class Summary:
    def __init__(self, search: FeatureSearch) -> None:
        self._search, self._shard = search, search.benches[0]
        problem, rules = self._shard.focus.problem, self._shard.focus.rules
        features = problem.bins.features
        is_whole = (features["is_category"] > 0) | rules.is_exact
        self._size = size = int(features["n_codes"].max(initial=MOST_BUCKETS + 1, where=is_whole))
        columns = np.zeros_like(problem.codes.columns)
        columns["store"] = QUADS  # All features read the same codes.
        codes = replace(
            problem.codes, n_rows=size, columns=columns, quads=np.empty(size, np.uint32)
        )
        focus = new_focus(replace(problem, codes=codes, panel=NO_PANEL), rules)
        values = np.empty((len(focus.planes) + 1) * size + ROOM_AFTER, np.int64)
        self.bench = new_bench(replace(focus, values=values))
        focus.rows[:size] = np.arange(size)

    def search(self) -> bool:
        """Leave the best split in the last of the candidates, and its buckets on the bench."""
        search, best = self._search, self._search.candidates[-1:]
        order = np.empty(search.n_features[0], np.int64)
        n_drawn, best["score"] = order_features(search, order), -np.inf
        step = max(min(n_drawn, _SUMS_A_MESSAGE // len(self.bench.focus.values)), 1)
        for n_tried, feature in enumerate(self._each_on_bench(order, step, NONE), 1):
            search_feature(self.bench, feature, best)
            if n_tried >= n_drawn and best["score"][0] > -np.inf:
                break
        else:
            return False
        # A threshold lies between the very codes on its two sides, which buckets may hide.
        is_category = self.bench.focus.problem.bins.features["is_category"][best["feature"][0]]
        next(self._each_on_bench(best["feature"], 1, NONE if is_category else best["cut"][0]))
        return True

    def move_rows(self, node: Array) -> int:
        """After the split is settled on the bench. Return how many of this worker's go left."""
        goes_left = np.zeros(self._bucketing["size"][0], np.uint32)
        goes_left[self._filled] = self.bench.local[: len(self._filled)]
        return _move_by_bucket(self._shard, self._bucketing, goes_left, node)

    def _each_on_bench(self, features: Array, step: int, cut: int) -> Iterator[int]:
        team, benches = self._search.team, self._search.benches
        for start in range(0, len(features), step):
            some = features[start : start + step]
            bucketings, extents = np.zeros(len(some), _BUCKETING), np.empty(2 * len(some), np.int64)
            bucketings["feature"], bucketings["cut"] = some, cut
            run_tasks(team, _find_extent, _Pass(benches, bucketings, extents), len(some))
            sums = np.zeros(_lay_out(self._shard, bucketings, workers.highest(extents)), np.int64)
            run_tasks(team, _add_buckets, _Pass(benches, bucketings, sums), len(some))
            sums = workers.total(sums)
            for number, feature in enumerate(some.tolist()):
                self._put_on_bench(bucketings[number : number + 1], sums)
                yield feature

    def _put_on_bench(self, bucketing: Array, sums: Array) -> None:
        _, _, low, high, shift, size, first = bucketing[0].tolist()
        shard, focus = self._shard.focus, self.bench.focus
        planes = focus.planes[: shard.node["n_channels"][0]]
        planes[:], focus.node[:] = shard.planes[: len(planes)], shard.node
        sums = sums[first : first + len(planes) * size].reshape(-1, size)
        weights = sums[planes["role"] & WEIGHTS > 0].sum(axis=0)
        codes = np.concatenate([[0], low + (np.arange(size - 2) << shift), [high]])
        self._bucketing, self._filled = bucketing, (filled := np.flatnonzero(weights))
        focus.node["start"], focus.node["n_rows"] = 0, len(filled)
        focus.problem.codes.quads[: len(filled)] = codes[filled]
        values = np.vstack([weights, sums])[:, filled]
        focus.values[: values.size] = values.ravel()
        planes["first_code"], planes["size"] = 0, len(filled)
        planes["first_value"] = np.arange(1, len(planes) + 1) * len(filled)

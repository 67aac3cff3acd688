"""Choose each feature's bins.

A feature with no more values than bins gets an edge midway between each two. Any other gets bins of
about equal weight, and a value that would fill a bin gets one to itself. Large tables are sampled
by row number, but a feature that looks few-valued is read in full, so that no rare value is lost.
"""

from __future__ import annotations

from functools import partial
from queue import SimpleQueue
from typing import Annotated

import numpy as np

from hornbeam.core import workers
from hornbeam.core.dataset import BINNING, Binning, Bins
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    PiecedFeatures,
    Sources,
    SparseFeatures,
    read_keys,
    read_rows,
    rows_by_piece,
)
from hornbeam.core.keys import MISSING, key_between
from hornbeam.core.random import RESOLUTION, Purpose, draws
from hornbeam.core.schema import Schema
from hornbeam.core.tallies import Tally, merged, tally
from hornbeam.core.threads import map_in_threads
from hornbeam.core.weights import whole_weights
from hornbeam.data.bin_ends import bin_among_workers, end_bins
from hornbeam.jit import Array, Bytes, Int64s, Struct, inline, kernel

MAX_BINS = 65_535
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN = 2**17, 64
_KEYS_IN_CACHE, _MANY_ROWS, _FEATURES_PER_READ = 2**17, 2**18, 4
_ROWS_PER_READ, _KEYS_PER_PASS = 512, 2**24
_SHORT_COLUMN = 32
"""Up to so many entries, an insertion sort takes less time than a call to NumPy."""
_MEMORY_PER_KEY = 512
"""A pass reads one key for so many bytes of a worker's memory limit, and uses a tenth of them."""


class Sorted(Struct):
    """Some features' keys, each feature's in order."""

    bounds: Int64s
    keys: Int64s
    weights: Int64s
    """Empty if all are 1."""
    total_weight: int
    absent_keys: Int64s
    """What each feature holds in the rows that it has no key for."""


def learn_bins(
    features: Features,
    schema: Schema,
    rows: Array,
    weights: Array | None,
    max_bins: int,
    n_threads: int,
    keeps_values: bool = False,
) -> Bins:
    """Bins for every feature. `weights` has one for each of `rows`.

    `keeps_values` gives the form of `core.dataset` for trees that cut midway between values.
    """
    learner = _Learner(features, schema, max_bins, n_threads, keeps_values)
    every_feature = np.arange(schema.n_features)
    fraction = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * max_bins) / workers.count(rows)
    if fraction >= 1 or keeps_values:
        learner.learn(every_feature, rows, weights)
    else:
        first_row = workers.first(range(features.n_rows))
        kept = draws(0, Purpose.EDGES, rows, first_row) < fraction * RESOLUTION
        learner.learn(every_feature, rows[kept], None if weights is None else weights[kept])
        few_valued = np.flatnonzero(learner.binnings["n_values"] <= max_bins)
        learner.learn(few_valued, rows, weights, max_bins)
    is_category = learner.binnings["is_category"] != 0
    learner.binnings["n_codes"][is_category] = schema.category_counts[is_category] + 1
    return Bins(learner.binnings, np.concatenate(learner.edges))


class _Learner:
    def __init__(
        self, features: Features, schema: Schema, max_bins: int, n_threads: int, keeps_values: bool
    ) -> None:
        self._features, self._schema, self._keeps_values = features, schema, keeps_values
        self._max_bins, self._n_threads, self._n_edges = max_bins, n_threads, 0
        self.binnings = np.zeros(schema.n_features, BINNING)
        self.binnings["is_category"] = schema.category_counts >= 0
        self.binnings["is_category"][schema.ordered_columns] = False
        self.edges: list[Array] = []

    def learn(
        self, wanted: Array, rows: Array, weights: Array | None, n_values: int | None = None
    ) -> None:
        """`n_values` is about how many each feature has, if that is known."""
        if not len(wanted):
            return
        features, counts = self._features, None if weights is None else whole_weights(weights)
        if isinstance(features, PiecedFeatures):
            most_keys = min(_KEYS_PER_PASS, (workers.memory_limit() or 2**62) // _MEMORY_PER_KEY)
            size = max(most_keys // (n_values or workers.count(rows)), 1)
            for part in np.array_split(wanted, -(-len(wanted) // size)):
                if self._keeps_values and workers.size() > 1 and workers.count(rows) <= most_keys:
                    self._learn_whole_columns(part, read_rows(features.select(part), rows), counts)
                    continue
                count = _tally_pieces if n_values else _tally_at_once
                tallies = count(features.select(part), rows, counts, self._n_threads)
                # Deep trees take their bins from all rows, whose values one worker may not hold.
                if (
                    self._keeps_values
                    and workers.size() > 1
                    and workers.count(rows) > self._max_bins
                ):
                    for feature, counted in zip(part, tallies, strict=True):
                        self._learn_among_workers(np.array([feature]), counted)
                else:
                    tallies = workers.combine(tallies, lambda *each: list(map(merged, *each)))
                    self._keep(part, *self._choose_from(part, tallies))
            return
        if isinstance(features, DenseFeatures):
            size = max(
                _KEYS_IN_CACHE // len(rows), _FEATURES_PER_READ if len(rows) < _MANY_ROWS else 1
            )
            n_keys = min(size, len(wanted)) * len(rows)
            sort = partial(_sort_dense, features, rows, counts)
        else:
            size, n_keys = -(-len(wanted) // (4 * self._n_threads)), 0
            by_column = SparseFeatures(
                len(rows), features.keys.tocsr()[rows].tocsc(), features.absent_keys
            )
            sort = partial(_sort_sparse, by_column, counts)
        # Allocated here and reused, because malloc keeps what other threads have freed.
        buffers: SimpleQueue[Array] = SimpleQueue()
        for _ in range(self._n_threads):
            buffers.put(np.empty(n_keys + 2 * (len(rows) + 2), np.int64))

        def learn_part(part: Array) -> tuple[Array, Array]:
            scratch = buffers.get()
            try:
                return self._choose(part, sort(part, scratch), *scratch[n_keys:].reshape(2, -1))
            finally:
                buffers.put(scratch)

        parts = np.array_split(wanted, -(-len(wanted) // size))
        results = map_in_threads(learn_part, parts, self._n_threads)
        for part, (found, edges) in zip(parts, results, strict=True):
            self._keep(part, found, edges)

    def _learn_whole_columns(self, part: Array, keys: Array, weights: Array | None) -> None:
        """Each worker gets all the keys of some of the features."""
        keys = np.concatenate(workers.exchange(np.array_split(keys, workers.size())), axis=1)
        assigned = np.array_split(part, workers.size())[workers.rank()]
        weights = None if weights is None else workers.joined(weights)

        def learn_some(some: slice) -> tuple[Array, Array, Array]:
            scratch = np.empty((2, keys.shape[1] + 2), np.int64)
            return assigned[some], *self._choose(
                assigned[some], _sorted(keys[some], weights), *scratch
            )

        step = len(assigned) // self._n_threads or 1
        slices = [slice(start, start + step) for start in range(0, len(assigned), step)]
        for result in workers.total(map_in_threads(learn_some, slices, self._n_threads)):
            self._keep(*result)

    def _learn_among_workers(self, part: Array, counted: Tally) -> None:
        is_category = self.binnings["is_category"][part].any()
        highest, lowest, n_values = bin_among_workers(
            counted, MAX_BINS if is_category else self._max_bins
        )
        found, edges = self._choose_from(part, [highest])
        found["n_values"], found["first_low"] = n_values, len(edges) if len(lowest) else 0
        self._keep(part, found, np.append(edges, lowest))

    def _choose_from(self, part: Array, tallies: list[Tally]) -> tuple[Array, Array]:
        bounds = np.cumsum([0, *(len(counted.keys) for counted in tallies)])
        keys, counts = map(np.concatenate, zip(*tallies, strict=True))
        ordered = Sorted(bounds, keys, counts, int(tallies[0].counts.sum()), np.zeros_like(bounds))
        return self._choose(part, ordered, *np.empty((2, np.diff(bounds).max() + 2), np.int64))

    def _keep(self, part: Array, found: Array, edges: Array) -> None:
        found["first_edge"] += self._n_edges
        found["first_low"] += self._n_edges
        self.binnings[part] = found
        self.edges.append(edges)
        self._n_edges += len(edges)

    def _choose(
        self, part: Array, ordered: Sorted, keys: Array, counts: Array
    ) -> tuple[Array, Array]:
        found, sizes = self.binnings[part], np.diff(ordered.bounds)
        edges = np.empty(2 * np.minimum(sizes + 1, self._max_bins).sum(), np.int64)
        holds_floats = self._schema.holds_floats[part]
        used = _choose_edges(
            ordered, holds_floats, self._max_bins, self._keeps_values, keys, counts, found, edges
        )
        return found, edges[:used].copy()


@kernel
def _read_all(sources: Sources, rows: Int64s, keys: Int64s) -> None:
    # A few rows at a time, so that a row-major table is fetched once for all its columns.
    for start in range(0, len(rows), _ROWS_PER_READ):
        some = rows[start : min(start + _ROWS_PER_READ, len(rows))]
        for feature in range(len(sources)):
            read_keys(sources[feature], some, keys[feature * len(rows) + start :])


def _sort_dense(
    features: DenseFeatures, rows: Array, weights: Array | None, part: Array, scratch: Array
) -> Sorted:
    keys = scratch[: len(part) * len(rows)].reshape(len(part), len(rows))
    _read_all(features.sources[part], rows, keys)
    return _sorted(keys, weights)


def _sorted(keys: Array, weights: Array | None) -> Sorted:
    """`keys`, which are features × rows, are sorted in place."""
    n_features, n_rows = keys.shape
    bounds, no_keys = np.arange(n_features + 1) * n_rows, np.zeros(n_features, np.int64)
    ordered_weights = np.empty(0, np.int64) if weights is None else weights[keys.argsort()]
    keys.sort()
    total = n_rows if weights is None else int(weights.sum())
    return Sorted(bounds, keys, ordered_weights, total, no_keys)


def _tally_at_once(
    features: Features, rows: Array, weights: Array | None, n_threads: int
) -> list[Tally]:
    """Where most keys differ, one sort is quicker than merging the pieces' tallies."""
    keys = list(read_rows(features, rows))
    return map_in_threads(lambda column: tally(column, weights), keys, n_threads)


def _tally_pieces(
    features: Features, rows: Array, weights: Array | None, n_threads: int
) -> list[Tally]:
    """Each feature's tally over this worker's rows."""
    every_feature, nothing = range(features.n_features), np.empty(0, np.int64)
    parts = [[Tally(nothing, nothing)] for _ in every_feature]

    def add(piece: Features, piece_rows: Array, counts: Array | None, feature: int) -> None:
        (keys,) = read_rows(piece.select(np.array([feature])), piece_rows)
        parts[feature].append(tally(keys, counts))

    for span, piece, piece_rows in rows_by_piece(features, rows):
        counts = None if weights is None else weights[span]
        map_in_threads(partial(add, piece, piece_rows, counts), every_feature, n_threads)
    return map_in_threads(lambda tallies: merged(*tallies), parts, n_threads)


def _sort_sparse(
    features: SparseFeatures, weights: Array | None, part: Array, scratch: Array
) -> Sorted:
    matrix = features.keys[:, part]
    keys, bounds = matrix.data, matrix.indptr.astype(np.int64)
    ordered_weights = np.empty(0, np.int64) if weights is None else weights[matrix.indices]
    _sort_short_columns(bounds, keys, ordered_weights)
    long = np.flatnonzero(np.diff(bounds) > _SHORT_COLUMN)
    for start, stop in zip(bounds[long].tolist(), bounds[long + 1].tolist(), strict=True):
        if weights is not None:
            ordered_weights[start:stop] = ordered_weights[start:stop][keys[start:stop].argsort()]
        keys[start:stop].sort()
    total = features.n_rows if weights is None else int(weights.sum())
    return Sorted(bounds, keys, ordered_weights, total, features.absent_keys[part])


@kernel
def _sort_short_columns(bounds: Int64s, keys: Int64s, weights: Int64s) -> None:
    for feature in range(len(bounds) - 1):
        start, stop = bounds[feature], bounds[feature + 1]
        for place in range(start + 1, stop if stop - start <= _SHORT_COLUMN else 0):
            at = place
            while at > start and keys[at] < keys[at - 1]:
                keys[at], keys[at - 1] = keys[at - 1], keys[at]
                if len(weights):
                    weights[at], weights[at - 1] = weights[at - 1], weights[at]
                at -= 1


@kernel
def _count_distinct(ordered: Sorted, feature: int, keys: Int64s, counts: Int64s) -> int:
    """Write each distinct key and its weight, starting with `MISSING`; return how many."""
    keys[0], previous, last, stored, before = MISSING, MISSING, 0, 0, 0
    counts[0] = 0
    for entry in range(ordered.bounds[feature], ordered.bounds[feature + 1]):
        key = ordered.keys[entry]
        is_new = key != previous
        last += is_new
        before = stored if is_new else before
        stored += ordered.weights[entry] if len(ordered.weights) else 1
        keys[last], counts[last], previous = key, stored - before, key
    if stored < ordered.total_weight:
        absent, place = ordered.absent_keys[feature], 0
        while place <= last and keys[place] < absent:
            place += 1
        if place > last or keys[place] != absent:
            last += 1
            for moved in range(last, place, -1):
                keys[moved], counts[moved] = keys[moved - 1], counts[moved - 1]
            keys[place], counts[place] = absent, 0
        counts[place] += ordered.total_weight - stored
    return last + 1


@inline
def _note_commonest(
    keys: Int64s, counts: Int64s, total: int, edges: Int64s, found: Binning
) -> None:
    commonest, most = 0, counts[0]
    for value in range(len(keys)):
        if counts[value] > most:
            commonest, most = value, counts[value]
    code = keys[commonest] + 1 if found.is_category else 1
    for edge in range(len(edges)):
        code += edges[edge] < keys[commonest]
    found.commonest_code, found.commonest_fraction = code * (commonest > 0), most / total


@kernel
def _choose_edges(
    ordered: Sorted,
    holds_floats: Bytes,
    max_bins: int,
    keeps_values: bool,
    keys: Int64s,
    counts: Int64s,
    binnings: Annotated[Array, BINNING],
    edges: Int64s,
) -> int:
    used = 0
    for feature in range(len(binnings)):
        found, size = binnings[feature], _count_distinct(ordered, feature, keys, counts)
        values, chosen = keys[1:size], edges[used:]
        n_edges = 0 if found.is_category else end_bins(counts[1:size], max_bins, chosen)
        found.first_edge, found.n_codes, found.n_values = used, n_edges + 2, len(values)
        found.first_low, found.has_missing = used, counts[0] > 0
        if keeps_values:
            used += n_edges + 1
            if n_edges + 1 < len(values) and not found.is_category:
                found.first_low, edges[used] = used, values[0]
                for edge in range(n_edges):
                    edges[used + edge + 1] = values[chosen[edge] + 1]
                used += n_edges + 1
            for edge in range(n_edges):
                chosen[edge] = values[chosen[edge]]
            chosen[n_edges] = keys[size - 1]
        else:
            used += n_edges
            for edge in range(n_edges):
                chosen[edge] = key_between(
                    values[chosen[edge]], values[chosen[edge] + 1], holds_floats[feature]
                )
        _note_commonest(keys[:size], counts, ordered.total_weight, chosen[:n_edges], found)
    return used

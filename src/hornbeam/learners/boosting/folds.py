"""Make a table ready for boosting, on any split of its rows.

What does not depend on the targets is worked out once. What does, the statistics of categories and
the ridge columns, is fitted again to each *fold*'s training rows, so its watched rows stay unseen.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.column_kind import MAX_CATEGORIES
from hornbeam.core.dataset import BINNING, Bins, Codes
from hornbeam.core.features import Features
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.data import linear
from hornbeam.data.copies import DistinctRows
from hornbeam.data.derivation import with_columns, with_linears, with_registered_kinds
from hornbeam.data.edges import learn_bins
from hornbeam.data.encoding import encode, in_whole_blocks
from hornbeam.data.finer_bins import with_finer_bins
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.memory import VECTOR_BYTES, fits_in_memory
from hornbeam.data.signal import Signal
from hornbeam.data.statistics import N_BLOCKS, CategoryStatistics
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.trees.shards import BLOCK

_LEVELS_IN_SETS, _LEVELS_IN_LARGE_SETS = 64, 1024
"""A category with more is split only by its statistics, where it has them."""
_MOST_RIDGE_OUTPUTS, _MOST_PAIRS, _LEARNED_BINS = 10, 24, 127
_PAIRS_A_COLUMN = 0.75
MOST_CELLS_WITH_PAIRS = 1_600_000_000
"""Pairs would more than double a table's codes, so a huge one has only as many as stay below it."""


class Wishes(NamedTuple):
    statistics: bool
    linear_columns: bool
    may_combine: bool
    """Whether a feature may read several columns."""
    kept_apart: Collection[int]
    """Columns that no learned feature may read."""
    finer_bins: bool
    """Whether bins may be split where the target changes within them."""
    unused: Array
    """Features that no tree may split on."""


@dataclass(frozen=True)
class Fold:
    schema: Schema
    features: Features
    """Of every row of the table, as the trees see them while they are fitted."""
    bins: Bins
    training: Array
    codes: Codes
    watched: Array
    validation_codes: Codes | None

    def bins_for(self, preset: TreePreset) -> Bins:
        """No tree splits on, or spends time on, a feature whose bins call it constant."""
        schema, features = self.schema, self.bins.features.copy()
        for feature, how in enumerate(schema.learned, schema.first_learned):
            if not isinstance(how, Lookup):
                features["commonest_fraction"][feature] += not preset.has_linear
            elif preset.is_symmetric or (
                schema.category_counts[how.columns[0]] > _LEVELS_IN_SETS
                and not preset.has_large_sets
            ):
                features["commonest_fraction"][how.columns[0]] = 1
        return Bins(features, self.bins.edges)


class FoldPreprocessor:
    def __init__(
        self,
        team: Team,
        schema: Schema,
        features: Features,
        relations: RowRelations,
        distinct: DistinctRows | None,
        weights: Array | None,
        signal: Signal | None,
        wishes: Wishes,
        max_bins: int,
    ) -> None:
        """`relations` are of the rows in use; `weights` has one for every row of the table."""
        self._team, self._weights, self._max_bins = team, weights, max_bins
        self._relations, rows = relations, relations.rows
        self._statistics = self._inputs = self._sampled_signal = None
        self._bins = learn_bins(features, schema, rows, self._weights_of(rows), max_bins, team.size)
        self.empty_columns = np.flatnonzero(
            self._bins.features["n_values"][: schema.n_columns] == 0
        )
        if signal is not None and wishes.statistics and np.any(schema.category_counts > 0):
            self._statistics = CategoryStatistics(
                schema, features, rows, signal, relations.units, distinct, wishes.may_combine
            )
            counts = schema.category_counts
            needless = (counts > _LEVELS_IN_LARGE_SETS) | (counts == 1)
            needless |= (counts == 2) & (self._bins.features["has_missing"] == 0)
            self._bins.features[needless] = _CONSTANT
        self._bins.features[schema.category_counts > MAX_CATEGORIES] = _CONSTANT
        self._bins.features[wishes.unused] = _CONSTANT
        if signal is not None and wishes.finer_bins:
            self._bins = with_finer_bins(
                self._bins, features, schema, rows, self._weights_of(rows), signal, max_bins
            )
        if signal is not None and wishes.linear_columns and wishes.may_combine:
            is_free = ~np.isin(schema.feature_columns, [*wishes.kept_apart])
            readable = np.flatnonzero(is_free & (self._bins.features["commonest_fraction"] < 1))
            floats = readable[(readable < schema.n_columns) & (schema.holds_floats[readable] != 0)]
            if len(floats) <= linear.MOST_INPUTS:
                self._sample, self._readable = linear.sample_of(rows, len(floats)), readable
                self._sampled_signal = signal.take(self._sample)
                self._inputs = linear.Standardised(features, floats, self._sample)
                n_pairs = min(int(np.ceil(_PAIRS_A_COLUMN * len(floats))), _MOST_PAIRS)
                spare = MOST_CELLS_WITH_PAIRS // workers.count(rows) - schema.n_features - 1
                pairs = linear.pair_columns(self._inputs, min(n_pairs, max(spare // 2, 0)))
                schema, features = _with_learned(schema, pairs), with_linears(features, pairs, {})
                self._bins = self._more_bins(self._bins, features, rows, schema.n_features)
        self._schema, self._features = schema, features

    @property
    def has_linear(self) -> bool:
        return self._inputs is not None

    def _weights_of(self, rows: Array) -> Array | None:
        return None if self._weights is None else self._weights[rows]

    def _more_bins(self, bins: Bins, features: Features, rows: Array, n_features: int) -> Bins:
        new = np.arange(len(bins.features), n_features)
        if not len(new):
            return bins
        more = learn_bins(
            features.select(new),
            Schema(len(new)),
            rows,
            self._weights_of(rows),
            min(self._max_bins, _LEARNED_BINS),
            self._team.size,
        )
        more.features["first_edge"] += len(bins.edges)
        return Bins(np.append(bins.features, more.features), np.append(bins.edges, more.edges))

    def fold(self, training: Array, watched: Array, seed: int) -> Fold:
        schema, features = self._schema, self._features
        if self._statistics is not None:
            fitted = self._statistics.fit(training, self._blocks(training, seed))
            schema = _with_learned(schema, [lookup for lookup, _ in fitted])
            features = with_columns(features, [values for _, values in fitted])
        schema, features = self._with_ridges(schema, features, training, seed)
        if self._sampled_signal is not None:
            chosen = np.isin(self._sample, training, kind="table")
            sample = self._sample[chosen], self._sampled_signal.take(chosen)
            schema, features = with_registered_kinds(schema, features, self._readable, *sample)
        bins = self._more_bins(self._bins, features, training, schema.n_features)
        codes = self.codes(features, bins, training, _is_tight(bins, training))
        validation_codes = self.codes(features, bins, watched) if workers.count(watched) else None
        return Fold(schema, features, bins, training, codes, watched, validation_codes)

    def codes(self, features: Features, bins: Bins, rows: Array, by_row: bool = False) -> Codes:
        return in_whole_blocks(encode(self._team, features, bins, rows, by_row), bins, BLOCK)

    def _blocks(self, training: Array, seed: int) -> Array:
        return self._relations.only(training).blocks(N_BLOCKS, seed)

    def _with_ridges(
        self, schema: Schema, features: Features, training: Array, seed: int
    ) -> tuple[Schema, Features]:
        signal = self._sampled_signal
        if self._inputs is None or signal is None or len(signal.residuals) > _MOST_RIDGE_OUTPUTS:
            return schema, features
        statistics = [
            feature
            for feature, how in enumerate(schema.learned, schema.first_learned)
            if isinstance(how, Lookup) and how.what != "count"
        ]
        wanted = np.array(statistics[: linear.MOST_INPUTS], np.int64)
        inputs = [self._inputs, linear.Standardised(features, wanted, self._sample)]
        chosen = np.isin(self._sample, training, kind="table")
        rows = self._sample[chosen]
        blocks = self._blocks(training, seed)[np.searchsorted(training, rows)]
        fitted = linear.ridge_columns(
            inputs,
            workers.joined(chosen),
            signal.of_all_workers(np.flatnonzero(chosen)),
            workers.joined(blocks),
        )
        ridges, first = [ridge for ridge, _ in fitted], workers.first(rows)
        stand_ins = {
            at: (rows, values[first : first + len(rows)])
            for at, (_, values) in enumerate(fitted)
            if values is not None
        }
        return _with_learned(schema, ridges), with_linears(features, ridges, stand_ins)


def _is_tight(bins: Bins, rows: Array) -> bool:
    """Whether to do without the codes by column, which make partitioning faster.

    Workers must lay their histograms out alike, whatever memory each has.
    """
    return workers.size() == 1 and not fits_in_memory(
        len(rows) * (2 * len(bins.features) + VECTOR_BYTES)
    )


_CONSTANT = np.zeros((), BINNING)
_CONSTANT["n_codes"], _CONSTANT["commonest_code"], _CONSTANT["commonest_fraction"] = 2, 1, 1


def _with_learned(schema: Schema, more: Sequence[LearnedFeature]) -> Schema:
    return replace(schema, learned=(*schema.learned, *more)) if more else schema

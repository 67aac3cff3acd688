"""Prepare a table for boosting, on any split into training and validation rows.

What all folds have in common is computed once. Category statistics and ridge columns are fitted
again to each fold's training rows, so that they never see its validation targets.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.column_kind import MAX_CATEGORIES
from hornbeam.core.dataset import BINNING, Bins, Codes
from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.data import linear
from hornbeam.data.derivation import fit_registered_kinds, with_columns, with_learned
from hornbeam.data.edges import learn_bins
from hornbeam.data.encoding import encode, in_whole_blocks
from hornbeam.data.finer_bins import FINE_BINS, with_finer_bins
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.memory import VECTOR_BYTES, fits_in_memory
from hornbeam.data.signal import Signal, make_signal
from hornbeam.data.statistics import N_BLOCKS, CategoryStatistics
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.trees.shards import BLOCK

_MOST_IN_SETS, _MOST_IN_LARGE_SETS = 64, 1024
"""A column with more categories is split only by its statistics, where it has them."""
_MOST_RIDGE_OUTPUTS, _MOST_PAIRS, _LEARNED_BINS = 10, 24, 127
_PAIRS_PER_COLUMN = 0.75
MOST_CELLS_WITH_PAIRS = 1_600_000_000
"""Pairs would more than double a table's codes, so a huge one has only as many as stay below it."""


@dataclass(frozen=True)
class Fold:
    schema: Schema
    features: Features
    """Of every row of the table, as the trees see them while they are fitted."""
    bins: Bins
    training: Array
    validation: Array
    codes: list[Any]
    """Those of the training rows, and of the validation rows if there are any."""

    def bins_for(self, preset: TreePreset) -> Bins:
        """The bins, with the features that the preset leaves out marked as constant."""
        schema, features = self.schema, self.bins.features.copy()
        for feature, how in enumerate(schema.learned, schema.first_learned):
            if not isinstance(how, Lookup):
                features["commonest_fraction"][feature] += not preset.has_linear
            elif preset.is_symmetric or (
                schema.category_counts[how.columns[0]] > _MOST_IN_SETS and not preset.has_large_sets
            ):
                features["commonest_fraction"][how.columns[0]] = 1
        return Bins(features, self.bins.edges)


class FoldPreprocessor:
    """Learns bins and features from the training rows, and encodes each fold."""

    def __init__(self, job: BoostingJob, data: BoostingData, team: Team) -> None:
        config, schema, features = job.config, data.schema, data.features
        self._team, self._weights = team, job.training.outcomes.weights
        self._relations, rows = data.relations, data.relations.rows
        self._max_bins = max_bins = job.max_bins
        has_statistics = config.is_on(config.category_statistics) or config.symmetric_trees
        has_linear = config.is_on(config.linear_columns)
        has_finer_bins = config.max_bins is None and max_bins < FINE_BINS
        may_combine = config.columns.interactions is None  # May a feature read several columns?
        signal = _signal(job, team) if has_statistics or has_linear or has_finer_bins else None
        self._statistics = self._inputs = self._sampled_signal = None
        self._bins = learn_bins(features, schema, rows, self._weights_of(rows), max_bins, team.size)
        n_values, counts = self._bins.features["n_values"], schema.category_counts
        self.empty_columns = np.flatnonzero(n_values[: schema.n_columns] == 0)
        if signal is not None and has_statistics and np.any(counts > 0):
            self._statistics = CategoryStatistics(
                schema, features, rows, signal, data.relations.units, data.distinct, may_combine
            )
            needless = (counts > _MOST_IN_LARGE_SETS) | (counts == 1)
            needless |= (counts == 2) & (self._bins.features["has_missing"] == 0)
            self._bins.features[needless] = _CONSTANT
        self._bins.features[counts > MAX_CATEGORIES] = _CONSTANT
        self._bins.features[data.cycles.misleading] = _CONSTANT
        if signal is not None and has_finer_bins:
            self._bins = with_finer_bins(
                self._bins, features, schema, rows, self._weights_of(rows), signal, max_bins
            )
        if signal is not None and has_linear and may_combine:
            is_free = ~np.isin(schema.feature_columns, [*config.columns.monotone])
            readable = np.flatnonzero(is_free & (self._bins.features["commonest_fraction"] < 1))
            floats = readable[(readable < schema.n_columns) & (schema.holds_floats[readable] != 0)]
            if len(floats) <= linear.MOST_INPUTS:
                self._sample, self._readable = linear.sample_of(rows, len(floats)), readable
                self._sampled_signal = signal.take(self._sample)
                self._inputs = linear.Standardised(features, floats, self._sample)
                n_pairs = min(int(np.ceil(_PAIRS_PER_COLUMN * len(floats))), _MOST_PAIRS)
                spare = MOST_CELLS_WITH_PAIRS // workers.count(rows) - schema.n_features - 1
                pairs = linear.pair_columns(self._inputs, min(n_pairs, max(spare // 2, 0)))
                schema, features = with_learned(schema, features, pairs)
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
        weights, max_bins = self._weights_of(rows), min(self._max_bins, _LEARNED_BINS)
        features = features.select(new)
        more = learn_bins(features, Schema(len(new)), rows, weights, max_bins, self._team.size)
        more.features["first_edge"] += len(bins.edges)
        return Bins(np.append(bins.features, more.features), np.append(bins.edges, more.edges))

    def fold(self, training: Array, validation: Array, seed: int) -> Fold:
        schema, features = self._schema, self._features
        if self._statistics is not None:
            fitted = self._statistics.fit(training, self._blocks(training, seed))
            schema = replace(schema, learned=(*schema.learned, *(lookup for lookup, _ in fitted)))
            features = with_columns(features, [values for _, values in fitted])
        schema, features = self._with_ridges(schema, features, training, seed)
        if self._sampled_signal is not None:
            chosen = np.isin(self._sample, training, kind="table")
            sample = self._sample[chosen], self._sampled_signal.take(chosen)
            added = fit_registered_kinds(schema, features, self._readable, *sample)
            schema, features = with_learned(schema, features, added)
        bins = self._more_bins(self._bins, features, training, schema.n_features)
        codes = [self.encode(features, bins, training, _is_memory_short(bins, training))]
        if workers.count(validation):
            codes.append(self.encode(features, bins, validation))
        return Fold(schema, features, bins, training, validation, codes)

    def encode(self, features: Features, bins: Bins, rows: Array, by_row: bool = False) -> Codes:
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
        sampled, blocks = workers.joined(chosen), workers.joined(blocks)
        signal = signal.of_all_workers(np.flatnonzero(chosen))
        fitted = linear.ridge_columns(inputs, sampled, signal, blocks)
        ridges, first = [ridge for ridge, _ in fitted], workers.first(rows)
        out_of_fold = {
            at: (rows, values[first : first + len(rows)])
            for at, (_, values) in enumerate(fitted)
            if values is not None
        }
        return with_learned(schema, features, ridges, out_of_fold)


def _signal(job: BoostingJob, team: Team) -> Signal:
    """The loss's derivatives at the best constant, which features and finer bins are fitted to."""
    rows, n_rows = job.training.used, job.training.table.n_rows
    objective = job.objective(team, rows)
    objective.start_from(objective.best_constant())
    objective.choose_unit()
    objective.rows.shape["unit_hessians"] = job.config.method == "gradient"
    objective.adapt()
    objective.derive()
    pairs = objective.rows.pairs.view(np.float32).reshape(job.n_outputs, -1, 2)
    hessians, gradients = pairs[:, : objective.rows.n_rows].transpose(2, 0, 1)
    # Where only some outputs can have features, the commonest classes come first.
    order = np.argsort([-sums.total(output) for output in hessians], kind="stable")
    ordered = [gradients[at] for at in order]
    return make_signal(ordered, hessians[order[0]], objective.weights, rows, n_rows)


def _is_memory_short(bins: Bins, rows: Array) -> bool:
    """Whether to do without the codes by column, which make partitioning faster.

    Workers must lay their histograms out alike, whatever memory each has.
    """
    n_bytes = len(rows) * (2 * len(bins.features) + VECTOR_BYTES)
    return workers.size() == 1 and not fits_in_memory(n_bytes)


_CONSTANT = np.zeros((), BINNING)
_CONSTANT["n_codes"], _CONSTANT["commonest_code"], _CONSTANT["commonest_fraction"] = 2, 1, 1

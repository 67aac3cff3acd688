"""Prepare a table for boosting, on any split into training and validation rows.

What all folds have in common is computed once. Category statistics, text scores and ridge columns
are fitted again to each fold's training rows, so that they never see its validation targets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.column_kind import MAX_CATEGORIES
from hornbeam.core.dataset import BINNING, Bins, Codes
from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.data import linear
from hornbeam.data.derivation import with_fitted, with_learned
from hornbeam.data.edges import learn_bins
from hornbeam.data.encoding import encode, in_whole_blocks
from hornbeam.data.finer_bins import FINE_BINS, with_finer_bins
from hornbeam.data.generated.formulas import Formulas
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Grid, Lookup
from hornbeam.data.memory import VECTOR_BYTES, fits_in_memory
from hornbeam.data.signal import Signal
from hornbeam.data.statistics import N_BLOCKS, CategoryStatistics
from hornbeam.data.text.scores import TextScores
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.free_text import text_scores
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.linear_columns import LinearColumns
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.boosting.residuals import first_signal
from hornbeam.trees.shards import BLOCK

_MOST_IN_SETS, _MOST_IN_LARGE_SETS = 64, 1024
"""A column with more categories is split only by its statistics, where it has them."""
_LEARNED_BINS = 127
MOST_CELLS_WITH_PAIRS = 1_600_000_000
"""Linear and generated columns can double a table's codes, so they stop at this many."""


class Generated(NamedTuple):
    formulas: Formulas | None = None
    crosses: CategoryStatistics | None = None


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
    first_generated: int
    """The features from this one on are generated columns, which every preset uses."""

    def bins_for(self, preset: TreePreset) -> Bins:
        """The bins, with the features that the preset leaves out marked as constant."""
        schema, features = self.schema, self.bins.features.copy()
        fractions = features["commonest_fraction"]
        for feature in range(schema.first_learned, self.first_generated):
            how = schema.learned[feature - schema.first_learned]
            if isinstance(how, Lookup):
                is_large = schema.category_counts[how.columns[0]] > _MOST_IN_SETS
                if preset.is_symmetric or (is_large and not preset.has_large_sets):
                    fractions[how.columns[0]] = 1
            elif not how.reads_text:
                is_piecewise = isinstance(how, Linear) and how.is_piecewise
                if not preset.has_linear or (is_piecewise and not preset.has_piecewise):
                    fractions[feature] = 1
        return Bins(features, self.bins.edges)


class FoldPreprocessor:
    """Learns bins and features from the training rows, and encodes each fold."""

    generated = Generated()
    """What `generation` has chosen."""
    _statistics: CategoryStatistics | None = None
    _text: TextScores | None = None
    _linear: LinearColumns | None = None
    _signal_for_crosses: Signal | None = None

    def __init__(self, job: BoostingJob, data: BoostingData, team: Team) -> None:
        config, schema, features, rows = job.config, data.schema, data.features, data.relations.rows
        self._team, self._weights, self._data = team, job.training.outcomes.weights, data
        self._schema, self._features, self._max_bins = schema, features, job.max_bins
        self._bins = learn_bins(
            features, schema, rows, self._weights_of(rows), job.max_bins, team.size
        )
        self.empty_columns = np.flatnonzero(
            self._bins.features["n_values"][: schema.n_columns] == 0
        )
        has_statistics = config.is_on(config.category_statistics) or config.symmetric_trees
        has_linear = config.is_on(config.linear_columns)
        has_finer_bins = config.max_bins is None and job.max_bins < FINE_BINS
        has_text = config.finds_text or config.columns.free_text
        may_combine = config.columns.interactions is None  # May a feature read several columns?
        needs_signal = has_statistics or has_linear or has_finer_bins or has_text
        signal = first_signal(job, team) if needs_signal else None
        if signal is not None and has_text:
            self._text = text_scores(job, data, self._bins, signal)
        if signal is not None and has_statistics:
            self._prepare_statistics(signal, may_combine)
            self._signal_for_crosses = signal if config.generates_columns else None
        self._bins.features[self.read_as_text] = _CONSTANT
        self._bins.features[schema.category_counts > MAX_CATEGORIES] = _CONSTANT
        self._bins.features[data.cycles.misleading] = _CONSTANT
        if signal is not None and has_finer_bins:
            self._bins = with_finer_bins(
                self._bins, features, schema, rows, self._weights_of(rows), signal, job.max_bins
            )
        if signal is not None and has_linear and may_combine:
            self._prepare_linear(signal, list(config.columns.monotone))

    def _prepare_statistics(self, signal: Signal, with_pairs: bool) -> None:
        data = self._data
        counts = self._schema.category_counts.copy()
        ordered = self._schema.ordered_columns
        counts[ordered] = -1  # A statistic would undo the constraint.
        if np.any(counts > 0):
            given = data.schema, data.features, data.relations.rows, signal, data.relations.units
            self._statistics = CategoryStatistics(
                *given, data.distinct, with_pairs, left_out=[*self.read_as_text, *ordered]
            )
            needless = (counts > _MOST_IN_LARGE_SETS) | (counts == 1)
            needless |= (counts == 2) & (self._bins.features["has_missing"] == 0)
            self._bins.features[needless] = _CONSTANT

    def _prepare_linear(self, signal: Signal, constrained: list[int]) -> None:
        schema, features, rows = self._schema, self._features, self._data.relations.rows
        is_free = ~np.isin(schema.feature_columns, constrained)
        readable = np.flatnonzero(is_free & (self._bins.features["commonest_fraction"] < 1))
        floats = readable[(readable < schema.n_columns) & (schema.holds_floats[readable] != 0)]
        if len(floats) <= linear.MOST_INPUTS:
            self._linear = LinearColumns(features, readable, floats, rows, signal)
            added = self._linear.without_target(self.spare_features())
            self._schema, self._features = with_learned(schema, features, added)
            self._bins = self._more_bins(self._bins, self._features, rows)

    def spare_features(self) -> int:
        """How many more the table can be given."""
        n_rows = workers.count(self._data.relations.rows)
        return max(MOST_CELLS_WITH_PAIRS // n_rows - self._schema.n_features - 1, 0)

    @property
    def has_linear(self) -> bool:
        return self._linear is not None

    @property
    def read_as_text(self) -> list[int]:
        """The columns whose text scores take the place of their categories."""
        return [] if self._text is None else self._text.replaced

    @property
    def grids(self) -> list[Grid]:
        """Those that have statistics without being generated."""
        return [] if self._statistics is None else self._statistics.grids

    def statistics_of(self, crosses: Sequence[Grid]) -> CategoryStatistics | None:
        data, signal = self._data, self._signal_for_crosses
        if signal is None or not crosses:
            return None
        given = data.schema, data.features, data.relations.rows, signal, data.relations.units
        return CategoryStatistics(*given, data.distinct, crosses=crosses)

    def _weights_of(self, rows: Array) -> Array | None:
        return None if self._weights is None else self._weights[rows]

    def _more_bins(self, bins: Bins, features: Features, rows: Array) -> Bins:
        new = np.arange(len(bins.features), features.n_features)
        if not len(new):
            return bins
        weights, max_bins = self._weights_of(rows), min(self._max_bins, _LEARNED_BINS)
        features = features.select(new)
        more = learn_bins(features, Schema(len(new)), rows, weights, max_bins, self._team.size)
        more.features["first_edge"] += len(bins.edges)
        return Bins(np.append(bins.features, more.features), np.append(bins.edges, more.edges))

    def fold(self, training: Array, validation: Array, seed: int) -> Fold:
        schema, features = self._schema, self._features
        blocks = self._blocks(training, seed) if self._statistics or self._linear else training[:0]
        if self._statistics is not None:
            schema, features = with_fitted(schema, features, self._statistics.fit(training, blocks))
        if self._text is not None:
            schema, features = with_fitted(schema, features, self._text.fit(training))
        if self._linear is not None:
            schema, features = self._linear.with_fitted(schema, features, training, blocks)
        del blocks
        unencoded = Fold(schema, features, self._bins, training, validation, [], schema.n_features)
        return self.with_generated(unencoded, self.generated, seed)

    def with_generated(self, fold: Fold, generated: Generated, seed: int) -> Fold:
        """The fold with these columns too, encoded."""
        schema, features, training = fold.schema, fold.features, fold.training
        if generated.formulas is not None:
            schema, features = generated.formulas.appended_to(schema, features)
        if generated.crosses is not None:
            fitted = generated.crosses.fit(training, self._blocks(training, seed))
            schema, features = with_fitted(schema, features, fitted)
        bins = self._more_bins(fold.bins, features, training)
        codes = [self.encode(features, bins, training, _is_memory_short(bins, training))]
        if workers.count(fold.validation):
            codes.append(self.encode(features, bins, fold.validation))
        return replace(fold, schema=schema, features=features, bins=bins, codes=codes)

    def encode(self, features: Features, bins: Bins, rows: Array, by_row: bool = False) -> Codes:
        return in_whole_blocks(encode(self._team, features, bins, rows, by_row), bins, BLOCK)

    def _blocks(self, training: Array, seed: int) -> Array:
        return self._data.relations.only(training).blocks(N_BLOCKS, seed)


def _is_memory_short(bins: Bins, rows: Array) -> bool:
    """Whether to do without the codes by column, which make partitioning faster.

    Workers must lay their histograms out alike, whatever memory each has.
    """
    n_bytes = len(rows) * (2 * len(bins.features) + VECTOR_BYTES)
    return workers.size() == 1 and not fits_in_memory(n_bytes)


_CONSTANT = np.zeros((), BINNING)
_CONSTANT["n_codes"], _CONSTANT["commonest_code"], _CONSTANT["commonest_fraction"] = 2, 1, 1

"""Choose a boosting job's linear columns: some once, and regressions on each fold."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.data import linear
from hornbeam.data.derivation import fit_registered_kinds, with_learned
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.signal import Signal
from hornbeam.jit import Array

_MOST_RIDGE_OUTPUTS = 10
_MOST_PAIRS, _PAIRS_PER_COLUMN, _MOST_PRINCIPAL = 12, 0.5, 8
_KNOTS, _MOST_IN_SEGMENTS = (0, 0.1, 0.35, 0.65, 0.9, 1), 40
"""The quantiles at which a piecewise-linear regression bends, and the most columns it takes."""
_PENALTY, _PENALTY_IN_SEGMENTS = 3.0, 30.0


class LinearColumns:
    def __init__(
        self, features: Features, readable: Array, floats: Array, rows: Array, signal: Signal
    ) -> None:
        """`floats` are those of the `readable` features that are columns of numbers."""
        self._readable, self._n_floats = readable, len(floats)
        self._sample = linear.sample_of(rows, len(floats))
        self._signal = signal.take(self._sample)
        numbers = linear.SortedSample(features, floats, self._sample)
        self._inputs = linear.Standardised(numbers)
        has_segments = len(floats) <= _MOST_IN_SEGMENTS and self._inputs.has_many_values.any()
        spans = pairwise(_KNOTS) if has_segments and self._has_ridges else ()
        self._segments = [linear.Standardised(numbers, span) for span in spans]

    @property
    def _has_ridges(self) -> bool:
        return len(self._signal.residuals) <= _MOST_RIDGE_OUTPUTS

    def without_target(self, most: int) -> list[Linear]:
        """Those that are the same on every fold."""
        n_pairs = min(math.ceil(_PAIRS_PER_COLUMN * self._n_floats), _MOST_PAIRS, most // 2)
        n_principal = min(_MOST_PRINCIPAL, most - 2 * n_pairs)
        return linear.correlated_columns(self._inputs, n_pairs, n_principal)

    def with_fitted(
        self, schema: Schema, features: Features, training: Array, blocks: Array
    ) -> tuple[Schema, Features]:
        """Append those that are fitted to the training rows. `blocks` has one for each of them."""
        chosen = np.isin(self._sample, training, kind="table")
        rows = self._sample[chosen]
        if self._has_ridges:
            blocks = blocks[np.searchsorted(training, rows)]
            schema, features = self._with_ridges(schema, features, chosen, blocks)
        added = fit_registered_kinds(
            schema, features, self._readable, rows, self._signal.take(chosen)
        )
        return with_learned(schema, features, added)

    def _with_ridges(
        self, schema: Schema, features: Features, chosen: Array, blocks: Array
    ) -> tuple[Schema, Features]:
        statistics = [
            feature
            for feature, how in enumerate(schema.learned, schema.first_learned)
            if how.reads_text or (isinstance(how, Lookup) and how.what != "count")
        ]
        wanted = np.array(statistics[: linear.MOST_INPUTS], np.int64)
        learned = linear.Standardised(linear.SortedSample(features, wanted, self._sample))
        signal = self._signal.of_all_workers(np.flatnonzero(chosen))
        sample = workers.joined(chosen), signal, workers.joined(blocks)
        fitted = linear.ridge_columns([self._inputs, learned], *sample, _PENALTY)
        if self._segments:
            bent = linear.ridge_columns([*self._segments, learned], *sample, _PENALTY_IN_SEGMENTS)
            fitted += [(ridge, values) for ridge, values in bent if ridge.is_piecewise]
        first = workers.first(rows := self._sample[chosen])
        out_of_fold = {
            at: (rows, values[first : first + len(rows)])
            for at, (_, values) in enumerate(fitted)
            if values is not None
        }
        return with_learned(schema, features, [ridge for ridge, _ in fitted], out_of_fold)

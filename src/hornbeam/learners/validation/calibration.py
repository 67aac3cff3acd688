"""Conformal sets and intervals, set from predictions for held-out rows. See docs/uncertainty.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import take_rows
from hornbeam.data.table import Table
from hornbeam.jit import Array
from hornbeam.learners.validation import residual_scale as scale
from hornbeam.learners.validation.conformal import Scores, class_scores, sample_rows
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.learners.validation.row_records import (
    Records,
    check_columns,
    records_to_save,
    saved_records,
)


@dataclass(frozen=True)
class HeldOut:
    """Rows, and what was predicted for each without having seen it."""

    X: Any
    y: Array
    """Values, or class numbers."""
    weights: Array
    raw: Array
    """Rows × outputs; NaN where there is no such prediction."""
    clusters: Array | None
    """Rows of one group, copies, or rows close in time have the same number."""
    is_of_folds: bool = False
    """Whether the predictions come from other fits than the model's."""

    @classmethod
    def of_folds(
        cls, table: Table, y: Array, weights: Array | None, raw: Array, relations: RowRelations
    ) -> HeldOut | None:
        """A sample of the rows that have weight and an out-of-fold prediction, if there are any."""
        is_judged = ~np.isnan(raw).any(axis=1)
        rows = np.flatnonzero(is_judged if weights is None else is_judged & (weights > 0))
        chosen, weights = sample_rows(len(rows), None if weights is None else weights[rows])
        if not len(rows := rows[chosen]):
            return None
        clusters = relations.only(rows).clusters
        return cls(take_rows(table, rows), y[rows], weights, raw[rows], clusters, True)

    def held_out(self, fitted: Any, n_jobs: int | None) -> HeldOut:
        return self


@dataclass(frozen=True)
class Calibration:
    scores: Scores
    residual_scale: scale.ResidualScale | None = None
    columns: Array | None = None
    """Those that the residual scale reads."""
    records: Records = ()
    """Of the rows that were given to `calibrate`, if it comes from there."""

    def saved(self) -> tuple[Any, ...]:
        model = self.residual_scale and (self.residual_scale.forest, self.residual_scale.floor)
        return tuple(self.scores), model, self.columns, records_to_save(self.records)

    @classmethod
    def restore(cls, saved: tuple[Any, ...], schema: Schema) -> Calibration:
        scores, model, columns, *records = saved
        found = cls(
            Scores(*scores), model and scale.ResidualScale(*model), columns, saved_records(*records)
        )
        found.scores.check()
        check_columns(found.records, schema)
        return found


class Sets:
    """Calibrates sets of classes."""

    def calibrate(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        response: Array,
        clusters: Array | None,
    ) -> Calibration:
        """`y` and `response` have an entry for each row of the table; the others, for `rows`."""
        of_truth = class_scores(response[rows])[np.arange(len(rows)), y[rows]]
        return Calibration(Scores.held_out(of_truth, weights, clusters))

    def for_another_fit(self, calibration: Calibration) -> Calibration:
        """One more row moves a class's frequency, which is all that a weak model predicts."""
        values = calibration.scores.values
        return Calibration(calibration.scores._replace(values=values + (values > 0) / len(values)))

    def regions(
        self,
        calibration: Calibration,
        limit: float,
        table: Any,
        response: Array,
        n_jobs: int | None,
    ) -> Array:
        """Rows × classes: whether each is in the row's set."""
        return class_scores(response) <= limit

    def check(self, calibration: Calibration) -> None:
        """Sets need only the scores."""


@dataclass(frozen=True)
class Intervals:
    """Calibrates intervals, with the same methods as `Sets`."""

    schema: Schema
    model: Model | None
    """None for an ensemble of external estimators."""

    def calibrate(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        response: Array,
        clusters: Array | None,
    ) -> Calibration:
        if self.model is None:
            columns, categorical = scale.readable_columns(table, self.schema), []
        else:
            columns = scale.telling_columns(self.model)
            categorical = scale.categories_among(self.model, columns)
        centres = _centres(response)
        inputs = take_rows(self._scale_inputs(table, columns, centres), rows)
        errors = y[rows] - centres[rows, 0]
        found, scores = scale.fit_residual_scale(
            inputs, len(columns), categorical, errors, weights, clusters
        )
        return Calibration(scores, found, columns)

    def for_another_fit(self, calibration: Calibration) -> Calibration:
        return calibration

    def regions(
        self,
        calibration: Calibration,
        limit: float,
        table: Any,
        response: Array,
        n_jobs: int | None,
    ) -> Array:
        """Rows × (low, high)."""
        assert calibration.residual_scale is not None
        centres = _centres(response)
        inputs = self._scale_inputs(table, calibration.columns, centres)
        reach = limit * calibration.residual_scale(inputs, n_jobs)
        bounds = centres[:, :1] + reach[:, None] * [-1, 1]
        return np.maximum(bounds, 0) if self.model and self.model.link == "log" else bounds

    def check(self, calibration: Calibration) -> None:
        """For one that was read from a file."""
        found, columns = calibration.residual_scale, calibration.columns
        if not (
            self.model
            and found
            and columns is not None
            and (columns.dtype, columns.ndim) == (np.int64, 1)
        ):
            raise ValueError("it has no model of its errors")
        if np.any((columns < 0) | (columns >= self.schema.n_columns)):
            raise ValueError("its model of the errors reads a column that it lacks")
        found.check(len(columns) + min(self.model.n_outputs, 2))

    def _scale_inputs(self, table: Table, columns: Any, centres: Array) -> Table:
        return scale.scale_inputs(table, match_columns(table, self.schema)[columns], centres)


def _centres(response: Array) -> Array:
    """The middle of each interval. Several quantiles also give the distance between them."""
    if response.shape[1] == 1:
        return response
    low, high = response[:, 0], response[:, -1]
    return np.column_stack([low / 2 + high / 2, high - low])

"""Prediction sets and intervals, calibrated on held-out rows. See docs/uncertainty.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import take_rows
from hornbeam.data.table import Table
from hornbeam.jit import Array
from hornbeam.learners.validation import residual_scale as scale
from hornbeam.learners.validation.conformal import ConformalScores, class_scores, sample_rows
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.learners.validation.row_records import (
    Records,
    check_columns,
    records_to_save,
    saved_records,
)


@dataclass(frozen=True)
class HeldOut:
    """Rows, each with the prediction of a model that was not trained on it."""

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
        is_known = ~np.isnan(raw).any(axis=1)
        rows = np.flatnonzero(is_known if weights is None else is_known & (weights > 0))
        chosen, weights = sample_rows(len(rows), None if weights is None else weights[rows])
        if not len(rows := rows[chosen]):
            return None
        clusters = relations.only(rows).clusters
        return cls(take_rows(table, rows), y[rows], weights, raw[rows], clusters, True)

    def held_out(self, fitted: Any, n_jobs: int | None) -> HeldOut:
        return self


@dataclass(frozen=True)
class ConformalCalibration:
    scores: ConformalScores
    residual_scale: scale.ResidualScale | None = None
    columns: Array | None = None
    """The columns that the residual scale reads."""
    records: Records = ()
    """A record of the rows that were passed to the estimator's `calibrate`, if any were."""

    def saved(self) -> tuple[Any, ...]:
        model = self.residual_scale and (self.residual_scale.forest, self.residual_scale.floor)
        return tuple(self.scores), model, self.columns, records_to_save(self.records)

    @classmethod
    def restore(cls, saved: tuple[Any, ...], schema: Schema) -> ConformalCalibration:
        scores, model, columns, *records = saved
        model = model and scale.ResidualScale(*model)
        found = cls(ConformalScores(*scores), model, columns, saved_records(*records))
        found.scores.check()
        check_columns(found.records, schema)
        return found


@dataclass(frozen=True)
class Calibrator:
    """Calibrates and predicts *regions*: sets of classes, or intervals for a regressor."""

    schema: Schema
    model: Model | None
    """None for an ensemble of external estimators."""
    has_classes: bool

    def calibrate(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        response: Array,
        clusters: Array | None,
    ) -> ConformalCalibration:
        """`y` and `response` have an entry for each row of the table; the others, for `rows`."""
        if self.has_classes:
            of_truth = class_scores(response[rows])[np.arange(len(rows)), y[rows]]
            return ConformalCalibration(ConformalScores.held_out(of_truth, weights, clusters))
        columns, categorical = scale.choose_columns(table, self.schema, self.model)
        centres = _centres(response)
        inputs = take_rows(self._scale_inputs(table, columns, centres), rows)
        errors = y[rows] - centres[rows, 0]
        found, scores = scale.fit_residual_scale(
            inputs, len(columns), categorical, errors, weights, clusters
        )
        return ConformalCalibration(scores, found, columns)

    def for_another_fit(self, calibration: ConformalCalibration) -> ConformalCalibration:
        """Widen sets whose scores came from the models of other folds.

        One more row moves a class's frequency, which is all that a weak model predicts.
        """
        if not self.has_classes:
            return calibration
        scores, values = calibration.scores, calibration.scores.values
        return ConformalCalibration(scores._replace(values=values + (values > 0) / len(values)))

    def regions(
        self,
        calibration: ConformalCalibration,
        limit: float,
        table: Any,
        response: Array,
        n_jobs: int | None,
    ) -> Array:
        """Rows × classes, saying whether each is in the row's set; or rows × (low, high)."""
        if self.has_classes:
            return class_scores(response) <= limit
        assert calibration.residual_scale is not None
        centres = _centres(response)
        inputs = self._scale_inputs(table, calibration.columns, centres)
        reach = limit * calibration.residual_scale(inputs, n_jobs)
        bounds = centres[:, :1] + reach[:, None] * [-1, 1]
        return np.maximum(bounds, 0) if self.model and self.model.link == "log" else bounds

    def check(self, calibration: ConformalCalibration) -> None:
        """Raise a ValueError if a calibration that was read from a file does not suit the model."""
        if self.has_classes:
            return
        found, columns = calibration.residual_scale, cast(Any, calibration.columns)
        has_columns = columns is not None and (columns.dtype, columns.ndim) == (np.int64, 1)
        if not (self.model and found and has_columns):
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

"""Conformal intervals and sets, as mixins. See docs/uncertainty.md."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data import targets
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import take_rows
from hornbeam.data.table import Table, as_table
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.estimators import parameters as p
from hornbeam.estimators.answering import Answering
from hornbeam.estimators.classes import encode_classes
from hornbeam.estimators.sources import table_for, with_offset
from hornbeam.jit import Array
from hornbeam.learners.validation.conformal import Scores, class_scores, sample_rows
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.learners.validation.residual_scale import (
    Spread,
    categories_among,
    clues,
    fit_spread,
    telling_columns,
)
from hornbeam.learners.validation.row_records import (
    Records,
    check_columns,
    record_rows,
    records_to_save,
    saved_records,
)


@dataclass(frozen=True)
class HeldOut:
    """Rows, and what was predicted for each without having seen it."""

    X: Any
    y: Array
    """Amounts, or class numbers."""
    weights: Array
    raw: Array
    """Rows × outputs; NaN where there is no such prediction."""
    clusters: Array | None
    """Rows of one group, copies, or rows close in time share a number."""
    is_of_folds: bool = False
    """Whether the predictions come from other fits than the model's."""


@dataclass(frozen=True)
class Calibration:
    scores: Scores
    spread: Spread | None = None
    columns: Array | None = None
    """Those that the spread reads."""
    records: Records = ()
    """Of the rows that were given to `calibrate`, if it comes from there."""


class Calibrated(Answering):
    """Scores are worked out when first used or saved, so a fit pays only for copying some rows."""

    _saved_attributes: ClassVar[tuple[str, ...]] = ("_saved_calibration",)
    _calibration: Calibration | Callable[[Any], HeldOut] | None = None
    """A function is given the estimator."""
    _why_uncalibrated: ClassVar[str] = "has kept none"

    def _calibrate_from(
        self, table: Table, y: Array, weights: Array | None, raw: Array, relations: RowRelations
    ) -> None:
        """Call it after `_adopt_fitted`, with an entry for each row of the table.

        `y` has amounts or class numbers. `raw` has predictions by members that did not see the
        row, in the model's link. Rows where it is NaN, and rows of weight 0, are left out.
        """
        is_judged = ~np.isnan(raw).any(axis=1)
        rows = np.flatnonzero(is_judged if weights is None else is_judged & (weights > 0))
        chosen, weights = sample_rows(len(rows), None if weights is None else weights[rows])
        self._calibration = None
        if len(rows := rows[chosen]):
            clusters = relations.only(rows).clusters
            held_out = HeldOut(take_rows(table, rows), y[rows], weights, raw[rows], clusters, True)
            self._calibration = partial(_as_it_is, held_out)

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Set intervals or sets from rows that the model was not fitted on. Predictions stay.

        Pass `groups` or `time` if new rows will come from other groups, or later.
        """
        self._require_fitted()
        self._require_one_target("calibrate")
        table = as_table(X)
        if table.n_rows == 0:
            raise ValueError("X has no rows.")
        weights = targets.read_weights(sample_weight, table.n_rows)
        truth, raw = self._read_truth(y, table.n_rows, weights), self._raw_of(X, table, offset)
        rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        records: Records = ()
        if hasattr(self, "model_"):
            with suppress(ValueError):  # A column that no tree uses may hold anything.
                records = record_rows((), self.model_, table, rows)
        relations = RowRelations.of(
            rows,
            None,
            None if groups is None else targets.read_groups(groups, table.n_rows),
            None if time is None else targets.read_times(time, table.n_rows),
            distinct_rows_of(table, rows, truth[None, rows]),
        )
        chosen, weights = sample_rows(len(rows), None if weights is None else weights[rows])
        clusters = relations.only(rows := rows[chosen]).clusters
        found = self._judge(table, rows, truth, weights, self._answers(raw), clusters)
        self._calibration = replace(found, records=records)
        return self

    @property
    def is_calibrated_(self) -> bool:
        """Whether the model can give intervals or sets."""
        self._require_fitted()
        return self._settled() is not None

    def _can_cover(self, coverage: float) -> bool:
        calibration = self._settled()
        return calibration is not None and calibration.scores.suffice_for(coverage)

    def _settled(self) -> Calibration | None:
        if callable(pending := self._calibration):
            held, found = pending(self), None
            if len(rows := np.flatnonzero(~np.isnan(held.raw[:, 0]))):
                table, weights = as_table(held.X), held.weights[rows]
                clusters = None if held.clusters is None else held.clusters[rows]
                found = self._judge(table, rows, held.y, weights, self._answers(held.raw), clusters)
                found = self._for_another_fit(found) if held.is_of_folds else found
            self._calibration = found
        return self._calibration  # type: ignore[return-value]

    def _limit(self, coverage: float, method: str) -> tuple[Calibration, float]:
        self._require_fitted()
        if not p.PROPER_SHARE.accepts(coverage):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9. Got {coverage!r}.")
        self._require_one_target(method)
        calibration = self._settled()
        if calibration is None:
            raise ValueError(
                f"{method} needs rows that the model has not seen, and this {type(self).__name__} "
                f"{self._why_uncalibrated}. Call calibrate(X, y) with rows that were not in fit."
            )
        return calibration, calibration.scores.limit(float(coverage))

    @property
    def _n_targets(self) -> int:
        return int(getattr(self, "n_outputs_", 1))

    def _require_one_target(self, method: str) -> None:
        if self._n_targets > 1:
            raise ValueError(f"{method} takes a model of one output. Fit a model to each.")

    def _raw_of(self, X: Any, table: Table, offset: Any) -> Array:
        """Other libraries' estimators take the table as the user gave it."""
        return self._raw(table if hasattr(self, "model_") else X, offset)

    def _answers(self, raw: Array) -> Array:
        return self._response(raw) if hasattr(self, "model_") else raw

    def _read_truth(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        raise NotImplementedError

    def _judge(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        answers: Array,
        clusters: Array | None,
    ) -> Calibration:
        """`y` and `answers` have an entry for each row of the table; the others, for `rows`."""
        raise NotImplementedError

    def _regions(
        self, calibration: Calibration, limit: float, table: Table, answers: Array
    ) -> Array:
        """The interval or the set around each row's answer."""
        raise NotImplementedError

    def _for_another_fit(self, calibration: Calibration) -> Calibration:
        return calibration

    def _check_calibration(self, calibration: Calibration) -> None:
        calibration.scores.check()
        check_columns(calibration.records, self.model_.schema)

    def _adopt_fitted(self, model: Model, table: Table, is_warm: bool = False) -> None:
        self._calibration = None
        super()._adopt_fitted(model, table, is_warm)

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        super()._adopt(model, has_text_names)
        if isinstance(self._calibration, Calibration):  # It was read from a file.
            self._check_calibration(self._calibration)

    @property
    def _saved_calibration(self) -> Any:
        if (own := self._settled()) is None:
            return None
        spread = own.spread and (own.spread.forest, own.spread.floor)
        return tuple(own.scores), spread, own.columns, records_to_save(own.records)

    @_saved_calibration.setter
    def _saved_calibration(self, saved: Any) -> None:
        self._calibration = saved and Calibration(
            Scores(*saved[0]), saved[1] and Spread(*saved[1]), saved[2], saved_records(*saved[3:])
        )
        if not isinstance(self._calibration, Calibration | None):
            raise ValueError("its calibration is wrong")

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "model_"):
            self._settled()  # So that no training row leaves with the model.
        return super().__getstate__()


def _as_it_is(held_out: HeldOut, estimator: Any) -> HeldOut:
    return held_out


class Sets(Calibrated):
    classes_: Any

    def _read_truth(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        return encode_classes(y, n_rows, weights, self.classes_, None, "y")[0]

    def _judge(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        answers: Array,
        clusters: Array | None,
    ) -> Calibration:
        scores = class_scores(answers[rows])
        return Calibration(
            Scores.held_out(scores[np.arange(len(rows)), y[rows]], weights, clusters)
        )

    def _for_another_fit(self, calibration: Calibration) -> Calibration:
        """One more row moves a class's frequency, which is all that a weak model predicts."""
        values = calibration.scores.values
        return Calibration(calibration.scores._replace(values=values + (values > 0) / len(values)))

    def _regions(self, calibration: Calibration, limit: float, table: Any, answers: Array) -> Array:
        return class_scores(answers) <= limit

    def predict_set(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """Rows × classes, in the order of `classes_`: whether each is in the row's set.

        Over many rows, a share `coverage` of the sets hold the true class. All hold the likeliest.
        """
        calibration, limit = self._limit(coverage, "predict_set")
        return self._regions(calibration, limit, X, self._answers(self._raw(X, offset)))


class Intervals(Calibrated):
    def _read_truth(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        return targets.read_numbers(y, n_rows, "y", None if weights is None else weights > 0)

    @property
    def _input_schema(self) -> Schema:
        return self.model_.schema

    def _spread_columns(self, table: Table) -> tuple[Array, list[int]]:
        """The columns to tell the spread from, and which among those are categories."""
        columns = telling_columns(self.model_)
        return columns, categories_among(self.model_, columns)

    def _centres(self, answers: Array) -> Array:
        """The middle of each interval. Several quantiles also give the distance between them."""
        if answers.shape[1] == 1:
            return answers
        low, high = answers[:, 0], answers[:, -1]
        return np.column_stack([low / 2 + high / 2, high - low])

    def _clues(self, table: Table, columns: Any, centres: Array) -> Table:
        return clues(table, match_columns(table, self._input_schema)[columns], centres)

    def _judge(
        self,
        table: Table,
        rows: Array,
        y: Array,
        weights: Array,
        answers: Array,
        clusters: Array | None,
    ) -> Calibration:
        (columns, categorical), centres = self._spread_columns(table), self._centres(answers)
        known = take_rows(self._clues(table, columns, centres), rows)
        errors = y[rows] - centres[rows, 0]
        spread, scores = fit_spread(known, len(columns), categorical, errors, weights, clusters)
        return Calibration(scores, spread, columns)

    def _check_calibration(self, calibration: Calibration) -> None:
        super()._check_calibration(calibration)
        spread, columns, model = calibration.spread, calibration.columns, self.model_
        if spread is None or columns is None or columns.dtype != np.int64 or columns.ndim != 1:
            raise ValueError("it has no model of its errors")
        if np.any((columns < 0) | (columns >= model.schema.n_columns)):
            raise ValueError("its model of the errors reads a column that it lacks")
        spread.check(len(columns) + min(model.n_outputs, 2))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """Rows × (low, high). Over many rows, a share `coverage` of the targets lie inside."""
        calibration, limit = self._limit(coverage, "predict_interval")
        X, offset = with_offset(self, X, offset)
        table = table_for(self, X)
        answers = self._answers(self._raw_of(X, table, offset))
        return self._regions(calibration, limit, table, answers)

    def _regions(
        self, calibration: Calibration, limit: float, table: Table, answers: Array
    ) -> Array:
        assert calibration.spread is not None
        centres = self._centres(answers)
        reach = limit * calibration.spread(
            self._clues(table, calibration.columns, centres), self.n_jobs
        )
        bounds = centres[:, :1] + reach[:, None] * [-1, 1]
        is_positive = hasattr(self, "model_") and self.model_.link == "log"
        return np.maximum(bounds, 0) if is_positive else bounds

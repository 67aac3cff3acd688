"""A fitted model with its task and its other results. Every estimator keeps one as `fitted_`."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from hornbeam.core.features import Features, pieces_of, take_rows
from hornbeam.core.model import Model
from hornbeam.core.narrowing import columns_needed, narrow_model
from hornbeam.data.extraction import extract
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.inference.predictor import Predictor
from hornbeam.inference.records import record_of_frame
from hornbeam.jit import Array
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.tasks import Classification, Task
from hornbeam.learners.validation.calibration import Calibrator, ConformalCalibration, HeldOut
from hornbeam.learners.validation.conformal import sample_rows
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.learners.validation.row_records import Records, record_rows

if TYPE_CHECKING:
    from hornbeam.learners.forest.draws import Draws
    from hornbeam.learners.forest.out_of_bag import OutOfBag

_LEAVES_AT_ONCE = 2**24


class CalibrationSource(Protocol):
    """Rows from which a model is calibrated when first asked, so that its fit need not wait."""

    def held_out(self, fitted: Any, n_jobs: int | None) -> HeldOut: ...


class FittedModel:
    """It needs nothing of scikit-learn. Methods take a table in memory, or a `Table`."""

    has_trees = True
    """False for an ensemble of another library's estimators, which has no `model`."""
    has_shortcut = False
    """Whether `predict` of an array is its one raw output, or else follows from its sign."""
    labels_by_sign: Array | None = None
    has_probability_shortcut = False
    """Whether `predict_proba` of an array follows from its one raw output, the log-odds."""
    training_rows: Records = ()
    draws: Draws | None = None
    out_of_bag: OutOfBag | None = None
    calibration: ConformalCalibration | None = None
    calibration_source: CalibrationSource | None = None
    held_out_counts: RocCorners | None = None
    """With two classes: of rows that were predicted without being trained on."""

    def __init__(self, name: str, task: Task, model: Model, has_text_names: bool) -> None:
        """`name` is the estimator's, for messages."""
        self.name, self.task, self.has_text_names = name, task, has_text_names
        self.model, self.predictor = model, Predictor(model)
        self.schema, self.link, self.needs_offset = model.schema, model.link, model.needs_offset
        self.cache: dict[str, Any] = {}
        self._find_shortcut()

    def _find_shortcut(self) -> None:
        task: Any = self.task
        decode = type(task).predictions
        is_raw = decode is Task.predictions and self.link == "identity"
        by_sign = (
            decode is Classification.predictions and task.has_two_classes and task.threshold is None
        )
        self.labels_by_sign = task.classes[0] if by_sign else None
        takes_arrays = self.has_trees and not self.has_text_names  # Or else it has to warn.
        self.has_shortcut = (is_raw or by_sign) and takes_arrays
        is_logit = type(task) is Classification and self.link == "logit"
        self.has_probability_shortcut = is_logit and takes_arrays

    def with_model(self, model: Model) -> Self:
        changed = copy.copy(self)
        FittedModel.__init__(changed, self.name, self.task, model, self.has_text_names)
        return changed

    def with_task(self, task: Task) -> Self:
        """A copy, since a shallow copy of the estimator may share this one."""
        changed = object.__new__(type(self))  # `copy` would build another predictor.
        vars(changed).update(vars(self), task=task)
        changed._find_shortcut()
        return changed

    def require_trees(self, refusal: str) -> Model:
        """The model, for a use that an ensemble of external estimators must refuse."""
        return self.model

    @property
    def n_members(self) -> int:
        return self.model.n_trees

    def features(self, X: Any, n_jobs: int | None = None, wanted: Array | None = None) -> Features:
        """By default, those that the trees use."""
        table = as_table(X)
        positions = match_columns(table, self.schema, self.name)
        if wanted is None:
            return self.predictor.extractor.extract(table, positions, n_jobs)
        return extract(table, self.schema, positions, wanted, n_jobs)

    def read_offset(self, offset: Any, n_rows: int) -> Array | None:
        if offset is None and self.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so pass offset= to predict too. Or make the "
                "offset a column of X and give fit its name: every method then reads that column, "
                "also in cross-validation and searches."
            )
        if offset is None:
            return None
        if not self.has_trees or self.model.combination != "sum":
            raise ValueError(f"{self.name} takes no offset.")
        return self.task.read_offset(offset, n_rows, self.model.n_outputs, "offset")

    def raw(self, X: Any, offset: Any = None, n_jobs: int | None = None) -> Array:
        """Rows × outputs, before the link."""
        features = self.features(X, n_jobs)
        return self.predictor.raw(features, self.read_offset(offset, features.n_rows), n_jobs)

    def raw_of_records(self, X: Any, offset_name: str | None) -> Array | None:
        """By the few-rows path, if X is a dict, a short list of rows or a frame of one row."""
        if type(X) is list:
            if not X or type(X[0]) is not (list if self.schema.names is None else dict):
                return None
        elif type(X) is not dict and (X := record_of_frame(X, self.schema)) is None:
            return None
        return self.predictor.few_rows(X, offset_name)

    def staged_raw(
        self, X: Any, offset: Any = None, n_jobs: int | None = None, n_rounds: int = 1
    ) -> Iterator[Array]:
        """After every `n_rounds` rounds or members, and after the last."""
        features, step = self.features(X, n_jobs), self.model.n_outputs // self.model.width
        offset = self.read_offset(offset, features.n_rows)
        return self.predictor.staged(features, offset, n_rounds * step, n_jobs)

    def member_outputs(self, X: Any, n_jobs: int | None = None) -> Iterator[Array]:
        return self.predictor.each_tree(self.features(X, n_jobs), n_jobs)

    def leaves(self, X: Any, n_jobs: int | None = None) -> Array:
        """Rows × trees."""
        return self.predictor.leaves(self.features(X, n_jobs), n_jobs)

    def leaves_in_parts(self, X: Any, n_jobs: int | None = None) -> Iterator[Array]:
        """The same for a run of rows at a time, so that they take little memory."""
        size = max(_LEAVES_AT_ONCE // self.model.n_trees, 512)
        for _, piece in pieces_of(self.features(X, n_jobs)):
            for start in range(0, max(piece.n_rows, 1), size):
                rows = np.arange(start, min(start + size, piece.n_rows))
                part = piece if len(rows) == piece.n_rows else take_rows(piece, rows)
                yield self.predictor.leaves(part, n_jobs)

    def response(self, raw: Array) -> Array:
        """Rows × predicted values, or rows × class probabilities."""
        return self.task.response(raw, self.link)

    def roc_corners(self, y: Array, raw: Array, weights: Array | None) -> RocCorners | None:
        """None unless the model has two classes, and the rows have both."""
        if not self.task.has_two_classes:
            return None
        return RocCorners.of(y, self.response(raw)[:, 1], weights)

    def mean_importances(self) -> Array:
        """Each column's fraction of a tree's gain, averaged over the trees."""
        model, columns = self.model, np.arange(self.schema.n_columns)
        total = np.zeros(len(columns))
        if len(columns) > len(model.nodes):  # Each tree would cost as much as the table is wide.
            model = narrow_model(model, columns := columns_needed(model))
        for member, weight in zip(model.members(), model.weights, strict=True):
            gains = member.gain_by_column()
            total[columns] += weight * gains / (gains.sum() or 1)
        return total / (total.sum() or 1)

    @property
    def calibrator(self) -> Calibrator:
        model = self.model if self.has_trees else None
        return Calibrator(self.schema, model, isinstance(self.task, Classification))

    def calibrated(self, n_jobs: int | None = None) -> ConformalCalibration | None:
        """Its calibration, which is worked out now if the fit left rows for that."""
        if (source := self.calibration_source) is not None:
            held = source.held_out(self, n_jobs)
            if len(rows := np.flatnonzero(~np.isnan(held.raw[:, 0]))):
                clusters = None if held.clusters is None else held.clusters[rows]
                found = self.calibrator.calibrate(
                    as_table(held.X),
                    rows,
                    held.y,
                    held.weights[rows],
                    self.response(held.raw),
                    clusters,
                )
                self.calibration = (
                    self.calibrator.for_another_fit(found) if held.is_of_folds else found
                )
                self.held_out_counts = self.held_out_counts or self.roc_corners(
                    held.y[rows], held.raw[rows], held.weights[rows]
                )
            self.calibration_source = None
        return self.calibration

    def kept_counts(self, n_jobs: int | None = None) -> RocCorners | None:
        """`held_out_counts`, which a bag works out when it is first asked."""
        if self.held_out_counts is None:
            self.calibrated(n_jobs)
        return self.held_out_counts

    def calibrated_on(self, held_out: Dataset, raw: Array) -> Self:
        """A copy that is calibrated on these rows, given its raw predictions for them."""
        table, rows, y, weights = (
            held_out.table,
            held_out.used,
            held_out.outcomes.y,
            held_out.outcomes.weights,
        )
        records: Records = ()
        if self.has_trees:
            with suppress(ValueError):  # A column that no tree uses may hold anything.
                records = record_rows((), self.model, table, rows)
        counts = self.roc_corners(y[rows], raw[rows], None if weights is None else weights[rows])
        copies = distinct_rows_of(table, rows, y[None, rows])
        relations = RowRelations.of(rows, None, held_out.groups, held_out.times, copies)
        chosen, weights = sample_rows(len(rows), None if weights is None else weights[rows])
        clusters = relations.only(rows := rows[chosen]).clusters
        found = self.calibrator.calibrate(table, rows, y, weights, self.response(raw), clusters)
        changed = copy.copy(self)
        changed.calibration, changed.calibration_source = replace(found, records=records), None
        changed.held_out_counts = counts or self.held_out_counts
        return changed

    def __getstate__(self) -> dict[str, Any]:
        """A predictor holds addresses."""
        return {name: value for name, value in vars(self).items() if name != "predictor"} | {
            "cache": {}
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.has_trees:
            self.predictor = Predictor(self.model)

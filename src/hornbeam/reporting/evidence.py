"""What the page of a model that predicts y uses: the rows to evaluate on, and their scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.importances import importance
from hornbeam.diagnostics.inputs import has_external_members
from hornbeam.diagnostics.leaks import Search
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.overlap import Overlap, are_training_rows, overlap, seen_rows
from hornbeam.diagnostics.repeats import repeated_rows
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.scores import Scores
from hornbeam.diagnostics.shap_values import why_no_shap
from hornbeam.learners.metrics.thresholds import Cells, read_costs
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.reporting.budget import affordable
from hornbeam.reporting.table_evidence import Basis, Drivers, TableEvidence, basis_of

_SCORING_SECONDS, _SHUFFLING_SECONDS = 2.2, 1.0
_MOST_SCORED, _MOSTLY = 1_000_000, 0.6


@dataclass(frozen=True)
class Validation:
    """The out-of-fold or out-of-bag predictions that `hornbeam fit` scored the model by."""

    judged: Judged
    relations: RowRelations
    """Of the rows of `judged`, numbered from 0."""
    scores: Scores
    """Of all the held-out rows, of which `judged` may be a sample."""
    method: str
    is_out_of_bag: bool
    fold: Evidence | None = None
    """The first fold's model with its held-out rows, if that model was kept."""


class Evidence(TableEvidence[Judged]):
    def __init__(
        self,
        given: Judged,
        training: Judged | None,
        validation: Validation | None = None,
        costs: Any = None,
    ) -> None:
        self.costs = None if costs is None else _read_costs(given, costs)
        super().__init__(given, training)
        self.validation = validation
        self.overlap: Overlap | None = None
        if training is not None and validation is None:
            self.overlap = overlap(given, training, self.checked_columns)
        self.basis, self.judged = self._choose_rows()

    def _choose_rows(self) -> tuple[Basis, Judged]:
        """Training rows flatter a model, so they are judged by members that left them out."""
        given, shared = self.given, self.overlap
        if (known := self.validation) is not None:
            return "out of bag" if known.is_out_of_bag else "out of fold", known.judged
        rows = given.sample(affordable(_SCORING_SECONDS, self.budget.in_bulk, 1_000, _MOST_SCORED))
        if not (are_training_rows(given) or (shared and shared.is_same_table)):
            self.seen = seen_rows(given, self.training, shared)
            self.seen = self.seen or repeated_rows(rows, self.training, self.checked_columns)
            return "held out" if shared and not self.seen else basis_of(self.seen), rows
        self.training = self.training or given
        if hasattr(self.model, "oof_prediction_"):
            held = given.sample(_MOST_SCORED).with_held_out()
            return ("out of fold", held) if held else ("training", rows)
        most = affordable(_SCORING_SECONDS, self.budget.by_member, 1_000, _MOST_SCORED)
        held = given.sample(most).with_held_out()
        return ("out of bag", held) if held else ("training", rows)

    @cached_property
    def leak_search(self) -> Search:
        rows = self.largest_table
        return self.find_leaks(rows, rows.y if rows.labels is None else Labels(rows.y, rows.labels))

    @cached_property
    def scores(self) -> Scores:
        return score_judged(self.judged) if self.validation is None else self.validation.scores

    @cached_property
    def examines_threshold(self) -> bool:
        """Whether one of two classes is rare, or the model has a threshold, or there are costs."""
        focus = self.scores.focus
        if focus is None or not self.judged.has_both_classes:
            return False
        return focus.matters or self.costs is not None

    @cached_property
    def focus(self) -> int:
        """Of two classes, the one to speak of: the positive, unless the other is clearly rarer."""
        if self.examines_threshold and self.scores.focus:
            return self.scores.focus.number
        positive = self.given.positive
        return positive if self.given.mean(self.given.y == positive) <= _MOSTLY else 1 - positive

    @property
    def focus_label(self) -> str:
        return (self.given.labels or [])[self.focus]

    @property
    def scorable_training(self) -> Judged | None:
        """The training rows, unless they came without the offset or queries that scores need."""
        rows = self.training
        if rows is None or (rows.queries is None) != (self.given.queries is None):
            return None
        return None if rows.offset is None and self.model.fitted_.needs_offset else rows

    def _pool(self, rows: ModelRows) -> tuple[int, str]:
        known, is_held_out = self.validation, isinstance(rows, Judged) and rows.held_out is not None
        if known and is_held_out and len(known.judged) < len(self.given):
            return len(known.judged), f"held-out rows ({known.method})"
        return super()._pool(rows)

    @cached_property
    def drivers(self) -> Drivers | None:
        if has_external_members(self.model):
            return None
        return self._shuffle() if why_no_shap(self.model) else self._explain()

    def _shuffle(self) -> Drivers:
        cost = self.budget.predicting * (np.count_nonzero(self.model.feature_importances_) + 1)
        rows = self.sample(affordable(_SHUFFLING_SECONDS, cost, 100, 10_000))
        X, weights = rows.inputs.X, rows.weights
        found = importance(self.model, X, rows.y, sample_weight=weights, n_repeats=1)
        return Drivers(found.importance, self.model, rows, None)


def _read_costs(rows: Judged, costs: Any) -> Cells:
    if rows.labels is None or len(rows.model.classes_) != 2:
        raise ValueError("Costs are for the errors of a classifier of two classes. Leave them out.")
    return read_costs(costs)


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))

"""What all sections use: the rows to evaluate on, how far they can be trusted, and SHAP values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.diagnostics.curves import is_bagging
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.importances import importance
from hornbeam.diagnostics.inputs import Inputs, has_external_members
from hornbeam.diagnostics.leaks import Finding, Search, likely_ids, search_for_leaks
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.overlap import Overlap, Seen, are_training_rows, overlap, seen_rows
from hornbeam.diagnostics.repeats import repeated_rows
from hornbeam.diagnostics.scores import Scores
from hornbeam.diagnostics.shap_values import Contributions, contributions, why_no_shap
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.learners.metrics.thresholds import Cells, read_costs
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.reporting.budget import Budget, affordable, first_trees

Basis = Literal["held out", "unchecked", "mixed", "out of fold", "out of bag", "training"]
_SCORING_SECONDS, _SHAP_SECONDS, _SHUFFLING_SECONDS = 2.2, 0.9, 1.0
_MOST_SCORED, _MOST_EXPLAINED, _ENOUGH_EXPLAINED, _FEWEST_TREES = 1_000_000, 1_000, 150, 3
_MOSTLY = 0.6
_CELLS_CHECKED, _FEWEST_CHECKED, _ENOUGH_JUDGED = 10_000_000, 30, 30
_CELLS_SEARCHED, _FEWEST_SEARCHED = 1_000_000, 2_000


@dataclass(frozen=True)
class Drivers:
    sizes: Array
    """Each column's importance."""
    model: Any
    """The whole model, or some trees of a large forest."""
    rows: Judged
    parts: Contributions | None
    """None where importance is by shuffling."""
    trees_note: str | None = None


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


class Evidence:
    def __init__(
        self,
        given: Judged,
        training: Judged | None,
        validation: Validation | None = None,
        costs: Any = None,
    ) -> None:
        self.costs = None if costs is None else _read_costs(given, costs)
        self.given, self.training, self.validation = given, training, validation
        self.seen: Seen | None = None
        """The training rows among those given, unless they are judged as held out."""
        self.model, self.budget = given.model, Budget(given.model)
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
            if self.seen:
                return "training" if self.seen.fraction == 1 else "mixed", rows
            return "held out" if shared else "unchecked", rows
        self.training = self.training or given
        if hasattr(self.model, "cv_loss_"):
            held = given.sample(_MOST_SCORED).with_held_out()
            return ("out of fold", held) if held else ("training", rows)
        most = affordable(_SCORING_SECONDS, self.budget.by_member, 1_000, _MOST_SCORED)
        held = given.sample(most).with_held_out()
        return ("out of bag", held) if held else ("training", rows)

    @property
    def is_new(self) -> bool:
        """Whether, as far as is known, the rows are not the training table."""
        return self.basis in ("held out", "unchecked", "mixed")

    @property
    def is_flattered(self) -> bool:
        """Whether the scores are too good, because the model was fitted on some of the rows."""
        return self.basis in ("mixed", "training")

    @cached_property
    def largest_table(self) -> Judged:
        """The table to search. In a small part of it, a row number would not look like one."""
        return max(self.given, self.training or self.given, key=len)

    @cached_property
    def leak_search(self) -> Search:
        rows, columns = self.largest_table, self.checked_columns
        return search_for_leaks(
            rows.inputs.subset(columns),
            rows.y if rows.labels is None else Labels(rows.y, rows.labels),
            rows.weights,
            is_classes=rows.labels is not None,
            most_cells=max(_CELLS_SEARCHED, _FEWEST_SEARCHED * len(columns)),
        )

    @cached_property
    def ids(self) -> list[Finding]:
        return likely_ids(self.largest_table.inputs.subset(self.checked_columns))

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
    def is_thin(self) -> bool:
        """Whether the rows are so few that finding nothing wrong means little."""
        return len(self.judged) < _ENOUGH_JUDGED

    @cached_property
    def checked_columns(self) -> Array:
        """All, unless the table is so wide that only those with the most gain can be looked at."""
        n_columns = self.given.inputs.n_columns
        n_rows = max(len(self.given), len(self.training or ()))
        most = int(np.clip(_CELLS_CHECKED // n_rows, _FEWEST_CHECKED, 2_000))
        if n_columns <= most or has_external_members(self.model):
            return np.arange(min(n_columns, most))
        return np.sort(np.argsort(-self.model.model_.gain_by_column(), kind="stable")[:most])

    @property
    def columns_note(self) -> str | None:
        n_checked, n_columns = len(self.checked_columns), self.given.inputs.n_columns
        if n_checked == n_columns:
            return None
        which = "first" if has_external_members(self.model) else "most used"
        return f"Of the {n_columns:,} columns, the {n_checked:,} {which} were checked."

    @property
    def scorable_training(self) -> Judged | None:
        """The training rows, unless they came without the offset or queries that scores need."""
        rows = self.training
        if rows is None or (rows.queries is None) != (self.given.queries is None):
            return None
        return None if rows.offset is None and self.model.fitted_.needs_offset else rows

    def sample(self, most: int) -> Judged:
        """Single rows of the whole table, for what needs no held-out predictions."""
        return self.given.take(sample_rows(len(self.given), most))

    def sample_note(self, rows: Judged) -> str | None:
        """Says which rows a figure rests on, unless it rests on all."""
        if len(rows) == len(self.given):
            return None
        known, n_rows, pool = self.validation, len(self.given), "rows"
        if known and rows.held_out is not None and len(known.judged) < n_rows:
            n_rows, pool = len(known.judged), f"held-out rows ({known.method})"
        sample = f"a sample of {len(rows):,} of " * (len(rows) < n_rows)
        return f"From {sample}the {n_rows:,} {pool}."

    @cached_property
    def drivers(self) -> Drivers | None:
        if has_external_members(self.model):
            return None
        return self._shuffle() if why_no_shap(self.model) else self._explain()

    def _explain(self) -> Drivers:
        model, cost, trees_note = self.model, self.budget.explaining, None
        fraction = _SHAP_SECONDS * 1e9 / (cost * min(_ENOUGH_EXPLAINED, len(self.judged)))
        n_trees = model.model_.n_trees
        if is_bagging(model) and (count := max(int(fraction * n_trees), _FEWEST_TREES)) < n_trees:
            model, cost = first_trees(model, count), cost * count / n_trees
            trees_note = f"From {count:,} of the {counted(n_trees, 'tree')}."
        rows = self.sample(affordable(_SHAP_SECONDS, cost, 32, _MOST_EXPLAINED))
        parts = contributions(Inputs(model, rows.inputs.X), self.focus)
        return Drivers(parts.sizes(rows.weights).mean(axis=1), model, rows, parts, trees_note)

    def _shuffle(self) -> Drivers:
        cost = self.budget.predicting * (np.count_nonzero(self.model.feature_importances_) + 1)
        rows = self.sample(affordable(_SHUFFLING_SECONDS, cost, 100, 10_000))
        X, weights = rows.inputs.X, rows.weights
        found = importance(self.model, X, rows.y, sample_weight=weights, n_repeats=1)
        return Drivers(found.importance, self.model, rows, None)

    @cached_property
    def ranked_columns(self) -> Array:
        """The most important first."""
        if self.drivers is None:
            return np.arange(self.given.inputs.n_columns)
        return np.argsort(-self.drivers.sizes, kind="stable")


def _read_costs(rows: Judged, costs: Any) -> Cells:
    if rows.labels is None or len(rows.model.classes_) != 2:
        raise ValueError("Costs are for the errors of a classifier of two classes. Leave them out.")
    return read_costs(costs)


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))

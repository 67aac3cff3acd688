"""What the pages of all tasks use: the rows, whether the model has seen them, and SHAP values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.diagnostics.curves import is_bagging
from hornbeam.diagnostics.inputs import Inputs, has_external_members
from hornbeam.diagnostics.leaks import Finding, Search, likely_ids, search_for_leaks
from hornbeam.diagnostics.overlap import Seen
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.shap_values import Contributions, contributions
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.reporting.budget import Budget, affordable, first_trees

Rows = TypeVar("Rows", bound=ModelRows)
Basis = Literal["held out", "unchecked", "mixed", "out of fold", "out of bag", "training"]
_SHAP_SECONDS, _MOST_EXPLAINED, _ENOUGH_EXPLAINED, _FEWEST_TREES = 0.9, 1_000, 150, 3
_CELLS_CHECKED, _FEWEST_CHECKED, _ENOUGH_JUDGED = 10_000_000, 30, 30
_CELLS_SEARCHED, _FEWEST_SEARCHED = 1_000_000, 2_000


@dataclass(frozen=True)
class Drivers:
    sizes: Array
    """Each column's importance."""
    model: Any
    """The whole model, or some trees of a large forest."""
    rows: ModelRows
    parts: Contributions | None
    """None where importance is by shuffling."""
    trees_note: str | None = None


class TableEvidence(Generic[Rows]):
    def __init__(self, given: Rows, training: Rows | None, seen: Seen | None = None) -> None:
        self.given, self.training, self.seen = given, training, seen
        """`seen` is the training rows among those given, unless they are judged as held out."""
        self.model, self.budget = given.model, Budget(given.model)
        self.basis, self.judged = basis_of(seen), given
        """How the rows that are scored relate to the training rows, and those rows."""

    @property
    def focus(self) -> int:
        """Of two classes, the one to speak of."""
        return 1

    @property
    def is_new(self) -> bool:
        """Whether, as far as is known, the rows are not the training table."""
        return self.basis in ("held out", "unchecked", "mixed")

    @property
    def is_flattered(self) -> bool:
        """Whether the scores are too good, because the model was fitted on some of the rows."""
        return self.basis in ("mixed", "training")

    @cached_property
    def largest_table(self) -> Rows:
        """The table to search. In a small part of it, a row number would not look like one."""
        return max(self.given, self.training or self.given, key=len)

    def find_leaks(self, rows: ModelRows, target: Array | Labels) -> Search:
        return search_for_leaks(
            rows.inputs.subset(self.checked_columns),
            target,
            rows.weights,
            is_classes=isinstance(target, Labels),
            most_cells=self.cells_searched,
        )

    @property
    def cells_searched(self) -> int:
        return max(_CELLS_SEARCHED, _FEWEST_SEARCHED * len(self.checked_columns))

    @cached_property
    def ids(self) -> list[Finding]:
        return likely_ids(self.largest_table.inputs.subset(self.checked_columns))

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

    def sample(self, most: int) -> Rows:
        """Single rows of the whole table, for what needs no held-out predictions."""
        return self.given.take(sample_rows(len(self.given), most))

    def sample_note(self, rows: ModelRows) -> str | None:
        """Says which rows a figure rests on, unless it rests on all."""
        if len(rows) == len(self.given):
            return None
        n_rows, pool = self._pool(rows)
        sample = f"a sample of {len(rows):,} of " * (len(rows) < n_rows)
        return f"From {sample}the {n_rows:,} {pool}."

    def _pool(self, rows: ModelRows) -> tuple[int, str]:
        """How many rows these were drawn from, and what those are."""
        return len(self.given), "rows"

    @cached_property
    def drivers(self) -> Drivers | None:
        return self._explain()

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

    @cached_property
    def ranked_columns(self) -> Array:
        """The most important first."""
        if self.drivers is None:
            return np.arange(self.given.inputs.n_columns)
        return np.argsort(-self.drivers.sizes, kind="stable")


def basis_of(seen: Seen | None) -> Basis:
    return "unchecked" if seen is None else "training" if seen.fraction == 1 else "mixed"

"""A problem from two columns of the user's table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels, Numbers, category_text
from hornbeam.data.errors import listing
from hornbeam.data.files.target import looks_like_classes
from hornbeam.data.table import Table
from hornbeam.datasets import Sample, flip_labels
from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.lab.problems import N_TEST_POINTS, Problem
from hornbeam.lab.settings import LARGEST_NUMBER, MOST_CLASSES, Columns, Data

FEWEST_ROWS = 10
_TRAINING_FRACTION = 0.7


@dataclass(frozen=True, eq=False)
class UserTable:
    name: str
    table: Table

    @property
    def names(self) -> list[str]:
        return list(self.table.names or ())

    def _of_kind(self, kind: Any) -> list[int]:
        return [at for at in range(self.table.n_columns) if isinstance(self.table.column(at), kind)]

    @cached_property
    def features(self) -> list[int]:
        return self._of_kind(Numbers)

    @cached_property
    def targets(self) -> list[int]:
        return self._of_kind(Numbers | Labels)

    def values(self, at: int, rows: Any = slice(None)) -> Array:
        """Numbers or category codes, with NaN for whatever cannot be drawn."""
        column: Any = self.table.column(at)
        if isinstance(column, Labels):
            return np.where(column.codes[rows] < 0, np.nan, column.codes[rows])
        values = column.values[rows].astype(np.float64)
        is_missing = False if column.missing is None else column.missing[rows]
        return np.where(is_missing | (np.abs(values) > LARGEST_NUMBER), np.nan, values)

    def complete_rows(self, *positions: int) -> Array:
        return np.flatnonzero(~np.any([np.isnan(self.values(at)) for at in positions], axis=0))

    def holds_classes(self, at: int, task: str | None) -> bool:
        """Judged on the whole column, so that the choice of axes does not change it."""
        is_text = at not in self.features
        if is_text and task == "regression":
            raise ValueError(f"{self.names[at]!r} holds text, so it cannot be a regression target.")
        if is_text or task is not None:
            return task != "regression"
        y = self.values(at, self.complete_rows(at))
        return len(y) > 0 and looks_like_classes(y)

    def read_target(self, at: int, rows: Array, task: str | None) -> tuple[Array, tuple[str, ...]]:
        """Regression targets, or class numbers and their names. The rarest classes are merged."""
        column, y = self.table.column(at), self.values(at, rows)
        if not self.holds_classes(at, task):
            return y, ()
        distinct, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(distinct) < 2:
            raise ValueError(
                f"{self.names[at]!r} has only one value in the rows that can be drawn. "
                "Choose another target."
            )
        n_named = len(distinct) if len(distinct) <= MOST_CLASSES else MOST_CLASSES - 1
        named = np.sort(np.argsort(-counts, kind="stable")[:n_named])
        numbers = np.full(len(distinct), n_named)
        numbers[named] = range(n_named)
        names = [
            column.categories[int(value)] if isinstance(column, Labels) else category_text(value)
            for value in distinct[named]
        ]
        others = [f"{len(distinct) - n_named:,} other classes"] * (n_named < len(distinct))
        return numbers[codes], (*names, *others)

    def check_columns(self, target: int, features: list[int]) -> None:
        if max([target, *features]) >= self.table.n_columns:
            raise ValueError(f"{self.name} has only {self.table.n_columns} columns.")
        if target not in self.targets:
            raise ValueError(f"{self.names[target]!r} holds times, so it cannot be the target.")
        for at in features:
            if at not in self.features:
                raise ValueError(f"{self.names[at]!r} is not numbers, so it cannot be an axis.")

    def problem(self, data: Data, columns: Columns) -> Problem:
        names = [self.names[at] for at in (*columns.axes, columns.target)]
        rows = self.complete_rows(*columns.axes, columns.target)
        if len(rows) < FEWEST_ROWS:
            raise ValueError(
                f"{self.name} has {counted(len(rows), 'row')} with a value in each of "
                f"{listing(names)}. The lab needs {FEWEST_ROWS}."
            )
        truth, classes = self.read_target(columns.target, rows, columns.task)
        if classes and columns.up is None:
            raise ValueError(
                f"Classes are drawn on two columns of numbers, and {self.name} has only one "
                f"that can go with {names[-1]!r}."
            )
        n_training = min(data.n_points, int(_TRAINING_FRACTION * len(rows)))
        rng = np.random.default_rng(data.seed)
        order, notes = rng.permutation(len(rows)), []
        if classes:
            order, late = _with_every_class(order, truth, n_training)
            if len(late):
                rare = listing([classes[number] for number in late])
                notes.append(f"Too rare to be drawn by chance, and given one training row: {rare}.")
        drawn = order[: n_training + N_TEST_POINTS]
        X = np.column_stack([self.values(at, rows[drawn]) for at in columns.axes])
        truth = truth[drawn]
        if classes:
            y = flip_labels(truth, len(classes), data.noise, rng)
        else:
            y = truth + rng.normal(0, data.noise * truth.std(), len(truth))
        training, test = (
            Sample(X[part], y[part], truth[part])
            for part in (slice(n_training), slice(n_training, None))
        )
        if untested := [name for number, name in enumerate(classes) if number not in test.y]:
            notes.append(f"No test row is of {listing(untested)}.")
        if len(rows) < self.table.n_rows:
            notes.insert(0, f"Left out: {self.table.n_rows - len(rows):,} with a missing value.")
        sizes = f"{n_training:,} training and {len(test.y):,} test rows, of {len(rows):,}."
        return Problem.framed(training, test, names, classes, " ".join([sizes, *notes]))


def _with_every_class(order: Array, y: Array, n_training: int) -> tuple[Array, Array]:
    """An order of rows whose first `n_training` hold every class, and the classes moved up."""
    firsts = np.unique(y[order], return_index=True)[1]
    return np.append(order[firsts], np.delete(order, firsts)), np.flatnonzero(firsts >= n_training)

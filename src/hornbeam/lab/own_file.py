"""A problem from two columns of the user's table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels, Numbers, level_text
from hornbeam.data.errors import listing
from hornbeam.data.files.request import find_column
from hornbeam.data.files.target import looks_like_classes
from hornbeam.data.table import Table
from hornbeam.datasets import Sample, flip_labels
from hornbeam.estimators.forest import RandomForestClassifier, RandomForestRegressor
from hornbeam.jit import Array
from hornbeam.lab.problems import N_TEST_POINTS, Problem
from hornbeam.lab.settings import LARGEST_NUMBER, MOST_CLASSES, Columns, Data

_FEWEST_ROWS, _TRAINING_SHARE, _ROWS_TO_RANK = 10, 0.7, 2000


@dataclass(frozen=True, eq=False)
class OwnFile:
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

    def _values(self, at: int, rows: Any = slice(None)) -> Array:
        """Numbers or level numbers, with NaN for whatever cannot be drawn."""
        column: Any = self.table.column(at)
        if isinstance(column, Labels):
            return np.where(column.codes[rows] < 0, np.nan, column.codes[rows])
        values = column.values[rows].astype(np.float64)
        is_gap = False if column.missing is None else column.missing[rows]
        return np.where(is_gap | (np.abs(values) > LARGEST_NUMBER), np.nan, values)

    def _read_target(self, at: int, rows: Array, task: str | None) -> tuple[Array, tuple[str, ...]]:
        """Amounts, or class numbers and their names. The rarest classes may share a number."""
        column, y = self.table.column(at), self._values(at, rows)
        if isinstance(column, Labels) and task == "regression":
            raise ValueError(f"{self.names[at]!r} holds text, so it cannot be an amount.")
        if task is None and isinstance(column, Numbers) and not looks_like_classes(y):
            task = "regression"
        if task == "regression":
            return y, ()
        distinct, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(distinct) < 2:
            raise ValueError(f"{self.names[at]!r} has only one value. Choose another target.")
        n_named = len(distinct) if len(distinct) <= MOST_CLASSES else MOST_CLASSES - 1
        named = np.sort(np.argsort(-counts, kind="stable")[:n_named])
        numbers = np.full(len(distinct), n_named)
        numbers[named] = range(n_named)
        names = [
            column.levels[int(value)] if isinstance(column, Labels) else level_text(value)
            for value in distinct[named]
        ]
        others = [f"{len(distinct) - n_named:,} other classes"] * (n_named < len(distinct))
        return numbers[codes], (*names, *others)

    def _complete_rows(self, positions: list[int]) -> Array:
        rows = np.flatnonzero(~np.any([np.isnan(self._values(at)) for at in positions], axis=0))
        if len(rows) < _FEWEST_ROWS:
            raise ValueError(
                f"{self.name} has {len(rows)} rows with a value in each of "
                f"{listing([self.names[at] for at in positions])}. The lab needs {_FEWEST_ROWS}."
            )
        return rows

    def _check_columns(self, target: int, features: list[int]) -> None:
        if max([target, *features]) >= self.table.n_columns:
            raise ValueError(f"{self.name} has only {self.table.n_columns} columns.")
        if target not in self.targets:
            raise ValueError(f"{self.names[target]!r} holds times, so it cannot be the target.")
        for at in features:
            if at not in self.features:
                raise ValueError(f"{self.names[at]!r} is not numbers, so it cannot be an axis.")
        if len({target, *features}) <= len(features):
            raise ValueError("Choose a different column for the target and for each axis.")

    def first_columns(self, number: int, target: str | None, features: list[str]) -> Columns:
        """Those named. Otherwise the last column, and the two that a forest finds most useful."""
        if not self.features:
            raise ValueError(f"{self.name} has no column of numbers to draw.")
        chosen = [find_column(self.names, name) for name in features]
        free = [at for at in self.targets if at not in chosen] or self.targets
        at = free[-1] if target is None else find_column(self.names, target)
        self._check_columns(at, chosen)
        across, up, *_ = [*(chosen or self._ranked_features(at)), None]
        assert across is not None
        return Columns(number, at, across, up)

    def _ranked_features(self, target: int) -> list[int]:
        features = [at for at in self.features if at != target]
        if not features:
            raise ValueError(f"{self.name} has no column of numbers besides the target.")
        rows = np.flatnonzero(~np.isnan(self._values(target)))
        rows = np.random.default_rng(0).choice(rows, min(len(rows), _ROWS_TO_RANK), replace=False)
        if len(np.unique(self._values(target, rows))) < 2:
            return features  # The page opens, says what is wrong, and offers other targets.
        y, classes = self._read_target(target, rows, None)
        kind = RandomForestClassifier if classes else RandomForestRegressor
        X = np.column_stack([self._values(at, rows) for at in features])
        importances = kind(30, max_depth=6).fit(X, y).feature_importances_
        return [features[at] for at in np.argsort(-importances, kind="stable")]

    def problem(self, data: Data, columns: Columns) -> Problem:
        features = [at for at in (columns.across, columns.up) if at is not None]
        self._check_columns(columns.target, features)
        rows = self._complete_rows([*features, columns.target])
        truth, classes = self._read_target(columns.target, rows, columns.task)
        if classes and len(features) == 1:
            raise ValueError("Classes are drawn on two columns of numbers. Choose one for Up.")
        n_training = min(data.n_points, int(_TRAINING_SHARE * len(rows)))
        rng = np.random.default_rng(data.seed)
        drawn = rng.choice(len(rows), min(n_training + N_TEST_POINTS, len(rows)), replace=False)
        X, truth = np.column_stack([self._values(at, rows[drawn]) for at in features]), truth[drawn]
        if classes:
            y = flip_labels(truth, len(classes), data.noise, rng)
        else:
            y = truth + rng.normal(0, data.noise * truth.std(), len(truth))
        training, test = (
            Sample(X[part], y[part], truth[part])
            for part in (slice(n_training), slice(n_training, None))
        )
        note = f"{n_training:,} training and {len(test.y):,} test rows, of {len(rows):,}."
        if len(rows) < self.table.n_rows:
            note += f" Left out: {self.table.n_rows - len(rows):,} with a gap."
        names = [self.names[at] for at in (*features, columns.target)]
        return Problem.framed(training, test, names, classes, note)

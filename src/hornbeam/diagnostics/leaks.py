"""Columns that a model should probably not be given: identifiers, and leaks of the target."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, plain_values, take_rows
from hornbeam.data.files.target import has_value, looks_like_classes
from hornbeam.data.series import from_sequence
from hornbeam.data.subset import take_rows as take_table_rows
from hornbeam.data.table import Table, as_table
from hornbeam.data.targets import one_per_row, read_weights
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.diagnostics.association import Target
from hornbeam.diagnostics.identifiers import sign_of_id
from hornbeam.diagnostics.leak_patterns import Examined, examine, gain_phrase
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import quoted
from hornbeam.jit import Array

_FEWEST_ROWS, _MOST_ROWS, MOST_CELLS = 20, 20_000, 10_000_000
_ROWS_PER_CLASS, _MOST_CLASSES, _IGNORED_WEIGHT = 100, 100, 0.02
# Strengths, as `association` defines them.
_ALONE_FOR_CLASSES, _ALONE_FOR_REGRESSION, _STRONG, _RIVAL = 0.73, 0.76, 0.6, 0.3
_MOST_ALONE = 2


class Finding(NamedTuple):
    column: str
    kind: Literal["id", "leak", "strong"]
    sentence: str


class Search(NamedTuple):
    leaks: list[Finding]
    strong: list[Finding]
    """Columns that tell much of the target, as both leaks and good features do."""
    can_tell: bool
    """False if there are too few rows, or too few outside the commonest class."""


def likely_ids(X: Any) -> list[Finding]:
    """Columns that name rows rather than describe them. A large table is sampled."""
    table = as_table(X)
    rows = sample_rows(table.n_rows, sample_size(table, MOST_CELLS))
    return [
        Finding(name, "id", f"{quoted(name)} looks like an identifier: {reason}.")
        for name, column in (columns_of(take_table_rows(table, rows)) if len(rows) else ())
        if (reason := sign_of_id(name, column, table.n_rows))
    ]


def likely_leaks(
    X: Any, y: Any, sample_weight: Any = None, *, is_classes: bool | None = None
) -> list[Finding]:
    """Columns that alone give away the target, or one of its classes.

    By default the target's values say whether it holds classes. A large table is sampled.
    """
    return search_for_leaks(X, y, sample_weight, is_classes=is_classes).leaks


def search_for_leaks(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    is_classes: bool | None = None,
    most_cells: int = MOST_CELLS,
) -> Search:
    table = as_table(X)
    if not (n_sampled := sample_size(table, most_cells)):
        return Search([], [], False)
    outcomes = y if isinstance(y, Labels) else from_sequence(one_per_row(y, table.n_rows, "y"), "y")
    if is_classes is None:
        is_classes = looks_like_classes(plain_values(outcomes))
    values = outcomes.codes if isinstance(outcomes, Labels) else plain_values(outcomes)
    rows = np.flatnonzero(has_value(outcomes) & _has_weight(sample_weight, table.n_rows))
    rows = rows[_sample(values[rows], n_sampled, is_classes)]
    if len(rows) < _FEWEST_ROWS:
        return Search([], [], False)
    table, values = take_table_rows(table, rows), values[rows].astype(np.float64)
    # A row's copy would predict it from any column. No tie may keep the order of the file.
    distinct = distinct_rows_of(table, np.arange(len(rows)), values[None])
    kept = np.arange(len(rows)) if distinct is None else np.flatnonzero(distinct.is_first)
    kept = np.random.default_rng(0).permutation(kept)
    target = Target(values[kept], is_classes)
    if len(kept) < _FEWEST_ROWS or not target.can_tell:
        return Search([], [], False)
    labels = plain_values(take_rows(outcomes, rows[kept])) if is_classes else None
    examined = [
        (name, examine(take_rows(column, kept), target, labels), _orders_the_rows(column))
        for name, column in columns_of(table)
    ]
    return _judge(examined, _ALONE_FOR_CLASSES if is_classes else _ALONE_FOR_REGRESSION)


def _orders_the_rows(column: Column) -> bool:
    """Whether it holds the dates of a time series, which follow any target that moves slowly."""
    if not isinstance(column, Times) or column.values.dtype.kind != "M":
        return False
    earlier, later = column.values[:-1], column.values[1:]
    return bool(np.all(earlier <= later) or np.all(earlier >= later))


def sample_size(table: Table, most_cells: int) -> int:
    """How many rows to look at; 0 if the table is too short or too wide to tell anything."""
    count = min(table.n_rows, _MOST_ROWS, most_cells // max(table.n_columns, 1))
    return count if count >= _FEWEST_ROWS else 0


def _has_weight(sample_weight: Any, n_rows: int) -> Array:
    """False for the lightest rows, which could hide a leak in the rows that matter to the fit."""
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return np.ones(n_rows, bool)
    ordered = np.sort(weights)
    least = ordered[np.searchsorted(np.cumsum(ordered), _IGNORED_WEIGHT * ordered.sum())]
    return np.asarray(weights >= least)


def _sample(values: Array, most: int, is_classes: bool) -> Array:
    """Sample rows, with enough of each rare class."""
    rows = sample_rows(len(values), most)
    if is_classes and len(rows) < len(values):
        classes, counts = np.unique(values, return_counts=True)
        is_rare = counts * len(rows) < _ROWS_PER_CLASS * len(values)
        for rare in classes[is_rare] if len(classes) <= _MOST_CLASSES else ():
            members = np.flatnonzero(values == rare)
            drawn = members[sample_rows(len(members), _ROWS_PER_CLASS)]
            rows = np.union1d(rows[values[rows] != rare], drawn)
    return rows


def columns_of(table: Table) -> Iterator[tuple[str, Column]]:
    for at in range(table.n_columns):
        yield f"x[{at}]" if table.names is None else str(table.names[at]), table.whole_column(at)


def _judge(columns: list[tuple[str, Examined, bool]], alone: float) -> Search:
    """A weaker column is suspect only if no other comes near it. Easy tables have several."""
    n_strong = sum(not pattern and found.strength > _RIVAL for _, (found, pattern, _), _ in columns)
    leaks, strong = [], []
    for name, ((strength, lower_bound), pattern, remark), is_time in columns:
        if not pattern and lower_bound >= alone and n_strong <= _MOST_ALONE:
            pattern = f"alone {gain_phrase(strength)}, far more than most columns"
        if pattern and not is_time:
            sentence = f"{quoted(name)} {pattern}, so check that it is known before the outcome is."
            leaks.append(Finding(name, "leak", sentence))
        elif strength >= _STRONG or remark or pattern:
            told = remark or pattern or f"alone {gain_phrase(strength)} at the target"
            strong.append((-strength, Finding(name, "strong", f"{quoted(name)} {told}.")))
    return Search(leaks, [finding for _, finding in sorted(strong)], True)

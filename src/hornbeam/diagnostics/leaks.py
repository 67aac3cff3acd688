"""Columns that a model should probably not be given: identifiers, and stand-ins for the target."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import bdtrc

from hornbeam.data.columns import Column, Labels, level_text, plain_values, take_rows
from hornbeam.data.files.target import looks_like_classes
from hornbeam.data.series import from_sequence
from hornbeam.data.subset import take_rows as take_table_rows
from hornbeam.data.table import Table, as_table
from hornbeam.data.targets import one_a_row, read_weights
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.diagnostics.association import Association, Target, class_marks
from hornbeam.diagnostics.identifiers import sign_of_id
from hornbeam.diagnostics.inputs import gaps, sample_rows
from hornbeam.diagnostics.wording import cell, in_sentence, joined, percent, quoted
from hornbeam.jit import Array

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20, 20_000, 10_000_000
_ROWS_A_CLASS, _MOST_CLASSES, _FEW_VALUES, _IGNORED_WEIGHT = 100, 100, 100, 0.02

# Strengths; see `association`. A copy of two classes has 0.96 if 1% of its rows are wrong, and 0.8
# if 5% are. A regression target has 0.9 with noise of a tenth of its standard deviation.
_NEAR_PERFECT, _AS_A_COPY = 0.96, 0.87
_ALONE_FOR_CLASSES, _ALONE_FOR_REGRESSION, _RIVAL, _MOST_ALONE = 0.73, 0.76, 0.3, 2
"""A weaker column is suspect only if no other comes near it. Easy tables have several that do."""
_STRONG = 0.6

_LEAST_RATE, _LEAST_RATE_OF_VALUES, _STRAYS, _BY_CHANCE = 0.1, 0.3, 0.03, 1e-7
_LEAST_BAND = 0.08
_ADVICE = ", so check that it is known before the outcome is."


class Finding(NamedTuple):
    column: str
    kind: Literal["id", "leak", "strong"]
    sentence: str


class Search(NamedTuple):
    leaks: list[Finding]
    strong: list[Finding]
    """Columns that predict much of the target, as both leaks and good features do."""
    can_tell: bool
    """False if there are too few rows, or too few outside the commonest class."""


def likely_ids(X: Any) -> list[Finding]:
    """Columns that name rows rather than describe them. A large table is sampled."""
    table = as_table(X)
    rows = sample_rows(table.n_rows, _sample_size(table, _MOST_CELLS))
    return [
        Finding(name, "id", f"{quoted(name)} looks like an identifier: {reason}.")
        for name, column in (_columns(take_table_rows(table, rows)) if len(rows) else ())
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
    most_cells: int = _MOST_CELLS,
) -> Search:
    table = as_table(X)
    if not (n_sampled := _sample_size(table, most_cells)):
        return Search([], [], False)
    outcomes = y if isinstance(y, Labels) else from_sequence(one_a_row(y, table.n_rows, "y"), "y")
    if is_classes is None:
        is_classes = looks_like_classes(plain_values(outcomes))
    values = outcomes.codes if isinstance(outcomes, Labels) else plain_values(outcomes)
    rows = np.flatnonzero(~gaps(outcomes) & _has_weight(sample_weight, table.n_rows))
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
    return _judge(
        [_examine(name, take_rows(own, kept), target, labels) for name, own in _columns(table)],
        _ALONE_FOR_CLASSES if is_classes else _ALONE_FOR_REGRESSION,
    )


def _sample_size(table: Table, most_cells: int) -> int:
    """0 if the table is too short, or too wide, to tell anything."""
    count = min(table.n_rows, _MOST_ROWS, most_cells // max(table.n_columns, 1))
    return count if count >= _FEWEST_ROWS else 0


def _has_weight(sample_weight: Any, n_rows: int) -> Array:
    """Without the lightest rows, which could hide a leak in the rows that the fit heeds."""
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return np.ones(n_rows, bool)
    ordered = np.sort(weights)
    least = ordered[np.searchsorted(np.cumsum(ordered), _IGNORED_WEIGHT * ordered.sum())]
    return np.asarray(weights >= least)


def _sample(values: Array, most: int, is_classes: bool) -> Array:
    """With enough rows of each rare class."""
    rows = sample_rows(len(values), most)
    if is_classes and len(rows) < len(values):
        classes, counts = np.unique(values, return_counts=True)
        is_rare = counts * len(rows) < _ROWS_A_CLASS * len(values)
        for rare in classes[is_rare] if len(classes) <= _MOST_CLASSES else ():
            own = np.flatnonzero(values == rare)
            rows = np.union1d(rows[values[rows] != rare], own[sample_rows(len(own), _ROWS_A_CLASS)])
    return rows


def _columns(table: Table) -> Iterator[tuple[str, Column]]:
    for at in range(table.n_columns):
        yield f"x[{at}]" if table.names is None else str(table.names[at]), table.whole_column(at)


class _Examined(NamedTuple):
    name: str
    association: Association
    pattern: str | None
    """How it gives the target away, if it does so whatever the other columns are like."""


def _judge(columns: list[_Examined], alone: float) -> Search:
    strengths = np.array([own.association.strength for own in columns if not own.pattern])
    n_strong = np.count_nonzero(strengths > _RIVAL)
    search = Search([], [], True)
    for name, (strength, surely), pattern in columns:
        if pattern or (surely >= alone and n_strong <= _MOST_ALONE):
            pattern = pattern or f"alone {_explains(strength)}, far more than most columns"
            search.leaks.append(Finding(name, "leak", f"{quoted(name)} {pattern}{_ADVICE}"))
        elif strength >= _STRONG:
            sentence = f"{quoted(name)} alone {_explains(strength)}."
            search.strong.append(Finding(name, "strong", sentence))
    by_name = {own.name: own.association.strength for own in columns}
    search.strong.sort(key=lambda own: -by_name[own.column])
    return search


def _explains(strength: float) -> str:
    return f"explains {percent(strength, 0)} of the variation in the target"


class _Cells(NamedTuple):
    """A column's values, numbered in their order."""

    numbers: Array
    values: Array
    """For each row, as the user gave it."""
    is_missing: Array

    @classmethod
    def of(cls, column: Column) -> _Cells:
        values = plain_values(column)
        keys = column.codes if isinstance(column, Labels) else values
        return cls(np.unique(keys, return_inverse=True)[1], values, gaps(column))

    def shown(self, number: int) -> str:
        return in_sentence(self.values[np.argmax(self.numbers == number)])


def _examine(name: str, column: Column, target: Target, labels: Array | None) -> _Examined:
    """`labels` has each row's class, if the target has classes."""
    cells, is_ordered = _Cells.of(column), not isinstance(column, Labels)
    found = target.association(cells.numbers, is_ordered)
    is_few = cells.numbers.max() < _FEW_VALUES and len(target.counts) <= _MOST_CLASSES
    # A measurement may well tell classes apart, as a petal's length does the kinds of iris.
    is_measured = target.is_classes and is_ordered and cells.numbers.max() > 2 * len(target.counts)
    bar = _NEAR_PERFECT if is_measured else _AS_A_COPY
    if found.surely >= bar:
        pattern = f"alone predicts the target almost perfectly: it {_explains(found.strength)}"
        return _Examined(name, found, pattern)
    if only_some := _filled_for_some(cells, target, labels):
        return _Examined(name, found, only_some)
    if labels is not None and is_few:
        best, marks = class_marks(cells.numbers, target)
        if marks[at := int(marks.argmax())] >= _AS_A_COPY:
            return _Examined(name, found, _marks(cells, int(best[at]), target.codes == at, labels))
        if len(marks) == 2 and marks.max() > found.surely:
            found = Association(marks.max(), marks.max())
    decided = target.decided_cells(cells.numbers)
    if labels is None:  # A rare category may have one price.
        fractions = np.bincount(cells.numbers) / len(cells.numbers)
        decided[np.minimum(fractions, 1 - fractions) < _LEAST_BAND] = 0
    if decided[at := int(decided.argmax())] >= _AS_A_COPY:
        pattern = f"seems to be made from the target, which decides where it is {cells.shown(at)}"
        return _Examined(name, found, pattern)
    filled = np.flatnonzero(~cells.is_missing)
    if max(_FEWEST_ROWS, _LEAST_RATE * len(cells.numbers)) <= len(filled) < len(cells.numbers):
        there = target.among(filled).association(cells.numbers[filled], is_ordered)
        if there.surely >= bar:
            return _Examined(name, found, f"{_explains(there.strength)} wherever it is filled")
    return _Examined(name, found, None)


def _marks(cells: _Cells, number: int, is_class: Array, labels: Array) -> str:
    inside, outside = (np.mean(cells.numbers[own] == number) for own in (is_class, ~is_class))
    return (
        f"is {cells.shown(number)} in {percent(inside)} of the rows of "
        f"{quoted(level_text(labels[is_class.argmax()]))} and in {percent(outside)} of the rest"
    )


def _filled_for_some(cells: _Cells, target: Target, labels: Array | None) -> str | None:
    """Whether only some classes have a value, or a missing one, or any but a filler such as 0."""
    if labels is None:
        usual = int(target.counts.argmax())
        if target.counts[usual] < len(target.codes) / 5:
            return None
        classes = (target.codes != usual).astype(np.intp)
    else:
        classes = target.codes
    filler = int(np.bincount(cells.numbers).argmax())
    for verb, is_flagged, least_rate, strays, most in (
        ("is filled", ~cells.is_missing, _LEAST_RATE, _STRAYS, _MOST_CLASSES),
        ("is missing", cells.is_missing, _LEAST_RATE, _STRAYS, _MOST_CLASSES),
        (
            f"differs from {cells.shown(filler)}",
            cells.numbers != filler,
            _LEAST_RATE_OF_VALUES,
            0,
            1,
        ),
    ):
        flagged = _flagged_classes(is_flagged, classes, least_rate, strays)
        if not 0 < len(flagged) <= most:
            continue
        only = "only" if np.isin(classes[is_flagged], flagged).all() else "almost only"
        if labels is None:
            value = cell(target.values[classes.argmin()])
            return f"{verb} {only} where the target is {'not ' * int(flagged[0])}{value}"
        names = [quoted(level_text(labels[np.argmax(classes == at)])) for at in flagged]
        return f"{verb} {only} for {joined(names)}"
    return None


def _flagged_classes(is_flagged: Array, classes: Array, least_rate: float, strays: float) -> Array:
    """Those that hold the flagged rows, if the others have fewer than chance can explain."""
    sizes, hits = np.bincount(classes), np.bincount(classes, is_flagged)
    rate = np.max(hits / (sizes + 1))
    has_flags = hits / sizes > strays * rate
    fraction = sizes[has_flags].sum() / len(classes)
    # That a small class never lacks a value says little.
    is_telling = rate >= least_rate and (has_flags.sum() == 1 or fraction <= 0.75)
    if is_telling and bdtrc(hits[has_flags].sum() - 1, int(hits.sum()), fraction) < _BY_CHANCE:
        return np.flatnonzero(has_flags)
    return np.empty(0, np.intp)

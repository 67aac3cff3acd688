"""The patterns by which a single column leaks the target."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, category_text, plain_values
from hornbeam.data.files.target import has_value
from hornbeam.diagnostics.association import Association, Target, class_marks
from hornbeam.diagnostics.wording import cell, in_sentence, joined, percent, quoted
from hornbeam.jit import Array

# Strengths. A copy of two classes has 0.96 if 1% of its rows are wrong, and 0.8 if 5% are. A
# regression target has 0.9 with noise of a tenth of its standard deviation.
_NEAR_PERFECT, _AS_A_COPY = 0.96, 0.87
_FEW_VALUES, _FEWEST_ALIKE, _FEWEST_FILLED = 100, 5, 20
_LEAST_FRACTION, _PART_OF_A_LARGE_CLASS, _MUCH_OF_A_CLASS = 0.08, 0.3, 0.45
_STRAYS, _BY_CHANCE = 0.03, 1e-7


class Examined(NamedTuple):
    association: Association
    pattern: str | None = None
    """How the column gives the target away, if it does so whatever the other columns are like."""
    remark: str | None = None
    """A weaker pattern, which legitimate columns can have too."""


class _Cells(NamedTuple):
    """A column's distinct values, numbered in their order."""

    numbers: Array
    sizes: Array
    values: Array
    """For each row, as the user gave it."""
    is_missing: Array

    @classmethod
    def of(cls, column: Column) -> _Cells:
        values = plain_values(column)
        keys = column.codes if isinstance(column, Labels) else values
        _, numbers, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(numbers, sizes, values, ~has_value(column))

    def shown(self, number: int) -> str:
        return in_sentence(self.values[np.argmax(self.numbers == number)])


def gain_phrase(strength: float) -> str:
    return f"removes {percent(strength, 0)} of the error of a blind guess"


def examine(column: Column, target: Target, labels: Array | None) -> Examined:
    """`labels` has each row's class, if the target has classes."""
    cells, is_ordered = _Cells.of(column), not isinstance(column, Labels)
    found = target.association(cells.numbers, is_ordered)
    # A measurement may well tell classes apart, as a petal's length does the kinds of iris.
    is_measured = target.is_classes and is_ordered and len(cells.sizes) > 2 * len(target.counts) + 1
    cutoff = _NEAR_PERFECT if is_measured else _AS_A_COPY
    if found.lower_bound >= cutoff:
        gain = gain_phrase(found.strength)
        return Examined(found, f"alone predicts the target almost perfectly: it {gain}")
    if cells.sizes.max() < _FEWEST_ALIKE or len(cells.sizes) == 1:
        return Examined(found)
    only_some, is_sure = _filled_for_some(cells, target, labels)
    if is_sure:
        return Examined(found, only_some)
    if labels is not None and max(len(cells.sizes), len(target.counts)) <= _FEW_VALUES:
        best, marks = class_marks(cells.numbers, target)
        if marks[at := int(marks.argmax())] >= _AS_A_COPY:
            return Examined(found, _marks_class(cells, int(best[at]), target.codes == at, labels))
        if len(marks) == 2 and marks[at] > found.lower_bound:
            found = Association(marks[at], marks[at])
    pattern = _made_from_target(cells, target) or _where_filled(cells, target, is_ordered, cutoff)
    return Examined(found, pattern, only_some)


def _marks_class(cells: _Cells, number: int, is_class: Array, labels: Array) -> str:
    inside, outside = (np.mean(cells.numbers[rows] == number) for rows in (is_class, ~is_class))
    return (
        f"is {cells.shown(number)} in {percent(inside)} of the rows of "
        f"{quoted(category_text(labels[is_class.argmax()]))} and in {percent(outside)} of the rest"
    )


def _made_from_target(cells: _Cells, target: Target) -> str | None:
    """Such as a band of a regression target, or a group of classes."""
    decided = target.decided_cells(cells.numbers)
    if not target.is_classes:  # A rare product may have one price.
        fractions = cells.sizes / len(cells.numbers)
        decided[np.minimum(fractions, 1 - fractions) < _LEAST_FRACTION] = 0
    if decided[at := int(decided.argmax())] < _AS_A_COPY:
        return None
    return f"seems to be made from the target, which decides where it is {cells.shown(at)}"


def _where_filled(cells: _Cells, target: Target, is_ordered: bool, cutoff: float) -> str | None:
    filled, n_rows = np.flatnonzero(~cells.is_missing), len(cells.numbers)
    if not max(_FEWEST_FILLED, _LEAST_FRACTION * n_rows) <= len(filled) < n_rows:
        return None
    found = target.among(filled).association(cells.numbers[filled], is_ordered)
    is_leak = found.lower_bound >= cutoff
    return f"{gain_phrase(found.strength)} wherever it is filled" if is_leak else None


def _filled_for_some(
    cells: _Cells, target: Target, labels: Array | None
) -> tuple[str | None, bool]:
    """Which classes alone have a value, or a missing one, or any but a filler such as 0.

    Also whether that is more than a legitimate column might do.
    """
    classes = target.codes
    if labels is None:  # A target that is often 0, as a claim is, is split into 0 and the rest.
        if target.counts.max() < len(classes) / 5:
            return None, False
        classes = (classes != target.counts.argmax()).astype(np.intp)

    def where(is_flagged: Array, flagged: Array) -> str:
        only = "only" if np.isin(classes[is_flagged], flagged).all() else "almost only"
        if labels is None:
            usual = cell(target.values[classes.argmin()])
            return f"{only} where the target is {'not ' * int(flagged[0])}{usual}"
        names = [quoted(category_text(labels[np.argmax(classes == at)])) for at in flagged]
        return f"{only} for {joined(names)}"

    flags = {"filled": ~cells.is_missing, "missing": cells.is_missing}
    for state, is_flagged in flags.items() if cells.is_missing.any() else ():
        if len(flagged := _flagged_classes(is_flagged, classes, _LEAST_FRACTION, _STRAYS)):
            return f"is {state} {where(is_flagged, flagged)}", True
    # More is asked of zeros, since a word may well occur in only one kind of message.
    differs = cells.numbers != (filler := int(cells.sizes.argmax()))
    if len(flagged := _flagged_classes(differs, classes, 2 * _LEAST_FRACTION, 0)) != 1:
        return None, False
    is_sure = differs[classes == flagged[0]].mean() >= _MUCH_OF_A_CLASS
    return f"differs from {cells.shown(filler)} {where(differs, flagged)}", bool(is_sure)


def _flagged_classes(is_flagged: Array, classes: Array, least_rate: float, strays: float) -> Array:
    """The classes that hold the flagged rows, if the others have fewer than chance can explain."""
    sizes, hits = np.bincount(classes), np.bincount(classes, is_flagged)
    rate = np.max(hits / (sizes + 1))
    has_flags = hits / sizes > strays * rate
    fraction = sizes[has_flags].sum() / len(classes)
    # That a small class never lacks a value says little.
    if fraction > 0.5:
        least_rate = _PART_OF_A_LARGE_CLASS if has_flags.sum() == 1 or fraction <= 0.75 else 1
    n_inside, n_outside = hits[has_flags].sum(), hits[~has_flags].sum()
    if rate < least_rate or _log_chance(n_inside, n_outside, fraction) > math.log(_BY_CHANCE):
        return np.empty(0, np.intp)
    return np.flatnonzero(has_flags)


def _log_chance(n_inside: float, n_outside: float, fraction: float) -> float:
    """Chernoff's bound on the chance that so many fall inside a `fraction` of the rows."""
    total = n_inside + n_outside
    if n_inside <= fraction * total:
        return 0.0
    parts = (n_inside, fraction), (n_outside, 1 - fraction)
    return sum(count * math.log(part * total / count) for count, part in parts if count)

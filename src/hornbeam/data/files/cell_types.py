"""Convert columns of text cells, under one convention for decimals and for dates.

Nothing is guessed: what could be read in two ways is a `Doubt`, which names the option that
settles it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.schema import UTC_OFFSETS
from hornbeam.core.text import TRUTHS
from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.files import spellings
from hornbeam.data.files.cells import Cells, as_labels, respell
from hornbeam.data.files.markers import spell_markers, without_markers
from hornbeam.data.files.request import CONVENTIONS, Choice, Content, Request
from hornbeam.data.files.spellings import EXACT_BELOW, NEITHER
from hornbeam.data.files.survey import (
    FEW_VALUES,
    PARSERS,
    SAMPLE_SIZE,
    Parsed,
    Survey,
    infer,
)
from hornbeam.data.files.units import PERCENT, Expected, describe, is_currency
from hornbeam.jit import Array

POINT, COMMA = 0, 1
_AMBIGUITIES = {
    "numbers": ("decimal", "a decimal point or a decimal comma"),
    "dates": ("dates", "the day or the month first"),
}
_LONGEST_SHOWN = 60


@dataclass
class Doubt(Exception):
    column: str
    message: str
    is_open: bool = False
    """Whether more rows could settle it."""


@dataclass
class TypeConverter:
    """It remembers what the cells have proved, so that a file in batches is read in one way."""

    request: Request
    usual_mark: int | None = None
    """The decimal mark, if no cell says otherwise."""
    proved: set[tuple[Content, int]] = field(default_factory=set)
    _followed: dict[int, int] = field(default_factory=dict)
    """For each column, the convention that its earlier rows depended on."""
    units: dict[str, str] = field(default_factory=dict)
    """By name, for the columns that have been read with one."""

    @cached_property
    def markers(self) -> set[str]:
        return spell_markers(self.request.missing)

    def convention(self, content: Content) -> int | None:
        """The one that the user asked for, or else that some column of the file requires."""
        option = _AMBIGUITIES[content][0]
        if asked := getattr(self.request, option):
            return CONVENTIONS[option].index(asked)
        proved = [one for one in (0, 1) if (content, one) in self.proved]
        if not proved and content == "numbers":
            return self.usual_mark
        return proved[0] if len(proved) == 1 else None

    def convert(
        self,
        found: dict[int, Column | Cells],
        choices: dict[int, Choice],
        place: Callable[[int], str],
    ) -> tuple[dict[int, Column], list[Doubt]]:
        """A column in doubt is given as text. `place` tells where a row is in the file."""
        surveys = {
            at: self._survey(cells, choices[at])
            for at in choices
            if isinstance(cells := found[at], Cells)
        }
        columns, doubts = {}, []
        for at, choice in choices.items():
            column = found[at]
            if isinstance(column, Cells):
                try:
                    column = self._convert(at, surveys[at], choice, place)
                except Doubt as doubt:
                    if not self._takes_anything(choice):
                        doubts.append(doubt.with_traceback(None))
                    column = _as_text(surveys[at], choice)
            columns[at] = self._without_markers(column)
        return columns, doubts

    def _takes_anything(self, choice: Choice) -> bool:
        """A column that was empty in training passed for numbers, and no tree uses it."""
        return choice.column is not None and choice.column not in self.request.used_columns

    def _survey(self, cells: Cells, choice: Choice) -> Survey:
        schema = self.request.schema
        survey = Survey(cells, self.markers, schema is None or schema.expands_multipliers)
        if choice.content == "text" or survey.is_truth:
            return survey
        if choice.content is not None:
            survey.parsed = survey.parse(choice.content)
            if choice.content == "numbers" and not survey.parsed.fits.any(axis=0).all():
                survey.parsed = survey.parse_quantities()
        else:
            survey.parsed = infer(survey)
        if survey.parsed is not None:
            fits = survey.parsed.fits.all(axis=1)
            if fits.sum() == 1:
                self.proved.add((survey.parsed.content, int(fits.argmax())))
        return survey

    def _convert(
        self, at: int, survey: Survey, choice: Choice, place: Callable[[int], str]
    ) -> Column:
        parsed, name = survey.parsed, choice.name
        if choice.content in (None, "numbers") and survey.is_truth:
            return _as_booleans(survey, is_target=name == self.request.target)
        if parsed is None:
            if choice.content is None and not survey.sample:
                return Numbers(np.full(len(survey.codes), np.nan))
            return _as_text(survey, choice)
        values = parsed.values[self._choose(at, survey, parsed, choice, place)]
        if parsed.content == "numbers":
            self._check_unit(survey, values, choice, place)
            return _as_numbers(survey, values, choice)
        ticks = survey.per_row(values, np.int64, MISSING)
        if parsed.content == "times":
            return Times(ticks.view("m8[us]"))
        offsets = list(map(spellings.offset_of, survey.texts))
        is_zoned = np.array([offset is not None for offset in offsets], bool)
        if is_zoned.any() and not is_zoned.all():
            cell, where = survey.first(~is_zoned, place)
            raise Doubt(
                name, f"Column {name!r} has time zones, but not for {cell!r} on {where}. Add one."
            )
        if any(offsets):
            self.units[name] = UTC_OFFSETS
        return Times(ticks.view("M8[us]"), "UTC" if is_zoned.any() else None)

    def _check_unit(
        self, survey: Survey, values: tuple[Any, ...], choice: Choice, place: Callable[[int], str]
    ) -> None:
        """The cells must agree with training, with the file's earlier rows and with each other."""
        name, unit = choice.name, self.units.get(choice.name) or survey.unit
        if unit is None and choice.unit != PERCENT:
            return
        size = math.nan if choice.column is None else self.request.largest_split(choice.column)
        trained = Expected(choice.unit, size, survey.multiplies)
        for expected, verb in ((trained, "held {} in training"), (Expected(unit), "holds {}")):
            if (is_wrong := survey.misfits(values, expected)).any():
                cell, where = survey.first(is_wrong, place)
                remedy = "Write every cell in that way"
                if choice.content is None:
                    remedy += f", or pass {self.request.option('text', name)} to read categories"
                raise Doubt(
                    name,
                    f"Column {name!r} {verb.format(describe(expected.unit))}, but has {cell!r} on "
                    f"{where}. {remedy}.",
                )
        if unit is not None and self.units.get(name) != unit:
            self.units[name] = unit
            if unit and unit not in (choice.unit, PERCENT) and not is_currency(unit):
                self.request.notify(f"Read {name!r} as numbers, without the unit {unit!r}.")

    def _choose(
        self, at: int, survey: Survey, parsed: Parsed, choice: Choice, place: Callable[[int], str]
    ) -> int:
        """The convention under which to read every cell."""
        content, name, option = parsed.content, choice.name, self.request.option
        usual = self.convention(content) if content in _AMBIGUITIES else 0
        n_read = parsed.fits @ survey.counts
        best = self._followed.get(at, max((0, 1), key=lambda one: (n_read[one], one == usual)))
        if not parsed.fits[best].all():
            cell, where = survey.first(~parsed.fits[best], place)
            remedy = "Correct it"
            if PARSERS[content](cell) != NEITHER:
                remedy = "Other cells are written another way, so correct it"
            elif content == "dates" and cell.partition(".")[0].isdecimal():
                remedy = "If that is a spreadsheet's count of days, format the column as dates"
            elif len(cell) <= _LONGEST_SHOWN and (~parsed.fits[best]).sum() <= FEW_VALUES:
                remedy += f", or pass {option('missing', cell)} if it marks a missing value"
            if choice.content is None:
                remedy += f", or pass {option('text', name)} to read categories"
            raise Doubt(
                name,
                f"Column {name!r} holds {content}, but has {cell[:_LONGEST_SHOWN]!r} on {where}. "
                f"{remedy}.",
            )
        if parsed.values[0] == parsed.values[1]:
            return best
        if usual is None and at not in self._followed and parsed.fits.all():
            cell, where = survey.first(np.not_equal(*parsed.values), place)
            setting, question = _AMBIGUITIES[content]
            remedy = " or ".join(option(setting, value) for value in CONVENTIONS[setting])
            raise Doubt(
                name,
                f"In column {name!r}, {cell!r} on {where} could have {question}. Pass {remedy}.",
                is_open=True,
            )
        self._followed[at] = best
        return best

    def _without_markers(self, column: Column) -> Column:
        if not self.markers:
            return column
        return without_markers(column, self.markers, self.convention("numbers") or POINT)


def _as_text(survey: Survey, choice: Choice) -> Labels:
    texts = survey.all_texts
    if choice.keeps_padding:
        texts = [tidied and text for tidied, text in zip(texts, survey.cells.texts, strict=True)]
    return survey.cells.as_labels(respell(texts, choice.categories))


def _as_booleans(survey: Survey, is_target: bool) -> Column:
    if is_target:  # Labels come back as they were written.
        usual = {text.lower(): text for text in reversed(survey.texts)}
        return as_labels(survey.codes, [usual.get(text.lower(), "") for text in survey.all_texts])
    booleans = [TRUTHS[text.lower()] for text in survey.texts]
    return Numbers(survey.per_row(booleans, bool, False), survey.per_row(False, bool, True))


def _as_numbers(survey: Survey, values: tuple[Any, ...], choice: Choice) -> Column:
    if set(map(type, values)) == {int}:
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
                whole = np.array(values, dtype)
                return Numbers(survey.per_row(whole, dtype, 0), survey.per_row(False, bool, True))
        if choice.content is None:  # So many digits are an identifier, which floats would merge.
            return _as_text(survey, choice)
    return whole_if_all(survey.per_row(np.array(values, np.float64), np.float64, np.nan))


def whole_if_all(values: Array) -> Numbers:
    """Whole numbers become integers, however they were written, since they may be labels.

    They are written over `values`, to save memory.
    """
    sample = values[:SAMPLE_SIZE]
    if (np.floor(sample) < sample).any():
        return Numbers(values)
    missing = np.isnan(values)
    filled = np.where(missing, 0, values) if missing.any() else values
    # So large a float may have been rounded from another whole number.
    if missing.all() or max(-filled.min(), filled.max()) >= EXACT_BELOW:
        return Numbers(values)
    whole = filled.astype(np.int64)
    if (whole != filled).any():
        return Numbers(values)
    values.view(np.int64)[:] = whole
    return Numbers(values.view(np.int64), None if filled is values else missing)

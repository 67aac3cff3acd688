"""Dates and numbers that a frame holds as text, read as the same cells of a file are."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from heapq import nsmallest
from itertools import islice
from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.text import TRUTHS, tidy
from hornbeam.data.columns import Column, Labels, Times, from_distinct
from hornbeam.data.files import spellings
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.spellings import ISO_DATES, MISSING_MARKERS
from hornbeam.data.files.survey import FEW_VALUES, SAMPLE_SIZE, Survey, infer
from hornbeam.data.files.units import (
    PERCENT,
    Expected,
    describe,
    is_currency,
    is_fraction,
    read_quantity,
)
from hornbeam.jit import Array

CORRECT = "Correct it, or use None or NaN for a missing value."
_YEAR_FIRST = re.compile(
    r"\s*\d{4}([-/])\d\d?\1\d\d?"
    r"(?:[T ]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
    r" ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?\s*"
)
_DATES = "dates, such as 2024-12-31"
_OR_CATEGORIES = " To fit it as categories, name it in categorical_features."


def are_dates(texts: Collection[str]) -> bool:
    """Whether distinct texts are dates with the year first, apart from a few words."""
    n_dates, n_words, most_words = 0, 0, max(len(texts) // 10, 2)
    for text in texts:
        if _YEAR_FIRST.fullmatch(text):
            n_dates += 1
        elif text.strip().lower() not in MISSING_MARKERS and (n_words := n_words + 1) > most_words:
            return False
    if n_dates <= n_words:
        return False
    # Codes such as 4711-20-35 have the shape, but few of them are in the calendar.
    days = {text.strip()[:10].partition(" ")[0] for text in texts if _YEAR_FIRST.fullmatch(text)}
    n_false = sum(spellings.parse_date(day) == spellings.NEITHER for day in days)
    return n_false + n_words <= most_words and n_false < len(days) / 2


def survey_numbers(texts: Collection[str]) -> Survey | None:
    """If distinct texts are all prices or measurements. Whole numbers alone are codes."""
    first = islice(filter(_is_value, map(tidy, texts)), SAMPLE_SIZE)
    if any(read_quantity(text).values[0] is None for text in first):
        return None
    # Identifiers may be many, so a sample decides. It is the same in any order of the rows.
    sample = map(read_quantity, map(tidy, nsmallest(SAMPLE_SIZE, texts)))
    # pandas leaves whole numbers as text because of a marker such as "?".
    is_marked = any(text.strip() and not _is_value(text.strip()) for text in texts)
    if not is_marked and not any(
        number.is_certain
        or number.is_spaced
        or number.is_multiplied
        or is_fraction(number.values[0])
        for number in sample
    ):
        return None
    survey = Survey(Cells(np.arange(len(texts)), sorted(texts)), set())
    parsed = None if survey.is_truth else infer(survey)
    if parsed is None or parsed.content != "numbers" or not parsed.fits[0].all():
        return None
    values, unit = parsed.values[0], survey.unit
    if not (is_currency(unit or "") or unit == PERCENT or len(values) > FEW_VALUES):
        return None
    if unit is None:  # Versions such as 1.1 and 1.10 are not measurements.
        is_exact = len(set(values)) == len(set(survey.texts))
        is_clear = all("," not in text for text in texts)
        return (
            survey
            if is_exact and is_clear and (is_marked or any(map(is_fraction, values)))
            else None
        )
    # A frame has no separator to tell that the point in €1.234 is a decimal one.
    is_unclear = parsed.fits[1].all() and any("." in text for text in survey.texts)
    return None if is_unclear or survey.misfits(values, Expected(unit)).any() else survey


def _is_value(text: str) -> bool:
    return text.lower() not in MISSING_MARKERS


def _parse(
    column: Labels, parse: Callable[[str], Any], fault: str | None, remedy: str
) -> list[Any]:
    """A value for each category, or None. Where `parse` fails, any `fault` is raised."""
    values: list[Any] = [None] * len(column.categories)
    for code in _used(column).tolist():
        text = tidy(column.categories[code])
        try:
            values[code] = parse(text) if _is_value(text) else None
        except ValueError:
            if fault is None:
                continue
            row = int(np.argmax(column.codes == code))
            raise ValueError(f"{fault}, but has {text!r} at row {row}. {remedy}") from None
    return values


def _used(column: Labels) -> Array:
    is_used = np.zeros(len(column.categories) + 1, bool)
    is_used[column.codes] = True
    return np.flatnonzero(is_used[:-1])


def parse_numbers(column: Labels, subject: str, remedy: str, trained: Expected) -> Column:
    """Read text as numbers with a decimal point. A unit unseen in fit may only be a currency."""
    expected = trained._replace(unit=trained.unit or "")

    def parse(text: str) -> Any:
        nonlocal expected
        if text.lower() in TRUTHS:
            return int(TRUTHS[text.lower()])
        if expected.unit != PERCENT:
            with suppress(ValueError):
                return int(text) if text.lstrip("+-").isdecimal() else float(text)
        number = read_quantity(text, expected.multiplies)
        value, other = number.values
        is_unclear = trained.unit is None and other not in (None, value) and not number.unit
        if value is None or is_unclear or not expected.accepts(number, value):
            raise ValueError(text)
        expected = expected._replace(unit=number.unit or expected.unit)
        return value

    wanted = describe(trained.unit) if trained.unit else "numbers"
    values = _parse(column, parse, f"{subject} must hold {wanted}", remedy)
    return from_distinct(column.codes, values, subject)


def parse_durations(column: Labels, subject: str) -> Times:
    def parse(text: str) -> int:
        if (ticks := spellings.parse_time(text)[0]) is None:
            raise ValueError(text)
        return int(ticks)

    values = _parse(column, parse, f"{subject} held durations in fit", "Convert it to durations.")
    return Times(_by_row(column, values).view("m8[us]"))


def parse_dates(column: Labels, subject: str | None) -> tuple[Times, bool]:
    """The instants, and whether any is written with an offset from UTC other than zero.

    With no `subject` to name in an error, what is not a date is missing.
    """
    with suppress(ValueError):
        if plain := _parse_plain_dates(column):
            return plain
    offsets = set[int | None]()

    def parse(text: str) -> int:
        ticks, other = spellings.parse_date(text)
        if ticks is None or ticks != other:
            # Python knows more of ISO 8601. What depends on the order of day and month fails here.
            text = dt.datetime.fromisoformat(text).isoformat()
            if (ticks := spellings.parse_date(text)[0]) is None:
                raise ValueError(text)
        offsets.add(spellings.offset_of(text))
        return int(ticks)

    remedy = CORRECT + _OR_CATEGORIES * str(subject).startswith("Column")
    values = _parse(column, parse, subject and f"{subject} must hold {_DATES}", remedy)
    if subject and None in offsets and len(offsets) > 1:
        raise ValueError(
            f"{subject} mixes times with and without a time zone. Give all of them one."
        )
    zone = "UTC" if offsets - {None} else None
    return Times(_by_row(column, values).view("M8[us]"), zone), any(offsets)


def _parse_plain_dates(column: Labels) -> tuple[Times, bool] | None:
    """NumPy reads them several times faster, if every text is written in the usual way."""
    texts = column.categories
    if all(map(ISO_DATES[False].fullmatch, texts)):
        return Times(np.array([*texts, "NaT"], "M8[us]")[column.codes]), False
    if not all(map(ISO_DATES[True].fullmatch, texts)):
        return None
    cuts = [-1 if text[-1] == "Z" else -6 if text[-3] == ":" else -3 for text in texts]
    zones = [text[cut:] for text, cut in zip(texts, cuts, strict=True)]
    by_zone = {zone: spellings.offset_of(f"0:00{zone}") for zone in set(zones)}
    clocks = np.array(
        [text[:cut] for text, cut in zip(texts, cuts, strict=True)] + ["NaT"], "M8[us]"
    )
    offsets = np.array([*map(by_zone.get, zones), 0], "m8[us]")
    return Times((clocks - offsets)[column.codes], "UTC"), bool(offsets[column.codes].any())


def _by_row(column: Labels, ticks: list[int | None]) -> Array:
    by_code = [MISSING if tick is None else tick for tick in (*ticks, None)]
    return np.array(by_code, np.int64)[column.codes]

"""Infer a column's type from its distinct cells."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.text import TRUTHS, tidy
from hornbeam.data.files import spellings
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.request import Content
from hornbeam.data.files.spellings import MISSING_MARKERS, NEITHER, parse_number
from hornbeam.data.files.units import Expected, Quantity, is_currency, is_fraction, read_quantity
from hornbeam.jit import Array

PARSERS: dict[Content, Callable[[str], spellings.Readings]] = {
    "numbers": parse_number,
    "dates": spellings.parse_date,
    "times": spellings.parse_time,
}
_OF_BARE_NUMBERS = b"0123456789.,+- "
_ZERO_AFTER_LETTERS, _ONE_DECIMAL = re.compile(r"\D+0\d"), re.compile(r"\.\d$")
SAMPLE_SIZE = 100
FEW_VALUES, _MOST_UNITS = 20, 5


class Parsed(NamedTuple):
    content: Content
    values: tuple[tuple[Any, ...], ...]
    """Under each convention, for each distinct cell."""
    fits: Array
    """Conventions × distinct cells."""


class Survey:
    """One column's distinct cells that are not missing values."""

    def __init__(self, cells: Cells, markers: set[str], multiplies: bool = True) -> None:
        self.cells, self.codes, self.multiplies = cells, cells.codes, multiplies
        is_ascii = all(map(str.isascii, cells.texts))
        self.all_texts = list(map(str.strip if is_ascii else tidy, cells.texts))
        if markers:
            self.all_texts = ["" if text.lower() in markers else text for text in self.all_texts]
        self.parsed: Parsed | None = None
        self.quantities: list[Quantity] = []
        """For each of `texts`, once `parse_quantities` has read them."""

    @cached_property
    def all_counts(self) -> Array:
        return np.bincount(self.codes, self.cells.repeats, len(self.all_texts))

    @cached_property
    def is_value(self) -> Array:
        is_missing = np.array([text.lower() in MISSING_MARKERS for text in self.all_texts], bool)
        return np.asarray((self.all_counts > 0) & ~is_missing)

    @cached_property
    def texts(self) -> list[str]:
        return list(compress(self.all_texts, self.is_value.tolist()))

    @cached_property
    def counts(self) -> Array:
        return self.all_counts[self.is_value]

    @cached_property
    def sample(self) -> list[str]:
        """The commonest cells, and others from all over."""
        counts, n_cells = self.all_counts, len(self.all_texts)
        places = {*range(0, n_cells, n_cells // SAMPLE_SIZE + 1)}
        places.update(np.flatnonzero(counts * SAMPLE_SIZE > counts.sum()).tolist())
        texts = [self.all_texts[at] for at in sorted(places) if counts[at]]
        return [text for text in texts if text.lower() not in MISSING_MARKERS] or self.texts[
            :SAMPLE_SIZE
        ]

    @property
    def is_truth(self) -> bool:
        if not self.sample or self.sample[0].lower() not in TRUTHS:
            return False
        return all(text.lower() in TRUTHS for text in self.texts)

    def parse(self, content: Content) -> Parsed:
        return _parsed(content, map(PARSERS[content], self.texts))

    def parse_quantities(self) -> Parsed:
        """Slower than `parse`, which knows only currency signs and percentages."""
        self.quantities = [read_quantity(text, self.multiplies) for text in self.texts]
        return _parsed("numbers", (cell.values for cell in self.quantities))

    @cached_property
    def notations(self) -> list[tuple[Quantity, Array]]:
        """For numbers: an example of each way to write a unit, and which of `texts` share it."""
        if not self.quantities:  # A cell without its digits shows its notation.
            joined = "\r".join(self.texts).encode(errors="replace")
            keys: list[Any] = joined.translate(None, _OF_BARE_NUMBERS).split(b"\r")
        else:
            keys = [(cell.unit, cell.is_multiplied) for cell in self.quantities]
        if not self.texts:
            return []
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        codes = np.zeros(len(self.texts), np.intp)
        if len(numbers) > 1:
            codes = np.fromiter(map(numbers.__getitem__, keys), np.intp, len(codes))
        groups = (np.flatnonzero(codes == number) for number in range(len(numbers)))
        return [(read_quantity(self.texts[cells[0]], self.multiplies), cells) for cells in groups]

    @cached_property
    def unit(self) -> str | None:
        """The commonest. It is empty if numbers have only multipliers, and None if not even."""
        totals = Counter[str]()
        for cell, cells in self.notations:
            if cell.unit or cell.is_multiplied:
                totals[cell.unit] += self.counts[cells].sum()
        return max(sorted(totals), key=lambda unit: (bool(unit), totals[unit]), default=None)

    def misfits(self, values: tuple[Any, ...], expected: Expected) -> Array:
        """For each of `texts`, which has one of the `values`, whether its unit is wrong."""
        is_wrong = np.zeros(len(self.texts), bool)
        for cell, cells in self.notations:
            if not expected.accepts(cell, math.inf):
                is_wrong[cells] = [not expected.accepts(cell, values[at]) for at in cells]
        return is_wrong

    def per_row(self, values: Any, dtype: Any, filler: Any) -> Array:
        """From a value for each of `texts` to one for each row."""
        every = np.full(len(self.all_texts), filler, dtype)
        every[self.is_value] = values
        return every[self.codes]

    def first(self, is_chosen: Array, place: Callable[[int], str]) -> tuple[str, str]:
        row = int(self.per_row(is_chosen, bool, False).argmax())
        return self.all_texts[self.codes[row]], place(row)


def _parsed(content: Content, readings: Iterable[spellings.Readings]) -> Parsed:
    values = tuple(zip(*readings, strict=True)) or ((), ())
    fits = np.array([[value is not None for value in column] for column in values], bool)
    return Parsed(content, values, fits)


def infer(survey: Survey) -> Parsed | None:
    """What most of a column holds, or None for text."""
    for content, parser in PARSERS.items():
        if all(parser(text) == NEITHER for text in survey.sample):
            continue
        parsed = survey.parse(content)
        fits = parsed.fits.any(axis=0)
        fraction, n_other = survey.counts[fits].sum() / survey.counts.sum(), np.count_nonzero(~fits)
        is_measured = content != "numbers" or _has_fractions(parsed)
        if not is_measured and any(map(spellings.is_code, survey.texts)):
            return None
        if max(fraction, fits.mean()) >= 0.9 or (fraction >= 0.5 and (is_measured or n_other <= 2)):
            is_mixed = content == "numbers" and n_other
            return (_with_units(survey, is_mostly_bare=True) if is_mixed else None) or parsed
    return _with_units(survey, is_mostly_bare=False)


def _has_fractions(parsed: Parsed) -> bool:
    return any(is_fraction(value) for column in parsed.values for value in column)


def _with_units(survey: Survey, is_mostly_bare: bool) -> Parsed | None:
    """Measurements such as 12.5 kg, and sums such as USD 12 or 1.5M; but not codes."""
    if not is_mostly_bare and all(read_quantity(text).values == NEITHER for text in survey.sample):
        return None
    parsed, quantities = survey.parse_quantities(), survey.quantities
    marked = [cell for cell in quantities if cell.unit or cell.is_multiplied]
    units = {cell.unit for cell in marked}
    # Words among what is surely money are likely mistakes, as they are among fractions.
    is_money = any(
        cell.is_certain and len(cell.unit) > 1 and is_currency(cell.unit) for cell in marked
    )
    if parsed.fits.any(axis=0).mean() < (0.5 if is_money else 0.9):
        return None
    if sum(not is_currency(unit) for unit in units) > _MOST_UNITS:
        return None
    if is_mostly_bare and not all(is_currency(unit) or not unit for unit in units):
        return None
    if any(cell.is_prefixed for cell in marked) and _are_codes(survey):
        return None
    if not marked:
        return None
    if any(cell.is_certain for cell in marked):
        return parsed
    is_suffixed = not any(cell.is_prefixed or cell.is_multiplied for cell in marked)
    if is_suffixed and not is_mostly_bare and _has_fractions(parsed):
        return parsed
    are_many = len(marked if is_mostly_bare else quantities) > FEW_VALUES
    are_many |= {text[-1].upper() for text in survey.texts} >= {"K", "M"}  # Unlike 4K and 8K.
    is_set_apart = all(cell.is_spaced or cell.is_multiplied for cell in marked)
    # House numbers and seats end in B.
    has_seats = any(text.endswith("B") and text[:-1].isdecimal() for text in survey.texts)
    return parsed if are_many and is_set_apart and not has_seats else None


def _are_codes(survey: Survey) -> bool:
    """Whether numbers would lose something of the text: R007's zeros, or R1.1 against R1.10."""
    pairs = zip(survey.texts, survey.quantities, strict=True)
    doubtful = [(text, cell) for text, cell in pairs if cell.is_prefixed and not cell.is_spaced]
    if any(_ZERO_AFTER_LETTERS.match(text) for text, _ in doubtful):
        return True
    would_merge = len({(cell.unit, cell.values) for _, cell in doubtful}) < len(doubtful)
    return would_merge and any(_ONE_DECIMAL.search(text) for text, _ in doubtful)

"""Look over a column's distinct cells, and tell what most of them are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.files import spellings
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.request import Content
from hornbeam.data.files.spellings import GAPS, NEITHER, TRUTHS, parse_number, tidy
from hornbeam.jit import Array

PARSERS: dict[Content, Callable[[str], spellings.Readings]] = {
    "numbers": parse_number,
    "dates": spellings.parse_date,
    "times": spellings.parse_time,
}
_WITH_UNIT = re.compile(r"(.*\d)( ?)((?:[^\W\d]|°)[^\d\s]{0,9}[23]?)")
SAMPLE_SIZE = 100
FEW_VALUES, _MOST_UNITS = 20, 5


class Parsed(NamedTuple):
    content: Content
    values: tuple[tuple[Any, ...], ...]
    """Under each convention, for each distinct cell."""
    fits: Array
    """Conventions × distinct cells."""


class Survey:
    """One column's distinct cells that are not gaps."""

    def __init__(self, cells: Cells, markers: set[str]) -> None:
        self.cells, self.codes = cells, cells.codes
        is_ascii = all(map(str.isascii, cells.texts))
        self.all_texts = list(map(str.strip if is_ascii else tidy, cells.texts))
        if markers:
            self.all_texts = ["" if text.lower() in markers else text for text in self.all_texts]
        self.parsed: Parsed | None = None
        self.unit = ""

    @cached_property
    def all_counts(self) -> Array:
        return np.bincount(self.codes, self.cells.repeats, len(self.all_texts))

    @cached_property
    def is_value(self) -> Array:
        is_gap = np.array([text.lower() in GAPS for text in self.all_texts], bool)
        return np.asarray((self.all_counts > 0) & ~is_gap)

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
        return [text for text in texts if text.lower() not in GAPS] or self.texts[:SAMPLE_SIZE]

    @property
    def is_truth(self) -> bool:
        if not self.sample or self.sample[0].lower() not in TRUTHS:
            return False
        return all(text.lower() in TRUTHS for text in self.texts)

    def parse(self, content: Content, texts: list[str]) -> Parsed:
        values = tuple(zip(*map(PARSERS[content], texts), strict=True)) or ((), ())
        fits = np.array([[value is not None for value in own] for own in values], bool)
        return Parsed(content, values, fits)

    def spread(self, values: Any, dtype: Any, gap: Any) -> Array:
        """From a value for each of `texts` to one for each row."""
        every = np.full(len(self.all_texts), gap, dtype)
        every[self.is_value] = values
        return every[self.codes]

    def first(self, is_chosen: Array, place: Callable[[int], str]) -> tuple[str, str]:
        row = int(self.spread(is_chosen, bool, False).argmax())
        return self.all_texts[self.codes[row]], place(row)


def infer(survey: Survey) -> Parsed | None:
    """What most of a column holds, or None for text."""
    for content, parser in PARSERS.items():
        if all(parser(text) == NEITHER for text in survey.sample):
            continue
        parsed = survey.parse(content, survey.texts)
        fits = parsed.fits.any(axis=0)
        share, n_odd = survey.counts[fits].sum() / survey.counts.sum(), np.count_nonzero(~fits)
        is_measured = content != "numbers" or _has_fractions(parsed)
        if not is_measured and any(map(spellings.is_code, survey.texts)):
            return None
        if max(share, fits.mean()) >= 0.9 or (share >= 0.5 and (is_measured or n_odd <= 2)):
            return parsed
    return without_unit(survey, None, is_inferred=True)


def _has_fractions(parsed: Parsed) -> bool:
    return any(type(value) is float and value % 1 > 0 for own in parsed.values for value in own)


def without_unit(survey: Survey, unit: str | None, is_inferred: bool = False) -> Parsed | None:
    """Measurements such as 12.5 kg. Only the commonest unit fits, and a cell with none."""
    sampled = {match[3] for match in map(_WITH_UNIT.fullmatch, survey.sample) if match}
    if not 0 < len(sampled) <= _MOST_UNITS:
        return None
    matches = list(map(_WITH_UNIT.fullmatch, survey.texts))
    units = Counter(match[3] for match in matches if match)
    if len(units) > _MOST_UNITS:
        return None
    pairs = list(zip(matches, survey.texts, strict=True))
    if is_inferred:
        parsed = survey.parse("numbers", [match[1] if match else text for match, text in pairs])
        is_spaced = all(match[2] for match in matches if match)
        is_measured = _has_fractions(parsed) or (is_spaced and len(matches) > FEW_VALUES)
        if not is_measured or parsed.fits.any(axis=0).mean() < 0.9:
            return None
    survey.unit = unit = unit or units.most_common(1)[0][0]
    bare = [match[1] if match and match[3] == unit else text for match, text in pairs]
    return survey.parse("numbers", bare)

"""Categories, known by their text. This is the kind of any text that no other kind claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, repeat
from typing import Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import (
    MAX_CATEGORIES,
    MAX_LOOKED_UP_CATEGORIES,
    ColumnContext,
    Unordered,
)
from hornbeam.core.keys import MISSING
from hornbeam.core.text import TRUTHS, aliases_of, are_canonical, boolean_aliases, canonical, tidy
from hornbeam.data.columns import Column, as_labels
from hornbeam.data.errors import listing
from hornbeam.jit import Array

_MANY_CATEGORIES, _MOST_ORDERED = 255, 10_000
_JUDGED_TEXTS, _SPACES_IN_PROSE = 64, 4
_EXTRA_BYTES_IN_PROSE = 24
"""A dozen characters of a script that has no spaces take so many more bytes than ASCII."""


@dataclass(frozen=True)
class Categories(Unordered):
    read_as = "text"

    @classmethod
    def from_counts(cls, totals: Counter[str], has_statistics: bool) -> Self:
        """From how many rows have each text. Target statistics allow more categories than sets."""
        is_tidy = are_canonical(totals) or ("" not in totals and [*map(tidy, totals)] == [*totals])
        totals = totals if is_tidy else _merged_spellings(totals)
        counts = np.fromiter(totals.values(), np.float64, len(totals))
        if len(totals) > _MANY_CATEGORIES:
            # Among so many, a category with one row is treated as unseen. A set learns nothing from
            # it, and a statistic only if new rows often repeat a category, which ids do not.
            is_single = counts <= 1
            if not has_statistics or is_single.sum() > counts.sum() / 2:
                counts[is_single] = 0
        # The commonest are kept, and of equals the first by name.
        most = MAX_LOOKED_UP_CATEGORIES if has_statistics else MAX_CATEGORIES
        commonest_left = np.partition(counts, -most - 1)[-most - 1] if len(counts) > most else 0
        kept = list(compress(totals, (counts > commonest_left).tolist()))
        if commonest_left:
            equals = sorted(compress(totals, (counts == commonest_left).tolist()))
            kept += equals[: most - len(kept)]
        return cls(tuple(sorted(kept, key=None if is_tidy else tidy)))

    @cached_property
    def aliases(self) -> dict[str, int]:
        """Positions by the other spellings of the categories that have one."""
        if booleans := boolean_aliases(self.categories):
            return booleans
        if are_canonical(self.categories):
            return {}
        return aliases_of(self.categories, canonical) | aliases_of(self.categories, tidy)

    @property
    def holds_prose(self) -> bool:
        """Whether its texts are mostly sentences, judged by a few of them."""
        some = self.categories[:: len(self.categories) // _JUDGED_TEXTS + 1]
        n_long = sum(
            text.count(" ") >= _SPACES_IN_PROSE
            or len(text.encode(errors="replace")) - len(text) >= _EXTRA_BYTES_IN_PROSE
            for text in some
        )
        return len(some) > 1 and 2 * n_long > len(some)

    def find(self, text: str) -> int | None:
        """The position of the category, though padding or a spreadsheet has changed its text."""
        positions = self.positions
        if text in positions or not positions:
            return positions.get(text)
        if text.isalpha() and text.isascii() and text.lower() not in TRUTHS:  # The usual case.
            return self.aliases.get(text)
        for spelling in (tidy(text), canonical(text)):
            if (position := positions.get(spelling, self.aliases.get(spelling))) is not None:
                return position
        return None

    def respell(self, texts: Iterable[str]) -> list[str]:
        """Each as the model spells it, if it is one of the categories."""
        return [text if (at := self.find(text)) is None else self.categories[at] for text in texts]

    def keys(self, column: Column) -> Array:
        """Each row's position among the categories, or `MISSING` if it is missing or unseen."""
        codes, texts = as_labels(column)
        known = chain(map(self.positions.get, texts, repeat(MISSING)), [MISSING])
        keys = np.fromiter(known, np.int64, len(texts) + 1)
        unseen = np.flatnonzero(keys[:-1] == MISSING).tolist() if self.categories else []
        if unseen and (self.aliases or not are_canonical(map(texts.__getitem__, unseen))):
            found = (self.find(texts[code]) for code in unseen)
            keys[unseen] = [MISSING if position is None else position for position in found]
        return keys.take(codes)

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        return self.keys(column)

    def check_in_matrix(self, thresholds: Array, subject: str, format: str) -> None:
        """In a matrix, a category is given as its position."""

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        return e.position(context.number, self.categories, self.aliases)


@dataclass(frozen=True)
class OrderedCategories(Categories):
    """Categories under a monotone constraint, from the lowest to the highest."""

    keeps_order = True

    @classmethod
    def in_order(cls, order: Sequence[str], seen: Iterable[str], subject: str) -> Self:
        kind = cls(tuple(order))
        if len(order) > _MOST_ORDERED or not kind.is_valid():
            raise ValueError(
                f"{subject} must have an order of at most {_MOST_ORDERED:,} different categories "
                f"for monotonic_cst, but it has {listing(order)}."
            )
        if others := [text for text in seen if tidy(text) and kind.find(text) is None]:
            raise ValueError(
                f"{subject} holds {listing(others)}, which its order in monotonic_cst lacks."
            )
        return kind


def _merged_spellings(totals: Counter[str]) -> Counter[str]:
    """As in a file, padding makes no new category, and an empty text is a missing value.

    A category that is always written in one way keeps that spelling, which exports then match.
    """
    n_spellings, merged = Counter(map(tidy, totals)), Counter[str]()
    for text, count in totals.items():
        if tidied := tidy(text):
            merged[text if n_spellings[tidied] == 1 else tidied] += count
    return merged

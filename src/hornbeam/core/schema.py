"""What a model knows of the user's table.

A *column* is the user's. A *feature* is what a tree splits on: feature i is column i, and features
derived from one column, such as a date's weekday, follow the last column. Features that were
learned in the fit come last.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from hornbeam.core.learned import Learned
from hornbeam.core.text import TRUTHS, aliases_of, are_canonical, boolean_aliases, canonical, tidy
from hornbeam.jit import Array

MAX_COLUMNS = 2**24
MAX_CATEGORIES = 65_534
"""Of a category that is split into sets."""
MAX_LOOKED_UP_CATEGORIES = 2**24
CALENDAR_PARTS = ("month", "day of month", "day of year", "weekday", "time of day")
UTC_OFFSETS = "UTC offsets"
"""The unit of times that were written in local time with an offset, and are held in UTC."""


@dataclass(frozen=True)
class Integers:
    """Whole numbers that float64 would round. The key is the number less `origin`."""

    origin: int = 0


@dataclass(frozen=True)
class Unordered:
    """The key is the position in `levels`, which holds sorted text."""

    categories: tuple[str, ...]

    @property
    def levels(self) -> tuple[str, ...]:
        """Another name for `categories`."""
        return self.categories

    @cached_property
    def positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.categories)}

    @cached_property
    def as_categories(self) -> Categories:
        """For a column whose values have been turned into the text of levels."""
        return Categories(self.categories)


@dataclass(frozen=True)
class Categories(Unordered):
    """Levels are the values themselves."""

    @cached_property
    def aliases(self) -> dict[str, int]:
        """Positions by the other spellings of the categories that have one."""
        if booleans := boolean_aliases(self.categories):
            return booleans
        if are_canonical(self.categories):
            return {}
        return aliases_of(self.categories, canonical) | aliases_of(self.categories, tidy)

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


@dataclass(frozen=True)
class Codes(Unordered):
    """Categories that XGBoost knows only by number. The last level is every number not listed."""


@dataclass(frozen=True)
class Hashes(Unordered):
    """Categories that CatBoost knows only by a hash of their text. Levels are those hashes."""


@dataclass(frozen=True)
class Instants:
    """The key counts `unit` from 1970 in UTC. Calendar `parts` are read in `zone`."""

    unit: Literal["ns", "us"]
    zone: str | None
    parts: tuple[str, ...]


@dataclass(frozen=True)
class Durations:
    """A float feature, in seconds."""


Kind = Integers | Categories | Codes | Hashes | Instants | Durations


@dataclass(frozen=True)
class Schema:
    n_columns: int
    names: tuple[str, ...] | None = None
    kinds: dict[int, Kind] = field(default_factory=dict)
    """By position, in order, the columns that are not plain numbers."""
    absent_is_missing: bool = False
    """Whether an entry that a SciPy matrix does not store is a gap, as in XGBoost, or a zero."""
    learned: tuple[Learned, ...] = ()
    underscores_are_spaces: bool = False
    """Whether an underscore in `names` may have been a space, as in LightGBM."""
    units: tuple[tuple[int, str], ...] = ()
    """By column, the unit that its values were written with; empty if only with multipliers."""
    expands_multipliers: bool = True
    """Whether 1.5K is 1500. Models of early releases took the K for a unit."""

    @cached_property
    def unit_by_column(self) -> dict[int, str]:
        return dict(self.units)

    def describe(self, column: int) -> str:
        return f"Column {column if self.names is None else self.names[column]!r}"

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    @cached_property
    def derived(self) -> tuple[tuple[int, str], ...]:
        """The column and the part of each derived feature."""
        return tuple(
            (column, part)
            for column, kind in self.kinds.items()
            if isinstance(kind, Instants)
            for part in kind.parts
        )

    @property
    def first_learned(self) -> int:
        return self.n_columns + len(self.derived)

    @property
    def n_features(self) -> int:
        return self.first_learned + len(self.learned)

    @cached_property
    def _learned_columns(self) -> list[Array]:
        found: list[Array] = []
        for how in self.learned:
            read = how.inputs
            deeper = [found[at] for at in read[read >= self.first_learned] - self.first_learned]
            found.append(np.unique(np.concatenate([read[read < self.first_learned], *deeper])))
        return found

    def source_columns(self, feature: int) -> Array:
        """The columns that a feature's value depends on."""
        if feature < self.first_learned:
            return self.feature_columns[feature : feature + 1]
        return self._learned_columns[feature - self.first_learned]

    @cached_property
    def feature_columns(self) -> Array:
        """For each feature, the first of its `source_columns`."""
        origins = [column for column, _ in self.derived] + [own[0] for own in self._learned_columns]
        return np.concatenate([np.arange(self.n_columns), np.array(origins, np.int64)])

    def learned_among(self, features: Iterable[int]) -> dict[int, Learned]:
        """Those of the features that are learned, and the lookups that they read, in order."""
        first = self.first_learned
        own = {feature for feature in features if feature >= first}
        own |= {at for feature in own for at in self.learned[feature - first].inputs.tolist()}
        return {
            feature: self.learned[feature - first] for feature in sorted(own) if feature >= first
        }

    def by_column(self, amounts: Array) -> Array:
        """Total the features' amounts by column. A learned one's goes to its inputs by size."""
        amounts, first = amounts.astype(np.float64), self.first_learned
        for feature, how in reversed(list(enumerate(self.learned, first))):
            np.add.at(amounts, how.inputs, amounts[feature] * (how.sizes / how.sizes.sum()))
        return np.bincount(self.feature_columns[:first], amounts[:first], self.n_columns)

    @cached_property
    def category_counts(self) -> Array:
        """For each feature, its number of levels; -1 if it is ordered."""
        counts = np.full(self.n_features, -1, np.int64)
        for column, kind in self.kinds.items():
            if isinstance(kind, Unordered):
                counts[column] = len(kind.categories)
        return counts

    @cached_property
    def holds_floats(self) -> Array:
        """For each feature, 1 if its keys are those of floats."""
        floats = np.ones(self.n_features, np.uint8)
        for column, kind in self.kinds.items():
            floats[column] = isinstance(kind, Durations)
        return floats

"""What a model knows of the user's table.

A *column* is the user's. A *feature* is what a tree splits on: feature i is column i, and features
derived from columns, such as a date's weekday, follow the last column.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from hornbeam.jit import Array

MAX_LEVELS = 65_534
CALENDAR_PARTS = ("month", "day of month", "day of year", "weekday", "time of day")


@dataclass(frozen=True)
class Integers:
    """Whole numbers that float64 would round. The key is the number less `origin`."""

    origin: int = 0


@dataclass(frozen=True)
class Categories:
    """The key is the position in `levels`, which holds the values as sorted text."""

    levels: tuple[str, ...]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Instants:
    """The key counts `unit` from 1970 in UTC. Calendar `parts` are read in `zone`."""

    unit: Literal["ns", "us"]
    zone: str | None
    parts: tuple[str, ...]


@dataclass(frozen=True)
class Durations:
    """A float feature, in seconds."""


Kind = Integers | Categories | Instants | Durations


@dataclass(frozen=True)
class Schema:
    n_columns: int
    names: tuple[str, ...] | None = None
    kinds: dict[int, Kind] = field(default_factory=dict)
    """By position, in order, the columns that are not plain numbers."""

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
    def n_features(self) -> int:
        return self.n_columns + len(self.derived)

    @cached_property
    def feature_columns(self) -> Array:
        origins = np.array([column for column, _ in self.derived], np.int64)
        return np.concatenate([np.arange(self.n_columns), origins])

    @cached_property
    def level_counts(self) -> Array:
        """For each feature, its number of levels; -1 if it is ordered."""
        counts = np.full(self.n_features, -1, np.int64)
        for column, kind in self.kinds.items():
            if isinstance(kind, Categories):
                counts[column] = len(kind.levels)
        return counts

    @cached_property
    def holds_floats(self) -> Array:
        """For each feature, 1 if its keys are those of floats."""
        floats = np.ones(self.n_features, np.uint8)
        for column, kind in self.kinds.items():
            floats[column] = isinstance(kind, Durations)
        return floats

"""What a model knows of the user's table.

A *column* is the user's. A *feature* is what a tree splits on: feature i is column i, and the
*parts* of columns, such as a date's weekday, follow the last column. Features that were learned in
the fit come last.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hornbeam.core.column_kind import ColumnKind, Unordered
from hornbeam.core.learned import LearnedFeature
from hornbeam.jit import Array

MAX_COLUMNS = 2**24
UTC_OFFSETS = "UTC offsets"
"""The unit of times that were written in local time with an offset, and are held in UTC."""


@dataclass(frozen=True)
class Schema:
    n_columns: int
    names: tuple[str, ...] | None = None
    kinds: dict[int, ColumnKind] = field(default_factory=dict)
    """By position, in order, the columns that are not plain numbers."""
    absent_is_missing: bool = False
    """Whether an entry that a SciPy matrix does not store is missing, as in XGBoost, or zero."""
    learned: tuple[LearnedFeature, ...] = ()
    underscores_are_spaces: bool = False
    """Whether an underscore in `names` may have been a space, as in LightGBM."""
    units: tuple[tuple[int, str], ...] = ()
    """By column, the unit that its values were written with; empty if only with multipliers."""
    expands_multipliers: bool = True
    """Whether 1.5K is 1500. Models of early releases took the K for a unit."""
    markers: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """Only in a model on its way to an exporter: by column, the numbers that mean missing."""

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
        """The column and the name of each part."""
        return tuple((column, part) for column, kind in self.kinds.items() for part in kind.parts)

    @property
    def first_learned(self) -> int:
        return self.n_columns + len(self.derived)

    @property
    def n_features(self) -> int:
        return self.first_learned + len(self.learned)

    def column_and_part(self, feature: int) -> tuple[int, str | None]:
        """For a feature that is not learned. The part is None for the column itself."""
        return (
            (feature, None) if feature < self.n_columns else self.derived[feature - self.n_columns]
        )

    def may_be_missing(self, feature: int) -> bool:
        first = self.first_learned
        return feature < first or self.learned[feature - first].may_be_missing

    @cached_property
    def table_inputs(self) -> list[Array]:
        """For each learned feature, the columns and parts that its value depends on."""
        found: list[Array] = []
        for feature in self.learned:
            read = feature.inputs
            deeper = [found[at] for at in read[read >= self.first_learned] - self.first_learned]
            found.append(np.unique(np.concatenate([read[read < self.first_learned], *deeper])))
        return found

    @cached_property
    def text_columns(self) -> list[int]:
        """Those that are read as free text."""
        return sorted({feature.columns[0] for feature in self.learned if feature.reads_text})

    def source_columns(self, feature: int) -> Array:
        """The columns that a feature's value depends on."""
        if feature < self.first_learned:
            return self.feature_columns[feature : feature + 1]
        return np.unique(self.feature_columns[self.table_inputs[feature - self.first_learned]])

    @cached_property
    def feature_columns(self) -> Array:
        """For each feature, one of its `source_columns`."""
        origins = [column for column, _ in self.derived]
        origins += [self.column_and_part(read[0])[0] for read in self.table_inputs]
        return np.concatenate([np.arange(self.n_columns), np.array(origins, np.int64)])

    def learned_among(self, features: Iterable[int]) -> dict[int, LearnedFeature]:
        """Those of the features that are learned, and the learned ones that they read, in order."""
        first = self.first_learned
        found = {feature for feature in features if feature >= first}
        found |= {at for feature in found for at in self.learned[feature - first].inputs.tolist()}
        return {at: self.learned[at - first] for at in sorted(found) if at >= first}

    def by_table_feature(self, values: Array) -> Array:
        """Those of columns and parts. A learned feature's value goes to its inputs by size."""
        values, first = values.astype(np.float64), self.first_learned
        for at, feature in reversed(list(enumerate(self.learned, first))):
            np.add.at(values, feature.inputs, values[at] * (feature.sizes / feature.sizes.sum()))
        return values[:first]

    def by_column(self, values: Array) -> Array:
        """Total the features' values by column."""
        columns = self.feature_columns[: self.first_learned]
        return np.bincount(columns, self.by_table_feature(values), self.n_columns)

    @cached_property
    def category_counts(self) -> Array:
        """For each feature, its number of categories; -1 if it is ordered."""
        counts = np.full(self.n_features, -1, np.int64)
        for column, kind in self.kinds.items():
            if isinstance(kind, Unordered):
                counts[column] = len(kind.categories)
        return counts

    @cached_property
    def ordered_columns(self) -> list[int]:
        """The categorical columns whose order a split must keep: see `ordered_splits`."""
        kinds = self.kinds.items()
        return [at for at, kind in kinds if isinstance(kind, Unordered) and kind.keeps_order]

    @cached_property
    def holds_floats(self) -> Array:
        """For each feature, 1 if its keys are those of floats."""
        floats = np.ones(self.n_features, np.uint8)
        for column, kind in self.kinds.items():
            floats[column] = kind.holds_floats
        return floats

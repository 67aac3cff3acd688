"""What every kind of column provides. See docs/adding-features.md.

The kinds themselves are in `hornbeam.data.kinds`, one to a file.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from hornbeam.core.expressions import Expression
from hornbeam.core.keys import floats_of_keys
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.core.schema import Schema

MAX_CATEGORIES = 65_534
"""Of a column that is split into sets of categories."""
MAX_LOOKED_UP_CATEGORIES = 2**24


@dataclass
class ColumnContext:
    """Which column of which model is being read."""

    schema: Schema
    number: int
    unit: str | None = None
    """The unit that its values are written with in this table."""
    cache: dict[str, Any] = field(default_factory=dict)
    """For work that the column's parts share. It lasts for one table."""

    @property
    def subject(self) -> str:
        """How an error names the column."""
        return self.schema.describe(self.number)


class ColumnKind:
    """How a column becomes features. A subclass is a frozen dataclass, and its fields are saved.

    The column itself is one feature, and each of its `parts`, such as a date's weekday, is another.
    Methods take the name of a part, or None for the column itself. A `column` is one of the forms
    in `hornbeam.data.columns`, and a `subject` is how an error names it.
    """

    read_as: ClassVar[Literal["numbers", "text", "dates", "times"]] = "numbers"
    """How a file's cells are parsed for a fitted model. With "text", a `column` is `Labels`."""
    keeps_padding: ClassVar[bool] = False
    """Whether a file's cells keep the spaces around them, since only the exact text matches."""
    holds_floats: ClassVar[bool] = True
    """Whether the column's feature is a float. If not, it is an int64 key. Parts are floats."""
    parts: tuple[str, ...] = ()
    """A kind that has parts makes this a field."""
    origin: int = 0
    """What is added to an int64 key to give the user's value."""

    @classmethod
    def from_texts(cls, counts: Mapping[str, float]) -> Self | None:
        """Claim a column of text in fit, given how many rows have each text."""
        return None

    @classmethod
    def from_values(cls, column: Any) -> Self | None:
        """Claim a column of dates or durations in fit, given one piece of it."""
        return None

    @property
    def has_wide_range(self) -> bool:
        """If the pieces of a column give different kinds, the first with a wide range is kept."""
        return False

    def evaluate(self, column: Any, part: str | None, context: ColumnContext) -> Array:
        """A value for each row: floats with NaN where missing, or keys with `MISSING`."""
        raise NotImplementedError

    def is_valid(self) -> bool:
        """Whether the fields, which may come from a damaged file, are safe to use."""
        return True

    def threshold_text(self, key: int) -> str:
        """How a rule shows a threshold on the column itself."""
        if self.holds_floats:
            return repr(float(floats_of_keys(np.array(key))))
        return str(key + self.origin)

    @property
    def exported_as(self) -> Literal["number", "duration", "integer", "date", "text"]:
        """What an export is given for the column."""
        return "text" if self.read_as == "text" else "number"

    def check_exportable(self, subject: str) -> None:
        """Raise a ValueError if only C and Python can take a model that has such a column."""

    def check_in_matrix(self, thresholds: Array, subject: str, format: str) -> None:
        """Raise a ValueError unless a format that reads one matrix of floats can split on it."""
        raise self.refusal(subject, format)

    def expression(self, part: str | None, context: ColumnContext) -> Expression | None:
        """What `evaluate` does, for exports. A category's is its position, or -1."""
        return None

    def export_input(self, column: Any, context: ColumnContext) -> tuple[Array, Array]:
        """What an exported model is given when it is verified, and which rows are missing."""
        if self.read_as == "text":
            return np.array([*column.categories, ""], object)[column.codes], column.codes < 0
        numbers = self.evaluate(column, None, context).astype(np.float64)
        return numbers, np.isnan(numbers)

    def refusal(self, subject: str, format: str) -> ValueError:
        return ValueError(
            f"{subject} is of the kind {type(self).__name__}, which cannot be exported to "
            f"{format}. Fit without that column, or keep the model with save."
        )


@dataclass(frozen=True)
class Unordered(ColumnKind):
    """A kind that is split into sets. The key is the position in `categories`."""

    holds_floats = False
    keeps_order: ClassVar[bool] = False
    """Whether a set may only be the first so many categories."""
    categories: tuple[str, ...]

    @property
    def levels(self) -> tuple[str, ...]:
        """Another name for `categories`."""
        return self.categories

    @cached_property
    def positions(self) -> dict[str, int]:
        return {category: position for position, category in enumerate(self.categories)}

    def is_valid(self) -> bool:
        names = self.categories
        return are_distinct_texts(names) and len(names) <= MAX_LOOKED_UP_CATEGORIES


def are_distinct_texts(items: Any) -> bool:
    are_texts = type(items) is tuple and all(type(item) is str for item in items)
    return are_texts and len(set(items)) == len(items)

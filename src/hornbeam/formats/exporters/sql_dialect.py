"""The base of the SQL dialects: what a database must be able to express.

`{0}` in a template is a column or a value. sqlglot quotes every name, category and label. The rest
holds only numbers and names that we choose, and is put together as text, because a large model has
millions of terms.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp

from hornbeam.formats.exporters.tree_arrays import TreeArrays
from hornbeam.jit import Array

KEYS_PER_BUCKET = 16
# Engines limit the length of a chain of operators, and the number of a function's arguments.
_TERMS_PER_GROUP = 40

Keys = Sequence[Any]
"""All text, or all integers."""
Columns = dict[str, str]
"""Expressions by name."""
AddConstant = Callable[[str], str]
"""Makes a constant one of the next step's `constants`, and returns its name."""


class Step(NamedTuple):
    """It reads the step before it. The first, and the one after `to_bits`, read `source`."""

    name: str
    columns: Columns
    constants: Columns


class Result(NamedTuple):
    """A column of the last step, as the user gets it."""

    name: str
    column: str
    labels: Sequence[Any] = ()
    """If there are any, the column holds a place among them."""


class Dialect:
    name: str
    max_columns: float = math.inf
    max_integer: float = math.inf
    max_table_parts = 3
    max_name_bytes: int | None = None
    ignores_case = True
    most_case_terms = 300_000
    """Of splits and leaf values. By default a larger model is written as arrays, not as CASE."""
    most_case_leaves: float = math.inf
    """The same, for the leaves of one tree."""
    has_a_column_per_tree = False
    """Whether each tree's CASE is better as a separate column than as a term of the sum."""
    greatest, least = "GREATEST", "LEAST"
    to_double: str
    to_bits: str | None = None
    """Of a column: what a separate step must read before the column can become a number."""
    to_nanoseconds: str
    """Of an instant: what `seconds` leaves."""
    quotient = "({0}) / {1}"
    calendar: ClassVar[dict[str, str]]
    """Of seconds from 1970."""
    is_among: str
    """Whether the integer `{0}` is in `{1}`, a list with commas."""
    operand = "{0}"
    """A constant that is one of very many to be compared with."""
    above_infinity: str
    """A value that is greater than every double."""

    def write(self, expression: Any) -> str:
        return str(expression.sql(dialect=self.name, copy=False))

    def identifier(self, name: str) -> str:
        if not name:
            raise ValueError("A column or the table has an empty name, which SQL forbids.")
        return self.write(exp.Identifier(this=_without_nul(name), quoted=True))

    def table_parts(self, name: str) -> list[str]:
        parts = [self.identifier(part) for part in name.split(".")]
        if len(parts) > self.max_table_parts:
            raise ValueError(f"The table name {name!r} has more parts than {self.name} allows.")
        return parts

    def column(self, name: str) -> str:
        # Unqualified, a name that the table lacks would be taken by SQLite for a string.
        return f"source.{self.identifier(name)}"

    def literal(self, value: Any) -> str:
        if isinstance(value, float):
            return self.exact(value)
        if isinstance(value, str):
            return self.write(exp.Literal.string(_without_nul(value)))
        return self.write(exp.convert(value))

    def double(self, value: float) -> str:
        """A double. Without an exponent, it would be taken for a decimal."""
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def exact(self, value: float) -> str:
        """A double that is read back to the last bit, and may be infinite."""
        return self.double(value) if math.isfinite(value) else self.to_double.format(f"'{value}'")

    def number(self, column: str, bits: str) -> str:
        """Of any numeric or boolean type: a double, or NULL for NaN. Other text is an error."""
        raise NotImplementedError

    def integer(self, column: str) -> str:
        return column

    def seconds(self, column: str) -> str:
        """Of an instant: the whole seconds from 1970 in UTC, rounded down."""
        raise NotImplementedError

    def duration(self, column: str, bits: str) -> str:
        """Of a time of day, an interval or a number of seconds: the seconds, as a double."""
        raise NotImplementedError

    def category(self, column: str, bits: str, categories: Sequence[str]) -> str:
        """Of a column of any type: the text of `category_text`, to be compared byte by byte.

        It need be right only for these categories.
        """
        raise NotImplementedError

    def position(self, keys: Keys, value: str) -> str:
        """The value's place among the keys, from 0, or NULL. The time hardly grows with them.

        It is an expression, since a join could reorder the rows, and its speed is up to a planner.
        """
        raise NotImplementedError

    def item(self, numbers: Array, place: str) -> str:
        """As a double, one of the float32 or float64 numbers, counted from 0."""
        raise NotImplementedError

    def find_leaves(self, trees: TreeArrays, inputs: list[str], add_constant: AddConstant) -> str:
        """A list of the leaf that the row reaches in each tree, counted from 1."""
        raise NotImplementedError

    def sum_leaves(self, leaves: str, values: Array, add_constant: AddConstant) -> str:
        """The sum of the values that such a list points to."""
        raise NotImplementedError

    def statement(
        self, table: str, keep: list[str], steps: list[Step], results: list[Result]
    ) -> str:
        """Each step is worked out once a row, and only for rows that a filter on `keep` leaves."""
        raise NotImplementedError

    def _outputs(
        self, kept: Columns, results: list[Result], read: Callable[[str], str] = str
    ) -> str:
        """The outermost select list. `read` gives a column of the last step."""
        outputs = dict(kept)
        for name, column, labels in results:
            cases = " ".join(
                f"WHEN {at} THEN {self.literal(label)}" for at, label in enumerate(labels)
            )
            outputs[name] = f"CASE {read(column)} {cases} END" if cases else read(column)
        return select_list({self.identifier(name): sql for name, sql in outputs.items()})

    def _json_object(self, entries: Iterable[tuple[Any, Any]]) -> str:
        named = {_without_nul(str(key)): value for key, value in entries}
        return self.literal(json.dumps(named, ensure_ascii=False, separators=(",", ":")))


def select_list(columns: Columns) -> str:
    return ",".join(f"\n  {sql} AS {name}" for name, sql in columns.items())


def listed(numbers: Array) -> str:
    """Each with the fewest digits that tell it apart in its own type."""
    return ",".join(map(str, numbers if numbers.dtype == "float32" else numbers.tolist()))


def in_groups(terms: list[str], join: Callable[[list[str]], str]) -> str:
    while len(terms) > 1:
        starts = range(0, len(terms), _TERMS_PER_GROUP)
        groups = [terms[start : start + _TERMS_PER_GROUP] for start in starts]
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


def sum_of(terms: list[str]) -> str:
    return in_groups(terms, lambda group: "(" + "\n    + ".join(group) + ")")


def recursive_walk(roots: str, child: str) -> str:
    """Defines `walk`, with every `link` on the row's way down every tree."""
    return (
        f"WITH RECURSIVE walk(link) AS ({roots}\n"
        f"    UNION ALL SELECT {child} FROM walk WHERE link >= 0)"
    )


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a NUL character, which SQL text cannot. Remove it.")
    return text

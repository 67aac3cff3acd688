"""The form in which a kind says how its feature is computed, for every export to render.

An *expression* gives one value for each row. A *vector* gives several, which arithmetic treats one
by one; it comes from `stack` or from an array, and ends in `total`. A value has one of these types:

- "float": a double, or missing. Arithmetic keeps it missing, and no comparison then holds.
- "key": an int64, or missing. It takes no arithmetic.
- "integer": an int64 that is never missing.
- "truth": the result of a comparison.

The functions here are all the operations there are. See docs/adding-features.md.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hornbeam.jit import Array

Type = Literal["float", "key", "integer", "truth"]
OffsetRule = Literal["optional", "required", "zero"]
"""Whether a date that is given as text must have an offset from UTC, or may have none but 0."""


@dataclass(frozen=True, eq=False)
class Expression:
    """One that is used twice is computed once. Numbers and arrays may stand in for operands."""

    operation: str
    type: Type
    operands: tuple[Expression, ...] = ()
    parameter: Any = None

    def __add__(self, other: Any) -> Expression:
        return _apply("add", self.type, self, other)

    def __sub__(self, other: Any) -> Expression:
        return _apply("subtract", self.type, self, other)

    def __mul__(self, other: Any) -> Expression:
        return _apply("multiply", self.type, self, other)

    def __truediv__(self, other: Any) -> Expression:
        """Of floats. It is missing where the divisor is 0."""
        return _apply("divide", "float", self, other)

    def __abs__(self) -> Expression:
        return _apply("absolute", "float", self)

    def __lt__(self, other: Any) -> Expression:
        return _apply("less", "truth", self, other)

    def __le__(self, other: Any) -> Expression:
        return _apply("at_most", "truth", self, other)

    def __gt__(self, other: Any) -> Expression:
        return _apply("less", "truth", other, self)

    def equals(self, other: Any) -> Expression:
        return _apply("equal", "truth", self, other)

    def own_parts(self) -> Iterator[Expression]:
        """Itself and all that it is made of, short of other features."""
        yield self
        for operand in self.operands:
            if operand.operation != "feature":
                yield from operand.own_parts()


def _expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    kind: Type = "float" if np.asarray(value).dtype.kind == "f" else "integer"
    return Expression("constant", kind, (), value if np.ndim(value) else np.asarray(value).item())


def _apply(operation: str, kind: Type, *operands: Any, parameter: Any = None) -> Expression:
    return Expression(operation, kind, tuple(map(_expression, operands)), parameter)


# Reading a column, which is given by its position.


def number(column: int) -> Expression:
    return _apply("number", "float", parameter=column)


def duration(column: int) -> Expression:
    """In seconds."""
    return _apply("duration", "float", parameter=column)


def integer(column: int, origin: int) -> Expression:
    """A whole number less `origin`. SQL leaves that to the thresholds."""
    return _apply("integer", "key", parameter=(column, origin))


def ticks(column: int, per_second: int, rule: OffsetRule) -> Expression:
    """An instant's time from 1970 in UTC, rounded up."""
    return _apply("ticks", "key", parameter=(column, per_second, rule))


def seconds(column: int, per_second: int, rule: OffsetRule) -> Expression:
    """The same in seconds, rounded down. `per_second` is that of its `ticks`."""
    return _apply("seconds", "key", parameter=(column, per_second, rule))


def position(column: int, categories: Sequence[str], aliases: Mapping[str, int]) -> Expression:
    """That of a text among the categories, or -1. `aliases` has other spellings of them."""
    return _apply("position", "integer", parameter=(column, categories, aliases))


def category_hash(column: int, replacements: Mapping[str, str]) -> Expression:
    """CatBoost's hash of a text, as a signed 32-bit integer. A missing text counts as empty."""
    return _apply("category_hash", "integer", parameter=(column, replacements))


def text_scores(position: Expression, vocabulary: Any, weights: Array) -> list[Expression]:
    """For each row of weights, the score of the text whose `position` this is."""
    scores = _apply("text_scores", "float", position, parameter=(vocabulary, weights))
    return [_apply("one_score", "float", scores, parameter=at) for at in range(len(weights))]


# Computing.


def is_missing(value: Expression) -> Expression:
    return _apply("is_missing", "truth", value)


def where(condition: Expression, if_true: Any, if_false: Any) -> Expression:
    return _apply("where", _expression(if_false).type, condition, if_true, if_false)


def if_missing(value: Expression, instead: Any) -> Expression:
    return _apply("if_missing", "float", value, instead)


def clip(value: Expression, low: Any, high: Any) -> Expression:
    """Of floats that are not missing."""
    return _apply("minimum", "float", _apply("maximum", "float", value, low), high)


def to_float(value: Expression) -> Expression:
    return _apply("to_float", "float", value)


def floor(value: Expression) -> Expression:
    """A float as an integer, held within ±2⁶², and 0 if it is missing."""
    return _apply("floor", "integer", value)


def stack(features: Sequence[Expression]) -> Expression:
    return _apply("stack", "float", *features)


def total(vector: Expression) -> Expression:
    """Added in order, with nothing fused."""
    return _apply("total", "float", vector)


def count_below(value: Expression, ascending: Array) -> Expression:
    """How many of the numbers are less than the value. Where that is missing, it may be any."""
    return _apply("count_below", "integer", value, parameter=ascending)


def find(value: Expression, ascending: Array) -> Expression:
    """The integer's place among these, or their count if it is not one of them."""
    return _apply("find", "integer", value, parameter=ascending)


def item(table: Array, place: Expression) -> Expression:
    return _apply("item", "float" if table.dtype.kind == "f" else "integer", place, parameter=table)


def calendar(instant: Expression, offset: Any, part: str) -> Expression:
    """A part of the local date or time, from `seconds` and the zone's offset in seconds."""
    return _apply("calendar", "float", instant, offset, parameter=part)


def wrapped_sum(values: Sequence[Expression], factors: Array) -> Expression:
    """The sum of whole floats times int64 factors, wrapped to 64 bits."""
    return _apply("wrapped_sum", "integer", *values, parameter=factors)

"""The expressions of features as statements, in a language that a subclass describes.

Values that are worth keeping go in two arrays: `x` for floats, and `n` for keys and integers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from hornbeam.core.expressions import Expression
from hornbeam.core.model import Model
from hornbeam.data.kinds.instants import CALENDAR_PARTS
from hornbeam.formats.exporters.features import FeatureExpressions, SplitInputs
from hornbeam.formats.exporters.programs.packed_trees import pack_trees, split_features
from hornbeam.jit import Array

_SHARED_TEMPLATES = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "quotient({}, {})",
    "less": "{} < {}",
    "at_most": "{} <= {}",
    "equal": "{} == {}",
    "if_missing": "if_missing({}, {})",
    "floor": "floor_to_integer({})",
}
_KEPT = (
    *("duration", "integer", "ticks", "seconds", "position", "category_hash"),
    *("feature", "total", "find", "count_below"),
)
OFFSET_RULES = "optional", "required", "zero"


class Statements:
    """A program's tables, and the statements that compute one model's features.

    An operation has a template, or else a method. The functions that they call are in the parts.
    """

    language: ClassVar[str]
    templates: ClassVar[Mapping[str, str]]
    end: ClassVar[str] = ""
    """Of a statement."""

    def __init__(self, tables: Any, model: Model, columns: Sequence[int]) -> None:
        """`columns` has the number of the program's input for each of the model's columns."""
        self.tables, self._columns = tables, columns
        self.lines: list[str] = []
        self.counts = {"x": 0, "n": 0}
        self.copied: list[tuple[int, int]] = []
        """Inputs that are plain numbers, with their places in `x`. They are read first."""
        self._places: dict[Expression, int] = {}
        self._templates = {**_SHARED_TEMPLATES, **self.templates}
        operations = {*self._templates, *(name[3:] for name in dir(self) if name[:3] == "of_")}
        inputs = SplitInputs(model, FeatureExpressions(model.schema, self.language, operations))
        self.ordered, self.categorical = (
            np.array([self._place(inputs[at]) for at in features], np.int64)
            for features in split_features(model)
        )
        """The places in `x` of the features of `trees`."""
        self.trees = pack_trees(model, inputs)

    def _new_place(self, array: str, count: int = 1) -> int:
        self.counts[array] += count
        return self.counts[array] - count

    def _place(self, expression: Expression) -> int:
        """Where its value is kept, once the statements that compute it have been written."""
        if expression in self._places:
            return self._places[expression]
        operation, array = expression.operation, "x" if expression.type == "float" else "n"
        if operation == "feature":
            place = self._place(expression.operands[0])
        elif operation == "number":
            self.copied.append((self._columns[expression.parameter], place := self._new_place("x")))
        elif operation == "text_scores":
            place = self._new_place("x", len(expression.parameter[1]))
            self._score_text(expression, place)
        elif operation == "total":
            count = next(
                len(one.operands) for one in expression.own_parts() if one.operation == "stack"
            )
            term, place = self._value(expression.operands[0]), self._new_place("x")
            self.lines += self._add_up(f"x[{place}]", term, count)
        else:
            value, place = self._computed(expression), self._new_place(array)
            self.lines.append(f"{array}[{place}] = {value}{self.end}")
        self._places[expression] = place
        return place

    def _value(self, expression: Expression) -> str:
        if expression.operation in (*_KEPT, "number"):
            return f"{'x' if expression.type == 'float' else 'n'}[{self._place(expression)}]"
        return self._computed(expression)

    def _computed(self, expression: Expression) -> str:
        if (template := self._templates.get(expression.operation)) is not None:
            return template.format(*map(self._value, expression.operands))
        return str(getattr(self, f"of_{expression.operation}")(expression))

    def _first(self, expression: Expression) -> str:
        return self._value(expression.operands[0])

    def _input(self, column: int) -> str:
        """The arguments by which a part reads that input."""
        return f"row, {self._columns[column]}"

    def _sorted(self, numbers: Array) -> str:
        """The arguments by which a part searches them."""
        raise NotImplementedError

    def _add_up(self, total: str, term: str, count: int) -> list[str]:
        """A loop over `k`."""
        raise NotImplementedError

    def _number(self, value: float) -> str:
        raise NotImplementedError

    def of_constant(self, expression: Expression) -> str:
        value = expression.parameter
        return f"{self.tables.array(value)}[k]" if np.ndim(value) else self._number(value)

    def of_stack(self, expression: Expression) -> str:
        return f"x[{self.tables.array(np.array(list(map(self._place, expression.operands))))}[k]]"

    def of_duration(self, expression: Expression) -> str:
        return f"read_duration({self._input(expression.parameter)})"

    def of_integer(self, expression: Expression) -> str:
        column, origin = expression.parameter
        return f"read_integer({self._input(column)}, {int(origin > 0)})"

    def of_ticks(self, expression: Expression) -> str:
        column, per_second, rule = expression.parameter
        return f"read_ticks({self._input(column)}, {OFFSET_RULES.index(rule)}, {per_second})"

    def of_seconds(self, expression: Expression) -> str:
        column, _, rule = expression.parameter
        return f"read_seconds({self._input(column)}, {OFFSET_RULES.index(rule)})"

    def of_position(self, expression: Expression) -> str:
        column, categories, aliases = expression.parameter
        return (
            f"read_position({self._input(column)}, {self.tables.categories(categories, aliases)})"
        )

    def of_category_hash(self, expression: Expression) -> str:
        column, replacements = expression.parameter
        return f"read_hash({self._input(column)}, {self.tables.replacements(replacements)})"

    def _score_text(self, expression: Expression, place: int) -> None:
        (position,), (vocabulary, weights) = expression.operands, expression.parameter
        column, categories, aliases = position.parameter
        known = self.tables.categories(categories, aliases), self.tables.scores(vocabulary, weights)
        self.lines.append(
            f"score_text({self._input(column)}, {', '.join(known)}, x, {place}){self.end}"
        )

    of_text_scores = of_total = of_number = of_feature = _value

    def of_one_score(self, expression: Expression) -> str:
        return f"x[{self._place(expression.operands[0]) + expression.parameter}]"

    def of_is_missing(self, expression: Expression) -> str:
        value, is_key = self._first(expression), expression.operands[0].type == "key"
        return f"{value} == MISSING" if is_key else f"isnan({value})"

    def of_to_float(self, expression: Expression) -> str:
        return f"key_to_float({self._first(expression)})"

    def of_count_below(self, expression: Expression) -> str:
        kind = "floats" if expression.operands[0].type == "float" else "keys"
        return f"{kind}_below({self._sorted(expression.parameter)}, {self._first(expression)})"

    def of_find(self, expression: Expression) -> str:
        return f"find_key({self._sorted(expression.parameter)}, {self._first(expression)})"

    def of_item(self, expression: Expression) -> str:
        return f"{self.tables.array(expression.parameter)}[{self._first(expression)}]"

    def of_calendar(self, expression: Expression) -> str:
        given = ", ".join(map(self._value, expression.operands))
        return f"calendar_part({given}, {CALENDAR_PARTS.index(expression.parameter)})"

    def of_wrapped_sum(self, expression: Expression) -> str:
        total = "0"
        for operand, factor in zip(expression.operands, expression.parameter.tolist(), strict=True):
            total = f"add_wrapped({total}, {self._value(operand)}, {self._number(factor)})"
        return total

"""Features as SQL, in steps. Feature i is named `fi`.

Whatever reads the table is in the first step. A feature or a search is in the step after the last
one that it reads, so that it is computed once, however often it is used.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hornbeam.core.expressions import Expression
from hornbeam.core.schema import Schema
from hornbeam.core.text import boolean_aliases
from hornbeam.data.times import DAY
from hornbeam.formats.exporters.features import FeatureExpressions
from hornbeam.formats.exporters.sql_dialect import Columns, Dialect

_TEMPLATES = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "absolute": "ABS({})",
    "less": "{} < {}",
    "at_most": "{} <= {}",
    "equal": "{} = {}",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
    "is_missing": "{} IS NULL",
    "if_missing": "COALESCE({}, {})",
}
_OF_THE_TABLE = ("number", "duration", "integer", "ticks", "seconds", "position")
_NAMED = (*_OF_THE_TABLE, "feature", "find", "count_below")
_MOST_IN_A_CASE = 64


def feature_steps(
    dialect: Dialect,
    schema: Schema,
    used: list[int],
    column_sql: Callable[[int], str],
    offsets: Columns,
) -> Iterator[tuple[str, Columns]]:
    """Named steps, each of which reads the one before.

    The last has the `used` features, and the `offsets`, which are columns of the table, as numbers.
    """
    renderer = _Renderer(dialect, schema, column_sql)
    features = FeatureExpressions(schema, "SQL", _OPERATIONS)
    wanted = [renderer.named(features[at]) for at in used]
    for name, sql in offsets.items():
        wanted.append(column := _Column(name, dialect.number(sql, f"bits{name}")))
        renderer.columns[name], renderer.sources[f"bits{name}"] = column, sql
    if renderer.sources and dialect.to_bits:
        yield "bits", {name: dialect.to_bits.format(sql) for name, sql in renderer.sources.items()}
    n_steps = max((column.step for column in wanted), default=0) + 1
    for column in wanted:
        column.last_step = n_steps - 1
    for step in range(n_steps):
        alive = (one for one in renderer.columns.values() if one.step <= step <= one.last_step)
        yield (
            f"features{step}",
            {one.name: one.sql if one.step == step else one.name for one in alive},
        )


@dataclass
class _Column:
    name: str
    sql: str
    step: int = 0
    last_step: int = field(default=0, init=False)
    """The last step that must have it."""


class _Renderer:
    """It has a method for each operation that has no template."""

    def __init__(self, dialect: Dialect, schema: Schema, column_sql: Callable[[int], str]) -> None:
        self._dialect, self._schema, self._column_sql = dialect, schema, column_sql
        self.columns: dict[object, _Column] = {}
        self.sources: Columns = {}
        """The table's columns that are read, by the names of their bits."""
        self._read: list[_Column] = []
        self._item = 0
        """Which item of a vector is being written."""

    def named(self, expression: Expression) -> _Column:
        if expression not in self.columns:
            is_feature, outer, self._read = expression.operation == "feature", self._read, []
            sql = self._computed(expression.operands[0] if is_feature else expression)
            step = max((column.step + 1 for column in self._read), default=0)
            for column in self._read:
                column.last_step = max(column.last_step, step - 1)
            name = f"f{expression.parameter}" if is_feature else f"part{len(self.columns)}"
            self.columns[expression], self._read = _Column(name, sql, step), outer
        return self.columns[expression]

    def _value(self, expression: Expression) -> str:
        if expression.operation not in _NAMED:
            return self._computed(expression)
        column = self.named(expression)
        self._read.append(column)
        return column.name

    def _computed(self, expression: Expression) -> str:
        operation, operands = expression.operation, expression.operands
        if operation == "total":  # SQL has no vectors.
            n_items = next(
                len(one.operands) for one in expression.own_parts() if one.operation == "stack"
            )
            terms = []
            for self._item in range(n_items):
                terms.append(self._value(operands[0]))
            return "\n    + ".join(terms)
        if operation == "stack":
            return self._value(operands[self._item])
        values = list(map(self._value, operands))
        if operation in _TEMPLATES:
            return _TEMPLATES[operation].format(*values)
        return str(getattr(self, f"of_{operation}")(expression, *values))

    def _source(self, column: int) -> tuple[str, str]:
        """The table's column, and the name of its bits."""
        self.sources[f"bits{column}"] = sql = self._column_sql(column)
        return sql, f"bits{column}"

    def _number(self, value: float) -> str:
        if isinstance(value, int):
            return str(value)
        return "NULL" if math.isnan(value) else self._dialect.exact(value)

    def of_constant(self, expression: Expression) -> str:
        value = expression.parameter
        return self._number(value[self._item].item() if np.ndim(value) else value)

    def of_feature(self, expression: Expression, value: str) -> str:
        return value

    def of_number(self, expression: Expression) -> str:
        return self._dialect.number(*self._source(expression.parameter))

    def of_duration(self, expression: Expression) -> str:
        return self._dialect.duration(*self._source(expression.parameter))

    def of_integer(self, expression: Expression) -> str:
        (column, origin), dialect = expression.parameter, self._dialect
        if origin > dialect.max_integer:
            raise ValueError(
                f"{self._schema.describe(column)} holds integers beyond 2^63, which {dialect.name} "
                "would round. Use another dialect, or subtract a constant before fitting."
            )
        return dialect.integer(self._source(column)[0])

    def of_seconds(self, expression: Expression) -> str:
        return self._dialect.seconds(self._source(expression.parameter[0])[0])

    def of_ticks(self, expression: Expression) -> str:
        (column, per_second, _), dialect = expression.parameter, self._dialect
        rest, size = dialect.to_nanoseconds.format(self._source(column)[0]), 10**9 // per_second
        rest = rest if size == 1 else dialect.quotient.format(f"{rest} + {size - 1}", size)
        return f"{self.of_seconds(expression)} * {per_second} + {rest}"

    def of_position(self, expression: Expression) -> str:
        (column, names, _), dialect, template = expression.parameter, self._dialect, "{}"
        if len(trimmed := dict.fromkeys(name.strip(" ") for name in names)) == len(names):
            names, template = tuple(trimmed), "TRIM({})"  # Padding makes no new category.
        text = template.format(dialect.category(*self._source(column), names))
        if len(names) > _MOST_IN_A_CASE:
            return f"COALESCE({dialect.position(names, text)}, -1)"
        codes = {name: code for code, name in enumerate(names)} | boolean_aliases(names)
        cases = " ".join(
            f"WHEN {dialect.operand.format(dialect.literal(name))} THEN {code}"
            for name, code in codes.items()
        )
        return f"CASE {text} {cases} ELSE -1 END"

    def of_multiply(self, expression: Expression, first: str, second: str) -> str:
        first = first if expression.type == "float" else f"CAST({first} AS BIGINT)"
        return f"({first} * {second})"

    def of_divide(self, expression: Expression, first: str, second: str) -> str:
        return f"({first} / NULLIF({second}, 0))"

    def of_minimum(self, expression: Expression, first: str, second: str) -> str:
        return f"{self._dialect.least}({first}, {second})"

    def of_maximum(self, expression: Expression, first: str, second: str) -> str:
        return f"{self._dialect.greatest}({first}, {second})"

    def of_to_float(self, expression: Expression, value: str) -> str:
        return self._dialect.to_double.format(value)

    def of_count_below(self, expression: Expression, value: str) -> str:
        def search(first: int, stop: int) -> str:
            if stop - first > _MOST_IN_A_CASE:
                half = (first + stop) // 2
                sides = search(first, half), search(half + 1, stop)
                return _TEMPLATES["where"].format(f"{value} <= {numbers[half]}", *sides)
            cases = (f"WHEN {value} <= {numbers[at]} THEN {at}" for at in range(first, stop))
            return f"CASE {' '.join(cases)} ELSE {stop} END"

        numbers = list(map(self._number, expression.parameter.tolist()))
        return search(0, len(numbers))

    def of_find(self, expression: Expression, value: str) -> str:
        listed = expression.parameter.tolist()
        return f"COALESCE({self._dialect.position(listed, value)}, {len(listed)})"

    def of_item(self, expression: Expression, place: str) -> str:
        if expression.type == "float":
            return self._dialect.item(expression.parameter, place)
        return f"CAST({self._dialect.item(expression.parameter.astype(float), place)} AS INTEGER)"

    def of_calendar(self, expression: Expression, seconds: str, offset: str) -> str:
        dialect, seconds = self._dialect, seconds if offset == "0" else f"({seconds} + {offset})"
        if expression.parameter == "time of day":
            return f"{dialect.to_double.format(f'({seconds} % {DAY} + {DAY}) % {DAY}')} / 3600"
        return dialect.to_double.format(dialect.calendar[expression.parameter].format(seconds))


_OPERATIONS = {
    *_TEMPLATES,
    *("stack", "total"),
    *(name[3:] for name in vars(_Renderer) if name.startswith("of_")),
}

"""SQL for PostgreSQL."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from hornbeam.data.columns import category_text
from hornbeam.formats.exporters.sql_dialect import (
    AddConstant,
    Columns,
    Dialect,
    Keys,
    Result,
    Step,
    listed,
    recursive_walk,
)
from hornbeam.formats.exporters.tree_arrays import TreeArrays
from hornbeam.jit import Array

# A column's type is not known until the query runs, so each expression must be valid for all types.
# Beside a NULL, a domain becomes its base type.
_TYPE = "pg_typeof(COALESCE({0}, NULL))"
_TEXT = "CAST({0} AS text)"
_BYTES = "substr(record_send(ROW({0})), 13)"  # After the count of fields, the type and the length.
_WHOLE_FLOATS = 1e18
"""Below this, a whole float is spelled as a bigint."""


def _float_from_bits(exponent_bits: int) -> str:
    """The text of a float is rounded as `extra_float_digits` says, so its bits are decoded.

    Those of a real are padded with zeros to 64, as if it had a longer fraction.
    """
    fraction_bits, highest = 63 - exponent_bits, 2**exponent_bits - 1
    exponent = f"({{1}} >> {fraction_bits} & {highest})"
    fraction = f"({{1}} & {2**fraction_bits - 1})"
    size = (
        f"CASE WHEN {exponent} < {highest} "
        f"THEN ({fraction} / {2**fraction_bits}::float8 + LEAST({exponent}, 1)) "
        f"* power(2::float8, GREATEST({exponent}, 1) - {highest // 2}) "
        f"WHEN {fraction} = 0 THEN 'Infinity' END"
    )
    return f"({{1}} >> 63 | 1) * {size}"


class Postgres(Dialect):
    name = "postgres"
    max_columns = 1663  # Each step needs one more.
    max_name_bytes = 63
    ignores_case = False
    to_double = "CAST({0} AS float8)"
    to_bits = (
        f"CASE WHEN {_TYPE} IN ('real'::regtype, 'float8'::regtype) AND {{0}} IS NOT NULL "
        f"THEN CAST(CAST('x' || encode({_BYTES}, 'hex') AS bit(64)) AS bigint) END"
    )
    # The planner casts a constant even in a branch not taken, so the last test is inside its cast.
    _to_number = (
        f"CASE {_TYPE} WHEN 'float8'::regtype THEN {_float_from_bits(11)} "
        f"WHEN 'real'::regtype THEN {_float_from_bits(8)} "
        f"ELSE NULLIF(CAST(CASE WHEN {_TYPE} = 'boolean'::regtype "
        f"THEN ({_TEXT} = 'true')::integer::text ELSE {_TEXT} END AS float8), 'NaN') END"
    )
    _to_seconds = "floor(EXTRACT(EPOCH FROM {0}))"
    to_nanoseconds = f"((EXTRACT(EPOCH FROM {{0}}) - {_to_seconds}) * 1000000000)"
    quotient = "div({0}, {1})"
    _instant = "to_timestamp({0}) AT TIME ZONE 'UTC'"
    calendar: ClassVar = {
        "month": f"EXTRACT(MONTH FROM {_instant})",
        "day of month": f"EXTRACT(DAY FROM {_instant})",
        "day of year": f"EXTRACT(DOY FROM {_instant})",
        "weekday": f"EXTRACT(ISODOW FROM {_instant}) - 1",
    }
    is_among = "{0} = ANY('{{{1}}}')"
    above_infinity = "'NaN'::float8"

    def literal(self, value: Any) -> str:
        """In a plain string, what a backslash means depends on a setting of the server."""
        plain = super().literal(value)
        return "E" + plain.replace("\\", "\\\\") if "\\" in plain else plain

    def double(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def number(self, column: str, bits: str) -> str:
        return self._to_number.format(column, bits)

    def seconds(self, column: str) -> str:
        return self._to_seconds.format(column)

    def duration(self, column: str, bits: str) -> str:
        kind, text = _TYPE.format(column), _TEXT.format(column)
        return (
            f"CASE WHEN {kind} = 'interval'::regtype OR strpos({text}, ':') > 0 "
            f"THEN EXTRACT(EPOCH FROM CAST({text} AS interval))::float8 "
            f"ELSE {self.number(column, bits)} END"
        )

    def category(self, column: str, bits: str, categories: Sequence[str]) -> str:
        """Types whose text depends on a setting of the server are spelled in other ways."""
        kind, text = _TYPE.format(column), f'{_TEXT.format(column)} COLLATE "C"'
        by_bits = self._json_object(_floats_by_bits(categories))
        number = self.number(column, bits)
        of_number = (
            f"CASE WHEN {number} = trunc({number}) AND abs({number}) < {_WHOLE_FLOATS} "
            f"THEN CAST({number} AS bigint)::text "
            f"ELSE {by_bits}::jsonb ->> encode(float8send({number}), 'hex') END"
        )
        return (
            f"(CASE WHEN {column} IS NULL THEN NULL "
            f"WHEN {kind} = 'numeric'::regtype AND {text} ~ '^-?[0-9]+([.]0*)?$' "
            f"THEN split_part({text}, '.', 1) "
            f"WHEN {kind} IN ('numeric'::regtype, 'real'::regtype, 'float8'::regtype) "
            f"THEN {of_number} "
            f"WHEN {kind} IN ('date'::regtype, 'timestamp'::regtype) "
            f"THEN replace(to_jsonb({column}) #>> '{{}}', 'T', ' ') "
            f"WHEN {kind} = 'bytea'::regtype THEN encode({_BYTES.format(column)}, 'escape') "
            f'ELSE {text} END COLLATE "C")'
        )

    def position(self, keys: Keys, value: str) -> str:
        table = self._json_object([(key, place) for place, key in enumerate(keys)])
        return f"CAST({table}::jsonb ->> CAST({value} AS text) AS integer)"

    def item(self, numbers: Array, place: str) -> str:
        return f"{_array(numbers)}[{place} + 1]::float8"

    def find_leaves(self, trees: TreeArrays, inputs: list[str], add_constant: AddConstant) -> str:
        condition = f"(link & {2**trees.shift - 1}) + 1"
        place = f"{_array(trees.condition_inputs + 1)}[{condition}]"
        # As a subquery, the array is built once a row rather than once a comparison.
        row = _uncompiled_row({"inputs": f"ARRAY[{', '.join(inputs)}]"})
        value = f"(SELECT inputs FROM {row})[{place}]"
        is_above = f"{value} > {_array(trees.thresholds)}[{condition}]"
        child = f"{_array(trees.children)}[(link >> {trees.shift}) + ({is_above})::integer + 1]"
        walk = recursive_walk(f"SELECT unnest({_array(trees.roots)})", child)
        return f"ARRAY({walk}\n    SELECT -link FROM walk WHERE link < 0)"

    def sum_leaves(self, leaves: str, values: Array, add_constant: AddConstant) -> str:
        return f"(SELECT sum({_array(values)}[leaf]) FROM unnest({leaves}) AS leaf)"

    def statement(
        self, table: str, keep: list[str], steps: list[Step], results: list[Result]
    ) -> str:
        """The steps are a lateral subquery, so that filters reach the table."""
        selects, source = [], ""
        for name, columns, _ in steps:
            row = _uncompiled_row(columns)
            selects.append(f"{name} AS (SELECT step.* FROM {source}LATERAL {row})")
            source = f"{name}, "
        kept = {name: self.column(name) for name in keep}
        outputs = self._outputs(kept, results, "scores.{}".format)
        chain = ",\n".join(selects)
        scores = f"WITH {chain}\nSELECT * FROM {steps[-1].name} OFFSET 0"
        return f"SELECT{outputs}\nFROM {table} AS source, LATERAL ({scores}) AS scores"


def _uncompiled_row(columns: Columns) -> str:
    """A table `step` of one row, whose expressions the JIT compiler leaves alone.

    Compiling a model takes it minutes. The server never compiles VALUES of several rows, and it
    sets a row up once, rather than each time that it is read, if the row holds a subquery.
    """
    row = "".join(f"\n  {sql}," for sql in columns.values())
    rows = f"({row}\n  0 = ALL (SELECT 0)), ({'NULL, ' * len(columns)}NULL)"
    return f"(VALUES {rows} LIMIT 1) AS step({', '.join(columns)})"


def _array(numbers: Array) -> str:
    kind = "float" if numbers.dtype.kind == "f" else "int"
    return f"('{{{listed(numbers)}}}'::{kind}{numbers.itemsize}[])"


def _floats_by_bits(categories: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The categories that are the text of a float, other than those that a bigint spells."""
    for category in categories:
        with suppress(ValueError):
            number = float(category)
            is_bigint = number.is_integer() and abs(number) < _WHOLE_FLOATS
            if not is_bigint and category_text(number) == category:
                yield struct.pack(">d", number).hex(), category

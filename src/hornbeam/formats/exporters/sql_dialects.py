"""How each database spells what a query needs. `{0}` in a template is a column or a value."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sqlglot import exp

from hornbeam.jit import Array

_WIDEST_POWER = 62
_KEYS_A_BUCKET = 16
_FRACTION = re.compile(r"-?\d+\.\d*[1-9](e-\d+)?", re.ASCII)

Keys = Sequence[Any]
"""All text, or all integers."""


class Dialect:
    name: str
    max_columns: float = math.inf
    max_integer: float = math.inf
    max_table_parts = 3
    ignores_case = True
    stores_booleans_as_integers = False
    copies_expressions = True
    """Whether a step that is not materialised is worked out again wherever it is named."""
    greatest, least = "GREATEST", "LEAST"
    to_double: str
    to_number: str
    """Of a column of any numeric or boolean type: a double, or NULL for NaN."""
    to_integer = "{0}"
    to_level: str
    """Of a column of any type: the text of `level_text`, to be compared byte by byte."""
    to_seconds: str
    """Of an instant: the whole seconds from 1970 in UTC, rounded down."""
    to_nanoseconds: str
    """Of an instant: what `to_seconds` leaves."""
    quotient = "({0}) / {1}"
    calendar: ClassVar[dict[str, str]]
    """Of seconds from 1970."""
    is_among: str
    """Whether the integer `{0}` is in `{1}`, a list with commas."""

    def write(self, expression: Any) -> str:
        return str(expression.sql(dialect=self.name, copy=False))

    def identifier(self, name: str) -> Any:
        if not name:
            raise ValueError("A column or the table has an empty name, which SQL forbids.")
        return exp.Identifier(this=_without_nul(name), quoted=True)

    def table(self, name: str) -> Any:
        parts = [self.identifier(part) for part in reversed(name.split("."))]
        if len(parts) > self.max_table_parts:
            raise ValueError(f"The table name {name!r} has more parts than {self.name} allows.")
        return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))

    def literal(self, value: Any) -> str:
        if isinstance(value, float):
            return self.exact(value)
        if isinstance(value, str):
            return self.write(exp.Literal.string(_without_nul(value)))
        return self.write(exp.convert(value))

    def amount(self, value: float) -> str:
        """A double. Without an exponent, it would be taken for a decimal."""
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def exact(self, value: float) -> str:
        """A double that is read back to the last bit, and may be infinite."""
        return self.amount(value) if math.isfinite(value) else self.to_double.format(f"'{value}'")

    def level(self, column: str, levels: Sequence[str]) -> str:
        """`to_level`, which need be right only for these levels."""
        return self.to_level.format(column)

    def position(self, keys: Keys, value: str) -> str:
        """The value's place among the keys, from 0, or NULL. The time hardly grows with them.

        It is an expression, since a join could reorder the rows, and its speed is up to a planner.
        """
        raise NotImplementedError

    def item(self, numbers: Array, place: str) -> str:
        """As a double, one of the float32 or float64 numbers, counted from 0."""
        raise NotImplementedError

    def _json_object(self, places: Sequence[tuple[Any, int]]) -> str:
        entries = {_without_nul(str(key)): place for key, place in places}
        return self.literal(json.dumps(entries, ensure_ascii=False, separators=(",", ":")))


def _listed(numbers: Array) -> str:
    """Each with the fewest digits that tell it apart in its own type."""
    return ",".join(numbers.astype(str).tolist())


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a NUL character, which SQL text cannot. Remove it.")
    return text


class DuckDB(Dialect):
    name = "duckdb"
    copies_expressions = False
    to_double = "CAST({0} AS DOUBLE)"
    to_number = "NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    _double = "TRY_CAST({0} AS DOUBLE)"
    to_level = (
        "(CASE WHEN NOT regexp_matches(typeof({0}), '^(DOUBLE|FLOAT|DECIMAL)') "
        f"THEN CAST({{0}} AS TEXT) WHEN {_double} = trunc({_double}) "
        f"THEN CAST(TRY_CAST({{0}} AS HUGEINT) AS TEXT) ELSE CAST({_double} AS TEXT) END "
        'COLLATE "binary")'
    )
    # epoch_ns fails outside the years 1677 to 2262.
    _ticks = (
        "CASE WHEN abs(epoch_us({0})) < 9223372036854775 THEN CAST(epoch_ns({0}) AS HUGEINT) "
        "ELSE CAST(epoch_us({0}) AS HUGEINT) * 1000 END"
    )
    to_nanoseconds = f"(({_ticks} % 1000000000 + 1000000000) % 1000000000)"
    to_seconds = f"(({_ticks} - {to_nanoseconds}) // 1000000000)"
    quotient = "({0}) // {1}"
    _instant = "make_timestamp(CAST({0} AS BIGINT) * 1000000)"
    calendar: ClassVar = {
        "month": f"month({_instant})",
        "day of month": f"day({_instant})",
        "day of year": f"dayofyear({_instant})",
        "weekday": f"isodow({_instant}) - 1",
    }
    is_among = "list_contains([{1}], {0})"  # Each long IN would become a join.

    def position(self, keys: Keys, value: str) -> str:
        """By a hash table, as a list of lists."""
        count, is_text = len(keys) // _KEYS_A_BUCKET | 1, isinstance(keys[0], str)
        places: list[list[int]] = [[] for _ in range(count)]
        for place, key in enumerate(keys):
            places[(_md5_start(key) if is_text else key) % count].append(place)
        buckets = [[keys[place] for place in own] for own in places]
        if is_text:
            hashed = f"CAST('0x' || substr(md5({value}), 1, 8) AS BIGINT)"
            table = ", ".join(f"[{', '.join(map(self.literal, own))}]" for own in buckets)
            table = f"([{table}])"
        else:
            hashed, table = value, f"CAST('{buckets}' AS BIGINT[][])"
        at = f"[({hashed}) % {count} + 1]"
        return f"CAST('{places}' AS INTEGER[][]){at}[list_position({table}{at}, {value})]"

    def item(self, numbers: Array, place: str) -> str:
        if numbers.dtype == np.float32:
            return self.to_double.format(f"CAST('[{_listed(numbers)}]' AS FLOAT[])[{place} + 1]")
        return f"CAST('[{_listed(numbers)}]' AS DOUBLE[])[{place} + 1]"


def _md5_start(text: str) -> int:
    return int(hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:8], 16)


class SQLite(Dialect):
    name = "sqlite"
    max_columns = 2000
    max_integer = 2**63 - 1
    max_table_parts = 2
    stores_booleans_as_integers = True
    greatest, least = "MAX", "MIN"
    to_double = "CAST({0} AS REAL)"
    # It stores NaN as NULL, and its CSV import stores a gap as empty text, which casts to 0.
    to_number, to_integer = "CAST(NULLIF({0}, '') AS REAL)", "CAST(NULLIF({0}, '') AS NUMERIC)"
    to_level = (
        "CAST(CASE WHEN typeof({0}) != 'real' THEN {0} WHEN {0} = CAST({0} AS INTEGER) "
        "THEN CAST({0} AS INTEGER) ELSE replace({0}, '.0e', 'e') END AS TEXT)"
    )
    # Its date functions round to milliseconds, so the fraction is read apart.
    to_seconds = (
        "CAST(strftime('%s', CASE WHEN substr({0}, 20, 1) = '.' "
        "THEN substr({0}, 1, 19) || ltrim(substr({0}, 21), '0123456789') ELSE {0} END) AS INTEGER)"
    )
    to_nanoseconds = (
        "CASE WHEN substr({0}, 20, 1) = '.' "
        "THEN CAST(round(CAST(substr({0}, 20) AS REAL) * 1e9) AS INTEGER) ELSE 0 END"
    )
    calendar: ClassVar = {
        "month": "strftime('%m', {0}, 'unixepoch')",
        "day of month": "strftime('%d', {0}, 'unixepoch')",
        "day of year": "strftime('%j', {0}, 'unixepoch')",
        "weekday": "(strftime('%w', {0}, 'unixepoch') + 6) % 7",
    }
    is_among = "instr(',{1},', ',' || {0} || ',') > 0"  # Each IN would become a table.
    # 0, or an error that shows the path, where text would sort in another order.
    _needs_utf8 = (
        "json_array_length('[]', CASE hex('a') WHEN '61' THEN '$' "
        "ELSE 'This query needs a database in UTF-8' END)"
    )
    _character_size = "length(CAST('0' AS BLOB))"

    def level(self, column: str, levels: Sequence[str]) -> str:
        """Versions differ in how they spell a real of over 15 digits, so those are compared."""
        cases = " ".join(
            f"WHEN {self.exact(float(own))} THEN {self.literal(own)}"
            for own in levels
            if _FRACTION.fullmatch(own) and repr(float(own)) == own != f"{float(own):.15g}"
        )
        spelled = super().level(column, levels)
        # With a plus, a column of text does not turn the reals into text.
        return f"CASE +{column} {cases} ELSE {spelled} END" if cases else spelled

    def position(self, keys: Keys, value: str) -> str:
        """By a binary search for a few keys, which are then read in turn."""

        def search(places: list[tuple[str, int]]) -> str:
            if len(places) <= 2 * _KEYS_A_BUCKET:
                return self._json_object(places)
            low, high = places[: len(places) // 2], places[len(places) // 2 :]
            is_low = f"sought < {self.literal(high[0][0])}"
            return f"CASE WHEN {is_low} THEN {search(low)} ELSE {search(high)} END"

        ordered = sorted((str(key), place) for place, key in enumerate(keys))
        few = f"(SELECT '' || ({value}) AS sought), json_each({search(ordered)})"
        found = f"(SELECT value FROM {few} WHERE key = sought)"
        is_ascii = all(key.isascii() for key, _ in ordered)
        return found if is_ascii else f"{found} + {self._needs_utf8}"

    def item(self, numbers: Array, place: str) -> str:
        """From text of fixed width, as a blob, in which `substr` need not count characters."""
        texts = numbers.astype(np.float64).astype(str).tolist()
        width = max(map(len, texts))
        table, size = (
            "".join(text.ljust(width) for text in texts),
            f"{width} * {self._character_size}",
        )
        return f"CAST(substr(CAST('{table}' AS BLOB), ({place}) * ({size}) + 1, {size}) AS REAL)"

    def exact(self, value: float) -> str:
        """Some versions misread a decimal's last bit, so this is an integer times powers of two."""
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        whole, denominator = value.as_integer_ratio()
        shift = max(abs(whole).bit_length() - _WIDEST_POWER, 0)
        operator, power = ("*", shift) if shift else ("/", denominator.bit_length() - 1)
        steps = [min(left, _WIDEST_POWER) for left in range(power, 0, -_WIDEST_POWER)]
        return f"({whole >> shift} * 1.0{''.join(f' {operator} {2**step}' for step in steps)})"


class Postgres(Dialect):
    name = "postgres"
    max_columns = 1664
    ignores_case = False
    to_double = "CAST({0} AS float8)"
    _type, _text = "CAST(pg_typeof({0}) AS text)", "CAST({0} AS text)"
    # Only text casts from every type. A real's text is too short for a double. The planner casts a
    # constant even in a branch not taken, so a test of the type is inside the cast that it guards.
    _spelled = (
        f"COALESCE(CAST(CASE {_type} WHEN 'real' THEN {_text} END AS real)::float8::text, {_text})"
    )
    to_number = (
        f"NULLIF(CAST(CASE {_type} WHEN 'boolean' THEN ({_text} = 'true')::integer::text "
        f"ELSE {_spelled} END AS float8), 'NaN')"
    )
    to_level = (
        f"(CASE WHEN {_type} IN ('numeric', 'real', 'double precision') "
        f"AND {_text} NOT LIKE '%e-%' THEN trim_scale({_spelled}::numeric)::text "
        f'ELSE {_spelled} END COLLATE "C")'
    )
    to_seconds = "floor(EXTRACT(EPOCH FROM {0}))"
    to_nanoseconds = f"((EXTRACT(EPOCH FROM {{0}}) - {to_seconds}) * 1000000000)"
    quotient = "div({0}, {1})"
    _instant = "to_timestamp({0}) AT TIME ZONE 'UTC'"
    calendar: ClassVar = {
        "month": f"EXTRACT(MONTH FROM {_instant})",
        "day of month": f"EXTRACT(DAY FROM {_instant})",
        "day of year": f"EXTRACT(DOY FROM {_instant})",
        "weekday": f"EXTRACT(ISODOW FROM {_instant}) - 1",
    }
    is_among = "{0} = ANY('{{{1}}}')"

    def literal(self, value: Any) -> str:
        """In a plain string, what a backslash means depends on a setting of the server."""
        plain = super().literal(value)
        return "E" + plain.replace("\\", "\\\\") if "\\" in plain else plain

    def amount(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def position(self, keys: Keys, value: str) -> str:
        table = self._json_object([(key, place) for place, key in enumerate(keys)])
        return f"CAST({table}::jsonb ->> CAST({value} AS text) AS integer)"

    def item(self, numbers: Array, place: str) -> str:
        return f"('{{{_listed(numbers)}}}'::float{numbers.itemsize}[])[{place} + 1]::float8"


def find_dialect(name: str) -> Dialect:
    known = {kind.name: kind for kind in (DuckDB, SQLite, Postgres)}
    if name not in known:
        raise ValueError(f"The dialect {name!r} is unknown. Name one of {', '.join(known)}.")
    return known[name]()

"""SQL for SQLite."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from hornbeam.formats.exporters.sql_dialect import (
    KEYS_PER_BUCKET,
    AddConstant,
    Dialect,
    Keys,
    Result,
    Step,
    in_groups,
    listed,
    recursive_walk,
    select_list,
)
from hornbeam.formats.exporters.tree_arrays import TreeArrays
from hornbeam.jit import Array

_WIDEST_POWER = 62
_BRANCHES = 8
_QUOTED_WIDTH = 30
_FRACTION = re.compile(r"-?\d+\.\d*[1-9](e-\d+)?", re.ASCII)


class SQLite(Dialect):
    name = "sqlite"
    max_columns = 2000
    max_integer = 2**63 - 1
    max_table_parts = 2
    most_case_leaves = 1024  # Before 3.46, its parser can nest only about a dozen CASEs.
    greatest, least = "MAX", "MIN"
    to_double = "CAST({0} AS REAL)"
    _to_category = (
        "CAST(CASE WHEN typeof({0}) != 'real' THEN {0} WHEN {0} = CAST({0} AS INTEGER) "
        "THEN CAST({0} AS INTEGER) ELSE replace({0}, '.0e', 'e') END AS TEXT)"
    )
    # Its date functions round to milliseconds, so the fraction is read apart.
    _to_seconds = (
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
    # It compares each constant with all before it, to share them, unless it is a function's result.
    operand = "ifnull({0}, 0)"
    # Each IN would become a table.
    is_among = "instr(ifnull(',{1},', 0), ',' || {0} || ',') > 0"
    above_infinity = "x''"
    # A query cannot raise an error, but the message for a bad JSON path quotes it. NULL is no path.
    _error = "(SELECT value FROM json_each('[]', {0}))"
    # 0, or an error where text would sort in another order.
    _needs_utf8 = "ifnull({}, 0)".format(
        _error.format("CASE WHEN hex('a') != '61' THEN 'This query needs a database in UTF-8' END")
    )
    _character_size = "length(CAST('0' AS BLOB))"

    def number(self, column: str, bits: str) -> str:
        return self.to_double.format(self.integer(column))

    def integer(self, column: str) -> str:
        """A cast takes any text's first digits, but a comparison converts only whole numerals."""
        number = f"CAST({column} AS NUMERIC)"
        return (
            f"CASE WHEN {number} = {column} THEN {number} WHEN lower({column}) = 'true' THEN 1 "
            f"WHEN lower({column}) = 'false' THEN 0 ELSE {self._refusal(column, 'a number')} END"
        )

    def seconds(self, column: str) -> str:
        """Its date functions would take a number for a Julian day, and other text for NULL."""
        is_iso = f"{column} GLOB '[0-9][0-9][0-9][0-9]-*'"
        parsed = f"CASE WHEN {is_iso} THEN {self._to_seconds.format(column)} END"
        return f"COALESCE({parsed}, {self._refusal(column, 'a date in ISO 8601')})"

    def duration(self, column: str, bits: str) -> str:
        instant = f"('1970-01-01 ' || {column})"
        ticks = f"{self._to_seconds} * 1000000000 + {self.to_nanoseconds}".format(instant)
        return (
            f"COALESCE(CASE WHEN instr({column}, ':') THEN ({ticks}) / 1e9 END, "
            f"{self.number(column, bits)})"
        )

    def _refusal(self, column: str, wanted: str) -> str:
        """NULL for a missing value, which a CSV import stores as empty text, or else an error."""
        start = self.literal(f"{column.partition('.')[2]} is not {wanted}: ")
        return self._error.format(f"{start} || NULLIF(trim({column}), '')")

    def category(self, column: str, bits: str, categories: Sequence[str]) -> str:
        """Versions differ in how they spell a real of over 15 digits, so those are compared."""
        cases = " ".join(
            f"WHEN {self.exact(float(text))} THEN {self.literal(text)}"
            for text in categories
            if _FRACTION.fullmatch(text) and repr(float(text)) == text != f"{float(text):.15g}"
        )
        spelled = self._to_category.format(column)
        # With a plus, a column of text does not turn the reals into text.
        return f"CASE +{column} {cases} ELSE {spelled} END" if cases else spelled

    def position(self, keys: Keys, value: str) -> str:
        """By a search for a few keys, which are then read in turn."""
        ordered = sorted((str(key), place) for place, key in enumerate(keys))
        starts = range(0, len(ordered), 2 * KEYS_PER_BUCKET)
        bucket = _search(
            [self._json_object(ordered[start : start + starts.step]) for start in starts],
            lambda at: f"sought < {self.operand.format(self.literal(ordered[starts[at]][0]))}",
            range(len(starts)),
        )
        few = f"(SELECT '' || ({value}) AS sought), json_each({bucket})"
        found = f"(SELECT value FROM {few} WHERE key = sought)"
        is_ascii = all(key.isascii() for key, _ in ordered)
        return found if is_ascii else f"{found} + {self._needs_utf8}"

    def item(self, numbers: Array, place: str) -> str:
        return self._read(numbers.astype(np.float64), place, "REAL")

    def _read(self, numbers: Array, place: str, kind: str = "INTEGER") -> str:
        """From text of fixed width, as a blob, in which `substr` need not count characters."""
        texts = list(map(str, numbers.tolist()))
        width = max(map(len, texts), default=1)
        padded = "".join([text.ljust(width) for text in texts])
        table = self.operand.format(f"CAST('{padded}' AS BLOB)")
        return self._field(table, width, place, kind)

    def _field(self, blob: str, width: int, place: str | int, kind: str) -> str:
        size = f"{width} * {self._character_size}"
        return f"CAST(substr({blob}, ({place}) * ({size}) + 1, {size}) AS {kind})"

    def _result(self, place: int) -> str:
        """One of the quoted numbers in `scores`. A cast alone would read the text NULL as 0."""
        text = self._field("CAST(scores.value AS BLOB)", _QUOTED_WIDTH, place, "TEXT")
        return f"CAST(NULLIF({text}, '{'NULL':>{_QUOTED_WIDTH}}') AS REAL)"

    def exact(self, value: float) -> str:
        """Some versions misread a decimal's last bit, so this is an integer times powers of two."""
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        whole, denominator = value.as_integer_ratio()
        shift = max(abs(whole).bit_length() - _WIDEST_POWER, 0)
        operator, power = ("*", shift) if shift else ("/", denominator.bit_length() - 1)
        steps = [min(left, _WIDEST_POWER) for left in range(power, 0, -_WIDEST_POWER)]
        scaling = "".join(f" {operator} {2**step}" for step in steps)
        return self.operand.format(f"{whole >> shift} * 1.0{scaling}")

    def _exact_item(self, numbers: Array, place: str) -> str:
        """As `exact` writes one. Infinity is a product that overflows."""
        is_finite = np.isfinite(numbers)
        powers = np.where(is_finite, np.maximum(np.frexp(numbers)[1] - 53, -1074), 1023)
        wholes = np.where(is_finite, np.ldexp(numbers, -powers), 2 * np.sign(numbers))
        return f"{self._read(wholes.astype(np.int64), place)} * pow(2, {self._read(powers, place)})"

    def find_leaves(self, trees: TreeArrays, inputs: list[str], add_constant: AddConstant) -> str:
        condition = f"link & {2**trees.shift - 1}"
        starts = np.searchsorted(trees.condition_inputs, range(len(inputs)))
        value = _search(inputs, lambda at: f"{condition} < {starts[at]}", range(len(inputs)))
        is_above = f"{value} > {self._exact_item(trees.thresholds, condition)}"
        child = self._read(trees.children, f"(link >> {trees.shift}) + ({is_above})")
        walk = recursive_walk(f"SELECT value FROM json_each('[{listed(trees.roots)}]')", child)
        return f"({walk}\n    SELECT '[' || group_concat(-link) || ']' FROM walk WHERE link < 0)"

    def sum_leaves(self, leaves: str, values: Array, add_constant: AddConstant) -> str:
        return f"(SELECT total({self.item(values, 'value - 1')}) FROM json_each({leaves}))"

    def statement(
        self, table: str, keep: list[str], steps: list[Step], results: list[Result]
    ) -> str:
        """The steps are a subquery for each row, so that filters reach the table.

        A subquery gives one value. Several pass as one text through `json_each`, which unlike a
        subquery can be joined to the row that it reads.
        """
        selects, source = [], ""
        for name, columns, _ in steps:
            # Without an offset, each expression would be copied to wherever it is named.
            selects.append(f"{name} AS (SELECT{select_list(columns)}{source} LIMIT 1 OFFSET 0)")
            source = f"\nFROM {name}"
        chain = "WITH " + ",\n".join(selects)
        kept = {name: self.column(name) for name in keep}
        if len(results) == 1:
            outputs = self._outputs(kept, results, lambda name: f"({chain}\nSELECT {name}{source})")
            return f"SELECT{outputs}\nFROM {table} AS source"
        places = {result.column: at for at, result in enumerate(results)}
        # Of the ways to spell a double, only `quote` keeps every bit.
        texts = [
            f"printf('%{_QUOTED_WIDTH}s', replace(quote({name}), 'Inf', '9e999'))"
            for name in places
        ]
        numbers = in_groups(texts, lambda group: f"({' || '.join(group)})")
        array = f"""'["' || {numbers} || '"]'"""
        outputs = self._outputs(kept, results, lambda name: self._result(places[name]))
        return (
            f"SELECT{outputs}\n"
            f"FROM {table} AS source, json_each(({chain}\nSELECT {array}{source})) AS scores"
        )


def _search(choices: list[str], is_before: Callable[[int], str], places: range) -> str:
    """The choice at the last place that the row is not before. Wide branches keep it shallow."""
    if len(places) == 1:
        return choices[places.start]
    size = math.ceil(len(places) / _BRANCHES)
    *earlier, last = (places[start : start + size] for start in range(0, len(places), size))
    cases = (
        f"WHEN {is_before(branch.stop)} THEN {_search(choices, is_before, branch)}"
        for branch in earlier
    )
    return f"CASE {' '.join(cases)} ELSE {_search(choices, is_before, last)} END"

"""Decide what each column of a text table holds, and how to spell its conversion in SQL.

The cells are in the table `cells`, trimmed, with NULL for an empty one. Users' text reaches SQL
only as a parameter. Nothing is guessed: what could be read in two ways raises an error that names
the option to settle it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hornbeam.core.schema import Categories, Durations, Instants
from hornbeam.data.files.database import Database
from hornbeam.data.files.request import Request

_GAPS = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "--", ".", "<na>", "\\n"]
_GAPS += ["#div/0!", "#value!", "#num!", "#ref!"]
_SPACES = " '’\u00a0\u202f\u2009"  # noqa: RUF001
_DATE_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", ", %H:%M:%S"]
_NAMED_MONTHS = ["%d # %Y", "%d-#-%y", "%d-#-%Y", "# %d, %Y", "# %d %Y", "%d. # %Y", "%A, # %d, %Y"]
_PLAIN_DATES = [form.replace("#", month) for form in _NAMED_MONTHS for month in ("%b", "%B")]


def _number_macro(name: str, point: str, group: str) -> str:
    separators = f"[{group}{_SPACES}]".replace("'", "''")
    grouped = rf"[1-9]\d{{0,2}}({separators}\d{{2,3}})*{separators}\d{{3}}"
    shape = rf"[-+]?(({grouped}|\d*)([{point}]\d*)?([eE][-+]?\d+)?|(?i:inf|infinity))%?"
    digits = f"replace(regexp_replace(rtrim(bare(cell), '%'), '{separators}', '', 'g'), ',', '.')"
    return (
        f"CREATE MACRO {name}(cell) AS CASE WHEN regexp_full_match(bare(cell), '{shape}') THEN "
        f"try_cast({digits} || if(cell LIKE '%\\%' ESCAPE '\\', 'e-2', '') AS DOUBLE) END"
    )


def _date_macro(name: str, days: list[str]) -> str:
    formats = [day + time for day in days for time in _DATE_TIMES]
    return (
        f"CREATE MACRO {name}(cell) AS CASE WHEN regexp_matches(cell, '\\d.*[-/., ].*\\d\\d') THEN "
        f"nullif(greatest(try_strptime(cell, {formats}), TIMESTAMP '0100-01-01'), '0100-01-01') END"
    )


def _by_year(*forms: str) -> list[str]:
    return [f"{form}{year}" for form in forms for year in ("%y", "%Y")]


_EITHER_WAY = [*_PLAIN_DATES, "%Y/%m/%d", "%Y.%m.%d"]
_MACROS = [
    "CREATE MACRO is_gap(cell) AS list_contains(getvariable('gaps'), lower(cell))",
    r"CREATE MACRO bare(cell) AS regexp_replace(regexp_replace(replace(cell, '−', '-'), "
    r"'[\s\x{a0}]*[$€£¥][\s\x{a0}]*|[\s\x{a0}]+(%)$', '\1'), '^\((.*)\)$', '-\1')",
    _number_macro("with_point", ".", ","),
    _number_macro("with_comma", ",", "."),
    r"CREATE MACRO is_iso(cell) AS regexp_matches(cell, '^\d{4}-\d\d?-\d\d?($|[T ])')",
    r"CREATE MACRO has_zone(cell) AS "
    r"regexp_matches(cell, ':\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$')",
    "CREATE MACRO iso(cell) AS if(is_iso(cell), try_cast(cell AS TIMESTAMPTZ)::TIMESTAMP, NULL)",
    _date_macro("days_first", [*_by_year("%d/%m/", "%d-%m-", "%d.%m."), *_EITHER_WAY]),
    _date_macro("months_first", [*_by_year("%m/%d/", "%m-%d-"), *_EITHER_WAY]),
    "CREATE MACRO day_first(cell) AS coalesce(iso(cell), days_first(cell))",
    "CREATE MACRO month_first(cell) AS coalesce(iso(cell), months_first(cell))",
    "CREATE MACRO is_code(cell) AS cell LIKE '0_%' AND regexp_full_match(cell, '\\d+')",
]
_READINGS = ("with_point", "with_comma", "day_first", "month_first")
_DOUBTS = {
    "with_point": "could have a decimal point or a decimal comma. "
    "Pass --decimal point or --decimal comma",
    "day_first": "could have the day or the month first. "
    "Pass --dates day-first or --dates month-first",
}


class Conversion(NamedTuple):
    sql: str
    is_zoned: bool = False


class _Survey(NamedTuple):
    """Counts of one column's cells that are not gaps."""

    n_cells: int
    n_read: dict[str, int]
    n_odd_words: int
    has_codes: bool
    n_zoned: int
    is_truth: bool


@dataclass
class Typist:
    database: Database
    request: Request
    separator: str
    line_of: Callable[[int], int]
    """From a row's `rowid` to its line in the file."""
    _has_points: bool = False

    def conversions(self, names: dict[int, str]) -> dict[int, Conversion]:
        self._prepare()
        kinds = {at: self._kind(at, name) for at, name in names.items()}
        chosen = {at: Conversion(f"c{at}") for at in names if kinds[at] == "text"}
        chosen |= self._plain_numbers([at for at in names if kinds[at] in (None, "numbers")])
        surveys = {at: self._survey(at) for at in names if at not in chosen}
        usual = self._usual_readings(list(surveys.values()))
        for at, survey in surveys.items():
            chosen[at] = self._convert(at, names[at], kinds[at], survey, usual)
        return chosen

    def _prepare(self) -> None:
        gaps = _GAPS + [gap.strip().lower() for gap in self.request.missing]
        self.database.execute("SET VARIABLE gaps = $1", [gaps])
        self.database.execute("; ".join(_MACROS))

    def _kind(self, at: int, name: str) -> str | None:
        schema = self.request.schema
        if name in self.request.text:
            return "text"
        if schema is None or name == self.request.target:
            return None
        if schema.names is not None and name not in schema.positions:
            return "text"
        kind = schema.kinds.get(at if schema.names is None else schema.positions[name])
        if isinstance(kind, Categories | Durations):
            return "text"
        return "dates" if isinstance(kind, Instants) else "numbers"

    def _row(self, query: str) -> Any:
        return self.database.execute(query).fetchone()

    def _plain_numbers(self, columns: list[int]) -> dict[int, Conversion]:
        """Most columns need no pattern matching, which is many times slower than a cast."""
        if not columns or self.request.decimal == "comma":
            return {}
        # In a file that may come from a land of decimal commas, 1.234 needs a closer look.
        doubtful = (
            "OR c# LIKE '%.___'" if self.separator != "," and not self.request.decimal else ""
        )
        test = (
            "count(CASE WHEN try_cast(c# AS DOUBLE) IS NULL THEN nullif(is_gap(c#), true) "
            "WHEN contains(c#, '_') OR c# LIKE '0_%' AND NOT starts_with(c#, '0.') "
            f"{doubtful} THEN true END), bool_or(contains(c#, '.') AND c# <> '.')"
        )
        tests = ", ".join(test.replace("#", str(at)) for at in columns)
        found = self._row(f"SELECT {tests} FROM cells")
        plain = [
            (at, has)
            for at, odd, has in zip(columns, found[::2], found[1::2], strict=True)
            if not odd
        ]
        self._has_points = any(has_point for _, has_point in plain)
        return {
            at: Conversion(
                self._cast(at, "DOUBLE")
                if has_point
                else self._whole_if_all(at, self._cast(at, "DOUBLE"))
            )
            for at, has_point in plain
        }

    def _cast(self, at: int, kind: str) -> str:
        cast = f"try_cast(c{at} AS {kind})"  # No usual gap casts to a number, but the user's may.
        return f"if(is_gap(c{at}), NULL, {cast})" if self.request.missing else cast

    def _whole_if_all(self, at: int, as_float: str) -> str:
        """Integers stay integers: they may be labels, or too long for a float."""
        as_whole = self._cast(at, "BIGINT")
        query = f"SELECT bool_and({as_whole}::DOUBLE IS NOT DISTINCT FROM {as_float}) FROM cells"
        return as_whole if self._row(query)[0] else as_float

    def _values(self, at: int) -> str:
        return (
            f"(SELECT c{at} AS cell, count(*) AS n, min(rowid) AS first FROM cells "
            f"WHERE NOT is_gap(c{at}) GROUP BY 1)"
        )

    def _survey(self, at: int) -> _Survey:
        counts = ", ".join(f"sum(n * ({name}(cell) IS NOT NULL)::INT)" for name in _READINGS)
        n_cells, *n_read, n_odd, has_codes, n_zoned, is_truth = self._row(
            f"SELECT sum(n), {counts}, "
            "count_if(with_point(cell) IS NULL AND with_comma(cell) IS NULL), "
            "bool_or(is_code(cell)), sum(n * has_zone(cell)::INT), "
            f"bool_and(lower(cell) IN ('true', 'false')) FROM {self._values(at)}"
        )
        by_reading = {name: count or 0 for name, count in zip(_READINGS, n_read, strict=True)}
        return _Survey(n_cells or 0, by_reading, n_odd, has_codes, n_zoned or 0, is_truth)

    def _usual_readings(self, surveys: list[_Survey]) -> set[str]:
        """The readings that the user asked for, or else that some column of the file requires."""
        usual = set()
        for pair, asked in (
            (_READINGS[:2], self.request.decimal and f"with_{self.request.decimal}"),
            (_READINGS[2:], self.request.dates and self.request.dates.replace("-", "_")),
        ):
            required = {"with_point"} & set(pair) if self._has_points else set()
            for survey in surveys:
                fitting = [name for name in pair if survey.n_read[name] == survey.n_cells]
                required |= set(fitting) if len(fitting) == 1 else set()
            if not required and self.separator == "," and "with_point" in pair:
                required = {"with_point"}
            usual |= {asked} if asked else required if len(required) == 1 else set()
        return usual

    def _convert(
        self, at: int, name: str, kind: str | None, survey: _Survey, usual: set[str]
    ) -> Conversion:
        if survey.n_cells == 0:
            return Conversion("NULL::DOUBLE")
        if survey.is_truth:
            return Conversion(
                f"c{at}" if name == self.request.target else self._cast(at, "BOOLEAN")
            )
        n_numbers, n_dates = (
            max(survey.n_read[one] for one in pair) for pair in (_READINGS[:2], _READINGS[2:])
        )
        if kind is None:
            kind = "dates" if n_dates > n_numbers else "numbers"
            share = max(n_numbers, n_dates) / survey.n_cells
            is_mostly = share >= 0.9 or (
                share >= 0.5 and (kind == "dates" or survey.n_odd_words <= 2)
            )
            has_mixed_styles = survey.n_odd_words == 0
            if (survey.has_codes and kind == "numbers") or not (is_mostly or has_mixed_styles):
                return Conversion(f"c{at}")
        reading = self._reading(at, name, kind, survey, usual)
        if kind == "numbers":
            return Conversion(self._whole_if_all(at, self._without_gaps(at, reading)))
        if 0 < survey.n_zoned < survey.n_cells:
            where = self._first(at, "NOT has_zone(cell)")
            raise ValueError(f"Column {name!r} has time zones, but not for {where}. Add one.")
        return Conversion(self._without_gaps(at, reading), survey.n_zoned > 0)

    def _without_gaps(self, at: int, function: str) -> str:
        return f"if(is_gap(c{at}), NULL, {function}(c{at}))"

    def _reading(self, at: int, name: str, kind: str, survey: _Survey, usual: set[str]) -> str:
        pair = _READINGS[:2] if kind == "numbers" else _READINGS[2:]
        best = max(pair, key=lambda one: (survey.n_read[one], one in usual))
        if survey.n_read[best] < survey.n_cells:
            as_text = "" if self.request.schema else f", or --text {name!r} to read categories"
            odd = self._first(at, f"{best}(cell) IS NULL")
            raise ValueError(
                f"Column {name!r} holds {kind}, but has {odd}. "
                f"Correct it, or pass --missing with that text if it marks a gap{as_text}."
            )
        if best not in usual and survey.n_read[pair[0]] == survey.n_read[pair[1]]:
            where = self._first(at, f"{pair[0]}(cell) <> {pair[1]}(cell)")
            if where:
                raise ValueError(f"In column {name!r}, {where} {_DOUBTS[pair[0]]}.")
        return best

    def _first(self, at: int, condition: str) -> str:
        found = self._row(
            f"SELECT cell, first FROM {self._values(at)} WHERE {condition} ORDER BY 2"
        )
        return f"{found[0]!r} on line {self.line_of(found[1])}" if found else ""

"""Decide what each column of a text table holds, and how to spell its conversion in SQL.

The cells are in the table `cells`, trimmed, with NULL for an empty one. Users' text reaches SQL
only as a parameter. Nothing is guessed: what could be read in two ways raises an error that names
the option to settle it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hornbeam.core.schema import Categories, Durations, Hashes, Instants
from hornbeam.data.files.database import Database
from hornbeam.data.files.request import Request
from hornbeam.data.files.spellings import GAPS, MACROS

_SAMPLE_SIZE = 200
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
    _required: set[str] = field(default_factory=set)
    """The readings that some column of plain numbers needs."""

    def conversions(self, names: dict[int, str]) -> dict[int, Conversion]:
        self._prepare()
        kinds = {at: self._kind(at, name) for at, name in names.items()}
        chosen = {at: Conversion(f"c{at}") for at in names if kinds[at] == "text"}
        for mark in "." if self.separator == "," else ".,":
            open_columns = [at for at in names if at not in chosen and kinds[at] != "dates"]
            chosen |= self._plain_numbers(open_columns, mark)
        surveys = {at: self._survey(at) for at in names if at not in chosen}
        usual = self._usual_readings(list(surveys.values()))
        for at, survey in surveys.items():
            chosen[at] = self._convert(at, names[at], kinds[at], survey, usual)
        return chosen

    def _prepare(self) -> None:
        gaps = GAPS + [gap.strip().lower() for gap in self.request.missing]
        self.database.execute("SET VARIABLE gaps = $1", [gaps])
        self.database.execute("; ".join(MACROS))

    def _kind(self, at: int, name: str) -> str | None:
        schema = self.request.schema
        if name in self.request.text:
            return "text"
        if schema is None or name == self.request.target:
            return None
        if schema.names is not None and name not in schema.positions:
            return "text"
        kind = schema.kinds.get(at if schema.names is None else schema.positions[name])
        if isinstance(kind, Categories | Hashes | Durations):
            return "text"
        return "dates" if isinstance(kind, Instants) else "numbers"

    def _row(self, query: str) -> Any:
        return self.database.execute(query).fetchone()

    def _plain_numbers(self, columns: list[int], mark: str) -> dict[int, Conversion]:
        """Most columns need only a cast, which is many times faster than matching patterns."""
        reading, other = ("with_point", ",") if mark == "." else ("with_comma", ".")
        if not columns or self.request.decimal not in (None, reading.removeprefix("with_")):
            return {}
        spelled = "{}" if mark == "." else "replace({}, ',', '.')"
        found = self.database.execute(
            f"SELECT name, bool_or(contains(cell, '{mark}') AND (cell NOT LIKE '%{mark}___' "
            f"OR cell LIKE '0%')), bool_and(number IS NULL OR NOT contains(cell, '{mark}')), "
            "bool_and(number IS NULL OR abs(number) < 9.2e18 AND number = round(number)) "
            f"FROM (SELECT *, try_cast({spelled.format('cell')} AS DOUBLE) AS number FROM (UNPIVOT "
            f"(SELECT {', '.join(f'c{at}' for at in columns)} FROM cells) ON COLUMNS(*) "
            "INTO NAME name VALUE cell)) GROUP BY name "
            "HAVING bool_and(CASE WHEN number IS NULL THEN is_gap(cell) "
            "ELSE NOT (contains(cell, '_') "
            f"OR contains(cell, '{other}') OR cell LIKE '0_%' AND cell NOT LIKE '0{mark}%') END)"
        ).fetchall()
        if any(proves_mark and not lacks_mark for _, proves_mark, lacks_mark, _ in found):
            self._required.add(reading)
        # 1.234 may be a thousand and more, unless something in the file says otherwise.
        is_settled = self._required == {reading} or self.request.decimal or self.separator == other
        return {
            int(name[1:]): Conversion(
                self._cast(spelled.format(name), "BIGINT" if is_whole and lacks_mark else "DOUBLE")
            )
            for name, proves_mark, lacks_mark, is_whole in found
            if proves_mark or lacks_mark or is_settled
        }

    def _cast(self, cell: str, kind: str) -> str:
        cast = f"try_cast({cell} AS {kind})"  # No usual gap casts to a number, but the user's may.
        return f"if(is_gap({cell}), NULL, {cast})" if self.request.missing else cast

    def _whole_if_all(self, at: int, as_float: str) -> str:
        """Integers stay integers: they may be labels, or too long for a float."""
        as_whole = self._cast(f"c{at}", "BIGINT")
        query = f"SELECT bool_and({as_whole}::DOUBLE IS NOT DISTINCT FROM {as_float}) FROM cells"
        return as_whole if self._row(query)[0] else as_float

    def _values(self, at: int) -> str:
        return (
            f"(SELECT c{at} AS cell, count(*) AS n, min(rowid) AS first FROM cells "
            f"WHERE NOT is_gap(c{at}) GROUP BY 1)"
        )

    def _survey(self, at: int) -> _Survey:
        # A reading that suits none of a sample cannot suit most of the column.
        sample = (
            f"(SELECT c{at} AS cell FROM cells WHERE NOT is_gap(c{at}) "
            f"ORDER BY hash(rowid) LIMIT {_SAMPLE_SIZE})"
        )
        hits = self._row(
            f"SELECT {', '.join(f'count({name}(cell))' for name in _READINGS)} FROM {sample}"
        )
        tried = [name for name, n_hits in zip(_READINGS, hits, strict=True) if n_hits]
        reads = [f"{name}(cell) IS NOT NULL" if name in tried else "false" for name in _READINGS]
        n_cells, *n_read, n_odd, has_codes, n_zoned, is_truth = self._row(
            "SELECT sum(n), sum(n * a::INT), sum(n * b::INT), sum(n * c::INT), sum(n * d::INT), "
            "count_if(NOT (a OR b)), bool_or(is_code(cell)), sum(n * has_zone(cell)::INT), "
            "bool_and(lower(cell) IN ('true', 'false')) "
            f"FROM (SELECT cell, n, {', '.join(reads)} FROM {self._values(at)}) "
            "t(cell, n, a, b, c, d)"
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
            required = self._required & set(pair)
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
                f"c{at}" if name == self.request.target else self._cast(f"c{at}", "BOOLEAN")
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

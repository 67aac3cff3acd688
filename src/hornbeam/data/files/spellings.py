"""The ways that people write gaps, numbers and dates, as SQL macros. A misfit gives NULL."""

from __future__ import annotations

GAPS = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "--", ".", "<na>", "\\n"]
GAPS += ["#div/0!", "#value!", "#num!", "#ref!"]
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
MACROS = [
    "CREATE MACRO is_gap(cell) AS list_contains(getvariable('gaps'), lower(cell))",
    r"CREATE MACRO bare(cell) AS if(regexp_full_match(cell, '[-\d.,]*'), cell, "
    r"regexp_replace(regexp_replace(replace(cell, '−', '-'), "
    r"'[\s\x{a0}]*[$€£¥][\s\x{a0}]*|[\s\x{a0}]+(%)$', '\1'), '^\((.*)\)$', '-\1'))",
    _number_macro("with_point", ".", ","),
    _number_macro("with_comma", ",", "."),
    r"CREATE MACRO is_iso(cell) AS regexp_matches(cell, '^\d{4}-\d\d?-\d\d?($|[T ])')",
    r"CREATE MACRO has_zone(cell) AS "
    r"regexp_matches(cell, ':\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$')",
    "CREATE MACRO iso(cell) AS try_cast(cell AS TIMESTAMPTZ)::TIMESTAMP",
    _date_macro("days_first", [*_by_year("%d/%m/", "%d-%m-", "%d.%m."), *_EITHER_WAY]),
    _date_macro("months_first", [*_by_year("%m/%d/", "%m-%d-"), *_EITHER_WAY]),
    "CREATE MACRO day_first(cell) AS if(is_iso(cell), iso(cell), days_first(cell))",
    "CREATE MACRO month_first(cell) AS if(is_iso(cell), iso(cell), months_first(cell))",
    "CREATE MACRO is_code(cell) AS cell LIKE '0_%' AND regexp_full_match(cell, '\\d+')",
]

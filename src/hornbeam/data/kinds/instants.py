"""Dates and times, with their calendar parts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from hornbeam.core.column_kind import ColumnContext, ColumnKind, are_distinct_texts
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import UTC_OFFSETS
from hornbeam.data.columns import Column, Labels, Times
from hornbeam.data.conversion import as_instants
from hornbeam.data.times import DAY, PER_SECOND, Calendar, finest_unit, instant_keys
from hornbeam.data.written import parse_dates
from hornbeam.jit import Array

CALENDAR_PARTS = ("month", "day of month", "day of year", "weekday", "time of day")
_NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "+00:00", "Z")


@dataclass(frozen=True)
class Instants(ColumnKind):
    """The key counts `unit` from 1970 in UTC. The `parts` are read in the time zone `zone`."""

    read_as, holds_floats = "dates", False
    unit: Literal["ns", "us"]
    zone: str | None
    parts: tuple[str, ...] = CALENDAR_PARTS

    @classmethod
    def from_values(cls, column: Column) -> Self | None:
        if isinstance(column, Times) and column.values.dtype.kind == "M":
            return cls(finest_unit(column.values), column.zone)
        return None

    @property
    def has_wide_range(self) -> bool:
        return self.unit == "us"

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        if "calendar" not in context.cache:
            context.cache["calendar"] = Calendar(self._comparable(column, context), self.zone)
        calendar: Calendar = context.cache["calendar"]
        return instant_keys(calendar.instants, self.unit) if part is None else calendar.part(part)

    def _comparable(self, column: Column, context: ColumnContext) -> Array:
        """Local times with a zone and times without one cannot be compared, so they are refused."""
        subject, has_offsets = context.subject, context.unit == UTC_OFFSETS
        if isinstance(column, Labels):
            column, has_offsets = parse_dates(column, subject)
        instants = as_instants(column, self.zone, subject)
        if not isinstance(column, Times):
            return instants
        had_offsets = context.schema.unit_by_column.get(context.number) == UTC_OFFSETS
        if column.zone is None and had_offsets and not np.isnat(instants).all():
            raise ValueError(
                f"{subject} had {UTC_OFFSETS} in fit, and now has no time zone, so its times could "
                "be local or UTC. Write each with its offset, as in 2024-12-31 18:30+09:00."
            )
        is_local = column.zone is not None and (has_offsets or column.zone not in _NAMES_OF_UTC)
        if self.zone is None and is_local and not np.isnat(instants).all():
            raise ValueError(
                f"{subject} had no time zone in fit, and now has one, so the model's times could "
                "be local or UTC. Remove the zone if they were local, or else convert it to UTC."
            )
        return instants

    def is_valid(self) -> bool:
        has_parts = are_distinct_texts(self.parts) and set(self.parts) <= set(CALENDAR_PARTS)
        return has_parts and self.unit in ("ns", "us") and type(self.zone) in (str, type(None))

    def threshold_text(self, key: int) -> str:
        instant = np.datetime_as_string(np.datetime64(key, self.unit), unit="auto")
        return f"{instant} UTC" if self.zone else str(instant)

    def check_in_matrix(self, thresholds: Array, subject: str, format: str) -> None:
        raise ValueError(
            f"{subject} holds dates, which {format} does not take. "
            "Export to ONNX or SQL, or turn the dates into numbers before fitting."
        )

    def _check_zone(self, subject: str, format: str) -> None:
        if self.zone not in (None, "UTC"):
            raise ValueError(
                f"{subject} is split on its calendar in the time zone {self.zone}, whose rules "
                f"{format} cannot hold. Fit on UTC, or on local times without a zone."
            )

    def onnx_input(self) -> tuple[type, str]:
        return np.int64, f"datetime64[{self.unit}] in UTC; the lowest int64 if missing"

    def to_onnx(self, graph: Any, given: str, part: str | None, subject: str) -> str:
        if part is None:
            return given
        self._check_zone(subject, "ONNX")
        parts = graph.once(("calendar", given), lambda: self._onnx_calendar(graph, given))
        return str(graph.nan_where_missing(given, parts[part]))

    def _onnx_calendar(self, graph: Any, given: str) -> dict[str, str]:
        # The calendar repeats every 400 years.
        month_starts = np.arange(400 * 12 + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
        apply = graph.apply
        ticks = apply("Where", apply("Equal", given, MISSING), 0, given)
        seconds = graph.floor_divide(ticks, PER_SECOND[self.unit])
        days = graph.floor_divide(seconds, DAY)
        next_day = apply("Add", apply("Mod", days, month_starts[-1]), 1)
        months, starts = graph.count_below(next_day, month_starts[1:]), graph.value(month_starts)
        month = apply("Mod", months, 12)
        whole = {
            "month": apply("Add", month, 1),
            "day of month": apply("Sub", next_day, apply("Gather", starts, months)),
            "day of year": apply(
                "Sub", next_day, apply("Gather", starts, apply("Sub", months, month))
            ),
            "weekday": apply("Mod", apply("Add", days, 3), 7),  # 1970 began on a Thursday.
        }
        hours = apply("Div", graph.as_double(apply("Mod", seconds, DAY)), 3600.0)
        return {part: graph.as_double(name) for part, name in whole.items()} | {
            "time of day": hours
        }

    def to_sql(self, dialect: Any, given: str, bits: str, part: str | None, subject: str) -> str:
        seconds, rest = dialect.seconds(given), dialect.to_nanoseconds.format(given)
        if part is None and self.unit == "ns":
            return f"{seconds} * 1000000000 + {rest}"
        if part is None:
            return f"{seconds} * 1000000 + {dialect.quotient.format(f'{rest} + 999', 1000)}"
        self._check_zone(subject, "SQL")
        if part == "time of day":
            return f"{dialect.to_double.format(f'({seconds} % {DAY} + {DAY}) % {DAY}')} / 3600"
        return str(dialect.to_double.format(dialect.calendar[part].format(seconds)))

    def export_input(self, column: Column, context: ColumnContext) -> tuple[Array, Array]:
        keys = instant_keys(as_instants(column, self.zone, context.subject), self.unit)
        return keys.view(f"M8[{self.unit}]"), keys == MISSING

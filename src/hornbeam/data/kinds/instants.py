"""Dates and times, with their calendar parts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext, ColumnKind, are_distinct_texts
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import UTC_OFFSETS
from hornbeam.data.columns import Column, Labels, Times
from hornbeam.data.conversion import as_instants
from hornbeam.data.times import PER_SECOND, Calendar, finest_unit, instant_keys
from hornbeam.data.written import parse_dates
from hornbeam.data.zones import offset_changes
from hornbeam.jit import Array

CALENDAR_PARTS = ("month", "day of month", "day of year", "weekday", "time of day")
_NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "+00:00", "Z")


@dataclass(frozen=True)
class Instants(ColumnKind):
    """The key counts `unit` from 1970 in UTC. The `parts` are read in the time zone `zone`."""

    read_as, holds_floats, exported_as = "dates", False, "date"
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
            "Export to C, Python, ONNX or SQL, or turn the dates into numbers before fitting."
        )

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        had_offsets = context.schema.unit_by_column.get(context.number) == UTC_OFFSETS
        rule: e.OffsetRule = "zero" if self.zone is None else "optional"
        rule = "required" if had_offsets or self.zone not in (None, "UTC") else rule
        given = context.number, PER_SECOND[self.unit], rule
        if part is None:
            return e.ticks(*given)
        if "seconds" not in context.cache:
            seconds = e.seconds(*given)
            context.cache["seconds"] = seconds, self._offset(seconds)
        return e.calendar(*context.cache["seconds"], part)  # type: ignore[call-arg]

    def _offset(self, seconds: e.Expression) -> e.Expression | int:
        if self.zone in (None, "UTC"):
            return 0
        ends, offsets = offset_changes(self.zone)
        return e.item(offsets, e.count_below(seconds, ends)) if len(ends) else int(offsets[0])

    def export_input(self, column: Column, context: ColumnContext) -> tuple[Array, Array]:
        keys = instant_keys(as_instants(column, self.zone, context.subject), self.unit)
        return keys.view(f"M8[{self.unit}]"), keys == MISSING

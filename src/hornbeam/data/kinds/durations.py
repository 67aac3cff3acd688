"""Durations and times of day, as seconds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext
from hornbeam.data.columns import Column, Labels, Times
from hornbeam.data.conversion import require_all_missing
from hornbeam.data.kinds.floats import Floats
from hornbeam.data.times import seconds_of
from hornbeam.data.written import parse_durations
from hornbeam.jit import Array


@dataclass(frozen=True)
class Durations(Floats):
    read_as, exported_as = "times", "duration"

    @classmethod
    def from_values(cls, column: Column) -> Self | None:
        return cls() if column[0].dtype.kind == "m" else None

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        if isinstance(column, Labels):
            column = parse_durations(column, context.subject)
        if isinstance(column, Times) and column.values.dtype.kind == "m":
            return seconds_of(column.values)
        return np.full(require_all_missing(column, context.subject, "durations"), np.nan)

    def threshold_text(self, key: int) -> str:
        return f"{super().threshold_text(key)} seconds"

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        return e.duration(context.number)

"""Whole numbers that float64 would round."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext, ColumnKind
from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.data.columns import Column, has_value
from hornbeam.data.conversion import as_numbers
from hornbeam.jit import Array

_EXACT_IN_FLOAT = 2**52
"""Up to here float64 holds every integer, and the midpoints between them too."""


def is_large(values: Array) -> Any:
    return (values > _EXACT_IN_FLOAT) | (values < -_EXACT_IN_FLOAT)


@dataclass(frozen=True)
class Integers(ColumnKind):
    """The key is the number less `origin`, which is 2⁶³ for those that only uint64 holds."""

    holds_floats, exported_as = False, "integer"
    origin: int = 0

    @classmethod
    def from_values(cls, column: Column) -> Self | None:
        values = column[0]
        if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not len(values):
            return None
        if not (is_large(values.max()) or is_large(values.min())):
            return None
        return cls(2**63 if values.max() >= 2**63 else 0)

    @property
    def has_wide_range(self) -> bool:
        return self.origin > 0

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        numbers = as_numbers(column, context.subject)
        values, absent = numbers.values, ~has_value(numbers)
        if values.dtype.kind == "f":
            # Rounded up, which keeps `key <= threshold` true to the value.
            shifted = np.ceil(np.where(absent, 0, values).astype(np.float64)) - self.origin
            keys = np.clip(shifted, -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
            keys[shifted >= 2.0**63] = HIGHEST
        elif self.origin:
            keys = (np.maximum(values, 0).astype(np.uint64) - np.uint64(self.origin)).view(np.int64)
        else:
            held = np.minimum(values, np.uint64(HIGHEST)) if values.dtype == np.uint64 else values
            keys = held.astype(np.int64)
        return np.where(absent, MISSING, np.maximum(keys, MISSING + 1))

    def is_valid(self) -> bool:
        return type(self.origin) is int and self.origin in (0, 2**63)

    def check_in_matrix(self, thresholds: Array, subject: str, format: str) -> None:
        if self.origin or np.any((np.abs(thresholds) >= 2**53) & (thresholds != HIGHEST)):
            raise ValueError(
                f"{subject} is split at integers beyond 2^53, which {format} would round. "
                "Export to ONNX or SQL, or subtract a constant before fitting."
            )

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        return e.integer(context.number, self.origin)

    def export_input(self, column: Column, context: ColumnContext) -> tuple[Array, Array]:
        keys = self.evaluate(column, None, context)
        values = keys.view(np.uint64) + np.uint64(self.origin) if self.origin else keys
        return values, keys == MISSING

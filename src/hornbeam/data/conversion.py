"""Read a column as numbers or as dates, in whatever form it came."""

from __future__ import annotations

import numpy as np

from hornbeam.data import written
from hornbeam.data.columns import Column, Labels, Numbers, Times, has_value
from hornbeam.data.files.units import UNKNOWN, Expected
from hornbeam.jit import Array


def as_numbers(
    column: Column, subject: str, remedy: str = written.CORRECT, trained: Expected = UNKNOWN
) -> Numbers:
    if isinstance(column, Labels):
        column = written.parse_numbers(column, subject, remedy, trained)
    if isinstance(column, Numbers):
        return column
    if isinstance(column, Times) and np.isnat(column.values).all():
        return Numbers(np.full(len(column.values), np.nan))
    raise ValueError(f"{subject} must hold numbers, but holds dates or durations. Convert it.")


def as_floats(column: Column, subject: str, trained: Expected = UNKNOWN) -> Array:
    """Numbers of any dtype, with NaN where missing."""
    values, missing = as_numbers(column, subject, trained=trained)
    if missing is None or not missing.any():
        return values
    return np.where(missing, np.nan, values.astype(np.float64))


def as_instants(column: Column, zone: str | None, subject: str) -> Array:
    if isinstance(column, Labels):
        column = written.parse_dates(column, subject)[0]
    if not (isinstance(column, Times) and column.values.dtype.kind == "M"):
        return np.full(require_all_missing(column, subject, "dates"), "NaT", "M8[s]")
    if column.zone is None and zone not in (None, "UTC") and not np.isnat(column.values).all():
        raise ValueError(
            f"{subject} had the time zone {zone} in fit, and now has none, so its times could be "
            "local or UTC. Give it a time zone."
        )
    return column.values


def require_all_missing(column: Column, subject: str, wanted: str) -> int:
    """Return the number of rows. A column without values has no type, so it suits every kind."""
    if (is_present := has_value(column)).any():
        raise ValueError(
            f"{subject} held {wanted} in fit, but has another kind of value at row "
            f"{int(np.argmax(is_present))}. Convert it to {wanted}."
        )
    return len(is_present)

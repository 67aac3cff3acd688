"""Errors about data, and their common wording."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hornbeam.jit import Array


class UnsupportedValueError(ValueError, TypeError):
    """A cell of a type that no tree can split. scikit-learn raises TypeError for these."""


class BadRowsError(ValueError):
    """An error about some rows, whose row numbers can be shifted once it is known where they are.

    Its arguments are the fault, how many rows have it, how many were seen, the first of them, the
    remedy, and the row at which those seen start, or None.
    """

    def start_from(self, start: int) -> None:
        """Only the first call counts, which is the innermost."""
        if self.args[-1] is None:
            self.args = *self.args[:-1], start

    def __str__(self) -> str:
        fault, count, n_rows, first, remedy, start = self.args
        seen = f"{n_rows:,} rows" if start is None else f"the {n_rows:,} rows from row {start} on"
        return (
            f"{fault} in {count:,} of {seen}, first at row {first + (start or 0)} "
            f"(counting from 0). {remedy}"
        )


def refuse_rows(bad: Array, subject: str, problem: str, remedy: str) -> None:
    count = int(np.count_nonzero(bad))
    if count:
        fault = f"{subject} {problem}"
        raise BadRowsError(fault, count, len(bad), int(np.argmax(bad)), remedy, None)


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """Within a part of a table, so that errors give rows their numbers in the whole."""
    try:
        yield
    except BadRowsError as error:
        error.start_from(start)
        raise


def listing(items: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"

"""Wording that errors about data share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.jit import Array


class UnsupportedValueError(ValueError, TypeError):
    """A cell of a type that no tree can split. scikit-learn raises TypeError for these."""


def refuse_rows(bad: Array, subject: str, problem: str, remedy: str) -> None:
    count = np.count_nonzero(bad)
    if count:
        raise ValueError(
            f"{subject} {problem} in {count:,} of {len(bad):,} rows, "
            f"first at row {int(np.argmax(bad))} (counting from 0). {remedy}"
        )


def listing(items: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"

"""Values that lie very far from the rest of their column, as typing errors do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, has_value, plain_values
from hornbeam.jit import Array

_FEWEST_VALUES, _TAIL, _FEWEST_IN_TAIL, _JUMP = 50, 0.01, 3, 1.75


class FarValues(NamedTuple):
    """Those on one side of a column."""

    rows: Array
    """The furthest first."""
    nearest: int
    """The row of the nearest ordinary value."""
    distance: float
    """Of the furthest from the median, in widths of the middle 90% of the values."""


def far_values(column: Column) -> list[FarValues]:
    """Values beyond a wide gap. A long tail has no such gap, so it is not listed."""
    rows = np.flatnonzero(has_value(column))
    if isinstance(column, Labels) or len(rows) < _FEWEST_VALUES:
        return []
    values = plain_values(column)[rows].astype(np.float64)
    order = np.argsort(values, kind="stable")
    rows, values = rows[order], values[order]
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95], method="nearest").tolist()
    if not 0 < high - low < np.inf:
        return []
    n_tail, found = max(int(_TAIL * len(rows)), _FEWEST_IN_TAIL), []
    for tail in np.arange(n_tail + 1), -1 - np.arange(n_tail + 1):
        distances = np.abs(values[tail] - median) / (high - low)
        is_before_gap = distances[:-1] > np.maximum(_JUMP * distances[1:], 1)
        if is_before_gap.any():
            n_far = np.flatnonzero(is_before_gap)[-1] + 1
            found.append(FarValues(rows[tail[:n_far]], int(rows[tail[n_far]]), distances[0]))
    return found

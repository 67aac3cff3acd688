"""Find numbers such as -999, which old systems write where a value is missing."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from hornbeam.data.columns import Column, Numbers, has_value
from hornbeam.jit import Array

_MARKER = re.compile(r"-?9{2,}|-[1-9]0{2,}")
_FEWEST_USES, _FEWEST_OTHER_VALUES = 5, 5


def find_markers(columns: Iterable[tuple[str, Column]]) -> dict[str, list[str]]:
    """For each likely marker, the names of the columns that have it."""
    names: dict[str, list[str]] = {}
    for name, column in columns:
        if isinstance(column, Numbers) and column.values.dtype != bool:
            values = column.values[has_value(column)]
            for end in (values.min(), values.max()) if len(values) else ():
                if _MARKER.fullmatch(marker := f"{end:.15g}") and _is_apart(end, values):
                    names.setdefault(marker, []).append(name)
    return names


def _is_apart(end: float, values: Array) -> bool:
    others = np.unique(values[values != end]).astype(np.float64)
    if len(others) < _FEWEST_OTHER_VALUES or np.count_nonzero(values == end) < _FEWEST_USES:
        return False
    return bool(end < 0 <= others[0] or np.abs(others - end).min() > np.ptp(others))

"""Numbers such as -999, which old systems write where a value is missing."""

from __future__ import annotations

import re

import numpy as np

from hornbeam.data.columns import Column, Numbers
from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request
from hornbeam.data.files.target import has_value
from hornbeam.data.table import Table
from hornbeam.jit import Array

_MARKER = re.compile(r"-?9{2,}|-[1-9]0{2,}")
_FEWEST_USES, _FEWEST_OTHER_VALUES = 5, 5


def likely_markers(table: Table, request: Request) -> list[dict[str, str]]:
    """A finding for each marker, which names the columns that have it."""
    names: dict[str, list[str]] = {}
    for at, name in enumerate(table.names or ()):
        for marker in _markers(table.column(at)):
            names.setdefault(marker, []).append(name)
    return [
        {
            "column": own[0],
            "kind": "marker",
            "sentence": f"{marker} stands apart from the other values of {listing(own, 3)}. "
            f"If it marks a gap, pass {request.option('missing', marker)}.",
        }
        for marker, own in names.items()
    ]


def _markers(column: Column) -> list[str]:
    if not isinstance(column, Numbers) or column.values.dtype == bool:
        return []
    values = column.values[has_value(column)]
    ends = (values.min(), values.max()) if len(values) else ()
    return [
        text for end in ends if _MARKER.fullmatch(text := f"{end:.15g}") and _is_apart(end, values)
    ]


def _is_apart(end: float, values: Array) -> bool:
    others = np.unique(values[values != end]).astype(np.float64)
    if len(others) < _FEWEST_OTHER_VALUES or np.count_nonzero(values == end) < _FEWEST_USES:
        return False
    return bool(end < 0 <= others[0] or np.abs(others - end).min() > np.ptp(others))

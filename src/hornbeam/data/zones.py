"""A time zone's rules as a table, for exports, which may have no database of zones."""

from __future__ import annotations

from functools import cache

import numpy as np

from hornbeam.data.times import DAY, QUARTER_HOUR, Calendar
from hornbeam.jit import Array

_FIRST_DAY, _LAST_DAY = np.array(["1840-01-01", "2300-01-01"], "M8[D]").view(np.int64)


@cache
def offset_changes(zone: str) -> tuple[Array, Array]:
    """The last second of each period but the last, and each period's offset from UTC."""

    def offsets_at(seconds: Array) -> Array:
        return np.asarray(Calendar(seconds.view("M8[s]"), zone).seconds - seconds)

    days = np.arange(_FIRST_DAY, _LAST_DAY + 1) * DAY
    changing = days[:-1][np.diff(offsets_at(days)) != 0]
    moments = np.append(days[0], changing[:, None] + np.arange(0, DAY + 1, QUARTER_HOUR))
    offsets = offsets_at(moments)
    changes = np.flatnonzero(np.diff(offsets)) + 1
    return moments[changes] - 1, offsets[np.append(0, changes)]

"""Look up a sorted list of rows among the sorted rows that a sparse column stores."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Codes
from hornbeam.jit import UInt32s, kernel, stack

_TOGETHER = 16


@kernel
def first_at_least(values: UInt32s, start: int, wanted: int) -> int:
    """The first position from `start` whose value is at least `wanted`, by galloping search."""
    step = 1
    while start + step <= len(values) and values[start + step - 1] < wanted:
        start += step
        step *= 2
    while step > 1:
        step >>= 1
        if start + step <= len(values) and values[start + step - 1] < wanted:
            start += step
    return start


@kernel
def _match(few: UInt32s, many: UInt32s, in_few: UInt32s, in_many: UInt32s) -> int:
    """Write the positions of the values that both have; return how many.

    Several binary searches take each step together, so that none waits on a branch or a load.
    """
    places, low, count = stack(np.int64, _TOGETHER), 0, 0
    for start in range(0, len(few), _TOGETHER):
        wanted = few[start : min(start + _TOGETHER, len(few))]
        high = first_at_least(many, low, wanted[len(wanted) - 1])
        size = min(high + 1, len(many)) - low
        if size == 0:
            break
        for at in range(len(wanted)):
            places[at] = low
        while size > 1:
            half = size >> 1
            for at in range(len(wanted)):
                places[at] += half * (many[places[at] + half] <= wanted[at])
            size -= half
        for at in range(len(wanted)):
            in_few[count], in_many[count] = start + at, places[at]
            count += many[places[at]] == wanted[at]
        low = high
    return count


@kernel
def match_rows(
    codes: Codes, feature: int, rows: UInt32s, positions: UInt32s, found: UInt32s
) -> int:
    """Write the position and the code of each row that the column stores; return how many."""
    column = codes.columns[feature]
    stored = codes.sparse_rows[column.start : column.stop]
    stored_codes = codes.sparse_codes[column.start :]
    if len(stored) < len(rows):
        count = _match(stored, rows, found, positions)
    else:
        count = _match(rows, stored, positions, found)
    for match in range(count):
        found[match] = stored_codes[found[match]]
    return count


@kernel
def read_sparse(codes: Codes, feature: int, rows: UInt32s, spare: UInt32s, found: UInt32s) -> None:
    """Write every row's code."""
    stop, absent_code = len(rows), codes.columns[feature].absent_code
    # From the back, so that the matches spread out in place.
    for match in range(match_rows(codes, feature, rows, spare, found) - 1, -2, -1):
        place, code = (spare[match], found[match]) if match >= 0 else (-1, 0)
        for position in range(place + 1, stop):
            found[position] = absent_code
        if match >= 0:
            found[place], stop = code, place

"""Find ascending rows among a sparse column's, which ascend too."""

from __future__ import annotations

from hornbeam.core.dataset import Codes
from hornbeam.jit import UInt32s, kernel


@kernel
def first_at_least(values: UInt32s, start: int, wanted: int) -> int:
    """Where ascending `values` reach `wanted`, in time logarithmic in the distance from `start`."""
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
def match_rows(
    codes: Codes, feature: int, rows: UInt32s, positions: UInt32s, found: UInt32s
) -> int:
    """Write the position and the code of each row that the column stores; return how many."""
    column = codes.columns[feature]
    stored = codes.sparse_rows[column.start : column.stop]
    entry = position = count = 0
    while position < len(rows):
        entry = first_at_least(stored, entry, rows[position])
        if entry == len(stored):
            break
        position = first_at_least(rows, position, stored[entry])
        if position < len(rows) and rows[position] == stored[entry]:
            positions[count], found[count] = position, codes.sparse_codes[column.start + entry]
            position += 1
            count += 1
    return count


@kernel
def read_sparse(codes: Codes, feature: int, rows: UInt32s, spare: UInt32s, found: UInt32s) -> None:
    """Write every row's code."""
    stop = len(rows)
    # From the back, so that the matches spread out in place.
    for match in range(match_rows(codes, feature, rows, spare, found) - 1, -2, -1):
        place, code = (spare[match], found[match]) if match >= 0 else (-1, 0)
        for position in range(place + 1, stop):
            found[position] = codes.columns[feature].absent_code
        if match >= 0:
            found[place], stop = code, place

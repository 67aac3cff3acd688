"""The rules that work out a learned feature, for one row or for many."""

from __future__ import annotations

from hornbeam.jit import Int64s, inline
from hornbeam.jit.simd import where


@inline
def narrowed(listed: Int64s, cell: int, place: int, half: int) -> int:
    """One step of a binary search for the last of the `listed` cells that is at most `cell`."""
    return place + half * (listed[place + half] <= cell)


@inline
def entry_of(listed: Int64s, cell: int, place: int) -> int:
    """Where the search ended, or the last entry if the cell is not listed."""
    return where(listed[place] == cell, place, len(listed))


@inline
def term_of(value: float, low: float, high: float, centre: float, weight: float) -> float:
    """A gap is NaN."""
    value = value if value == value else centre
    value = low if value < low else value
    return ((high if value > high else value) - centre) * weight

"""The formulas of the compiled learned features, for one row or for many."""

from __future__ import annotations

from hornbeam.core.learned import Terms
from hornbeam.jit import Float32s, Int64s, Struct, inline
from hornbeam.jit.simd import where


class Cells(Struct):
    """The lookups on one categorical column, or on one pair of them."""

    first: int
    second: int
    """The place of a pair's second column, or -1."""
    n_second_codes: int
    cells: Int64s
    """Empty if every cell has its row of values."""
    places: Int64s
    values: Float32s
    """Cells × lookups."""


class Recipe(Struct):
    """How to compute some learned features. A *place* is a position in the list of values."""

    lookups: tuple[Cells, ...]
    terms: Terms
    term_ends: Int64s
    linear_places: Int64s


@inline
def cell_of(lookups: Cells, first_key: int, second_key: int) -> int:
    cell = max(first_key, -1) + 1
    return cell * lookups.n_second_codes + max(second_key, -1) + 1 if lookups.second >= 0 else cell


@inline
def narrowed(listed: Int64s, cell: int, place: int, half: int) -> int:
    """One step of a binary search for the last of the `listed` cells that is at most `cell`."""
    return place + half * (listed[place + half] <= cell)


@inline
def entry_of(listed: Int64s, cell: int, place: int) -> int:
    """Where the search ended, or the last entry if the cell is not listed. See `Cells.cells`."""
    return where(listed[place] == cell, place, len(listed)) if len(listed) else cell


@inline
def term_of(value: float, low: float, high: float, centre: float, weight: float) -> float:
    """A missing value is NaN, and adds 0."""
    value = value if value == value else centre
    value = low if value < low else value
    return ((high if value > high else value) - centre) * weight

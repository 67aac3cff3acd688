"""The rules of the compiled learned features, for one row or for many."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.learned import Terms
from hornbeam.jit import Array, Float32s, Int64s, Struct, inline, record
from hornbeam.jit.simd import magnitude, where

RATIO, PRODUCT, SUM, SUM_OF_DATES = range(4)
SMALLEST_OPERAND, LARGEST_OPERAND = 1e-100, 1e100
"""Within these, no result overflows or underflows, which would be an error in PostgreSQL."""
FORMULA = record(
    operation=np.int64,
    first=np.int64,
    second=np.int64,
    first_divisor=np.float64,
    second_divisor=np.float64,
    place=np.int64,
)
AXIS = record(place=np.int64, n_codes=np.int64, first_edge=np.int64, n_edges=np.int64)
"""One column of a lookup. It has no edges if it holds categories."""


class Cells(Struct):
    """The lookups on one column, or on one combination of columns."""

    axes: Annotated[Array, AXIS]
    edges: Int64s
    cells: Int64s
    """Empty if every cell has its row of values."""
    places: Int64s
    values: Float32s
    """Cells × lookups."""


class Recipe(Struct):
    """How to compute some learned features. A *place* is a position in the list of values."""

    lookups: tuple[Cells, ...]
    formulas: Annotated[Array, FORMULA]
    terms: Terms
    term_ends: Int64s
    linear_places: Int64s


@inline
def code_of_category(key: int) -> int:
    return max(key, -1) + 1


@inline
def code_of_number(edges: Int64s, key: int) -> int:
    """0 if it is missing, and otherwise 1 more than the number of edges below it."""
    found, size = 0, len(edges)
    while size > 1:
        found += (size >> 1) * (edges[found + (size >> 1)] < key)
        size -= size >> 1
    return where(key == MISSING, 0, 1 + found + (edges[found] < key))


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


@inline
def number_of_date(key: int) -> float:
    return where(key == MISSING, np.nan, np.float64(key))


@inline
def _operand(value: float) -> float:
    value = where(magnitude(value) < SMALLEST_OPERAND, 0.0, value)
    return where(magnitude(value) > LARGEST_OPERAND, np.nan, value)


@inline
def result_of(operation: int, first: float, second: float, divisors: Any) -> float:
    """NaN stands for a missing value."""
    first, second = _operand(first), _operand(second)
    if operation == RATIO:
        return where(second == 0, np.nan, first / second)
    return first * second if operation == PRODUCT else first / divisors[0] + second / divisors[1]

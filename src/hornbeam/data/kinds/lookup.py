"""A number for each category of a column, or for each combination of a few columns' values.

A *code* is 0 for a missing value or an unseen category. Otherwise it is 1 more than a category's
position, or than the number of a column's *edges* that are below a number. A *cell* is a code of
each column. `data.statistics` fits lookups, and `data.learned_values` computes them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.keys import MISSING, keys_of_floats
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.jit import Array

MAX_COLUMNS, MAX_EDGES, MAX_CELL = 3, 255, 2**53


class Grid(NamedTuple):
    """The cells of some columns."""

    columns: tuple[int, ...]
    edges: tuple[tuple[float, ...], ...] = ()
    """For each column, none if it holds categories. It is empty if all of them do."""

    @property
    def axes(self) -> list[tuple[int, tuple[float, ...]]]:
        return list(zip(self.columns, self.edges or [()] * len(self.columns), strict=True))

    def code_counts(self, schema: Schema) -> list[int]:
        counts = schema.category_counts
        return [len(edges) + 2 if edges else int(counts[at]) + 1 for at, edges in self.axes]

    def cells_of(self, schema: Schema, keys: Sequence[Array]) -> Array:
        """The number of each row's cell, given each column's keys."""
        cells: Any = 0
        for (_, edges), count, given in zip(self.axes, self.code_counts(schema), keys, strict=True):
            if edges:
                codes = np.searchsorted(np.append(MISSING, keys_of_floats(np.array(edges))), given)
            else:
                codes = np.maximum(given, -1) + 1
            cells = cells * count + codes
        return np.asarray(cells)


@dataclass(frozen=True, eq=False)
class Lookup(LearnedFeature):
    is_compiled, may_be_missing = True, False
    what: str
    """How a rule names it, such as "count"."""
    columns: tuple[int, ...]
    cells: Array
    """Ascending; see `Grid.cells_of`. Lookups on the same grid share them."""
    values: Array
    """One for each cell, and a last for every cell that is not listed."""
    edges: tuple[tuple[float, ...], ...] = ()

    @property
    def grid(self) -> Grid:
        return Grid(self.columns, self.edges)

    @property
    def is_of_one_category(self) -> bool:
        return len(self.columns) == 1 and not self.edges

    @property
    def is_generated(self) -> bool:
        """Whether only the search for generated columns makes one like it."""
        return bool(self.edges) or len(self.columns) > 2

    def by_code(self, schema: Schema) -> Array:
        """For a lookup on one column, the value of each of its codes."""
        table = np.full(self.grid.code_counts(schema)[0], self.values[-1])
        table[self.cells] = self.values[:-1]
        return table

    @property
    def credit_group(self) -> Hashable:
        return self.columns

    @property
    def description(self) -> str:
        if self.is_generated:
            return "a generated column"
        return "a pair of categories" if len(self.columns) > 1 else "a statistic of categories"

    def name(self, name_of: Callable[[int], str]) -> str:
        return f"{self.what} of {' × '.join(map(name_of, self.columns))}"

    def is_valid(self, schema: Schema, number: int) -> bool:
        def is_readable(column: int, edges: tuple[float, ...]) -> bool:
            if edges == ():
                return type(schema.kinds.get(column)) is Categories
            are_floats = type(edges) is tuple and set(map(type, edges)) == {float}
            are_in_order = bool(np.all(np.diff([-math.inf, *edges, math.inf]) > 0))
            is_number = bool(schema.holds_floats[column])
            return are_floats and are_in_order and is_number and len(edges) <= MAX_EDGES

        cells = self.cells
        return (
            type(self.what) is str
            and len(self.columns) <= MAX_COLUMNS
            and super().is_valid(schema, number)
            and all(is_readable(*axis) for axis in self.grid.axes)
            and len(self.values) - 1 == len(cells) > 0
            and bool(np.all(cells[1:] > cells[:-1]) and np.isfinite(self.values).all())
            and cells[0] >= 0
            and int(cells[-1]) < math.prod(self.grid.code_counts(schema)) < MAX_CELL
        )

    @property
    def identity(self) -> Hashable:
        return self.grid, hash(self.cells.tobytes()), self.values.tobytes()

    @classmethod
    def share_arrays(cls, features: Sequence[Self]) -> Sequence[Self]:
        """Lookups on the same grid list the same cells, though fitted to different rows."""
        shared: dict[Grid, Array] = {}
        for lookup in features:
            if not np.array_equal(shared.setdefault(lookup.grid, lookup.cells), lookup.cells):
                shared[lookup.grid] = np.union1d(shared[lookup.grid], lookup.cells)
        return [lookup._on_cells(shared[lookup.grid]) for lookup in features]

    def _on_cells(self, cells: Array) -> Self:
        values = self.values
        if len(cells) > len(self.cells):
            values = np.full(len(cells) + 1, self.values[-1])
            values[np.searchsorted(cells, self.cells)] = self.values[:-1]
        return replace(self, cells=cells, values=values)

    def expression(self, features: Any) -> e.Expression:
        def code(column: int, edges: tuple[float, ...]) -> e.Expression:
            given: e.Expression = features[column]
            if not edges:
                return given + 1
            return e.where(e.is_missing(given), 0, e.count_below(given, np.array(edges)) + 1)

        def find_cell() -> e.Expression:
            axes, counts = self.grid.axes, self.grid.code_counts(features.schema)
            cell = code(*axes[0])
            for axis, count in zip(axes[1:], counts[1:], strict=True):
                cell = cell * count + code(*axis)
            return e.find(cell, self.cells)

        if self.is_of_one_category:
            return e.item(self.by_code(features.schema), code(self.columns[0], ()))
        return e.item(self.values, features.once(self.grid, find_cell))

"""A number for each category of a column, or for each pair of categories of two columns.

A *code* is 0 for a missing or unseen category, and otherwise its position plus 1. A *cell* is one
code, or a pair of them. `data.statistics` fits lookups, and `data.learned_values` computes them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hornbeam.core.learned import LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.jit import Array


def cell_numbers(codes: list[Array], category_counts: Any) -> Array:
    return codes[0] if len(codes) == 1 else codes[0] * (category_counts[1] + 1) + codes[1]


@dataclass(frozen=True, eq=False)
class Lookup(LearnedFeature):
    is_compiled, may_be_missing = True, False
    what: str
    """How a rule names it, such as "count"."""
    columns: tuple[int, ...]
    cells: Array
    """Ascending; see `cell_numbers`. Lookups on the same columns share them."""
    values: Array
    """One for each cell, and a last for every cell that is not listed."""

    def by_code(self, schema: Schema) -> Array:
        """For a lookup on one column, the value of each of its codes."""
        table = np.full(schema.category_counts[self.columns[0]] + 1, self.values[-1])
        table[self.cells] = self.values[:-1]
        return table

    @property
    def credit_group(self) -> Hashable:
        return self.columns

    @property
    def description(self) -> str:
        return "a pair of categories" if len(self.columns) > 1 else "a statistic of categories"

    def name(self, name_of: Callable[[int], str]) -> str:
        return f"{self.what} of {' × '.join(map(name_of, self.columns))}"

    def is_valid(self, schema: Schema, number: int) -> bool:
        cells = self.cells
        return (
            type(self.what) is str
            and len(self.columns) in (1, 2)
            and super().is_valid(schema, number)
            and all(type(schema.kinds.get(column)) is Categories for column in self.columns)
            and len(self.values) - 1 == len(cells) > 0
            and bool(np.all(cells[1:] > cells[:-1]) and np.isfinite(self.values).all())
            and 0 <= cells[0] <= cells[-1] < np.prod(schema.category_counts[self.inputs] + 1)
        )

    @property
    def identity(self) -> Hashable:
        return self.columns, hash(self.cells.tobytes()), self.values.tobytes()

    @classmethod
    def share_arrays(cls, features: Sequence[Self]) -> Sequence[Self]:
        """Lookups on the same columns list the same cells, though fitted to different rows."""
        shared: dict[tuple[int, ...], Array] = {}
        for lookup in features:
            if not np.array_equal(shared.setdefault(lookup.columns, lookup.cells), lookup.cells):
                shared[lookup.columns] = np.union1d(shared[lookup.columns], lookup.cells)
        return [lookup._on_cells(shared[lookup.columns]) for lookup in features]

    def _on_cells(self, cells: Array) -> Self:
        values = self.values
        if len(cells) > len(self.cells):
            values = np.full(len(cells) + 1, self.values[-1])
            values[np.searchsorted(cells, self.cells)] = self.values[:-1]
        return replace(self, cells=cells, values=values)

    def to_onnx(self, matrix: Any) -> str:
        graph = matrix.graph

        def find_cells() -> Any:
            numbers = matrix.input(self.columns[0])
            for column in self.columns[1:]:
                scaled = graph.apply("Mul", numbers, matrix.schema.category_counts[column] + 1)
                numbers = graph.apply("Add", scaled, matrix.input(column))
            return graph.encode(numbers, self.cells.tolist(), first=0, default=len(self.cells))

        places = graph.once(("cells", self.columns), find_cells)
        return str(graph.as_double(graph.apply("Gather", self.values, places)))

    @property
    def sql_cell_name(self) -> str:
        """Of the column in which a query keeps `sql_cell`, for all the lookups on one pair."""
        return "cell{}_{}".format(*self.columns)

    def sql_cell(self, dialect: Any, schema: Schema) -> str:
        """For a lookup on a pair, the row's place in `values`."""
        first, second = self.columns
        n_codes = schema.category_counts[second] + 1
        number = f"CAST(f{first} + 1 AS BIGINT) * {n_codes} + f{second} + 1"
        return f"COALESCE({dialect.position(self.cells.tolist(), number)}, {len(self.cells)})"

    def to_sql(self, dialect: Any, schema: Schema) -> str:
        if len(self.columns) > 1:
            return str(dialect.item(self.values, self.sql_cell_name))
        return str(dialect.item(self.by_code(schema), f"f{self.columns[0]} + 1"))

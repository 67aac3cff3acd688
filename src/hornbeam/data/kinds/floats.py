"""Plain numbers: the kind of every column that a schema does not list."""

from __future__ import annotations

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext, ColumnKind
from hornbeam.data.columns import Column
from hornbeam.data.conversion import as_floats
from hornbeam.data.files.units import Expected
from hornbeam.jit import Array


class Floats(ColumnKind):
    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        return as_floats(column, context.subject, Expected.of(context.schema, context.number))

    def check_in_matrix(self, thresholds: Array, subject: str, format: str) -> None:
        """Every format takes floats."""

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        found = given = e.number(context.number)
        for marker in context.schema.markers.get(context.number, ()):
            found = e.where(given.equals(marker), np.nan, found)
        return found

    def export_input(self, column: Column, context: ColumnContext) -> tuple[Array, Array]:
        try:
            return super().export_input(column, context)
        except ValueError:  # Prediction refuses it too, unless no tree uses the column.
            return np.full(len(column[0]), np.nan), np.ones(len(column[0]), bool)


FLOATS = Floats()

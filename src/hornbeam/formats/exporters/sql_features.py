"""Features as SQL expressions. Feature i is named `fi`.

Learned features are not rounded to float32, because their thresholds allow for that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from hornbeam.core.learned import LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.formats.exporters.sql_dialect import Columns, Dialect


def feature_steps(
    dialect: Dialect,
    schema: Schema,
    used: list[int],
    column_sql: Callable[[int], str],
    offsets: Columns,
) -> Iterator[tuple[str, Columns]]:
    """Named steps, each of which reads the one before.

    The last has the `used` features, and the `offsets`, which are columns of the table, as numbers.
    """
    learned = schema.learned_among(used)
    # Lookups have an earlier step, since linear columns and formulas read them.
    lookups = {at: one for at, one in learned.items() if isinstance(one, Lookup)}
    others = {at: one for at, one in learned.items() if at not in lookups}
    plain = {*used, *(at for one in others.values() for at in one.inputs.tolist())} - learned.keys()
    read = sorted(plain | {at for lookup in lookups.values() for at in lookup.columns})
    given = {at: column_sql(int(schema.feature_columns[at])) for at in read}

    def from_column(feature: int) -> str:
        column, part = schema.column_and_part(feature)
        kind, subject = schema.kinds.get(column, FLOATS), schema.describe(column)
        return kind.to_sql(dialect, given[feature], f"bits{feature}", part, subject)

    def kept(features: Iterable[int]) -> Columns:
        return {name: name for name in (*(f"f{at}" for at in sorted(features)), *offsets)}

    def computed(features: Mapping[int, LearnedFeature]) -> Columns:
        return {f"f{at}": one.to_sql(dialect, schema) for at, one in features.items()}

    if (columns := [*given.items(), *offsets.items()]) and dialect.to_bits:
        yield "bits", {f"bits{key}": dialect.to_bits.format(sql) for key, sql in columns}
    numbers = {name: dialect.number(sql, f"bits{name}") for name, sql in offsets.items()}
    yield "features", {f"f{at}": from_column(at) for at in read} | numbers
    by_grid = {one.grid: one for one in lookups.values() if not one.is_of_one_category}
    names = {grid: f"cell{number}" for number, grid in enumerate(by_grid)}
    if by_grid:
        cells = {names[grid]: one.sql_cell(dialect, schema) for grid, one in by_grid.items()}
        yield "cells", kept(read) | cells
    if lookups:
        items = {
            f"f{at}": dialect.item(one.values, names[one.grid])
            if one.grid in names
            else one.to_sql(dialect, schema)
            for at, one in lookups.items()
        }
        yield "lookups", kept(plain) | items
    if others:
        yield "linear", kept(used) | computed(others)

"""Find the columns seen in fit in another table."""

from __future__ import annotations

import re
from collections import Counter
from difflib import get_close_matches

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.data.columns import as_labels
from hornbeam.data.errors import listing
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.table import Table
from hornbeam.jit import Array

_NUMBER = re.compile(r"-?([0-9.]+(e-[0-9]+)?|inf)|true|false")
"""A number, as the text of a category."""


def match_columns(table: Table, schema: Schema, expecting: str = "the model") -> Array:
    """Each column's position in the table: by name if both have names, otherwise by position."""
    if schema.names is None or table.names is None:
        if table.n_columns != schema.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but {expecting} is expecting "
                f"{schema.n_columns} features as input."
            )
        if table.matrix is not None and table.names is None:
            _refuse_codes(table, schema)
        return schema.feature_columns[: schema.n_columns]  # Made once: there may be millions.
    names = tuple(map(str, table.names))
    if names == schema.names:
        return np.arange(schema.n_columns)
    positions = {name: position for position, name in enumerate(names)}
    for position, name in enumerate(names):
        if schema.underscores_are_spaces and name not in schema.positions:
            positions.setdefault(name.replace(" ", "_"), position)
    absent = [name for name in schema.names if name not in positions]
    if absent:
        raise ValueError(
            f"X lacks {len(absent)} of the {schema.n_columns} columns seen in fit: "
            f"{listing(absent)}.{_suggestion(absent[0], set(names) - set(schema.names))}"
        )
    counts = Counter(names)
    repeated = [name for name in schema.names if counts[name] > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {listing(repeated)}. Keep one.")
    return np.array([positions[name] for name in schema.names])


def _refuse_codes(table: Table, schema: Schema) -> None:
    """Other libraries take an array of the categories' codes. Here all would count as unseen."""
    for column, kind in schema.kinds.items():
        # Categories are sorted, and words follow numbers.
        if not (isinstance(kind, Categories) and kind.categories) or _NUMBER.fullmatch(
            kind.categories[-1]
        ):
            continue
        given = as_labels(table.column(column)).categories
        if given and kind.positions.keys().isdisjoint(given):
            raise ValueError(
                f"{schema.describe(column)} held text in fit, such as {kind.categories[-1]!r}, "
                "but X is an array of numbers. Pass the categories themselves, not their codes."
            )


def _suggestion(absent: str, spare: set[str]) -> str:
    folded = {name.strip().casefold(): name for name in sorted(spare)[:10_000]}
    alike = get_close_matches(absent.strip().casefold(), folded, n=1)
    return f" Rename {folded[alike[0]]!r} if it is that column." if alike else ""

"""The user's own markers of missing values, such as -999."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core.text import tidy
from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.files.cells import as_labels
from hornbeam.data.files.spellings import NEITHER, parse_number
from hornbeam.data.table import Table


def recorded_markers(estimator: Any) -> list[str]:
    """Those that the command line was given in training."""
    markers = getattr(estimator, "origin_", {}).get("missing")
    return list(map(str, markers)) if isinstance(markers, list) else []


def spell_markers(markers: Iterable[str]) -> set[str]:
    return {tidy(marker).lower() for marker in markers}


def marker_numbers(markers: Collection[str], mark: int = 0) -> list[float]:
    """Those that are numbers. `mark` is 1 to prefer a decimal comma."""
    readings: list[Any] = [pair for pair in map(parse_number, markers) if pair != NEITHER]
    return sorted(pair[1 - mark] if pair[mark] is None else pair[mark] for pair in readings)


def without_markers(column: Column, markers: set[str], mark: int = 0) -> Column:
    """The marker -200 also stands for -200.0."""
    if isinstance(column, Times):
        return column
    if isinstance(column, Labels):
        levels = ["" if tidy(text).lower() in markers else text for text in column.categories]
        return as_labels(column.codes, [*levels, ""])
    is_marked = np.isin(column.values, marker_numbers(markers, mark))
    if not is_marked.any():
        return column
    return Numbers(
        column.values, is_marked if column.missing is None else is_marked | column.missing
    )


def table_without_markers(table: Table, markers: Iterable[str]) -> Table:
    """For a table in memory. One that is read from files has lost its markers already."""
    if table.read_pieces is not None or table.is_sparse:
        return table
    spelled = spell_markers(markers)
    return replace(
        table,
        reader=lambda at, subject: without_markers(table.column(at), spelled),
        matrix=None,
        plain_columns=(),
        text_reader=None,
        _columns={},
    )

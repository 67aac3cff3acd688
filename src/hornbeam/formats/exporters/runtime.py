"""The inputs and answers of the program that runs an export, for `hornbeam export --verify`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.column_kind import ColumnContext, ColumnKind
from hornbeam.core.schema import UTC_OFFSETS, Schema
from hornbeam.data.columns import as_labels
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.formats.exporters.names import input_names
from hornbeam.jit import Array


class Input(NamedTuple):
    kind: ColumnKind
    values: Array
    """Text, integers, instants or floats."""
    is_missing: Array
    has_offsets: bool = False
    """Whether its instants were written with offsets from UTC in training."""


class Answers(NamedTuple):
    runtime: str
    numbers: Array
    """For each row, the predictions or the probabilities."""
    labels: Sequence[Array] = ()
    """For each target, if the format gives labels."""
    tolerance: float = 1e-9
    """As a fraction of the largest answer. Sums differ by their order."""
    caveat: str = ""
    """What may explain a mismatch."""
    regions: Array | None = None
    """For each row, the bounds of its interval, or 1 for each class that is in its set."""


def load_runtime(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ValueError(
            f"--verify runs this format in {package}: pip install {package}"
        ) from error


def read_inputs(schema: Schema, table: Table) -> dict[str, Input]:
    positions, inputs = match_columns(table, schema).tolist(), {}
    for at, name in enumerate(input_names(schema)):
        kind, column = schema.kinds.get(at, FLOATS), table.whole_column(positions[at])
        column = as_labels(column) if kind.read_as == "text" else column
        has_offsets = schema.unit_by_column.get(at) == UTC_OFFSETS
        inputs[name] = Input(
            kind, *kind.export_input(column, ColumnContext(schema, at)), has_offsets
        )
    return inputs


def offset_input(values: Array) -> Input:
    return Input(FLOATS, values.astype(np.float64), np.zeros(len(values), bool))


def as_cells(given: Input) -> list[Any]:
    """As a program takes them: floats, text or None. Instants and large integers are text."""
    values, zone = given.values, getattr(given.kind, "zone", None)
    if values.dtype.kind == "M":
        values = np.datetime_as_string(
            values, timezone="UTC" if zone or given.has_offsets else "naive"
        )
    cells = values.astype(str).tolist() if values.dtype.kind in "iu" else values.tolist()
    return [None if absent else cell for cell, absent in zip(cells, given.is_missing, strict=True)]


def as_matrix(inputs: dict[str, Input]) -> Array:
    """Rows × columns of floats, where a category is its position."""
    return np.column_stack([_as_floats(given) for given in inputs.values()])


def _as_floats(given: Input) -> Array:
    values = given.values
    if values.dtype.kind == "O":
        positions = given.kind.positions if isinstance(given.kind, Categories) else {}
        values = np.array([positions.get(text, np.nan) for text in values.tolist()])
    return np.where(given.is_missing, np.nan, values.astype(np.float64))

"""What goes into the program that an export was written for, and what comes out, to verify it."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Categories, Durations, Instants, Integers, Kind, Schema
from hornbeam.data import conversion
from hornbeam.data.columns import Column, as_labels
from hornbeam.data.files.units import Expected
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.data.times import instant_keys
from hornbeam.formats.exporters.names import input_names
from hornbeam.jit import Array


class Input(NamedTuple):
    kind: Kind | None
    values: Array
    """Text, integers, instants or floats."""
    is_missing: Array


class Answers(NamedTuple):
    runtime: str
    numbers: Array
    """For each row, the amounts or the probabilities."""
    labels: Sequence[Array] = ()
    """For each target, if the format gives labels."""
    tolerance: float = 1e-9
    """As a share of the largest answer. Sums differ by their order."""
    caveat: str = ""
    """What may explain a mismatch."""


def load_runtime(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ValueError(
            f"--verify runs this format in {package}: pip install {package}"
        ) from error


def read_inputs(schema: Schema, table: Table) -> dict[str, Input]:
    positions = match_columns(table, schema).tolist()
    return {
        name: _read(table.column(positions[at]), schema, at)
        for at, name in enumerate(input_names(schema))
    }


def _read(column: Column, schema: Schema, at: int) -> Input:
    kind, subject = schema.kinds.get(at), schema.describe(at)
    match kind:
        case Categories():
            codes, levels = as_labels(column)
            return Input(kind, np.array([*levels, ""], object)[codes], codes < 0)
        case Instants():
            instants = conversion.as_instants(column, kind.zone, subject)
            keys = instant_keys(instants, kind.unit)
            return Input(kind, keys.view(f"M8[{kind.unit}]"), keys == MISSING)
        case Integers():
            keys = conversion.integer_keys(column, kind, subject)
            values = keys.view(np.uint64) + np.uint64(kind.origin) if kind.origin else keys
            return Input(kind, values, keys == MISSING)
        case Durations():
            numbers = conversion.as_seconds(column, subject)
        case _:
            numbers = np.full(len(column[0]), np.nan)
            with suppress(ValueError):  # Prediction refuses it, unless no tree uses the column.
                numbers = conversion.as_floats(column, subject, Expected.of(schema, at))
    numbers = numbers.astype(np.float64)
    return Input(kind, numbers, np.isnan(numbers))


def as_matrix(inputs: dict[str, Input]) -> Array:
    """Rows × columns of floats, where a category is its level's position."""
    return np.column_stack([_as_floats(own) for own in inputs.values()])


def _as_floats(given: Input) -> Array:
    values = given.values
    if isinstance(given.kind, Categories):
        values = np.array([given.kind.positions.get(level, np.nan) for level in values.tolist()])
    return np.where(given.is_missing, np.nan, values.astype(np.float64))

"""The weekday, time of day and day of month of a date, which a grid of dates cannot show."""

from __future__ import annotations

import numpy as np

from hornbeam.core.keys import MISSING, floats_of_keys
from hornbeam.core.model import LEAF
from hornbeam.core.schema import Schema
from hornbeam.diagnostics.inputs import Inputs
from hornbeam.jit import Array

CYCLES = ("weekday", "time of day", "day of month")
TREND = "trend"
_FEW_DATES = 32
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _cycles(schema: Schema, column: int) -> tuple[dict[str, int], list[int]]:
    """The feature of each of the column's cycles, and the column's other features."""
    derived = enumerate(schema.derived, schema.n_columns)
    parts = {part: feature for feature, (origin, part) in derived if origin == column}
    cycles = {part: parts.pop(part) for part in CYCLES if part in parts}
    return cycles, [column, *parts.values()]


def features_for(schema: Schema, column: int, part: str | None) -> tuple[int, list[int]]:
    """The feature to show, and those of the column that stay as they are in each row."""
    if part is None:
        return column, []
    cycles, others = _cycles(schema, column)
    if not cycles:
        raise ValueError(f"{schema.describe(column)} has no calendar parts. Leave out part=.")
    if part == TREND:
        return column, list(cycles.values())
    if part not in cycles:
        raise ValueError(f"part must be one of {(*cycles, TREND)}. Got {part!r}.")
    return cycles.pop(part), [*others, *cycles.values()]


def main_part(inputs: Inputs, column: int) -> str | None:
    """The part of a date that gains most. None if no cycle gains, or a grid has every date."""
    cycles, others = _cycles(inputs.schema, column)
    if not cycles or len(np.unique(inputs.values(column))) <= _FEW_DATES:
        return None
    model = inputs.model.model_
    splits = model.nodes[model.nodes["feature"] != LEAF]
    gains = np.bincount(splits["feature"], splits["gain"], model.schema.n_features)
    by_part = {part: gains[feature] for part, feature in cycles.items()}
    if not any(by_part.values()):
        return None
    by_part[TREND] = gains[others].sum()
    return max(by_part, key=by_part.__getitem__)


def shown_values(keys: Array, part: str | None) -> Array:
    """A weekday's name, hours, or a day of the month."""
    values = np.where(keys == MISSING, np.nan, floats_of_keys(keys))
    if part != "weekday":
        return values
    return np.array([*WEEKDAYS, None], object)[np.nan_to_num(values, nan=-1).astype(np.intp)]

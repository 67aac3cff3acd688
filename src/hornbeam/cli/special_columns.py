"""Columns that are no features, such as the target. A model file records some of their names."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.cli.options import Inputs
from hornbeam.data.columns import Labels, has_value, plain_values
from hornbeam.data.errors import listing
from hornbeam.data.files.request import find_column
from hornbeam.data.table import Table
from hornbeam.jit import Array


def given_or_recorded(estimator: Any, key: str, given: str | None) -> str | None:
    name = given or getattr(estimator, "origin_", {}).get(key)
    return name if isinstance(name, str) else None


def required_column(estimator: Any, key: str, given: str | None) -> str:
    if (name := given_or_recorded(estimator, key, given)) is None:
        raise ValueError(f"The model does not record its {key}'s name. Pass --{key} COLUMN.")
    return name


def inputs_for(estimator: Any, inputs: Inputs, **columns: str | None) -> Inputs:
    """To read a model's columns, with its target and offset, and these other special columns."""
    target = required_column(estimator, "target", inputs.request.target)
    request = replace(inputs.request, target=target).for_model(estimator)
    named: dict[str, Any] = columns | {"offset": offset_column(estimator, inputs.offset)}
    return inputs._replace(request=request, **named)


def offset_column(estimator: Any, given: str | None) -> str | None:
    if not estimator.model_.needs_offset:
        if given:
            raise ValueError("The model was fitted without an offset, so it takes no --offset.")
        return None
    if (name := given_or_recorded(estimator, "offset", given)) is None:
        raise ValueError("The model was fitted with an offset. Pass --offset COLUMN.")
    return name


def values_of(table: Table, name: str, option: str, may_be_text: bool = False) -> Array:
    column = table.column(find_column(table.names or [], name))
    subject = f"{option} column {name!r}"
    if isinstance(column, Labels) and column.categories and not may_be_text:
        raise ValueError(f"{subject} holds text, such as {listing(column.categories[:3])}.")
    if n_missing := np.count_nonzero(~has_value(column)):
        raise ValueError(f"{subject} has no value in {n_missing:,} rows. Fill in or remove them.")
    return plain_values(column)

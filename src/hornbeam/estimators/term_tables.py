"""An additive model's terms as columns of plain values, from which a person can predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import portable
from hornbeam.core.column_kind import Unordered
from hornbeam.core.keys import floats_of_keys
from hornbeam.core.schema import Schema
from hornbeam.data.columns import category_text
from hornbeam.data.kinds.instants import Instants
from hornbeam.estimators.fitted import FittedModel
from hornbeam.explain.rules import feature_name
from hornbeam.jit import Array
from hornbeam.learners.additive.terms import Axis, Term


def term_name(schema: Schema, term: Term) -> str:
    return " × ".join(feature_name(schema, axis.variable) for axis in term.axes)


def term_columns(fitted: FittedModel, term: Term) -> dict[str, Array]:
    """A row for each cell. None stands for an open end, and for what a missing value lacks."""
    columns: dict[str, Array] = {}
    places = np.indices(term.weights.shape).reshape(len(term.axes), -1)
    for number, (axis, cells) in enumerate(zip(term.axes, places, strict=True), 1):
        suffix = f"_{number}" * (len(term.axes) > 1)
        columns |= {
            name + suffix: part[cells] for name, part in axis_columns(fitted.schema, axis).items()
        }
    for output, suffix in enumerate(output_suffixes(fitted)):
        columns[f"value{suffix}"] = values = term.values[..., output].ravel()
        columns[f"standard_error{suffix}"] = term.errors[..., output].ravel()
        if fitted.link == "log":
            columns[f"multiplier{suffix}"] = portable.exp(values)
    return columns | {"rows": term.weights.ravel()}


def output_suffixes(fitted: FittedModel) -> list[str]:
    task: Any = fitted.task
    if (count := fitted.model.n_outputs) == 1:
        return [""]
    names = task.classes[0] if hasattr(task, "classes") else task.quantiles
    return [
        f"_{category_text(name)}" for name in (range(count) if names is None else names.tolist())
    ]


def axis_columns(schema: Schema, axis: Axis) -> dict[str, Array]:
    """With an entry for each cell."""
    is_missing, kind = np.arange(axis.n_cells) == axis.n_cells - 1, schema.kinds.get(axis.variable)
    if isinstance(kind, Unordered):
        categories = [*(kind.categories[key] for key in axis.keys.tolist()), None]
        return {"category": np.array(categories, object), "missing": is_missing}
    if schema.holds_floats[axis.variable]:
        bounds = np.array([-np.inf, *floats_of_keys(axis.keys), np.inf])
        none = np.array([np.nan])
    elif isinstance(kind, Instants):
        none = np.array(["NaT"], f"M8[{kind.unit}]")
        bounds = np.concatenate([none, axis.keys.view(none.dtype), none])
    else:
        origin, none = kind.origin if kind else 0, np.array([None])
        bounds = np.array([None, *(key + origin for key in axis.keys.tolist()), None], object)
    above, up_to = (np.append(ends, none) for ends in (bounds[:-1], bounds[1:]))
    return {"above": above, "up_to": up_to, "missing": is_missing}

"""An additive model's terms as they are shown: named cells, in the user's units."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.columns import category_text
from hornbeam.data.errors import listing
from hornbeam.data.kinds.durations import Durations
from hornbeam.diagnostics.cycles import WEEKDAYS
from hornbeam.diagnostics.statistics import Z_95
from hornbeam.diagnostics.two_classes import class_to_draw
from hornbeam.diagnostics.wording import cell, duration
from hornbeam.estimators.term_tables import axis_columns, output_suffixes
from hornbeam.explain.rules import feature_name
from hornbeam.jit import Array
from hornbeam.learners.additive.terms import Axis, Term

_MOST_OUTPUTS = 4


class Cells(NamedTuple):
    """Those along one of a term's columns."""

    name: str
    labels: list[str]
    """The last is for missing values, if any training row had one."""
    has_missing: bool
    bounds: Array | None
    """Where each range ends and the next begins. None for categories."""
    bound_labels: list[str]
    part: str | None
    """Of a date."""
    zone: str | None


class ShownTerm(NamedTuple):
    name: str
    sides: list[Cells]
    values: Array
    """Cells along each side × the outputs that are shown. They are multipliers under a log link."""
    low: Array
    high: Array
    weights: Array
    outputs: list[int]
    output_names: list[str]
    neutral: float
    """The value that leaves a prediction as it is."""
    unit: str
    """What the values are, such as "log-odds of {}", where {} stands for the one output."""


def show_term(model: Any, name: str, term: Term, output: Any = None) -> ShownTerm:
    """With `output`, or else with the outputs that the term moves most, which for a pair is one."""
    fitted, sides, kept = model.fitted_, [], []
    for at, axis in enumerate(term.axes):
        sides.append(_cells(fitted.schema, axis, bool(term.weights.take(-1, axis=at).any())))
        kept.append(np.arange(len(sides[-1].labels)))
    outputs, names, sign = _choose_outputs(model, term, output)
    values, errors = (
        part[np.ix_(*kept, np.array(outputs))] for part in (sign * term.values, term.errors)
    )
    ends = np.array([values, values - Z_95 * errors, values + Z_95 * errors])
    is_multiplied, weights = fitted.link == "log", term.weights[np.ix_(*kept)]
    values, low, high = np.exp(ends) if is_multiplied else ends
    unit = _unit(model, len(outputs))
    return ShownTerm(name, sides, values, low, high, weights, outputs, names, is_multiplied, unit)


def _choose_outputs(model: Any, term: Term, output: Any) -> tuple[list[int], list[str], int]:
    """Their positions and names, and the sign that turns log-odds to the class that is named."""
    if model.fitted_.task.has_two_classes:
        at = class_to_draw(model, output)
        return [0], [category_text(model.classes_[at])], 2 * at - 1
    names = [suffix[1:] for suffix in output_suffixes(model.fitted_)]
    if output is None:
        sizes = term.weights.ravel() @ np.abs(term.values).reshape(term.weights.size, -1)
        most = _MOST_OUTPUTS if len(term.axes) == 1 else 1
        outputs = sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    elif len(names) == 1:
        raise ValueError("output is for a model of several classes or quantiles. Leave it out.")
    elif category_text(output) in names:
        outputs = [names.index(category_text(output))]
    else:
        raise ValueError(f"output must be one of {listing(names)}. Got {output!r}.")
    return outputs, [names[at] for at in outputs], 1


def _unit(model: Any, n_shown: int) -> str:
    if model.fitted_.task.has_two_classes:
        return "log-odds of “{}”"
    if hasattr(model, "classes_"):
        return "score of “{}”" if n_shown == 1 else "score of the class"
    if model.model_.n_outputs == 1:
        return "prediction"
    return "{} quantile" if n_shown == 1 else "quantile"


def _cells(schema: Any, axis: Axis, has_missing: bool) -> Cells:
    columns, kind = axis_columns(schema, axis), schema.kinds.get(axis.variable)
    is_part, bounds = axis.variable >= schema.n_columns, None
    ends: list[str] = []
    part = schema.derived[axis.variable - schema.n_columns][1] if is_part else None
    if "category" in columns:
        labels, missing = list(map(cell, columns["category"][:-1])), "missing or other"
    else:
        bounds, missing = columns["up_to"][:-2], "missing"
        if bounds.dtype == object:
            bounds = np.array(bounds.tolist())
        if isinstance(kind, Durations):
            bounds = (bounds * 1e6).astype("m8[us]")
        ends = _bound_labels(bounds, part)
        labels = _weekdays(bounds) if part == "weekday" else _ranges(ends)
    name, zone = feature_name(schema, axis.variable), getattr(kind, "zone", None)
    return Cells(name, labels + [missing] * has_missing, has_missing, bounds, ends, part, zone)


def _bound_labels(bounds: Array, part: str | None) -> list[str]:
    if part == "time of day":
        return [duration(60 * round(60 * hours))[:5] for hours in bounds]
    if bounds.dtype.kind == "M" and np.all(np.diff(days := bounds.astype("M8[D]"))):
        bounds = days
    step = float(np.diff(bounds).min()) if bounds.dtype.kind == "f" and len(bounds) > 1 else None
    return [cell(bound, step) for bound in bounds]


def _ranges(ends: list[str]) -> list[str]:
    if not ends:
        return ["any value"]
    return [f"≤ {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}"]


def _weekdays(bounds: Array) -> list[str]:
    cells, days = np.searchsorted(bounds, np.arange(len(WEEKDAYS))), np.array(WEEKDAYS)
    runs = (days[cells == at].tolist() for at in range(len(bounds) + 1))
    return [" to ".join(run[:1] + run[1:][-1:]) for run in runs]

"""The prediction along one column."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from hornbeam.data.columns import Column, Labels, level_text, plain_values
from hornbeam.data.inference import find_columns
from hornbeam.diagnostics import cycles, dependence
from hornbeam.diagnostics.inputs import Inputs, drawable, sample_rows
from hornbeam.diagnostics.wording import cell
from hornbeam.estimators.base import squeezed
from hornbeam.jit import Array
from hornbeam.plot import style
from hornbeam.plot.style import GREY, drawing, literal

_MOST_LEVELS, _MOST_CURVES = 12, 40
_EXACT_ON_AXIS = 10**13
"""An axis counts in floats, so larger whole numbers are counted from the lowest."""


def partial_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    part: str | None = "auto",
    individual: bool = False,
    max_rows: int = 1_000,
    ax: Axes | None = None,
    offset: Any = None,
    **options: Any,
) -> Axes:
    """The mean prediction as one column is varied; with `individual`, some rows' own curves too.

    A larger X is sampled. `grid` and `grid_resolution` are as in `hornbeam.partial_dependence`,
    and so is a date's `part`; by default, with no `grid`, it is the one that gains most.
    """
    inputs = Inputs(model, X)
    (at,) = find_columns(inputs.schema, [column], "partial_dependence")
    rows = sample_rows(inputs.n_rows, max_rows)
    if offset is not None:
        options["offset"] = squeezed(model._offset(offset, inputs.n_rows)[rows])
    few = inputs.take(rows)
    if isinstance(few.column(at), Labels):
        options.setdefault("grid_resolution", _MOST_LEVELS)
    if part == "auto":
        part = None if "grid" in options else cycles.main_part(few, at)
    result = dependence.partial_dependence(model, few.X, at, part=part, **options)
    kept: Any = slice(None)
    if result.grid.dtype.kind == "f":
        kept = np.isin(result.grid, drawable(result.grid))
    curves = (
        result.individual[sample_rows(len(rows), _MOST_CURVES)][:, kept] if individual else None
    )
    return draw_dependence(few, at, result.grid[kept], result.average[kept], curves, ax, part=part)


def moving_outputs(average: Array) -> Array:
    """Of grid × outputs, those that vary most."""
    return np.argsort(-np.ptp(average, axis=0), kind="stable")[:4]


def draw_dependence(
    inputs: Inputs,
    column: int,
    grid: Array,
    average: Array,
    curves: Array | None,
    ax: Axes | None,
    focus: int = 1,
    part: str | None = None,
) -> Axes:
    classes = getattr(inputs.model, "classes_", None)
    classes = [level_text(own) for own in classes] if isinstance(classes, np.ndarray) else None
    average = average.reshape(len(grid), -1)
    curves = np.empty((0, *average.shape)) if curves is None else curves.reshape(-1, *average.shape)
    outputs, name = moving_outputs(average), literal(inputs.names[column], 40)
    title = "Mean prediction" if classes is None else "Mean probability"
    if classes is not None and len(classes) == 2:
        title = f"Probability of “{literal(classes[focus], 14)}”"
    is_text = isinstance(inputs.column(column), Labels) or grid.dtype.kind in "bOU"
    origin, is_cycle = 0, part in cycles.CYCLES
    name += f": {part}" if part else ""
    if grid.dtype.kind in "iu" and abs(int(grid.min())) > _EXACT_ON_AXIS:
        origin, name = grid.min(), f"{name} − {cell(grid.min())}"
        grid = grid - origin
    with drawing(ax, grid="x" if is_text else "both") as ax:
        draw = partial(_draw_levels, keeps_order=is_cycle) if is_text else _draw_curves
        # Where there are colours enough, a class keeps its own from figure to figure.
        places = outputs if average.shape[1] <= len(style.PALETTE) else range(len(outputs))
        colours = [style.PALETTE[at] for at in places]
        lines = draw(ax, grid, average[:, outputs], curves[:, :, outputs], colours)
        along, across = (ax.yaxis, ax.xaxis) if is_text else (ax.xaxis, ax.yaxis)
        (style.as_amounts if classes is None else style.as_shares)(across)
        across.set_label_text(title)
        unit = " (UTC)" if getattr(inputs.column(column), "zone", None) and not is_cycle else ""
        along.set_label_text(name + (" (seconds)" if grid.dtype.kind == "m" else unit))
        if not (is_text or origin or is_cycle):
            _draw_rug(ax, inputs.column(column), grid)
        if average.shape[1] > 1:
            shares = getattr(inputs.model, "quantiles_", None)
            names = classes or [f"Output {at}" for at in range(average.shape[1])]
            names = names if shares is None else [f"Quantile {share:g}" for share in shares]
            style.legend(ax, lines, [names[at] for at in outputs])
    return ax


def _draw_levels(
    ax: Axes, grid: Array, average: Array, curves: Array, colours: list[str], keeps_order: bool
) -> list[Any]:
    places, lines = np.arange(len(grid)), []
    order = places if keeps_order else np.argsort(-average[:, 0], kind="stable")
    ax.hlines(places, 0, 1, GREY, transform=ax.get_yaxis_transform(), alpha=0.25, linewidth=0.7)
    for output, colour in enumerate(colours):
        own = curves[:, order, output].ravel()
        ax.plot(own, np.tile(places, len(curves)), "|", color=colour, alpha=0.25)
        lines += ax.plot(average[order, output], places, "o", color=colour, markersize=7)
    style.name_rows(ax, [cell(value) for value in grid[order]], 20)
    return lines


def _on_axis(values: Array) -> Array:
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def _draw_curves(
    ax: Axes, grid: Array, average: Array, curves: Array, colours: list[str]
) -> list[Any]:
    lines, marker = [], "o" if len(grid) <= _MOST_LEVELS else None
    for output, colour in enumerate(colours):
        if len(curves):
            ax.plot(_on_axis(grid), curves[:, :, output].T, color=colour, alpha=0.18, linewidth=0.7)
        lines += ax.plot(
            _on_axis(grid), average[:, output], color=colour, linewidth=2, marker=marker, ms=4
        )
    if grid.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, usetex=False))
    else:
        style.as_amounts(ax.xaxis, whole=grid.dtype.kind in "iu")
    return lines


def _draw_rug(ax: Axes, column: Column, grid: Array) -> None:
    """Marks along the bottom, where the rows are."""
    values = drawable(plain_values(column))
    values = values[sample_rows(len(values), 200)]
    values = _on_axis(values[(grid.min() <= values) & (values <= grid.max())])
    ax.margins(y=0.1)
    place = ax.get_xaxis_transform()
    ax.plot(values, np.full(len(values), 0.018), "|", color=GREY, alpha=0.5, transform=place)

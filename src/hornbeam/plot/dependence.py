"""Draw partial dependence: the prediction along one column, or over two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from hornbeam.data.columns import Column, Labels, category_text
from hornbeam.data.errors import listing
from hornbeam.data.inference import find_columns
from hornbeam.diagnostics import cycles, dependence
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import Inputs, drawable, response_name
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.two_classes import class_to_draw
from hornbeam.diagnostics.wording import cell
from hornbeam.estimators.sources import with_offset
from hornbeam.jit import Array
from hornbeam.learners.tasks.task import squeezed
from hornbeam.plot import heat_map, layout, style, text, ticks
from hornbeam.plot.style import GREY, drawing

_MOST_CATEGORIES, _MOST_CURVES, _PAIR_POINTS = 12, 40, 24
_CATEGORY_WIDTH = 0.38
_BESIDE_YEAR = 12
"""In ems. A wider title goes below the year that is written at the end of an axis of dates."""
_EXACT_ON_AXIS = 10**13
"""An axis counts in floats, so larger whole numbers are counted from the lowest."""


@documented("ax = hb.plot.partial_dependence(classifier, X, 0)")
def partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    part: Any = "auto",
    individual: bool = False,
    output: Any = None,
    max_rows: int = 1_000,
    ax: Axes | None = None,
    offset: Any = None,
    **options: Any,
) -> Axes:
    """Draw the mean prediction as one column is varied; of many classes, the four that move most.

    Two columns are drawn as a heat map, or as a curve for each category if one has up to six.

    Parameters
    ----------
    column, part, **options
        As in `hb.partial_dependence`. "auto" chooses the part of a date with the most gain.
    individual : bool
        Whether to draw the curves of some single rows too. It is for one column.
    output : label or float, optional
        Of two classes, the one to draw: by default the positive one. With two columns it also
        chooses among more classes or quantiles: by default the one that moves most.
    """
    X, offset = with_offset(model, X, offset)
    inputs = Inputs(model, X)
    rows = sample_rows(inputs.n_rows, max_rows)
    if offset is not None:
        options["offset"] = squeezed(model.fitted_.read_offset(offset, inputs.n_rows)[rows])
    few = inputs.take(rows)
    if dependence.is_pair(column):
        if individual:
            raise ValueError("individual=True draws curves along one column, and there are two.")
        return _plot_pair(few, column, part, output, ax, options)
    if output is not None and not model.fitted_.task.has_two_classes:
        raise ValueError(
            "output is for two columns or two classes. One column has a curve for each output."
        )
    focus = class_to_draw(model, output)
    (at,) = find_columns(inputs.schema, [column], "partial_dependence")
    if isinstance(few.column(at), Labels):
        options.setdefault("grid_resolution", _MOST_CATEGORIES)
    if part == "auto":
        part = None if "grid" in options else cycles.main_part(few, at)
    result: Any = dependence.partial_dependence(model, few.X, at, part=part, **options)
    kept = _drawable_points(result.grid)
    curves = result.individual[sample_rows(len(rows), _MOST_CURVES * individual)][:, kept]
    average = result.average[kept]
    if focus == 0:
        average, curves = 1 - average, 1 - curves
    return draw_dependence(few, at, result.grid[kept], average, curves, ax, focus, part)


def _drawable_points(grid: Array) -> Any:
    return np.isin(grid, drawable(grid)) if grid.dtype.kind == "f" else slice(None)


def _is_text(column: Column, grid: Array) -> bool:
    return isinstance(column, Labels) or grid.dtype.kind in "bOU"


def _plot_pair(
    inputs: Inputs, columns: Any, parts: Any, output: Any, ax: Axes | None, options: dict[str, Any]
) -> Axes:
    pair = find_columns(inputs.schema, dependence.as_pair(columns, "column"), "partial_dependence")
    grids = dependence.as_pair(options.get("grid"), "grid")
    parts = dependence.as_pair(("auto", "auto") if parts == "auto" else parts, "part")
    parts = [
        part if part != "auto" else cycles.main_part(inputs, at) if grid is None else None
        for at, part, grid in zip(pair, parts, grids, strict=True)
    ]
    sizes = [
        _MOST_CATEGORIES if isinstance(inputs.column(at), Labels) else _PAIR_POINTS for at in pair
    ]
    options = {"grid_resolution": sizes, "part": parts} | options
    result: Any = dependence.partial_dependence(inputs.model, inputs.X, pair, **options)
    kept = [_drawable_points(grid) for grid in result.grids]
    average, title, label = _one_output(inputs.model, result.average[kept[0]][:, kept[1]], output)
    first, second = (
        heat_map.Side(name, grid[points], part, _is_text(inputs.column(at), grid))
        for name, grid, points, part, at in zip(
            result.names, result.grids, kept, parts, pair, strict=True
        )
    )
    if heat_map.fits_better_down(first, second):
        first, second, average, pair = second, first, average.T, pair[::-1]
    is_probability = hasattr(inputs.model, "classes_")
    if first.is_text or not second.is_text or len(second.grid) > len(style.PALETTE):
        return heat_map.draw_heat_map(first, second, average, (title, label), is_probability, ax)
    with drawing(ax) as ax:
        positions, unit = lay_along(ax, _zone(inputs, pair[0]), first.grid, first.part)
        colours = list(style.PALETTE[: len(second.grid)])
        lines = _draw_curves(ax, positions(first.grid), average, np.empty(0), colours)
        (ticks.as_percentages if is_probability else ticks.as_numbers)(ax.yaxis)
        layout.legend(ax, lines, [f"{cell(second.name)} = {name}" for name in second.labels])
        title_along(ax, "{}" + unit, first.name, first.grid)
        layout.y_title(ax, title, label)
    return ax


def _one_output(model: Any, average: Array, output: Any) -> tuple[Array, str, str]:
    """Its values over the two grids, their title, and the class that stands for {} in that."""
    classes, alphas = getattr(model, "classes_", None), getattr(model, "quantiles_", None)
    has_classes = isinstance(classes, np.ndarray)
    if has_classes and average.ndim == 2:
        average = np.dstack([1 - average, average])[..., -len(model.classes_) :]
    average = np.atleast_3d(average)
    keys: Any = classes if has_classes else range(average.shape[2]) if alphas is None else alphas
    names = list(map(category_text, keys))
    if model.fitted_.task.has_two_classes:
        at = class_to_draw(model, output)
    elif output is None:
        at = int(moving_outputs(average.reshape(-1, len(names)))[0])
    elif category_text(output) in names:
        at = names.index(category_text(output))
    else:
        raise ValueError(f"output must be one of {listing(names)}. Got {output!r}.")
    title = "Probability of “{}”" if has_classes else f"Mean {response_name(model)}"
    if not has_classes and len(names) > 1:
        title = "Output {}" if alphas is None else "Quantile {}"
    return average[..., at], title, names[at]


def moving_outputs(average: Array) -> Array:
    """The four outputs that vary most, given grid × outputs."""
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
    known = getattr(inputs.model, "classes_", None)
    classes = list(map(category_text, known)) if isinstance(known, np.ndarray) else None
    average = average.reshape(len(grid), -1)
    curves = np.reshape([] if curves is None else curves, (-1, *average.shape))
    outputs, name = moving_outputs(average), inputs.names[column]
    title, label = f"Mean {response_name(inputs.model) if classes is None else 'probability'}", ""
    if classes is not None and len(classes) == 2:
        title, label = "Probability of “{}”", classes[focus]
    average, curves, n_outputs = average[:, outputs], curves[:, :, outputs], average.shape[1]
    # Where there are colours enough, a class keeps its colour from figure to figure.
    places = outputs if n_outputs <= len(style.PALETTE) else range(len(outputs))
    colours = [style.PALETTE[at] for at in places]
    is_text = _is_text(inputs.column(column), grid)
    along = f"{{}}: {part}" if part else "{}"
    with drawing(ax, grid="x" if is_text else "both") as ax:
        if is_text:
            order = np.arange(len(grid)) if part else np.argsort(-average[:, 0], kind="stable")
            lines = _draw_categories(ax, average[order], curves[:, order], colours)
        else:
            positions, unit = lay_along(ax, _zone(inputs, column), grid, part)
            lines = _draw_curves(ax, positions(grid), average, curves, colours)
            if part not in cycles.CYCLES:
                _draw_rug(ax, drawable(inputs.values(column)), grid, positions)
        set_ticks = ticks.as_numbers if classes is None else ticks.as_percentages
        set_ticks(ax.xaxis if is_text else ax.yaxis)
        if n_outputs > 1:
            alphas = getattr(inputs.model, "quantiles_", None)
            names = classes or [f"Output {at}" for at in range(n_outputs)]
            names = names if alphas is None else [f"Quantile {alpha:g}" for alpha in alphas]
            layout.legend(ax, lines, [names[at] for at in outputs])
        if is_text:
            layout.x_title(ax, title, label, has_rows=True)
            layout.name_rows(ax, layout.names_labeller([*map(cell, grid[order])]), _CATEGORY_WIDTH)
            layout.y_title(ax, along, name)
        else:
            title_along(ax, along + unit, name, grid)
            layout.y_title(ax, title, label)
    return ax


def title_along(ax: Axes, title: str, name: str, grid: Array) -> None:
    layout.x_title(ax, title, name)
    if grid.dtype.kind == "M" and text.width(ax.get_xlabel()) > _BESIDE_YEAR:
        ax.xaxis.labelpad += text.LINE_HEIGHT * layout.font_size()


def _draw_categories(ax: Axes, average: Array, curves: Array, colours: list[str]) -> list[Any]:
    places, lines = np.arange(len(average)), []
    ax.hlines(places, 0, 1, GREY, transform=ax.get_yaxis_transform(), alpha=0.25, linewidth=0.7)
    for output, colour in enumerate(colours):
        marks = curves[:, :, output].ravel()
        ax.plot(marks, np.tile(places, len(curves)), "|", color=colour, alpha=0.25)
        lines += ax.plot(average[:, output], places, "o", color=colour, markersize=7)
    return lines


def _zone(inputs: Inputs, column: int) -> str | None:
    return getattr(inputs.column(column), "zone", None)


def lay_along(
    ax: Axes, zone: str | None, grid: Array, part: str | None
) -> tuple[Callable[[Array], Array], str]:
    """Set the ticks along the bottom. Returns where values go, and the end of the axis's title."""
    if grid.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, usetex=False))
        return np.asarray, " (UTC)" if zone else ""
    if part == "time of day":
        ticks.as_clock(ax.xaxis, np.ptp(grid), ticks.HOUR)
        return np.asarray, ""
    ticks.as_numbers(ax.xaxis, whole=grid.dtype.kind in "iu" or part == "day of month")
    if grid.dtype.kind == "m":
        unit, name = ticks.as_duration(ax.xaxis, grid / np.timedelta64(1, "s"))
        return lambda values: values / np.timedelta64(unit, "s"), f" ({name})"
    if grid.dtype.kind in "iu" and abs(int(origin := grid.min())) > _EXACT_ON_AXIS:
        return lambda values: values - origin, f" − {cell(origin)}"
    return np.asarray, ""


def _draw_curves(
    ax: Axes, positions: Array, average: Array, curves: Array, colours: list[str]
) -> list[Any]:
    lines, marker = [], "o" if len(positions) <= _MOST_CATEGORIES else None
    for output, colour in enumerate(colours):
        if len(curves):
            ax.plot(positions, curves[:, :, output].T, color=colour, alpha=0.18, linewidth=0.7)
        lines += ax.plot(positions, average[:, output], color=colour, lw=2, marker=marker, ms=4)
    return lines


def _draw_rug(ax: Axes, values: Array, grid: Array, positions: Callable[[Array], Array]) -> None:
    """Mark some rows' values along the bottom."""
    values = values[sample_rows(len(values), 200)]
    marks = positions(values[(grid.min() <= values) & (values <= grid.max())])
    ax.margins(y=0.1)
    place = ax.get_xaxis_transform()
    ax.plot(marks, np.full(len(marks), 0.018), "|", color=GREY, alpha=0.5, transform=place)

"""Draw values over the grids of two columns, as cells of equal size.

A default grid is of quantiles, so equal cells give equal space to equal numbers of rows.
"""

from __future__ import annotations

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from hornbeam.diagnostics.wording import alike, cell, duration, percent
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text, ticks
from hornbeam.plot.layout import SMALL, SMALLEST
from hornbeam.plot.style import drawing

_SIZE, _MOST_TICKS, _LABEL_WIDTH = (7.2, 4.8), 12, 0.3
_DARK, _LUMA = 0.54, (0.299, 0.587, 0.114)
"""Below this brightness, a cell's text is white."""
# In ems.
_COLOUR_BAR_WIDTH, _SPACING, _WIDEST_SLANTED = 9, 1, 11


class Side(NamedTuple):
    name: str
    grid: Array
    part: str | None
    is_text: bool

    @property
    def labels(self) -> list[str]:
        grid = self.grid
        if self.part == "time of day":
            return [duration(60 * round(60 * hours))[:5] for hours in grid]
        if grid.dtype.kind == "M" and len(np.unique(days := grid.astype("M8[D]"))) > len(grid) / 2:
            grid = days
        steps = np.diff(np.unique(grid)) if grid.dtype.kind == "f" else np.empty(0)
        return [cell(value, float(np.median(steps)) if len(steps) else None) for value in grid]

    @property
    def widest_label(self) -> float:
        return max(map(text.width, self.labels))

    def order(self, means: Array) -> Array:
        """Categories have no order of their own, so the highest comes first."""
        if self.is_text and not self.part:
            return np.argsort(-means, kind="stable")
        return np.arange(len(means))


def fits_better_down(first: Side, second: Side) -> bool:
    """Names fit better beside rows than under columns."""
    return first.is_text and (not second.is_text or first.widest_label > second.widest_label)


def draw_heat_map(
    across: Side,
    down: Side,
    values: Array,
    title: tuple[str, str],
    is_probability: bool,
    ax: Axes | None,
    neutral: float | None = None,
) -> Axes:
    """`values` is across × down. `title` is the colour bar's, and the name for its {}.

    Given a `neutral` value, those above it and those below have different colours.
    """
    columns, rows = across.order(values.mean(axis=1)), down.order(values.mean(axis=0))
    values = values[np.ix_(columns, rows)].T
    across, down = across._replace(grid=across.grid[columns]), down._replace(grid=down.grid[rows])
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    with drawing(ax, grid=None, size=_SIZE) as ax:
        mesh = ax.pcolormesh(*edges, values, cmap=style.SHADES)
        if neutral is not None:
            reach = float(np.abs(values - neutral).max()) or 1
            mesh.set(cmap=style.AROUND_NEUTRAL, norm=CenteredNorm(neutral, reach))
        ax.spines[:].set_visible(False)
        layout.x_title(ax, "{}", across.name)
        if down.is_text:
            layout.name_rows(ax, layout.names_labeller(down.labels), _LABEL_WIDTH)
        else:
            ax.set_yticks(*_some_ticks(down.labels, ceil(len(rows) / _MOST_TICKS)))
        layout.y_title(ax, "{}", down.name)
        width = (layout.plot_width(ax) / layout.font_size() - _COLOUR_BAR_WIDTH) / len(columns)
        _name_columns(ax, across, max(width, 0.1))
        if len(rows) <= _MOST_TICKS:
            _write_values(ax, values, mesh.to_rgba, is_probability, width)
        bar = ax.figure.colorbar(mesh, ax=ax)
        bar.outline.set_visible(False)
        with drawing(bar.ax, grid=None):
            (ticks.as_percentages if is_probability else ticks.as_numbers)(bar.ax.yaxis)
            layout.y_title(ax, *title, of=bar.ax)
    return ax


def _some_ticks(labels: list[str], step: int) -> tuple[list[int], list[str]]:
    """At least `step` apart. Both ends are named, since the values are not evenly spaced."""
    last = len(labels) - 1
    places = [*range(0, last - step + 1, step), last]
    return places, [labels[at] for at in places]


def _name_columns(ax: Axes, side: Side, width: float) -> None:
    """`width` is a column's, in ems. Every category is named, and as many numbers as fit."""
    labels, size = side.labels, SMALL * layout.tick_size(ax.xaxis)
    if not side.is_text:
        ax.set_xticks(*_some_ticks(labels, ceil((side.widest_label + _SPACING) / width)))
    elif SMALL * (side.widest_label + _SPACING / 2) <= width:
        ax.set_xticks(range(len(labels)), map(text.literal, labels), fontsize=size)
    else:
        names = map(text.literal, text.wrap_names(labels, _WIDEST_SLANTED, 1))
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(labels)), names, fontsize=size, **slant)
        layout.grow(ax, 0.7 * min(side.widest_label, _WIDEST_SLANTED) * size)


def _write_values(ax: Axes, values: Array, paint: Any, is_probability: bool, width: float) -> None:
    """Only if they fit the cells."""
    write = (
        partial(percent, decimals=int(np.ptp(values) < 0.1)) if is_probability else alike(values)
    )
    texts = {place: write(float(value)) for place, value in np.ndenumerate(values)}
    if SMALLEST * max(map(text.width, texts.values())) > width:
        return
    for (row, column), label in texts.items():
        colour = "white" if np.dot(paint(values[row, column])[:3], _LUMA) < _DARK else style.INK
        size = SMALLEST * layout.font_size()
        ax.text(column, row, label, ha="center", va="center", color=colour, size=size)

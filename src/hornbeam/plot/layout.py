"""Fit names into a figure: labels of rows, legends and the titles of axes. Lengths are in points.

A figure that Hornbeam made grows taller as its text needs. On the caller's axes, text gets smaller
and then shorter instead. `name_rows` and `y_title` come last, since they take the space left.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from math import ceil
from typing import Any, Literal

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from hornbeam.plot import text
from hornbeam.plot.direction import embed
from hornbeam.plot.text import LINE_HEIGHT, count_lines, literal

POINTS_PER_INCH = 72
SMALL, SMALLEST = 0.9, 0.8
"""Font sizes, as fractions of the usual one."""
_ROW_LABEL_WIDTH, _TEXT_WIDTH, _MOST_TITLE_LINES, _MOST_IN_ONE_COLUMN = 0.46, 0.86, 3, 6
_MOST_ROW_LINES, _MOST_NAME_LINES, _LEGEND_WIDTH = 6, 4, 0.9
_Y_TITLE_LENGTH = 0.92
"""Of the axes' height, which is less than estimated when a fallback font has taller lines."""
# In ems: what ticks and margins take from a figure, and the space between labels of several lines.
_TICKS_WIDTH, _MARGINS, _TICKS_HEIGHT, _ROW_SPACING = 5.5, 1.5, 2.6, 0.7
# In ems: a legend's key with its padding, and the spaces between its columns and its rows.
_KEY_WIDTH, _COLUMN_SPACING, _ENTRY_SPACING = 2.2, 0.7, 0.45

Labeller = Callable[[float, int], list[str]]
"""Writes labels, given their most width in ems and their most lines."""


class GrowingFigure(Figure):
    """A figure of one set of axes, whose height is ours to change."""

    needs_fonts = True
    """Whether Matplotlib draws the letters itself."""


def font_size() -> float:
    return float(rcParams["font.size"])


def tick_size(axis: Any) -> float:
    usual = rcParams["xtick.labelsize" if axis.axis_name == "x" else "ytick.labelsize"]
    size = axis.get_tick_params().get("labelsize", usual)
    return FontProperties(size=size).get_size_in_points()


def available_size(ax: Axes) -> tuple[float, float]:
    """The width and height of the part of the figure that is for these axes and their labels."""
    box, place = ax.figure.bbox, ax.get_subplotspec()
    across, down = ax.get_position().size
    if place is not None and place.get_topmost_subplotspec() == place:
        grid: Any = place.get_gridspec()
        widths, heights = np.array(grid.get_width_ratios()), np.array(grid.get_height_ratios())
        across = widths[place.colspan].sum() / widths.sum()
        down = heights[place.rowspan].sum() / heights.sum()
    scale = POINTS_PER_INCH / ax.figure.dpi
    return across * box.width * scale, down * box.height * scale


def grow(ax: Axes, points: float) -> None:
    if isinstance(ax.figure, GrowingFigure) and points > 0:
        ax.figure.set_figheight(ax.figure.get_figheight() + points / POINTS_PER_INCH)


def _size(label: Text) -> float:
    return float(label.get_fontsize())


def _height(label: Text) -> float:
    written = label.get_text()
    return count_lines(written) * LINE_HEIGHT * _size(label) if written else 0.0


def plot_width(ax: Axes) -> float:
    """About what labelled rows and their title leave for the data."""
    labels = ax.get_yticklabels()
    widest = max((text.width(label.get_text()) * _size(label) for label in labels), default=0)
    return available_size(ax)[0] - widest - _height(ax.yaxis.label) - _MARGINS * font_size()


def legend_height(ax: Axes) -> float:
    """An upper bound, since any of its entries may be in the same column."""
    box = ax.get_legend()
    entries = box.get_texts() if box else []
    if not entries:
        return 0.0
    n_rows = ceil(len(entries) / _legend_columns(ax, [entry.get_text() for entry in entries]))
    tallest = sorted(map(_height, entries))[-n_rows:]
    return sum(tallest) + n_rows * _ENTRY_SPACING * SMALL * font_size()


def _plot_height(ax: Axes) -> float:
    taken = _height(ax.xaxis.label) + _TICKS_HEIGHT * font_size()
    tallest_tick = max(map(_height, ax.get_xticklabels()), default=0)
    taken += max(tallest_tick - LINE_HEIGHT * font_size(), 0)
    return available_size(ax)[1] - taken - legend_height(ax)


def names_labeller(names: Sequence[str]) -> Labeller:
    return lambda width, n_lines: text.wrap_names(names, width, min(n_lines, _MOST_NAME_LINES))


def _pitch(labels: Sequence[str]) -> float:
    """The least distance in ems from one row's middle to the next."""
    lines = [count_lines(label) for label in labels]
    most = max(((upper + lower) / 2 for upper, lower in pairwise(lines)), default=max([1, *lines]))
    return most * LINE_HEIGHT + _ROW_SPACING * (most > 1)


def name_rows(ax: Axes, labeller: Labeller, width_fraction: float = _ROW_LABEL_WIDTH) -> float:
    """Label the places 0, 1, … from the top down. Returns the height of a row."""
    width, size = width_fraction * available_size(ax)[0], tick_size(ax.yaxis)
    labels = labeller(width / size, _MOST_ROW_LINES)
    n_rows = max(len(labels), 1)
    if any("\n" in label for label in labels) or n_rows > 20:
        size *= SMALL
        labels = labeller(width / size, _MOST_ROW_LINES)
    grow(ax, (n_rows + 0.2) * _pitch(labels) * size - _plot_height(ax))
    pitch = max(_plot_height(ax), 1) / (n_rows + 0.2)
    for most_lines in range(_MOST_ROW_LINES, 0, -1):
        if _pitch(labels) * size <= pitch + 0.01:
            break
        size = SMALLEST * tick_size(ax.yaxis)
        labels = labeller(width / size, most_lines)
    size = min(size, (pitch + 0.01) / _pitch(labels))
    ax.set_yticks(range(len(labels)), [literal(label) for label in labels], fontsize=size)
    ax.set_ylim(n_rows - 0.4, -0.6)
    ax.spines["left"].set_visible(False)
    return pitch


def _title_lines(title: str, name: str, width: float) -> list[str]:
    # The words around the name take their part of the lines.
    name_width = max(width - text.width(title) / _MOST_TITLE_LINES, 4)
    (short,) = text.shorten([name], name_width, _MOST_TITLE_LINES)
    return text.wrap(title.replace("{}", embed(short)), width)


def x_title(ax: Axes, title: str, name: str = "", has_rows: bool = False) -> None:
    """`name` is the user's text, which stands for the {} in `title`.

    Labelled rows push the axes to the right, so a long title then ends where they do.
    """
    size, whole = _size(ax.xaxis.label), available_size(ax)[0]
    width = _TEXT_WIDTH * whole if has_rows else _TEXT_WIDTH * (whole - _TICKS_WIDTH * size)
    lines = _title_lines(title, name, width / size)
    label = "\n".join(lines)
    is_long = has_rows and text.width(label) * size > (_TEXT_WIDTH - _ROW_LABEL_WIDTH) * whole
    ax.set_xlabel(literal(label), loc="right" if is_long else "center")
    grow(ax, (len(lines) - 1) * LINE_HEIGHT * size)


def y_title(ax: Axes, title: str, name: str = "", of: Axes | None = None) -> None:
    """`name` is the user's text, which stands for the {} in `title`. `of` is a colour bar."""
    lines = _title_lines(title, name, _Y_TITLE_LENGTH * _plot_height(ax) / _size(ax.yaxis.label))
    (of or ax).set_ylabel(literal("\n".join(lines)))


def _legend_width(ax: Axes) -> float:
    """In ems."""
    return _LEGEND_WIDTH * available_size(ax)[0] / (SMALL * font_size())


def _legend_columns(ax: Axes, labels: Sequence[str]) -> int:
    widths = [text.width(label) + _KEY_WIDTH + _COLUMN_SPACING for label in labels]
    most = _legend_width(ax)
    return len(labels) if sum(widths) <= most else max(int(most / max(widths)), 1)


def legend(
    ax: Axes,
    handles: Sequence[Any],
    names: Sequence[str],
    prefixes: Sequence[str] = (),
    side: Literal["left", "right"] = "right",
) -> None:
    """Put a legend above the axes, where it hides nothing."""
    size, width = SMALL * font_size(), _legend_width(ax)
    if len(names) > _MOST_IN_ONE_COLUMN:
        width = width / 2 - _COLUMN_SPACING
    most_lines = 2 if isinstance(ax.figure, GrowingFigure) else 1
    width -= _KEY_WIDTH + max(map(text.width, prefixes), default=0)
    wrapped = text.wrap_names(names, width, most_lines)
    labels = [literal("".join(pair)) for pair in zip_longest(prefixes, wrapped, fillvalue="")]
    box = ax.legend(
        handles,
        ["?"] * len(labels),  # A label that starts with an underscore may be dropped.
        loc="lower right" if side == "right" else "lower left",
        bbox_to_anchor=(0, 1, 1, 0),
        ncols=_legend_columns(ax, labels),
        frameon=False,
        borderaxespad=0.1,
        borderpad=0.2,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.1,
        labelspacing=_ENTRY_SPACING,
        fontsize=size,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(label)
    grow(ax, legend_height(ax) - (LINE_HEIGHT + _ENTRY_SPACING) * size)

"""Draw a confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from hornbeam.diagnostics import errors
from hornbeam.diagnostics.wording import number, percent
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text
from hornbeam.plot.layout import SMALL, SMALLEST
from hornbeam.plot.style import BLUE, ORANGE, drawing

MOST_CLASSES = 26
_MOST_WITH_COUNTS, _MOST_WITH_PERCENTAGES, _LABEL_WIDTH = 12, 4, 0.38
_WIDEST_SLANTED, _SLANT, _SPACING, _MOST_COLUMN_LINES = 8, 45, 0.5, 3


def _count(result: errors.Confusion, most: int) -> tuple[list[str], Array]:
    """The commonest classes, and their counts as actual × predicted."""
    totals = result.totals
    occurs = np.flatnonzero(totals + np.bincount(result.predicted, minlength=len(totals)))
    shown = np.sort(occurs[np.argsort(-totals[occurs], kind="stable")][:most])
    if len(shown) < len(occurs):
        shown = np.delete(shown, totals[shown].argmin())
    labels = [result.labels[at] for at in shown] + ["(others)"] * (len(shown) < len(occurs))
    places = np.full(len(totals), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)))
    np.add.at(counts, (places[result.actual], places[result.predicted]), result.count)
    return labels, counts


def draw_confusion(result: errors.Confusion, ax: Axes | None, most: int = MOST_CLASSES) -> Axes:
    labels, counts = _count(result, most)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    size, edges = len(labels), np.arange(len(labels) + 1) - 0.5
    with drawing(ax, grid=None) as ax:
        # The square root lets a few mistakes show beside many right predictions.
        hues = np.where(np.eye(size, dtype=bool)[..., None], to_rgb(BLUE), to_rgb(ORANGE))
        tints = 1 - (0.02 + 0.56 * np.sqrt(fractions))[..., None] * (1 - hues)
        ax.pcolormesh(edges, edges, tints, edgecolor="white", linewidth=1)
        ax.set(xlabel="Predicted", ylabel="Actual")
        row_height = _name_classes(ax, labels)
        if size <= _MOST_WITH_COUNTS:
            _write_counts(ax, counts, fractions, layout.plot_width(ax) / size, row_height)
        ax.set_ylim(size - 0.5, -0.5)
        ax.spines[:].set_visible(False)
    return ax


def _name_classes(ax: Axes, labels: Sequence[str]) -> float:
    """Columns are named upright, or at a slant, or else by letters that the rows' labels give.

    Returns the height of a row.
    """
    usual, whole = layout.tick_size(ax.xaxis), layout.available_size(ax)[0]
    size = usual * (1 if len(labels) <= 6 else SMALL if len(labels) <= 12 else SMALLEST)
    names = text.shorten(labels, whole / size, _MOST_COLUMN_LINES)
    widest = max(map(text.width, names))
    left = min(widest * usual, _LABEL_WIDTH * whole) + 3 * usual
    column = (whole - left) / len(labels) / size
    column -= min(_SPACING, column / 10)
    upright, places = text.wrap_names(labels, column, _MOST_COLUMN_LINES), range(len(labels))
    widest_word = max(text.width(word.rstrip()) for name in names for word in text.words(name))
    labeller, options = layout.names_labeller(labels), dict[str, Any]()
    n_lines = max(len(text.wrap(name, column)) for name in names)
    if n_lines == 1 or (widest_word <= column and n_lines <= _MOST_COLUMN_LINES and column > 4):
        columns, height = upright, (n_lines - 1) * text.LINE_HEIGHT
    elif widest <= _WIDEST_SLANTED and column > text.LINE_HEIGHT:
        columns, height = text.wrap_names(labels, _WIDEST_SLANTED, 1), widest * 0.6
        options = {"rotation": _SLANT, "ha": "right", "rotation_mode": "anchor"}
    else:
        columns, height = [text.key_letter(at) for at in places], 0
        labeller = _with_letters(labels)
    ax.set_xticks(places, [text.literal(name) for name in columns], fontsize=size, **options)
    layout.grow(ax, height * size)
    return layout.name_rows(ax, labeller, _LABEL_WIDTH)


def _with_letters(labels: Sequence[str]) -> layout.Labeller:
    def labeller(width: float, most_lines: int) -> list[str]:
        wrapped = layout.names_labeller(labels)(width - text.width("W: "), most_lines)
        return [f"{text.key_letter(at)}: {label}" for at, label in enumerate(wrapped)]

    return labeller


def _rounded(count: float) -> str:
    """Such as 12k, for a narrow cell."""
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= unit:
            return number(count / unit, digits=2) + suffix
    return number(count, digits=2)


def _write_counts(ax: Axes, counts: Array, fractions: Array, width: float, height: float) -> None:
    """Write the counts in full if they fit the cells, or else rounded, or else not at all."""
    usual, is_few = layout.font_size(), len(counts) <= _MOST_WITH_PERCENTAGES
    for write in (number, _rounded):
        cells = {
            place: write(float(count)) + f"\n{percent(float(fractions[place]), 0)}" * is_few
            for place, count in np.ndenumerate(counts)
            if count or is_few
        }
        widest = max(map(text.width, cells.values()))
        size = min(usual, width / (widest + 0.1), height / text.LINE_HEIGHT / (1 + is_few))
        if size >= SMALLEST * usual:
            size = min(size, usual if is_few else SMALL * usual)
            for (row, column), label in cells.items():
                ax.text(column, row, label, ha="center", va="center", color=style.INK, size=size)
            return

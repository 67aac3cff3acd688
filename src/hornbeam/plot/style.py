"""What the figures have in common: colours, axes, bars and dots."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.text import Text

from hornbeam.plot import layout, text
from hornbeam.plot.fonts import add_fallback_fonts
from hornbeam.plot.layout import GrowingFigure, Labeller

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE, GREEN = PALETTE[:3]
INK, MUTED, GREY = "#24302b", "#5c6862", "#98a29d"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#b9aab8", ORANGE])
SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", "#8fc1e0", "#00507d"])
AROUND_NEUTRAL = LinearSegmentedColormap.from_list("around neutral", [BLUE, "#f7f5f2", ORANGE])
DASHED: Any = {"color": GREY, "linewidth": 1, "linestyle": (0, (4, 3))}
_RANKS = ("Lowest", "2nd", "3rd", "4th", "5th")
_THICKEST_BAR, _LABEL_PAD = 26, 4


@contextmanager
def drawing(
    ax: Axes | None,
    grid: Literal["both", "x", "y"] | None = "both",
    size: tuple[float, float] = (6.4, 4.2),
) -> Iterator[Axes]:
    """The given axes or new ones, with the look that all figures have."""
    if ax is None:
        from matplotlib import pyplot  # The report draws without it.

        ax = pyplot.subplots(figsize=size, layout="constrained", FigureClass=GrowingFigure)[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(length=0, pad=5)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.7)
    yield ax
    # Whatever the user's settings, `literal` must hold. Later ticks copy the first.
    parts: list[Any] = [ax.xaxis, ax.yaxis, ax.get_legend(), *ax.texts, *ax.child_axes]
    labels = [label for part in filter(None, parts) for label in part.findobj(Text)]
    for label in labels:
        label.set(usetex=False, parse_math=True)
    if getattr(ax.figure, "needs_fonts", True):
        add_fallback_fonts(labels)


def ordered_colours(count: int) -> list[str]:
    """For up to six groups, from low to high."""
    ramp = [PALETTE[at] for at in (0, 5, 2, 4, 3, 1)]
    return [ramp[at] for at in sorted([0, 5, 2, 3, 1, 4][:count])]


def group_names(count: int, noun: str = "") -> list[str]:
    """For up to six groups, from the lowest `noun` to the highest."""
    if count == 1:
        return ["All rows"]
    return [f"{_RANKS[0]} {noun}".strip(), *_RANKS[1 : count - 1], f"Highest {noun}".strip()]


def bar_height(row_height: float) -> float:
    """As a fraction of a row, which may be tall for its label's sake."""
    return min(0.68, _THICKEST_BAR / row_height)


def bars(
    labels: Labeller | list[str],
    values: Any,
    show: Callable[[float], str],
    title: str,
    ax: Axes | None,
    colour: Any = BLUE,
) -> Axes:
    """Draw horizontal bars with their values at the end, which leaves no need for ticks."""
    labeller = labels if callable(labels) else layout.names_labeller(labels)
    with drawing(ax, grid=None) as ax:
        ax.set_xticks([])
        layout.x_title(ax, title, has_rows=True)
        height = bar_height(layout.name_rows(ax, labeller))
        ax.barh(range(len(values)), values, height=height, color=colour)
        for place, value in enumerate(values):
            beside(ax, show(value), max(value, 0), place)
        fit_values(ax, min(np.min(values, initial=0), 0), np.max(values, initial=0))
    return ax


def fit_values(ax: Axes, low: float, high: float) -> None:
    """Show from `low` to `high`, with space on the right for what is written `beside` the data."""
    widest = max((text.width(label.get_text(), True) for label in ax.texts), default=0)
    taken = (widest * layout.font_size() + _LABEL_PAD) / max(layout.plot_width(ax), 1)
    ax.set_xlim(low, low + ((high - low) or 1) / max(1 - taken, 0.3))
    ax.spines["bottom"].set_visible(False)


def beside(ax: Axes, label: str, x: Any, y: Any, **style: Any) -> None:
    ax.annotate(label, (x, y), (_LABEL_PAD, 0), textcoords="offset points", va="center", **style)


def diagonal(ax: Axes, low: float = 0, high: float = 1) -> Any:
    return ax.plot([low, high], [low, high], **DASHED)[0]


def cloud(ax: Axes, x: Any, y: Any, **style: Any) -> Any:
    """Points that stay legible, and small as a file, however many there are."""
    area, alpha = np.clip(9000 / max(len(x), 1), 5, 22), np.clip(500 / max(len(x), 1), 0.3, 0.7)
    plain: Any = {"s": area, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 300}
    return ax.scatter(x, y, **plain | ({} if "c" in style else {"color": BLUE}) | style)

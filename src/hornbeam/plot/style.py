"""What the figures share: colours, axes, and text that is never read as mathematics or TeX."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.text import Text
from matplotlib.ticker import Formatter, MaxNLocator, PercentFormatter

from hornbeam.diagnostics.wording import number, printable

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, GOLD, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
PALETTE = (BLUE, ORANGE, GREEN, PINK, GOLD, SKY)
INK, MUTED, GREY = "#24302b", "#5c6862", "#98a29d"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#b9aab8", ORANGE])
SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", "#8fc1e0", "#00507d"])
_LONGEST_TICK = 9
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def literal(text: str, most: int | None = 28) -> str:
    """Text that Matplotlib shows as it is, cut to `most` characters."""
    return printable(text, most).replace("$", r"\$")


@contextmanager
def drawing(
    ax: Axes | None,
    grid: Literal["both", "x", "y"] | None = "both",
    size: tuple[float, float] = (6.4, 4.2),
) -> Iterator[Axes]:
    """The given axes or new ones, in the house style."""
    if ax is None:
        from matplotlib import pyplot  # The report draws without it.

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(length=0, pad=5)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.7)
    yield ax
    # Whatever the user's settings, `literal` must hold. Later ticks copy the first.
    own: list[Any] = [ax.xaxis, ax.yaxis, ax.get_legend(), *ax.texts, *ax.child_axes]
    for part in filter(None, own):
        for text in part.findobj(Text):
            text.set(usetex=False, parse_math=True)


class Amounts(Formatter):
    """12k and 1.5M where ticks are round, and otherwise as many digits as tell them apart."""

    def __init__(self) -> None:
        self._step, self._largest = 0.0, 0.0

    def set_locs(self, locs: Any) -> None:
        if len(locs) > 1:
            self._step, self._largest = abs(locs[1] - locs[0]), np.abs(locs).max()

    def __call__(self, x: float, pos: int | None = None) -> str:
        if abs(x) <= self._step * 1e-6:
            return "0"
        for unit, suffix in _SUFFIXES:
            if 1e4 <= self._largest < 1e15 and self._largest >= unit and self._step >= unit / 20:
                return number(x / unit, self._step / unit) + suffix
        text = number(x, self._step)
        is_across = getattr(self.axis, "axis_name", None) == "x"
        if is_across and len(text) > _LONGEST_TICK and self._step and round(x / self._step) % 2:
            return ""  # They would run together.
        return text.replace(",", "") if self._largest < 1e4 else text


def as_amounts(*axes: Any, whole: bool = False) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=whole))
        axis.set_major_formatter(Amounts())


class _Shares(PercentFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{number(round(100 * x, 10), digits=5)}%"


def as_shares(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_Shares())


def name_rows(ax: Axes, names: Sequence[str], most: int = 24) -> None:
    """Label the places 0, 1, … from the top down."""
    ax.set_yticks(range(len(names)), [literal(name, most) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)


def bars(
    ax: Axes,
    names: Sequence[str],
    values: Any,
    show: Callable[[float], str],
    colour: Any = BLUE,
    most: int = 24,
) -> None:
    """Horizontal bars with their values at the end, which leaves no need for ticks."""
    ax.barh(range(len(names)), values, height=0.68, color=colour)
    for place, value in enumerate(values):
        beside(ax, show(value), max(value, 0), place)
    name_rows(ax, names, most)
    low, high = min(np.min(values, initial=0), 0), np.max(values, initial=0)
    ax.set_xlim(low, high + 0.26 * ((high - low) or 1))
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)


def beside(ax: Axes, text: str, x: Any, y: Any, **style: Any) -> None:
    ax.annotate(text, (x, y), (4, 0), textcoords="offset points", va="center", **style)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Above the axes, where it hides nothing."""
    widths = [min(len(label), 18) + 4 for label in labels]
    box = ax.legend(
        handles,
        ["?"] * len(labels),  # A label that starts with an underscore may be dropped.
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(labels) if sum(widths) <= 50 else 46 // max(widths),
        frameon=False,
        borderaxespad=0.1,
        borderpad=0.2,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.1,
        fontsize="small",
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(label, 18))


def diagonal(ax: Axes, low: float = 0, high: float = 1) -> Any:
    return ax.plot([low, high], [low, high], color=GREY, linewidth=1, linestyle=(0, (4, 3)))[0]


def cloud(ax: Axes, x: Any, y: Any, **style: Any) -> Any:
    """Points that stay legible, and small as a file, however many there are."""
    area, alpha = np.clip(9000 / max(len(x), 1), 5, 22), np.clip(500 / max(len(x), 1), 0.3, 0.7)
    plain: Any = {"s": area, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 300}
    return ax.scatter(x, y, **plain | ({} if "c" in style else {"color": BLUE}) | style)

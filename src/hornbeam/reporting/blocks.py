"""What a page is made of. All text here is plain; only the template writes markup."""

from __future__ import annotations

import threading
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from hornbeam.plot.style import INK, MUTED
from hornbeam.plot.text import width as text_width
from hornbeam.reporting.svg import new_figure, write_svg

Status = Literal["good", "check", "note"]
_SIZE, _PIXELS_PER_INCH = (4.7, 3.2), 96
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbeam",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "xtick.color": INK,
    "ytick.color": INK,
}
_settings_lock = threading.Lock()
_PAPER_WIDTH, _WIDEST_UNWRAPPED, _AMPLE_COLUMN = 50, 7, 12
"""In ems. The first is what A4 leaves for a row's text, after the margins and the padding."""


@dataclass(frozen=True)
class Chart:
    title: str
    sentence: str
    source: str
    """An SVG image as a data URL. In an <img> it can neither run nor load anything."""
    width: int
    height: int
    note: str | None = None
    is_wide: bool = False


class Cell(NamedTuple):
    text: str
    detail: str | None = None


@dataclass(frozen=True)
class Listing:
    title: str
    sentence: str | None
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    numeric: Sequence[int] = ()
    """The columns to align on the right."""
    note: str | None = None
    is_wide: bool = False
    is_folded: bool = False

    @property
    def least_column_width(self) -> float:
        """In ems, for a printed column whose cells wrap."""
        return round(min(_AMPLE_COLUMN, _PAPER_WIDTH / len(self.header)), 2)

    def may_wrap(self, cell: str | Cell) -> bool:
        return _width(cell) > min(_WIDEST_UNWRAPPED, self.least_column_width)

    @property
    def is_crowded(self) -> bool:
        """Whether it fits on paper only if its numbers wrap too."""
        total = 0.0
        for at, (heading, *cells) in enumerate(zip(self.header, *self.rows, strict=False)):
            widest = max([heading, *cells], key=_width)
            needed = self.least_column_width if self.may_wrap(widest) else _width(widest)
            total += max([needed, *map(_width, cells)]) if at in self.numeric else needed
        return total > _PAPER_WIDTH


def _width(cell: str | Cell) -> float:
    return text_width(cell.text if isinstance(cell, Cell) else cell)


@dataclass(frozen=True)
class Section:
    name: str
    question: str
    status: Status
    answer: str
    blocks: Sequence[Chart | Listing] = field(default=(), repr=False)
    note: str | None = None


def chart(
    title: str,
    sentence: str,
    draw: Callable[[Any], Any],
    note: str | None = None,
    size: tuple[float, float] = _SIZE,
) -> Chart:
    """`draw` is given axes. The user's Matplotlib settings neither apply nor change.

    The figure is taller than `size` if its labels need the space.
    """
    with _settings_lock, matplotlib.style.context(_SETTINGS, after_reset=True):
        figure: Figure = new_figure(size)
        draw(figure.add_subplot())
        svg = write_svg(figure)
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    return Chart(title, sentence, source, width, height, note, size[0] > _SIZE[0])

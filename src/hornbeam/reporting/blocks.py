"""What a page is made of. All text here is plain; only the template writes markup."""

from __future__ import annotations

import io
import threading
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from hornbeam.plot.style import INK, MUTED

Status = Literal["good", "check", "note"]
_SIZE, _DOTS_AN_INCH, _PIXELS_AN_INCH = (4.7, 3.2), 200, 96
_SETTINGS: Any = {
    # Text stays text, so the reader's browser supplies the letters that Matplotlib's font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbeam",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "xtick.color": INK,
    "ytick.color": INK,
}
# None is wider than DejaVu Sans, for which the figure was laid out.
_FONTS = "system-ui, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
_settings_lock = threading.Lock()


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
    """`draw` is given axes. The user's own Matplotlib settings neither apply nor change."""
    written = io.StringIO()
    with (
        _settings_lock,
        matplotlib.style.context(_SETTINGS, after_reset=True),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(figure.add_subplot())
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(written, format="svg", dpi=_DOTS_AN_INCH, metadata=unsigned)
    svg = written.getvalue()
    svg = svg[svg.index("<svg") :].replace(
        "</style>",
        f" text{{font-family: {_FONTS} !important; text-rendering: geometricPrecision}}</style>",
        1,
    )
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    width, height = (round(inches * _PIXELS_AN_INCH) for inches in size)
    return Chart(title, sentence, source, width, height, note, size[0] > _SIZE[0])

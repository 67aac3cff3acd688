"""A figure as an SVG image whose text stays text, so the reader's browser supplies the fonts."""

from __future__ import annotations

import io
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform

from hornbeam.plot import text
from hornbeam.plot.layout import POINTS_PER_INCH, GrowingFigure

_DOTS_PER_INCH = 200
_HEIGHT, _DESCENT = 1.0, 0.22
# None is wider than DejaVu Sans, for which the figure was laid out.
_FONTS = "system-ui, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
_STYLE = f" text{{font-family: {_FONTS} !important; text-rendering: geometricPrecision}}"


class _Renderer(RendererSVG):
    """Leaves space for letters that Matplotlib has no font for, and keeps lines aligned.

    Matplotlib places each of several lines by its left end. In the browser's narrower font they
    would be ragged, so here they are anchored as a single line is.
    """

    def __init__(self, alignments: dict[str, str], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._alignments = alignments
        self._alignment: str | None = None

    def open_group(self, s: str, gid: str | None = None) -> None:
        self._alignment = self._alignments.get(gid or "")
        super().open_group(s, gid)

    def get_text_width_height_descent(
        self, s: str, prop: Any, ismath: Any
    ) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text.width(s, prop.get_weight() == "bold") * size, _HEIGHT * size, _DESCENT * size

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if self._alignment in ("center", "right"):
            width = self.get_text_width_height_descent(s, prop, ismath)[0]
            shift = width / 2 if self._alignment == "center" else width
            place = (x, self.height - y + shift) if angle else (x + shift, self.height - y)
            mtext = Text(
                *place, ha=self._alignment, rotation_mode="anchor", transform=IdentityTransform()
            )
        super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)


class _Canvas(FigureCanvasBase):
    """Gives the layout engine the renderer that will draw, so that both measure text alike."""

    def __init__(self, figure: Figure, renderer: Any) -> None:
        super().__init__(figure)
        self._renderer = renderer

    def get_renderer(self) -> Any:
        return self._renderer


def new_figure(size: tuple[float, float]) -> Figure:
    figure = GrowingFigure(size, dpi=POINTS_PER_INCH, layout="constrained")
    figure.needs_fonts = False
    return figure


def write_svg(figure: Figure) -> str:
    """The figure must come from `new_figure`."""
    alignments: dict[str, str] = {}
    for at, label in enumerate(figure.findobj(Text)):
        if "\n" in label.get_text():
            label.set_gid(f"lines_{at}")
            alignments[f"lines_{at}"] = label.get_horizontalalignment()
    written, (width, height) = io.StringIO(), figure.get_size_inches()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    points = width * POINTS_PER_INCH, height * POINTS_PER_INCH
    vector = _Renderer(alignments, *points, written, image_dpi=_DOTS_PER_INCH, metadata=unsigned)
    renderer = MixedModeRenderer(figure, width, height, _DOTS_PER_INCH, vector)
    figure.draw(_Canvas(figure, renderer).get_renderer())
    vector.finalize()
    svg = written.getvalue()
    return svg[svg.index("<svg") :].replace("</style>", f"{_STYLE}</style>", 1)

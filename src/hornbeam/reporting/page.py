"""The finished page."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from html import escape
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from hornbeam.diagnostics.scores import Scores
from hornbeam.files import write_file
from hornbeam.plot.direction import END_ISOLATE, ISOLATE, isolate_names
from hornbeam.plot.text import width
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section

_WIDEST_UNWRAPPED, _PAPER_WIDTH = 7, 50


class Tile(NamedTuple):
    title: str
    value: str
    margin: str
    baseline: str


def _prose(text: str) -> Markup:
    """Isolation as markup, so that a name copied from the page has no hidden characters."""
    escaped = Markup.escape(isolate_names(text))
    return escaped.replace(ISOLATE, Markup("<bdi>")).replace(END_ISOLATE, Markup("</bdi>"))


def _unwrapped_width(listing: Listing) -> float:
    """In ems, how wide a cell may be before it wraps. A row of such cells fits on paper."""
    return round(min(_WIDEST_UNWRAPPED, _PAPER_WIDTH / len(listing.header)), 2)


def _width(cell: str | Cell) -> float:
    return width(cell.text if isinstance(cell, Cell) else cell)


def _is_crowded(listing: Listing) -> bool:
    """Whether it fits on paper only if its numbers wrap too."""
    total, most = 0.0, _unwrapped_width(listing)
    for at, (heading, *cells) in enumerate(zip(listing.header, *listing.rows, strict=False)):
        widest = max(map(_width, cells), default=0)
        total += max(
            min(_width(heading), most), widest if at in listing.numeric else min(widest, most)
        )
    return total > _PAPER_WIDTH


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("hornbeam.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["prose"] = _prose
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    environment.tests["wider"] = lambda cell, ems: _width(cell) > ems
    environment.tests["crowded"] = _is_crowded
    environment.filters["unwrapped_width"] = _unwrapped_width
    environment.tests["detailed"] = lambda cell: isinstance(cell, Cell)
    return environment.get_template("page.html")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """`str` gives its summary as plain text, and a notebook shows the page."""

    title: str
    lead: str
    """What was fitted, and what it is judged on."""
    scores: Scores
    sections: Sequence[Section]
    tiles: Sequence[Tile] = field(default=())
    appendix: Sequence[Listing] = field(default=())

    @cached_property
    def html(self) -> str:
        return _template().render(report=self, is_framed=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to one file, which needs no other and no network."""
        write_file(path, self.html.encode())

    def __repr__(self) -> str:
        marks = {"good": "ok", "check": "CHECK", "note": ""}
        lines = (f"{marks[own.status]:>5}  {own.question} {own.answer}" for own in self.sections)
        return "\n".join(map(isolate_names, [self.title, self.lead, "", *lines]))

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their styles to themselves."""
        page = _template().render(report=self, is_framed=True)
        return (
            f'<iframe title="{escape(self.title)}" sandbox="" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 900px; border: 1px solid #dde2de; border-radius: 8px">'
            "</iframe>"
        )

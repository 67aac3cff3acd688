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
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section


class Tile(NamedTuple):
    title: str
    value: str
    margin: str
    remark: str
    """What to compare the value with."""


def _prose(text: str) -> Markup:
    """Isolate right-to-left names with markup, so that a copy has no hidden characters."""
    escaped = Markup.escape(isolate_names(text))
    return escaped.replace(ISOLATE, Markup("<bdi>")).replace(END_ISOLATE, Markup("</bdi>"))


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
        lines = (f"{marks[s.status]:>5}  {s.question} {s.answer}" for s in self.sections)
        return "\n".join(map(isolate_names, [self.title, self.lead, "", *lines]))

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their styles to themselves."""
        page = _template().render(report=self, is_framed=True)
        return (
            f'<iframe title="{escape(self.title)}" sandbox="" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 900px; border: 1px solid #dde2de; border-radius: 8px">'
            "</iframe>"
        )

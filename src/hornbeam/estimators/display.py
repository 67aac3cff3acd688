"""Show what a fit chose, in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


def html_table(caption: str, rows: Iterable[Iterable[Any]], header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        shown = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        style = 'style="text-align: left; padding: 2px 8px"'
        return f"<tr>{''.join(f'<{tag} {style}>{escape(cell)}</{tag}>' for cell in shown)}</tr>"

    lines = [line("th", header)] * bool(header) + [line("td", row) for row in rows]
    return f"<p>{escape(caption)}</p><table>{''.join(lines)}</table>"

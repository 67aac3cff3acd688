"""Which cells of a table may wrap, so that any table fits on paper. Widths are in ems."""

from __future__ import annotations

from hornbeam.plot.text import width
from hornbeam.reporting.blocks import Cell, Listing

_PAPER_WIDTH = 50
"""What A4 leaves for the text of a row, after the margins and the cells' padding."""
_WIDEST_UNWRAPPED, _AMPLE_COLUMN = 7, 12


def _width(cell: str | Cell) -> float:
    return width(cell.text if isinstance(cell, Cell) else cell)


def least_column_width(listing: Listing) -> float:
    """For a printed column whose cells wrap."""
    return round(min(_AMPLE_COLUMN, _PAPER_WIDTH / len(listing.header)), 2)


def is_long(cell: str | Cell, listing: Listing) -> bool:
    return _width(cell) > min(_WIDEST_UNWRAPPED, least_column_width(listing))


def is_crowded(listing: Listing) -> bool:
    """Whether it fits on paper only if its numbers wrap too."""
    total = 0.0
    for at, (heading, *cells) in enumerate(zip(listing.header, *listing.rows, strict=False)):
        widest = max([heading, *cells], key=_width)
        needed = least_column_width(listing) if is_long(widest, listing) else _width(widest)
        total += max([needed, *map(_width, cells)]) if at in listing.numeric else needed
    return total > _PAPER_WIDTH

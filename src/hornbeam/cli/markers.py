"""Numbers such as -999, which old systems write where a value is missing."""

from __future__ import annotations

from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request
from hornbeam.data.table import Table
from hornbeam.diagnostics.markers import find_markers


def likely_markers(table: Table, request: Request) -> list[dict[str, str]]:
    """A finding for each marker, which names the columns that have it."""
    names = find_markers((name, table.column(at)) for at, name in enumerate(table.names or ()))
    return [
        {
            "column": own[0],
            "kind": "marker",
            "sentence": f"{marker} stands apart from the other values of {listing(own, 3)}. "
            f"If it marks a gap, pass {request.option('missing', marker)}.",
        }
        for marker, own in names.items()
    ]

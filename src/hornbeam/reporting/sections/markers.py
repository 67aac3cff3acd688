"""Are missing values written as numbers? The page asks this only if they seem to be."""

from __future__ import annotations

from hornbeam.data.columns import Numbers
from hornbeam.diagnostics.markers import find_markers
from hornbeam.diagnostics.wording import joined, quoted
from hornbeam.reporting.blocks import Section
from hornbeam.reporting.evidence import Evidence, sentences

_MOST_ROWS = 50_000


def section(evidence: Evidence) -> Section | None:
    rows = evidence.largest_table.sample(_MOST_ROWS)
    names = rows.inputs.names
    columns = [(quoted(names[at]), rows.inputs.column(at)) for at in evidence.checked_columns]
    found = find_markers([("the target", Numbers(rows.y))] * (rows.labels is None) + columns)
    if not found:
        return None
    answer = sentences(
        *(f"{key} stands apart from the other values of {joined(found[key])}." for key in found),
        "If it marks a missing value, read it as one (missing=, or --missing) and fit again.",
        "This page takes it for a real number.",
    )
    return Section("markers", "Are missing values written as numbers?", "check", answer)

"""Summaries of a table's columns, its copied rows and its likely markers of missing values."""

from __future__ import annotations

import datetime as dt
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, as_labels, has_value
from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request
from hornbeam.data.table import Table
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.diagnostics.markers import find_markers
from hornbeam.jit import Array

_MOST_SHOWN, _LONGEST_SHOWN = 3, 24


def profile(column: Column) -> dict[str, Any]:
    present = has_value(column)
    n_missing = np.count_nonzero(~present)
    # Scripts that read `--json` may know the count as "gaps".
    facts = {"type": "empty", "missing": n_missing, "gaps": n_missing, "distinct": 0}
    if not present.any():
        return facts
    if isinstance(column, Labels) or column.values.dtype == bool:
        codes, categories = as_labels(column)
        counts = np.bincount(codes[present])
        commonest = np.argsort(-counts, kind="stable")[:_MOST_SHOWN].tolist()
        return facts | {
            "type": "text" if isinstance(column, Labels) else "boolean",
            "distinct": np.count_nonzero(counts),
            "commonest": {categories[at]: counts[at] for at in commonest if counts[at]},
        }
    distinct = np.unique(column.values[present])
    kind, ends = "integer" if distinct.dtype.kind in "iu" else "number", distinct[[0, -1]].tolist()
    if isinstance(column, Times) and distinct.dtype.kind == "M":
        zone: Any = "UTC" if column.zone else "naive"
        kind, ends = "date", np.datetime_as_string(distinct[[0, -1]], "auto", zone).tolist()
    elif isinstance(column, Times):
        seconds = distinct[[0, -1]] / np.timedelta64(1, "s")
        kind, ends = "time", [str(dt.timedelta(seconds=end)) for end in seconds.tolist()]
    return facts | {"type": kind, "distinct": len(distinct), "lowest": ends[0], "highest": ends[1]}


def count_copies(X: Table, y: Array | None) -> int:
    """The rows that repeat an earlier one, less those that a coarse table has by chance."""
    if not (X.n_rows and X.n_columns):
        return 0
    targets = np.zeros(X.n_rows, np.int64) if y is None else np.unique(y, return_inverse=True)[1]
    distinct = distinct_rows_of(X, np.arange(X.n_rows), targets[None])
    return 0 if distinct is None else X.n_rows - distinct.count


def likely_markers(table: Table, request: Request) -> list[dict[str, str]]:
    """A finding for each number, such as -999, that seems to stand for a missing value."""
    found = find_markers((name, table.column(at)) for at, name in enumerate(table.names or ()))
    return [
        {
            "column": names[0],
            "kind": "marker",
            "sentence": f"{marker} stands apart from the other values of {listing(names, 3)}. "
            f"If it marks a missing value, pass {request.option('missing', marker)}.",
        }
        for marker, names in found.items()
    ]


def describe_values(facts: dict[str, Any]) -> str:
    if "commonest" in facts:
        shown = [
            f"{text[:_LONGEST_SHOWN]}{'...' * (len(text) > _LONGEST_SHOWN)} ({count:,})"
            for text, count in facts["commonest"].items()
        ]
        return ", ".join(shown + ["..."] * int(facts["distinct"] > len(shown)))
    ends = [facts[end] for end in ("lowest", "highest")[: facts["distinct"]]]
    return " to ".join(f"{end:.7g}" if isinstance(end, float) else str(end) for end in ends)

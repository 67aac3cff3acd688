"""Columns that give away whether a row had its event, or how long it lasted."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, has_value, plain_values
from hornbeam.data.subset import take_rows
from hornbeam.data.table import as_table
from hornbeam.diagnostics.leaks import (
    MOST_CELLS,
    Finding,
    columns_of,
    sample_size,
    search_for_leaks,
)
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import in_sentence, percent, quoted
from hornbeam.jit import Array

_FEWEST_EXPECTED, _STRAYS, _LEAST_FRACTION = 20, 0.01, 0.2
_MOST_DATE_COLUMNS, _FEWEST_SPANS, _AS_A_COPY = 20, 20, 0.99


def survival_leaks(
    X: Any, times: Array, events: Array, weights: Array | None, most_cells: int = MOST_CELLS
) -> list[tuple[str, Finding]]:
    """One finding for each such column, after what it gives away: "event" or "time"."""
    table, found = as_table(X), dict[str, tuple[str, Finding]]()
    for part, target in ("event", Labels(events, ["censored", "event"])), ("time", times):
        search = search_for_leaks(
            table, target, weights, is_classes=part == "event", most_cells=most_cells
        )
        for leak in search.leaks:
            sentence = leak.sentence.replace("the target", f"the {part}")
            found.setdefault(leak.column, (part, leak._replace(sentence=sentence)))
    rows = np.arange(len(times)) if weights is None else np.flatnonzero(weights)
    if n_sampled := sample_size(table, most_cells):
        rows = rows[sample_rows(len(rows), n_sampled)]
        columns = dict(columns_of(take_rows(table, rows)))
        times, events = times[rows].astype(np.float64), events[rows]
        patterns = {"time": _end_dates(columns, times), "event": _eventless(columns, times, events)}
        for part, matches in patterns.items():
            for name, pattern in matches:
                sentence = f"{quoted(name)} {pattern}, so check that it is known when a row begins."
                found.setdefault(name, (part, Finding(name, "leak", sentence)))
    return list(found.values())


def _end_dates(columns: dict[str, Column], times: Array) -> Iterator[tuple[str, str]]:
    """An end date may say little alone, and yet give the time away beside the start date."""
    seconds = {
        name: (column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        for name, column in columns.items()
        if isinstance(column, Times) and column.values.dtype.kind == "M"
    }
    for start, end in permutations(list(seconds)[:_MOST_DATE_COLUMNS], 2):
        spans = seconds[end] - seconds[start]
        spans, lasted = spans[~np.isnan(spans)], times[~np.isnan(spans)]
        can_tell = len(spans) >= _FEWEST_SPANS and np.ptp(spans) and np.ptp(lasted)
        if can_tell and np.corrcoef(spans, lasted)[0, 1] >= _AS_A_COPY:
            yield end, f"minus {quoted(start)} tells how long each row lasted"


def _eventless(
    columns: dict[str, Column], times: Array, events: Array
) -> Iterator[tuple[str, str]]:
    """What is measured when a row ends has one value in all the rows that outlast the study.

    Rows that were censored for other reasons hide this from a search for a copy of the event.
    """
    _, steps, n_ending = np.unique(times, return_inverse=True, return_counts=True)
    hazards = np.cumsum(np.bincount(steps, events) / np.cumsum(n_ending[::-1])[::-1])[steps]
    for name, column in columns.items():
        keys = column.codes if isinstance(column, Labels) else plain_values(column)
        _, first, cells = np.unique(keys, return_index=True, return_inverse=True)
        expected, observed = np.bincount(cells, hazards), np.bincount(cells, events)
        is_eventless = (expected >= _FEWEST_EXPECTED) & (observed <= _STRAYS * expected)
        if is_eventless[cells].mean() >= _LEAST_FRACTION:
            at = int((np.bincount(cells) * is_eventless).argmax())
            is_filled = has_value(column)[first[at]]
            value = in_sentence(plain_values(column)[first[at]]) if is_filled else "missing"
            fraction, none = percent(np.mean(cells == at), 0), "almost " * bool(observed[at])
            yield name, f"is {value} in {fraction} of the rows, {none}none of which had the event"

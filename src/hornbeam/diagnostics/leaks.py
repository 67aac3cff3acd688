"""Columns that a model should probably not be given: identifiers, and stand-ins for the target."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, plain_values, take_rows
from hornbeam.data.files.target import looks_like_classes
from hornbeam.data.series import from_sequence
from hornbeam.data.table import Table, as_table
from hornbeam.data.targets import one_a_row
from hornbeam.jit import Array

_FEWEST_ROWS, _MOST_ROWS = 20, 20_000
_MOST_CELLS = 10_000_000
_NEAR_PERFECT = 0.98
_FEWEST_CHANCE_ERRORS = 10
"""With fewer to be expected, making none proves nothing."""
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_])|[a-z](Id|ID)$")


class Finding(NamedTuple):
    column: str
    kind: Literal["id", "leak"]
    sentence: str


def likely_ids(X: Any) -> list[Finding]:
    """Columns that name rows rather than describe them. A large table is sampled."""
    table = as_table(X)
    findings = []
    for name, column in _sampled_columns(table, _sample(table)):
        reason = _sign_of_id(name, column, table.n_rows)
        if reason:
            sentence = f"{name!r} looks like an identifier: {reason}."
            findings.append(Finding(name, "id", sentence))
    return findings


def likely_leaks(X: Any, y: Any, *, is_classes: bool | None = None) -> list[Finding]:
    """Columns that alone predict the target almost perfectly, out of sample.

    Each row is predicted by its neighbour in the order of the column, so no row sees its own
    target. Amounts are compared by rank, so that a few large ones do not decide. By default
    the target's values say whether it holds classes. A large table is sampled.
    """
    table = as_table(X)
    rows = _sample(table)
    if not len(rows):
        return []
    target = from_sequence(one_a_row(y, table.n_rows, "y"), "y")
    if is_classes is None:
        is_classes = looks_like_classes(plain_values(target))
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(len(rows))  # Neither ties nor levels may keep the order of the file.
    keys = _sort_keys(take_rows(target, rows), rng)[shuffled]
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    chance_errors = len(rows) - (counts**2).sum() / len(rows) - (len(counts) - 1) * is_classes
    if chance_errors < _FEWEST_CHANCE_ERRORS:
        return []
    ranks = (np.cumsum(counts) - counts / 2)[codes]
    findings = []
    for name, column in _sampled_columns(table, rows):
        keys = _sort_keys(column, rng)[shuffled]
        order = np.argsort(keys, kind="stable")
        steps = np.diff(ranks[order])
        if isinstance(column, Labels):  # Levels have no neighbours.
            steps = steps[np.diff(keys[order]) == 0]
            if len(steps) < len(rows) / 2:
                continue
        if is_classes:  # Even a perfect order steps once from each class to the next.
            errors = max(int(np.count_nonzero(steps)) - (len(counts) - 1), 0)
            explained = 1 - errors / (chance_errors * len(steps) / len(rows))
        else:
            explained = 1 - np.mean(steps**2) / (2 * ranks.var())
        if explained >= _NEAR_PERFECT:
            sentence = (
                f"{name!r} alone predicts the target almost perfectly (it explains {explained:.1%} "
                "of the variation), so check that it is known before the outcome is."
            )
            findings.append(Finding(name, "leak", sentence))
    return findings


def _sample(table: Table) -> Array:
    """Rows in their order; none if the table is too short, or too wide, to tell anything."""
    count = min(table.n_rows, _MOST_ROWS, _MOST_CELLS // max(table.n_columns, 1))
    if count < _FEWEST_ROWS:
        return np.empty(0, np.intp)
    return np.sort(np.random.default_rng(0).choice(table.n_rows, count, replace=False))


def _sampled_columns(table: Table, rows: Array) -> Iterator[tuple[str, Column]]:
    if not len(rows):
        return
    sampled = as_table(table.matrix.tocsr()[rows].toarray()) if table.is_sparse else None
    for at in range(table.n_columns):
        name = f"x[{at}]" if table.names is None else str(table.names[at])
        yield name, take_rows(table.column(at), rows) if sampled is None else sampled.column(at)


def _sort_keys(column: Column, rng: np.random.Generator) -> Array:
    if isinstance(column, Labels):
        return rng.permutation(len(column.levels) + 1)[column.codes]
    return plain_values(column)


def _sign_of_id(name: str, column: Column, n_rows: int) -> str | None:
    if isinstance(column, Numbers):
        values = plain_values(column)
        values = values[np.isfinite(values)]
        if values.dtype.kind == "f" and np.any(values != np.rint(values)):
            return None
    elif isinstance(column, Labels):
        values = column.codes[column.codes >= 0]
    else:
        return None
    if len(values) < _FEWEST_ROWS:
        return None
    share = len(np.unique(values)) / len(values)
    if isinstance(column, Numbers):
        if share == 1 and float(values.max()) - float(values.min()) < 1.25 * n_rows:
            return "it numbers the rows"
    elif share >= 0.95:
        return "nearly every row has its own text"
    if share >= 0.5 and _ID_NAME.search(name):
        return "it is named like one, and most of its values differ"
    return None

"""Data drift: what new rows hold that the training rows did not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import betabinom

from hornbeam.core.column_kind import Unordered
from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.data.files.target import has_value
from hornbeam.data.inference import find_columns
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import Inputs
from hornbeam.diagnostics.statistics import bin_edges, commonest
from hornbeam.diagnostics.wording import cell, listed, percent, quoted
from hornbeam.jit import Array

_BY_CHANCE, _LEAST_FRACTION, _LEAST_RISE = 1e-4, 0.005, 0.05
_BINS, _LEAST_SHIFT, _SHIFTS_BY_CHANCE = 10, 0.15, 2.5
_MANY_SINGLE = 5
Kind = Literal[
    "new categories", "new missing values", "more missing values", "out of range", "shifted"
]


class Change(NamedTuple):
    column: str
    kind: Kind
    rows: Array
    """Positions of the rows that it touches; none for a shift."""
    share: float
    """The fraction of the rows that it touches, or that would have to move to undo a shift."""
    detail: str
    may_be_chance: bool = False
    """For new categories that are so rare that only the training rows could tell."""


@dataclass(frozen=True)
class Changes(Result):
    """How a table differs from the training table.

    Attributes
    ----------
    changes : tuple
        The largest come first. Each has a `column`, a `kind`, a `detail` in words, the positions
        of the `rows` that it touches, and their fraction of the table as `share`.
    unchecked : tuple of str
        The columns in which only `X_train` could show new categories, because an imported model
        keeps no list of those that it was trained on.
    """

    changes: tuple[Change, ...]
    unchecked: tuple[str, ...] = ()

    def _columns(self) -> dict[str, Any]:
        names = ("column", "kind", "share", "detail")
        return {name: [getattr(change, name) for change in self.changes] for name in names}


@documented("drift = hb.diagnostics.changes(classifier, X_test, X)")
def changes(
    model: Any, X: Any, X_train: Any = None, *, columns: Sequence[str | int] | None = None
) -> Changes:
    """Find new categories, missing values, values out of range and shifts in the columns of `X`.

    Parameters
    ----------
    X_train : table, optional
        The training rows. Without them, only unknown categories can be found.
    """
    new = Inputs(model, X)
    old = None if X_train is None else Inputs(model, X_train)
    chosen = None if columns is None else find_columns(new.schema, columns, "changes")
    if new.n_rows == 0 or (old is not None and old.n_rows == 0):
        raise ValueError("changes needs rows in X, and in X_train if it is given.")
    names, found, unchecked = new.names, [], []
    n_fitted = sum(record.n_rows for record in model.fitted_.training_rows) or new.n_rows
    for number in range(new.n_columns) if chosen is None else chosen:
        kind = new.schema.kinds.get(number)
        if old is not None:
            differences = _compare(column := new.column(number), old.column(number))
        elif isinstance(kind, Categories):
            differences = _new_categories(column := new.column(number), set(kind.categories))
        else:
            unchecked += [names[number]] * isinstance(kind, Unordered)
            continue
        for what, touched, detail in differences:
            rows = np.flatnonzero(touched) if np.ndim(touched) else np.empty(0, np.intp)
            is_rare = old is None and not _has_common_category(column, touched, n_fitted)
            fraction = float(np.mean(touched))
            found.append(Change(names[number], what, rows, fraction, detail, is_rare))
    return Changes(tuple(sorted(found, key=lambda change: -change.share)), tuple(unchecked))


Found = Iterator[tuple[Kind, Any, str]]
"""The kind of change, whether each row is touched (or the size of a shift), and the detail."""


def _compare(new: Column, old: Column) -> Found:
    is_missing, was_missing = ~has_value(new), ~has_value(old)
    rise = is_missing.mean() - was_missing.mean()
    if is_missing.any() and not was_missing.any():
        yield "new missing values", is_missing, "Training had none."
    elif rise > _LEAST_RISE and _is_rise(is_missing, was_missing.sum(), old):
        yield "more missing values", is_missing, f"Training had {percent(was_missing.mean())}."
    if isinstance(new, Labels) and isinstance(old, Labels):
        known = set(commonest(old))
        # As many rows of a random split would be new as have a category to themselves.
        n_single = int(np.count_nonzero(np.bincount(old.codes[~was_missing]) == 1))
        for found in _new_categories(new, known):
            is_common = _has_common_category(new, found[1], len(old.codes))
            if is_common or n_single < _MANY_SINGLE or _is_rise(found[1], n_single, old):
                yield found
        yield from _shifted_categories(new, old, known)
    elif type(new) is type(old) and not (is_missing.all() or was_missing.all()):
        values, earlier = plain_values(new), plain_values(old)[~was_missing]
        low, high = earlier.min(), earlier.max()
        is_outside = (values < low) | (values > high)
        values = values[~is_missing]
        if is_outside.mean() >= _LEAST_FRACTION and _is_rise(is_outside, 1, old):
            scale = float(high) - float(low) if earlier.dtype.kind == "f" else None
            ends = (cell(end, scale) for end in (low, high, values.min(), values.max()))
            yield "out of range", is_outside, "Training had {} to {}; now {} to {}.".format(*ends)
        else:
            yield from _shifted_values(values, earlier)


def _is_rise(touched: Array, n_before: int, old: Column) -> bool:
    """Whether so many rows would seldom be touched, if `n_before` of the old ones were."""
    n_old = len(old[0])
    prior = n_before + 1, max(n_old - n_before, 1)
    # Only the lower tail is summed, so this takes no longer than the rows touched.
    below = betabinom.pmf(np.arange(touched.sum()), len(touched), *prior).sum()
    return bool(1 - below < _BY_CHANCE)


def _has_common_category(column: Any, is_new: Array, n_old: int) -> bool:
    """Whether a new category has too many rows for a random split to have put them all here."""
    chance = (len(is_new) / (len(is_new) + n_old)) ** np.bincount(column.codes[is_new]).max()
    return bool(chance * len(np.unique(column.codes)) < _BY_CHANCE)


def _new_categories(column: Any, known: set[str]) -> Found:
    is_new = np.array([name not in known for name in column.categories] + [False])[column.codes]
    if is_new.any():
        yield "new categories", is_new, f"{listed(commonest(column, is_new))}."


def _shift(new: Array, old: Array, n_bins: int) -> tuple[Array, Array, float]:
    """Each bin's fraction of both, and the distance between them if it is large and not chance."""
    now, before = (np.bincount(bins, minlength=n_bins) / max(len(bins), 1) for bins in (new, old))
    distance, pooled = np.abs(now - before).sum() / 2, (now + before) / 2
    noise = np.sqrt(1 / max(len(new), 1) + 1 / max(len(old), 1))
    chance = noise * np.sqrt(pooled * (1 - pooled) / (2 * np.pi)).sum()
    # With few bins the distance varies more from sample to sample than its mean says.
    threshold = max(_SHIFTS_BY_CHANCE * chance, 2.2 * noise, _LEAST_SHIFT)
    return now, before, float(distance) if distance > threshold else 0.0


def _shifted_values(new: Array, old: Array) -> Found:
    edges = bin_edges(old, _BINS)
    bins = np.searchsorted(edges, new), np.searchsorted(edges, old)
    now, before, distance = _shift(*bins, len(edges) + 1)
    if not distance:
        return
    most = int(np.abs(now - before).argmax())
    values = np.unique(np.append(new[bins[0] == most], old[bins[1] == most]))
    if len(values) == 1:
        yield "shifted", distance, _moved(cell(values[0]), before[most], now[most])
    else:
        parts = np.sort(old), np.sort(new)
        ends = (cell(part[len(part) * tenth // 10]) for part in parts for tenth in (1, 9))
        yield "shifted", distance, "The middle 80% was {} to {}; now {} to {}.".format(*ends)


def _moved(value: str, before: float, now: float) -> str:
    return f"{value} was in {percent(before)} of the rows; now {percent(now)}."


def _shifted_categories(new: Labels, old: Labels, known: set[str]) -> Found:
    positions = {name: at for at, name in enumerate(old.categories) if name in known}
    codes = np.array([positions.get(name, -1) for name in new.categories] + [-1])[new.codes]
    is_known, was_present = codes >= 0, old.codes >= 0
    now, before, distance = _shift(codes[is_known], old.codes[was_present], len(old.categories))
    # The rows of new categories are a separate finding, and this is about the rest.
    if (distance := distance * is_known.mean()) > _LEAST_SHIFT:
        now, before = now * is_known.mean(), before * was_present.mean()
        most = int(np.abs(now - before).argmax())
        yield "shifted", distance, _moved(quoted(old.categories[most]), before[most], now[most])

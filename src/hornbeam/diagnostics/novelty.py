"""What new rows hold that the training rows did not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import betabinom

from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.data.inference import find_columns
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.results import Result
from hornbeam.diagnostics.bands import band_edges
from hornbeam.diagnostics.inputs import Inputs, gaps
from hornbeam.diagnostics.wording import cell, joined, percent, quoted
from hornbeam.jit import Array

_BY_CHANCE, _LEAST_SHARE, _LEAST_RISE = 1e-4, 0.005, 0.05
_BANDS, _LEAST_SHIFT, _SHIFTS_BY_CHANCE = 10, 0.15, 2.5
_MANY_SINGLE = 5
Kind = Literal["new categories", "new gaps", "more gaps", "out of range", "shifted"]


class Change(NamedTuple):
    column: str
    kind: Kind
    rows: Array
    """Positions of the rows that it touches; none for a shift."""
    share: float
    """Of the rows; for a shift, of those that would have to move to undo it."""
    detail: str
    may_be_chance: bool = False
    """For new categories that are so rare that only the training rows could tell."""


@dataclass(frozen=True)
class Changes(Result):
    """The largest come first."""

    changes: tuple[Change, ...]

    def _columns(self) -> dict[str, Any]:
        names = ("column", "kind", "share", "detail")
        return {name: [getattr(own, name) for own in self.changes] for name in names}


def changes(
    model: Any, X: Any, X_train: Any = None, *, columns: Sequence[str | int] | None = None
) -> Changes:
    """Categories, gaps and ranges that are new in `X`, and columns whose values have shifted.

    Without `X_train`, only categories that the model does not know can be found.
    """
    new = Inputs(model, X)
    old = None if X_train is None else Inputs(model, X_train)
    numbers: Any = range(new.n_columns)
    if columns is not None:
        numbers = find_columns(new.schema, columns, "changes")
    if new.n_rows == 0 or (old is not None and old.n_rows == 0):
        raise ValueError("changes needs rows in X, and in X_train if it is given.")
    names, found = new.names, []
    n_fitted = sum(record.n_rows for record in model.fitted_.training_rows) or new.n_rows
    for number in numbers:
        kind = new.schema.kinds.get(number)
        if old is not None:
            own = _compare(new.column(number), old.column(number))
        elif isinstance(kind, Categories):
            own = _new_categories(new.column(number), set(kind.categories))
        else:
            continue
        for what, touched, detail in own:
            rows = np.flatnonzero(touched) if np.ndim(touched) else np.empty(0, np.intp)
            is_rare = old is None and not _has_common_category(
                new.column(number), touched, n_fitted
            )
            fraction = float(np.mean(touched))
            found.append(Change(names[number], what, rows, fraction, detail, is_rare))
    return Changes(tuple(sorted(found, key=lambda change: -change.share)))


Found = Iterator[tuple[Kind, Any, str]]
"""With whether each row is touched, or the size of a shift."""


def _compare(new: Column, old: Column) -> Found:
    is_missing_value, was_missing = gaps(new), gaps(old)
    if is_missing_value.any() and not was_missing.any():
        yield "new gaps", is_missing_value, "Training had none."
    elif is_missing_value.mean() > was_missing.mean() + _LEAST_RISE and _is_rise(
        is_missing_value, was_missing.sum(), old
    ):
        yield "more gaps", is_missing_value, f"Training had {percent(was_missing.mean())}."
    if isinstance(new, Labels) and isinstance(old, Labels):
        known = {old.categories[code] for code in np.unique(old.codes[~was_missing]).tolist()}
        # As many rows of a random split would be new as have a category to themselves.
        n_single = int(np.count_nonzero(np.bincount(old.codes[~was_missing]) == 1))
        for found in _new_categories(new, known):
            is_common = _has_common_category(new, found[1], len(old.codes))
            if is_common or n_single < _MANY_SINGLE or _is_rise(found[1], n_single, old):
                yield found
        yield from _shifted_categories(new, old, known)
    elif type(new) is type(old) and not (is_missing_value.all() or was_missing.all()):
        values, earlier = plain_values(new), plain_values(old)[~was_missing]
        low, high = earlier.min(), earlier.max()
        is_outside = (values < low) | (values > high)
        values = values[~is_missing_value]
        if is_outside.mean() >= _LEAST_SHARE and _is_rise(is_outside, 1, old):
            scale = float(high) - float(low) if earlier.dtype.kind == "f" else None
            ends = (cell(own, scale) for own in (low, high, values.min(), values.max()))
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
    is_new = np.array([level not in known for level in column.categories] + [False])[column.codes]
    if is_new.any():
        codes, counts = np.unique(column.codes[is_new], return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")].tolist()
        shown = [quoted(column.categories[code]) for code in commonest[:3]]
        yield "new categories", is_new, f"{joined(shown + [''] * (len(codes) - len(shown)))}."


def _shares(new: Array, old: Array, n_bands: int) -> tuple[Array, Array, float]:
    """Each band's share of both, and the distance between them if that is large and not chance."""
    now, before = (np.bincount(own, minlength=n_bands) / max(len(own), 1) for own in (new, old))
    if not len(new):
        return now, before, 0.0
    distance, pooled = np.abs(now - before).sum() / 2, (now + before) / 2
    chance = np.sqrt(pooled * (1 - pooled) * (1 / len(new) + 1 / len(old)) / (2 * np.pi)).sum()
    # With few bands the distance varies more from sample to sample than its mean says.
    bar = max(_SHIFTS_BY_CHANCE * chance, 2.2 * (1 / len(new) + 1 / len(old)) ** 0.5, _LEAST_SHIFT)
    return now, before, float(distance) if distance > bar else 0.0


def _shifted_values(new: Array, old: Array) -> Found:
    edges = band_edges(old, _BANDS)
    bands = np.searchsorted(edges, new), np.searchsorted(edges, old)
    now, before, distance = _shares(*bands, len(edges) + 1)
    if not distance:
        return
    most = int(np.abs(now - before).argmax())
    values = np.unique(np.append(new[bands[0] == most], old[bands[1] == most]))
    if len(values) == 1:
        yield "shifted", distance, _moved(cell(values[0]), before[most], now[most])
    else:
        ranges = (
            "{} to {}".format(*(cell(own[len(own) * tenth // 10]) for tenth in (1, 9)))
            for own in map(np.sort, (old, new))
        )
        yield "shifted", distance, "The middle 80% was {}; now {}.".format(*ranges)


def _moved(value: str, before: float, now: float) -> str:
    return f"{value} was in {percent(before)} of the rows; now {percent(now)}."


def _shifted_categories(new: Labels, old: Labels, known: set[str]) -> Found:
    positions = {level: at for at, level in enumerate(old.categories) if level in known}
    codes = np.array([positions.get(level, -1) for level in new.categories] + [-1])[new.codes]
    now, before, distance = _shares(
        codes[codes >= 0], old.codes[old.codes >= 0], len(old.categories)
    )
    # The rows of new categories have their own finding, and this is of the rest.
    if (distance := distance * np.mean(codes >= 0)) > _LEAST_SHIFT:
        now, before = now * np.mean(codes >= 0), before * np.mean(old.codes >= 0)
        most = int(np.abs(now - before).argmax())
        yield "shifted", distance, _moved(quoted(old.categories[most]), before[most], now[most])

"""A sample of the targets in the order of a date, from which trends and cycles are judged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.sampling import spaced_rows
from hornbeam.jit import Array

_SAMPLE_ROWS, _MAX_CLASSES, _CLIPPED = 2**13, 8, 0.001
_MAX_COLUMNS, _BINS, _ROWS_FOR_BINS, _ROWS_PER_CATEGORY = 32, 16, 512, 8
_NOTABLE_EFFECT, _PASSES, _SETTLED = 0.02, 12, 0.001


class DatedSample(NamedTuple):
    """Rows of all workers that have a date in one column, sorted by that date."""

    instants: Array
    targets: Array
    """Outputs × rows."""
    weights: Array
    others: Array
    """Columns × rows: the keys of some columns that are not dates."""
    are_categories: Array

    def adjusted(self, steps: Array) -> DatedSample:
        """The sample with the effects of other columns removed, estimated within `steps` of time.

        If large shops open over the years, mean sales rise though no shop's do. That is no trend.
        """
        by_step = _Grouping(np.cumsum(np.diff(steps, prepend=steps[:1]) != 0), self.weights)
        by_column = []
        for keys, is_category in zip(self.others, self.are_categories, strict=True):
            some = keys if is_category else np.sort(keys[:: len(keys) // _ROWS_FOR_BINS + 1])
            edges = np.unique(some if is_category else some[:: -(-len(some) // _BINS)])
            if len(edges) * _ROWS_PER_CATEGORY <= len(keys):
                by_column.append(_Grouping(np.searchsorted(edges, keys), self.weights))
        targets = [_without_effects(y, by_step, by_column) for y in self.targets]
        return self._replace(targets=np.array(targets))


class _Grouping:
    def __init__(self, codes: Array, weights: Array) -> None:
        self._codes, self._weights, self._totals = codes, weights, np.bincount(codes, weights)
        self.by_chance = len(self._totals) / len(codes)
        """The fraction of a variance that its means explain in noise."""

    def means(self, values: Array) -> Array:
        """For each row, the weighted mean of its group."""
        totals = np.bincount(self._codes, values * self._weights)
        return np.asarray((totals / np.where(self._totals > 0, self._totals, 1))[self._codes])


def _without_effects(y: Array, by_step: _Grouping, by_column: list[_Grouping]) -> Array:
    """Remove the effects by backfitting. What time could explain too is left in."""
    within = y - by_step.means(y)
    noise = within.var()
    notable = [
        column
        for column in by_column
        if column.means(within).var() > (_NOTABLE_EFFECT + column.by_chance) * noise
    ]
    for _ in range(_PASSES if notable else 0):
        before = y
        for column in notable:
            y = y - column.means(y - by_step.means(y))
        if (y - before).var() <= _SETTLED * (y - by_step.means(y)).var():
            break
    return y


def dated_samples(
    features: Features,
    schema: Schema,
    columns: list[int],
    rows: Array,
    y: Array,
    weights: Array | None,
) -> list[DatedSample]:
    """One for each column. `y` is outputs × `rows`, and classes become indicators."""
    places, counts = spaced_rows(np.arange(len(rows)), _SAMPLE_ROWS), schema.category_counts
    others = np.setdiff1d(np.arange(schema.n_columns), [column for column, _ in schema.derived])
    others = others[np.argsort(counts[others] < 0, kind="stable")[:_MAX_COLUMNS]]
    wanted = features.select(np.append(columns, others))
    all_keys, other_keys = np.split(
        workers.joined(read_rows(wanted, rows[places]), 1), [len(columns)]
    )
    y = _as_numbers(workers.joined(y[:, places], 1))
    weights = np.ones(y.shape[1]) if weights is None else workers.joined(weights[places])
    samples = []
    for column, keys in zip(columns, all_keys, strict=True):
        kind, order = schema.kinds[column], np.argsort(keys, kind="stable")
        assert isinstance(kind, Instants)
        order = order[np.count_nonzero(keys == MISSING) :]
        instants, parts = keys[order].view(f"M8[{kind.unit}]"), (y, weights, other_keys)
        targets, kept, held = (part.take(order, -1) for part in parts)
        samples.append(DatedSample(instants, targets, kept, held, counts[others] >= 0))
    return samples


def _as_numbers(y: Array) -> Array:
    if y.dtype.kind != "i":
        return np.asarray(np.clip(y, *np.quantile(y, [_CLIPPED, 1 - _CLIPPED], 1, keepdims=True)))
    labels = np.argsort(-np.bincount(y[0]), kind="stable")[:_MAX_CLASSES]
    return np.array([y[0] == label for label in ([1] if len(labels) == 2 else labels)], float)

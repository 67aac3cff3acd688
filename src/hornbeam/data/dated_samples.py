"""A sample of the targets in the order of a date, from which trends and cycles are judged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core import peers
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Instants, Schema
from hornbeam.data.sampling import spaced_rows
from hornbeam.jit import Array

_SAMPLE_ROWS, _MOST_CLASSES, _CLIPPED = 2**14, 8, 0.001
_MOST_COLUMNS, _BINS, _ROWS_A_CATEGORY = 32, 16, 8
_NOTABLE_EFFECT, _PASSES = 0.02, 12


class DatedSample(NamedTuple):
    """Rows of all workers that have a date in one column, in the order of that."""

    instants: Array
    targets: Array
    """Outputs × rows."""
    weights: Array
    others: Array
    """Columns × rows: the keys of some columns that are not dates."""
    are_categories: Array

    def adjusted(self, steps: Array) -> DatedSample:
        """Less what the other columns explain among the rows of one of the `steps` of time.

        If large shops open over the years, mean sales rise though no shop's do. That is no trend.
        """
        steps = np.unique(steps, return_inverse=True)[1]
        targets = [self._adjusted(y, steps) for y in self.targets]
        return self._replace(targets=np.array(targets))

    def _means(self, values: Array, codes: Array) -> Array:
        totals = np.bincount(codes, self.weights)
        return np.asarray(np.bincount(codes, values * self.weights)[codes] / totals[codes])

    def _adjusted(self, y: Array, steps: Array) -> Array:
        within, telling = y - self._means(y, steps), []
        for keys, is_category in zip(self.others, self.are_categories, strict=True):
            values = np.sort(keys)
            edges = np.unique(values if is_category else values[:: -(-len(keys) // _BINS)])
            if len(edges) * _ROWS_A_CATEGORY <= len(keys):
                codes = np.searchsorted(edges, keys)
                by_chance = len(edges) / len(keys)
                if self._means(within, codes).var() > (_NOTABLE_EFFECT + by_chance) * within.var():
                    telling.append(codes)
        adjusted = y
        for codes in telling * _PASSES:
            adjusted = adjusted - self._means(adjusted - self._means(adjusted, steps), codes)
        return adjusted


def dated_samples(
    features: Features,
    schema: Schema,
    columns: list[int],
    rows: Array,
    y: Array,
    weights: Array | None,
) -> list[DatedSample]:
    """One for each column. `y` is outputs × `rows`, and classes become indicators."""
    places, counts = spaced_rows(np.arange(len(rows)), _SAMPLE_ROWS), schema.level_counts
    others = np.setdiff1d(np.arange(schema.n_columns), [column for column, _ in schema.derived])
    others = others[np.argsort(counts[others] < 0, kind="stable")[:_MOST_COLUMNS]]
    wanted = features.select(np.append(columns, others))
    all_keys, other_keys = np.split(
        peers.joined(read_rows(wanted, rows[places]), 1), [len(columns)]
    )
    y = _as_numbers(peers.joined(y[:, places], 1))
    weights = np.ones(y.shape[1]) if weights is None else peers.joined(weights[places])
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
    labels = np.argsort(-np.bincount(y[0]), kind="stable")[:_MOST_CLASSES]
    return np.array([y[0] == label for label in ([1] if len(labels) == 2 else labels)], float)

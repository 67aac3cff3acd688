"""Cap targets so far from all others that a model of the mean would learn nothing else.

A typing slip or a code such as 999999 is too rare to be learned, and every new row that shared a
leaf with it would get an absurd prediction. It is fitted as the most extreme ordinary target.
"""

from __future__ import annotations

import warnings

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.features import Features, SparseFeatures, read_rows
from hornbeam.data.sampling import spaced_rows
from hornbeam.jit import Array

_MAX_OUTLIERS, _ROWS_FOR_EACH = 10, 40
_TIMES_THE_NEXT, _TIMES_IF_SKEWED = 5, 10
_LEAST_HARM = 0.25
"""Outliers are left alone if their squared distance from the median is under this fraction of
that of all the other targets."""
_MIN_ORDINARY = 10
"""With fewer targets that differ from the median, there is no telling what is ordinary."""
_CANDIDATES, _SAMPLE_ROWS, _MAX_COLUMNS = 128, 1024, 4096
_UNLIKELY = 0.05


def cap_target_outliers(
    y: Array,
    features: Features,
    rows: Array,
    weights: Array | None,
    shifts: Array | None = None,
    scales: Array | None = None,
    is_skewed: bool = False,
) -> Array:
    """`y` itself, which is outputs × `rows`, or a copy with its outliers capped.

    An offset is given as `shifts`, which add to the targets, or `scales`, which multiply them.
    Where the loss expects a long tail, `is_skewed`, a target must be farther out.
    """
    capped, times = y, _TIMES_IF_SKEWED if is_skewed else _TIMES_THE_NEXT
    for output, given in enumerate(y):
        values = given - (0 if shifts is None else shifts[output])
        values = values if scales is None else values / scales
        places, caps = _find_outliers(values, features, rows, weights, times)
        if n_outliers := workers.count(places):
            capped = y.copy() if capped is y else capped
            caps = caps if scales is None else caps * scales[places]
            capped[output, places] = caps + (0 if shifts is None else shifts[output, places])
            first_row = workers.first(range(features.n_rows))
            row, value, cap = (
                workers.joined(part)[0]
                for part in (rows[places] + first_row, given[places], capped[output, places])
            )
            others = f", and so for {n_outliers - 1} more like it" * (n_outliers > 1)
            warnings.warn(
                f"y is {value:.6g} at row {row}, over {times} times as far from "
                f"the median as the other targets. It is taken as {cap:.6g}{others}.",
                stacklevel=2,
            )
    return capped


def cap_like_training(y: Array, training: Array) -> Array:
    """Validation targets, capped if a few lie far outside the range of the training targets."""
    low, high = (
        workers.lowest(training.min(0, initial=np.inf)),
        workers.highest(training.max(0, initial=-np.inf)),
    )
    capped = np.clip(y, low, high)
    is_outlier = (np.abs(y - capped) > _TIMES_IF_SKEWED * (high - low)) & (high > low)
    n_outliers = workers.total(np.count_nonzero(is_outlier))
    return np.where(is_outlier, capped, y) if 0 < n_outliers <= _MAX_OUTLIERS else y


def _find_outliers(
    values: Array, features: Features, rows: Array, weights: Array | None, times: int
) -> tuple[Array, Array]:
    """The places of this worker's outliers, and what each is capped at."""
    nothing = np.empty(0, np.int64), np.empty(0)
    sample = spaced_rows(np.arange(len(rows)), _SAMPLE_ROWS)
    median = np.median(workers.joined(values[sample]))
    distances = np.abs(values - median)
    n_others = max(len(rows) - _CANDIDATES, 0)
    farthest = np.sort(
        workers.joined(np.partition(distances, n_others)[n_others:] if n_others else distances)
    )
    farthest = farthest[farthest > 0][::-1][:_CANDIDATES]
    breaks = np.flatnonzero(farthest[:-1] > times * farthest[1:])
    most = min(_MAX_OUTLIERS, max(workers.count(rows) // _ROWS_FOR_EACH, 1))
    for last in breaks[breaks < len(farthest) - _MIN_ORDINARY][::-1].tolist():
        is_outlier = distances >= farthest[last]
        places = np.flatnonzero(is_outlier)
        squares = np.square(distances / farthest[0]) * (1 if weights is None else weights)
        if sums.total(squares[places]) <= _LEAST_HARM * sums.total(squares[~is_outlier]):
            continue
        informative = _informative_features(features, rows[places])
        keys = workers.joined(read_rows(informative, rows[places]), 1)
        n_distinct = np.unique(
            np.vstack([keys, workers.joined(values[places]).view(np.int64)]), axis=1
        ).shape[1]
        if n_distinct > most or _have_common_cause(keys, n_distinct, informative, rows[sample]):
            continue
        ordinary = values[~is_outlier]
        low = workers.lowest(ordinary.min(initial=np.inf))
        return places, np.clip(values[places], low, workers.highest(ordinary.max(initial=-np.inf)))
    return nothing


def _informative_features(features: Features, rows: Array) -> Features:
    """Of a sparse table, only those in which the rows store something."""
    if not isinstance(features, SparseFeatures):
        return features
    return features.select(np.unique(features.keys[rows].tocoo().col)[:_MAX_COLUMNS])


def _have_common_cause(keys: Array, n_distinct: int, features: Features, sample: Array) -> bool:
    """Whether the rows lie closer together in some feature than chance would put them."""
    if not len(keys):
        return False
    others = workers.joined(read_rows(features, sample), 1)
    if n_distinct == 1:  # Only a flag that no other row has can explain a single row.
        return bool(np.any((others == others[:, :1]).all(axis=1) & (keys[:, 0] != others[:, 0])))
    is_among = (others >= keys.min(axis=1)[:, None]) & (others <= keys.max(axis=1)[:, None])
    narrowest = max(is_among.mean(axis=1).min(), 1 / workers.count(sample))
    return bool(len(keys) * n_distinct * narrowest ** (n_distinct - 1) < _UNLIKELY)

"""Groups of rows, each told by one column, on which a model errs more than chance explains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm, rankdata

from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.data.inference import find_columns
from hornbeam.data.results import Result
from hornbeam.diagnostics.bands import band_edges, band_means, effective_counts
from hornbeam.diagnostics.inputs import gaps
from hornbeam.diagnostics.judged import Judged, require_judged
from hornbeam.diagnostics.wording import cell
from hornbeam.jit import Array

_BANDS, _FEWEST_ROWS, _LEAST_SHARE = 8, 20, 0.005
_LEAST_RATIO, _FALSE_ALARMS, _MOST_OVERLAP = 1.2, 0.02, 0.7


@dataclass(frozen=True)
class WeakSpots(Result):
    """The worst come first. Groups may overlap."""

    column: Array
    condition: Array
    """Such as "is over 40"."""
    n_rows: Array
    error: Array
    """The share of wrong answers, or the mean absolute error."""
    overall: float
    """The same for all rows."""


def segments(column: Column, n_bands: int = _BANDS) -> tuple[Array, Callable[[int], str]]:
    """Each row's segment, with 0 for a gap, and a way to describe one."""
    if isinstance(column, Labels):
        levels = [None, *column.categories]
        return column.codes.astype(np.intp) + 1, lambda at: f"is {cell(levels[at])}"
    values, is_missing_value = plain_values(column), gaps(column)
    edges = band_edges(values[~is_missing_value], n_bands)
    bands = np.where(is_missing_value, 0, np.searchsorted(edges, values) + 1)

    def describe(band: int) -> str:
        own = values[bands == band]
        low, high = own.min(), own.max()
        if band == 0 or low == high:
            return f"is {cell(low)}"
        scale = float(high) - float(low) if own.dtype.kind == "f" else None
        if band == 1:
            return f"≤ {cell(high, scale)}"
        if band == len(edges) + 1:
            return f"≥ {cell(low, scale)}"
        return f"is {cell(low, scale)} to {cell(high, scale)}"

    return bands, describe


def weak_spots(
    judged: Judged, columns: Sequence[str | int] | None = None, *, top: int = 6
) -> WeakSpots:
    """Each column's worst category, band of values or gaps, if its error is surely higher.

    The test allows for the number of groups tried. A group is left out if it is mostly the rows of
    a clearer one.
    """
    require_judged(judged, "weak_spots")
    inputs, errors, weights = judged.inputs, judged.errors, judged.weights
    numbers: Any = range(inputs.n_columns)
    if columns is not None:
        numbers = find_columns(inputs.schema, columns, "weak_spots")
    overall, fewest = judged.mean(errors), max(_FEWEST_ROWS, _LEAST_SHARE * len(judged))
    # Ranks, so that one wild row does not make a weak spot of every group that it is in.
    ranks = rankdata(errors) / len(errors)
    ranks -= judged.mean(ranks)
    deviation = judged.mean(ranks**2) ** 0.5
    skew = judged.mean(ranks**3) / deviation**3 if deviation else 0.0
    candidates, n_tried = [], 1
    for number in numbers if deviation else ():
        bands, describe = segments(inputs.column(number))
        counts, means = effective_counts(bands, weights), band_means(bands, errors, weights)
        is_tried = (counts >= fewest) & (np.bincount(bands) < len(judged))
        n_tried += int(is_tried.sum())
        surprise = _surprise(band_means(bands, ranks, weights) / deviation, counts, skew)
        surprise[~(is_tried & (means >= _LEAST_RATIO * overall))] = 0
        if surprise[worst := int(surprise.argmax())] > 0:
            found = bands == worst, describe(worst), means[worst]
            candidates.append((surprise[worst], number, *found))
    kept: list[Any] = []
    for surprise, number, rows, condition, error in sorted(candidates, key=lambda own: -own[0]):
        if surprise < norm.isf(_FALSE_ALARMS / n_tried) or len(kept) == top:
            break
        if all((rows & own[2]).sum() < _MOST_OVERLAP * (rows | own[2]).sum() for own in kept):
            kept.append((number, condition, rows, error))
    kept.sort(key=lambda own: -own[3])
    names = inputs.names
    return WeakSpots(
        np.array([names[own[0]] for own in kept], object),
        np.array([own[1] for own in kept], object),
        np.array([own[2].sum() for own in kept], np.int64),
        np.array([own[3] for own in kept], np.float64),
        overall,
    )


def _surprise(means: Array, counts: Array, skew: float) -> Array:
    """Normal scores for means of standardised values.

    Where errors are rare a mean is far from normal, so this is Wilson and Hilferty's cube root for
    a gamma distribution of the same skew.
    """
    counts = np.maximum(counts, 1)
    z, bend = np.nan_to_num(means) * np.sqrt(counts), max(skew, 1e-6) / np.sqrt(counts)
    return np.asarray(6 / bend * (np.cbrt(1 + bend * z / 2) - 1) + bend / 6)

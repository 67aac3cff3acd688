"""Groups of rows, each defined by one column, with more error than chance explains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm, rankdata

from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.data.files.target import has_value
from hornbeam.data.inference import find_columns
from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, require_judged
from hornbeam.diagnostics.statistics import bin_edges, bin_means, effective_counts
from hornbeam.diagnostics.wording import cell
from hornbeam.jit import Array

_BINS, _FEWEST_ROWS, _LEAST_FRACTION = 8, 20, 0.005
_LEAST_RATIO, _FALSE_ALARMS, _MOST_OVERLAP = 1.2, 0.02, 0.7


@dataclass(frozen=True)
class WeakSpots(Result):
    """Groups of rows with high error, the worst first. They may overlap.

    Attributes
    ----------
    column, condition, n_rows : ndarray
        Each group's column, its condition, such as "is over 40", and its size.
    error, overall : ndarray and float
        The error rate or mean absolute error of each group, and of all rows.
    """

    column: Array
    condition: Array
    n_rows: Array
    error: Array
    overall: float


def segments(column: Column, n_bins: int = _BINS) -> tuple[Array, Callable[[int], str]]:
    """Each row's segment, with 0 for a missing value, and a function that describes one."""
    if isinstance(column, Labels):
        names = [None, *column.categories]
        return column.codes.astype(np.intp) + 1, lambda at: f"is {cell(names[at])}"
    values, is_missing = plain_values(column), ~has_value(column)
    edges = bin_edges(values[~is_missing], n_bins)
    bins = np.where(is_missing, 0, np.searchsorted(edges, values) + 1)

    def describe(at: int) -> str:
        inside = values[bins == at]
        low, high = inside.min(), inside.max()
        if at == 0 or low == high:
            return f"is {cell(low)}"
        scale = float(high) - float(low) if inside.dtype.kind == "f" else None
        if at == 1:
            return f"≤ {cell(high, scale)}"
        if at == len(edges) + 1:
            return f"≥ {cell(low, scale)}"
        return f"is {cell(low, scale)} to {cell(high, scale)}"

    return bins, describe


@documented("spots = hb.diagnostics.weak_spots(judged)")
def weak_spots(
    judged: Judged, columns: Sequence[str | int] | None = None, *, top: int = 6
) -> WeakSpots:
    """Find the categories, ranges or missing values of a column where errors are clearly higher.

    The test allows for the number of groups tried. A group is left out if it is mostly the rows of
    a clearer one.
    """
    require_judged(judged, "weak_spots")
    inputs, errors, weights = judged.inputs, judged.errors, judged.weights
    numbers: Any = range(inputs.n_columns)
    if columns is not None:
        numbers = find_columns(inputs.schema, columns, "weak_spots")
    overall, fewest = judged.mean(errors), max(_FEWEST_ROWS, _LEAST_FRACTION * len(judged))
    # Ranks, so that one wild row does not make a weak spot of every group that it is in.
    ranks = rankdata(errors) / len(errors)
    ranks -= judged.mean(ranks)
    deviation = judged.mean(ranks**2) ** 0.5
    skew = judged.mean(ranks**3) / deviation**3 if deviation else 0.0
    candidates, n_tried = [], 1
    for number in numbers if deviation else ():
        bins, describe = segments(inputs.column(number))
        counts, means = effective_counts(bins, weights), bin_means(bins, errors, weights)
        is_tried = (counts >= fewest) & (np.bincount(bins) < len(judged))
        n_tried += int(is_tried.sum())
        z = _z_scores(bin_means(bins, ranks, weights) / deviation, counts, skew)
        z[~(is_tried & (means >= _LEAST_RATIO * overall))] = 0
        if z[worst := int(z.argmax())] > 0:
            found = bins == worst, describe(worst), means[worst]
            candidates.append((z[worst], number, *found))
    kept, taken = list[Any](), list[Array]()
    for z, number, rows, condition, error in sorted(candidates, key=lambda one: -one[0]):
        if z < norm.isf(_FALSE_ALARMS / n_tried) or len(kept) == top:
            break
        if all((rows & other).sum() < _MOST_OVERLAP * (rows | other).sum() for other in taken):
            taken.append(rows)
            kept.append((inputs.names[number], condition, rows.sum(), error))
    table = np.array(kept, "O, O, i8, f8")
    table = table[np.argsort(-table["f3"], kind="stable")]
    return WeakSpots(table["f0"], table["f1"], table["f2"], table["f3"], overall)


def _z_scores(means: Array, counts: Array, skew: float) -> Array:
    """Normal scores for means of standardised values.

    Where errors are rare a mean is far from normal, so this is Wilson and Hilferty's cube root for
    a gamma distribution of the same skew.
    """
    counts = np.maximum(counts, 1)
    z, bend = np.nan_to_num(means) * np.sqrt(counts), max(skew, 1e-6) / np.sqrt(counts)
    return np.asarray(6 / bend * (np.cbrt(1 + bend * z / 2) - 1) + bend / 6)

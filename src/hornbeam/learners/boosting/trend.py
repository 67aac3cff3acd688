"""Fit a booster's first tree, when the target has both a trend and a yearly cycle in a date.

It holds the trend alone: the target's mean over time, less the seasons. Later trees then find no
trend to learn from the day of the year, so a forecast is the latest level plus the cycle.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, Link
from hornbeam.data.cycles import YEAR, Series
from hornbeam.data.dated_samples import DatedSample
from hornbeam.jit import Array

_SUDDEN = 5
_SHRINKAGE = 0.05
"""Toward the overall mean, so that a step of all zeros has a logarithm."""


def trend_tree(sample: DatedSample, column: int, link: Link, n_leaves: int) -> FittedTree | None:
    """Its values are raw predictions that average 0. None if the rows span too little."""
    if not len(sample.weights) or not np.ptp(sample.targets):
        return None
    sample = sample.adjusted(YEAR.steps_of(sample.instants))
    series = Series.of(sample, YEAR)
    means, (first, last) = _as_raw(series.means, link)[0], series.span
    is_near = (series.steps > first - YEAR.length) & (series.steps < last + YEAR.length)
    known = series.steps[is_known := is_near & ~np.isnan(means)]
    if not len(known) or known[-1] - known[0] <= YEAR.length:
        return None
    steps = np.arange(known[0], known[-1] + 1)
    trend = _less_seasons(np.interp(steps, known, means[is_known]))
    positions = np.clip(YEAR.steps_of(sample.instants) - steps[0], 0, len(steps) - 1)
    keys, values = sample.instants.view(np.int64), trend[positions]
    # The last leaves, where forecasts start, are the narrowest.
    later = 1 - np.arange(n_leaves) / n_leaves
    starts = ((1 - later * np.sqrt(later)) * len(keys)).astype(np.int64)
    if (jump := _latest_jump(trend, positions, sample.targets[0])) is not None:
        near, cut = jump
        values[near.start : cut] = values[max(near.start - 1, 0)]
        values[cut : near.stop] = values[min(near.stop, len(values) - 1)]
        starts[1 + np.abs(starts[1:] - cut).argmin()] = cut
    return _step_function(keys, values - values.mean(), column, starts)


def _latest_jump(trend: Array, positions: Array, y: Array) -> tuple[slice, int] | None:
    """The rows around a sudden change of level in the last year, and the first row after it.

    Left blurred, the change would be finished off by the day of the year, and recur every year.
    """
    sizes = np.abs(trend[2:] - trend[:-2])
    middle = len(sizes) - YEAR.length + int(sizes[-YEAR.length :].argmax()) + 1
    if len(sizes) < YEAR.length or sizes[middle - 1] <= _SUDDEN * np.quantile(sizes, 0.75):
        return None
    near = slice(*np.searchsorted(positions, [middle - 1, middle + 2]).tolist())
    if (count := near.stop - near.start) < 2:
        return None
    n_before = np.arange(1, count)
    gains = np.cumsum(y[near] - y[near].mean())[:-1] ** 2 / (n_before * (count - n_before))
    return near, near.start + 1 + int(gains.argmax())


def _less_seasons(means: Array) -> Array:
    """A season is a change that comes at the same step of most years, unlike a change of level."""
    changes = np.diff(means)
    usual, seasonal = np.median(changes), np.empty(YEAR.length)
    for phase in range(YEAR.length):
        ordered = np.sort(changes[phase :: YEAR.length])
        middle = ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]]
        seasonal[phase] = middle[np.abs(middle - usual).argmin()]
    seasons = np.cumsum(seasonal - seasonal.mean())
    trend = np.append(means[0], means[1:] - np.resize(seasons, len(changes)))
    padded = np.pad(trend, 1, "edge")
    return np.asarray(np.median([padded[:-2], trend, padded[2:]], axis=0))


def _as_raw(means: Array, link: Link) -> Array:
    if link == "identity":
        return means
    means = means + _SHRINKAGE * (means.mean() - means)
    odds = means if link == "log" else means / (1 - means)
    logs = portable.log(np.where(odds[:1] > 0, odds[:1], np.nan))
    return logs * (0.5 if link == "half-logit" else 1)


def _step_function(keys: Array, values: Array, column: int, starts: Array) -> FittedTree:
    """A balanced tree on sorted `keys`, with a leaf from each of the rows `starts`."""
    starts = np.searchsorted(keys, keys[starts])
    bounds = np.append(np.unique(starts), len(keys)).tolist()
    spans, nodes = [(0, len(bounds) - 1)], np.zeros(2 * len(bounds) - 3, MODEL_NODE)
    means = np.empty(len(nodes))
    for number, (first, last) in enumerate(spans):
        node, held = nodes[number], values[bounds[first] : bounds[last]]
        node["cover"], means[number] = len(held), held.mean()
        if last - first == 1:
            node["feature"], node["left"] = LEAF, number
            continue
        middle = (first + last) // 2
        node["feature"], node["threshold"] = column, keys[bounds[middle] - 1]
        # A missing date goes toward the middle, where the trend is near its mean.
        node["left"], node["missing_left"] = len(spans), bounds[middle] > len(keys) / 2
        sides = np.split(held, [bounds[middle] - bounds[first]])
        node["gain"] = sum(len(side) * (side.mean() - held.mean()) ** 2 for side in sides) / 2
        spans += [(first, middle), (middle, last)]
    return FittedTree(nodes.tobytes(), means.tobytes(), b"")

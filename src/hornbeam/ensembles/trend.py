"""A booster's first tree, where a date has both a trend and a yearly cycle.

It holds the trend alone, which comes from how much the target grew over each whole year. Later
trees then find no trend to learn from the day of the year, so a forecast is the latest level plus
the cycle.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, Link
from hornbeam.data.cycles import YEAR, Series
from hornbeam.data.dated_samples import DatedSample
from hornbeam.jit import Array

_SMOOTHED_STEPS = 6
_SHRINKAGE = 0.05
"""Toward the overall mean, so that a step of all zeros has a logarithm."""


def trend_tree(sample: DatedSample, column: int, link: Link, n_leaves: int) -> FittedTree | None:
    """Its values are raw predictions that average 0. None if the rows span too little."""
    if not len(sample.weights) or not np.ptp(sample.targets):
        return None
    series = Series.of(sample.adjusted(YEAR.steps_of(sample.instants)), YEAR)
    growth = replace(series, means=_as_raw(series.means, link)).changes(YEAR.length)[0]
    is_known = ~np.isnan(growth)
    if is_known.sum() < _SMOOTHED_STEPS:
        return None
    window = np.lib.stride_tricks.sliding_window_view
    middles = window(series.steps[is_known], _SMOOTHED_STEPS).mean(axis=1) - YEAR.length / 2
    growth = window(growth[is_known], _SMOOTHED_STEPS).mean(axis=1)
    steps = np.arange(series.span[0] - YEAR.length, series.span[1] + YEAR.length)
    trend = np.cumsum(np.interp(steps, middles, growth)) / YEAR.length
    instants = sample.instants
    values = np.interp(YEAR.steps_of(instants), steps, trend)
    return _step_function(instants.view(np.int64), values - values.mean(), column, n_leaves)


def _as_raw(means: Array, link: Link) -> Array:
    if link == "identity":
        return means
    means = means + _SHRINKAGE * (means.mean() - means)
    odds = means if link == "log" else means / (1 - means)
    logs = [math.log(value) if value > 0 else math.nan for value in odds[0].tolist()]
    return np.array([logs]) * (0.5 if link == "half-logit" else 1)


def _step_function(keys: Array, values: Array, column: int, n_leaves: int) -> FittedTree:
    """A balanced tree on sorted `keys`, whose last leaves, where forecasts start, are narrowest."""
    later = 1 - np.arange(n_leaves) / n_leaves
    places = ((1 - later * np.sqrt(later)) * len(keys)).astype(np.int64)
    starts = np.searchsorted(keys, keys[places])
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

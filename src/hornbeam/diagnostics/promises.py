"""Whether intervals and sets hold the truth as often as they promise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.bands import effective_counts, share_range
from hornbeam.diagnostics.judged import Judged, require_judged
from hornbeam.jit import Array

_OF_INTERVALS, _OF_SETS = (0.5, 0.8, 0.9, 0.95), (0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Coverage(Result):
    promised: Array
    observed: Array
    low: Array
    """With `high`, a 95% range for `observed`."""
    high: Array
    size: Array
    """The mean width of an interval, or number of classes in a set."""


def regions(judged: Judged, level: float) -> tuple[Array, Array, Array]:
    """Each row's interval or set, whether it holds the truth, and its size."""
    name = "predict_interval" if judged.labels is None else "predict_set"
    if not hasattr(judged.model, name):
        raise ValueError(f"{type(judged.model).__name__} has no {name}, so it has no coverage.")
    region = getattr(judged.model, name)(judged.inputs.X, level, **judged.options)
    if judged.labels is None:
        low, high = region.T
        return region, (low <= judged.y) & (judged.y <= high), high - low
    is_own = judged.y[:, None] == np.arange(region.shape[1])
    return region, np.any(region & is_own, axis=1), region.sum(axis=1)


def coverage(judged: Judged, levels: Sequence[float] | None = None) -> Coverage:
    """Of `predict_interval` or `predict_set`, on rows that were in neither fit nor calibration.

    The default levels leave out those that the model has too few held-out rows for.
    """
    require_judged(judged, "coverage")
    if levels is None:
        usual = _OF_INTERVALS if judged.labels is None else _OF_SETS
        can_cover = getattr(judged.model, "_can_cover", lambda level: True)
        levels = [usual[0], *filter(can_cover, usual[1:])]
    if not len(levels):
        raise ValueError("coverage needs at least one level, such as [0.9].")
    observed, size = np.transpose(
        [[judged.mean(own) for own in regions(judged, level)[1:]] for level in levels]
    )
    return Coverage(np.array(levels), observed, *share_range(observed, _count(judged)), size)


def quantile_coverage(judged: Judged) -> Coverage:
    """The share of targets at or under each predicted quantile; `size` is the quantile's mean."""
    if judged.kind != "quantiles":
        raise ValueError(f"This {type(judged.model).__name__} was not fitted to quantiles.")
    each, shares = judged.predicted.reshape(len(judged), -1).T, judged.model.quantiles_
    under, at_most = (
        np.array([judged.mean(compare(judged.y, own)) for own in each])
        for compare in (np.less, np.less_equal)
    )
    observed = np.clip(shares, under, at_most)  # Targets that equal it may count on either side.
    size = np.array([judged.mean(own) for own in each])
    return Coverage(shares, observed, *share_range(observed, _count(judged)), size)


def _count(judged: Judged) -> Array:
    return effective_counts(np.zeros(len(judged), np.intp), judged.weights)

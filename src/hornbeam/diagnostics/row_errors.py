"""How wrong each row's prediction is, and the mean of that."""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array


def row_margins(votes: Array, y: Array) -> Array:
    """Each row's vote or probability for its true class, less the highest for another."""
    is_true = y[:, None] == np.arange(votes.shape[1])
    return np.asarray(votes[is_true] - np.where(is_true, 0, votes).max(axis=1))


def row_losses(outputs: Array, y: Array, metric: str) -> Array:
    if metric == "squared_error":
        return np.asarray((outputs[:, 0] - y) ** 2)
    if metric == "absolute_error":
        return np.asarray(np.abs(outputs[:, 0] - y))
    is_true = y[:, None] == np.arange(outputs.shape[1])
    if metric == "brier":
        return np.asarray(np.sum((outputs - is_true) ** 2, axis=1))
    return np.asarray(-np.log(np.maximum(np.sum(outputs * is_true, axis=1), 1e-15)))


def pinball_losses(quantiles: Array, y: Array, alphas: Array) -> Array:
    """Each row's mean over its predicted `quantiles`."""
    residuals = y[:, None] - quantiles
    return np.asarray(np.mean(residuals * (alphas - (residuals < 0)), axis=1))


def weighted_mean(values: Array, weights: Array) -> float:
    known = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[known], weights=weights[known])) if known.any() else np.nan

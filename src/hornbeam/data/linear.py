"""Choose linear columns, along which a tree can make an oblique split.

They are the sums and differences of correlated columns, principal components, and ridge
regressions. All come from sums of products of whole numbers, which are exact in any order. Weights
keep only their leading digits, so that scaling the target leaves them as they are.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING, floats_of_keys
from hornbeam.core.learned import TERM
from hornbeam.data.algebra import principal_axes, products, solve
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.signal import Signal
from hornbeam.jit import Array

MOST_INPUTS = 400
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, 2**15
_TAIL = 0.001
_FIXED_POINT_SCALE, _WEIGHT_STEPS = 1021.37, 2**12
_PAIR_REACH = 1e6
"""In standard deviations. A difference may stay small while both columns drift far."""
_SPREADS = 1e-100, 1e100
_ROWS_PER_INPUT = 100


def sample_of(rows: Array, n_inputs: int) -> Array:
    return spaced_rows(rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(n_inputs, 1)))


class SortedSample:
    """Some features on some rows of all workers."""

    def __init__(self, features: Features, wanted: Array, rows: Array) -> None:
        keys = workers.joined(read_rows(features.select(wanted), rows), 1)
        self.features, self.values, self.is_present = wanted, floats_of_keys(keys), keys != MISSING
        is_known = self.is_present & (np.abs(self.values) < _SPREADS[1])
        self._ordered = ordered = np.sort(np.where(is_known, self.values, np.inf))
        self._n_known = is_known.sum(axis=1)
        n_steps = ((ordered[:, 1:] != ordered[:, :-1]) & np.isfinite(ordered[:, 1:])).sum(axis=1)
        self.has_many_values = n_steps > 1

    def quantiles(self, fraction: float) -> Array:
        """Features × 1. They stop short of the tails."""
        count = self._n_known
        tails = (count * _TAIL).astype(int)
        places = (count * fraction).astype(int).clip(tails, np.maximum(count - 1 - tails, 0))
        return np.where(count > 0, self._ordered[np.arange(len(count)), places], 0)[:, None]


class Standardised:
    """A sample clipped to a span of its quantiles, at mean 0 and unit spread."""

    def __init__(self, sample: SortedSample, span: tuple[float, float] = (0, 1)) -> None:
        wanted, values, is_present = sample.features, sample.values, sample.is_present
        lows, highs = map(sample.quantiles, span)
        values = np.where(is_present, np.clip(values, lows, highs) - lows, 0)
        n_present = np.maximum(is_present.sum(axis=1, keepdims=True), 1)
        means = values.sum(axis=1, keepdims=True) / n_present
        values = np.where(is_present, values - means, 0)
        spreads = np.sqrt((values * values).sum(axis=1, keepdims=True) / n_present)

        kept = spreads[:, 0] > _SPREADS[0]
        self.terms = np.zeros(len(wanted), TERM)
        self.terms["feature"], self.terms["centre"] = wanted, (lows + means)[:, 0]
        self.terms["low"], self.terms["high"] = lows[:, 0], highs[:, 0]
        self.terms = self.terms[kept]
        self.terms["spread"], self.terms["weight"] = spreads[kept, 0], 1 / spreads[kept, 0]
        self.values = values[kept] / spreads[kept]
        self.has_many_values = sample.has_many_values[kept]


def correlated_columns(inputs: Standardised, most_pairs: int, most_principal: int) -> list[Linear]:
    """The sums and differences of the most correlated pairs, and the first principal components."""
    terms = inputs.terms[inputs.has_many_values]
    correlations = products(np.rint(inputs.values[inputs.has_many_values] * _FIXED_POINT_SCALE))
    linears = _pairs(terms.copy(), correlations, most_pairs)
    for axis in principal_axes(correlations, most_principal if len(terms) > 2 else 0):
        linears += _weighted(terms, _rounded(axis / np.sqrt((axis * axis).sum())))
    return linears


def _rounded(factors: Array) -> Array:
    return np.asarray(np.rint(factors * _WEIGHT_STEPS) / _WEIGHT_STEPS)


def _weighted(terms: Array, factors: Array) -> list[Linear]:
    """None if fewer than two terms are left."""
    kept = terms[factors != 0]
    kept["weight"] *= factors[factors != 0]
    return [Linear(kept)] * (len(kept) > 1)


def _pairs(terms: Array, correlations: Array, most_pairs: int) -> list[Linear]:
    terms["low"] = terms["centre"] - _PAIR_REACH / terms["weight"]
    terms["high"] = terms["centre"] + _PAIR_REACH / terms["weight"]
    firsts, seconds = np.triu_indices(len(terms), 1)
    likeness = np.abs(correlations[firsts, seconds])
    linears = []
    for at in np.argsort(-likeness, kind="stable")[:most_pairs].tolist():
        for sign in (1, -1):
            pair = terms[[firsts[at], seconds[at]]]
            pair["weight"][1] *= sign
            linears.append(Linear(pair))
    return linears


def ridge_columns(
    inputs: list[Standardised], chosen: Array, signal: Signal, blocks: Array, penalty: float
) -> list[tuple[Linear, Array | None]]:
    """A ridge regression for each output. `signal` and `blocks` are of the `chosen` rows.

    With few rows for each input, a regression fits their noise, and trees would trust it too much.
    It then comes with out-of-fold values for those rows, each fitted on the other `blocks` alone.
    """
    terms = np.concatenate([group.terms for group in inputs])
    if len(terms) < 2 or len(blocks) < 2:
        return []
    roots = np.sqrt(signal.weights, dtype=np.float64) * _FIXED_POINT_SCALE
    values = np.concatenate([group.values.compress(chosen, axis=1) for group in inputs])
    whole, residuals = np.rint(values * roots), signal.residuals.astype(np.float64)
    residuals = np.rint(
        (residuals - np.average(residuals, 1, roots * roots, keepdims=True)) * roots
    )
    penalty *= _FIXED_POINT_SCALE**2
    matrix, targets = products(whole) + np.eye(len(terms)) * penalty, products(residuals, whole)
    weights = solve(matrix, targets)
    largest = np.abs(weights).max(axis=1, keepdims=True)
    largest[largest == 0] = 1
    stand_ins: Any = [None] * len(residuals)
    if len(blocks) < _ROWS_PER_INPUT * len(terms):
        stand_ins = np.empty(residuals.shape, np.float32)
        for part in (blocks == block for block in np.unique(blocks)):
            held_out = whole[:, part]
            others = solve(
                matrix - products(held_out), targets - products(residuals[:, part], held_out)
            )
            stand_ins[:, part] = products(_rounded(others / largest), values[:, part].T)
    pairs = zip(_rounded(weights / largest), stand_ins, strict=True)
    return [(one, stand_in) for factors, stand_in in pairs for one in _weighted(terms, factors)]

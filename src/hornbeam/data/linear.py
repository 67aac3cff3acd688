"""Choose linear columns, along which a tree can make an oblique split.

They are the sums and differences of correlated columns, and a ridge regression on all of them. Both
come from sums of products of whole numbers, which are exact in any order. Weights keep only their
leading digits, so that scaling the target leaves them as they are.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING, floats_of_keys
from hornbeam.core.learned import TERM
from hornbeam.data.algebra import products, solve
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
_RIDGE, _ROWS_PER_INPUT = 3.0, 100


def sample_of(rows: Array, n_inputs: int) -> Array:
    return spaced_rows(rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(n_inputs, 1)))


class Standardised:
    """Some features on some rows of all workers: tails clipped, at mean 0 and unit spread."""

    def __init__(self, features: Features, wanted: Array, rows: Array) -> None:
        keys = workers.joined(read_rows(features.select(wanted), rows), 1)
        values = floats_of_keys(keys)
        is_known = (keys != MISSING) & (np.abs(values) < _SPREADS[1])
        ordered, n_known = np.sort(np.where(is_known, values, np.inf)), is_known.sum(axis=1)
        tails, each = (n_known * _TAIL).astype(int), np.arange(len(wanted))
        lows, highs = ordered[each, tails], ordered[each, np.maximum(n_known - 1 - tails, 0)]
        lows, highs = (np.where(n_known > 0, ends, 0)[:, None] for ends in (lows, highs))
        values = np.where(keys != MISSING, np.clip(values, lows, highs) - lows, 0)
        n_present = np.maximum((keys != MISSING).sum(axis=1, keepdims=True), 1)
        means = values.sum(axis=1, keepdims=True) / n_present
        values = np.where(keys != MISSING, values - means, 0)
        spreads = np.sqrt((values * values).sum(axis=1, keepdims=True) / n_present)

        kept = spreads[:, 0] > _SPREADS[0]
        self.terms = np.zeros(len(wanted), TERM)
        self.terms["feature"], self.terms["centre"] = wanted, (lows + means)[:, 0]
        self.terms["low"], self.terms["high"] = lows[:, 0], highs[:, 0]
        self.terms = self.terms[kept]
        self.terms["spread"], self.terms["weight"] = spreads[kept, 0], 1 / spreads[kept, 0]
        self.values = values[kept] / spreads[kept]
        n_steps = ((ordered[:, 1:] != ordered[:, :-1]) & np.isfinite(ordered[:, 1:])).sum(axis=1)
        self.has_many_values = n_steps[kept] > 1


def pair_columns(inputs: Standardised, most_pairs: int) -> list[Linear]:
    terms = inputs.terms[inputs.has_many_values]
    terms["low"] = terms["centre"] - _PAIR_REACH / terms["weight"]
    terms["high"] = terms["centre"] + _PAIR_REACH / terms["weight"]
    whole = np.rint(inputs.values[inputs.has_many_values] * _FIXED_POINT_SCALE)
    firsts, seconds = np.triu_indices(len(terms), 1)
    likeness = np.abs(products(whole)[firsts, seconds])
    linears = []
    for at in np.argsort(-likeness, kind="stable")[:most_pairs].tolist():
        for sign in (1, -1):
            pair = terms[[firsts[at], seconds[at]]]
            pair["weight"][1] *= sign
            linears.append(Linear(pair))
    return linears


def ridge_columns(
    inputs: list[Standardised], chosen: Array, signal: Signal, blocks: Array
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
    penalty = _RIDGE * _FIXED_POINT_SCALE**2
    matrix, targets = products(whole) + np.eye(len(terms)) * penalty, products(residuals, whole)
    weights = solve(matrix, targets)
    largest = np.abs(weights).max(axis=1, keepdims=True)
    largest[largest == 0] = 1

    def rounded(unrounded: Array) -> Array:
        return np.asarray(np.rint(unrounded / largest * _WEIGHT_STEPS) / _WEIGHT_STEPS)

    stand_ins: Any = [None] * len(residuals)
    if len(blocks) < _ROWS_PER_INPUT * len(terms):
        stand_ins = np.empty(residuals.shape, np.float32)
        for part in (blocks == block for block in np.unique(blocks)):
            held_out = whole[:, part]
            others = solve(
                matrix - products(held_out), targets - products(residuals[:, part], held_out)
            )
            stand_ins[:, part] = products(rounded(others), values[:, part].T)
    found = []
    for factors, stand_in in zip(rounded(weights), stand_ins, strict=True):
        kept = terms[factors != 0]
        kept["weight"] *= factors[factors != 0]
        found += [(Linear(kept), stand_in)] * (len(kept) > 1)
    return found

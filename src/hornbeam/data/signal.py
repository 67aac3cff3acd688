"""What learned features are fitted to: the loss's gradients before the first tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.jit import Array

_REACH = 6.0
"""Residuals are clipped at so many root mean squares, so that outliers do not drown the rest."""
_TYPICAL_ROWS = 4096


class Signal(NamedTuple):
    """Each array has an entry for every row of the table, which is 0 if the row is not in use."""

    residuals: Array
    """Outputs × rows: the negative gradient, at about unit size."""
    hessians: Array
    """The Hessian, which averages 1. With an offset it tells a long exposure from a short one."""
    weights: Array

    def take(self, rows: Array) -> Signal:
        return Signal(*(array[..., rows] for array in self))

    def of_all_workers(self, rows: Array) -> Signal:
        """With an entry for each of their `rows`."""
        return Signal(*(workers.joined(array, -1) for array in self.take(rows)))


def make_signal(
    gradients: Sequence[Array], hessians: Array, weights: Array | None, rows: Array, n_rows: int
) -> Signal:
    """The arrays have an entry for each of `rows`; there are `gradients` for each output."""
    signal = Signal(np.zeros((len(gradients), n_rows), np.float32), *np.zeros((2, n_rows), "f4"))
    n_typical = max(_TYPICAL_ROWS - workers.first(rows), 0)
    for residuals, of_output in zip(signal.residuals, gradients, strict=True):
        residuals[rows] = _residuals(of_output, n_typical)
    signal.hessians[rows] = hessians / np.float64(sums.mean(hessians) or 1)
    signal.weights[rows] = 1 if weights is None else weights / sums.mean(weights)
    return signal


def _residuals(gradients: Array, n_typical: int) -> Array:
    size = np.sqrt(sums.mean(np.square(gradients, dtype=np.float64))) or 1
    residuals = np.divide(gradients, -size, dtype=np.float64)
    if len(np.unique(workers.joined(residuals[:n_typical]))) > 2:
        np.clip(residuals, -_REACH, _REACH, out=residuals)
    return np.asarray(residuals)

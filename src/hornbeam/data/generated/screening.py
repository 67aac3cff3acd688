"""Pick the candidates whose values tell most of what a model has missed.

A candidate divides the rows into *cells*. It scores well if rows in one cell have like residuals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.jit import Array, Float32s, Int32s, clear, kernel
from hornbeam.jit.simd import count_true, load

N_QUANTILES = 16
_ROWS_FOR_EDGES = 256
_PRIOR_ROWS = 4.0
_STANDARD_ERRORS = 4.0
_SHORTLISTED = 40


class Evidence(NamedTuple):
    """A sample of rows, which is the same on every worker."""

    schema: Schema
    keys: dict[int, Array]
    """Those of the features that candidates may read, with the model's most important first."""
    residuals: Array
    """Rows × outputs."""


def quantile_cells(values: Array) -> Array:
    """For candidates × rows of float32: about equal cells, and one for missing values."""
    ordered = np.sort(values[:, :: max(values.shape[1] // _ROWS_FOR_EDGES, 1)])
    n_known = np.count_nonzero(~np.isnan(ordered), axis=1)[:, None]
    edges = np.take_along_axis(ordered, np.arange(N_QUANTILES) * n_known // N_QUANTILES, 1)
    edges[:, 0], cells = -np.inf, np.empty(values.shape, np.int32)
    _count_edges_below(values.ravel(), edges.ravel(), values.shape[1], cells.ravel())
    return cells


def best_candidates(
    cells: Sequence[Array], residuals: Array, most: int, are_rivals: Callable[[int, int], bool]
) -> list[int]:
    """Each is judged on what those before it leave unexplained, and puts its rivals out."""
    chosen: list[int] = []
    residuals, waiting = residuals.copy(), list(range(len(cells)))
    width = residuals.shape[1]
    scratch = np.empty((max(len(residuals), N_QUANTILES) + 1) * (width + 2), np.float32)
    while len(chosen) < most:
        squares = np.square(residuals).sum(axis=1)
        scores = {at: _score(cells[at], residuals, squares, scratch) for at in waiting}
        waiting = sorted(waiting, key=lambda at: -scores[at])[:_SHORTLISTED]
        if not waiting or not scores[best := waiting[0]] > _STANDARD_ERRORS:
            break
        chosen.append(best)
        waiting = [at for at in waiting[1:] if not are_rivals(at, best)]
        sizes = np.bincount(cells[best]) + _PRIOR_ROWS
        for output in residuals.T:
            output -= (np.bincount(cells[best], output) / sizes)[cells[best]]
    return chosen


@kernel
def _count_edges_below(values: Float32s, edges: Float32s, n_rows: int, cells: Int32s) -> None:
    for candidate in range(len(edges) // N_QUANTILES):
        lanes = load(edges, candidate * N_QUANTILES, N_QUANTILES)
        for at in range(candidate * n_rows, (candidate + 1) * n_rows):
            cells[at] = count_true(lanes < values[at])


@kernel
def _score(cells: Int32s, residuals: Float32s, squares: Float32s, scratch: Float32s) -> float:
    """The sum of the products of residuals over pairs of rows in a cell, in standard errors."""
    width, n_cells = len(residuals) // len(cells), 0
    for row in range(len(cells)):
        n_cells = max(n_cells, cells[row] + 1)
    clear(scratch[: n_cells * (width + 2)])
    for row in range(len(cells)):
        sums, values = scratch[cells[row] * (width + 2) :], residuals[row * width :]
        sums[0] += np.float32(1)
        sums[1] += squares[row]
        for output in range(width):
            sums[2 + output] += values[output]
    total, variance = 0.0, 1e-30
    for cell in range(n_cells):
        sums = scratch[cell * (width + 2) :]
        count, squared, products = np.float64(sums[0]), np.float64(sums[1]), 0.0
        for output in range(width):
            products += np.float64(sums[2 + output]) * sums[2 + output]
        total += (products - squared) / (count + _PRIOR_ROWS)
        each = squared / (count + _PRIOR_ROWS)
        variance += 2 * each * each * (count - 1) / max(count, 1.0)
    return total / math.sqrt(variance / max(width - 1, 1))

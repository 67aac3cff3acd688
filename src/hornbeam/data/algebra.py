"""The little linear algebra that linear columns need.

BLAS would start its threads whatever `n_jobs` is, and they stall on a busy machine. Its
last bits also depend on the processor.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.jit import Array, Float64s, inline, kernel
from hornbeam.jit.simd import lane_sum, load, splat

_LANES, _BLOCK = 32, 512
_POWER_STEPS, _NEGLIGIBLE = 30, 1e-6


@inline
def _dot(first: Float64s, second: Float64s, size: int) -> float:
    sums, whole = splat(0, np.float64, _LANES), size & -_LANES
    for at in range(0, whole, _LANES):
        sums += load(first, at, _LANES) * load(second, at, _LANES)
    total: float = lane_sum(sums)
    for at in range(whole, size):
        total += first[at] * second[at]
    return total


@kernel
def _add_products(
    left: Float64s, right: Float64s, size: int, is_mirrored: bool, sums: Float64s
) -> None:
    n_right = len(right) // size
    for start in range(0, size, _BLOCK):
        for first in range(len(left) // size):
            for second in range(first + 1 if is_mirrored else n_right):
                pair = left[first * size + start :], right[second * size + start :]
                sums[first * n_right + second] += _dot(pair[0], pair[1], min(_BLOCK, size - start))


def products(left: Array, right: Array | None = None) -> Array:
    """`left @ right.T`; by default with itself."""
    left = np.ascontiguousarray(left, np.float64)
    other = left if right is None else np.ascontiguousarray(right, np.float64)
    sums = np.zeros((len(left), len(other)))
    if left.size and other.size:
        _add_products(left.ravel(), other.ravel(), left.shape[1], right is None, sums.ravel())
    return sums + np.tril(sums, -1).T if right is None else sums


@kernel
def _solve(matrix: Float64s, size: int, targets: Float64s) -> None:
    for row in range(size):
        current = matrix[row * size :]
        for column in range(row):
            above = matrix[column * size :]
            current[column] = (current[column] - _dot(current, above, column)) / above[column]
        current[row] = math.sqrt(
            max(current[row] - _dot(current, current, row), 1e-12 * current[row])
        )
    for start in range(0, len(targets), size):
        values = targets[start:]
        for row in range(size):
            current = matrix[row * size :]
            values[row] = (values[row] - _dot(current, values, row)) / current[row]
        for row in range(size - 1, -1, -1):
            current = matrix[row * size :]
            values[row] /= current[row]
            for column in range(row):
                values[column] -= current[column] * values[row]


def solve(matrix: Array, targets: Array) -> Array:
    """For a positive definite matrix and each row of `targets`, by Cholesky's method."""
    solutions = np.array(targets, np.float64, order="C")
    _solve(matrix.flatten(), len(matrix), solutions.ravel())
    return solutions


def principal_axes(matrix: Array, most: int) -> list[Array]:
    """Approximate leading eigenvectors of a positive semi-definite matrix, by power iteration."""
    axes: list[Array] = []
    matrix, smallest = matrix.copy(), _NEGLIGIBLE * matrix.trace()
    while len(axes) < min(most, len(matrix)) and matrix.diagonal().max() > smallest:
        axis = matrix[None, matrix.diagonal().argmax()]
        for _ in range(_POWER_STEPS):
            axis = products(axis / np.abs(axis).max(), matrix)
        image = products(axis, matrix)
        matrix -= image.T * image / products(axis, image)
        axes.append(axis[0])
    return axes

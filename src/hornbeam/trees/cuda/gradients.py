"""Compute a loss's derivatives at every row on the GPU, and convert them to fixed point."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from hornbeam.core.elementary import exp, log
from hornbeam.core.fixed_point import is_lost, rounded, weighted
from hornbeam.core.losses import softmax
from hornbeam.core.random import RESOLUTION, draw
from hornbeam.jit import inline
from hornbeam.jit.cuda import THREADS, DeviceKernel, cuda, device_function, device_kernel
from hornbeam.trees.cuda.arrays import (
    Float32Table,
    Float64s,
    Float64Table,
    Int32s,
    Int64s,
    Int64Table,
    Scales,
    block_total,
)


@inline
def _softmax_at(raw: Any, targets: Any, row: int, shape: Any, gradients: Any, hessians: Any) -> Any:
    label, top, total = np.int64(targets[0, row]), raw[0, row], np.float32(0)
    for output in range(1, len(raw)):
        top = max(top, raw[output, row])
    for output in range(len(raw)):
        gradients[output, row] = exponential = exp(np.float32(raw[output, row] - top))
        total = total + exponential
    for output in range(len(raw)):
        gradient, hessian = softmax(gradients[output, row] * (1.0 / total), output == label)
        gradients[output, row], hessians[output, row] = gradient, hessian
    return log(total) - np.float32(raw[label, row] - top)


@device_function
def _weight_of(weights: Float64s, n_rows: int, row: int) -> Any:
    """Without weights, the array holds a single 1."""
    return weights[row if len(weights) == n_rows else 0]


def _each_output(at_row: Any) -> Any:
    @inline
    def derive_at(
        raw: Any, targets: Any, row: int, shape: Any, gradients: Any, hessians: Any
    ) -> Any:
        total = np.float32(0)
        for output in range(len(raw)):
            parts = at_row(raw[output, row], targets[output, row], shape[0], shape[1], shape[2])
            gradients[output, row], hessians[output, row] = parts[1], parts[2]
            total = total + parts[0]
        return total

    return derive_at


@cache
def deriver(name: str, at_row: Any) -> DeviceKernel:
    """For a loss in the form of `core.losses`, or for softmax, which has none."""
    derive_at = _softmax_at if name == "softmax" else _each_output(at_row)

    def derive_rows(
        unit: float,
        log_unit: float,
        parameter: float,
        raw: Float64Table,
        targets: Float64Table,
        weights: Float64s,
        gradients: Float32Table,
        hessians: Float32Table,
        block_losses: Float64s,
    ) -> None:
        shared, total = cuda.shared.array(THREADS, np.float64), 0.0
        for row in range(cuda.grid(1), raw.shape[1], cuda.gridsize(1)):
            loss = derive_at(raw, targets, row, (unit, log_unit, parameter), gradients, hessians)
            total += np.float64(loss) * _weight_of(weights, raw.shape[1], row)
        total = block_total(shared, total)
        if cuda.threadIdx.x == 0:
            block_losses[cuda.blockIdx.x] = total

    return DeviceKernel(derive_rows, name=name)


@device_kernel
def measure_rows(
    output: int,
    gradients: Float32Table,
    hessians: Float32Table,
    weights: Float64s,
    moments: Float64Table,
) -> None:
    """Each block's weighted sums of |gradient|, Hessian and gradient²."""
    shared, n_rows = cuda.shared.array(THREADS, np.float64), gradients.shape[1]
    sizes = curvatures = squares = 0.0
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        size, weight = abs(np.float64(gradients[output, row])), _weight_of(weights, n_rows, row)
        sizes += size * weight
        curvatures += hessians[output, row] * weight
        squares += size * weight * size
    totals = (
        block_total(shared, sizes),
        block_total(shared, curvatures),
        block_total(shared, squares),
    )
    if cuda.threadIdx.x == 0:
        for which in range(3):
            moments[cuda.blockIdx.x, which] = totals[which]


@inline
def _to_fixed_point(
    gradient: float, hessian: float, scale: Any, weight: float, is_repeats: Any, per_weight: float
) -> Any:
    pair = weighted(gradient * scale.gradient, hessian * scale.hessian, weight, is_repeats)
    whole = rounded(pair[0], pair[1])
    lost = np.int64(weight * per_weight if is_lost(gradient, 1.0 / scale.gradient) else 0.0)
    return (np.int64(whole[0]), np.int64(whole[1])), lost


@device_kernel
def quantize_rows(
    output: int,
    gradients: Float32Table,
    hessians: Float32Table,
    weights: Float64s,
    is_repeats: int,
    per_weight: float,
    scales: Scales,
    key: int,
    sampled_below: int,
    channels: Int64Table,
    rows: Int32s,
    totals: Int64s,
) -> None:
    """Fill the channels, and add the root's three sums and the lost weight to `totals`.

    Every row is listed, with -1 in place of one that is not sampled.
    """
    shared, n_rows, scale = cuda.shared.array(THREADS, np.int64), gradients.shape[1], scales[0]
    gradient_sum = hessian_sum = count = lost = np.int64(0)
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        pair = np.float64(gradients[output, row]), np.float64(hessians[output, row])
        weight = _weight_of(weights, n_rows, row)
        whole, row_lost = _to_fixed_point(pair[0], pair[1], scale, weight, is_repeats, per_weight)
        lost += row_lost
        if sampled_below < RESOLUTION and draw(key, row) >= sampled_below:
            rows[row] = -1
            continue
        rows[row] = row
        gradient_sum = gradient_sum + whole[0]
        hessian_sum = hessian_sum + whole[1]
        count = count + 1
        if scale.is_wide:
            channels[0, row], channels[1, row] = whole
        else:
            channels[0, row] = (whole[0] << 32) + whole[1]
    sums = gradient_sum, hessian_sum, count, lost
    for which in range(4):
        total = block_total(shared, sums[which])
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(totals, which, total)

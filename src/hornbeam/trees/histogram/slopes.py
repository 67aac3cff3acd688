"""For a line search: sum a loss's derivatives after adding one value to some rows' predictions.

Each term is rounded to fixed point, which float64 adds exactly and so alike in any order. Sums are
clipped at `MOST_FIXED_POINT`. This loses nothing if the absolute gradients added up to at most half
of that before the move: along a convex loss only the terms of one sign grow, so a sum that is too
large to be exact is far past the limit.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.jit import Float64s, Int64s, inline, record, variant
from hornbeam.jit.simd import (
    convert,
    lane_numbers,
    lane_sum,
    load,
    magnitude,
    maximum,
    minimum,
    nearest_whole,
    splat,
    where,
)

LANES = 16
MOST_FIXED_POINT = 2**51
MOVE = record(
    value=np.float64,
    gradient_scale=np.float64,  # Fixed-point steps in one unit.
    hessian_scale=np.float64,
    unit=np.float64,
    log_unit=np.float64,
    parameter=np.float64,
)
Move: TypeAlias = Annotated[Any, MOVE]


@inline
def _total(sums: Any) -> Any:
    """Clip at twice the limit, since other rows' sums may have the opposite sign."""
    return convert(
        minimum(maximum(lane_sum(sums), -2.0 * MOST_FIXED_POINT), 2.0 * MOST_FIXED_POINT), np.int64
    )


def slope_loop(name: str, at_row: Any, module: str) -> Any:
    def add_slopes(
        move: Move, count: int, raw: Float64s, y: Float64s, weights: Float64s, sums: Int64s
    ) -> None:
        """Write the sums of gradients, Hessians and |gradients|. Arrays end with spare lanes."""
        gradients = hessians = sizes = splat(0, np.float64, LANES)
        for row in range(0, count, LANES):
            moved = load(raw, row, LANES) + move.value
            parts = at_row(moved, load(y, row, LANES), move.unit, move.log_unit, move.parameter)
            exists = convert(lane_numbers(LANES), np.int32) < min(count - row, LANES)
            gradient = convert(where(exists, parts[1], 0.0), np.float64) * move.gradient_scale
            hessian = convert(where(exists, parts[2], 0.0), np.float64) * move.hessian_scale
            if len(weights):
                gradient *= load(weights, row, LANES)
                hessian *= load(weights, row, LANES)
            gradients += nearest_whole(gradient)
            hessians += nearest_whole(hessian)
            sizes += magnitude(nearest_whole(gradient))
        sums[0], sums[1], sums[2] = _total(gradients), _total(hessians), _total(sizes)

    add_slopes.__module__ = module
    return variant(name)(add_slopes)

"""The sums of a loss's derivatives over some rows, once all have moved by one value.

Each term is rounded to a whole number of quanta, which float64 adds exactly and so alike in any
order. Sums that pass `MOST_FIXED_POINT` are cut off there. A caller whose gradients have sizes that
add up to at most half of that before the move loses nothing by it: along a convex loss only the
terms of one sign grow, so a sum that is too large to be exact is far past the cut-off.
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
    gradient_scale=np.float64,  # Quanta in one unit.
    hessian_scale=np.float64,
    unit=np.float64,
    log_unit=np.float64,
    parameter=np.float64,
)
Move: TypeAlias = Annotated[Any, MOVE]


@inline
def _total(sums: Any) -> Any:
    """With room above the cut-off for other rows' sums of the other sign."""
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
            is_own = convert(lane_numbers(LANES), np.int32) < min(count - row, LANES)
            gradient = convert(where(is_own, parts[1], 0.0), np.float64) * move.gradient_scale
            hessian = convert(where(is_own, parts[2], 0.0), np.float64) * move.hessian_scale
            if len(weights):
                gradient *= load(weights, row, LANES)
                hessian *= load(weights, row, LANES)
            gradients += nearest_whole(gradient)
            hessians += nearest_whole(hessian)
            sizes += magnitude(nearest_whole(gradient))
        sums[0], sums[1], sums[2] = _total(gradients), _total(hessians), _total(sizes)

    add_slopes.__module__ = module
    return variant(name)(add_slopes)

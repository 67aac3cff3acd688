"""Put a node's two planes in one, so that each sum is made once.

Two classes, or weights and one target, are a *pair*. The first plane, which is never negative,
takes the low bits of a word and the second the rest. No score changes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.core.elementary import exact_float
from hornbeam.jit import inline, kernel
from hornbeam.jit.simd import bit_length, splat, where
from hornbeam.trees.cart.problem import FRACTIONAL, LANES, PAIR, VALUES, Focus

_BITS_BESIDE_AMOUNTS = 14
"""The sizes of a plane's amounts add up to at most 2⁴⁸."""


@kernel
def pair_planes(focus: Focus) -> None:
    """If there are just two beside the counts, and they fit."""
    node, values, number = focus.node, focus.values, int(focus.rules.min_leaf_rows > 1)
    if node.n_channels != number + 2 or node.weights_are == FRACTIONAL or focus.rules.by_medians:
        return
    first, second = focus.planes[number], focus.planes[number + 1]
    shift, are_classes = bit_length(int(node.weight)), first.role & VALUES != 0
    if shift > _BITS_BESIDE_AMOUNTS and not are_classes:
        return
    start = (number + 1) * node.n_rows if are_classes else second.first_value
    paired = values[start : start + node.n_rows]
    if are_classes:
        for position in range(len(paired)):
            paired[position] = values[position] << where(position < first.size, 0, shift)
    else:
        for position in range(len(paired)):
            paired[position] = values[position] + (paired[position] << shift)
    node.pair_shift, node.pairs_classes, node.n_channels = shift, are_classes, number + 1
    first.first_code, first.first_value, first.size = 0, start, len(paired)
    first.total, first.role = first.total + (second.total << shift), PAIR | VALUES


@inline
def parted(sums: Any, shift: int) -> tuple[Any, Any]:
    return sums & ((1 << shift) - 1), sums >> shift


def pair_scorer(fold: Callable[..., Any], score: Callable[..., Any]) -> Any:
    @inline
    def score_pair(
        sums: Any, total: int, shift: int, are_classes: int, weight: float
    ) -> tuple[Any, Any, Any]:
        """From the sums on the left: the scores, and the weights and second planes' sums there."""
        (low, high), (low_total, high_total) = parted(sums, shift), parted(total, shift)
        first, second = exact_float(low), exact_float(high)
        left_weight = first
        left = right = splat(0, np.float64, LANES)
        if are_classes:
            left = fold(left, first, first)
            right = fold(right, np.float64(low_total) - first, weight - first)
            left_weight = first + second
        left = fold(left, second, left_weight)
        right = fold(right, np.float64(high_total) - second, weight - left_weight)
        return score(left, left_weight, right, weight - left_weight), left_weight, second

    return score_pair

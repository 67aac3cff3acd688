"""Pack a node's two channels into one, so that one addition serves both.

Two classes, or weights and one target, are a *pair*. The first channel, which is never negative,
takes the low bits of a word and the second the rest. No score changes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.core.elementary import exact_float
from hornbeam.jit import inline, kernel
from hornbeam.jit.simd import bit_length, splat, where
from hornbeam.trees.cart.problem import FRACTIONAL, LANES, PAIR, VALUES, NodeContext

_BITS_BESIDE_TARGETS = 14
"""The absolute values in a channel of regression targets add up to at most 2⁴⁸."""


@kernel
def pair_channels(context: NodeContext) -> None:
    """Pack the channels if there are just two beside the counts, and they fit in a word."""
    node, values, number = context.node, context.values, int(context.rules.min_leaf_rows > 1)
    if node.n_channels != number + 2 or node.weights_are == FRACTIONAL or context.rules.by_medians:
        return
    first, second = context.channels[number], context.channels[number + 1]
    shift, are_classes = bit_length(int(node.weight)), first.role & VALUES != 0
    if shift > _BITS_BESIDE_TARGETS and not are_classes:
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
def unpack_pair(sums: Any, shift: int) -> tuple[Any, Any]:
    return sums & ((1 << shift) - 1), sums >> shift


def pair_scorer(fold: Callable[..., Any], score: Callable[..., Any]) -> Any:
    @inline
    def score_pair(
        sums: Any, total: int, shift: int, are_classes: int, weight: float
    ) -> tuple[Any, Any, Any]:
        """Return the scores, and the weights and second channel's sums on the left."""
        (low, high), (low_total, high_total) = unpack_pair(sums, shift), unpack_pair(total, shift)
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

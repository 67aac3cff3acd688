"""Score cuts by the absolute error, which cannot be found from sums over rows.

Rows enter a Fenwick tree over the ranks of their targets, from one end of the buckets and then from
the other. After each bucket, one descent finds the median and the sums below it.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Float64s, Int64s, UInt32s, clear, inline, kernel
from hornbeam.jit.simd import bit_length
from hornbeam.trees.cart.problem import COUNTS, LANES, SearchScratch


@inline
def _deviation(sums: Int64s, scaled_targets: Float64s, weight: int, total: int) -> float:
    """The weighted distance of the rows in the tree from their median."""
    rank = weight_below = total_below = 0
    for bit in range(bit_length(len(scaled_targets)) - 1, -1, -1):
        above = rank + (1 << bit)
        if above <= len(scaled_targets) and 2 * (weight_below + sums[2 * above]) < weight:
            rank = above
            weight_below += sums[2 * above]
            total_below += sums[2 * above + 1]
    median = scaled_targets[min(rank, len(scaled_targets) - 1)]
    return total - 2 * total_below - median * (weight - 2 * weight_below)


@kernel
def sum_deviations(scratch: SearchScratch, codes: UInt32s, n_buckets: int) -> None:
    """Write, negated, the error on each side of each bucket's cut: the mean over outputs."""
    context = scratch.context
    n_rows, n_outputs = context.node.n_rows, context.problem.n_outputs
    order, ends = scratch.words[:n_rows], scratch.left[: n_buckets + 1]
    clear(ends)
    for position in range(n_rows):
        ends[codes[position] + 1] += 1
    for bucket in range(n_buckets):
        ends[bucket + 1] += ends[bucket]
    for position in range(n_rows):
        order[ends[codes[position]]] = position
        ends[codes[position]] += 1
    clear(scratch.folded_left[: n_buckets + LANES])
    clear(scratch.folded_right[: n_buckets + LANES])
    channels = context.channels[np.int64(context.channels[0].role == COUNTS) :]
    weights = context.values[channels[0].first_value :]
    sums = scratch.tree_of_sums[: 2 * n_rows + 2]
    for turn in range(2 * n_outputs):
        output, backward = turn >> 1, turn & 1
        values = context.values[channels[output + 1].first_value :]
        ranks = context.ranks[output * n_rows :]
        scaled_targets = context.scaled_targets[output * n_rows : (output + 1) * n_rows]
        weight = 0
        total = 0
        error = 0.0
        clear(sums)
        for step in range(n_buckets):
            bucket = n_buckets - 1 - step if backward else step
            if backward:
                scratch.folded_right[bucket] -= error
            start = ends[bucket - 1] if bucket else 0
            for place in range(start, ends[bucket]):
                position = order[place]
                weight = weight + weights[position]
                total = total + values[position]
                rank = ranks[position] + 1
                while rank <= n_rows:
                    sums[2 * rank] += weights[position]
                    sums[2 * rank + 1] += values[position]
                    rank += rank & -rank
            if start < ends[bucket]:
                error = _deviation(sums, scaled_targets, weight, total) / n_outputs
            if not backward:
                scratch.folded_left[bucket] -= error

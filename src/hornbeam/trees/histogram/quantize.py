"""Convert one output's derivatives to fixed point, so that their sums are the same in any order.

A *channel* is one int64 for each row, which a histogram adds up. *Packed* rows have the gradient
and the Hessian in the halves of one channel, scaled so that even the root's sums fit. If that would
round too many gradients to zero (they are then *lost*), rows are *wide*, with a channel for each. A
minimum number of rows in a leaf adds a last channel, of ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.fixed_point import ALL_WEIGHT, is_lost, rounded, weighted
from hornbeam.core.random import RESOLUTION
from hornbeam.core.sums import total as exact_total
from hornbeam.core.tree import Scale, Tree
from hornbeam.core.workers import add_across
from hornbeam.jit import Array, Int64s, Struct, inline, kernel, span_at
from hornbeam.jit.simd import (
    convert,
    count_true,
    lane_numbers,
    lane_sum,
    load,
    reinterpret,
    splat,
    store,
    where,
)
from hornbeam.jit.system import address_of
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.gradients import (
    LANES,
    Derivatives,
    pack_pairs,
    unpack_pairs,
    weights_at,
)
from hornbeam.trees.shards import Shards, assign_shards, block_of, is_sampled

# The largest sum is under 2³¹ by enough for rounding. It is not a round number, so that the sums of
# simple data, whose last bits depend on whether rows are weighted or repeated, never fall where the
# scale changes.
_PACKED_LIMIT = 1_913_700_431.7
_WIDE_LIMIT = _PACKED_LIMIT * 2.0**31
_MOST_REPEATS = 2**26
_LOST_FRACTION = 0.03
_SHARD_STRIDE = 16
_HALVES = 2 * LANES


class Penalties(Struct):
    l1: float
    l2: float
    min_weight: float
    min_count: int
    min_gain: float
    row_weight: float
    noise_weight: float
    """The typical row weight, and the one for judging noise: see `data.row_weights`."""


class RowChannels(Struct):
    rows: Derivatives
    tree: Tree
    penalties: Penalties
    shards: Shards
    sampled_below: int
    total_weight: float
    always_wide: bool
    may_lose_rows: bool
    """Whether small gradients matter. In classification they belong to rows already learned."""
    weights_are_repeats: bool
    hessians: Int64s
    ones: Int64s
    shard_sums: Int64s


def new_channels(
    rows: Derivatives,
    tree: Tree,
    penalties: Penalties,
    n_shards: int,
    sampled_below: int,
    may_lose_rows: bool,
) -> RowChannels:
    weights = rows.weights[: rows.n_rows]
    total = exact_total(weights) if len(rows.weights) else float(rows.n_all_rows)
    repeats = total <= _MOST_REPEATS and not workers.anywhere(np.any(weights != np.rint(weights)))
    always_wide = not repeats and _too_uneven(weights, total, rows.n_all_rows)
    return RowChannels(
        rows=rows,
        tree=tree,
        penalties=penalties,
        shards=assign_shards(rows.n_rows, n_shards),
        sampled_below=sampled_below,
        total_weight=total,
        always_wide=always_wide,
        may_lose_rows=may_lose_rows,
        weights_are_repeats=repeats,
        hessians=np.empty(rows.stride if always_wide or may_lose_rows else 0, np.int64),
        ones=np.ones(rows.stride if penalties.min_count > 1 else 0, np.int64),
        shard_sums=np.zeros(n_shards * _SHARD_STRIDE, np.int64),
    )


def _too_uneven(weights: Array, total: float, n_rows: int) -> bool:
    light = workers.total(np.count_nonzero(weights < total / _MOST_REPEATS))
    return n_rows > _MOST_REPEATS or bool(light > _LOST_FRACTION * n_rows)


@inline
def channel_values(channels: RowChannels, channel: int) -> Int64s:
    if channel == 0:
        return channels.rows.pairs[channels.tree.state.output * channels.rows.stride :]
    return channels.hessians if channel == 1 and channels.tree.scale.is_wide else channels.ones


@inline
def read_sums(scale: Scale, sums: Int64s, channel_size: int, slot: int) -> tuple[int, int, int]:
    """The gradient, Hessian and count in one slot of a histogram."""
    first, count = sums[slot], 0
    if scale.min_count:
        count = sums[(scale.n_channels - 1) * channel_size + slot]
    if scale.is_wide:
        return first, sums[channel_size + slot], count
    return first >> 32, first & 0xFFFFFFFF, count


@inline
def node_sum(scale: Scale, node: Any, channel: int) -> int:
    if channel == 0:
        return node.gradient if scale.is_wide else (node.gradient << 32) + node.hessian
    return node.hessian if channel == 1 and scale.is_wide else node.count


@inline
def leading_bits(value: float, n_bits: int) -> float:
    """`value` rounded down to `n_bits` bits after its first."""
    return reinterpret(reinterpret(value, np.int64) & -(1 << (52 - n_bits)), np.float64)


@kernel
def _count_lost(channels: RowChannels, shard: int, thread: int) -> None:
    rows, pairs = channels.rows, channel_values(channels, 0)
    step, lost = 1.0 / channels.tree.scale.gradient, splat(0, np.int64, LANES)
    per_weight = ALL_WEIGHT / channels.total_weight
    for turn in range(channels.shards.n_turns):
        start, stop = block_of(channels.shards, shard, turn)
        for row in range(start, stop, LANES):
            small = is_lost(unpack_pairs(load(pairs, row, LANES))[0], step)
            if count_true(small):
                lost += where(small, convert(weights_at(rows, row) * per_weight, np.int64), 0)
    channels.shard_sums[shard * _SHARD_STRIDE] = lane_sum(lost)


@inline
def _fits_float32(scale: float) -> Any:
    return (scale > 2.0**-126) & (scale < 2.0**127)


@inline
def _round_in_place(pairs: Int64s, gradient_scale: float, hessian_scale: float) -> None:
    """Round a vector of unweighted pairs. Scales are powers of two, so float32 is exact."""
    is_gradient = lane_numbers(_HALVES) & 1 != 0
    factors = where(is_gradient, splat(gradient_scale, np.float32, _HALVES), hessian_scale)
    halves = span_at(address_of(pairs[:LANES]), np.int32, _HALVES)
    scaled = reinterpret(load(halves, 0, _HALVES), np.float32) * factors
    whole = rounded(scaled, scaled)
    store(halves, 0, convert(where(is_gradient, whole[0], whole[1]), np.int32))


@kernel
def _quantize_shard(channels: RowChannels, shard: int, thread: int) -> None:
    rows, pairs, scale = channels.rows, channel_values(channels, 0), channels.tree.scale
    gradient_scale, hessian_scale, is_wide = scale.gradient, scale.hessian, scale.is_wide
    key, count = channels.tree.state.row_key, 0
    firsts = seconds = splat(0, np.int64, LANES)
    is_plain = not is_wide and not len(rows.weights)
    is_plain &= _fits_float32(gradient_scale) & _fits_float32(hessian_scale)
    for turn in range(channels.shards.n_turns):
        start, stop = block_of(channels.shards, shard, turn)
        while is_plain and start + LANES <= stop:
            _round_in_place(pairs[start:], gradient_scale, hessian_scale)
            first, n_kept = load(pairs, start, LANES), LANES
            if channels.sampled_below < RESOLUTION:
                kept = is_sampled(lane_numbers(LANES) + start, stop, key, 0, channels.sampled_below)
                first, n_kept = where(kept, first, 0), count_true(kept)
                store(pairs, start, first)
            firsts += first
            start, count = start + LANES, count + n_kept
        for row in range(start, stop, LANES):
            gradient, hessian = unpack_pairs(load(pairs, row, LANES))
            gradient, hessian = gradient * gradient_scale, hessian * hessian_scale
            if len(rows.weights):
                weights = load(rows.weights, row, LANES)
                gradient, hessian = weighted(
                    gradient, hessian, weights, channels.weights_are_repeats
                )
            numbers = lane_numbers(LANES) + row
            kept = is_sampled(numbers, rows.n_rows, key, 0, channels.sampled_below)
            whole = rounded(gradient, hessian)
            gradient, hessian = where(kept, whole[0], 0.0), where(kept, whole[1], 0.0)
            count += count_true(kept)
            if is_wide:
                first, second = convert(gradient, np.int64), convert(hessian, np.int64)
                store(channels.hessians, row, second)
                seconds += second
            else:  # Few processors convert vectors to int64.
                first = pack_pairs(convert(gradient, np.int32), convert(hessian, np.int32))
            store(pairs, row, first)
            firsts += first
    sums, total = channels.shard_sums[shard * _SHARD_STRIDE :], lane_sum(firsts)
    sums[0], sums[1] = (total, lane_sum(seconds)) if is_wide else (total >> 32, total & 0xFFFFFFFF)
    sums[2] = count


@inline
def _add_up_shards(channels: RowChannels) -> Int64s:
    totals = channels.shard_sums[:3]
    for shard in range(1, channels.shards.count):
        for which in range(len(totals)):
            totals[which] += channels.shard_sums[shard * _SHARD_STRIDE + which]
    add_across(channels.rows.workers, totals)
    return totals


@kernel
def loses_too_much(lost: int) -> int:
    return lost > _LOST_FRACTION * 1.0001 * ALL_WEIGHT


@kernel
def choose_scale(channels: RowChannels, gradient_unit: float, is_wide: bool) -> None:
    """Set the tree's scale from its output's totals, and convert the penalties to that scale."""
    scale, penalties = channels.tree.scale, channels.penalties
    totals = channels.rows.totals[channels.tree.state.output]
    gradient, hessian = max(totals.gradient, 1e-60), max(totals.hessian, 1e-60)

    scale.is_wide = is_wide
    limit = _WIDE_LIMIT if scale.is_wide else _PACKED_LIMIT
    scale.gradient = leading_bits(limit / gradient, 0)
    scale.hessian = leading_bits(limit / hessian, 0)

    score_scale = scale.gradient * scale.gradient / scale.hessian
    scale.min_count = penalties.min_count if penalties.min_count > 1 else 0
    scale.n_channels = 1 + scale.is_wide + (scale.min_count > 0)
    scale.l1 = penalties.l1 / gradient_unit * scale.gradient
    scale.l2 = min(penalties.l2 * scale.hessian, limit * 1e8)
    scale.min_hessian = max(np.int64(min(penalties.min_weight * scale.hessian, limit) + 0.999), 1)
    scale.min_gain = 2.0 * penalties.min_gain / gradient_unit / gradient_unit * score_scale
    row_hessian = hessian / channels.total_weight * penalties.row_weight
    scale.row_hessian = leading_bits(row_hessian * 1.0137, 2) * scale.hessian
    scale.noise = (
        leading_bits(totals.square / hessian * penalties.noise_weight * 1.0137, 2) * score_scale
    )


@kernel
def quantize(team: Team, channels: RowChannels, gradient_unit: float) -> None:
    """Choose the tree's scale, fill the channels, and give the root its sums."""
    choose_scale(channels, gradient_unit, channels.always_wide)
    if channels.may_lose_rows and not channels.always_wide:
        run_tasks(team, _count_lost, channels, channels.shards.count)
        if loses_too_much(_add_up_shards(channels)[0]):
            choose_scale(channels, gradient_unit, True)
    run_tasks(team, _quantize_shard, channels, channels.shards.count)
    root, totals = channels.tree.nodes[0], _add_up_shards(channels)
    root.gradient, root.hessian = totals[0], totals[1]
    root.count = totals[2] if channels.tree.scale.min_count else 0

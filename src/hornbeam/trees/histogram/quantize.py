"""Turn one output's derivatives into integers, whose sums are the same in any order.

A *plane* is an int64 for each row, and a histogram has one for each too. *Packed* rows have the
gradient and the Hessian in the halves of one plane, scaled so that even the root's sums fit; no
histogram is ever widened. Where that would leave too many rows without a quantum, *wide* rows have
a plane for each. A limit on the rows in a leaf adds a last plane, of ones.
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
from hornbeam.trees.shards import Shards, block_of, deal, is_sampled

# Under 2³¹ by enough for rounding. It is no round number, so that the sums of tidy data, whose
# last bits depend on whether rows are weighted or repeated, never sit where the scale changes.
_PACKED_QUANTA = 1_913_700_431.7
_WIDE_QUANTA = _PACKED_QUANTA * 2.0**31
_MOST_REPEATS = 2**26
_LOST_SHARE = 0.03
_APART = 16
_HALVES = 2 * LANES


class Penalties(Struct):
    l1: float
    l2: float
    min_weight: float
    min_count: int
    min_gain: float
    row_weight: float
    noise_weight: float
    """These are the two figures of `data.row_weights`."""


class Planes(Struct):
    rows: Derivatives
    tree: Tree
    penalties: Penalties
    shards: Shards
    sampled_below: int
    total_weight: float
    always_wide: bool
    may_lose_rows: bool
    """Whether small gradients matter. For a class, they belong to rows already learned."""
    weights_are_repeats: bool
    hessians: Int64s
    ones: Int64s
    shard_sums: Int64s


def new_planes(
    rows: Derivatives,
    tree: Tree,
    penalties: Penalties,
    n_shards: int,
    sampled_below: int,
    may_lose_rows: bool,
) -> Planes:
    weights = rows.weights[: rows.n_rows]
    total = exact_total(weights) if len(rows.weights) else float(rows.n_all_rows)
    repeats = total <= _MOST_REPEATS and not workers.anywhere(np.any(weights != np.rint(weights)))
    always_wide = not repeats and _too_uneven(weights, total, rows.n_all_rows)
    return Planes(
        rows=rows,
        tree=tree,
        penalties=penalties,
        shards=deal(rows.n_rows, n_shards),
        sampled_below=sampled_below,
        total_weight=total,
        always_wide=always_wide,
        may_lose_rows=may_lose_rows,
        weights_are_repeats=repeats,
        hessians=np.empty(rows.stride if always_wide or may_lose_rows else 0, np.int64),
        ones=np.ones(rows.stride if penalties.min_count > 1 else 0, np.int64),
        shard_sums=np.zeros(n_shards * _APART, np.int64),
    )


def _too_uneven(weights: Array, total: float, n_rows: int) -> bool:
    light = workers.total(np.count_nonzero(weights < total / _MOST_REPEATS))
    return n_rows > _MOST_REPEATS or bool(light > _LOST_SHARE * n_rows)


@inline
def plane_of_rows(planes: Planes, plane: int) -> Int64s:
    if plane == 0:
        return planes.rows.pairs[planes.tree.state.output * planes.rows.stride :]
    return planes.hessians if plane == 1 and planes.tree.scale.is_wide else planes.ones


@inline
def read_sums(scale: Scale, sums: Int64s, plane_size: int, slot: int) -> tuple[int, int, int]:
    """The gradient, Hessian and count in one slot of a histogram."""
    first, count = sums[slot], 0
    if scale.min_count:
        count = sums[(scale.n_channels - 1) * plane_size + slot]
    if scale.is_wide:
        return first, sums[plane_size + slot], count
    return first >> 32, first & 0xFFFFFFFF, count


@inline
def node_sum(scale: Scale, node: Any, plane: int) -> int:
    if plane == 0:
        return node.gradient if scale.is_wide else (node.gradient << 32) + node.hessian
    return node.hessian if plane == 1 and scale.is_wide else node.count


@inline
def leading_bits(value: float, n_bits: int) -> float:
    """`value` rounded down to so many bits after its first."""
    return reinterpret(reinterpret(value, np.int64) & -(1 << (52 - n_bits)), np.float64)


@kernel
def _count_lost(planes: Planes, shard: int, member: int) -> None:
    rows, pairs = planes.rows, plane_of_rows(planes, 0)
    quantum, lost = 1.0 / planes.tree.scale.gradient, splat(0, np.int64, LANES)
    share = ALL_WEIGHT / planes.total_weight
    for turn in range(planes.shards.n_turns):
        start, stop = block_of(planes.shards, shard, turn)
        for row in range(start, stop, LANES):
            small = is_lost(unpack_pairs(load(pairs, row, LANES))[0], quantum)
            if count_true(small):
                lost += where(small, convert(weights_at(rows, row) * share, np.int64), 0)
    planes.shard_sums[shard * _APART] = lane_sum(lost)


@inline
def _fits_float32(scale: float) -> Any:
    return (scale > 2.0**-126) & (scale < 2.0**127)


@inline
def _round_in_place(pairs: Int64s, gradient_scale: float, hessian_scale: float) -> None:
    """A vector of unweighted pairs. Scales are powers of two, so float32 loses nothing."""
    is_gradient = lane_numbers(_HALVES) & 1 != 0
    factors = where(is_gradient, splat(gradient_scale, np.float32, _HALVES), hessian_scale)
    halves = span_at(address_of(pairs[:LANES]), np.int32, _HALVES)
    scaled = reinterpret(load(halves, 0, _HALVES), np.float32) * factors
    whole = rounded(scaled, scaled)
    store(halves, 0, convert(where(is_gradient, whole[0], whole[1]), np.int32))


@kernel
def _quantize_shard(planes: Planes, shard: int, member: int) -> None:
    rows, pairs, scale = planes.rows, plane_of_rows(planes, 0), planes.tree.scale
    gradient_scale, hessian_scale, is_wide = scale.gradient, scale.hessian, scale.is_wide
    key, count = planes.tree.state.row_key, 0
    firsts = seconds = splat(0, np.int64, LANES)
    is_plain = not is_wide and not len(rows.weights)
    is_plain &= _fits_float32(gradient_scale) & _fits_float32(hessian_scale)
    for turn in range(planes.shards.n_turns):
        start, stop = block_of(planes.shards, shard, turn)
        while is_plain and start + LANES <= stop:
            _round_in_place(pairs[start:], gradient_scale, hessian_scale)
            first, n_kept = load(pairs, start, LANES), LANES
            if planes.sampled_below < RESOLUTION:
                kept = is_sampled(lane_numbers(LANES) + start, stop, key, 0, planes.sampled_below)
                first, n_kept = where(kept, first, 0), count_true(kept)
                store(pairs, start, first)
            firsts += first
            start, count = start + LANES, count + n_kept
        for row in range(start, stop, LANES):
            gradient, hessian = unpack_pairs(load(pairs, row, LANES))
            gradient, hessian = gradient * gradient_scale, hessian * hessian_scale
            if len(rows.weights):
                weights = load(rows.weights, row, LANES)
                gradient, hessian = weighted(gradient, hessian, weights, planes.weights_are_repeats)
            kept = is_sampled(lane_numbers(LANES) + row, rows.n_rows, key, 0, planes.sampled_below)
            whole = rounded(gradient, hessian)
            gradient, hessian = where(kept, whole[0], 0.0), where(kept, whole[1], 0.0)
            count += count_true(kept)
            if is_wide:
                first, second = convert(gradient, np.int64), convert(hessian, np.int64)
                store(planes.hessians, row, second)
                seconds += second
            else:  # Few processors convert vectors to int64.
                first = pack_pairs(convert(gradient, np.int32), convert(hessian, np.int32))
            store(pairs, row, first)
            firsts += first
    sums, total = planes.shard_sums[shard * _APART :], lane_sum(firsts)
    sums[0], sums[1] = (total, lane_sum(seconds)) if is_wide else (total >> 32, total & 0xFFFFFFFF)
    sums[2] = count


@inline
def _add_up_shards(planes: Planes) -> Int64s:
    totals = planes.shard_sums[:3]
    for shard in range(1, planes.shards.count):
        for which in range(len(totals)):
            totals[which] += planes.shard_sums[shard * _APART + which]
    add_across(planes.rows.workers, totals)
    return totals


@kernel
def loses_too_much(lost: int) -> int:
    return lost > _LOST_SHARE * 1.0001 * ALL_WEIGHT


@kernel
def choose_scale(planes: Planes, gradient_unit: float, is_wide: bool) -> None:
    """From the moments of the tree's output."""
    scale, penalties = planes.tree.scale, planes.penalties
    totals = planes.rows.totals[planes.tree.state.output]
    gradient, hessian = max(totals.gradient, 1e-60), max(totals.hessian, 1e-60)

    scale.is_wide = is_wide
    quanta = _WIDE_QUANTA if scale.is_wide else _PACKED_QUANTA
    scale.gradient = leading_bits(quanta / gradient, 0)
    scale.hessian = leading_bits(quanta / hessian, 0)

    score_scale = scale.gradient * scale.gradient / scale.hessian
    scale.min_count = penalties.min_count if penalties.min_count > 1 else 0
    scale.n_channels = 1 + scale.is_wide + (scale.min_count > 0)
    scale.l1 = penalties.l1 / gradient_unit * scale.gradient
    scale.l2 = min(penalties.l2 * scale.hessian, quanta * 1e8)
    scale.min_hessian = max(np.int64(min(penalties.min_weight * scale.hessian, quanta) + 0.999), 1)
    scale.min_gain = 2.0 * penalties.min_gain / gradient_unit / gradient_unit * score_scale
    row_hessian = hessian / planes.total_weight * penalties.row_weight
    scale.row_hessian = leading_bits(row_hessian * 1.0137, 2) * scale.hessian
    scale.noise = (
        leading_bits(totals.square / hessian * penalties.noise_weight * 1.0137, 2) * score_scale
    )


@kernel
def quantize(team: Team, planes: Planes, gradient_unit: float) -> None:
    """Choose the tree's scale, fill the planes, and give the root its sums."""
    choose_scale(planes, gradient_unit, planes.always_wide)
    if planes.may_lose_rows and not planes.always_wide:
        run_tasks(team, _count_lost, planes, planes.shards.count)
        if loses_too_much(_add_up_shards(planes)[0]):
            choose_scale(planes, gradient_unit, True)
    run_tasks(team, _quantize_shard, planes, planes.shards.count)
    root, totals = planes.tree.nodes[0], _add_up_shards(planes)
    root.gradient, root.hessian = totals[0], totals[1]
    root.count = totals[2] if planes.tree.scale.min_count else 0

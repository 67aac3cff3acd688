"""Find the best split of each node in a batch, with the CPU's ties.

One warp takes one feature of one node. Each thread adds up a run of buckets, learns what lies
before its run, and tries its cuts. A categorical feature's buckets are first ordered by
`trees.category_rules`.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.criteria import best_leaf
from hornbeam.core.cuts import general_score, place_missing, plain_score
from hornbeam.core.routing import set_size_in_kernel
from hornbeam.core.tree import NONE, SPLIT, Node, Scale, beats
from hornbeam.jit import inline
from hornbeam.jit.cuda import Shape, cuda, device_function, device_kernel
from hornbeam.trees.category_rules import (
    HISTOGRAM_PENALTY,
    MOST_RANKS,
    cardinality_penalty,
    category_mean,
    evidence,
    penalized,
    pooled_mean,
    rare_below,
    rough_rank,
)
from hornbeam.trees.cuda.arrays import (
    Binnings,
    ByteTable,
    Float64s,
    Histograms,
    Int64s,
    Nodes,
    Scales,
    Splits,
)

SEARCH_THREADS = 32
_N_RANKED = MOST_RANKS + 1
Candidates: TypeAlias = Annotated[Any, Shape(SPLIT, 2)]
"""Nodes × features."""


@inline
def _score(scale: Scale, node: Node, left: Any, sign: float, is_plain: int) -> Any:
    """-1 for a cut that is not allowed."""
    if is_plain:
        per_curvature, sums = 1.0 / (node.hessian + 2.0 * scale.l2), (node.gradient, node.hessian)
        score32 = plain_score(sums, left[:2], scale.l2, per_curvature, scale.min_hessian)
        return np.float64(score32) * per_curvature
    whole = np.float64(node.gradient), np.float64(node.hessian)
    unsplit = best_leaf(whole[0], whole[1], scale.l1, scale.l2, node.low, node.high)[1]
    score, is_allowed = general_score(scale, node, unsplit, left, sign)
    return score if is_allowed else -1.0


@device_function
def _plus(total: Any, sums: Any, n_channels: int, bucket: int) -> Any:
    count = sums[2, bucket] if n_channels > 2 else 0
    return total[0] + sums[0, bucket], total[1] + sums[1, bucket], total[2] + count


@device_function
def _scan(
    scale: Scale, node: Node, buckets: Any, sign: float, is_plain: int, buffers: Any, best: Any
) -> None:
    """`buckets` is an array of channels, how many it has, the first bucket and their count."""
    (sums, n_channels, first, count), (runs, scores) = buckets, buffers
    thread, length = cuda.threadIdx.x, (count - 2) // cuda.blockDim.x + 1
    start, stop = 1 + thread * length, min(1 + (thread + 1) * length, count)
    zero = np.int64(0)
    missing, run = _plus((zero, zero, zero), sums, n_channels, first), (zero, zero, zero)
    for bucket in range(start, stop):
        run = _plus(run, sums, n_channels, first + bucket)
    runs[0, thread], runs[1, thread], runs[2, thread] = run
    cuda.syncthreads()

    left = kept = zero, zero, zero
    for earlier in range(thread):
        left = _plus(left, runs, 3, earlier)
    top, cut, missing_left = 0.0, 0, 0
    for bucket in range(start, stop):
        left = _plus(left, sums, n_channels, first + bucket)
        for side in range(2 if missing[1] else 1):
            tried = _plus(left, sums, n_channels, first) if side else left
            score = _score(scale, node, tried, sign, is_plain)
            if score > top:
                top, cut, missing_left, kept = score, bucket, side, tried
    scores[thread] = top
    cuda.syncthreads()

    winner = 0
    for rival in range(1, cuda.blockDim.x):
        if scores[rival] > scores[winner]:
            winner = rival
    if thread == winner:
        best.score, best.cut, best.missing_left = top, cut, missing_left
        best.left_gradient, best.left_hessian, best.left_count = kept
        place_missing(node, missing[1], best)


@device_function
def _mean_of(sums: Any, bucket: int, node_mean: float, l2: float, pooled_below: float) -> Any:
    mean = category_mean(sums[0, bucket], sums[1, bucket], node_mean, l2)
    return pooled_mean(mean, sums[1, bucket], pooled_below)


@device_function
def _order_categories(scale: Scale, node: Node, buckets: Any, buffers: Any, ranks: Any) -> Any:
    """Rank each category, with 0 for an absent one, and add up the buckets of each rank."""
    (sums, n_channels, first, n_codes), (ordered, means, statistics) = buckets, buffers
    thread, n_threads, node_mean = cuda.threadIdx.x, cuda.blockDim.x, node.gradient / node.hessian
    if thread == 0:  # One thread, so that floats are added in a fixed order.
        rare, total_evidence = rare_below(n_codes - 1, scale.row_hessian), 0.0
        for bucket in range(first + 1, first + n_codes if rare else 0):
            if sums[1, bucket]:
                mean = _mean_of(sums, bucket, node_mean, scale.l2, 0.0)
                total_evidence += evidence(mean, sums[1, bucket], scale.l2, rare, scale.noise)
        n_present, total_size, statistics[2] = 0, 1e-30, rare if total_evidence < 0 else 0.0
        for bucket in range(first + 1, first + n_codes):
            if sums[1, bucket]:
                mean = _mean_of(sums, bucket, node_mean, scale.l2, statistics[2])
                means[min(n_present, MOST_RANKS)] = mean
                n_present, total_size = n_present + 1, total_size + np.float64(abs(mean))
        statistics[0], statistics[1] = n_present, total_size / max(n_present, 1)
    for channel in range(n_channels):
        for rank in range(thread, min(n_codes, _N_RANKED), n_threads):
            ordered[channel, rank] = 0 if rank else sums[channel, first]
    cuda.syncthreads()

    n_present, typical = int(statistics[0]), np.float32(statistics[1])
    for code in range(thread, n_codes, n_threads):
        rank, bucket = 0, first + code
        if code and sums[1, bucket]:
            mean, rank = _mean_of(sums, bucket, node_mean, scale.l2, statistics[2]), 1
            if n_present > MOST_RANKS:
                rank = rough_rank(mean, typical)
            else:
                for other in range(n_present):
                    rank += 1 if means[other] < mean else 0
            for channel in range(n_channels):
                cuda.atomic.add(ordered, (channel, rank), sums[channel, bucket])
        ranks[code] = rank
    cuda.syncthreads()
    return n_present


@device_kernel
def scan_features(
    scales: Scales,
    is_plain: int,
    nodes: Nodes,
    n_nodes: int,
    allowed: ByteTable,
    binnings: Binnings,
    starts: Int64s,
    signs: Float64s,
    histograms: Histograms,
    rank_starts: Int64s,
    ranks: ByteTable,
    candidates: Candidates,
) -> None:
    """`allowed` is nodes × features, or one row for all nodes."""
    runs = cuda.shared.array((3, SEARCH_THREADS), np.int64)
    scores = cuda.shared.array(SEARCH_THREADS, np.float64)
    ordered = cuda.shared.array((3, _N_RANKED), np.int64)
    means = cuda.shared.array(_N_RANKED, np.float32)
    statistics = cuda.shared.array(3, np.float64)
    scale, n_features, n_channels = scales[0], len(binnings), histograms.shape[1]
    for task in range(cuda.blockIdx.x, n_nodes * n_features, cuda.gridDim.x):
        entry, feature = task // n_features, task % n_features
        node, best, binning = nodes[entry], candidates[entry, feature], binnings[feature]
        is_allowed = node.may_split != 0 and allowed[min(entry, len(allowed) - 1), feature] != 0
        if not is_allowed or starts[feature] == NONE:
            if cuda.threadIdx.x == 0:
                best.score = 0.0
            continue
        buckets = histograms[node.slot], n_channels, starts[feature], binning.n_codes
        if binning.is_category:
            feature_ranks = ranks[entry, rank_starts[feature] :]
            buffers = ordered, means, statistics
            n_present = _order_categories(scale, node, buckets, buffers, feature_ranks)
            by_rank = ordered, n_channels, np.int64(0), min(n_present, MOST_RANKS) + 1
            _scan(scale, node, by_rank, signs[feature], is_plain, (runs, scores), best)
            cuda.syncthreads()
            if cuda.threadIdx.x == 0:
                penalty = cardinality_penalty(n_present, scale.noise, HISTOGRAM_PENALTY)
                best.score = penalized(best.score, penalty)
        else:
            _scan(scale, node, buckets, signs[feature], is_plain, (runs, scores), best)


@device_kernel
def choose_features(
    candidates: Candidates,
    n_nodes: int,
    binnings: Binnings,
    rank_starts: Int64s,
    ranks: ByteTable,
    splits: Splits,
    sets: ByteTable,
) -> None:
    for entry in range(cuda.grid(1), n_nodes, cuda.gridsize(1)):
        best = splits[entry]
        best.score, best.feature = 0.0, NONE
        for feature in range(len(binnings)):
            if beats(candidates[entry, feature].score, feature, best):
                best.score, best.feature = candidates[entry, feature].score, feature
        feature = best.feature
        if feature == NONE:
            continue
        splits[entry] = candidates[entry, feature]
        best.feature, best.set_start = feature, NONE
        if binnings[feature].is_category:
            best.set_start, n_codes = 0, binnings[feature].n_codes
            for byte in range(set_size_in_kernel(n_codes)):
                bits = 255 * best.missing_left
                for bit in range(min(8, n_codes - 8 * byte)):
                    rank = ranks[entry, rank_starts[feature] + 8 * byte + bit]
                    if rank and (rank <= best.cut) != (best.missing_left != 0):
                        bits ^= 1 << bit
                sets[entry, byte] = bits

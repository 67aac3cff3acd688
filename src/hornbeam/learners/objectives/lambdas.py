"""LambdaMART's derivatives (Burges 2010), and NDCG, one query at a time.

Each pair of rows in a query has a *lambda*: the gradient of the logistic loss of their scores,
times the change in NDCG if they swapped places. Nothing depends on the order of the input rows.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core.elementary import exp, log
from hornbeam.jit import Float32s, Float64s, Int64s, Struct, clear, inline, kernel
from hornbeam.jit.simd import (
    convert,
    lane_numbers,
    lane_sum,
    load,
    magnitude,
    reinterpret,
    splat,
    store,
    where,
)
from hornbeam.trees.histogram.gradients import LANES, Derivatives

N_SCRATCHES = 4
_NEAR = 0.01
_LOG2_E = 1 / math.log(2)


class Queries(Struct):
    rows: Derivatives
    batches: Int64s
    """The first query of each task, and then the number of queries."""
    bounds: Int64s
    """Where each query starts in the next three, which are kept in the order of the ranking."""
    members: Int64s
    gains: Float64s
    """Divided by the query's best DCG."""
    scores: Float64s
    discounts: Float32s
    k: int
    """The k of NDCG@k."""
    n_paired: int
    """A pair counts if one of its rows is among so many at the top. If 0, only NDCG is found."""
    ndcg: Float64s
    stride: int
    scratch: Float32s
    """Threads × `N_SCRATCHES` × stride."""


@inline
def _rank(members: Int64s, gains: Float64s, scores: Float64s) -> None:
    """Highest score first, and then lowest gain. Shell's sort: the last round's order is close."""
    gap = 1
    while gap * 27 < len(members):
        gap = 3 * gap + 1
    while gap:
        for first in range(gap, len(members)):
            member, gain, score, place = members[first], gains[first], scores[first], first
            while place >= gap:
                above = place - gap
                if scores[above] > score or (scores[above] == score and gains[above] <= gain):
                    break
                members[place], gains[place] = members[above], gains[above]
                scores[place], place = scores[above], above
            members[place], gains[place], scores[place] = member, gain, score
        gap //= 3


@inline
def _ndcg(job: Queries, gains: Float64s, scores: Float64s) -> float:
    """Rows that tie share their places."""
    total, start = 0.0, 0
    while start < min(len(gains), job.k):
        stop, gain, discount = start, 0.0, 0.0
        while stop < len(gains) and (stop == start or scores[stop] == scores[start]):
            gain += gains[stop]
            discount += job.discounts[stop] * (stop < job.k)
            stop += 1
        total += gain * discount / (stop - start)
        start = stop
    return total


@inline
def _sum_pairs(job: Queries, n_rows: int, are_apart: bool, scratch: Float32s) -> float:
    """Add up each place's gradient and Hessian; return the sum of all lambdas."""
    scores, gains = scratch, scratch[job.stride :]
    gradients, hessians = scratch[2 * job.stride :], scratch[3 * job.stride :]
    lambdas = splat(0, np.float32, LANES)
    for top in range(min(n_rows - 1, job.n_paired)):
        top_gradient = top_hessian = splat(0, np.float32, LANES)
        for place in range((top + 1) // LANES * LANES, n_rows, LANES):
            places = lane_numbers(LANES) + place
            lead = scores[top] - load(scores, place, LANES)
            better = gains[top] - load(gains, place, LANES)
            change = magnitude(better) * (job.discounts[top] - load(job.discounts, place, LANES))
            change = where((places > top) & (places < n_rows), change, 0.0)
            if are_apart:  # Close pairs are the ones that a small step can put right.
                change = change / (magnitude(lead) + _NEAR)
            odds = exp(0.0 - magnitude(lead))
            likelier = 1.0 / (odds + 1.0)
            rarer = odds * likelier
            size = change * where(better > 0.0, rarer, likelier)
            signed, hessian = where(better > 0.0, size, 0.0 - size), change * rarer * likelier
            store(gradients, place, load(gradients, place, LANES) + signed)
            store(hessians, place, load(hessians, place, LANES) + hessian)
            top_gradient += signed
            top_hessian += hessian
            lambdas += size
        gradients[top] -= lane_sum(top_gradient)
        hessians[top] += lane_sum(top_hessian)
    return 2.0 * lane_sum(lambdas)


@inline
def _derive_query(job: Queries, start: int, stop: int, scratch: Float32s) -> None:
    members, gains, scores = job.members[start:stop], job.gains[start:stop], job.scores[start:stop]
    n_rows, stride = stop - start, job.stride
    for part in range(N_SCRATCHES):
        clear(scratch[part * stride : part * stride + n_rows + LANES])
    for place in range(n_rows):
        scratch[place], scratch[stride + place] = scores[place] - scores[0], gains[place]
    lambdas = _sum_pairs(job, n_rows, scores[0] != scores[n_rows - 1], scratch)
    # A query counts by the logarithm of its lambdas, so that long ones do not drown the rest.
    factor = _LOG2_E
    if lambdas > 1e-3:
        factor *= log(splat(1.0 + lambdas, np.float32, LANES))[0] / lambdas
    first = 0
    while first < n_rows:  # Rows of equal score and gain get the same derivatives.
        last, gradient, hessian = first, 0.0, 0.0
        while last < n_rows and (
            last == first or (scores[last] == scores[first] and gains[last] == gains[first])
        ):
            gradient += scratch[2 * stride + last]
            hessian += scratch[3 * stride + last]
            last += 1
        per_row = factor / (last - first)
        high = convert(reinterpret(np.float32(gradient * per_row), np.uint32), np.int64) << 32
        pair = high | convert(reinterpret(np.float32(hessian * per_row), np.uint32), np.int64)
        for place in range(first, last):
            job.rows.pairs[members[place]] = pair
        first = last


@kernel
def derive_queries(job: Queries, batch: int, thread: int) -> None:
    for query in range(job.batches[batch], job.batches[batch + 1]):
        start, stop = job.bounds[query], job.bounds[query + 1]
        members, gains = job.members[start:stop], job.gains[start:stop]
        scores = job.scores[start:stop]
        for place in range(len(members)):
            scores[place] = job.rows.raw[members[place]]
        _rank(members, gains, scores)
        job.ndcg[query] = _ndcg(job, gains, scores)
        if job.n_paired:
            _derive_query(job, start, stop, job.scratch[thread * N_SCRATCHES * job.stride :])

"""Find the best cut of the codes in the scratch buffer.

Each cut is tried with the missing values on either side. Ties go to the feature tried first, then
to missing-right, then to the lowest cut.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import highest_key
from hornbeam.core.random import RESOLUTION, draw
from hornbeam.jit import Int64s, UInt32s, call, inline, kernel, stack
from hornbeam.jit.simd import (
    bit_length,
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from hornbeam.trees.cart.multi_feature import draw_cut
from hornbeam.trees.cart.panel import LARGEST, value_of_key
from hornbeam.trees.cart.problem import (
    LANES,
    TIE,
    WIDE,
    Candidate,
    Channels,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.ranks import rank_codes
from hornbeam.trees.cart.sweep import BUCKETS, COMPARED, SINGLE

FEW = 2 * WIDE
"""Up to this many entries, comparing all with all is quicker than buckets."""
ALL_PRESENT = 2**31
"""The cut that parts missing values from all others."""


@inline
def beats(score: float, other: float, weight: float) -> bool:
    return score - TIE * (abs(score) + weight) > other


@kernel
def improves(scratch: SearchScratch, cuts: UInt32s, n_cuts: int, best: Candidate) -> int:
    """After a sweep: if it beats `best`, take its score and return its lowest best cut, else -1.

    With no `cuts`, a candidate's cut is its number.
    """
    top = scratch.scores[(n_cuts + LANES - 1) & -LANES]
    if not beats(top, best.score, scratch.context.node.weight):
        return -1
    best.score, lowest = top, splat(2**32, np.int64, LANES)
    nearly = top - TIE * (abs(top) + scratch.context.node.weight)
    for at in range(0, n_cuts, LANES):
        some = convert(load(cuts, at, LANES), np.int64) if len(cuts) else lane_numbers(LANES) + at
        lowest = where(load(scratch.scores, at, LANES) >= nearly, minimum(lowest, some), lowest)
    return lane_min(lowest)


@inline
def _extent(codes: UInt32s, n_entries: int) -> tuple[int, int, bool]:
    """The lowest and highest codes but 0, and whether 0 occurs."""
    lowest = least = splat(2**32 - 1, np.uint32, WIDE)
    highest = splat(0, np.uint32, WIDE)
    for at in range(0, n_entries, WIDE):
        some = load(codes, at, WIDE)
        lowest = minimum(lowest, some - 1)
        least = minimum(least, some)
        highest = maximum(highest, some)
    return (
        convert(lane_min(lowest), np.int64) + 1,
        convert(lane_max(highest), np.int64),
        lane_min(least) == 0,
    )


@kernel
def _draw_by_value(context: NodeContext, feature: int, low: int, high: int) -> int:
    """The cut at a point that is uniform between the values of two plain codes."""
    bins, is_float = context.problem.bins, context.problem.holds_floats[feature]
    origin = highest_key(bins, feature, low)
    first = value_of_key(origin, origin, is_float)
    last = value_of_key(highest_key(bins, feature, high), origin, is_float)
    fraction = draw(context.node.key, -1 - feature) / RESOLUTION
    point = max(first, -LARGEST) * (1 - fraction) + min(last, LARGEST) * fraction
    while high - low > 1:
        middle = (low + high) >> 1
        if value_of_key(highest_key(bins, feature, middle), origin, is_float) <= point:
            low = middle
        else:
            high = middle
    return low


@inline
def coarsening(context: NodeContext, feature: int, low: int, high: int) -> tuple[int, int]:
    """The one cut to try, or 0; and how many of the codes' last bits no cut looks at."""
    if context.rules.isolates and not context.problem.bins.features[feature].is_category:
        return _draw_by_value(context, feature, low, high), 0
    if context.rules.cuts_at_random:
        return draw_cut(context.node.key, feature, low, high), 0
    if context.node.n_buckets:
        return 0, max(bit_length(high - low) - bit_length(context.node.n_buckets - 1), 0)
    return 0, 0


@kernel
def search_cuts(
    scratch: SearchScratch,
    channels: Channels,
    values: Int64s,
    n_entries: int,
    feature: int,
    ordering: int,
    best: Candidate,
) -> None:
    context = scratch.context
    rules, codes, local = context.rules, scratch.codes, scratch.local
    sign, n_buckets = context.problem.signs[feature], context.node.n_buckets
    store(codes, n_entries, splat(codes[0], np.uint32, WIDE))
    may_compare = n_entries <= FEW and not rules.by_medians
    is_plain = n_buckets == 0 and not rules.cuts_at_random
    if may_compare and is_plain and not context.problem.bins.features[feature].has_missing:
        call(rules.sweep, (scratch, channels, values, codes, codes, n_entries, COMPARED, sign))
        cut = improves(scratch, codes, n_entries, best)
        if cut >= 0:
            best.feature, best.cut, best.missing_left, best.ordering = feature, cut, 0, ordering
        return

    low, high, has_missing = _extent(codes, n_entries)
    if high == 0 or (low == high and not has_missing):
        return
    numbers = stack(np.uint32, WIDE)
    store(numbers, 0, convert(lane_numbers(WIDE), np.uint32))
    random_cut, shift = coarsening(context, feature, low, high)
    # Local codes count from 1, and leave a code free at each end for the missing values.
    top = 2 if random_cut else ((high - low) >> shift) + 1
    for missing_left in range(1 + has_missing):
        missing = 0 if missing_left else top + 1
        for at in range(0, n_entries, WIDE):
            some = load(codes, at, WIDE)
            moved = convert(some > random_cut, np.uint32) if random_cut else (some - low) >> shift
            store(local, at, where(some == 0, missing, moved + 1))
        method, swept, cuts, n_cuts, is_ranked = BUCKETS, local, numbers[:0], top + 2, False
        if not rules.by_medians and random_cut:
            method, cuts, n_cuts = SINGLE, numbers[1:], 1
        elif not rules.by_medians and top < WIDE:
            method, cuts, n_cuts = COMPARED, numbers, top + 1
        elif may_compare:
            method, cuts, n_cuts = COMPARED, local, n_entries
        elif top > max(2 * n_entries, n_buckets):
            swept, is_ranked = scratch.spare, True
            n_cuts = rank_codes(local[:n_entries], top + 1, scratch.words, swept)
        call(rules.sweep, (scratch, channels, values, swept, cuts, n_cuts, method, sign))
        cut = improves(scratch, cuts, n_cuts, best)
        if cut < 0:
            continue
        if is_ranked:
            rank, cut = cut, 0
            for entry in range(n_entries):
                cut = max(cut, where(swept[entry] <= rank, local[entry], 0))
        if cut >= top:
            cut = ALL_PRESENT
        else:
            cut = random_cut * cut if random_cut else (cut << shift) + low - 1
        best.feature, best.cut, best.missing_left = feature, cut, missing_left
        best.ordering = ordering

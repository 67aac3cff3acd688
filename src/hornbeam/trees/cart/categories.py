"""Split a category.

With one target or two classes, the best subset of levels is a cut of their order by mean, so levels
are given codes in that order and searched as numbers. With more classes, a few levels are tried in
every subset, and many in the order of each class's share. Missing is a level like any other.

Ordering many levels by their own rows finds a large gain in pure noise. So a column of many levels
competes with other columns on its gain less what noise would give.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Int64s, call, clear, kernel, stack
from hornbeam.trees.cart.across import shuffled
from hornbeam.trees.cart.cuts import beats, improves, search_cuts
from hornbeam.trees.cart.pairs import parted
from hornbeam.trees.cart.problem import (
    AT_RANDOM,
    BY_SUBSET,
    CANDIDATE,
    LANES,
    PAIR,
    VALUES,
    WEIGHTS,
    Bench,
    Candidate,
    Planes,
)
from hornbeam.trees.cart.ranks import rank_codes
from hornbeam.trees.cart.sweep import SUBSETS

_RESOLUTION = 2**30
_MOST_ORDERINGS = 32
_FREE_LEVELS, _LEAST_KEPT = 32, 0.01


@kernel
def number_levels(bench: Bench, n_entries: int, feature: int) -> int:
    """Write each entry's level, counting those present in order of code, to `level_codes`."""
    highest = bench.focus.problem.bins.features[feature].n_codes - 1
    return rank_codes(bench.codes[:n_entries], highest, bench.words, bench.level_codes)


@kernel
def order_levels(
    bench: Bench, planes: Planes, values: Int64s, n_levels: int, ordering: int
) -> None:
    """Write to `bench.left` a code for each level, in the order of one plane's means."""
    places, weights = bench.left[:n_levels], bench.words[:n_levels]
    clear(places)
    clear(weights)
    for number in range(len(planes)):
        plane = planes[number]
        levels, own = bench.level_codes[plane.first_code :], values[plane.first_value :]
        for entry in range(plane.size if plane.role & WEIGHTS else 0):
            weights[levels[entry]] += own[entry]
        for entry in range(plane.size if number == ordering else 0):
            places[levels[entry]] += own[entry]
    node = bench.focus.node
    for level in range(n_levels if planes[ordering].role & PAIR else 0):
        first, places[level] = parted(places[level], node.pair_shift)
        weights[level] = first + places[level] * node.pairs_classes
    low, high = np.inf, -np.inf
    for level in range(n_levels):
        low = min(low, places[level] / weights[level])
        high = max(high, places[level] / weights[level])
    scale = _RESOLUTION / (high - low) if high > low else 0.0
    for level in range(n_levels):
        # Where all means are equal no cut gains now, but one may open the way to a later gain.
        places[level] = (
            np.int64((places[level] / weights[level] - low) * scale if scale else level) + 1
        )


@kernel
def _search_present(
    bench: Bench,
    planes: Planes,
    values: Int64s,
    n_entries: int,
    n_levels: int,
    feature: int,
    best: Candidate,
) -> None:
    rules, n_orderings = bench.focus.rules, bench.focus.node.n_orderings
    may_list = n_levels <= LANES and not rules.by_medians
    if may_list and (n_orderings > 1 or rules.min_leaf_rows > 1):
        n_subsets, no_cuts = 1 << (n_levels - 1), bench.codes[:0]
        call(
            rules.sweep,
            (bench, planes, values, bench.level_codes, no_cuts, n_subsets, SUBSETS, 0.0),
        )
        subset = improves(bench, no_cuts, n_subsets, best)
        if subset >= 0:
            best.feature, best.cut, best.ordering = feature, subset, BY_SUBSET
        return
    n_left = min(n_orderings, _MOST_ORDERINGS)
    for number in range(len(planes) - 1, -1, -1):
        if n_left and planes[number].role & VALUES:
            n_left -= 1
            order_levels(bench, planes, values, n_levels, number)
            for entry in range(n_entries):
                bench.codes[entry] = bench.left[bench.level_codes[entry]]
            search_cuts(bench, planes, values, n_entries, feature, number, best)


@kernel
def search_levels(
    bench: Bench, planes: Planes, values: Int64s, n_entries: int, feature: int, best: Candidate
) -> None:
    focus = bench.focus
    if focus.rules.cuts_at_random:
        for entry in range(n_entries):
            bench.codes[entry] = shuffled(focus.node.key, feature, bench.codes[entry])
        search_cuts(bench, planes, values, n_entries, feature, AT_RANDOM, best)
        return
    n_levels = number_levels(bench, n_entries, feature)
    own = stack(CANDIDATE, 1)[0]
    if n_levels < 2:
        return
    own.score, handicap = -np.inf, 0.0
    _search_present(bench, planes, values, n_entries, n_levels, feature, own)
    if focus.problem.bins.features[feature].n_codes > _FREE_LEVELS + 1:
        gain = max(own.score - focus.node.unsplit_score, 0.0)
        handicap = min((n_levels - 1) * focus.node.noise, gain * (1 - _LEAST_KEPT))
    if beats(own.score - handicap, best.score, focus.node.weight):
        best.score, best.handicap = own.score - handicap, handicap
        best.feature, best.cut, best.ordering = feature, own.cut, own.ordering

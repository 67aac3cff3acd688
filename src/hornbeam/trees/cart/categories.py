"""Split a categorical feature.

With one target or two classes, the best subset of categories is a cut of their order by mean, so
they are given codes in that order and searched as numbers. With more classes, a few categories are
tried in every subset, and many in the order of each class's fraction. A missing value is a category
like any other. The penalty on many categories is in `trees.category_rules`.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Int64s, call, clear, kernel, stack
from hornbeam.trees.cart.channel_pairs import unpack_pair
from hornbeam.trees.cart.cut_search import beats, improves, search_cuts
from hornbeam.trees.cart.multi_feature import shuffled
from hornbeam.trees.cart.problem import (
    AT_RANDOM,
    BY_SUBSET,
    CANDIDATE,
    LANES,
    PAIR,
    VALUES,
    WEIGHTS,
    Candidate,
    Channels,
    SearchScratch,
)
from hornbeam.trees.cart.ranks import rank_codes
from hornbeam.trees.cart.sweep import SUBSETS
from hornbeam.trees.category_rules import (
    CART_FREE_UP_TO,
    CART_PENALTY,
    capped_penalty,
    cardinality_penalty,
)

_RESOLUTION = 2**30
_MOST_ORDERINGS = 32


@kernel
def number_categories(scratch: SearchScratch, n_entries: int, feature: int) -> int:
    """Number the categories present in order of code, and write each entry's to `category_ids`."""
    highest = scratch.context.problem.bins.features[feature].n_codes - 1
    return rank_codes(scratch.codes[:n_entries], highest, scratch.words, scratch.category_ids)


@kernel
def order_categories(
    scratch: SearchScratch, channels: Channels, values: Int64s, n_categories: int, ordering: int
) -> None:
    """Write to `scratch.left` a code for each category, in the order of one channel's means."""
    places, weights = scratch.left[:n_categories], scratch.words[:n_categories]
    clear(places)
    clear(weights)
    for number in range(len(channels)):
        channel = channels[number]
        categories = scratch.category_ids[channel.first_code :]
        channel_values = values[channel.first_value :]
        for entry in range(channel.size if channel.role & WEIGHTS else 0):
            weights[categories[entry]] += channel_values[entry]
        for entry in range(channel.size if number == ordering else 0):
            places[categories[entry]] += channel_values[entry]
    node = scratch.context.node
    for category in range(n_categories if channels[ordering].role & PAIR else 0):
        first, places[category] = unpack_pair(places[category], node.pair_shift)
        weights[category] = first + places[category] * node.pairs_classes
    low, high = np.inf, -np.inf
    for category in range(n_categories):
        low = min(low, places[category] / weights[category])
        high = max(high, places[category] / weights[category])
    scale = _RESOLUTION / (high - low) if high > low else 0.0
    for category in range(n_categories):
        # Where all means are equal no cut gains now, but one may allow a later gain.
        place = (places[category] / weights[category] - low) * scale if scale else category
        places[category] = np.int64(place) + 1


@kernel
def _search_present(
    scratch: SearchScratch,
    channels: Channels,
    values: Int64s,
    n_entries: int,
    n_categories: int,
    feature: int,
    best: Candidate,
) -> None:
    rules, n_orderings = scratch.context.rules, scratch.context.node.n_orderings
    may_list = n_categories <= LANES and not rules.by_medians
    if may_list and (n_orderings > 1 or rules.min_leaf_rows > 1):
        n_subsets, no_cuts = 1 << (n_categories - 1), scratch.codes[:0]
        call(
            rules.sweep,
            (scratch, channels, values, scratch.category_ids, no_cuts, n_subsets, SUBSETS, 0.0),
        )
        subset = improves(scratch, no_cuts, n_subsets, best)
        if subset >= 0:
            best.feature, best.cut, best.ordering = feature, subset, BY_SUBSET
        return
    n_left = min(n_orderings, _MOST_ORDERINGS)
    for number in range(len(channels) - 1, -1, -1):
        if n_left and channels[number].role & VALUES:
            n_left -= 1
            order_categories(scratch, channels, values, n_categories, number)
            for entry in range(n_entries):
                scratch.codes[entry] = scratch.left[scratch.category_ids[entry]]
            search_cuts(scratch, channels, values, n_entries, feature, number, best)


@kernel
def search_categories(
    scratch: SearchScratch,
    channels: Channels,
    values: Int64s,
    n_entries: int,
    feature: int,
    best: Candidate,
) -> None:
    context = scratch.context
    if context.rules.cuts_at_random:
        for entry in range(n_entries):
            scratch.codes[entry] = shuffled(context.node.key, feature, scratch.codes[entry])
        search_cuts(scratch, channels, values, n_entries, feature, AT_RANDOM, best)
        return
    n_categories = number_categories(scratch, n_entries, feature)
    found = stack(CANDIDATE, 1)[0]
    if n_categories < 2:
        return
    found.score, penalty = -np.inf, 0.0
    _search_present(scratch, channels, values, n_entries, n_categories, feature, found)
    if context.problem.bins.features[feature].n_codes > CART_FREE_UP_TO + 1:
        gain = max(found.score - context.node.unsplit_score, 0.0)
        penalty = cardinality_penalty(n_categories, context.node.noise, CART_PENALTY)
        if context.rules.is_relabelled and gain <= penalty:  # Its leaves need not end up pure.
            return
        penalty = capped_penalty(gain, penalty)
    if beats(found.score - penalty, best.score, context.node.weight):
        best.score, best.penalty = found.score - penalty, penalty
        best.feature, best.cut, best.ordering = feature, found.cut, found.ordering

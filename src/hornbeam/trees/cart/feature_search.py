"""Try a node's features in a random order: as many as are drawn, and more until one can split."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from hornbeam.core.dataset import SPARSE
from hornbeam.core.random import draw_below
from hornbeam.core.tree import NONE
from hornbeam.jit import Array, Bytes, Int64s, Struct, call, copy, inline, kernel, stack
from hornbeam.jit.simd import where
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.cart.cut_search import beats, search_cuts
from hornbeam.trees.cart.problem import AT_RANDOM, CANDIDATE, LANES, Candidate, SearchScratch
from hornbeam.trees.cart.read_codes import node_rows, read_codes, read_stored
from hornbeam.trees.cart.sparse_index import enter_node, is_surely_absent, leave_node

_SHARED_ABOVE = 2048
"""Threads share a node's search if its sampled features have more entries than this."""
_IN_LANES_UP_TO = 20
"""Nodes of up to this many rows use `multi_feature`, whose work grows with their square."""


class FeatureSearch(Struct):
    team: Team
    scratches: tuple[SearchScratch, ...]
    n_features: Int64s
    """How many of `features` this tree may use."""
    features: Int64s
    """The features are listed twice, so that a search of all can start at any.

    A wide sparse table has a third part, for the features that one node stores.
    """
    is_allowed: Bytes
    """For each feature, whether this tree may use it."""
    swaps: Int64s
    is_plain: Bytes
    """For each feature, whether it can be searched by `multi_feature`."""
    candidates: Annotated[Array, CANDIDATE]
    first: Int64s
    stop: Int64s
    """Set by Ctrl-C (see `core.interrupts`). No node then finds a split."""


@kernel
def search_feature(scratch: SearchScratch, feature: int, best: Candidate) -> None:
    context, n_entries = scratch.context, -1
    channels, values = scratch.channels[: context.node.n_channels], scratch.values
    if context.problem.codes.columns[feature].store == SPARSE and not context.rules.by_medians:
        n_entries = read_stored(scratch, feature)
    if n_entries < 0:
        read_codes(scratch, feature)
        channels = context.channels[: len(channels)]
        values = context.values
        n_entries = context.node.n_rows
    if n_entries and context.problem.bins.features[feature].is_category:
        call(context.rules.search_categories, (scratch, channels, values, n_entries, feature, best))
    elif n_entries:
        search_cuts(scratch, channels, values, n_entries, feature, NONE, best)


@kernel
def _search_shared(search: FeatureSearch, number: int, thread: int) -> None:
    best = search.candidates[number]
    best.score = -np.inf
    if not search.stop[0]:
        search_feature(search.scratches[thread], search.features[search.first[0] + number], best)


@kernel
def _search_in_turn(search: FeatureSearch, features: Int64s, best: Candidate) -> None:
    scratch = search.scratches[0]
    node, rules = scratch.context.node, scratch.context.rules
    is_few = rules.cuts_at_random or (node.n_rows <= _IN_LANES_UP_TO and node.n_buckets == 0)
    if len(scratch.context.index.marks):
        for place in range(len(features)):
            if not (is_surely_absent(scratch.context.index, features[place]) or search.stop[0]):
                search_feature(scratch, features[place], best)
        return
    group, scores, cuts = stack(np.int64, LANES), stack(np.float64, LANES), stack(np.int64, LANES)
    for start in range(0, len(features), LANES):
        size, n_plain = min(LANES, len(features) - start), 0
        for lane in range(LANES):
            group[lane] = features[start + min(lane, size - 1)]
            n_plain += search.is_plain[group[lane]] & (lane < size)
        uses_lanes = is_few and n_plain > 1 and not search.stop[0]
        if uses_lanes:
            call(rules.search_in_lanes, (scratch, group, scores, cuts))
        for lane in range(size):
            if uses_lanes and search.is_plain[group[lane]]:
                wins = beats(scores[lane], best.score, node.weight)
                best.score = where(wins, scores[lane], best.score)
                best.cut = where(wins, cuts[lane], best.cut)
                best.feature = where(wins, group[lane], best.feature)
                best.missing_left = where(wins, 0, best.missing_left)
                best.ordering = where(wins, AT_RANDOM, best.ordering)  # Only a category has one.
            elif search.stop[0]:
                return
            else:
                search_feature(scratch, group[lane], best)
        if node.n_rows == 2 and best.score > -np.inf and search.is_plain[best.feature]:
            return  # Every split of two rows is as good.


@inline
def _draw_next(search: FeatureSearch, key: int, place: int) -> None:
    features = search.features
    other = search.swaps[place] = place + draw_below(key, place + 2, search.n_features[0] - place)
    features[place], features[other] = features[other], features[place]


@inline
def _draw(search: FeatureSearch, n_wanted: int) -> tuple[int, int]:
    """Return where the drawn features start, and how many were swapped there."""
    context, n_features = search.scratches[0].context, search.n_features[0]
    if context.rules.n_drawn >= n_features:  # The order only breaks ties, so a random start does.
        return draw_below(context.node.key, 2, n_features), 0
    for place in range(n_wanted):
        _draw_next(search, context.node.key, place)
    return 0, n_wanted


@inline
def _put_back(search: FeatureSearch, n_swapped: int) -> None:
    """Undo the swaps, so that a node's draws do not depend on the nodes before it."""
    features = search.features
    for place in range(n_swapped - 1, -1, -1):
        other = search.swaps[place]
        features[place], features[other] = features[other], features[place]


@inline
def _draw_present(search: FeatureSearch, n_wanted: int) -> tuple[int, int, int]:
    """Shuffle a listed node's features, and return their start, how many are drawn, and their end.

    It is as if `n_wanted` were drawn from all features, most of which the node lacks.
    """
    index, key = search.scratches[0].context.index, search.scratches[0].context.node.key
    first, n_left, count, n_drawn = 2 * len(search.is_allowed), search.n_features[0], 0, 0
    order = search.features[first:]
    for place in range(index.state.n_present):
        if search.is_allowed[index.present[place]]:
            other = draw_below(key, 2 * count + 2, count + 1)
            order[count] = order[other]
            order[other] = index.present[place]
            n_drawn += draw_below(key, 2 * count + 3, n_left - count) < n_wanted - n_drawn
            count += 1
    return first, n_drawn, first + count


@kernel
def order_features(search: FeatureSearch, order: Int64s) -> int:
    """Write all features in the order that the node tries them; return how many it draws."""
    first, n_swapped = _draw(search, len(order))
    copy(search.features[first : first + len(order)], order)
    _put_back(search, n_swapped)
    return min(search.scratches[0].context.rules.n_drawn, len(order))


@kernel
def search_features(search: FeatureSearch) -> None:
    """Leave the best split in the last of the candidates."""
    best = search.candidates[len(search.candidates) - 1]
    context = search.scratches[0].context
    features = search.features
    n_features = search.n_features[0]
    node, n_drawn, best.score = context.node, min(context.rules.n_drawn, n_features), -np.inf
    index, n_entries = context.index, node.n_rows * n_drawn
    if len(index.marks):
        # In a wide table, listing changes the draws, so it must not depend on the threads.
        n_threads = 1 if index.is_wide else search.team.size
        enter_node(index, node_rows(context), n_drawn // n_threads + 1)
        n_entries = min(n_entries, index.state.n_links) if index.state.is_listed else n_entries
    first = n_swapped = end_of_present = 0
    if index.is_wide and index.state.is_listed:
        first, n_drawn, end_of_present = _draw_present(search, n_drawn)
    else:
        first, n_swapped = _draw(search, n_drawn)
    if search.team.size > 1 and n_drawn > 1 and n_entries > _SHARED_ABOVE:
        search.first[0], winner = first, n_drawn
        search.candidates[winner].score = -np.inf
        run_tasks(search.team, _search_shared, search, n_drawn)
        for number in range(n_drawn):
            if beats(search.candidates[number].score, search.candidates[winner].score, node.weight):
                winner = number
        search.candidates[len(search.candidates) - 1] = search.candidates[winner]
    else:
        _search_in_turn(search, features[first : first + n_drawn], best)
    for place in range(first + n_drawn, end_of_present):
        if best.score > -np.inf or search.stop[0]:
            break
        search_feature(search.scratches[0], features[place], best)
    while best.score == -np.inf and 0 < n_swapped < n_features and not search.stop[0]:
        _draw_next(search, node.key, n_swapped)
        if not is_surely_absent(index, features[n_swapped]):
            search_feature(search.scratches[0], features[n_swapped], best)
        n_swapped += 1
    leave_node(index, node_rows(context))
    _put_back(search, n_swapped)

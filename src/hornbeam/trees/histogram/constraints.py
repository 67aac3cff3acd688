"""Which features a node may split on, under column sampling and interaction constraints."""

from __future__ import annotations

from hornbeam.core.random import RESOLUTION, derive, draw
from hornbeam.core.tree import NONE
from hornbeam.jit import Bytes, Int64s, Struct, clear, inline, kernel
from hornbeam.trees.histogram.layout import LANES
from hornbeam.trees.histogram.search import SplitSearch
from hornbeam.trees.histogram.wide_sparse import drawn_lanes, is_drawn


class FeatureRules(Struct):
    fraction: float
    """The fraction of the allowed features that each node samples."""
    tree_fraction: float
    """The fraction of all features that each tree samples, of which its nodes then take theirs."""
    max_path_columns: int
    """How many columns may meet on a path: 1, 2, or 0 for any number."""
    groups: Bytes
    """Groups × features: a path's features must all be in one group. Empty if there are none."""
    feature_columns: Int64s
    draws_independently: bool
    """Whether features are sampled independently, so that a draw needs no pass over them all."""


class FeatureSampler(Struct):
    search: SplitSearch
    rules: FeatureRules
    allowed: Bytes
    """Threads × features."""


@inline
def _apply_interactions(sampler: FeatureSampler, number: int, allowed: Bytes) -> None:
    rules, nodes, splits = sampler.rules, sampler.search.tree.nodes, sampler.search.tree.splits
    n_features = len(allowed)
    for feature in range(n_features):
        allowed[feature] = len(rules.groups) == 0
    for start in range(0, len(rules.groups), n_features):
        group, above = rules.groups[start:], nodes[number].parent
        while above != NONE and group[splits[above].feature]:
            above = nodes[above].parent
        if above == NONE:
            for feature in range(n_features):
                allowed[feature] |= group[feature]
    if rules.max_path_columns:
        first = second = NONE
        above = nodes[number].parent
        while above != NONE:
            column = rules.feature_columns[splits[above].feature]
            if column != first:
                first, second = column, first
            above = nodes[above].parent
        if (first if rules.max_path_columns == 1 else second) != NONE:
            for feature in range(n_features):
                column = rules.feature_columns[feature]
                allowed[feature] = (column == first) | (column == second)


@inline
def _is_kept(key: int, feature: int, n_left: int, n_wanted: int) -> bool:
    """Selection sampling (Knuth's Algorithm S), which keeps an exact number in one pass."""
    # Counters 0 and 1 make the keys of the node's children.
    return draw(key, feature + 2) * (n_left / RESOLUTION) < n_wanted


@inline
def _keep_features_of_tree(sampler: FeatureSampler, allowed: Bytes) -> None:
    """Every node repeats the draws of the root, whatever its constraints allow."""
    features, n_left = sampler.search.layout.bins.features, 0
    key = derive(sampler.search.tree.nodes[0].key, -1)
    for feature in range(len(allowed)):
        n_left += features[feature].commonest_fraction < 1
    n_wanted = max(int(sampler.rules.tree_fraction * n_left + 1e-9), 1)
    for feature in range(len(allowed)):
        varies = features[feature].commonest_fraction < 1
        kept = varies & _is_kept(key, feature, n_left, n_wanted)
        n_left -= varies
        n_wanted -= kept
        allowed[feature] &= kept


@inline
def _sample_features(key: int, fraction: float, allowed: Bytes) -> None:
    n_left = 0
    for feature in range(len(allowed)):
        n_left += allowed[feature]
    n_wanted = max(int(fraction * n_left + 1e-9), 1)
    for feature in range(len(allowed)):
        kept = allowed[feature] & _is_kept(key, feature, n_left, n_wanted)
        n_left -= allowed[feature]
        n_wanted -= kept
        allowed[feature] = kept


@kernel
def choose_lanes(sampler: FeatureSampler, entry: int, thread: int) -> None:
    search, n_features = sampler.search, len(sampler.rules.feature_columns)
    job, layout = search.jobs[entry >> 1], search.layout
    number = job.sibling if entry & 1 else job.filled
    if number == NONE:
        return
    allowed = sampler.allowed[thread * n_features : (thread + 1) * n_features]
    _apply_interactions(sampler, number, allowed)
    if sampler.rules.draws_independently:
        key, drawn_below = search.tree.nodes[number].key, int(sampler.rules.fraction * RESOLUTION)
        for feature in range(n_features):
            allowed[feature] = is_drawn(key, feature, drawn_below)
    elif sampler.rules.fraction < 1 or sampler.rules.tree_fraction < 1:
        for feature in range(n_features):
            allowed[feature] &= layout.bins.features[feature].commonest_fraction < 1
        if sampler.rules.tree_fraction < 1:
            _keep_features_of_tree(sampler, allowed)
        _sample_features(search.tree.nodes[number].key, sampler.rules.fraction, allowed)
    masks = search.allowed_lanes[entry * len(layout.tiles) : (entry + 1) * len(layout.tiles)]
    clear(masks)
    for lane in range(len(layout.lane_features)):
        if layout.lane_features[lane] != NONE:
            masks[lane // LANES] |= allowed[layout.lane_features[lane]] << (lane % LANES)


@kernel
def choose_lanes_outside_wide_units(sampler: FeatureSampler, entry: int, thread: int) -> None:
    """For independent sampling, which a wide unit does later, and only for tiles that might win."""
    search, job, layout = sampler.search, sampler.search.jobs[entry >> 1], sampler.search.layout
    number = job.sibling if entry & 1 else job.filled
    masks = search.allowed_lanes[entry * len(layout.tiles) :]
    for unit_number in range(len(layout.units) if number != NONE else 0):
        unit, key = layout.units[unit_number], search.tree.nodes[number].key
        for tile in range(unit.first_tile, unit.first_tile + (0 if unit.is_wide else unit.n_tiles)):
            masks[tile] = drawn_lanes(layout, tile, key, search.drawn_below)

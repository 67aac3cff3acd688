"""Allocate the histogram grower's buffers and choose its kernels, once for a whole fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.core.random import RESOLUTION
from hornbeam.core.routing import set_size
from hornbeam.core.tree import SPLIT, empty_tree
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.team import Team
from hornbeam.trees.histogram.all_reduce import exchange_histograms
from hornbeam.trees.histogram.categories import new_category_scratch, scan_categories
from hornbeam.trees.histogram.constraints import (
    FeatureRules,
    FeatureSampler,
    choose_lanes,
    choose_lanes_outside_wide_units,
)
from hornbeam.trees.histogram.few_rows import scan_few_rows
from hornbeam.trees.histogram.gradients import Derivatives
from hornbeam.trees.histogram.grower import HistogramGrower
from hornbeam.trees.histogram.layout import HistogramLayout, panel_places
from hornbeam.trees.histogram.partition import new_row_set
from hornbeam.trees.histogram.quantize import Penalties, new_channels
from hornbeam.trees.histogram.random_cuts import scan_at_random
from hornbeam.trees.histogram.scan import scan_general, scan_packed
from hornbeam.trees.histogram.search import BATCH, JOB, SplitSearch, new_sparse_scratch
from hornbeam.trees.histogram.wide_sparse import search_wide_unit
from hornbeam.trees.node_queue import new_queue

MAX_LEAVES = 2**17
_CACHE_BYTES = 2**19
"""What a batch's histograms may take of each core's cache."""
_POOL_BYTES, _LEVEL_BYTES = 2**29, 2**32
_OUT_OF_CACHE_BYTES, _MESSAGE_BYTES = 2**22, 2**23
_ROWS_PER_SHARD = 4096
"""In a large table a batch stops here, so that its rows are still in cache for its children."""


@dataclass(frozen=True)
class TreeRules:
    max_depth: int | None
    max_leaves: int | None
    penalties: Penalties
    features: FeatureRules
    signs: Array
    row_fraction: float
    cuts_at_random: bool
    is_symmetric: bool


def new_histogram_grower(
    team: Team, layout: HistogramLayout, rows: Derivatives, rules: TreeRules, may_lose_rows: bool
) -> HistogramGrower:
    max_depth = min(rules.max_depth or MAX_LEAVES, MAX_LEAVES)
    possible_leaves = min(2 ** min(max_depth, 40), rows.n_all_rows)
    max_leaves = min(rules.max_leaves or MAX_LEAVES, MAX_LEAVES, possible_leaves)
    best_first = max_leaves < possible_leaves

    histogram_bytes = 8 * max(layout.n_slots, 1)
    fit_in_cache = team.size * _CACHE_BYTES // (2 * histogram_bytes)
    enough_tasks = -(-2 * (team.size - 1) // max(len(layout.units), 1))
    batch_size = 1 if best_first or team.size == 1 else min(max(fit_in_cache, enough_tasks, 1), 64)
    has_workers = rows.workers.size > 1
    if has_workers and not best_first:
        # A level at a time, since each batch costs messages. Workers may differ in threads.
        batch_size = max(min(max_leaves // 4, _MESSAGE_BYTES // histogram_bytes), 1)
    if rules.is_symmetric:
        batch_size = max(max_leaves // 2, 1)
        if batch_size * histogram_bytes > _LEVEL_BYTES:
            raise ValueError(
                f"Symmetric trees of depth {max_depth} on these columns would need "
                f"{batch_size * histogram_bytes / 1e9:.0f} GB. Lower max_depth or max_bins."
            )
    n_jobs = 2 * batch_size
    waiting = max_leaves if best_first else min(batch_size * max_depth, max_leaves)
    n_slots = 2 * n_jobs + min(waiting, _POOL_BYTES // histogram_bytes)

    n_channels = 2 + (rules.penalties.min_count > 1)
    n_candidates = 2 * n_jobs * len(layout.units)
    features = layout.bins.features
    most_codes = int(features["n_codes"][features["is_category"] != 0].max(initial=0))
    tree = empty_tree(2 * max_leaves - 1, set_size(most_codes))
    sampled_below = int(rules.row_fraction * RESOLUTION)
    channels = new_channels(rows, tree, rules.penalties, team.size, sampled_below, may_lose_rows)
    is_plain = rules.penalties.l1 == 0 and rules.penalties.min_count <= 1 and not rules.signs.any()
    sampling = rules.features
    samples_features = min(sampling.fraction, sampling.tree_fraction) < 1
    limits_features = samples_features or sampling.max_path_columns or len(sampling.groups)
    row_set = new_row_set(layout.codes, 0, sampled_below, team.size, len(tree.nodes))
    if layout.codes.bytes.size > _OUT_OF_CACHE_BYTES:
        row_set = replace(row_set, panels=layout.panels, places=panel_places(layout))
    is_cached = layout.codes.n_rows * layout.adds_per_row <= _OUT_OF_CACHE_BYTES
    ranks_few_rows = not (has_workers or rules.cuts_at_random or rules.is_symmetric)
    has_wide_units = bool(layout.units["is_wide"].any()) and not rules.is_symmetric
    draws_in_search = has_wide_units and sampling.draws_independently
    lane_chooser = choose_lanes_outside_wide_units if draws_in_search else choose_lanes
    n_scratches = team.size * has_wide_units
    search = SplitSearch(
        layout=layout,
        row_set=row_set,
        channels=channels,
        tree=tree,
        batch=np.zeros(1, BATCH),
        jobs=np.zeros(n_jobs, JOB),
        histograms=aligned_empty(n_slots * n_channels * layout.n_slots, np.int64),
        parts=aligned_empty(n_jobs * (team.size - 1) * n_channels * layout.n_slots, np.int64),
        outbox=np.empty(n_jobs * n_channels * layout.n_slots * has_workers, np.int64),
        allowed_lanes=np.empty(2 * n_jobs * len(layout.tiles) if limits_features else 0, np.uint8),
        candidates=aligned_empty(n_candidates, SPLIT),
        set_size=set_size(most_codes),
        candidate_sets=np.empty(n_candidates * set_size(most_codes), np.uint8),
        category_scratch=tuple(new_category_scratch(most_codes) for _ in range(team.size)),
        scan=scan_packed if is_plain else scan_general,
        scan_wide=scan_general if may_lose_rows or channels.always_wide else None,
        scan_categories=scan_categories if most_codes else None,
        scan_few_rows=scan_few_rows if ranks_few_rows else None,
        ranks_few_rows=ranks_few_rows,
        cuts_at_random=rules.cuts_at_random,
        scan_at_random=scan_at_random if rules.cuts_at_random else None,
        is_symmetric=rules.is_symmetric,
        is_plain=is_plain,
        search_wide_unit=search_wide_unit if has_wide_units else None,
        scratch=tuple(new_sparse_scratch(layout, n_channels) for _ in range(n_scratches)),
        drawn_below=int(sampling.fraction * RESOLUTION) if draws_in_search else RESOLUTION,
    )
    allowed = np.empty(team.size * len(features), np.uint8)
    return HistogramGrower(
        team=team,
        search=search,
        sampler=FeatureSampler(search, rules.features, allowed),
        choose_lanes=lane_chooser if limits_features else None,
        signs=rules.signs.astype(np.float64),
        max_depth=max_depth,
        max_leaves=max_leaves,
        best_first=best_first,
        shared_above=-1 if has_workers else _rows_worth_sharing(layout, team.size),
        batch_rows=2**62 if has_workers or is_cached else _ROWS_PER_SHARD * team.size,
        exchange_histograms=exchange_histograms if has_workers else None,
        queue=new_queue(max_leaves),
        parents=np.empty(batch_size, np.int64),
        child_rows=np.empty(2 * batch_size, np.int64),
        free_slots=np.empty(n_slots + 1, np.int64),
    )


def tree_work(grower: HistogramGrower) -> float:
    """Estimate the work of one tree, to decide whether Ctrl-C must be able to stop it."""
    layout = grower.search.layout
    n_levels = grower.max_leaves.bit_length()
    return layout.codes.n_rows * layout.adds_per_row * n_levels + grower.max_leaves * layout.n_slots


def _rows_worth_sharing(layout: HistogramLayout, n_shards: int) -> int:
    """Sharing a job costs each shard a histogram to clear and to add."""
    if n_shards == 1:
        return layout.codes.n_rows
    units_suffice = len(layout.units) >= n_shards and 8 * layout.n_slots > _CACHE_BYTES // 2
    adds_per_slot = 64 if units_suffice else 1
    return int(adds_per_slot * n_shards * layout.n_slots / max(layout.adds_per_row, 1e-9))

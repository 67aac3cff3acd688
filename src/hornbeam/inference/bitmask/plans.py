"""Plan how blocks of rows go through a model: its tops, stages, masks and leaves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hornbeam.core.keys import HIGHEST, MISSING, floats_of_keys
from hornbeam.core.model import Model
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET, set_size
from hornbeam.inference.bitmask.engine import STAGE, BitmaskPlan
from hornbeam.inference.bitmask.leaf_sums import (
    MAX_IN_HALVES,
    MAX_IN_PARTS,
    MIN_PAGE,
    PAGE,
    add_parts,
    strip_lanes,
)
from hornbeam.inference.bitmask.masks import (
    MAX_SEARCHED,
    MAX_SETS,
    MAX_THRESHOLDS,
    RUN,
    SPARE_MASKS,
    TEST_GROUP,
    SplitTests,
    mask_categories,
    write_sides,
)
from hornbeam.inference.bitmask.rare_splits import rare_splits
from hornbeam.inference.bitmask.reading import SHORT_MISSING
from hornbeam.inference.bitmask.top_building import (
    MAX_EXITS_PER_SPLIT,
    MAX_SPLITS,
    TopBuilder,
    build_tops,
    cut_stages,
)
from hornbeam.inference.bitmask.tops import (
    AHEAD,
    ALL_ROWS,
    BRANCH_WORDS,
    BRANCHED,
    FINDERS,
    FIRST_FREE,
    LAYERED,
    MAX_BITS,
    SLOT,
    SUBTREE_EXITS,
    SYMMETRIC,
    TOP,
)
from hornbeam.inference.traversal.compact_nodes import COMPACT_NODE, CompactTrees, finish_walks
from hornbeam.inference.traversal.plain_walk import Trees
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS

_MAX_TESTS = 2**16 // SLOT - FIRST_FREE
_MAX_LISTED_CODES = 1024
# Processors without AVX-512 can keep little but the masks in their L2 cache.
_STAGE_BYTES = 2**20 if HAS_WIDE_REGISTERS else 2**22


class _DistinctTests(NamedTuple):
    """The tops' distinct tests, by feature and threshold, and which of them each split has."""

    places: Array
    thresholds: Array
    tests: Array
    """For each split, its test, then the test for missing if those go right, or else the same."""
    bounds: Array
    """Each tree's first split, and then their number."""


def make_plan(model: Model, used: Array, compact: CompactTrees) -> BitmaskPlan:
    n_codes, lanes = model.schema.category_counts[used] + 1, strip_lanes(model.width)
    _merge_equal_sets(compact, n_codes)
    tops, programs, tested, exits = _make_tops(compact, n_codes)
    words = np.flatnonzero(tested >= 0)
    splits = compact.splits[tested[words]]
    bounds = np.searchsorted(words, np.append(tops["first_word"], len(programs)))
    distinct = _distinct_tests(splits, len(used), bounds)
    stage_of_tree = _stages_of_trees(model, tops, distinct)

    # Each stage has a mask for each test in it.
    n_tests = max(len(distinct.places), 1)
    stage_of_split = np.repeat(stage_of_tree, np.diff(bounds))
    staged = stage_of_split[:, None] * n_tests + distinct.tests
    staged, positions = np.unique(staged, return_inverse=True)
    stage_of_mask, test_of_mask = np.divmod(staged, n_tests)
    masks, missing_right = FIRST_FREE + _rank_in_run(stage_of_mask), splits["shift"] == 1
    programs[words] = masks[positions[:, 0]] * SLOT
    present = np.full_like(programs, ALL_ROWS * SLOT)
    present[words[missing_right]] = masks[positions[missing_right, 1]] * SLOT

    groups, firsts = _group_tests(stage_of_mask, distinct.places[test_of_mask], masks, n_codes)
    stages = np.zeros(stage_of_tree.max(initial=0) + 2, STAGE)
    stages["first_group"] = np.searchsorted(stage_of_mask[firsts], np.arange(len(stages)))
    stages["first_tree"] = np.searchsorted(stage_of_tree, np.arange(len(stages)))
    values, pages = _exit_values(compact, tops, exits)
    # A branched top has a boundary for each subtree; a layered one has at most eight.
    is_layered, is_branched = tops["form"] == LAYERED, tops["form"] == BRANCHED
    n_boundaries = is_branched * tops["n_exits"] // SUBTREE_EXITS + is_layered * tops["n_words"]
    finders = [finder if form in tops["form"] else None for form, finder in enumerate(FINDERS)]
    needs_keys = not tops["is_whole"].all()
    return BitmaskPlan(
        compact=compact,
        is_categorical=(n_codes > 0).view(np.uint8),
        tests=_make_tests(compact.trees, groups, firsts, distinct.thresholds[test_of_mask]),
        stages=stages,
        # Neighbours that add to one output do so together. An output's trees keep their order.
        tops=tops[np.lexsort((tops["output"], stage_of_tree))],
        programs=programs,
        present=present,
        exits=exits,
        values=values,
        pages=pages,
        add_parts=add_parts if len(pages) else None,
        find_branched=finders[BRANCHED],
        find_layered=finders[LAYERED],
        find_symmetric=finders[SYMMETRIC],
        mask_categories=mask_categories if groups["n_codes"].any() else None,
        finish_walks=finish_walks if needs_keys else None,
        needs_keys=needs_keys,
        n_masks=int(masks.max(initial=FIRST_FREE)) + 1 + SPARE_MASKS,
        n_boundaries=FIRST_FREE + int(n_boundaries.max(initial=0)),
        n_outputs=model.n_outputs,
        n_sums=-(-model.n_outputs // lanes) * lanes,
        divisor=model.divisor,
    )


def _distinct_tests(splits: Array, n_features: int, bounds: Array) -> _DistinctTests:
    places = np.append(splits["place"], np.arange(n_features))
    thresholds = np.append(splits["threshold"] + splits["shift"], np.full(n_features, MISSING))
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    encoded, tests = np.unique(places * len(distinct) + ranks, return_inverse=True)
    of_split, of_presence = tests[: len(splits)], tests[len(splits) :][splits["place"]]
    places, ranks = np.divmod(encoded, max(len(distinct), 1))
    pairs = np.column_stack([of_split, np.where(splits["shift"], of_presence, of_split)])
    return _DistinctTests(places, distinct[ranks], pairs, bounds)


def _stages_of_trees(model: Model, tops: Array, distinct: _DistinctTests) -> Array:
    n_walked = (np.diff(model.roots) // 2 - np.diff(distinct.bounds)) * (1 - tops["is_whole"])
    n_leaves = np.diff(model.first_values) if model.width > 1 else tops["n_exits"]
    loads = (n_walked * COMPACT_NODE.itemsize + n_leaves * 8 * model.width) / _STAGE_BYTES
    stages, seen = np.empty(len(tops), np.int64), np.full(len(distinct.places), -1)
    cut_stages(distinct.tests, 2 * distinct.bounds, _MAX_TESTS, loads, seen, stages)
    return stages


def _group_tests(stages: Array, places: Array, masks: Array, n_codes: Array) -> tuple[Array, Array]:
    """From each mask's stage, feature and number: the groups, and the first mask of each."""
    most = np.where(n_codes[places] > 0, MAX_SETS, MAX_THRESHOLDS)
    firsts = np.flatnonzero(_rank_in_run(stages * len(n_codes) + places) % most == 0)
    groups = np.zeros(len(firsts), TEST_GROUP)
    groups["place"], groups["first_mask"] = places[firsts], masks[firsts]
    groups["n_tests"] = np.diff(firsts, append=len(masks))
    groups["n_codes"] = n_codes[places[firsts]]
    return groups, firsts


def _rank_in_run(ascending: Array) -> Array:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def _ranks(sizes: Array) -> Array:
    """0 up to each size, one after another."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _power_of_two(least: Array) -> Array:
    return np.asarray(1 << np.frexp(least - 1)[1].astype(np.int64))


def _merge_equal_sets(compact: CompactTrees, n_codes: Array) -> None:
    """Point splits with equal category sets at one node, so that they are one test."""
    splits, nodes = compact.splits, compact.trees.nodes
    chosen = np.flatnonzero(splits["is_category"])
    chosen = chosen[nodes["form"][splits["threshold"][chosen]] == CATEGORY_SET]
    sizes = set_size(n_codes[splits["place"][chosen]])
    for size in np.unique(sizes).tolist():
        of_size = chosen[sizes == size]
        numbers = splits["threshold"][of_size]
        sets = sliding_window_view(compact.trees.sets, size)[nodes["threshold"][numbers]]
        _, first, alike = np.unique(sets.view(f"V{size}")[:, 0], True, True)
        splits["threshold"][of_size] = numbers[first[alike]]


def _make_tops(compact: CompactTrees, n_codes: Array) -> tuple[Array, Array, Array, Array]:
    """The tops, their programs, the split for each word of the programs, and the exits."""
    splits, n_splits = compact.splits, np.diff(compact.trees.roots) // 2
    # A short list of categories would swell into a table of all of them.
    is_barred = splits["is_category"] & (n_codes > _MAX_LISTED_CODES)[splits["place"]]
    large = np.flatnonzero(is_barred)
    is_barred[large] = compact.trees.nodes["form"][splits["threshold"][large]] == CATEGORY_LIST
    max_subtrees = np.minimum(n_splits, MAX_SPLITS) + 1
    max_words = max_subtrees.sum() * (BRANCH_WORDS + SUBTREE_EXITS)
    max_exits = np.maximum(
        max_subtrees * SUBTREE_EXITS, np.minimum(MAX_EXITS_PER_SPLIT * n_splits, 1 << MAX_BITS)
    ).sum()
    builder = TopBuilder(
        compact=compact,
        is_barred=is_barred,
        is_rare=rare_splits(compact).view(np.uint8),
        tops=np.zeros(len(n_splits), TOP),
        programs=np.empty(max_words, np.uint16),
        tested=np.full(max_words, -1, np.int32),
        exits=np.empty(max_exits, np.int32),
        counts=np.empty(len(splits), np.int32),
        heights=np.empty(len(splits), np.uint8),
    )
    build_tops(builder)
    n_words, n_exits = builder.tops["n_words"].sum(), builder.tops["n_exits"].sum()
    programs = np.append(builder.programs[:n_words], np.zeros(AHEAD, np.uint16))
    return builder.tops, programs, builder.tested[:n_words], builder.exits[:n_exits].copy()


def _make_tests(trees: Trees, groups: Array, firsts: Array, thresholds: Array) -> SplitTests:
    is_ordered = groups["n_codes"] == 0
    ordered = thresholds[np.repeat(is_ordered, groups["n_tests"])]
    groups["start"][is_ordered], edges = _lay_out_edges(groups["n_tests"][is_ordered], ordered)
    short_edges = _filled(len(edges), _short_thresholds(edges), np.int32)

    sizes = groups["n_codes"][~is_ordered]
    groups["start"][~is_ordered] = np.cumsum(sizes) - sizes
    sides = _filled(sizes.sum() + 64, 0, np.int32)
    for group in np.flatnonzero(~is_ordered).tolist():
        write_sides(trees, thresholds[firsts[group] :], groups[group:], sides)
    return SplitTests(groups, edges, short_edges, sides)


def _lay_out_edges(n_tests: Array, thresholds: Array) -> tuple[Array, Array]:
    """Where each group's edges start, and all of them."""
    sizes, has_runs = _power_of_two(n_tests + 1), n_tests >= MAX_SEARCHED
    lengths = sizes + has_runs * MAX_SEARCHED
    starts = np.cumsum(lengths) - lengths
    edges = _filled(lengths.sum() + MAX_SEARCHED, HIGHEST, np.int64)
    start, size, is_in_run = (np.repeat(part, n_tests) for part in (starts, sizes, has_runs))
    # In a search tree, the nth edge is as far above the last level as n has trailing zeros.
    ranks = _ranks(n_tests) + 1
    entries = (size + ranks) // (2 * (ranks & -ranks))
    is_searched = ~is_in_run | (ranks % RUN == 0)
    edges[(start + entries)[is_searched]] = thresholds[is_searched]
    edges[(start + MAX_SEARCHED + ranks - 1)[is_in_run]] = thresholds[is_in_run]
    return starts, edges


def _filled(size: int, values: Array | int, dtype: type) -> Array:
    array = aligned_empty(size, dtype)
    array[:] = values
    return array


def _short_thresholds(thresholds: Array) -> Array:
    """A float32's short key is at most this exactly when its key is at most the threshold."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = floats_of_keys(thresholds)
        singles = values.astype(np.float32)
        bits = singles.view(np.int32).astype(np.int64)
        keys = np.where(bits < 0, SHORT_MISSING - bits, bits) - (singles > values)
    beyond = np.where(thresholds > 0, -1 - SHORT_MISSING, SHORT_MISSING)
    return np.where(np.isnan(values) | (thresholds == MISSING), beyond, keys)


def _exit_values(compact: CompactTrees, tops: Array, exits: Array) -> tuple[Array, Array]:
    """Whole trees' values in the order of their exits: of large trees, and of small in pages."""
    trees, n_exits = compact.trees, tops["n_exits"]
    is_listed = (tops["is_whole"] == 1) & (trees.width == 1 and not compact.numbers_leaves)
    is_large = is_listed & (n_exits > MAX_IN_PARTS)
    tops["first_value"][is_large] = np.cumsum(n_exits[is_large]) - n_exits[is_large]
    values = trees.values.take(~exits[np.repeat(is_large, n_exits)])

    sizes = np.clip(_power_of_two(n_exits), MIN_PAGE, PAGE) * (is_listed & ~is_large)
    paged, n_bytes = [np.empty(0, np.uint8)], 0
    for size in np.unique(sizes[sizes > 0]).tolist():
        chosen = sizes == size
        counts = -(-n_exits[chosen] // size) * size
        starts, padded = np.cumsum(counts) - counts, np.zeros(counts.sum())
        places = np.repeat(starts, n_exits[chosen]) + _ranks(n_exits[chosen])
        padded[places] = trees.values.take(~exits[np.repeat(chosen, n_exits)])
        part = np.dtype(np.int32 if size <= MAX_IN_HALVES else np.uint8)
        parts = padded.view(part).reshape(-1, size, 8 // part.itemsize)
        paged.append(parts.transpose(0, 2, 1).ravel().view(np.uint8))
        tops["first_value"][chosen] = n_bytes + 8 * starts
        n_bytes += padded.nbytes
    paged.append(np.zeros(MIN_PAGE if n_bytes else 0, np.uint8))  # A lookup reads a register.
    return values, np.concatenate(paged, out=aligned_empty(sum(map(len, paged)), np.uint8))

"""Plan how blocks of rows go through a model: its crowns, stages, masks and leaves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hornbeam.core.keys import HIGHEST, MISSING, floats_of_keys
from hornbeam.core.model import Model
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET, set_size
from hornbeam.inference.bitmask.batches import STAGE, Plan
from hornbeam.inference.bitmask.block import SHORT_MISSING
from hornbeam.inference.bitmask.costs import rare_forks
from hornbeam.inference.bitmask.masks import (
    BAND,
    MOST_SEARCHED,
    MOST_SETS,
    MOST_THRESHOLDS,
    RUN,
    SPARE_MASKS,
    Tests,
    mask_levels,
    write_sides,
)
from hornbeam.inference.bitmask.sums import (
    LEAST_PAGE,
    MOST_IN_HALVES,
    MOST_IN_PARTS,
    PAGE,
    add_parts,
    strip_lanes,
)
from hornbeam.inference.bitmask.tops import (
    AHEAD,
    BRANCH_WORDS,
    BRANCHED,
    CROWN,
    EVERYBODY,
    FINDERS,
    FIRST_FREE,
    LAYERED,
    MOST_BITS,
    SLOT,
    SYMMETRIC,
    TWIG_EXITS,
)
from hornbeam.inference.bitmask.tracing import (
    EXITS_A_FORK,
    MOST_SPLITS,
    Trace,
    cut_stages,
    trace_crowns,
)
from hornbeam.inference.traversal.compact_nodes import FORK, Forks, finish_walks
from hornbeam.inference.traversal.walk import Trees
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS

_MOST_TESTS = 2**16 // SLOT - FIRST_FREE
_MOST_LISTED_CODES = 1024
# Processors without AVX-512 have room for little but the masks in their second cache.
_STAGE_BYTES = 2**20 if HAS_WIDE_REGISTERS else 2**22


class _Splits(NamedTuple):
    """The crowns' distinct tests, by feature and threshold, and which of them each split has."""

    places: Array
    thresholds: Array
    tests: Array
    """Two for each split: its own, then that for a gap if gaps go right, or else its own again."""
    bounds: Array
    """Each tree's first split, and then their number."""


def make_plan(model: Model, used: Array, compact: Forks) -> Plan:
    n_codes, lanes = model.schema.category_counts[used] + 1, strip_lanes(model.width)
    _share_sets(compact, n_codes)
    crowns, scripts, tested, exits = _trace(compact, n_codes)
    words = np.flatnonzero(tested >= 0)
    forks = compact.forks[tested[words]]
    bounds = np.searchsorted(words, np.append(crowns["first_word"], len(scripts)))
    splits = _name_tests(forks, len(used), bounds)
    stage_of_tree = _stages_of_trees(model, crowns, splits)

    # Each stage has a mask for each test in it.
    n_tests, stage_of_split = max(len(splits.places), 1), np.repeat(stage_of_tree, np.diff(bounds))
    staged = stage_of_split[:, None] * n_tests + splits.tests
    staged, positions = np.unique(staged, return_inverse=True)
    stage_of_mask, test_of_mask = np.divmod(staged, n_tests)
    masks, gapped = FIRST_FREE + _rank_in_run(stage_of_mask), forks["shift"] == 1
    scripts[words], present = masks[positions[:, 0]] * SLOT, np.full_like(scripts, EVERYBODY * SLOT)
    present[words[gapped]] = masks[positions[gapped, 1]] * SLOT

    bands, firsts = _cut_bands(stage_of_mask, splits.places[test_of_mask], masks, n_codes)
    stages = np.zeros(stage_of_tree.max(initial=0) + 2, STAGE)
    stages["first_band"] = np.searchsorted(stage_of_mask[firsts], np.arange(len(stages)))
    stages["first_tree"] = np.searchsorted(stage_of_tree, np.arange(len(stages)))
    values, pages = _exit_values(compact, crowns, exits)
    # A branched crown has a border for each twig; a layered one has at most eight.
    is_layered, is_branched = crowns["form"] == LAYERED, crowns["form"] == BRANCHED
    n_borders = is_branched * crowns["n_exits"] // TWIG_EXITS + is_layered * crowns["n_words"]
    finders = [own if form in crowns["form"] else None for form, own in enumerate(FINDERS)]
    needs_keys = not crowns["is_whole"].all()
    return Plan(
        compact=compact,
        are_levels=(n_codes > 0).view(np.uint8),
        tests=_make_tests(compact.trees, bands, firsts, splits.thresholds[test_of_mask]),
        stages=stages,
        # Neighbours that add to one output do so together. An output's trees keep their order.
        crowns=crowns[np.lexsort((crowns["output"], stage_of_tree))],
        scripts=scripts,
        present=present,
        exits=exits,
        values=values,
        pages=pages,
        add_parts=add_parts if len(pages) else None,
        find_branched=finders[BRANCHED],
        find_layered=finders[LAYERED],
        find_symmetric=finders[SYMMETRIC],
        mask_levels=mask_levels if bands["n_codes"].any() else None,
        finish_walks=finish_walks if needs_keys else None,
        needs_keys=needs_keys,
        n_masks=int(masks.max(initial=FIRST_FREE)) + 1 + SPARE_MASKS,
        n_borders=FIRST_FREE + int(n_borders.max(initial=0)),
        n_outputs=model.n_outputs,
        n_sums=-(-model.n_outputs // lanes) * lanes,
        divisor=model.divisor,
    )


def _name_tests(forks: Array, n_features: int, bounds: Array) -> _Splits:
    places = np.append(forks["place"], np.arange(n_features))
    thresholds = np.append(forks["threshold"] + forks["shift"], np.full(n_features, MISSING))
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    names, tests = np.unique(places * len(distinct) + ranks, return_inverse=True)
    own, of_presence = tests[: len(forks)], tests[len(forks) :][forks["place"]]
    places, ranks = np.divmod(names, max(len(distinct), 1))
    pairs = np.column_stack([own, np.where(forks["shift"], of_presence, own)])
    return _Splits(places, distinct[ranks], pairs, bounds)


def _stages_of_trees(model: Model, crowns: Array, splits: _Splits) -> Array:
    n_walked = (np.diff(model.roots) // 2 - np.diff(splits.bounds)) * (1 - crowns["is_whole"])
    n_leaves = np.diff(model.first_values) if model.width > 1 else crowns["n_exits"]
    loads = (n_walked * FORK.itemsize + n_leaves * 8 * model.width) / _STAGE_BYTES
    stages, seen = np.empty(len(crowns), np.int64), np.full(len(splits.places), -1)
    cut_stages(splits.tests, 2 * splits.bounds, _MOST_TESTS, loads, seen, stages)
    return stages


def _cut_bands(stages: Array, places: Array, masks: Array, n_codes: Array) -> tuple[Array, Array]:
    """From each mask's stage, feature and number: the bands, and where each begins among those."""
    most = np.where(n_codes[places] > 0, MOST_SETS, MOST_THRESHOLDS)
    firsts = np.flatnonzero(_rank_in_run(stages * len(n_codes) + places) % most == 0)
    bands = np.zeros(len(firsts), BAND)
    bands["place"], bands["first_mask"] = places[firsts], masks[firsts]
    bands["n_tests"], bands["n_codes"] = np.diff(firsts, append=len(masks)), n_codes[places[firsts]]
    return bands, firsts


def _rank_in_run(ascending: Array) -> Array:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def _ranks(sizes: Array) -> Array:
    """0 up to each size, one after another."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _power_of_two(least: Array) -> Array:
    return np.asarray(1 << np.frexp(least - 1)[1].astype(np.int64))


def _share_sets(compact: Forks, n_codes: Array) -> None:
    """Point forks with equal level sets at one node, so that they are one test."""
    forks, nodes = compact.forks, compact.trees.nodes
    chosen = np.flatnonzero(forks["is_category"])
    chosen = chosen[nodes["form"][forks["threshold"][chosen]] == CATEGORY_SET]
    sizes = set_size(n_codes[forks["place"][chosen]])
    for size in np.unique(sizes).tolist():
        own = chosen[sizes == size]
        numbers = forks["threshold"][own]
        sets = sliding_window_view(compact.trees.sets, size)[nodes["threshold"][numbers]]
        _, first, alike = np.unique(sets.view(f"V{size}")[:, 0], True, True)
        forks["threshold"][own] = numbers[first[alike]]


def _trace(compact: Forks, n_codes: Array) -> tuple[Array, Array, Array, Array]:
    """The crowns, their splits, each split's fork, and the exits."""
    forks, n_forks = compact.forks, np.diff(compact.trees.roots) // 2
    # A short list of levels would swell into a table of all of them.
    is_barred = forks["is_category"] & (n_codes > _MOST_LISTED_CODES)[forks["place"]]
    large = np.flatnonzero(is_barred)
    is_barred[large] = compact.trees.nodes["form"][forks["threshold"][large]] == CATEGORY_LIST
    most_twigs = np.minimum(n_forks, MOST_SPLITS) + 1
    most_words = most_twigs.sum() * (BRANCH_WORDS + TWIG_EXITS)
    most_exits = np.maximum(
        most_twigs * TWIG_EXITS, np.minimum(EXITS_A_FORK * n_forks, 1 << MOST_BITS)
    ).sum()
    trace = Trace(
        compact=compact,
        is_barred=is_barred,
        is_rare=rare_forks(compact).view(np.uint8),
        crowns=np.zeros(len(n_forks), CROWN),
        scripts=np.empty(most_words, np.uint16),
        tested=np.full(most_words, -1, np.int32),
        exits=np.empty(most_exits, np.int32),
        counts=np.empty(len(forks), np.int32),
        heights=np.empty(len(forks), np.uint8),
    )
    trace_crowns(trace)
    n_words, n_exits = trace.crowns["n_words"].sum(), trace.crowns["n_exits"].sum()
    scripts = np.append(trace.scripts[:n_words], np.zeros(AHEAD, np.uint16))
    return trace.crowns, scripts, trace.tested[:n_words], trace.exits[:n_exits].copy()


def _make_tests(trees: Trees, bands: Array, firsts: Array, thresholds: Array) -> Tests:
    is_ordered = bands["n_codes"] == 0
    ordered = thresholds[np.repeat(is_ordered, bands["n_tests"])]
    bands["start"][is_ordered], edges = _lay_out_edges(bands["n_tests"][is_ordered], ordered)
    short_edges = _filled(len(edges), _short_thresholds(edges), np.int32)

    sizes = bands["n_codes"][~is_ordered]
    bands["start"][~is_ordered] = np.cumsum(sizes) - sizes
    sides = _filled(sizes.sum() + 64, 0, np.int32)
    for band in np.flatnonzero(~is_ordered).tolist():
        write_sides(trees, thresholds[firsts[band] :], bands[band:], sides)
    return Tests(bands, edges, short_edges, sides)


def _lay_out_edges(n_tests: Array, thresholds: Array) -> tuple[Array, Array]:
    """Where each band's edges start, and all of them."""
    sizes, has_runs = _power_of_two(n_tests + 1), n_tests >= MOST_SEARCHED
    rooms = sizes + has_runs * MOST_SEARCHED
    starts = np.cumsum(rooms) - rooms
    edges = _filled(rooms.sum() + MOST_SEARCHED, HIGHEST, np.int64)
    start, size, is_in_run = (np.repeat(own, n_tests) for own in (starts, sizes, has_runs))
    # In a search tree, the nth edge is as far above the last level as n has trailing zeros.
    ranks = _ranks(n_tests) + 1
    entries = (size + ranks) // (2 * (ranks & -ranks))
    is_searched = ~is_in_run | (ranks % RUN == 0)
    edges[(start + entries)[is_searched]] = thresholds[is_searched]
    edges[(start + MOST_SEARCHED + ranks - 1)[is_in_run]] = thresholds[is_in_run]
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


def _exit_values(compact: Forks, crowns: Array, exits: Array) -> tuple[Array, Array]:
    """Whole trees' values in the order of their exits: of large trees, and of small in pages."""
    trees, n_exits = compact.trees, crowns["n_exits"]
    is_listed = (crowns["is_whole"] == 1) & (trees.width == 1 and not compact.names_leaves)
    is_large = is_listed & (n_exits > MOST_IN_PARTS)
    crowns["first_value"][is_large] = np.cumsum(n_exits[is_large]) - n_exits[is_large]
    values = trees.values.take(~exits[np.repeat(is_large, n_exits)])

    sizes = np.clip(_power_of_two(n_exits), LEAST_PAGE, PAGE) * (is_listed & ~is_large)
    paged, n_bytes = [np.empty(0, np.uint8)], 0
    for size in np.unique(sizes[sizes > 0]).tolist():
        chosen = sizes == size
        counts = -(-n_exits[chosen] // size) * size
        starts, padded = np.cumsum(counts) - counts, np.zeros(counts.sum())
        places = np.repeat(starts, n_exits[chosen]) + _ranks(n_exits[chosen])
        padded[places] = trees.values.take(~exits[np.repeat(chosen, n_exits)])
        part = np.dtype(np.int32 if size <= MOST_IN_HALVES else np.uint8)
        parts = padded.view(part).reshape(-1, size, 8 // part.itemsize)
        paged.append(parts.transpose(0, 2, 1).ravel().view(np.uint8))
        crowns["first_value"][chosen] = n_bytes + 8 * starts
        n_bytes += padded.nbytes
    paged.append(np.zeros(LEAST_PAGE if n_bytes else 0, np.uint8))  # A lookup reads a register.
    return values, np.concatenate(paged, out=aligned_empty(sum(map(len, paged)), np.uint8))

"""Arrange a model's splits into the slots of the scan. `scan` defines the terms."""

from __future__ import annotations

import numpy as np

from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import LEAF
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.scan import (
    GROUP,
    HIGHEST_RANK,
    LOWEST_RANK,
    MAX_LEAVES,
    MAX_OPERANDS,
    OPERAND,
    PAGE,
    RIGHT_STATE,
    SEARCH,
    SEARCH_SIZE,
    SECOND_LEVEL,
    SLOT_SIZE,
    STATE,
    THIRD_LEVEL,
    THRESHOLD,
    Int8s,
    Scan,
    walk_from_exits,
)
from hornbeam.jit import (
    Array,
    Int16s,
    Int32s,
    Int64s,
    Struct,
    aligned_empty,
    clear,
    inline,
    kernel,
    stack,
)

SLOTS_PER_SEARCH = 8
"""A search takes about as long as so many slots."""
_MAX_EDGES, _MAX_PAGES = HIGHEST_RANK - LOWEST_RANK, MAX_OPERANDS // PAGE
_LARGEST_TREE = 4096
"""Leaves. In a larger tree, the top is too small a part of the path."""
_MAX_READY = MAX_LEAVES // 2
_ALL_READY = GROUP * _MAX_READY


class _Scheduling(Struct):
    compact: CompactTrees
    operands: Int64s
    """For each split, as are the next three. It is -1 below the top."""
    ranks: Int64s
    states: Int16s
    heights: Int16s
    first_exits: Int64s
    """For each tree."""
    exits: Int32s
    """For each tree and state."""
    slots: Int8s
    pages: Int32s
    first_slots: Int64s


def make_scan(compact: CompactTrees, n_outputs: int, max_slots: int) -> Scan | None:
    """None if the trees are too large, split on categories, or cost more than so many slots."""
    trees, splits = compact.trees, compact.splits
    n_leaves, n_groups = (np.diff(trees.roots) + 1) // 2, -(-len(compact.starts) // GROUP)
    if not (len(splits) and max_slots) or compact.has_categories:
        return None
    if n_leaves.max() > _LARGEST_TREE or trees.n_features > MAX_OPERANDS:
        return None
    in_top, n_exits = _top_splits(trees.nodes, n_leaves), np.minimum(n_leaves, MAX_LEAVES)
    searched, top_ranks, places, thresholds = _rank_thresholds(splits[in_top])
    uses = np.bincount(wanted := 2 * searched + splits["shift"][in_top], minlength=2 * len(places))
    n_operands, max_slots = int(np.count_nonzero(uses)), max_slots - SLOTS_PER_SEARCH * len(places)
    if n_operands > MAX_OPERANDS or max_slots <= 0:
        return None
    # The commonest share a page, which fills its slots. Unused ones go to one spare byte.
    operands = np.minimum(np.argsort(np.argsort(-uses, kind="stable")), n_operands)
    tested, ranks = np.full((2, len(splits)), -1)
    tested[in_top], ranks[in_top] = operands[wanted], top_ranks
    job = _Scheduling(
        compact=compact,
        operands=tested,
        ranks=ranks,
        states=np.empty(len(splits), np.int16),
        heights=np.zeros(len(splits), np.int16),
        first_exits=np.cumsum(n_exits) - n_exits,
        exits=np.full(n_exits.sum(), -1, np.int32),
        slots=aligned_empty(max_slots * SLOT_SIZE, np.int8),  # Untouched pages cost nothing.
        pages=np.empty(max_slots, np.int32),
        first_slots=np.zeros(n_groups + 1, np.int64),
    )
    if not _fill_slots(job):
        return None
    searches = np.empty(len(places), SEARCH)
    searches["missing_low"], searches["missing_high"] = operands.reshape(-1, 2).T
    searches["place"], n_slots = places, job.first_slots[-1]
    slots = aligned_empty(n_slots * SLOT_SIZE, np.int8)
    slots[:] = job.slots[: len(slots)]
    is_whole = in_top.all()
    return Scan(
        searches=searches,
        edges=_search_levels(thresholds),
        row_size=(n_operands // GROUP + 2) * GROUP,  # A page is loaded as a whole register.
        slots=slots,
        pages=job.pages[:n_slots].copy(),
        first_slots=job.first_slots,
        first_exits=job.first_exits,
        exits=job.exits,
        values=trees.values.reshape(-1, trees.width)[~job.exits] if is_whole else np.empty(0),
        walk_on=None if is_whole else walk_from_exits,
        compact=compact,
        n_outputs=n_outputs,
    )


def _top_splits(nodes: Array, n_leaves: Array) -> Array:
    """For each split, whether it is among those of its tree that the most training rows reached."""
    covers, stops = nodes["cover"][nodes["feature"] != LEAF], np.cumsum(n_leaves - 1)
    in_top = np.ones(len(covers), bool)
    for tree in np.flatnonzero(n_leaves > MAX_LEAVES):
        own = slice(stops[tree] - n_leaves[tree] + 1, stops[tree])
        in_top[own][np.argsort(-covers[own], kind="stable")[MAX_LEAVES - 1 :]] = False
    return in_top


def _rank_thresholds(splits: Array) -> tuple[Array, Array, Array, Array]:
    """Each split's search and rank in it, and each search's feature and ascending thresholds."""
    keys, numbers = np.unique(splits["threshold"] + splits["shift"], return_inverse=True)
    pairs = splits["place"].astype(np.int64) * len(keys) + numbers
    distinct, tests = np.unique(pairs, return_inverse=True)
    places, numbers = np.divmod(distinct, len(keys))
    ranks = (np.arange(len(places)) - np.searchsorted(places, places)) % _MAX_EDGES
    searches = np.cumsum(ranks == 0) - 1
    thresholds = np.full((searches[-1] + 1, _MAX_EDGES + 1), HIGHEST)
    thresholds[searches, ranks] = keys[numbers]
    return searches[tests], ranks[tests], places[ranks == 0], thresholds


def _search_levels(thresholds: Array) -> Array:
    edges = aligned_empty(len(thresholds) * SEARCH_SIZE, np.int64).reshape(-1, SEARCH_SIZE)
    edges[:, :4], edges[:, SECOND_LEVEL:THIRD_LEVEL] = thresholds[:, 63::64], thresholds[:, 7::8]
    edges[:, THIRD_LEVEL:] = thresholds
    return edges


@inline
def _reach(job: _Scheduling, tree: int, ref: int, state: int, ready: Int32s, count: int) -> int:
    """Give a node its state. A split joins the `count` that are ready, whose parents have slots."""
    if ref < 0 or job.operands[ref] < 0:
        job.exits[job.first_exits[tree] + state] = ref
        return count
    job.states[ref], ready[count] = state, ref
    return count + 1


@inline
def _choose_page(job: _Scheduling, ready: Int32s, counts: Int32s) -> int:
    """The one that high subtrees wait for, since they take longest. -1 if no split is left."""
    votes, best = stack(np.int64, _MAX_PAGES), 0
    clear(votes)
    for lane in range(len(counts)):
        for at in range(lane * _MAX_READY, lane * _MAX_READY + counts[lane]):
            page, height = job.operands[ready[at]] // PAGE, job.heights[ready[at]]
            votes[page] += height * height * height
            best = page if votes[page] > votes[best] else best
    return best if votes[best] else -1


@inline
def _highest_on_page(job: _Scheduling, page: int, ready: Int32s) -> int:
    found, height = -1, 0
    for at in range(len(ready)):
        if job.operands[ready[at]] // PAGE == page and job.heights[ready[at]] > height:
            found, height = at, job.heights[ready[at]]
    return found


@kernel
def _fill_slots(job: _Scheduling) -> bool:
    """Return False if there are too few."""
    splits, starts, n_slots = job.compact.splits, job.compact.starts, 0
    for ref in range(len(splits) - 1, -1, -1):
        left, right = splits[ref].left, splits[ref].right
        below = max(job.heights[left] if left >= 0 else 0, job.heights[right] if right >= 0 else 0)
        job.heights[ref] = below + 1 if job.operands[ref] >= 0 else 0
    all_ready, n_states = stack(np.int32, _ALL_READY), stack(np.int32, GROUP)
    for group in range(len(job.first_slots) - 1):
        first = group * GROUP
        counts = stack(np.int32, GROUP)[: min(GROUP, len(starts) - first)]
        for lane in range(len(counts)):
            ready, n_states[lane] = all_ready[lane * _MAX_READY :], 1
            counts[lane] = _reach(job, first + lane, starts[first + lane], 0, ready, 0)
        while True:
            page = _choose_page(job, all_ready, counts)
            if page < 0:
                break
            if n_slots == len(job.pages):
                return False
            slot, job.pages[n_slots] = job.slots[n_slots * SLOT_SIZE :][:SLOT_SIZE], page * PAGE
            clear(slot)  # An idle lane then changes state 0 to state 0.
            n_slots += 1
            for lane in range(len(counts)):
                ready, count = all_ready[lane * _MAX_READY :], counts[lane]
                at = _highest_on_page(job, page, ready[:count])
                if at < 0:
                    continue
                ref = ready[at]
                state, right_state = job.states[ref], n_states[lane]
                ready[at] = ready[count - 1]
                slot[OPERAND + lane] = job.operands[ref] % PAGE
                slot[THRESHOLD + lane] = job.ranks[ref] + LOWEST_RANK
                slot[STATE + lane], slot[RIGHT_STATE + lane] = state, right_state
                count = _reach(job, first + lane, splits[ref].left, state, ready, count - 1)
                count = _reach(job, first + lane, splits[ref].right, right_state, ready, count)
                counts[lane], n_states[lane] = count, right_state + 1
        job.first_slots[group + 1] = n_slots
    return True

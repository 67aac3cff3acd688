"""Apply the best split: write it to a model node, and move the rows to the children."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.dataset import highest_key, lowest_key
from hornbeam.core.keys import HIGHEST, float_of_key, key_between, key_of_float
from hornbeam.core.model import MODEL_NODE
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET, THRESHOLD, set_size_in_kernel
from hornbeam.jit import Bytes, UInt32s, inline, kernel
from hornbeam.jit.lookups import store_chosen
from hornbeam.jit.simd import (
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from hornbeam.trees.cart.categories import number_categories, order_categories
from hornbeam.trees.cart.multi_feature import shuffled
from hornbeam.trees.cart.panel import code_bits
from hornbeam.trees.cart.problem import (
    AT_RANDOM,
    BY_SUBSET,
    WIDE,
    Candidate,
    NodeContext,
    SearchScratch,
)
from hornbeam.trees.cart.read_codes import other_half, read_codes

ModelNode = Annotated[Any, MODEL_NODE]
NO_CODE = 2**32 - 1


@kernel
def move_rows(scratch: SearchScratch, sides: UInt32s, node: ModelNode, has_missing: bool) -> int:
    """Return how many went left. If none is missing, missing values go to the heavier side."""
    context = scratch.context
    start, n_rows = context.node.start, context.node.n_rows
    moved, weights = context.rows[other_half(context, start) :], splat(0, np.int64, WIDE)
    beyond, count, n_left = load(moved, n_rows, WIDE), 0, 0
    for side in range(1, -1, -1):
        n_left = count
        for at in range(0, n_rows, WIDE):
            chosen = (load(sides, at, WIDE) == side) & (lane_numbers(WIDE) < n_rows - at)
            count += store_chosen(moved, count, load(context.rows, start + at, WIDE), chosen)
            weights += where(chosen, load(context.values, at, WIDE) & -side, 0)
    store(moved, n_rows, beyond)  # Another node's rows, which whole vectors have overwritten.
    context.node.left_weight = lane_sum(weights)
    if not has_missing and context.rules.is_relabelled:  # Its weights may depend on the outcome.
        node.missing_left = 2 * n_left > n_rows
    elif not has_missing:
        node.missing_left = 2 * context.node.left_weight > context.node.weight
    return n_left


@kernel
def apply_cut(scratch: SearchScratch, best: Candidate, node: ModelNode) -> int:
    """Return the number of rows that go left. The threshold is left for `resolve_threshold`."""
    codes, sides, n_rows, cut = scratch.codes, scratch.local, scratch.context.node.n_rows, best.cut
    read_codes(scratch, best.feature)
    store(codes, n_rows, splat(codes[0], np.uint32, WIDE))
    lower = splat(0, np.uint32, WIDE)
    upper = least = splat(NO_CODE, np.uint32, WIDE)
    for at in range(0, n_rows, WIDE):
        some = load(codes, at, WIDE)
        store(sides, at, convert((some <= cut) & (some >= 1 - best.missing_left), np.uint32))
        lower = maximum(lower, where(some <= cut, some, 0))
        upper = minimum(upper, where(some > cut, some, NO_CODE))
        least = minimum(least, some)
    below, above = convert(lane_max(lower), np.int64), convert(lane_min(upper), np.int64)
    node.missing_left, node.threshold = best.missing_left, HIGHEST
    if below == 0:  # Only missing rows go left, which a threshold says the other way round.
        node.missing_left = False
        for position in range(n_rows):
            sides[position] ^= 1
    elif above != NO_CODE:
        node.threshold = below << 32 | above
    return move_rows(scratch, sides, node, lane_min(least) == 0)


@inline
def resolve_threshold(context: NodeContext, node: ModelNode, fraction: float) -> None:
    """Put the threshold midway between two codes' values, or for a random cut at `fraction`.

    The values are far away in memory. Fetched for all nodes in one loop, they arrive together.
    """
    bins, feature = context.problem.bins, node.feature
    is_float = context.problem.holds_floats[feature]
    if node.form != THRESHOLD or node.threshold == HIGHEST:
        return
    mask = (1 << code_bits(bins, feature)) - 1
    low = highest_key(bins, feature, node.threshold >> 32 & mask)
    high = lowest_key(bins, feature, node.threshold & mask)
    node.threshold = key_between(low, high, is_float)
    if context.rules.cuts_at_random and is_float:
        drawn = key_of_float(float_of_key(low) * (1 - fraction) + float_of_key(high) * fraction)
        node.threshold = min(max(drawn, low), high - 1)


@kernel
def apply_categories(
    scratch: SearchScratch, best: Candidate, node: ModelNode, sets: Bytes, counts: UInt32s
) -> None:
    """`counts` receives the number of rows that go left, and of the bytes written to `sets`."""
    context, n_rows = scratch.context, scratch.context.node.n_rows
    read_codes(scratch, best.feature)
    n_categories = number_categories(scratch, n_rows, best.feature)
    if best.ordering == AT_RANDOM:
        for position in range(n_rows):
            place = shuffled(context.node.key, best.feature, scratch.codes[position])
            scratch.left[scratch.category_ids[position]] = place
    elif best.ordering != BY_SUBSET:
        channels = context.channels[: context.node.n_channels]
        order_categories(scratch, channels, context.values, n_categories, best.ordering)
    goes_left, codes = scratch.left, scratch.spare
    for category in range(n_categories):
        goes_left[category] = (
            best.cut >> category & 1
            if best.ordering == BY_SUBSET
            else goes_left[category] <= best.cut
        )
    for position in range(n_rows):
        category = scratch.category_ids[position]
        scratch.local[position], codes[category] = goes_left[category], scratch.codes[position]
    node.missing_left = goes_left[0]
    counts[0], n_others = move_rows(scratch, scratch.local, node, codes[0] == 0), 0
    node.missing_left ^= context.rules.isolates and codes[0] != 0
    for category in range(n_categories):
        codes[n_others] = codes[category]
        n_others += goes_left[category] != node.missing_left
    set_bytes = set_size_in_kernel(context.problem.bins.features[best.feature].n_codes)
    if 2 * n_others + 2 < set_bytes // 2:
        node.form, counts[1] = CATEGORY_LIST, 2 * n_others + 2
        for word in range(n_others + 1):
            value = codes[word - 1] if word else n_others
            sets[2 * word], sets[2 * word + 1] = value & 255, value >> 8
        return
    node.form, counts[1] = CATEGORY_SET, set_bytes
    for byte in range(set_bytes):
        sets[byte] = 255 * node.missing_left
    for other in range(n_others):
        sets[codes[other] >> 3] ^= 1 << (codes[other] & 7)

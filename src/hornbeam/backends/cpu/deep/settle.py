"""Make the chosen candidate a model node, and move the rows to the children."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.backends.cpu.deep.entries import read_codes, rows_in_focus
from hornbeam.backends.cpu.deep.levels import number_levels, order_levels
from hornbeam.backends.cpu.deep.problem import BY_SUBSET, Bench, Candidate
from hornbeam.core.dataset import highest_key, lowest_key
from hornbeam.core.keys import HIGHEST, key_between
from hornbeam.core.model import MODEL_NODE
from hornbeam.core.routing import LEVEL_LIST, LEVEL_SET, code_goes_left, set_size_in_kernel
from hornbeam.jit import Bytes, UInt32s, kernel
from hornbeam.jit.simd import where

ModelNode = Annotated[Any, MODEL_NODE]


@kernel
def _move_rows(bench: Bench, sides: UInt32s, node: ModelNode, has_gaps: bool) -> int:
    """Return how many went left. Unless some are missing, missing values follow the weight."""
    focus, rows, half = bench.focus, rows_in_focus(bench.focus), bench.focus.problem.codes.n_rows
    n_left = left_weight = 0
    for position in range(len(rows)):
        n_left += sides[position]
        left_weight += focus.values[position] & -sides[position]
    if not has_gaps:
        node.missing_left = 2 * left_weight > focus.node.weight
    moved = focus.rows[focus.node.start + (half if focus.node.start < half else -half) :]
    left, right = 0, n_left
    for position in range(len(rows)):
        side = sides[position]
        moved[where(side != 0, left, right)] = rows[position]
        left, right = left + side, right + 1 - side
    return n_left


@kernel
def settle_cut(bench: Bench, best: Candidate, node: ModelNode) -> int:
    """Return the number of rows that go left."""
    problem, feature, cut = bench.focus.problem, best.feature, best.cut
    read_codes(bench, feature)
    codes, sides, missing_left = bench.codes, bench.local, best.missing_left
    below, above, least = np.uint32(0), np.uint32(2**32 - 1), np.uint32(1)
    for position in range(bench.focus.node.n_rows):
        code = np.uint32(codes[position])
        sides[position] = code_goes_left(codes[position], cut, missing_left)
        below = max(below, where(code <= np.uint32(cut), code, 0))
        above, least = min(above, where(code > np.uint32(cut), code, 2**32 - 1)), min(least, code)
    node.missing_left, node.threshold = missing_left, HIGHEST
    if below == 0:  # Only missing rows go left, which a threshold says the other way round.
        node.missing_left = False
        for position in range(bench.focus.node.n_rows):
            sides[position] ^= 1
    elif above < 2**32 - 1:
        low, high = (
            highest_key(problem.bins, feature, below),
            lowest_key(problem.bins, feature, above),
        )
        node.threshold = key_between(low, high, problem.holds_floats[feature])
        if bench.focus.rules.cuts_at_random:
            node.threshold = min(max(best.drawn, low), high - 1)
    return _move_rows(bench, sides, node, least == 0)


@kernel
def settle_levels(
    bench: Bench, best: Candidate, node: ModelNode, sets: Bytes, counts: UInt32s
) -> None:
    """`counts` receives the number of rows that go left, and of the bytes written to `sets`."""
    focus, n_rows = bench.focus, bench.focus.node.n_rows
    read_codes(bench, best.feature)
    n_levels = number_levels(bench, n_rows, best.feature)
    if best.ordering != BY_SUBSET:
        planes = focus.planes[: focus.node.n_planes]
        order_levels(bench, planes, focus.values, n_levels, best.feature, best.ordering)
    goes_left, codes = bench.left, bench.spare
    for level in range(n_levels):
        goes_left[level] = (
            best.cut >> level & 1 if best.ordering == BY_SUBSET else goes_left[level] <= best.cut
        )
    for position in range(n_rows):
        level = bench.level_codes[position]
        bench.local[position], codes[level] = goes_left[level], bench.codes[position]
    node.missing_left = goes_left[0]
    counts[0], n_others = _move_rows(bench, bench.local, node, codes[0] == 0), 0
    for level in range(n_levels):
        codes[n_others] = codes[level]
        n_others += goes_left[level] != node.missing_left
    set_bytes = set_size_in_kernel(focus.problem.bins.features[best.feature].n_codes)
    if 2 * n_others + 2 < set_bytes // 2:
        node.form, counts[1] = LEVEL_LIST, 2 * n_others + 2
        for word in range(n_others + 1):
            value = codes[word - 1] if word else n_others
            sets[2 * word], sets[2 * word + 1] = value & 255, value >> 8
        return
    node.form, counts[1] = LEVEL_SET, set_bytes
    for byte in range(set_bytes):
        sets[byte] = 255 * node.missing_left
    for other in range(n_others):
        sets[codes[other] >> 3] ^= 1 << (codes[other] & 7)

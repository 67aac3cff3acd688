"""Read one feature's codes for the node in focus."""

from __future__ import annotations

from typing import Any

from hornbeam.core.dataset import BYTES, QUADS, WORDS
from hornbeam.jit import UInt32s, inline, kernel
from hornbeam.trees.cart.panel import stretch_codes
from hornbeam.trees.cart.problem import Bench, Focus
from hornbeam.trees.cart.stored import match_stored
from hornbeam.trees.sparse_search import first_at_least, read_sparse

_PANEL_BELOW, _PANEL_BYTES = 32, 2**20
"""The panel is read once a node has one row in so many, and its rows there fit in the cache."""


@inline
def rows_in_focus(focus: Focus) -> UInt32s:
    return focus.rows[focus.node.start : focus.node.start + focus.node.n_rows]


@inline
def other_half(focus: Focus, start: int) -> int:
    half = len(focus.rows) >> 1
    return start + (half if start < half else -half)


@inline
def _gather(column: Any, step: int, rows: UInt32s, codes: UInt32s) -> None:
    for position in range(len(rows)):
        codes[position] = column[rows[position] * step]


@kernel
def read_codes(bench: Bench, feature: int) -> None:
    """An entry for each row."""
    problem, rows = bench.focus.problem, rows_in_focus(bench.focus)
    codes, n_features = problem.codes, len(problem.codes.columns)
    column = codes.columns[feature]
    is_far = len(rows) * _PANEL_BELOW < codes.n_rows and len(rows) * n_features * 2 < _PANEL_BYTES
    if len(problem.panel.narrow) and is_far:
        _gather(problem.panel.narrow[feature:], n_features, rows, bench.codes)
        return
    if len(problem.panel.wide) and (is_far or len(problem.panel.stretched)):
        _gather(problem.panel.wide[feature:], n_features, rows, bench.codes)
        return
    if column.store == WORDS:
        _gather(codes.words[column.start :], 1, rows, bench.codes)
    elif column.store == BYTES:
        _gather(codes.bytes[column.start :], 1, rows, bench.codes)
    elif column.store == QUADS:
        _gather(codes.quads[column.start :], 1, rows, bench.codes)
    else:
        read_sparse(codes, feature, rows, bench.spare, bench.codes)
    if len(problem.panel.stretched):
        stretch_codes(problem.panel, problem.bins, feature, bench.codes[: len(rows)])


@kernel
def read_stored(bench: Bench, feature: int) -> int:
    """Give the bench planes of its own: an entry for each stored row, and one for all others.

    Return the number of entries: 0 if no row is stored, and -1 if too many are for this to pay.
    """
    focus, codes = bench.focus, bench.focus.problem.codes
    n_stored = match_stored(focus.index, feature, rows_in_focus(focus), bench.spare, bench.local)
    if n_stored == 0 or 2 * n_stored >= focus.node.n_rows:
        return -min(n_stored, 1)
    positions, count = bench.spare[:n_stored], 0
    for number in range(focus.node.n_channels):
        bench.planes[number] = focus.planes[number]
        whole, own = focus.planes[number], bench.planes[number]
        own.first_code = own.first_value = count
        first, rest = first_at_least(positions, 0, whole.first_code), whole.total
        for match in range(first, first_at_least(positions, first, whole.first_code + whole.size)):
            value = focus.values[whole.first_value + positions[match] - whole.first_code]
            bench.codes[count], bench.values[count] = bench.local[match], value
            rest -= value
            count += 1
        bench.codes[count], bench.values[count] = codes.columns[feature].absent_code, rest
        count += 1
        own.size = count - own.first_code
    stretch_codes(focus.problem.panel, focus.problem.bins, feature, bench.codes[:count])
    return count

"""Read one feature's codes for the current node."""

from __future__ import annotations

from typing import Any

from hornbeam.core.dataset import BYTES, QUADS, WORDS
from hornbeam.jit import UInt32s, inline, kernel
from hornbeam.trees.cart.panel import stretch_codes
from hornbeam.trees.cart.problem import NodeContext, SearchScratch
from hornbeam.trees.cart.sparse_index import match_stored
from hornbeam.trees.sparse_search import first_at_least, read_sparse

_PANEL_BELOW, _PANEL_BYTES = 32, 2**20
"""The panel is read if a node has under 1/32 of the rows, and their codes fit in the cache."""


@inline
def node_rows(context: NodeContext) -> UInt32s:
    return context.rows[context.node.start : context.node.start + context.node.n_rows]


@inline
def other_half(context: NodeContext, start: int) -> int:
    half = len(context.rows) >> 1
    return start + (half if start < half else -half)


@inline
def _gather(column: Any, step: int, rows: UInt32s, codes: UInt32s) -> None:
    for position in range(len(rows)):
        codes[position] = column[rows[position] * step]


@kernel
def read_codes(scratch: SearchScratch, feature: int) -> None:
    """Write the code of each of the node's rows to `scratch.codes`."""
    problem, rows = scratch.context.problem, node_rows(scratch.context)
    codes, n_features = problem.codes, len(problem.codes.columns)
    column = codes.columns[feature]
    is_far = len(rows) * _PANEL_BELOW < codes.n_rows and len(rows) * n_features * 2 < _PANEL_BYTES
    if len(problem.panel.narrow) and is_far:
        _gather(problem.panel.narrow[feature:], n_features, rows, scratch.codes)
        return
    if len(problem.panel.wide) and (is_far or len(problem.panel.stretched)):
        _gather(problem.panel.wide[feature:], n_features, rows, scratch.codes)
        return
    if column.store == WORDS:
        _gather(codes.words[column.start :], 1, rows, scratch.codes)
    elif column.store == BYTES:
        _gather(codes.bytes[column.start :], 1, rows, scratch.codes)
    elif column.store == QUADS:
        _gather(codes.quads[column.start :], 1, rows, scratch.codes)
    else:
        read_sparse(codes, feature, rows, scratch.spare, scratch.codes)
    if len(problem.panel.stretched):
        stretch_codes(problem.panel, problem.bins, feature, scratch.codes[: len(rows)])


@kernel
def read_stored(scratch: SearchScratch, feature: int) -> int:
    """Fill the scratch channels with an entry for each stored row, and one for all the others.

    Return the number of entries: 0 if no row is stored, and -1 if too many are for this to pay.
    """
    context, codes = scratch.context, scratch.context.problem.codes
    rows = node_rows(context)
    n_stored = match_stored(context.index, feature, rows, scratch.spare, scratch.local)
    if n_stored == 0 or 2 * n_stored >= context.node.n_rows:
        return -min(n_stored, 1)
    positions, count = scratch.spare[:n_stored], 0
    for number in range(context.node.n_channels):
        scratch.channels[number] = context.channels[number]
        whole, stored = context.channels[number], scratch.channels[number]
        stored.first_code = stored.first_value = count
        first, rest = first_at_least(positions, 0, whole.first_code), whole.total
        for match in range(first, first_at_least(positions, first, whole.first_code + whole.size)):
            value = context.values[whole.first_value + positions[match] - whole.first_code]
            scratch.codes[count], scratch.values[count] = scratch.local[match], value
            rest -= value
            count += 1
        scratch.codes[count], scratch.values[count] = codes.columns[feature].absent_code, rest
        count += 1
        stored.size = count - stored.first_code
    stretch_codes(context.problem.panel, context.problem.bins, feature, scratch.codes[:count])
    return count

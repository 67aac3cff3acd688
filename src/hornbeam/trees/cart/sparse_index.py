"""Find the rows of a node that each sparse column stores.

A large node *marks* its rows, and every column that it tries is checked against the marks. A small
one *lists* its rows' stored values by feature, and then a column costs only as much as the node
stores in it.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.dataset import SPARSE, WIDE_ABOVE, Codes
from hornbeam.jit import Array, Bytes, Int64s, Struct, UInt32s, inline, kernel, prefetch, record
from hornbeam.trees.sparse_search import match_rows

_CELL = record(feature=np.uint32, code=np.uint32)
_LINK = record(position=np.uint32, code=np.uint32, following=np.int32)
_STATE = record(
    is_listed=np.int64,
    first_link=np.int64,  # Links are numbered on from node to node, so that no head is cleared.
    n_links=np.int64,
    n_present=np.int64,
)
_MOST_LINKS = 2**22
_STEPS_PER_SEARCH, _STEPS_PER_COLUMN, _STEPS_PER_LINK = 24, 40, 5
"""A step is one check against the marks."""
_AHEAD = 6


class ByRow(Struct):
    """The sparse columns' codes, row after row. Empty unless trees are deep."""

    starts: Int64s
    cells: Annotated[Array, _CELL]


NO_ROWS = ByRow(np.empty(0, np.int64), np.empty(0, _CELL))


def by_row(codes: Codes) -> ByRow:
    copy = ByRow(np.zeros(codes.n_rows + 1, np.int64), np.empty(len(codes.sparse_rows), _CELL))
    _transpose(codes, copy)
    return copy


@kernel
def _transpose(codes: Codes, copy: ByRow) -> None:
    starts = copy.starts
    for feature in range(len(codes.columns)):
        column = codes.columns[feature]
        for entry in range(column.start, column.stop if column.store == SPARSE else 0):
            starts[codes.sparse_rows[entry]] += 1
    for row in range(codes.n_rows):
        starts[row + 1] += starts[row]
    for feature in range(len(codes.columns)):
        column = codes.columns[feature]
        for entry in range(column.start, column.stop if column.store == SPARSE else 0):
            starts[codes.sparse_rows[entry]] -= 1
            cell = copy.cells[starts[codes.sparse_rows[entry]]]
            cell.feature, cell.code = feature, codes.sparse_codes[entry]


class SparseIndex(Struct):
    """The current node's marks or lists. The arrays are empty if no column is sparse."""

    codes: Codes
    by_row: ByRow
    state: Annotated[Any, _STATE]
    marks: Bytes
    positions: UInt32s
    """Each marked row's position among the node's rows."""
    heads: Int64s
    """The number of each feature's first link."""
    links: Annotated[Array, _LINK]
    is_wide: bool
    n_dense: int
    present: Int64s
    """The dense features, and then those that a listed node stores."""


def new_index(codes: Codes, copy: ByRow) -> SparseIndex:
    is_sparse = codes.columns["store"] == SPARSE
    n_rows = codes.n_rows if is_sparse.any() else 0
    return SparseIndex(
        codes=codes,
        by_row=copy,
        state=np.zeros(1, _STATE),
        marks=np.zeros(n_rows, np.uint8),
        positions=np.empty(n_rows, np.uint32),
        heads=np.where(is_sparse, -1, 2**62),
        links=np.empty(min(len(copy.cells), _MOST_LINKS), _LINK),
        is_wide=int(is_sparse.sum()) > WIDE_ABOVE,
        n_dense=int((~is_sparse).sum()),
        present=np.append(np.argsort(is_sparse, kind="stable"), 0),
    )


@kernel
def enter_node(index: SparseIndex, rows: UInt32s, n_tried: int) -> None:
    """Each thread will try about `n_tried` features."""
    state, starts, cells = index.state, index.by_row.starts, index.by_row.cells
    a_column = (
        min(len(cells) // len(index.heads), _STEPS_PER_SEARCH * len(rows)) + _STEPS_PER_COLUMN
    )
    most_links = min(n_tried * a_column // _STEPS_PER_LINK, len(index.links))
    state.first_link += state.n_links
    state.n_links = n_links = 0
    state.is_listed = len(starts) > 0 and len(rows) <= most_links
    for position in range(len(rows) if state.is_listed else 0):
        n_links += starts[rows[position] + 1] - starts[rows[position]]
        if n_links > most_links:
            state.is_listed = False
            break
    if not state.is_listed:
        for position in range(len(rows)):
            index.marks[rows[position]], index.positions[rows[position]] = 1, position
        return
    state.n_links, first, number = n_links, state.first_link, 0
    n_present = index.n_dense
    for position in range(len(rows) - 1, -1, -1):  # So that each list ascends.
        prefetch(cells, starts[rows[max(position - _AHEAD, 0)]])
        for place in range(starts[rows[position]], starts[rows[position] + 1]):
            cell, link = cells[place], index.links[number]
            link.position, link.code = position, cell.code
            link.following = max(index.heads[cell.feature] - first, -1)
            index.heads[cell.feature] = first + number
            number += 1
            if index.is_wide:
                index.present[n_present] = cell.feature
                n_present += link.following < 0
    state.n_present = n_present


@inline
def leave_node(index: SparseIndex, rows: UInt32s) -> None:
    for position in range(len(rows) if len(index.marks) and not index.state.is_listed else 0):
        index.marks[rows[position]] = 0


@inline
def is_surely_absent(index: SparseIndex, feature: int) -> bool:
    return bool(index.state.is_listed and index.heads[feature] < index.state.first_link)


@kernel
def match_stored(
    index: SparseIndex, feature: int, rows: UInt32s, positions: UInt32s, found: UInt32s
) -> int:
    """Write the position and code of each row that the feature stores; return how many."""
    codes, count = index.codes, 0
    if index.state.is_listed:
        number = index.heads[feature] - index.state.first_link
        while number >= 0:
            link = index.links[number]
            positions[count], found[count], number = link.position, link.code, link.following
            count += 1
        return count
    column = codes.columns[feature]
    stored = codes.sparse_rows[column.start : column.stop]
    stored_codes = codes.sparse_codes[column.start :]
    if len(stored) > _STEPS_PER_SEARCH * len(rows):
        return match_rows(codes, feature, rows, positions, found)
    for entry in range(len(stored)):
        found[count] = entry
        count += index.marks[stored[entry]]
    for match in range(count):
        positions[match] = index.positions[stored[found[match]]]
        found[match] = stored_codes[found[match]]
    return count

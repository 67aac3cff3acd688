"""Turn categories, and pairs of them, into numbers: target statistics and counts.

A *cell* is a level, or a pair of levels. Its *statistic* is the mean pull of its training rows,
shrunk toward 0. A row must not see its own target there, so the training rows are dealt into
*blocks*, and each is given the statistic of the other blocks. A cell that is *common* in all of
them keeps one value: the trees could tell its rows apart anyway, and would read a block's targets
from how the values differ. Held-out rows never enter a statistic that is used to score them.
"""

from __future__ import annotations

from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.core.features import Features
from hornbeam.core.learned import Lookup, cell_numbers
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import codes_of
from hornbeam.data.signal import Signal
from hornbeam.jit import Array, Float32s, Int32s, Int64s, Struct, inline, kernel, record

N_BLOCKS = 10
_COMMON_ROWS, _PRIOR_ROWS = 100, 2.0
_MANY_LEVELS, _FEWEST_LEVELS_IN_PAIR, _MOST_PAIRS = 32, 32, 15
_MOST_STATISTICS = 96
"""Past this, fewer classes get one each."""
_QUANTA = 65_521.37
"""Sums are whole numbers of these, and so are the same in any order."""
_CELL = record(pull=np.int64, weight=np.int64, n_rows=np.int64, fewest_outside=np.int64)


class _Source(NamedTuple):
    columns: tuple[int, ...]
    cells: Array
    places: Array
    """Each row's position in `cells`."""
    counts: Array


class _Tally(Struct):
    places: Int32s
    order: Int64s
    """The training rows, block by block."""
    bounds: Int64s
    pulls: Int64s
    weights: Int64s
    cells: Annotated[Array, _CELL]
    prior: float


class CategoryStatistics:
    def __init__(
        self,
        schema: Schema,
        features: Features,
        rows: Array,
        signal: Signal,
        groups: Array | None,
        with_pairs: bool,
    ) -> None:
        """`rows` are all that are in use. Nothing here depends on their targets until `fit`."""
        self._schema, self._rows, self._n_rows = schema, rows, features.n_rows
        columns = np.flatnonzero(schema.level_counts > 0).tolist()
        codes = {column: codes_of(features, column)[rows] for column in columns}
        singles = [self._source((column,), codes) for column in columns]
        self._sources = [source for source in singles if len(source.cells) > 1]
        if with_pairs:
            self._sources += self._pairs(codes)
        n_outputs = max(_MOST_STATISTICS // max(len(self._sources), 1), 1)
        self._pulls = np.rint(signal.pulls[:n_outputs] * signal.weights * _QUANTA).astype(np.int64)
        self._weights = np.rint(signal.curvatures * signal.weights * _QUANTA).astype(np.int64)
        self._counts = [
            self._count(source, groups)
            for source in self._sources
            if len(source.cells) >= _MANY_LEVELS
        ]

    def _source(self, columns: tuple[int, ...], codes: dict[int, Array]) -> _Source:
        level_counts = self._schema.level_counts[list(columns)]
        own = cell_numbers([codes[column] for column in columns], level_counts)
        if len(columns) == 1:
            counts = np.bincount(own)
            cells, found = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[own]
            counts = counts[cells]
        else:
            cells, found, counts = np.unique(own, return_inverse=True, return_counts=True)
        places = np.zeros(self._n_rows, np.int32)
        places[self._rows] = found
        return _Source(columns, cells, places, counts)

    def _pairs(self, codes: dict[int, Array]) -> list[_Source]:
        """Trees find the pairs of few levels for themselves."""
        sizes = {source.columns[0]: len(source.cells) for source in self._sources}
        ranked = sorted(
            (at for at in sizes if sizes[at] >= _FEWEST_LEVELS_IN_PAIR), key=lambda at: -sizes[at]
        )
        pairs = sorted(combinations(ranked[:_MOST_PAIRS], 2), key=lambda pair: -sizes[pair[1]])
        return [self._source(pair, codes) for pair in pairs[:_MOST_PAIRS]]

    def _count(self, source: _Source, groups: Array | None) -> tuple[Lookup, Array]:
        """A row counts the others in its cell, outside its own group, as a new row will."""
        totals = source.counts[source.places]
        others = totals - 1
        if groups is not None:
            both = source.places[self._rows] * (groups.max() + 1) + groups[self._rows]
            _, found, counts = np.unique(both, return_inverse=True, return_counts=True)
            others[self._rows] = totals[self._rows] - counts[found]
        table = np.append(source.counts, 0).astype(np.float32)
        lookup = Lookup("count", source.columns, source.cells, table)
        return lookup, np.where(others >= _COMMON_ROWS, totals, others).astype(np.float32)

    def fit(self, training: Array, blocks: Array) -> list[tuple[Lookup, Array]]:
        """Each lookup, and the values that rows take in its place while the trees are fitted.

        `blocks` has one for each training row. For new rows, a cell that is not common has the
        statistic of all rows in use.
        """
        by_block = np.argsort(blocks.astype(np.uint8), kind="stable")
        bounds = np.searchsorted(blocks[by_block], np.arange(N_BLOCKS + 1))
        order, fitted = training[by_block], []
        for source in self._sources:
            for output, pulls in enumerate(self._pulls):
                cells = np.zeros(len(source.cells), _CELL)
                tally = _Tally(
                    source.places, order, bounds, pulls, self._weights, cells, _PRIOR_ROWS * _QUANTA
                )
                table, values = np.zeros(len(cells) + 1, np.float32), np.empty(self._n_rows, "f4")
                _tally(tally, self._rows, table, values)
                what = "target statistic" + f" {output}" * (len(self._pulls) > 1)
                fitted.append((Lookup(what, source.columns, source.cells, table), values))
        return fitted + self._counts


@inline
def _add(tally: _Tally, rows: Int64s, sign: int) -> None:
    for position in range(len(rows)):
        row = rows[position]
        cell = tally.cells[tally.places[row]]
        cell.pull += sign * tally.pulls[row]
        cell.weight += sign * tally.weights[row]
        cell.n_rows += sign


@inline
def _statistic(tally: _Tally, place: int) -> float:
    return tally.cells[place].pull / (tally.cells[place].weight + tally.prior)


@kernel
def _tally(tally: _Tally, in_use: Int64s, table: Float32s, values: Float32s) -> None:
    cells, places = tally.cells, tally.places
    _add(tally, tally.order, 1)
    for place in range(len(cells)):
        table[place], cells[place].fewest_outside = _statistic(tally, place), cells[place].n_rows
    for row in range(len(values)):
        values[row] = table[places[row]]
    for block in range(len(tally.bounds) - 1):
        rows = tally.order[tally.bounds[block] : tally.bounds[block + 1]]
        _add(tally, rows, -1)
        for position in range(len(rows)):
            place = places[rows[position]]
            values[rows[position]] = _statistic(tally, place)
            cells[place].fewest_outside = min(cells[place].fewest_outside, cells[place].n_rows)
        _add(tally, rows, 1)
    for row in range(len(values)):
        if cells[places[row]].fewest_outside >= _COMMON_ROWS:
            values[row] = table[places[row]]
    _add(tally, tally.order, -1)
    _add(tally, in_use, 1)
    for place in range(len(cells)):
        if cells[place].fewest_outside < _COMMON_ROWS:
            table[place] = _statistic(tally, place)

"""Fit lookups on categories, pairs of them and crosses: target statistics and counts.

A *cell* is a category, or a combination of values. Its *statistic* is the mean residual of its rows
in training, shrunk toward 0. A row must not see its own target there, so the rows are divided
into *blocks*, and each is given the statistic of the other blocks. A cell that is *common* in all
of them keeps one value: the trees could tell its rows apart anyway, and would infer a block's
targets from how the values differ. Validation rows never enter a statistic that scores them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.features import Features, keys_of
from hornbeam.core.schema import Schema
from hornbeam.core.tallies import Tally, merged, tally
from hornbeam.core.workers import Across, add_across
from hornbeam.data.copies import DistinctRows
from hornbeam.data.kinds.lookup import Grid, Lookup
from hornbeam.data.memory import spilled
from hornbeam.data.signal import Signal
from hornbeam.jit import Array, Bytes, Float32s, Int32s, Int64s, Struct, clear, inline, kernel

N_BLOCKS = 10
COMMON_ROWS = 100
_PRIOR_ROWS, _MOST_PRIOR_ROWS, _PRIOR_PER_KURTOSIS = 2, 30, 0.2
_MANY_CATEGORIES, _MIN_CATEGORIES_IN_PAIR, _MAX_PAIRS = 32, 32, 15
_MAX_STATISTICS = 96
"""Past this many, only the first few classes get a statistic each."""
_MAX_COUNTED_CELLS = 2**22
"""Pairs with more cells are found by sorting, which takes five times the memory per row."""
_FIXED_POINT_SCALE = 65_521.37
"""Sums are scaled by this and kept as integers, so they are the same in any order."""
_RESIDUAL, _WEIGHT, _ROWS, _N_SUMS = range(4)


class _Source(NamedTuple):
    grid: Grid
    cells: Array
    places: Array
    """Each row's position in `cells`."""
    counts: Array

    def lookup(self, what: str, values: Array) -> Lookup:
        return Lookup(what, self.grid.columns, self.cells, values, self.grid.edges)


class _Tally(Struct):
    places: Int32s
    order: Int64s
    """The training rows, block by block."""
    bounds: Int64s
    residuals: Int64s
    weights: Int64s
    is_copy: Bytes
    """Empty if no row copies another."""
    sums: Int64s
    """Cells × sums."""
    fewest_outside: Int64s
    prior: float
    workers: Across


class CategoryStatistics:
    def __init__(
        self,
        schema: Schema,
        features: Features,
        rows: Array,
        signal: Signal,
        groups: Array | None,
        distinct: DistinctRows | None,
        with_pairs: bool = False,
        left_out: Sequence[int] = (),
        crosses: Sequence[Grid] = (),
    ) -> None:
        """`rows` are all that are in use, and `groups` has one for each of them.

        The statistics are of the `crosses` if any are given, and otherwise of all columns of
        categories that are not `left_out`.
        """
        self._is_copy, self._prior = np.empty(0, np.uint8), _prior_rows(signal) * _FIXED_POINT_SCALE
        if distinct is not None and distinct.has_copies:
            self._is_copy = np.zeros(features.n_rows, np.uint8)
            self._is_copy[rows] = ~distinct.is_first
            self._prior *= workers.count(rows) / distinct.count
        self._schema, self._rows, self._n_rows = schema, rows, features.n_rows
        columns = np.flatnonzero(schema.category_counts > 0).tolist()
        grids = crosses or [Grid((column,)) for column in columns if column not in left_out]
        read = sorted({at for grid in grids for at in grid.columns})
        keys = {at: spilled(keys_of(features, at)[rows]) for at in read}
        sources = [self._source(grid, keys) for grid in grids]
        self._sources = [source for source in sources if len(source.cells) > 1]
        if with_pairs:
            self._sources += self._pairs(keys)
        self.grids = [source.grid for source in self._sources]
        n_outputs = max(_MAX_STATISTICS // max(len(self._sources), 1), 1)
        self._residuals, self._weights = (
            spilled(np.rint(values * signal.weights * _FIXED_POINT_SCALE).astype(np.int64))
            for values in (signal.residuals[:n_outputs], signal.hessians)
        )
        self._counts = [
            self._count(source, groups)
            for source in self._sources
            if len(source.cells) >= _MANY_CATEGORIES and not crosses
        ]

    def _source(self, grid: Grid, keys: dict[int, Array]) -> _Source:
        numbers = grid.cells_of(self._schema, [keys[column] for column in grid.columns])
        n_cells = math.prod(grid.code_counts(self._schema))
        if len(grid.columns) == 1 or n_cells <= min(workers.count(numbers), _MAX_COUNTED_CELLS):
            counts = sums.weight_by_group(numbers, None, n_cells)
            cells, found = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[numbers]
            counts = counts[cells]
        else:
            cells, found, counts = np.unique(numbers, return_inverse=True, return_counts=True)
            if workers.size() > 1:
                everyone = workers.combine(Tally(cells, counts), merged)
                found, (cells, counts) = np.searchsorted(everyone.keys, cells)[found], everyone
        places = np.zeros(self._n_rows, np.int32)
        places[self._rows] = found
        return _Source(grid, cells, spilled(places), counts)

    def _pairs(self, keys: dict[int, Array]) -> list[_Source]:
        """Trees find the pairs of columns with few categories by themselves."""
        sizes = {source.grid.columns[0]: len(source.cells) for source in self._sources}
        ranked = sorted(
            (at for at in sizes if sizes[at] >= _MIN_CATEGORIES_IN_PAIR), key=lambda at: -sizes[at]
        )
        pairs = sorted(combinations(ranked[:_MAX_PAIRS], 2), key=lambda pair: -sizes[pair[1]])
        return [self._source(Grid(pair), keys) for pair in pairs[:_MAX_PAIRS]]

    def _count(self, source: _Source, groups: Array | None) -> tuple[Lookup, Array]:
        """A row counts the others in its cell, outside its own group, as a new row will."""
        totals = source.counts[source.places]
        others = totals - 1
        if groups is not None:
            both = source.places[self._rows].astype(np.int64) << 32 | groups
            pairs, counts = workers.combine(tally(both), merged)
            others[self._rows] = totals[self._rows] - counts[np.searchsorted(pairs, both)]
        table = np.append(source.counts, 0).astype(np.float32)
        lookup = source.lookup("count", table)
        return lookup, spilled(np.where(others >= COMMON_ROWS, totals, others).astype(np.float32))

    def fit(self, training: Array, blocks: Array) -> list[tuple[Lookup, Array]]:
        """Each lookup, and the values that rows take in its place while the trees are fitted.

        `blocks` has one for each training row. For new rows, a cell that is not common has the
        statistic of all rows in use.
        """
        by_block = np.argsort(blocks.astype(np.uint8), kind="stable")
        bounds = np.searchsorted(blocks[by_block], np.arange(N_BLOCKS + 1))
        order, fitted = training[by_block], []
        for source in self._sources:
            for output, residuals in enumerate(self._residuals):
                n_cells = len(source.cells)
                scratch = np.zeros(n_cells * _N_SUMS, np.int64), np.empty(n_cells, np.int64)
                given = source.places, order, bounds, residuals, self._weights, self._is_copy
                tally = _Tally(*given, *scratch, self._prior, workers.across())
                table, values = np.zeros(n_cells + 1, np.float32), np.empty(self._n_rows, "f4")
                _tally(tally, self._rows, table, values)
                what = "target statistic" + f" {output}" * (len(self._residuals) > 1)
                fitted.append((source.lookup(what, table), spilled(values)))
        return fitted + self._counts


def _prior_rows(signal: Signal) -> int:
    """More where a few rows carry the signal. For a rare class, kurtosis is 1 ÷ its frequency."""
    squares = np.square(signal.residuals[0], dtype=np.float64)
    second = sums.total(squares * signal.weights) or 1
    kurtosis = sums.total(squares**2 * signal.weights) * sums.total(signal.weights) / second**2
    return min(max(int(_PRIOR_PER_KURTOSIS * kurtosis), _PRIOR_ROWS), _MOST_PRIOR_ROWS)


@kernel
def _add(tally: _Tally, rows: Int64s, sign: int) -> None:
    if tally.workers.rank > 0:  # All have the sums so far, which must be counted once.
        clear(tally.sums)
    for position in range(len(rows)):
        row = rows[position]
        cell = tally.sums[tally.places[row] * _N_SUMS :]
        cell[_RESIDUAL] += sign * tally.residuals[row]
        cell[_WEIGHT] += sign * tally.weights[row]
        cell[_ROWS] += 0 if len(tally.is_copy) and tally.is_copy[row] else sign
    add_across(tally.workers, tally.sums)


@inline
def _statistic(tally: _Tally, place: int) -> float:
    cell = tally.sums[place * _N_SUMS :]
    return cell[_RESIDUAL] / (cell[_WEIGHT] + tally.prior)


@kernel
def _tally(tally: _Tally, in_use: Int64s, table: Float32s, values: Float32s) -> None:
    places, fewest, counts = tally.places, tally.fewest_outside, tally.sums[_ROWS:]
    _add(tally, tally.order, 1)
    for place in range(len(fewest)):
        table[place], fewest[place] = _statistic(tally, place), counts[place * _N_SUMS]
    for row in range(len(values)):
        values[row] = table[places[row]]
    for block in range(len(tally.bounds) - 1):
        rows = tally.order[tally.bounds[block] : tally.bounds[block + 1]]
        _add(tally, rows, -1)
        for position in range(len(rows)):
            values[rows[position]] = _statistic(tally, places[rows[position]])
        for place in range(len(fewest)):
            fewest[place] = min(fewest[place], counts[place * _N_SUMS])
        _add(tally, rows, 1)
    for row in range(len(values)):
        if fewest[places[row]] >= COMMON_ROWS:
            values[row] = table[places[row]]
    clear(tally.sums)
    _add(tally, in_use, 1)
    for place in range(len(fewest)):
        if fewest[place] < COMMON_ROWS:
            table[place] = _statistic(tally, place)

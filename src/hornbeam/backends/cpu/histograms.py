"""Add rows into one plane of a histogram."""

from __future__ import annotations

from hornbeam.backends.cpu.layout import COLUMNS, LANES, PANEL, Layout, Unit
from hornbeam.jit import Bytes, Int64s, UInt32s, inline, kernel, prefetch

_AHEAD = 24


@inline
def _add_lanes(tile: Int64s, codes: Bytes, first: int, count: int, value: int) -> None:
    for lane in range(first, first + count):
        tile[codes[lane] * LANES + lane] += value


@kernel
def _fill_from_panel(
    layout: Layout, unit: Unit, rows: UInt32s, values: Int64s, sums: Int64s
) -> None:
    panel, row_size, last = layout.panels[unit.data_start :], unit.row_size, len(rows) - 1
    tiles = layout.tiles[unit.first_tile : unit.first_tile + unit.n_tiles]
    n_whole, n_rest, top = unit.n_lanes // LANES, unit.n_lanes % LANES, len(tiles) - 1
    first, second = sums[tiles[0].start :], sums[tiles[min(1, top)].start :]
    third, final = sums[tiles[min(2, top)].start :], sums[tiles[top].start :]
    for position in range(len(rows)):
        coming = rows[min(position + _AHEAD, last)]
        prefetch(panel, coming * row_size)
        prefetch(values, coming)
        row = rows[position]
        value, codes = values[row], panel[row * row_size :]
        # These branches go the same way for every row, and cost less than a loop would.
        if n_whole > 0:
            _add_lanes(first, codes, 0, LANES, value)
        if n_whole > 1:
            _add_lanes(second, codes[LANES:], 0, LANES, value)
        if n_whole > 2:
            _add_lanes(third, codes[2 * LANES :], 0, LANES, value)
        if n_whole > 3:
            _add_lanes(final, codes[3 * LANES :], 0, LANES, value)
        if n_rest & 4:
            _add_lanes(final, codes[n_whole * LANES :], 0, 4, value)
        if n_rest & 2:
            _add_lanes(final, codes[n_whole * LANES :], n_rest & 4, 2, value)
        if n_rest & 1:
            _add_lanes(final, codes[n_whole * LANES :], n_rest & 6, 1, value)


@kernel
def fill(layout: Layout, unit: Unit, rows: UInt32s, values: Int64s, sums: Int64s) -> None:
    """Add `values[row]` to the unit's slots in `sums`, for each of `rows`."""
    if unit.reads == PANEL:
        _fill_from_panel(layout, unit, rows, values, sums)
    elif unit.reads == COLUMNS:
        tile = layout.tiles[unit.first_tile]
        for lane in range(unit.n_lanes):
            feature = layout.lane_features[unit.first_tile * LANES + lane]
            column = layout.codes.words[layout.codes.columns[feature].start :]
            own, step = sums[tile.start + lane :], tile.step
            for position in range(len(rows)):
                row = rows[position]
                own[column[row] * step] += values[row]
    else:
        starts, lists, last = layout.list_starts[unit.data_start :], layout.lists, len(rows) - 1
        for position in range(len(rows)):
            prefetch(starts, rows[min(position + _AHEAD, last)])
            prefetch(lists, starts[rows[min(position + _AHEAD // 3, last)]])
            row = rows[position]
            value = values[row]
            for entry in range(starts[row], starts[row + 1]):
                sums[lists[entry]] += value

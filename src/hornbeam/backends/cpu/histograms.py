"""Add rows into one plane of a histogram."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.backends.cpu.layout import COLUMNS, LANES, PANEL, Layout, Unit
from hornbeam.core.dataset import PANEL_LANES
from hornbeam.jit import Bytes, Int64s, UInt32s, inline, kernel, prefetch, span_at, stack
from hornbeam.jit.system import address_of

_AHEAD = 24
_HALF = PANEL_LANES // 2
_STRETCH = 2048
_SET_ASIDE = 3 * _STRETCH


@inline
def eight_codes(panel: Bytes, start: int) -> Any:
    """Shifts are cheaper than a load for each, as the sums keep the memory ports busy."""
    return span_at(address_of(panel[start : start + LANES]), np.int64, 1)[0]


@inline
def add_lanes(tile: Int64s, codes: int, count: int, value: int) -> None:
    for lane in range(count):
        tile[(codes >> 8 * lane & 255) * LANES + lane] += value


@inline
def _add_half(tiles: Any, n_lanes: int, codes: tuple[int, int], value: int) -> None:
    """To two tiles, or to one that is given twice."""
    last, rest = tiles[1], codes[0]
    # These branches go the same way for every row, and cost less than a loop would.
    if n_lanes >= LANES:
        add_lanes(tiles[0], rest, LANES, value)
        rest = codes[1]
    if n_lanes & _HALF:
        add_lanes(last, rest, LANES, value)
        return
    if n_lanes & 4:
        add_lanes(last, rest, 4, value)
        last, rest = last[4:], rest >> 32
    if n_lanes & 2:
        add_lanes(last, rest, 2, value)
        last, rest = last[2:], rest >> 16
    if n_lanes & 1:
        add_lanes(last, rest, 1, value)


@inline
def _fetch(panel: Bytes, row_size: int, values: Int64s, rows: UInt32s, position: int) -> Any:
    """A row's first sixteen codes, and its value."""
    coming, row = rows[min(position + _AHEAD, len(rows) - 1)], rows[position]
    prefetch(panel, coming * row_size)
    prefetch(values, coming)
    start = row * row_size
    return (eight_codes(panel, start), eight_codes(panel, start + LANES)), values[row]


@kernel
def _fill_from_panel(
    layout: Layout, unit: Unit, rows: UInt32s, values: Int64s, sums: Int64s
) -> None:
    panel, row_size, n_lanes = layout.panels[unit.data_start :], unit.row_size, unit.n_lanes
    tiles, top = layout.tiles[unit.first_tile :], unit.n_tiles - 1
    lower = sums[tiles[0].start :], sums[tiles[min(1, top)].start :]
    if n_lanes <= _HALF:
        for position in range(len(rows)):
            codes, value = _fetch(panel, row_size, values, rows, position)
            _add_half(lower, n_lanes, codes, value)
        return
    # The first-level cache holds two tiles, so the others wait for a stretch of rows.
    upper, aside = (sums[tiles[2].start :], sums[tiles[top].start :]), stack(np.int64, _SET_ASIDE)
    for start in range(0, len(rows), _STRETCH):
        end = 0
        for position in range(start, min(start + _STRETCH, len(rows))):
            codes, value = _fetch(panel, PANEL_LANES, values, rows, position)
            others = rows[position] * PANEL_LANES + _HALF
            aside[end], aside[end + 1] = (
                eight_codes(panel, others),
                eight_codes(panel, others + LANES),
            )
            aside[end + 2], end = value, end + 3
            _add_half(lower, _HALF, codes, value)
        for at in range(0, end, 3):
            _add_half(upper, n_lanes - _HALF, (aside[at], aside[at + 1]), aside[at + 2])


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

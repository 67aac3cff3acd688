"""Add rows into one channel of a histogram."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.dataset import PANEL_LANES
from hornbeam.jit import Bytes, Int64s, UInt32s, inline, kernel, prefetch, span_at, stack
from hornbeam.jit.simd import load, store
from hornbeam.jit.system import address_of
from hornbeam.trees.histogram.layout import COLUMNS, LANES, PANEL, HistogramLayout, Unit
from hornbeam.trees.shards import is_run

_AHEAD = 24
_HALF = PANEL_LANES // 2
_CHUNK = 2048
_SET_ASIDE = _HALF * _CHUNK


@inline
def eight_codes(panel: Bytes, start: int) -> Any:
    """Eight codes in one word. Shifts are cheaper than loads, as the sums keep memory busy."""
    return span_at(address_of(panel[start : start + LANES]), np.int64, 1)[0]


@inline
def add_lanes(tile: Int64s, codes: int, count: int, value: int) -> None:
    for lane in range(LANES):  # A loop of a fixed length is unrolled whole.
        if lane < count:
            tile[(codes >> 8 * lane & 255) * LANES + lane] += value


@inline
def _sixteen_codes(panel: Bytes, start: int) -> Any:
    return eight_codes(panel, start), eight_codes(panel, start + LANES)


@inline
def _add_half(tiles: Any, n_lanes: int, codes: tuple[int, int], value: int) -> None:
    add_lanes(tiles[0], codes[0], n_lanes, value)
    add_lanes(tiles[1], codes[1], n_lanes - LANES, value)


def _for_each_width(loop: Any, bit: int = _HALF // 2) -> Any:
    """Compile `loop(given, n_lanes)` for each width, as a branch in each row costs 25% more.

    The result takes a third argument, the least width, and finds the right loop by bisection.
    """
    if not bit:
        return inline(lambda given, n_lanes, least: loop(given, least))
    narrow_down = _for_each_width(loop, bit // 2)

    @inline
    def choose(given: Any, n_lanes: int, least: int) -> None:
        if n_lanes < least + bit:
            narrow_down(given, n_lanes, least)
        else:
            narrow_down(given, n_lanes, least + bit)

    return choose


@_for_each_width
@inline
def _run_loop(given: Any, n_lanes: int) -> None:
    tiles, panel, row_size, values = given
    for row in range(len(values)):
        _add_half(tiles, n_lanes, _sixteen_codes(panel, row * row_size), values[row])


@kernel
def _add_run(
    first: Int64s, second: Int64s, n_lanes: int, panel: Bytes, row_size: int, values: Int64s
) -> None:
    _run_loop(((first, second), panel, row_size, values), n_lanes, 1)


@inline
def _fetch(panel: Bytes, row_size: int, values: Int64s, row: int, coming: int) -> Any:
    """A row's first sixteen codes, and its value."""
    prefetch(panel, coming * row_size)
    prefetch(values, coming)
    return _sixteen_codes(panel, row * row_size), values[row]


@_for_each_width
@inline
def _scattered_loop(given: Any, n_lanes: int) -> None:
    tiles, panel, row_size, values, rows, coming = given
    for position in range(len(rows)):
        codes, value = _fetch(panel, row_size, values, rows[position], coming[position])
        _add_half(tiles, n_lanes, codes, value)


@kernel
def _fill_from_panel(
    layout: HistogramLayout, unit: Unit, rows: UInt32s, values: Int64s, sums: Int64s
) -> None:
    """The first-level cache holds two tiles, so a chunk of rows is added to each half in turn."""
    panel, row_size, n_lanes = layout.panels[unit.data_start :], unit.row_size, unit.n_lanes
    tiles, top = layout.tiles[unit.first_tile :], unit.n_tiles - 1
    lower = sums[tiles[0].start :], sums[tiles[min(1, top)].start :]
    upper = sums[tiles[min(2, top)].start :], sums[tiles[top].start :]
    codes_aside, values_aside = stack(np.uint8, _SET_ASIDE), stack(np.int64, _CHUNK)
    start = 0
    while start < len(rows):
        ahead = _AHEAD if start + _AHEAD < len(rows) else 0
        some = rows[start : min(start + _CHUNK, len(rows) - ahead)]
        coming, start = rows[start + ahead :], start + len(some)
        if is_run(some):
            run_codes, run = panel[some[0] * row_size :], values[some[0] : some[0] + len(some)]
            _add_run(lower[0], lower[1], min(n_lanes, _HALF), run_codes, row_size, run)
            if n_lanes > _HALF:
                _add_run(upper[0], upper[1], n_lanes - _HALF, run_codes[_HALF:], row_size, run)
        elif n_lanes <= _HALF:
            _scattered_loop((lower, panel, row_size, values, some, coming), n_lanes, 1)
        else:
            for position in range(len(some)):
                row = some[position]
                codes, value = _fetch(panel, PANEL_LANES, values, row, coming[position])
                store(codes_aside, position * _HALF, load(panel, row * PANEL_LANES + _HALF, _HALF))
                values_aside[position] = value
                _add_half(lower, _HALF, codes, value)
            aside = values_aside[: len(some)]
            _add_run(upper[0], upper[1], n_lanes - _HALF, codes_aside, _HALF, aside)


@kernel
def fill(layout: HistogramLayout, unit: Unit, rows: UInt32s, values: Int64s, sums: Int64s) -> None:
    """Add `values[row]` to the unit's slots in `sums`, for each of the ascending `rows`."""
    if unit.reads == PANEL:
        _fill_from_panel(layout, unit, rows, values, sums)
    elif unit.reads == COLUMNS:
        tile = layout.tiles[unit.first_tile]
        for lane in range(unit.n_lanes):
            feature = layout.lane_features[unit.first_tile * LANES + lane]
            column = layout.codes.words[layout.codes.columns[feature].start :]
            lane_sums, step = sums[tile.start + lane :], tile.step
            for position in range(len(rows)):
                row = rows[position]
                lane_sums[column[row] * step] += values[row]
    else:
        starts, lists, last = layout.list_starts[unit.data_start :], layout.lists, len(rows) - 1
        for position in range(len(rows)):
            prefetch(starts, rows[min(position + _AHEAD, last)])
            prefetch(lists, starts[rows[min(position + _AHEAD // 3, last)]])
            row = rows[position]
            value = values[row]
            for entry in range(starts[row], starts[row + 1]):
                sums[lists[entry]] += value

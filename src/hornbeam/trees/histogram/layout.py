"""Where each feature's sums lie in a histogram, and the copy of the codes that fills it fastest.

A *tile* is eight features side by side, one in each *lane*, so that one vector holds a bin of each:
the *slot* of a code is `tile.start + code * 8 + lane`. A *unit* is the tiles that one pass over the
rows fills. It reads a *panel* (up to 32 one-byte codes a row), *columns* of two-byte codes, or
*lists* of the slots that each row adds to, leaving out every feature's commonest code. A unit is
*wide* if it lists the numeric features of a table with very many sparse columns. Where memory is
short, the codes come in panels and are not copied. The layout has no effect on the model.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.dataset import (
    BYTES,
    PANEL_ALIGNMENT,
    PANEL_LANES,
    SPARSE,
    WIDE_ABOVE,
    WORDS,
    Bins,
    Codes,
    in_tile_order,
    panel_row_size,
)
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.core.tree import NONE
from hornbeam.deferred import deferred
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt32s,
    aligned_empty,
    kernel,
    record,
)
from hornbeam.jit.team import Team
from hornbeam.trees.histogram.partition import PLACE
from hornbeam.trees.shards import BLOCK, block_count

sparse = deferred("scipy.sparse")

LANES = 8
PANEL, COLUMNS, LISTS = range(3)
MAX_SLOTS = 2**28
# A listed code costs about two in a panel, and starting a row's list about twenty.
_LISTED_BELOW, _LIST_COST, _LIST_START_COST = 0.3, 2.0, 24.0
MOST_FEW_ROWS, _BUCKETS_PER_ROW = 64, 4
"""Scanning a node from its rows costs about as much as this many buckets for each row."""
_TILES_PER_ENTRY = 2
"""In a wide unit, it costs about as much as this many tiles for each stored value."""

TILE = record(
    start=np.int64,
    n_codes=np.int64,
    step=np.int64,  # From one code's slot to the next: 1 for a lone feature of many categories.
    ordered_lanes=np.int64,  # Bit masks.
    category_lanes=np.int64,
)
UNIT = record(
    reads=np.int64,
    first_tile=np.int64,
    n_tiles=np.int64,
    n_lanes=np.int64,
    start=np.int64,
    stop=np.int64,
    data_start=np.int64,  # In `panels`, or in `list_starts`.
    row_size=np.int64,
    has_categories=np.int64,
    few_rows=np.int64,  # A node of up to this many rows is scanned from its rows.
    is_wide=np.int64,  # Whether it lists ordered features of a wide sparse table.
)
Tile: TypeAlias = Annotated[Any, TILE]
Unit: TypeAlias = Annotated[Any, UNIT]


class HistogramLayout(Struct):
    codes: Codes
    bins: Bins
    n_slots: int
    adds_per_row: float
    units: Annotated[Array, UNIT]
    tiles: Annotated[Array, TILE]
    lane_features: Int64s
    lane_signs: Float64s
    """Each lane's monotone constraint."""
    lane_unlisted: Int64s
    """The code that lists leave out."""
    panels: Bytes
    """`PANEL_LANES` bytes can be read at any row, however short."""
    list_starts: Int64s
    lists: UInt32s
    tile_of_vector: Int32s
    """The tile that holds each run of `LANES` slots. Empty unless a unit is wide."""


def lay_out(team: Team, codes: Codes, bins: Bins, signs: Array, n_shards: int) -> HistogramLayout:
    groups = _group_features(codes, bins, n_shards)
    is_by_row = bool(np.any(codes.columns["step"] > 1))
    lanes = np.concatenate([_whole_tiles(features) for _, features in groups] or [np.empty(0, int)])
    tiles = _make_tiles(codes, bins, lanes)
    ends = tiles["start"] + _whole_vectors(tiles["n_codes"] * tiles["step"])
    n_slots = int(ends.max(initial=0))
    if n_slots > MAX_SLOTS:
        raise ValueError(
            f"The columns have {n_slots:,} bins in all, and the limit is {MAX_SLOTS:,}. "
            "Lower max_bins or drop columns."
        )
    is_sparse = codes.columns["store"] == SPARSE
    unlisted = np.where(is_sparse, codes.columns["absent_code"], bins.features["commonest_code"])

    units, first_tile, n_panel_bytes, n_list_units = np.zeros(len(groups), UNIT), 0, 0, 0
    for number, (reads, features) in enumerate(groups):
        n_tiles = -(-len(features) // LANES)
        row_size = panel_row_size(len(features)) if reads == PANEL else 0
        data_start = n_panel_bytes if reads == PANEL else n_list_units * (codes.n_rows + 1)
        if is_by_row and reads == PANEL:
            data_start, row_size = codes.columns[["start", "step"]][features[0]]
        extent = tiles["start"][first_tile], ends[first_tile + n_tiles - 1]
        unit_tiles = tiles[first_tile : first_tile + n_tiles]
        search = unit_tiles["category_lanes"].any(), _few_rows(unit_tiles) if reads == PANEL else 0
        place = *extent, data_start, row_size
        units[number] = reads, first_tile, n_tiles, len(features), *place, *search, False
        first_tile += n_tiles
        n_panel_bytes += -(-row_size * codes.n_rows // PANEL_ALIGNMENT) * PANEL_ALIGNMENT
        n_list_units += reads == LISTS

    list_starts, lists = _make_lists(codes, units, tiles, lanes, unlisted[lanes])
    tile_of_vector = np.empty(0, np.int32)
    if np.count_nonzero(is_sparse[lanes[lanes != NONE]]) > WIDE_ABOVE:
        _mark_wide_units(units, list_starts, codes.n_rows)
        n_vectors = (ends - tiles["start"]) // LANES
        tile_of_vector = np.repeat(np.arange(len(tiles), dtype=np.int32), n_vectors)
    n_unlisted = units["n_lanes"][units["reads"] != LISTS].sum()
    layout = HistogramLayout(
        codes=codes,
        bins=bins,
        n_slots=n_slots,
        adds_per_row=n_unlisted + len(lists) / max(codes.n_rows, 1),
        units=units,
        tiles=tiles,
        lane_features=lanes,
        lane_signs=signs[lanes].astype(np.float64),
        lane_unlisted=np.where(lanes == NONE, 0, unlisted[lanes]),
        panels=codes.bytes if is_by_row else aligned_empty(n_panel_bytes + PANEL_LANES, np.uint8),
        list_starts=list_starts,
        lists=lists,
        tile_of_vector=tile_of_vector,
    )
    if not is_by_row:
        n_blocks = block_count(codes.n_rows)
        run_in_chunks(team, _copy_to_panels, layout, n_blocks, n_panel_bytes // max(n_blocks, 1))
    return layout


def _mark_wide_units(units: Array, list_starts: Array, n_rows: int) -> None:
    wide = np.flatnonzero((units["reads"] == LISTS) & (units["has_categories"] == 0))
    first = units["data_start"][wide]
    n_entries = np.maximum(list_starts[first + n_rows] - list_starts[first], 1)
    units["few_rows"][wide] = units["n_tiles"][wide] * n_rows // (_TILES_PER_ENTRY * n_entries)
    units["is_wide"][wide] = True


def panel_places(layout: HistogramLayout) -> Array:
    """Where each feature's codes are in the panels."""
    places = np.zeros(len(layout.codes.columns), PLACE)
    for unit in layout.units[layout.units["reads"] == PANEL]:
        lanes = np.arange(unit["n_lanes"])
        features = layout.lane_features[unit["first_tile"] * LANES + lanes]
        places["start"][features] = unit["data_start"] + lanes
        places["step"][features] = unit["row_size"]
    return places


def _group_features(codes: Codes, bins: Bins, n_shards: int) -> list[tuple[int, Array]]:
    n_codes, is_category = bins.features["n_codes"], bins.features["is_category"] != 0
    order, panels = in_tile_order(bins), _given_panels(codes)
    if panels:
        panels = [features for features in panels if np.isin(features, order).any()]
        order = order[codes.columns["step"][order] == 1]
    store, density = codes.columns["store"][order], 1 - bins.features["commonest_fraction"][order]
    listed = store == SPARSE
    if not listed.any():
        listed = (store == BYTES) & (density < _LISTED_BELOW)
        listed &= np.sum(1 - _LIST_COST * density[listed]) > _LIST_START_COST * n_shards

    def chunks(reads: int, features: Array, size: int) -> list[tuple[int, Array]]:
        return [(reads, features[start : start + size]) for start in range(0, len(features), size)]

    # Lists are cut into a unit for each shard, of about equal numbers of slots.
    in_lists = order[listed]
    work = np.cumsum(n_codes[in_lists][::LANES])
    cuts = np.searchsorted(work, work[-1:].sum() * np.arange(1, n_shards) / n_shards) * LANES
    if np.count_nonzero(store == SPARSE) > WIDE_ABOVE:
        # Categorical features come last, and a wide unit has none.
        cuts = np.append(cuts, np.count_nonzero(~is_category[in_lists]))
    bounds = pairwise(np.unique([0, *cuts, len(in_lists)]))
    return [
        *((LISTS, in_lists[start:stop]) for start, stop in bounds),
        *((PANEL, features) for features in panels),
        *chunks(PANEL, order[(store == BYTES) & ~listed], PANEL_LANES),
        *chunks(COLUMNS, order[(store == WORDS) & ~is_category[order]], LANES),
        *chunks(COLUMNS, order[(store == WORDS) & is_category[order]], 1),
    ]


def _given_panels(codes: Codes) -> list[Array]:
    """The features of each panel that the codes came in."""
    features = np.flatnonzero(codes.columns["step"] > 1)
    features = features[np.argsort(codes.columns["start"][features])]
    return [features[at : at + PANEL_LANES] for at in range(0, len(features), PANEL_LANES)]


def _few_rows(tiles: Array) -> int:
    sizes: list[int] = [n_codes for _, n_codes, _, ordered, _ in tiles.tolist() if ordered]
    return min(sum(sizes) // max(len(sizes), 1) // _BUCKETS_PER_ROW, MOST_FEW_ROWS)


def _whole_vectors(size: Any) -> Any:
    return -(-size // LANES) * LANES


def _whole_tiles(features: Array) -> Array:
    return np.concatenate([features, np.full(-len(features) % LANES, NONE)])


def _make_tiles(codes: Codes, bins: Bins, lanes: Array) -> Array:
    by_tile = lanes.reshape(-1, LANES)
    used, is_category = by_tile != NONE, bins.features["is_category"][by_tile] != 0
    bits = 1 << np.arange(LANES)
    tiles = np.zeros(len(by_tile), TILE)
    tiles["n_codes"] = (bins.features["n_codes"][by_tile] * used).max(axis=1, initial=0)
    used &= bins.features["commonest_fraction"][by_tile] < 1  # A given panel may have constants.
    tiles["ordered_lanes"] = (used & ~is_category) @ bits
    tiles["category_lanes"] = (used & is_category) @ bits
    alone = is_category[:, 0] & (codes.columns["store"][by_tile[:, 0]] == WORDS)
    tiles["step"] = np.where(alone, 1, LANES)
    sizes = _whole_vectors(tiles["n_codes"] * tiles["step"])
    tiles["start"] = np.cumsum(sizes) - sizes
    return tiles


def _make_lists(
    codes: Codes, units: Array, tiles: Array, lanes: Array, unlisted: Array
) -> tuple[Array, Array]:
    all_starts, all_slots, n_listed = [np.empty(0, np.int64)], [np.empty(0, np.uint32)], 0
    for unit in units[units["reads"] == LISTS]:
        places = unit["first_tile"] * LANES + np.arange(unit["n_lanes"])
        columns = codes.columns[lanes[places]]
        first_slots = tiles["start"][places // LANES] + places % LANES
        if columns["store"][0] == SPARSE:
            starts, slots = _list_sparse(codes, columns, first_slots)
        else:
            column_starts = columns["start"].copy()
            starts, slots = _list_dense(codes, column_starts, first_slots, unlisted[places])
        all_starts.append(starts.astype(np.int64) + n_listed)
        all_slots.append(slots)
        n_listed += len(slots)
    return np.concatenate(all_starts), np.concatenate(all_slots)


def _list_sparse(codes: Codes, columns: Array, first_slots: Array) -> Any:
    sizes = columns["stop"] - columns["start"]
    bounds = np.append(0, np.cumsum(sizes))
    entries = np.repeat(columns["start"] - bounds[:-1], sizes) + np.arange(bounds[-1])
    slots = codes.sparse_codes[entries] * np.uint32(LANES)
    slots += np.repeat(first_slots.astype(np.uint32), sizes)
    by_column = slots, codes.sparse_rows[entries].view(np.int32), bounds
    by_row = sparse.csc_matrix(by_column, shape=(codes.n_rows, len(columns))).tocsr()
    return by_row.indptr, by_row.data


def _list_dense(codes: Codes, column_starts: Array, first_slots: Array, unlisted: Array) -> Any:
    starts = np.zeros(codes.n_rows + 1, np.int64)
    slots = np.empty(_count_listed(codes, column_starts, unlisted) + 1, np.uint32)
    _write_lists(codes, column_starts, first_slots, unlisted, starts, slots)
    return starts, slots[:-1]


@kernel
def _count_listed(codes: Codes, column_starts: Int64s, unlisted: Int64s) -> int:
    count = 0
    for lane in range(len(column_starts)):
        column, skipped = codes.bytes[column_starts[lane] :], unlisted[lane]
        for row in range(codes.n_rows):
            count += column[row] != skipped
    return count


@kernel
def _write_lists(
    codes: Codes,
    column_starts: Int64s,
    first_slots: Int64s,
    unlisted: Int64s,
    starts: Int64s,
    slots: UInt32s,
) -> None:
    count = 0
    for row in range(codes.n_rows):
        for lane in range(len(column_starts)):
            code = codes.bytes[column_starts[lane] + row]
            slots[count] = first_slots[lane] + code * LANES
            count += code != unlisted[lane]
        starts[row + 1] = count


@kernel
def _copy_to_panels(layout: HistogramLayout, block: int, thread: int) -> None:
    start, stop = block * BLOCK, min((block + 1) * BLOCK, layout.codes.n_rows)
    for number in range(len(layout.units)):
        unit = layout.units[number]
        row_size = unit.row_size
        for lane in range(unit.n_lanes if unit.reads == PANEL else 0):
            feature = layout.lane_features[unit.first_tile * LANES + lane]
            column = layout.codes.bytes[layout.codes.columns[feature].start :]
            panel = layout.panels[unit.data_start + lane :]
            for row in range(start, stop):
                panel[row * row_size] = column[row]

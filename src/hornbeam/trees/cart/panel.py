"""Copies of the codes, arranged for small nodes and for random cuts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hornbeam.core.dataset import BYTES, QUADS, SPARSE, WORDS, Bins, Codes, highest_key
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.core.keys import float_of_key
from hornbeam.jit import (
    Array,
    Bytes,
    Struct,
    UInt16s,
    UInt32s,
    aligned_empty,
    inline,
    kernel,
    stack,
)
from hornbeam.jit.simd import bit_length
from hornbeam.jit.team import Team
from hornbeam.trees.cart.sparse_index import NO_ROWS, ByRow, by_row
from hornbeam.trees.shards import BLOCK, block_count

LARGEST = 1e300


class Panel(Struct):
    """Codes as rows × features, of 16 or 32 bits. Both arrays may be empty.

    A *stretched* code has the plain code in its low bits, and above them the position of its value
    between the feature's extremes. A cut drawn uniformly between two such codes is then uniform in
    the values, with nothing to look up.
    """

    narrow: UInt16s
    wide: UInt32s
    stretched: UInt32s
    """Laid out as the bins' edges are. Empty unless cuts are random."""
    by_row: ByRow


class _PanelCopy(Struct):
    codes: Codes
    bins: Bins
    panel: Panel


NO_PANEL = Panel(np.empty(0, np.uint16), np.empty(0, np.uint32), np.empty(0, np.uint32), NO_ROWS)


def stretching(bins: Bins, holds_floats: Array) -> Panel:
    """A panel of no rows, for random cuts."""
    stretched = np.empty(len(bins.edges), np.uint32)
    _stretch(bins, holds_floats, stretched)
    return replace(NO_PANEL, stretched=stretched)


def make_panel(team: Team, codes: Codes, bins: Bins, stretched: Array, is_deep: bool) -> Panel:
    stores = codes.columns["store"]
    size = codes.n_rows * len(stores) if is_deep and SPARSE not in stores else 0
    is_wide = len(stretched) > 0 or QUADS in stores
    panel = Panel(
        aligned_empty(size * (not is_wide), np.uint16),
        aligned_empty(size * is_wide, np.uint32),
        stretched,
        by_row(codes) if is_deep and SPARSE in stores else NO_ROWS,
    )
    n_blocks = block_count(codes.n_rows) if size else 0
    job = _PanelCopy(codes, bins, panel)
    run_in_chunks(team, _copy_block, job, n_blocks, BLOCK * len(stores))
    return panel


@inline
def code_bits(bins: Bins, feature: int) -> int:
    return bit_length(bins.features[feature].n_codes - 1)


@inline
def value_of_key(key: int, origin: int, is_float: bool) -> float:
    """A float itself, or half of an integer's distance from `origin`, which cannot overflow."""
    return float_of_key(key) if is_float else float((key >> 1) - (origin >> 1))


@kernel
def _stretch(bins: Bins, holds_floats: Bytes, stretched: UInt32s) -> None:
    for feature in range(len(bins.features)):
        binning, bits = bins.features[feature], code_bits(bins, feature)
        if binning.is_category or binning.n_values == 0:
            continue
        origin, low, high = highest_key(bins, feature, 1), np.inf, -np.inf
        for turn in range(2):
            for code in range(1, binning.n_codes):
                key = highest_key(bins, feature, code)
                value = value_of_key(key, origin, holds_floats[feature])
                if turn:
                    above_low = min(max(value, low), high) - low
                    fraction = above_low / (high - low) if low < high else 0.0
                    place = int(fraction * ((1 << (31 - bits)) - 1))
                    stretched[binning.first_edge + code - 1] = place << bits | code
                elif abs(value) < LARGEST:
                    low, high = min(low, value), max(high, value)


@kernel
def stretch_codes(panel: Panel, bins: Bins, feature: int, codes: UInt32s) -> None:
    if len(panel.stretched) and not bins.features[feature].is_category:
        table = panel.stretched[bins.features[feature].first_edge :]
        for position in range(len(codes)):
            codes[position] = table[max(codes[position] - 1, 0)] * (codes[position] != 0)


@kernel
def _copy_block(job: _PanelCopy, block: int, thread: int) -> None:
    codes, panel, n_features = job.codes, job.panel, len(job.codes.columns)
    start = block * BLOCK
    block_codes = stack(np.uint32, BLOCK)[: min(BLOCK, codes.n_rows - start)]
    for feature in range(n_features):
        store, first = codes.columns[feature].store, codes.columns[feature].start + start
        for row in range(len(block_codes)):
            at = first + row
            block_codes[row] = (
                codes.bytes[at]
                if store == BYTES
                else codes.words[at]
                if store == WORDS
                else codes.quads[at]
            )
        stretch_codes(panel, job.bins, feature, block_codes)
        for row in range(len(block_codes)):
            if len(panel.wide):
                panel.wide[(start + row) * n_features + feature] = block_codes[row]
            else:
                panel.narrow[(start + row) * n_features + feature] = block_codes[row]

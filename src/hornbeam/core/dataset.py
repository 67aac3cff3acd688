"""Training rows as small integers.

A feature's *code* is 0 for a missing value, and otherwise one more than the number of its edges
below the value's key. So `code <= cut` exactly when `key <= edges[cut - 1]`. A category has no
edges: its code is one more than its key.

Edges lie midway between bins. For trees that cut midway between the values in a node, they are
instead each bin's highest key, the last bin's too, and each bin's lowest is kept from `first_low`.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.jit import Array, Bytes, Int64s, Struct, UInt16s, UInt32s, inline, record

BINNING = record(
    first_edge=np.int64,
    first_low=np.int64,
    has_missing=np.uint8,
    n_codes=np.int64,
    n_values=np.int64,  # How many distinct values the bins were chosen from.
    is_category=np.uint8,
    commonest_code=np.int64,
    commonest_fraction=np.float64,
)
Binning: TypeAlias = Annotated[Any, BINNING]


class Bins(Struct):
    features: Annotated[Array, BINNING]
    edges: Int64s


BYTES, WORDS, QUADS, SPARSE = range(4)
COLUMN = record(store=np.int64, start=np.int64, stop=np.int64, absent_code=np.int64, step=np.int64)
"""`step` is from one row's code to the next: 1, unless a booster keeps its bytes only by row."""
WIDE_ABOVE = 1024
"""With more features than this, a node of a sparse table visits only those that its rows store."""
PANEL_LANES, PANEL_ALIGNMENT = 32, 64
"""A *panel* has the one-byte codes of up to so many features, row after row."""


class Codes(Struct):
    """Each feature's codes, in one of four stores."""

    n_rows: int
    columns: Annotated[Array, COLUMN]
    bytes: Bytes
    words: UInt16s
    quads: UInt32s
    sparse_rows: UInt32s
    sparse_codes: UInt32s


def in_tile_order(bins: Bins) -> Array:
    """The non-constant features, sorted by kind and size, as a tile is as long as its longest."""
    order = np.lexsort((-bins.features["n_codes"], bins.features["is_category"] != 0))
    return np.asarray(order[bins.features["commonest_fraction"][order] < 1])


def panel_row_size(n_lanes: int) -> int:
    """No row straddles two cache lines."""
    return 1 << (n_lanes - 1).bit_length()


@inline
def highest_key(bins: Bins, feature: int, code: int) -> int:
    return bins.edges[bins.features[feature].first_edge + code - 1]


@inline
def lowest_key(bins: Bins, feature: int, code: int) -> int:
    return bins.edges[bins.features[feature].first_low + code - 1]

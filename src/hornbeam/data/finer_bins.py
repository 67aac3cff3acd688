"""Split the few wide bins within which the target changes.

A small table is fitted faster, and no less well, on a few dozen bins a feature. But a tail or a
rare value can lie inside one of them. Where the target clearly changes within a wide bin, that bin
is cut as finely as a large table's would be.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.column_kind import ColumnKind
from hornbeam.core.dataset import Bins
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.data.edges import learn_bins
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.kinds.integers import Integers
from hornbeam.data.signal import Signal
from hornbeam.jit import Array

FINE_BINS = 255
_MIN_ROWS_PER_BIN, _MAX_FEATURES, _MAX_OUTPUTS, _MAX_SPLIT = 8, 512, 8, 12
_CLEAR_EXCESS = 25.0
"""Of a chi-square over its degrees of freedom: about five standard errors for one narrow bin."""


def with_finer_bins(
    bins: Bins,
    features: Features,
    schema: Schema,
    rows: Array,
    weights: Array | None,
    signal: Signal,
    max_bins: int,
) -> Bins:
    """`bins` have up to `max_bins` a feature. `weights` has one for each of `rows`."""
    found = bins.features
    is_cut = (found["is_category"] == 0) & (found["commonest_fraction"] < 1)
    wide = np.flatnonzero(is_cut & (found["n_values"] > max_bins))
    wide = np.sort(wide[np.argsort(-found["n_values"][wide], kind="stable")[:_MAX_FEATURES]])
    if not len(wide) or workers.count(rows) < _MIN_ROWS_PER_BIN * max_bins:
        return bins
    chosen = features.select(wide)
    kinds: dict[int, ColumnKind] = {
        at: Integers() for at in np.flatnonzero(schema.holds_floats[wide] == 0).tolist()
    }
    fine = learn_bins(chosen, Schema(len(wide), None, kinds), rows, weights, FINE_BINS, 1)
    keys = workers.joined(read_rows(chosen, rows), 1)
    coarse = [_edges_of(bins, feature) for feature in wide.tolist()]
    both = [np.union1d(edges, _edges_of(fine, at)) for at, edges in enumerate(coarse)]
    narrow_codes = [_codes(*pair) for pair in zip(both, keys, strict=True)]
    parents = [
        np.append(0, np.append(np.searchsorted(edges, finer), len(edges)) + 1)
        for edges, finer in zip(coarse, both, strict=True)
    ]
    residuals = signal.of_all_workers(rows).residuals[:_MAX_OUTPUTS].astype(np.float64)
    # Remove what the wide bins explain, or it would mask the smaller changes within them.
    for parent, codes in zip(parents, narrow_codes, strict=True):
        residuals = _centred(residuals, parent[codes])
    found, edges = found.copy(), [bins.edges]
    for at, feature in enumerate(wide.tolist()):
        excess = _excess_within(residuals, narrow_codes[at], parents[at])
        if isinstance(
            schema.kinds.get(feature), Instants
        ):  # A forecast starts from a date's last bin.
            excess[-1] = np.inf
        split = np.argsort(-excess, kind="stable")[:_MAX_SPLIT]
        if not len(split := split[excess[split] > _CLEAR_EXCESS]):
            continue
        finer = np.union1d(coarse[at], both[at][np.isin(parents[at][1:-1], split)])
        values, counts = np.unique(keys[at], return_counts=True)
        found["first_edge"][feature], found["n_codes"][feature] = (
            sum(map(len, edges)),
            len(finer) + 2,
        )
        found["commonest_code"][feature] = _codes(finer, values[counts.argmax()])
        edges.append(finer)
    return Bins(found, np.concatenate(edges))


def _edges_of(bins: Bins, feature: int) -> Array:
    first, n_codes = bins.features[["first_edge", "n_codes"]][feature].tolist()
    return np.asarray(bins.edges[first : first + n_codes - 2])


def _codes(edges: Array, keys: Array) -> Array:
    return np.asarray(np.searchsorted(edges, keys) + (keys != MISSING))


def _centred(residuals: Array, codes: Array) -> Array:
    counts = np.maximum(np.bincount(codes), 1)
    return np.array([values - (np.bincount(codes, values) / counts)[codes] for values in residuals])


def _excess_within(residuals: Array, codes: Array, parents: Array) -> Array:
    """For each wide bin, by how much its narrow bins' means differ more than by chance."""
    counts, excess = np.bincount(codes, minlength=len(parents)), np.zeros(parents[-1] + 1)
    n_rows, n_narrow = np.bincount(parents, counts), np.bincount(parents, counts > 0)
    for values in _centred(residuals, parents[codes]):
        totals = np.bincount(codes, values, len(parents))
        between = np.bincount(parents, totals * totals / np.maximum(counts, 1))
        within = np.bincount(parents[codes], values * values, len(excess)) - between
        # Noise may be larger in this bin than elsewhere, as it is around a rare class's rows.
        noise = np.maximum(within / np.maximum(n_rows - n_narrow, 1), values.var() or 1)
        excess = np.maximum(excess, between / noise - n_narrow)
    return excess

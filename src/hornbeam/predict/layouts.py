"""Derive the fast layouts from a model's arrays."""

from __future__ import annotations

import numpy as np

from hornbeam.backends.cpu.crowns import ALWAYS_LEFT, CROWN, MOST_DEPTH, TEST, Crowns, trace_crowns
from hornbeam.backends.cpu.forks import BLOCK, FORK, Forks, write_forks
from hornbeam.backends.cpu.walk import Trees
from hornbeam.core.dataset import BINNING, Bins
from hornbeam.core.keys import floats_of_keys
from hornbeam.jit import Array

_BAND = 254


def make_forks(trees: Trees) -> Forks:
    n_trees = len(trees.outputs)
    forks = np.empty((len(trees.nodes) - n_trees) // 2, FORK)
    compact = Forks(trees, forks, np.empty(n_trees, np.int32), len(trees.sets) > 0)
    write_forks(compact, np.empty(np.diff(trees.roots).max(initial=0), np.int32))
    return compact


def make_crowns(compact: Forks) -> Crowns:
    crowns = np.zeros(len(compact.starts), CROWN)
    tested, exits = np.empty((2, len(crowns) << MOST_DEPTH), np.int32)
    trace_crowns(compact, crowns, tested, exits)
    size = int((1 << crowns["depth"]).sum())
    tested, exits = tested[:size], exits[:size]

    real = np.flatnonzero(tested >= 0)
    forks = compact.forks[tested[real]]
    thresholds = forks["threshold"] + forks["shift"]
    order = np.lexsort((thresholds, forks["place"]))
    real = real[order]
    places = forks["place"][order]
    thresholds = thresholds[order]
    shifts = forks["shift"][order]
    is_new = np.ones(len(real), bool)
    is_new[1:] = (places[1:] != places[:-1]) | (thresholds[1:] != thresholds[:-1])
    edges, edge_places, edge_of_test = thresholds[is_new], places[is_new], np.cumsum(is_new) - 1
    within = (np.arange(len(edges)) - np.searchsorted(edge_places, edge_places)) % _BAND
    band_starts, band_of_edge = np.flatnonzero(within == 0), np.cumsum(within == 0) - 1

    bands = np.zeros(len(band_starts), BINNING)
    bands["first_edge"], bands["n_codes"] = band_starts, np.diff(band_starts, append=len(edges)) + 2
    tests = np.zeros(size, TEST)
    tests["cut"] = ALWAYS_LEFT
    tests["column"][real] = (2 * band_of_edge[edge_of_test] + shifts) * BLOCK
    tests["cut"][real] = within[edge_of_test] + 1 - shifts
    singles = np.full((len(bands), 256), np.inf, np.float32)
    singles[band_of_edge, within] = _round_down(floats_of_keys(edges))
    return Crowns(
        compact=compact,
        bands=Bins(bands, edges),
        band_places=edge_places[band_starts].astype(np.int64),
        single_edges=np.hstack([singles, singles[:, 15::16]]),
        suits_singles=not np.isnan(singles).any(),
        needs_keys=bool((exits >= 0).any()),
        crowns=crowns[np.argsort(crowns["output"], kind="stable")],
        tests=tests,
        exits=exits,
        exit_values=compact.trees.values.take(~exits, mode="clip"),
    )


def _round_down(values: Array) -> Array:
    """A float32 is at most a value exactly when it is at most this."""
    with np.errstate(over="ignore", invalid="ignore"):
        singles = values.astype(np.float32)
        return np.where(singles > values, np.nextafter(singles, np.float32(-np.inf)), singles)

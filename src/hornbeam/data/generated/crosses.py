"""Propose target statistics of few-valued numbers, and of combinations of columns."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hornbeam.core.keys import floats_or_nan
from hornbeam.data.generated.screening import Evidence, best_candidates
from hornbeam.data.kinds.lookup import MAX_CELL, MAX_EDGES, Grid
from hornbeam.jit import Array

_MOST_IN_PAIRS, _MOST_IN_TRIPLES = 10, 6
_MOST_CROSSES, _N_ROUNDED = 6, 48
_FEWEST_CELLS = 16
"""Trees tell fewer apart by themselves."""


class _Axis(NamedTuple):
    feature: int
    edges: tuple[float, ...]
    codes: Array
    """Each sampled row's, numbered without gaps."""
    n_codes: int


def propose_crosses(evidence: Evidence, known: Collection[Grid]) -> list[Grid]:
    """None of them is `known`."""
    schema, grids, cells = evidence.schema, [], []
    is_usable = (schema.category_counts > 0) | (schema.holds_floats != 0)
    features = [at for at in evidence.keys if is_usable[at]][:_MOST_IN_PAIRS]
    axes = [axis for at in features if (axis := _axis(evidence, at)).n_codes > 1]
    known_columns = {frozenset(grid.columns) for grid in known}
    for some in (
        *combinations(axes, 1),
        *combinations(axes, 2),
        *combinations(axes[:_MOST_IN_TRIPLES], 3),
    ):
        edges = tuple(axis.edges for axis in some)
        grid = Grid(tuple(axis.feature for axis in some), edges if any(edges) else ())
        is_new = frozenset(grid.columns) not in known_columns
        if is_new and math.prod(grid.code_counts(schema)) < MAX_CELL:
            numbers, count = _cells(some)
            if count >= _FEWEST_CELLS:
                grids.append(grid)
                cells.append(numbers)
    best = best_candidates(cells, evidence.residuals, _MOST_CROSSES, lambda first, second: False)
    return [grids[at] for at in best]


def _axis(evidence: Evidence, feature: int) -> _Axis:
    """A number with few values has a code for each. Any other is rounded to quantiles."""
    keys, edges = evidence.keys[feature], np.empty(0)
    if evidence.schema.holds_floats[feature]:
        values = floats_or_nan(keys)
        edges = np.unique(known := np.sort(values[np.isfinite(values)]))[:-1]
        if len(edges) > MAX_EDGES:
            edges = np.unique(known[np.arange(1, _N_ROUNDED) * len(known) // _N_ROUNDED])
        if not len(edges):
            return _Axis(feature, (), keys, 1)
        keys = Grid((feature,), (tuple(edges.tolist()),)).cells_of(evidence.schema, [keys])
    distinct, codes = np.unique(keys, return_inverse=True)
    return _Axis(feature, tuple(edges.tolist()), codes, len(distinct))


def _cells(axes: tuple[_Axis, ...]) -> tuple[Array, int]:
    """Each row's cell, as a number below that of the rows, and a bound on those numbers."""
    cells, count = axes[0].codes, axes[0].n_codes
    for axis in axes[1:]:
        cells, count = cells * axis.n_codes + axis.codes, count * axis.n_codes
    if count > len(cells):
        distinct, cells = np.unique(cells, return_inverse=True)
        count = len(distinct)
    return cells.astype(np.int32), count

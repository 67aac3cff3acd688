"""Quantile regression forests (Meinshausen 2006), which pool the targets in a row's leaves."""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import Model
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.learners.objectives.quantiles import group_quantiles

_LEAVES_PER_CHUNK = 2**16


def forest_quantiles(model: Model, leaves: Array, quantiles: Array) -> Array:
    """Rows × quantiles. `leaves` is rows × trees."""
    sizes = model.nodes["n_samples"]
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    result = np.empty((len(leaves), len(quantiles)))
    step = max(_LEAVES_PER_CHUNK // model.n_trees, 1)
    for first in range(0, len(leaves), step):
        chunk = leaves[first : first + step]
        places = (chunk + model.roots[:-1]).ravel()
        counts = np.maximum(sizes[places], 1).astype(np.int64)
        owners = np.repeat(np.arange(len(places)), counts)
        # A leaf of equal targets keeps no samples: its value stands for them.
        values = model.values[model.value_rows(chunk).ravel()][owners]
        weights = np.ones(len(owners))
        is_kept = sizes[places][owners] > 0
        within = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        samples = model.samples[(starts[places][owners] + within)[is_kept]]
        values[is_kept] = samples["value"]
        weights[is_kept] = samples["weight"] / model.nodes["cover"][places][owners[is_kept]]
        rows = owners // model.n_trees
        for column, quantile in enumerate(quantiles):
            found = group_quantiles(ALONE, values, weights, rows, len(chunk), quantile)
            result[first : first + step, column] = found
    return result

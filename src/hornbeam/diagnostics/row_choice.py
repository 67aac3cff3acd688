"""Which rows to look at. Commands that fit nothing use these, so they import no estimator."""

from __future__ import annotations

import numpy as np

from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.jit import Array


def sample_rows(n_rows: int, most: int) -> Array:
    """In order. A smaller sample lies inside a larger one."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def gaps(column: Column) -> Array:
    if isinstance(column, Labels):
        return np.asarray(column.codes < 0)
    values = plain_values(column)
    return np.asarray(values != values)

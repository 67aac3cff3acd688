"""Evenly spaced samples of rows, which are the same however workers share the rows."""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.jit import Array


def spaced_rows(rows: Array, most: int) -> Array:
    """This worker's part of a sample of all workers' `rows`."""
    n_all = workers.count(rows)
    count = min(most, n_all)
    places = np.arange(count) * n_all // max(count, 1) - workers.first(rows)
    return rows[places[(places >= 0) & (places < len(rows))]]

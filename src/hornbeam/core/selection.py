"""Order statistics of keys that are shared among workers, found a byte at a time."""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.keys import MISSING
from hornbeam.jit import Array


def first_to_reach(
    keys: Array, weights: Array | None, groups: Array, wanted: Array
) -> tuple[Array, Array]:
    """Each group's lowest key with the `wanted` weight at or below it, and that weight.

    Weights are whole numbers whose sum float64 holds.
    """
    n_groups = len(wanted)
    found, below, each = np.zeros(n_groups, np.int64), np.zeros(n_groups), np.arange(n_groups)
    for shift in range(56, -1, -8):
        sign_bit = 128 * (shift == 56)
        digits = (keys >> shift).astype(np.uint8) ^ np.uint8(sign_bit)
        cells = groups.astype(np.int64) * 256 + digits
        counts = workers.total(np.bincount(cells, weights, n_groups * 256)).reshape(-1, 256)
        reached = below[:, None] + counts.cumsum(axis=1)
        chosen = np.argmax(reached >= wanted[:, None], axis=1)
        below = reached[each, chosen] - counts[each, chosen]
        found |= chosen << shift
        kept = np.flatnonzero(digits == chosen.astype(np.uint8)[groups])
        keys, groups, weights = keys[kept], groups[kept], None if weights is None else weights[kept]
    return found ^ MISSING, reached[each, chosen]

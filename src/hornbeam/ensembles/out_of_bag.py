"""Judge each row by the members that never drew it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from hornbeam.jit import Array


def staged_out_of_bag(members: Iterable[tuple[Array, Array]]) -> Iterator[Array]:
    """After each member, every row's mean out-of-bag output; NaN while it has none.

    A member is its outputs, rows × width, and whether each row was out of its bag.
    """
    totals = counts = np.zeros(())
    for outputs, is_out in members:
        totals, counts = totals + outputs * is_out[:, None], counts + is_out
        with np.errstate(invalid="ignore"):
            yield totals / counts[:, None]

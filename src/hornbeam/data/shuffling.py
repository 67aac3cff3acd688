"""Move rows between workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain, pairwise

import numpy as np

from hornbeam.core import workers
from hornbeam.core.dataset import Bins, Codes
from hornbeam.data.encoding import each_column, empty_codes
from hornbeam.data.pieces import join_columns
from hornbeam.data.subset import table_of
from hornbeam.data.table import Table
from hornbeam.jit import Array

_CODES_PER_MESSAGE = 2**22
_SAMPLES_PER_WORKER = 16


class SortedShuffle:
    """Gives the workers, in order, about equal ranges of all their rows in a stable sort."""

    def __init__(self, keys: Array) -> None:
        self._order = np.argsort(keys, kind="stable")
        keys = keys[self._order]
        self._cuts = [0, *_cuts(keys), len(keys)]
        received = workers.exchange([keys[start:stop] for start, stop in pairwise(self._cuts)])
        self._merged = np.argsort(np.concatenate(received), kind="stable")
        self.n_rows = len(self._merged)

    def __call__(self, values: Array) -> Array:
        """Rows lie along the last axis."""
        parcels = [values.take(self._order[start:stop], -1) for start, stop in pairwise(self._cuts)]
        return np.concatenate(workers.exchange(parcels), -1).take(self._merged, -1)


def _cuts(keys: Array) -> list[int]:
    """Where this worker's sorted keys pass from each range to the next, judged by a sample."""
    my_rank, size = workers.rank(), workers.size()
    step = max(workers.count(keys) // (_SAMPLES_PER_WORKER * size * size), 1)
    places = np.arange(0, len(keys), step)
    sample, ranks, places = map(
        workers.joined, (keys[places], np.full_like(places, my_rank), places)
    )
    firsts = np.argsort(sample, kind="stable")[np.arange(1, size) * len(sample) // size]
    # Equal keys keep the order of their workers.
    return [
        int(
            place
            if rank == my_rank
            else np.searchsorted(keys, key, "right" if my_rank < rank else "left")
        )
        for key, rank, place in zip(sample[firsts], ranks[firsts], places[firsts], strict=True)
    ]


def joined_tables(table: Table) -> Table:
    """All workers' rows, on each."""
    if workers.size() == 1:
        return table
    parts = workers.gather([table.column(at) for at in range(table.n_columns)])
    subjects = (f"Column {name!r}" for name in table.names or range(table.n_columns))
    return table_of(list(map(join_columns, zip(*parts, strict=True), subjects)), table.names)


def codes_of(bins: Bins, n_rows: int, columns: Iterable[Array]) -> Codes:
    codes = empty_codes(bins, n_rows)
    for column, given in zip(each_column(codes), columns, strict=True):
        column[:] = given
    return codes


def moved_codes(codes: Codes, bins: Bins, move: Callable[[Array], Array], n_rows: int) -> Codes:
    """`move` turns features × this worker's rows into features × `n_rows`, a few at a time."""
    columns = each_column(codes)
    step = max(_CODES_PER_MESSAGE // int(workers.highest(max(n_rows, codes.n_rows))), 1)
    blocks = (np.stack(columns[start : start + step]) for start in range(0, len(columns), step))
    return codes_of(bins, n_rows, chain.from_iterable(map(move, blocks)))

"""Join the columns that runs of rows were split into."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hornbeam.core.threads import map_in_threads
from hornbeam.data.files.ahead import threads_for
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.distinct import merge_lists
from hornbeam.data.files.plain_rows import PlainSplitter, Split
from hornbeam.jit import Array

_SLACK, _GROWTH = 1.05, 2


def join_splits(
    splitter: PlainSplitter, splits: Iterable[Split], n_bytes: int
) -> tuple[dict[int, Array], dict[int, Cells]]:
    """The bits of each cast that suits every cell, and the cells of each text.

    Each split is copied as it comes, so that the next can have its memory: fresh memory costs more
    than a copy does. `n_bytes` is about the size of all their text, or 0.
    """
    values = np.empty((len(splitter.casts), 0), np.int64)
    codes = np.empty((len(splitter.texts), 0), np.int32)
    bounds, lists, odd, n_taken = [0], [], set[int](), 0
    for split in splits:
        start, stop = bounds[-1], bounds[-1] + split.values.shape[1]
        n_taken += split.n_bytes
        if stop > values.shape[1]:
            room = int(stop * max(_SLACK * n_bytes / n_taken, _GROWTH if start else 1))
            values, codes = _widened(values[:, :start], room), _widened(codes[:, :start], room)
        values[:, start:stop], codes[:, start:stop] = split.values, split.codes
        bounds.append(stop)
        lists.append(split.lists)
        odd |= split.odd
    values, codes = values[:, : bounds[-1]], codes[:, : bounds[-1]]
    cast = {at: own for at, own in zip(splitter.casts, values, strict=True) if at not in odd}

    def merged(number: int) -> Cells:
        return _merged(codes[number], bounds, [own[number] for own in lists])

    cells = map_in_threads(merged, range(len(codes)), threads_for(bounds[-1]))
    return cast, dict(zip(splitter.texts, cells, strict=True))


def _widened(rows: Array, room: int) -> Array:
    wider = np.empty((len(rows), room), rows.dtype)
    wider[:, : rows.shape[1]] = rows
    return wider


def _merged(codes: Array, bounds: list[int], lists: list[bytes]) -> Cells:
    numbers, texts = merge_lists(lists)
    for own, (start, stop) in zip(numbers, pairwise(bounds), strict=True):
        codes[start:stop] = own.take(codes[start:stop])
    return Cells(codes, texts)

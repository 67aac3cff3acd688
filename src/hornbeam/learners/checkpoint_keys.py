"""Keys for the jobs in a checkpoint, which are the same however workers divide the rows."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import MODEL_NODE
from hornbeam.core.random import derive
from hornbeam.formats.checkpoint import KEY_SIZE
from hornbeam.jit import Array, Int64s, kernel


@kernel
def _mix(words: Int64s, first: int) -> int:
    total = 0
    for place in range(len(words)):
        total += derive(words[place], first + place)
    return total


def digests(columns: Sequence[Array], first_row: int) -> list[int]:
    """A hash of each array, which has a value for each row. `first_row` is a multiple of eight."""
    totals = np.zeros(len(columns), np.int64)
    for at, column in enumerate(columns):
        content, first = np.ascontiguousarray(column).view(np.uint8), first_row * column.itemsize
        n_whole = len(content) // 8 * 8
        rest = np.append(content[n_whole:], np.zeros(-len(content) % 8, np.uint8))
        for part, start in (content[:n_whole], first), (rest, first + n_whole):
            totals[at : at + 1] += _mix(part.view(np.int64), start // 8)
    return list(workers.total(totals).tolist())


def job_key(config: Any, *facts: Any) -> bytes:
    """`facts` must include digests of the data. Of the configuration, only its repr counts."""
    summary = joblib.hash((MODEL_NODE.descr, repr(config), facts), "sha1")
    return hashlib.blake2b(summary.encode(), digest_size=KEY_SIZE).digest()

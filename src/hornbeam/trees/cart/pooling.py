"""Describe a node whose rows lie on several workers, each with the next stretch of the sorted rows.

A sum of floats depends on the order of its terms. So each worker continues the sum of the one
before, and the last has the bits that one machine would. Where `is_shared` is a constant False,
nothing is left of these functions.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.sequential import hand_on, take_over
from hornbeam.jit import Array, Int64s, Struct, Task, call, inline, kernel, stack
from hornbeam.jit.simd import reinterpret


class Pool(Struct):
    is_shared: bool
    add: Task
    highest: Task
    first: Task
    take_over: Task
    hand_on: Task
    room: Int64s


def _first(words: Array) -> Array:
    return workers.combine(words, lambda left, right: left if left[1] else right)


UNSHARED = Pool(False, None, None, None, None, None, np.empty(0, np.int64))
_ADD, _HIGHEST, _FIRST = map(workers.as_task, (workers.total, workers.highest, _first))
_TAKE_OVER, _HAND_ON = map(workers.as_task, (take_over, hand_on))


def shared_pool(n_classes: int) -> Pool:
    """Only for the thread that entered `workers.among`."""
    return Pool(
        True, _ADD, _HIGHEST, _FIRST, _TAKE_OVER, _HAND_ON, np.empty(2 * n_classes, np.int64)
    )


@kernel
def _meet(task: Task, word: int, is_known: bool) -> int:
    words = stack(np.int64, 2)
    words[0], words[1] = word, is_known
    call(task, (words,))
    return words[0]


@inline
def _meet_float(is_shared: bool, task: Task, value: float, is_known: bool) -> float:
    if is_shared:
        return reinterpret(_meet(task, reinterpret(value, np.int64), is_known), np.float64)
    return value


@inline
def pooled(pool: Pool, is_shared: bool, count: int) -> int:
    return _meet(pool.add, count, True) if is_shared else count


@inline
def highest_size(pool: Pool, is_shared: bool, size: float) -> float:
    """Floats from 0 up sort as their bits do."""
    return _meet_float(is_shared, pool.highest, size, True)


@inline
def first_known(pool: Pool, is_shared: bool, value: float, is_known: bool) -> float:
    return _meet_float(is_shared, pool.first, value, is_known)


@inline
def sum_so_far(pool: Pool, is_shared: bool, start: float) -> float:
    return _meet_float(is_shared, pool.take_over, start, True)


@inline
def whole_sum(pool: Pool, is_shared: bool, so_far: float) -> float:
    """Once after each `sum_so_far`, with no other meeting between them."""
    return _meet_float(is_shared, pool.hand_on, so_far, True)

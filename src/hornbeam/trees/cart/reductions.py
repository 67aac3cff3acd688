"""Reduce a node's sums over several workers, which hold consecutive ranges of the sorted rows.

A sum of floats depends on the order of its terms. So each worker continues the sum of the one
before, and the last has the bits that one machine would. Where `is_shared` is a constant False,
these functions compile to nothing.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.sequential import hand_on, take_over
from hornbeam.jit import Array, Int64s, Struct, Task, call, inline, kernel, stack
from hornbeam.jit.simd import reinterpret


class Reducer(Struct):
    is_shared: bool
    add: Task
    highest: Task
    first: Task
    take_over: Task
    hand_on: Task
    buffer: Int64s


def _first(words: Array) -> Array:
    return workers.combine(words, lambda left, right: left if left[1] else right)


NO_REDUCER = Reducer(False, None, None, None, None, None, np.empty(0, np.int64))
_ADD, _HIGHEST, _FIRST = map(workers.as_task, (workers.total, workers.highest, _first))
_TAKE_OVER, _HAND_ON = map(workers.as_task, (take_over, hand_on))


def worker_reducer(n_classes: int) -> Reducer:
    """Only for the thread that entered `workers.among`."""
    buffer = np.empty(2 * n_classes, np.int64)
    return Reducer(True, _ADD, _HIGHEST, _FIRST, _TAKE_OVER, _HAND_ON, buffer)


@kernel
def _reduce(task: Task, word: int, is_known: bool) -> int:
    words = stack(np.int64, 2)
    words[0], words[1] = word, is_known
    call(task, (words,))
    return words[0]


@inline
def _reduce_float(is_shared: bool, task: Task, value: float, is_known: bool) -> float:
    if is_shared:
        return reinterpret(_reduce(task, reinterpret(value, np.int64), is_known), np.float64)
    return value


@inline
def total_across(reducer: Reducer, is_shared: bool, count: int) -> int:
    return _reduce(reducer.add, count, True) if is_shared else count


@inline
def max_across(reducer: Reducer, is_shared: bool, size: float) -> float:
    """The maximum over the workers. Floats from 0 up sort as their bits do."""
    return _reduce_float(is_shared, reducer.highest, size, True)


@inline
def first_known(reducer: Reducer, is_shared: bool, value: float, is_known: bool) -> float:
    return _reduce_float(is_shared, reducer.first, value, is_known)


@inline
def sum_so_far(reducer: Reducer, is_shared: bool, start: float) -> float:
    return _reduce_float(is_shared, reducer.take_over, start, True)


@inline
def whole_sum(reducer: Reducer, is_shared: bool, so_far: float) -> float:
    """Call this once after each `sum_so_far`, with no other reduction between them."""
    return _reduce_float(is_shared, reducer.hand_on, so_far, True)

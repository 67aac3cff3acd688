"""The nodes that wait to be split: a binary heap, highest priority first, then the oldest.

Used only through `push_last` and `pop_last`, it is a stack.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.jit import Array, Int64s, Struct, inline, kernel, record

_ITEM = record(priority=np.float64, node=np.int64)


class Queue(Struct):
    size: Int64s
    items: Annotated[Array, _ITEM]


def new_queue(capacity: int) -> Queue:
    return Queue(np.zeros(1, np.int64), np.empty(capacity, _ITEM))


@inline
def _comes_before(item: Any, priority: float, node: int) -> Any:
    return (item.priority > priority) | ((item.priority == priority) & (item.node < node))


@kernel
def push(queue: Queue, node: int, priority: float) -> None:
    items, hole = queue.items, queue.size[0]
    queue.size[0] += 1
    while hole > 0 and not _comes_before(items[(hole - 1) >> 1], priority, node):
        items[hole] = items[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    items[hole].priority, items[hole].node = priority, node


@kernel
def pop(queue: Queue) -> int:
    queue.size[0] -= 1
    items, size, hole = queue.items, queue.size[0], 0
    top, last = items[0].node, items[size]
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += _comes_before(items[child + 1], items[child].priority, items[child].node)
        if not _comes_before(items[child], last.priority, last.node):
            break
        items[hole] = items[child]
        hole = child
    items[hole] = last
    return top


@inline
def push_last(queue: Queue, node: int) -> None:
    queue.items[queue.size[0]].node = node
    queue.size[0] += 1


@inline
def pop_last(queue: Queue) -> int:
    queue.size[0] -= 1
    return queue.items[queue.size[0]].node

"""A team of threads that kernels share tasks with, at about the cost of a cache miss.

The calling thread leads. Each member has a range of the tasks, so that it tends to meet the data
it met before, and takes from the others' ranges when its own is empty. The leader waits only for
tasks that were claimed, so a member that is asleep or without a core delays nobody. Threads live
for one `with` block; none is left to break a later fork.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding
from numba.core import types

from hornbeam.jit.compiler import Context, Task, call, inline, kernel
from hornbeam.jit.primitives import I8, I32, I64, call_external, primitive
from hornbeam.jit.spans import Int64s, item_pointer
from hornbeam.jit.structs import ADDRESS, Struct

# Words that different threads write lie two cache lines apart.
_APART = 16
_TASK, _CONTEXT, _N_TASKS, _CLOSED, _FINISHED, _UNCLAIMED = 0, 1, 2, 3, _APART, 2 * _APART
_SPINS_BEFORE_YIELDING = 20_000
_SPINS_BEFORE_SLEEPING = _SPINS_BEFORE_YIELDING + 5_000
_NAP_SECONDS = 0.001

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
binding.add_symbol("hornbeam_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)


class Team(Struct):
    size: int
    board: Int64s


def _new_team(size: int) -> Team:
    return Team(size, np.zeros(_UNCLAIMED + size * _APART, np.int64))


ALONE = _new_team(1)


@contextmanager
def team_of(size: int) -> Iterator[Team]:
    if size == 1:
        yield ALONE
        return
    team, closed = _new_team(size), threading.Event()
    _serve(team, 0, 0)  # Load the kernel here, where an error can be seen.

    def serve(member: int) -> None:
        patience = _SPINS_BEFORE_SLEEPING
        while True:
            _serve(team, member, patience)
            if closed.wait(_NAP_SECONDS):
                return
            patience = _SPINS_BEFORE_YIELDING

    threads: list[threading.Thread] = []
    try:
        for member in range(1, size):
            thread = threading.Thread(target=serve, args=(member,), name="hornbeam", daemon=True)
            thread.start()
            threads.append(thread)
        yield team
    finally:
        closed.set()
        team.board[_CLOSED] = 1
        for thread in threads:
            thread.join()


@primitive
def _read(typing: Any, span: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(item_pointer(context, builder, span, *args), "acquire", 8)

    return types.int64(span, types.int64), emit


@primitive
def _publish(typing: Any, span: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], item_pointer(context, builder, span, *args[:2]), "release", 8)

    return types.none(span, types.int64, types.int64), emit


@primitive
def _fetch_add(typing: Any, span: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = item_pointer(context, builder, span, *args[:2])
        return builder.atomic_rmw("add", word, args[2], "acq_rel")

    return types.int64(span, types.int64, types.int64), emit


@primitive
def _yield_core(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_external(builder, "hornbeam_give_way", I32, [])

    return types.none(), emit


@primitive
def _to_word(typing: Any, address: Any) -> Any:
    return types.int64(ADDRESS), lambda context, builder, _, args: builder.ptrtoint(args[0], I64)


@primitive
def _to_address(typing: Any, word: Any) -> Any:
    pointer = I8.as_pointer()
    return ADDRESS(word), lambda context, builder, _, args: builder.inttoptr(args[0], pointer)


@inline
def _range_end(n_tasks: int, member: int, size: int) -> int:
    return ((member + 1) * n_tasks + size - 1) // size


@kernel
def _work(team: Team, member: int) -> None:
    board, n_done = team.board, 0
    for step in range(team.size):
        owner = (member + step) % team.size
        counter = _UNCLAIMED + owner * _APART
        while _read(board, counter) > 0:
            unclaimed = _fetch_add(board, counter, -1)
            if unclaimed > 0:
                # The job cannot change while a task of it is claimed, so it is read only now.
                number = _range_end(board[_N_TASKS], owner, team.size) - unclaimed
                call(_to_address(board[_TASK]), (_to_address(board[_CONTEXT]), number, member))
                n_done += 1
    if n_done:
        _fetch_add(board, _FINISHED, n_done)


@kernel
def _serve(team: Team, member: int, patience: int) -> None:
    idle = 0
    while idle < patience and not _read(team.board, _CLOSED):
        idle += 1
        if _read(team.board, _UNCLAIMED + member * _APART) > 0:
            _work(team, member)
            idle, patience = 0, _SPINS_BEFORE_SLEEPING
        elif idle > _SPINS_BEFORE_YIELDING:
            _yield_core()


@kernel
def run_tasks(team: Team, task: Task, context: Context, n_tasks: int) -> None:
    """Call `task(context, number, member)` for each number below `n_tasks`, and wait."""
    if team.size == 1 or n_tasks == 1:
        for number in range(n_tasks):
            call(task, (context, number, 0))
        return
    board = team.board
    board[_TASK], board[_CONTEXT], board[_N_TASKS] = _to_word(task), _to_word(context), n_tasks
    board[_FINISHED] = start = 0
    for member in range(team.size):
        stop = _range_end(n_tasks, member, team.size)
        _publish(board, _UNCLAIMED + member * _APART, stop - start)
        start = stop
    _work(team, 0)
    spins = 0
    while _read(board, _FINISHED) < n_tasks:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_core()

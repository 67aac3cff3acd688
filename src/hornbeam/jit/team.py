"""A team of threads that kernels share tasks with, at about the cost of a cache miss.

The calling thread leads. Each member has a range of the tasks, so that it tends to meet the data
it met before, and takes from the others' ranges when its own is empty. The leader waits only for
tasks that were claimed, so a member that is asleep or without a core delays nobody. Members never
run Python, which makes them cheap to start. They leave after one `with` block, and only a fork or
the program's end waits for that.
"""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hornbeam.jit.kernels import call, inline, kernel
from hornbeam.jit.primitives import I8, I64, kinds, primitive, types
from hornbeam.jit.spans import Int64s, item_pointer
from hornbeam.jit.structs import Context, Struct, Task
from hornbeam.jit.system import address_of, give_way, nap, start_thread

# Words that different threads write lie two cache lines apart.
_APART = 16
_TASK, _CONTEXT, _N_TASKS, _CLOSED, _PRESENT = range(5)
_FINISHED, _UNCLAIMED = _APART, 2 * _APART
_SPINS_BEFORE_YIELDING = 20_000
_SPINS_BEFORE_SLEEPING = _SPINS_BEFORE_YIELDING + 5_000


class Team(Struct):
    size: int
    board: Int64s


def _new_team(size: int) -> Team:
    return Team(size, np.zeros(_UNCLAIMED + size * _APART, np.int64))


ALONE = _new_team(1)
_staffed: set[Team] = set()
"""Keeps a team's memory until its last member has left."""


@contextmanager
def team_of(size: int) -> Iterator[Team]:
    if size == 1:
        yield ALONE
        return
    _staffed.difference_update([team for team in _closed_teams() if not team.board[_PRESENT]])
    team = _new_team(size)
    _staffed.add(team)
    try:
        _hire(team)
        yield team
    finally:
        team.board[_CLOSED] = 1


def _closed_teams() -> list[Team]:
    return [team for team in _staffed.copy() if team.board[_CLOSED]]


@atexit.register
def _see_members_out() -> None:
    for team in _closed_teams():
        while team.board[_PRESENT]:
            time.sleep(1e-4)


if sys.platform != "win32":
    os.register_at_fork(before=_see_members_out, after_in_child=_staffed.clear)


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
def _to_word(typing: Any, address: Any) -> Any:
    return types.int64(kinds.ADDRESS), lambda context, builder, _, args: builder.ptrtoint(
        args[0], I64
    )


@primitive
def _to_address(typing: Any, word: Any) -> Any:
    pointer = I8.as_pointer()
    return kinds.ADDRESS(word), lambda context, builder, _, args: builder.inttoptr(args[0], pointer)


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
def _serve(team: Team, member: int) -> None:
    idle, patience = 0, _SPINS_BEFORE_SLEEPING
    while not _read(team.board, _CLOSED):
        idle += 1
        if _read(team.board, _UNCLAIMED + member * _APART) > 0:
            _work(team, member)
            idle, patience = 0, _SPINS_BEFORE_SLEEPING
        elif idle > patience:
            nap()
            idle, patience = 0, _SPINS_BEFORE_YIELDING
        elif idle > _SPINS_BEFORE_YIELDING:
            give_way()


@kernel
def _hire(team: Team) -> None:
    """If the system refuses a thread, the others take its tasks."""
    for member in range(1, team.size):
        seat = team.board[_UNCLAIMED + member * _APART + 1 :]
        seat[0], seat[1], seat[2] = _to_word(_serve), _to_word(team), member
        seat[3] = address_of(team.board[_PRESENT:])
        _fetch_add(team.board, _PRESENT, 1)
        if not start_thread(seat):
            _fetch_add(team.board, _PRESENT, -1)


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
            give_way()

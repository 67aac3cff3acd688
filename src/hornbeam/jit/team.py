"""A thread pool for kernels, which hands out a task at about the cost of a cache miss.

A *team* is the calling thread and some native threads, which never run Python and so are cheap to
start. Each thread has a range of the tasks, so that it tends to see the same data again, and steals
from the other ranges when it has finished. The caller waits only for tasks that were claimed, so a
thread that is asleep or has no core delays nobody. The threads exit after one `with` block, and
only a fork or the end of the program waits for that.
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
from hornbeam.jit.system import address_of, sleep_briefly, start_thread, yield_core

# Words that different threads write lie two cache lines apart.
_PADDING = 16
_TASK, _CONTEXT, _N_TASKS, _CLOSED, _N_RUNNING = range(5)
_FINISHED, _UNCLAIMED = _PADDING, 2 * _PADDING
_SPINS_BEFORE_YIELDING = 20_000
_SPINS_BEFORE_SLEEPING = _SPINS_BEFORE_YIELDING + 5_000


class Team(Struct):
    size: int
    state: Int64s


def _new_team(size: int) -> Team:
    return Team(size, np.zeros(_UNCLAIMED + size * _PADDING, np.int64))


ALONE = _new_team(1)
_live_teams: set[Team] = set()
"""Keeps a team's memory until its last thread has exited."""


@contextmanager
def team_of(size: int) -> Iterator[Team]:
    if size == 1:
        yield ALONE
        return
    _live_teams.difference_update([team for team in _closed_teams() if not team.state[_N_RUNNING]])
    team = _new_team(size)
    _live_teams.add(team)
    try:
        _start_threads(team)
        yield team
    finally:
        team.state[_CLOSED] = 1


def _closed_teams() -> list[Team]:
    return [team for team in _live_teams.copy() if team.state[_CLOSED]]


@atexit.register
def _wait_for_closed_teams() -> None:
    for team in _closed_teams():
        while team.state[_N_RUNNING]:
            time.sleep(1e-4)


if sys.platform != "win32":
    os.register_at_fork(before=_wait_for_closed_teams, after_in_child=_live_teams.clear)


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
def _range_end(n_tasks: int, thread: int, size: int) -> int:
    return ((thread + 1) * n_tasks + size - 1) // size


@kernel
def _work(team: Team, thread: int) -> None:
    state, n_done = team.state, 0
    for step in range(team.size):
        owner = (thread + step) % team.size
        counter = _UNCLAIMED + owner * _PADDING
        while _read(state, counter) > 0:
            unclaimed = _fetch_add(state, counter, -1)
            if unclaimed > 0:
                # The job cannot change while a task of it is claimed, so it is read only now.
                number = _range_end(state[_N_TASKS], owner, team.size) - unclaimed
                call(_to_address(state[_TASK]), (_to_address(state[_CONTEXT]), number, thread))
                n_done += 1
    if n_done:
        _fetch_add(state, _FINISHED, n_done)


@kernel
def _serve(team: Team, thread: int) -> None:
    idle, max_spins = 0, _SPINS_BEFORE_SLEEPING
    while not _read(team.state, _CLOSED):
        idle += 1
        if _read(team.state, _UNCLAIMED + thread * _PADDING) > 0:
            _work(team, thread)
            idle, max_spins = 0, _SPINS_BEFORE_SLEEPING
        elif idle > max_spins:
            sleep_briefly()
            idle, max_spins = 0, _SPINS_BEFORE_YIELDING
        elif idle > _SPINS_BEFORE_YIELDING:
            yield_core()


@kernel
def _start_threads(team: Team) -> None:
    """If the system refuses a thread, the others take its tasks."""
    for thread in range(1, team.size):
        launch = team.state[_UNCLAIMED + thread * _PADDING + 1 :]
        launch[0], launch[1], launch[2] = _to_word(_serve), _to_word(team), thread
        launch[3] = address_of(team.state[_N_RUNNING:])
        _fetch_add(team.state, _N_RUNNING, 1)
        if not start_thread(launch):
            _fetch_add(team.state, _N_RUNNING, -1)


@kernel
def run_tasks(team: Team, task: Task, context: Context, n_tasks: int) -> None:
    """Call `task(context, number, thread)` for each number below `n_tasks`, and wait."""
    if team.size == 1 or n_tasks == 1:
        for number in range(n_tasks):
            call(task, (context, number, 0))
        return
    state = team.state
    state[_TASK], state[_CONTEXT], state[_N_TASKS] = _to_word(task), _to_word(context), n_tasks
    state[_FINISHED] = start = 0
    for thread in range(team.size):
        stop = _range_end(n_tasks, thread, team.size)
        _publish(state, _UNCLAIMED + thread * _PADDING, stop - start)
        start = stop
    _work(team, 0)
    spins = 0
    while _read(state, _FINISHED) < n_tasks:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()

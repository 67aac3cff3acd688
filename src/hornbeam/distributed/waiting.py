"""The client's calls to a cluster. Dask's versions wait for ever for a worker that has gone."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import Callable
from typing import Any

from distributed import Client

from hornbeam.distributed.transport import POLL_SECONDS, AttemptAbortedError

SECONDS_STUCK = 45
"""How long to wait for a worker to appear, or to start on its rows, before asking why."""


class ClusterError(RuntimeError):
    """The cluster has no workers, keeps losing them, or lost data that cannot be computed again."""


def await_workers(client: Client) -> dict[str, int]:
    """The number of threads of each worker, by address."""
    deadline, demand = time.monotonic() + SECONDS_STUCK, None
    while not (workers := client.nthreads()):
        if time.monotonic() > deadline:
            raise ClusterError(f"The cluster has had no workers for {SECONDS_STUCK} seconds.")
        # An adaptive cluster starts a worker only for a task.
        demand = demand or client.submit(int, pure=False)
        time.sleep(POLL_SECONDS)
    return dict(sorted(workers.items()))


def await_results(client: Client, futures: list[Any]) -> list[Any]:
    """Wait as long as it takes, unless the results can never be computed."""
    has_had_workers, deadline = False, time.monotonic() + SECONDS_STUCK

    def check() -> None:
        nonlocal has_had_workers, deadline
        # An adaptive cluster starts its first worker only now, however long that takes.
        has_had_workers = bool(await_workers(client) if has_had_workers else client.nthreads())
        if has_had_workers and time.monotonic() > deadline:
            refuse_unrunnable(client, futures)
        if not has_had_workers or time.monotonic() > deadline:
            deadline = time.monotonic() + SECONDS_STUCK

    try:
        return list(_await(client, client.gather(futures, asynchronous=True), check))
    finally:
        client.cancel([future for future in futures if not future.done()])


def await_from(client: Client, addresses: list[str], call: Any) -> Any:
    """The scheduler knows of a loss at once, but goes on calling the worker for half a minute."""

    def check() -> None:
        if not client.nthreads().keys() >= set(addresses):
            raise AttemptAbortedError

    return _await(client, call, check)


def _await(client: Client, call: Any, check: Callable[[], None]) -> Any:
    """The call is never cancelled, since Dask may have joined it with other threads' calls."""
    pending = in_background(client, call)
    while not concurrent.futures.wait([pending], 2 * POLL_SECONDS).done:
        check()
    return pending.result()


def in_background(client: Client, call: Any) -> concurrent.futures.Future[Any]:
    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(call, loop.asyncio_loop)


def refuse_unrunnable(client: Client, futures: list[Any]) -> None:
    def needs_absent_worker(keys: list[Any], dask_scheduler: Any) -> bool:
        waiting = {dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks}
        while waiting and waiting.isdisjoint(dask_scheduler.unrunnable):
            waiting = {needed for task in waiting for needed in task.waiting_on or ()}
        return bool(waiting)

    if client.run_on_scheduler(needs_absent_worker, [future.key for future in futures]):
        raise ClusterError(
            "Part of the data was lost, and Dask cannot compute it again: its task is "
            "restricted to a worker, or a resource, that the cluster no longer has."
        )


def wait_briefly(futures: list[Any], seconds: float) -> None:
    """Dask's `wait` works only for the default client."""
    deadline = time.monotonic() + seconds
    for future in futures:
        while not future.done() and time.monotonic() < deadline:
            time.sleep(0.005)

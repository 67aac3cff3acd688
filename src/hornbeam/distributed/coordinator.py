"""Run a fit on a cluster, and run it again on the workers that are left when one is lost.

The client keeps the checkpoint entries, so a new attempt repeats only the preparation of the rows.
"""

from __future__ import annotations

import concurrent.futures
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from typing import Any

from distributed import Client, KilledWorker

from hornbeam.data.table import MAX_ROWS
from hornbeam.distributed.alignment import collections_among, partitions_in_step
from hornbeam.distributed.partitions import (
    Ranges,
    RowsOnClient,
    RowsOnCluster,
    count_rows,
    table_argument,
)
from hornbeam.distributed.transport import POLL_SECONDS, AttemptAbortedError, Status, open_transport
from hornbeam.distributed.waiting import (
    SECONDS_STUCK,
    ClusterError,
    await_from,
    await_results,
    await_workers,
    in_background,
    refuse_unrunnable,
    wait_briefly,
)
from hornbeam.distributed.worker_task import Outcome, WorkerTask
from hornbeam.formats.checkpoint import STARTED, Checkpoint, Entry

Rows = RowsOnCluster | RowsOnClient
_MOST_FAILED_ATTEMPTS = 4
_RECOMPUTED_DIFFERENTLY = (
    "A worker was lost, and the rows that Dask computed again differ from those it had. Make the "
    "data repeatable: fix its random seeds, or write it to files first."
)


@dataclass
class Coordinator:
    client: Client
    checkpoint: Checkpoint | None
    advance: Callable[[], None]
    """Moves the progress bar."""
    callbacks: Sequence[Callable[[Any], Any]] = ()
    is_needed: Callable[[int, int, int], bool] = lambda number, rank, n_workers: True
    """Whether a worker needs a record of the checkpoint. If not, it is sent empty."""
    entries: list[Entry] = field(default_factory=list)
    traffic: Counter[str] = field(default_factory=Counter)
    """The messages and bytes that the first worker sent to others in the last attempt."""
    _stops: dict[int, bool] = field(default_factory=dict)

    def run(self, fit: Callable[..., Any], given: dict[str, Any]) -> Any:
        """Each worker calls `fit(n_threads, checkpoint=..., **given)` with its part of the rows.

        The result is the first worker's.
        """
        self.entries = list(self.checkpoint.entries) if self.checkpoint else []
        try:
            partitions, n_failures = self._partitions(given), 0
            while n_failures < _MOST_FAILED_ATTEMPTS:
                n_entries = len(self.entries)
                try:
                    return self._attempt(fit, partitions)
                except (AttemptAbortedError, KilledWorker, CancelledError):
                    if any(rows.is_lost for rows in partitions.values()):
                        raise CancelledError from None
                n_failures = 0 if len(self.entries) > n_entries else n_failures + 1
        except CancelledError as error:
            raise ClusterError(
                "Part of the data was lost with a worker, or cancelled, and Dask cannot compute "
                "it again. Read it from files instead of scattering it, and pass checkpoint= to "
                "keep the work that is done."
            ) from error
        raise ClusterError(
            f"A worker was lost or out of reach {n_failures} times in a row before any tree was "
            "finished. See the workers' logs: the usual cause is too little memory for their rows."
        )

    def _partitions(self, given: dict[str, Any]) -> dict[str, Rows]:
        given = {name: values for name, values in given.items() if values is not None}
        if "y" not in given:
            raise ValueError("Fitting requires y to be passed, but the target y is None.")
        if "X_val" not in given and (strays := [name for name in given if "_val" in name]):
            raise ValueError(f"{strays[0]} goes with X_val: pass both or neither.")
        client, lazy = self.client, collections_among(given)
        found: dict[str, Rows] = {
            name: RowsOnClient.of(name, rows) for name, rows in given.items() if name not in lazy
        }
        parts = partitions_in_step(lazy)
        futures = client.compute(list(chain.from_iterable(parts.values())), optimize_graph=False)
        sizes = await_results(client, client.map(count_rows, futures, pure=False))
        ends = accumulate(map(len, parts.values()), initial=0)
        found |= {
            name: RowsOnCluster(futures[start:stop], [0, *accumulate(sizes[start:stop])])
            for name, (start, stop) in zip(parts, pairwise(ends), strict=True)
        }
        for name, rows in found.items():
            n_rows = found[table_argument(name)].n_rows
            if rows.n_rows != n_rows:
                raise ValueError(
                    f"{name} must have one value for each of the {n_rows:,} rows of "
                    f"{table_argument(name)}, but it has {rows.n_rows:,}."
                )
            if n_rows > MAX_ROWS:
                raise ValueError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        return found

    def _attempt(self, fit: Callable[..., Any], partitions: dict[str, Rows]) -> Any:
        client, name = self.client, f"hornbeam-fit-{uuid.uuid4().hex}"
        workers = await_workers(client)
        addresses, threads = list(workers), [0, *accumulate(workers.values())]
        starts, parts, futures = {}, {}, []
        # This comes first, since a worker that is not polled for long gives up on the client.
        for key, rows in partitions.items():
            starts[key] = [rows.n_rows * end // threads[-1] for end in threads]
            ranges = dict(zip(addresses, pairwise(starts[key]), strict=True))
            parts[key] = self._assign(rows, ranges)
        try:
            options: Any = {"workers": addresses, "on_error": "return", "asynchronous": True}
            opening = client.run(open_transport, name, addresses, **options)
            limits = await_from(client, addresses, opening)
            for limit in limits.values():
                if isinstance(limit, Exception):
                    raise AttemptAbortedError if isinstance(limit, OSError) else limit
            size, lowest = len(workers), min(filter(None, limits.values()), default=None)
            for rank, address in enumerate(addresses):
                entries = [
                    item if self.is_needed(item.number, rank, size) else item._replace(record=b"")
                    for item in self.entries
                ]
                task = WorkerTask(name, rank, size, fit, lowest, entries, self._mismatch())
                mine = [{key: each[key][rank] for key in partitions} for each in (starts, parts)]
                where: Any = {"key": f"{name}-{rank}", "workers": [address]}
                futures.append(client.submit(WorkerTask.run, task, *mine, **where))
            return self._supervise(name, addresses, futures)
        finally:
            with suppress(OSError, RuntimeError):  # The client itself may have closed.
                self._close(name, addresses)
                client.cancel(futures)

    def _assign(self, rows: Rows, ranges: Ranges) -> list[list[Any]]:
        try:
            return rows.assign(self.client, ranges)
        except (OSError, KeyError) as error:  # Of a file, or of a worker that is sent its rows.
            is_paused = isinstance(error, TimeoutError)
            if not is_paused and self.client.nthreads().keys() >= ranges.keys():
                raise
            raise AttemptAbortedError from error

    def _mismatch(self) -> str | None:
        if self.checkpoint is None or len(self.entries) > len(self.checkpoint.entries):
            return _RECOMPUTED_DIFFERENTLY
        return self.checkpoint.mismatch

    def _broadcast(self, addresses: list[str], **message: Any) -> Any:
        """A coroutine for the replies of those that can be reached. `Client.run` would log each."""
        return self.client.scheduler.broadcast(msg=message, workers=addresses, on_error="ignore")

    def _status(self, name: str, addresses: list[str], should_stop: bool | None) -> list[Status]:
        call = self._broadcast(addresses, op="hornbeam_status", name=name, should_stop=should_stop)
        # A worker that has restarted at the same address has no handler, and replies None.
        replies = filter(None, await_from(self.client, addresses, call).values())
        return list(filter(None, map(pickle.loads, replies)))

    def _close(self, name: str, addresses: list[str]) -> None:
        left = list(self.client.nthreads().keys() & addresses)
        replies = in_background(self.client, self._broadcast(left, op="hornbeam_close", name=name))
        concurrent.futures.wait([replies], 2 * POLL_SECONDS)

    def _outcome(self, future: Any, address: str) -> Any:
        return await_from(self.client, [address], self.client.gather(future, asynchronous=True))

    def _supervise(self, name: str, addresses: list[str], futures: list[Any]) -> Any:
        """Poll the workers until all have finished, keeping their trees and running callbacks."""
        outcomes: dict[int, Outcome] = {}
        should_stop, deadline = None, time.monotonic() + SECONDS_STUCK
        while len(outcomes) < len(futures):
            for rank, future in enumerate(futures):
                if future.done() and rank not in outcomes:
                    outcomes[rank] = self._outcome(future, addresses[rank])
                    if isinstance(outcomes[rank], Exception):
                        raise self._first_error(name, addresses, futures)
            statuses = self._status(name, addresses, should_stop)
            for status in statuses:
                self._keep(status.entries)
            if len(statuses) < len(addresses):
                raise AttemptAbortedError
            waiting = [status.progress for status in statuses if status.progress is not None]
            should_stop = self._run_callbacks(*waiting) if waiting else None
            if time.monotonic() > deadline:
                if any(status.is_paused and not status.has_started for status in statuses):
                    raise ClusterError("A worker has too little memory to start on its rows.")
                if not all(status.has_started for status in statuses):
                    refuse_unrunnable(self.client, futures)
                deadline = time.monotonic() + SECONDS_STUCK
            if all(status.has_finished for status in statuses):
                wait_briefly(futures, POLL_SECONDS)
        self.traffic = outcomes[0].traffic
        self.entries = [entry for entry in self.entries if entry.key in outcomes[0].jobs]
        if self.checkpoint is not None:
            self.checkpoint.mismatch = None
        return outcomes[0].result

    def _first_error(self, name: str, addresses: list[str], futures: list[Any]) -> Exception:
        """The error in the earliest rows, leaving out workers that were only told to stop."""
        self._close(name, addresses)
        wait_briefly(futures, 4 * POLL_SECONDS)
        for future, address in zip(futures, addresses, strict=True):
            found = self._outcome(future, address) if future.status == "finished" else None
            if isinstance(found, Exception) and not isinstance(found, AttemptAbortedError):
                return found
        return AttemptAbortedError()

    def _keep(self, entries: list[Entry]) -> None:
        self.entries += entries
        for entry in entries:
            if self.checkpoint is not None:
                self.checkpoint.keep(entry)
            if entry.number != STARTED:
                self.advance()

    def _run_callbacks(self, progress: Any) -> bool:
        """Whether to stop. They are not called again for a round that is repeated after a loss."""
        if progress.n_rounds not in self._stops:
            results = [callback(progress) for callback in self.callbacks]
            self._stops[progress.n_rounds] = any(results)
        return self._stops[progress.n_rounds]

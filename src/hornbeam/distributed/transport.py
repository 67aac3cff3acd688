"""A worker's messages during a fit: those between workers, and its status for the client.

Messages go to the workers' found servers over Dask's connections, so no port is opened and the
cluster's security settings hold.
"""

from __future__ import annotations

import asyncio
import pickle
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Worker
from distributed.comm import connect
from distributed.protocol import to_serialize

from hornbeam.core.interrupts import stop_flag
from hornbeam.formats.checkpoint import Entry
from hornbeam.jit import Array

POLL_SECONDS = 0.25
"""How long a worker lets the client's request for its status wait for something to report."""
_TIMEOUT_SECONDS = 600
_EXTENSION = "hornbeam"


class AttemptAbortedError(RuntimeError):
    """The attempt cannot go on, because of something that happened elsewhere."""


class Status(NamedTuple):
    entries: list[Entry]
    progress: Any
    """What the callbacks are to be called with, if the worker waits for their result."""
    is_paused: bool
    """By Dask, for lack of memory."""
    has_started: bool
    has_finished: bool


class DaskTransport:
    """A `workers.Transport`. The fit calls its public methods, and Dask's event loop the rest."""

    def __init__(self, worker: Worker, name: str, addresses: list[str]) -> None:
        self._worker, self._name, self._addresses = worker, name, addresses
        self._loop, self._rank = asyncio.get_running_loop(), addresses.index(worker.address)
        self._inboxes: dict[int | None, SimpleQueue[Any]] = {
            sender: SimpleQueue() for sender in (None, *range(len(addresses)))
        }
        """By sender, where None is the client."""
        self._outboxes: dict[int, asyncio.Queue[bytes]] = defaultdict(asyncio.Queue)
        self._senders: dict[int, asyncio.Task[None]] = {}
        self._entries: deque[Entry] = deque()
        self._progress: Any = None
        self._urgent, self._last_polled = asyncio.Event(), time.monotonic()
        self._is_aborted = self._has_started = self._has_finished = False
        self._stop: Array | None = None
        self.traffic: Counter[str] = Counter()

    def send(self, rank: int, value: Any) -> None:
        self._check()
        content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.traffic.update(messages=1, bytes=len(content))
        self._loop.call_soon_threadsafe(self._post, rank, content)

    def receive(self, rank: int) -> Any:
        return pickle.loads(self._wait_for(rank))

    def keep(self, entry: Entry) -> None:
        self._check()
        self._entries.append(entry)

    def run_callbacks(self, progress: Any) -> Any:
        self._progress = progress
        self._loop.call_soon_threadsafe(self._urgent.set)
        return self._wait_for(None)

    def __enter__(self) -> DaskTransport:
        """The thread must end with the fit, since its stop flag is never cleared."""
        self._stop, self._has_started = stop_flag(), True
        return self

    def __exit__(self, *failure: Any) -> None:
        self._has_finished = True
        self._loop.call_soon_threadsafe(self._urgent.set)

    def _wait_for(self, sender: int | None) -> Any:
        while True:
            with suppress(Empty):
                content = self._inboxes[sender].get(timeout=POLL_SECONDS)
                if content is not None:
                    return content
            self._check()

    def _check(self) -> None:
        if self._is_aborted or self._worker.status.name in ("closing", "closed"):
            raise AttemptAbortedError("The fit lost a worker.")

    def _post(self, rank: int, content: bytes) -> None:
        if rank not in self._senders and not self._is_aborted:
            self._senders[rank] = asyncio.create_task(self._send_all(rank))
        self._outboxes[rank].put_nowait(content)

    async def _send_all(self, rank: int) -> None:
        comm, message = None, {"op": "hornbeam_send", "reply": False, "name": self._name}
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            while True:
                content = _as_frame(await self._outboxes[rank].get())
                await comm.write(message | {"sender": self._rank, "content": content})
        except OSError:
            self._abort()
        finally:
            if comm is not None:
                comm.abort()

    def _abort(self) -> None:
        self._is_aborted = True
        if self._stop is not None:
            self._stop[0] = 1
        for inbox in self._inboxes.values():
            inbox.put(None)
        for sender in self._senders.values():
            sender.cancel()

    async def _status(self, should_stop: Any) -> Status:
        self._last_polled = time.monotonic()
        if should_stop is not None and self._rank == 0:
            self._inboxes[None].put(should_stop)
        if self._rank == 0 and not self._has_finished:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), POLL_SECONDS)
            self._urgent.clear()
        progress, self._progress = self._progress, None
        entries = [self._entries.popleft() for _ in range(len(self._entries))]
        is_paused = self._worker.status.name == "paused"
        return Status(entries, progress, is_paused, self._has_started, self._has_finished)

    def _expire(self, transports: dict[str, DaskTransport]) -> None:
        """End the fit if the client has long been silent, since it may have been killed."""
        if time.monotonic() - self._last_polled < _TIMEOUT_SECONDS and self._name in transports:
            self._loop.call_later(_TIMEOUT_SECONDS / 60, self._expire, transports)
        elif transports.pop(self._name, None):
            self._abort()


def _as_frame(content: bytes) -> Any:
    """So that Dask does not copy it. Plain bytes go through msgpack, which is limited to 2 GB."""
    return to_serialize(memoryview(content))


def transport_of(worker: Worker, name: str) -> DaskTransport:
    try:
        transport: DaskTransport = worker.extensions[_EXTENSION][name]
    except KeyError:
        raise AttemptAbortedError("The fit was cancelled.") from None
    return transport


def open_transport(name: str, addresses: list[str], dask_worker: Worker) -> int | None:
    """Prepare a worker for a fit, and return its memory limit."""
    transports: dict[str, DaskTransport] = dask_worker.extensions.setdefault(_EXTENSION, {})

    def send(name: str, sender: int, content: memoryview) -> None:
        if name in transports:
            transports[name]._inboxes[sender].put(content)

    async def status(name: str, should_stop: Any) -> Any:
        found = await transports[name]._status(should_stop) if name in transports else None
        return _as_frame(pickle.dumps(found, pickle.HIGHEST_PROTOCOL))

    def close(name: str) -> None:
        if name in transports:
            transports.pop(name)._abort()

    dask_worker.handlers.update(hornbeam_send=send, hornbeam_status=status, hornbeam_close=close)
    transports[name] = transport = DaskTransport(dask_worker, name, addresses)
    transport._expire(transports)
    limit: int | None = dask_worker.memory_manager.memory_limit
    return limit

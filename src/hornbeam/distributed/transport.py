"""What a worker keeps for a fit: its mail from the other workers, and its news for the client.

Messages go to the workers' own servers over Dask's connections, so no port is opened and the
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

PATIENCE_SECONDS = 0.25
"""How long the client's call waits for news."""
_FORSAKEN_SECONDS = 600
_STATIONS = "hornbeam"


class AbandonedError(RuntimeError):
    """The attempt cannot go on, because of something that happened elsewhere."""


class News(NamedTuple):
    entries: list[Entry]
    question: Any
    is_paused: bool
    """By Dask, for lack of memory."""
    has_started: bool
    has_finished: bool


class Station:
    """A `workers.Post`. Public methods are for the fit's thread, and the rest for the worker's."""

    def __init__(self, worker: Worker, name: str, addresses: list[str]) -> None:
        self._worker, self._name, self._addresses = worker, name, addresses
        self._loop, self._rank = asyncio.get_running_loop(), addresses.index(worker.address)
        self._inboxes: dict[int | None, SimpleQueue[Any]] = {
            sender: SimpleQueue() for sender in (None, *range(len(addresses)))
        }
        """None is the client."""
        self._outboxes: dict[int, asyncio.Queue[bytes]] = defaultdict(asyncio.Queue)
        self._senders: dict[int, asyncio.Task[None]] = {}
        self._entries: deque[Entry] = deque()
        self._question: Any = None
        self._urgent, self._heard = asyncio.Event(), time.monotonic()
        self._is_abandoned = self._has_started = self._has_finished = False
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

    def ask(self, question: Any) -> Any:
        self._question = question
        self._loop.call_soon_threadsafe(self._urgent.set)
        return self._wait_for(None)

    def __enter__(self) -> Station:
        """The thread must be one that ends with the fit, as its stop flag is never lowered."""
        self._stop, self._has_started = stop_flag(), True
        return self

    def __exit__(self, *failure: Any) -> None:
        self._has_finished = True
        self._loop.call_soon_threadsafe(self._urgent.set)

    def _wait_for(self, sender: int | None) -> Any:
        while True:
            with suppress(Empty):
                content = self._inboxes[sender].get(timeout=PATIENCE_SECONDS)
                if content is not None:
                    return content
            self._check()

    def _check(self) -> None:
        if self._is_abandoned or self._worker.status.name in ("closing", "closed"):
            raise AbandonedError("The fit lost a worker.")

    def _post(self, rank: int, content: bytes) -> None:
        if rank not in self._senders and not self._is_abandoned:
            self._senders[rank] = asyncio.create_task(self._send_all(rank))
        self._outboxes[rank].put_nowait(content)

    async def _send_all(self, rank: int) -> None:
        comm, message = None, {"op": "hornbeam_mail", "reply": False, "name": self._name}
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            while True:
                content = _as_frame(await self._outboxes[rank].get())
                await comm.write(message | {"sender": self._rank, "content": content})
        except OSError:
            self._abandon()
        finally:
            if comm is not None:
                comm.abort()

    def _abandon(self) -> None:
        self._is_abandoned = True
        if self._stop is not None:
            self._stop[0] = 1
        for inbox in self._inboxes.values():
            inbox.put(None)
        for sender in self._senders.values():
            sender.cancel()

    async def _news(self, answer: Any) -> News:
        self._heard = time.monotonic()
        if answer is not None and self._rank == 0:
            self._inboxes[None].put(answer)
        if self._rank == 0 and not self._has_finished:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), PATIENCE_SECONDS)
            self._urgent.clear()
        question, self._question = self._question, None
        entries = [self._entries.popleft() for _ in range(len(self._entries))]
        is_paused = self._worker.status.name == "paused"
        return News(entries, question, is_paused, self._has_started, self._has_finished)

    def _expire(self, stations: dict[str, Station]) -> None:
        """A client that was killed cannot say so."""
        if time.monotonic() - self._heard < _FORSAKEN_SECONDS and self._name in stations:
            self._loop.call_later(_FORSAKEN_SECONDS / 60, self._expire, stations)
        elif stations.pop(self._name, None):
            self._abandon()


def _as_frame(content: bytes) -> Any:
    """Dask then copies it nowhere. Plain bytes go through msgpack, which takes under 2 GB."""
    return to_serialize(memoryview(content))


def station_of(worker: Worker, name: str) -> Station:
    try:
        station: Station = worker.extensions[_STATIONS][name]
    except KeyError:
        raise AbandonedError("The fit was called off.") from None
    return station


def open_station(name: str, addresses: list[str], dask_worker: Worker) -> int | None:
    """Return the worker's memory limit."""
    stations: dict[str, Station] = dask_worker.extensions.setdefault(_STATIONS, {})

    def mail(name: str, sender: int, content: memoryview) -> None:
        if name in stations:
            stations[name]._inboxes[sender].put(content)

    async def news(name: str, answer: Any) -> Any:
        own = await stations[name]._news(answer) if name in stations else None
        return _as_frame(pickle.dumps(own, pickle.HIGHEST_PROTOCOL))

    def close(name: str) -> None:
        if name in stations:
            stations.pop(name)._abandon()

    dask_worker.handlers.update(hornbeam_mail=mail, hornbeam_news=news, hornbeam_close=close)
    stations[name] = station = Station(dask_worker, name, addresses)
    station._expire(stations)
    limit: int | None = dask_worker.memory_manager.memory_limit
    return limit

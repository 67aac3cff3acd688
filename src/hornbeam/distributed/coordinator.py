"""Run a fit on a cluster, and run it again on the workers that are left when one is lost.

The client keeps the journal, so a new attempt repeats only the preparation of the rows.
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
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import Any

from distributed import Client, KilledWorker

from hornbeam.data.table import MAX_ROWS
from hornbeam.distributed.alignment import collections_among, partitions_in_step
from hornbeam.distributed.member import Orders, Outcome, take_part
from hornbeam.distributed.shares import (
    AtClient,
    Partitions,
    Ranges,
    count_rows,
    table_beside,
)
from hornbeam.distributed.station import PATIENCE_SECONDS, AbandonedError, News, open_station
from hornbeam.distributed.watch import (
    SECONDS_STUCK,
    ClusterError,
    await_from,
    await_results,
    await_workers,
    in_background,
    refuse_unrunnable,
    wait_briefly,
)
from hornbeam.formats.checkpoint import STARTED, Checkpoint, Entry

_FRUITLESS_ATTEMPTS = 4
_RECOMPUTED_DIFFERENTLY = (
    "A worker was lost, and the rows that Dask computed again differ from those it had. Make the "
    "data repeatable: fix its random seeds, or write it to files first."
)


@dataclass
class Launch:
    client: Client
    estimator: Any
    work: Callable[..., Any]
    """Run by every worker as `work(estimator, X=..., y=..., checkpoint=...)`."""
    settings: dict[str, Any]
    checkpoint: Checkpoint | None
    callbacks: Sequence[Callable[[Any], Any]]
    advance: Callable[[], None]
    is_needed: Callable[[int, int, int], bool] | None = None
    """Given a record's number, a worker's rank and their count. If not, it is sent empty."""
    entries: list[Entry] = field(default_factory=list)
    traffic: Counter[str] = field(default_factory=Counter)
    """The messages and bytes that the first worker sent to others in the last attempt."""
    _answers: dict[int, bool] = field(default_factory=dict)

    def run(self, given: dict[str, Any]) -> Any:
        """The first worker's result. Names in `given` that end in "_val" go with X_val."""
        self.entries = list(self.checkpoint.entries) if self.checkpoint else []
        try:
            partitions, n_fruitless = self._partitions(given), 0
            while n_fruitless < _FRUITLESS_ATTEMPTS:
                n_entries = len(self.entries)
                try:
                    return self._attempt(partitions)
                except (AbandonedError, KilledWorker, CancelledError):
                    if any(own.is_lost for own in partitions.values()):
                        raise CancelledError from None
                n_fruitless = 0 if len(self.entries) > n_entries else n_fruitless + 1
        except CancelledError as error:
            raise ClusterError(
                "Part of the data was lost with a worker, or cancelled, and Dask cannot compute "
                "it again. Read it from files instead of scattering it, and pass checkpoint= to "
                "keep the work that is done."
            ) from error
        raise ClusterError(
            f"A worker was lost or out of reach {n_fruitless} times in a row before any tree was "
            "finished. See the workers' logs: the usual cause is too little memory for their rows."
        )

    def _partitions(self, given: dict[str, Any]) -> dict[str, Partitions | AtClient]:
        client, lazy = self.client, collections_among(given)
        found: dict[str, Partitions | AtClient] = {
            name: AtClient.of(name, own) for name, own in given.items() if name not in lazy
        }
        parts = partitions_in_step(lazy)
        futures = client.compute(list(chain.from_iterable(parts.values())), optimize_graph=False)
        sizes = await_results(client, client.map(count_rows, futures, pure=False))
        ends = accumulate(map(len, parts.values()), initial=0)
        found |= {
            name: Partitions(futures[start:stop], [0, *accumulate(sizes[start:stop])])
            for name, (start, stop) in zip(parts, pairwise(ends), strict=True)
        }
        for name, own in found.items():
            n_rows = found[table_beside(name)].n_rows
            if own.n_rows != n_rows:
                raise ValueError(
                    f"{name} must have one value for each of the {n_rows:,} rows of "
                    f"{table_beside(name)}, but it has {own.n_rows:,}."
                )
            if n_rows > MAX_ROWS:
                raise ValueError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        return found

    def _attempt(self, partitions: dict[str, Partitions | AtClient]) -> Any:
        client, name = self.client, f"hornbeam-fit-{uuid.uuid4().hex}"
        workers = await_workers(client)
        addresses, threads = list(workers), [0, *accumulate(workers.values())]
        firsts, shares, futures = {}, {}, []
        # First, as a station that hears nothing for long takes the client for dead.
        for key, own in partitions.items():
            firsts[key] = [own.n_rows * end // threads[-1] for end in threads]
            shares[key] = self._deal(own, dict(zip(addresses, pairwise(firsts[key]), strict=True)))
        try:
            options: Any = {"workers": addresses, "on_error": "return", "asynchronous": True}
            opening = client.run(open_station, name, addresses, **options)
            limits = await_from(client, addresses, opening)
            for limit in limits.values():
                if isinstance(limit, Exception):
                    raise AbandonedError if isinstance(limit, OSError) else limit
            orders = Orders(
                name=name,
                size=len(workers),
                estimator=self.estimator,
                work=self.work,
                settings=self.settings,
                has_callbacks=bool(self.callbacks),
                memory_limit=min(filter(None, limits.values()), default=None),
                entries=[],
                mismatch=self._mismatch(),
            )
            for rank, address in enumerate(addresses):
                mine = [{key: own[rank] for key, own in each.items()} for each in (firsts, shares)]
                orders = replace(orders, entries=self._entries_for(rank, len(workers)))
                futures.append(
                    client.submit(
                        take_part,
                        orders,
                        rank,
                        *mine,
                        key=f"{name}-{rank}",
                        workers=[address],
                    )
                )
            return self._supervise(name, addresses, futures)
        finally:
            with suppress(OSError, RuntimeError):  # The client itself may have closed.
                self._close(name, addresses)
                client.cancel(futures)

    def _deal(self, rows: Partitions | AtClient, ranges: Ranges) -> list[list[Any]]:
        try:
            return rows.deal(self.client, ranges)
        except (OSError, KeyError) as error:  # Of a file, or of a worker that is sent its rows.
            is_paused = isinstance(error, TimeoutError)
            if not is_paused and self.client.nthreads().keys() >= ranges.keys():
                raise
            raise AbandonedError from error

    def _mismatch(self) -> str | None:
        if self.checkpoint is None or len(self.entries) > len(self.checkpoint.entries):
            return _RECOMPUTED_DIFFERENTLY
        return self.checkpoint.mismatch

    def _entries_for(self, rank: int, size: int) -> list[Entry]:
        is_needed = self.is_needed or (lambda number, rank, size: True)
        return [
            own if is_needed(own.number, rank, size) else own._replace(record=b"")
            for own in self.entries
        ]

    def _tell(self, addresses: list[str], **message: Any) -> Any:
        """A call for the replies of those that can be reached. `Client.run` would log each."""
        return self.client.scheduler.broadcast(msg=message, workers=addresses, on_error="ignore")

    def _news(self, name: str, addresses: list[str], answer: bool | None) -> list[News]:
        call = self._tell(addresses, op="hornbeam_news", name=name, answer=answer)
        # A worker that has restarted at the same address has no handler, and replies None.
        replies = filter(None, await_from(self.client, addresses, call).values())
        return list(filter(None, map(pickle.loads, replies)))

    def _close(self, name: str, addresses: list[str]) -> None:
        left = list(self.client.nthreads().keys() & addresses)
        replies = in_background(self.client, self._tell(left, op="hornbeam_close", name=name))
        concurrent.futures.wait([replies], 2 * PATIENCE_SECONDS)

    def _outcome(self, future: Any, address: str) -> Outcome:
        call = self.client.gather(future, asynchronous=True)
        outcome: Outcome = await_from(self.client, [address], call)
        return outcome

    def _supervise(self, name: str, addresses: list[str], futures: list[Any]) -> Any:
        outcomes: dict[int, Outcome] = {}
        answer, deadline = None, time.monotonic() + SECONDS_STUCK
        while len(outcomes) < len(futures):
            outcomes |= {
                rank: self._outcome(future, addresses[rank])
                for rank, future in enumerate(futures)
                if future.done() and rank not in outcomes
            }
            if any(outcome.error for outcome in outcomes.values()):
                raise self._first_error(name, addresses, futures)
            news = self._news(name, addresses, answer)
            for own in news:
                self._keep(own.entries)
            if len(news) < len(addresses):
                raise AbandonedError
            questions = [own.question for own in news if own.question is not None]
            answer = self._answer(*questions) if questions else None
            if time.monotonic() > deadline:
                self._refuse_to_wait([own for own in news if not own.has_started], futures)
                deadline = time.monotonic() + SECONDS_STUCK
            if all(own.has_finished for own in news):
                wait_briefly(futures, PATIENCE_SECONDS)
        self.traffic = outcomes[0].traffic
        self.entries = [entry for entry in self.entries if entry.key in outcomes[0].jobs]
        if self.checkpoint is not None:
            self.checkpoint.mismatch = None
        return outcomes[0].result

    def _refuse_to_wait(self, unstarted: list[News], futures: list[Any]) -> None:
        if any(own.is_paused for own in unstarted):
            raise ClusterError("A worker has too little memory to start on its rows.")
        if unstarted:
            refuse_unrunnable(self.client, futures)

    def _first_error(self, name: str, addresses: list[str], futures: list[Any]) -> Exception:
        """That of the earliest rows. A worker that was only told to stop has none of its own."""
        self._close(name, addresses)
        wait_briefly(futures, 4 * PATIENCE_SECONDS)
        pairs = zip(futures, addresses, strict=True)
        errors = (self._outcome(*pair).error for pair in pairs if pair[0].status == "finished")
        own = (error for error in errors if error and not isinstance(error, AbandonedError))
        return next(own, AbandonedError())

    def _keep(self, entries: list[Entry]) -> None:
        self.entries += entries
        for entry in entries:
            if self.checkpoint is not None:
                self.checkpoint.keep(entry)
            if entry.number != STARTED:
                self.advance()

    def _answer(self, progress: Any) -> bool:
        """A round that is repeated after a loss is not shown to the callbacks again."""
        if progress.n_rounds not in self._answers:
            wishes = [callback(progress) for callback in self.callbacks]
            self._answers[progress.n_rounds] = any(wishes)
        return self._answers[progress.n_rounds]

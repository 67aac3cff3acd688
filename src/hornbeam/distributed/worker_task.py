"""One worker's part in an attempt at a fit: the estimator's own `fit`, on its rows."""

from __future__ import annotations

import copy
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from distributed import get_worker, secede

from hornbeam.core import workers
from hornbeam.data.errors import BadRowsError
from hornbeam.distributed.shares import as_one_table, concatenated
from hornbeam.distributed.station import AbandonedError, Station, station_of
from hornbeam.formats.checkpoint import Checkpoint, Entry


@dataclass(frozen=True)
class Orders:
    name: str
    size: int
    estimator: Any
    work: Callable[..., Any]
    """From the estimator and the arguments of its `fit` to the result."""
    settings: dict[str, Any]
    """The arguments that are the same for all."""
    has_callbacks: bool
    memory_limit: int | None
    entries: list[Entry]
    mismatch: str | None


class Outcome(NamedTuple):
    result: Any
    """Only from the first worker."""
    error: Exception | None
    traffic: Counter[str]
    jobs: set[bytes]
    """Their keys. A checkpoint may have those of other fits too."""


def take_part(
    orders: Orders, rank: int, first_rows: dict[str, int], shares: dict[str, list[Any]]
) -> Outcome:
    # It waits for the other workers' parts, which may be queued behind another fit's.
    secede()
    worker, estimator = get_worker(), copy.copy(orders.estimator)
    estimator.n_jobs = estimator.n_jobs or worker.state.nthreads
    try:
        with station_of(worker, orders.name) as station:
            if orders.has_callbacks:
                estimator.callbacks = partial(_ask_client, station)
            given = {
                name: as_one_table(parts, first_rows[name])
                if name.startswith("X")
                else concatenated(parts)
                for name, parts in shares.items()
            }
            journal = Checkpoint(orders.entries, station.keep, orders.mismatch)
            place = workers.Worker(rank, orders.size, station, orders.memory_limit)
            with workers.among(place):
                result = orders.work(estimator, **given, **orders.settings, checkpoint=journal)
        if orders.has_callbacks:
            estimator.callbacks = None
        return Outcome(None if rank else result, None, station.traffic, journal.started)
    except CancelledError:  # The station raised the stop flag.
        return Outcome(None, AbandonedError(), Counter(), set())
    except Exception as error:  # Returned, or Dask would log the rows among the arguments.
        if isinstance(error, BadRowsError) and orders.size > 1:
            error.start_from(first_rows["X_val" if "_val" in error.args[0] else "X"])
        elif not isinstance(error, ValueError | AbandonedError):
            error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
        return Outcome(None, error.with_traceback(None), Counter(), set())


def _ask_client(station: Station, progress: Any) -> bool:
    return workers.anywhere(workers.rank() == 0 and station.ask(progress))

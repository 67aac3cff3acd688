"""One worker's part in an attempt at a fit: the same fit as on one machine, on its rows."""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import get_worker, secede

from hornbeam.core import workers
from hornbeam.data.errors import BadRowsError
from hornbeam.distributed.partitions import as_one_table, concatenated
from hornbeam.distributed.transport import AttemptAbortedError, transport_of
from hornbeam.formats.checkpoint import Checkpoint, Entry


class Outcome(NamedTuple):
    result: Any
    """Only from the first worker."""
    traffic: Counter[str]
    jobs: set[bytes]
    """The checkpoint keys that the fit used. A checkpoint may have those of other fits too."""


@dataclass(frozen=True)
class WorkerTask:
    name: str
    rank: int
    n_workers: int
    fit: Callable[..., Any]
    memory_limit: int | None
    entries: list[Entry]
    mismatch: str | None

    def run(self, first_rows: dict[str, int], parts: dict[str, list[Any]]) -> Outcome | Exception:
        """Both are keyed by argument of `fit`. Raising an error would make Dask log the rows."""
        # Free Dask's thread: the other workers' tasks may be queued behind another fit's.
        secede()
        worker = get_worker()
        try:
            with transport_of(worker, self.name) as transport:
                given = {
                    name: as_one_table(found, first_rows[name])
                    if name.startswith("X")
                    else concatenated(found)
                    for name, found in parts.items()
                }
                checkpoint = Checkpoint(self.entries, transport.keep, self.mismatch)
                place = workers.Worker(self.rank, self.n_workers, transport, self.memory_limit)
                with workers.among(place):
                    result = self.fit(worker.state.nthreads, checkpoint=checkpoint, **given)
            return Outcome(None if self.rank else result, transport.traffic, checkpoint.started)
        except CancelledError:  # The transport set the stop flag.
            return AttemptAbortedError()
        except Exception as error:
            if isinstance(error, BadRowsError) and self.n_workers > 1:
                error.start_from(first_rows["X_val" if "_val" in error.args[0] else "X"])
            elif not isinstance(error, ValueError | AttemptAbortedError):
                error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
            return error.with_traceback(None)

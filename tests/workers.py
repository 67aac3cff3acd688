"""Workers as threads, so that a fit on several machines is tested without a cluster."""

import pickle
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from queue import SimpleQueue

from sklearn.base import clone

from hornbeam.core import workers
from hornbeam.data.pieces import table_in_pieces
from hornbeam.data.table import as_table

_DEADLOCK_SECONDS = 120


class AbandonedError(Exception):
    pass


class _Post:
    def __init__(self, rank, queues):
        self.rank, self.queues = rank, queues

    def send(self, rank, value):
        self.queues[self.rank, rank].put(pickle.dumps(value))

    def receive(self, rank):
        message = self.queues[rank, self.rank].get(timeout=_DEADLOCK_SECONDS)
        if message is None:
            raise AbandonedError
        return pickle.loads(message)


def on_workers(bounds, work, memory_limit=None):
    """Each worker's result of `work(rows)`, where its slice of rows lies between two bounds."""
    size, queues = len(bounds) - 1, defaultdict(SimpleQueue)
    pairs = [queues[sender, receiver] for sender in range(size) for receiver in range(size)]

    def run(rank):
        start, stop = bounds[rank : rank + 2]
        try:
            with workers.among(workers.Worker(rank, size, _Post(rank, queues), memory_limit)):
                return work(slice(start, stop))
        finally:
            for queue in pairs[rank * size : (rank + 1) * size]:
                queue.put(None)

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, AbandonedError))
    return [future.result() for future in futures]


def rows_of(values, rows):
    return getattr(values, "iloc", values)[rows]


def in_pieces(X, size):
    whole, bounds = as_table(X), [*range(0, len(X), size), len(X)]
    pieces = [as_table(rows_of(X, slice(*own))) for own in pairwise(bounds)]
    return table_in_pieces(len(X), whole.n_columns, whole.names, lambda columns: iter(pieces))


def fit_on_workers(estimator, bounds, X, y, memory_limit=None, **given):
    """A fitted clone from each worker. Validation rows are shared out in the same proportions."""

    def fit(rows):
        def own(values):
            start, stop = (at * len(values) // len(X) for at in (rows.start, rows.stop))
            return rows_of(values, slice(start, stop))

        parts = {name: own(values) for name, values in given.items()}
        if "X_val" in parts:
            parts["X_val"] = in_pieces(parts["X_val"], 333)
        return clone(estimator).fit(in_pieces(own(X), 777), own(y), **parts)

    return on_workers(bounds, fit, memory_limit)

"""A Dask cluster of real processes on loopback."""

import logging
import os
import signal
import time
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster


@contextmanager
def cluster_of(n_workers):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["silence_logs"] = logging.CRITICAL
    with LocalCluster(n_workers=n_workers, **options) as own, Client(own) as client:
        yield client


def resize(client, n_workers):
    client.cluster.scale(n_workers)
    while len(client.nthreads()) != n_workers:
        time.sleep(0.05)


def kill_worker(client, rank):
    """Its nanny starts another, after a few seconds."""
    address = sorted(client.nthreads())[rank]
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def partitioned(values, bounds):
    """A Dask frame, series or array, with a partition between each two bounds."""
    if not hasattr(values, "iloc"):
        lengths = tuple(stop - start for start, stop in pairwise(bounds))
        return da.from_array(values, (lengths, *values.shape[1:]))
    parts = [dask.delayed(values.iloc[start:stop]) for start, stop in pairwise(bounds)]
    return dd.from_delayed(parts, values.iloc[:0])

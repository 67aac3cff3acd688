"""A Dask cluster of real processes on loopback."""

import logging
import os
import time
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster

_killed = set()


@contextmanager
def cluster_of(n_workers, **options):
    usual = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Even with no dashboard, the scheduler serves HTTP, by default on port 8787.
    usual["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = usual | {"silence_logs": logging.CRITICAL} | options
    _killed.clear()
    with (
        # On a busy machine, a restart may take longer than Dask would wait.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=n_workers, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def resize(client, n_workers):
    _settle(client)
    client.cluster.scale(n_workers)
    _settle(client)


def _settle(client):
    """Wait until no worker is starting, restarting or leaving."""

    def is_settled():
        workers = client.cluster.scheduler.workers.copy()
        names = {worker.name for worker in workers.values()}
        return names == set(client.cluster.worker_spec) and _killed.isdisjoint(workers)

    deadline = time.monotonic() + 600
    while not is_settled():
        assert time.monotonic() < deadline, "a worker never came or left"
        time.sleep(0.05)
    _killed.clear()


def kill_worker(client, rank):
    """Its nanny starts another, after a few seconds."""
    address = sorted(client.nthreads())[rank]
    os.kill(client.run(os.getpid, workers=[address])[address], 9)
    _killed.add(address)


def partitioned(values, bounds):
    """A Dask frame, series or array, with a partition between each two bounds."""
    if not hasattr(values, "iloc"):
        lengths = tuple(stop - start for start, stop in pairwise(bounds))
        return da.from_array(values, (lengths, *values.shape[1:]))
    parts = [dask.delayed(values.iloc[start:stop]) for start, stop in pairwise(bounds)]
    return dd.from_delayed(parts, values.iloc[:0])

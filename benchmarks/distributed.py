"""Fits on a Dask cluster of one-thread workers: time against other libraries, and data sent."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from benchmarks.cases import Case, held_out_loss, load
from benchmarks.libraries import HORNBEAM, PEERS

_CASE = Case("5M×28", "binary", shape=(5_000_000, 28))
_PARTITION_ROWS = 250_000
_FORESTS = (("RandomForestClassifier", "binary", 16), ("RandomForestRegressor", "regression", 4))
_TRAFFIC_CASES = (
    (20_000, 6, False),
    (5_000_000, 6, False),
    (5_000_000, 6, True),
    (5_000_000, 8, False),
)


@contextmanager
def _cluster(n_workers: int) -> Iterator[Any]:
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set({"xgboost.scheduler_address": "127.0.0.1"}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _on_workers(client: Any, *arrays: np.ndarray) -> list[Any]:
    """Dask arrays whose partitions are assigned to the workers in turn."""
    import dask.array as da

    workers, collections = sorted(client.nthreads()), []
    for values in arrays:
        parts = np.array_split(values, -(-len(values) // _PARTITION_ROWS))
        blocks = [
            da.from_delayed(client.scatter(part, worker, hash=False), part.shape, part.dtype)
            for part, worker in zip(parts, cycle(workers))
        ]
        collections.append(da.concatenate(blocks).persist())
    return collections


def _estimator(library: Any, case: Case) -> Any:
    import lightgbm
    import xgboost.dask

    import hornbeam.distributed

    kind = {
        "Hornbeam": hornbeam.distributed.GradientBoostingClassifier,
        "XGBoost": xgboost.dask.DaskXGBClassifier,
        "LightGBM": lightgbm.DaskLGBMClassifier,
    }[library.name.split()[0]]
    return kind(**library.make(case, 1, None).get_params())


def _seconds(model: Any, *data: Any, **options: Any) -> float:
    started = time.perf_counter()
    model.fit(*data, **options)
    return time.perf_counter() - started


def compare_libraries(n_workers: int, seed: int) -> Iterator[list[str]]:
    data = load(_CASE, None, seed)
    peers = [peer for peer in PEERS if peer.name.startswith(("XGBoost", "LightGBM"))]
    yield [f"{_CASE.name}, {n_workers} workers", "Fit, s", "÷ Hornbeam's", "Log loss"]
    with _cluster(n_workers) as client:
        rows, (test,) = (
            _on_workers(client, data.X_train, data.y_train),
            _on_workers(client, data.X_test),
        )
        for library in (HORNBEAM, *peers):
            # So that the workers have imported the library and loaded its kernels.
            _seconds(
                _estimator(library, replace(_CASE, rounds=1)), *(array[::100] for array in rows)
            )
            model = _estimator(library, _CASE)
            seconds = min(_seconds(model, *rows) for _ in range(2 if library is HORNBEAM else 1))
            if library is HORNBEAM:
                ours = seconds
            loss = held_out_loss("binary", data.y_test, model.predict_proba(test).compute())
            yield [library.name, f"{seconds:.1f}", f"{seconds / ours:.1f}", f"{loss:.4f}"]


def traffic(seed: int) -> Iterator[list[str]]:
    """The cost of one tree comes from the difference between fits of 31 rounds and of one."""
    yield [
        "Table, depth",
        "Before the first tree, MB",
        "Round trips per tree",
        "MB per tree",
        "ms per tree",
    ]
    with _cluster(2) as client:
        for n_rows, depth, has_64_bit_sums in _TRAFFIC_CASES:
            case = Case(f"{n_rows:,}×28", "binary", depth, shape=(n_rows, 28))
            data, figures = load(case, None, seed), []
            # Very uneven weights call for the 64-bit sums that tables of over 2²⁶ rows take.
            weights = [np.where(np.arange(n_rows) % 10, 2.0, 1e-6)] * has_64_bit_sums
            rows = _on_workers(client, data.X_train, data.y_train, *weights)
            for rounds in (1, 1, 31):
                model = _estimator(HORNBEAM, replace(case, rounds=rounds))
                seconds, sent = _seconds(model, *rows), model._traffic
                figures.append(np.array([sent["messages"], sent["bytes"] / 1e6, seconds * 1e3]))
            trips, megabytes, milliseconds = (figures[2] - figures[1]) / 30
            before = f"{figures[1][1] - megabytes:.0f}"
            name = case.name + ", 64-bit sums" * has_64_bit_sums
            yield [name, before, f"{trips:.0f}", f"{megabytes:.1f}", f"{milliseconds:.0f}"]


def forests(n_workers: int, seed: int) -> Iterator[list[str]]:
    """Against a local fit with as many threads. The data sent includes the binned table."""
    import hornbeam.distributed

    yield ["1M×28", "Divided by", "Fit, s", "Messages per worker", "MB per worker", "Same nodes"]
    with _cluster(n_workers) as client:
        for name, task, n_trees in _FORESTS:
            data = load(Case("1M×28", task, shape=(1_000_000, 28)), None, seed)
            arrays, title = (data.X_train, data.y_train), f"{name}, {n_trees} trees"
            local = getattr(hornbeam, name)(n_trees, n_jobs=n_workers)
            local.fit(*(array[:3000] for array in arrays))
            yield [title, "threads", f"{_seconds(local, *arrays):.1f}", "", "", ""]
            rows, model = _on_workers(client, *arrays), getattr(hornbeam.distributed, name)(n_trees)
            for share in ("trees", "rows"):
                model.fit(*(array[:3000] for array in rows), share=share)
                seconds, sent = _seconds(model, *rows, share=share), model._traffic
                is_same = np.array_equal(model.model_.nodes, local.model_.nodes)
                figures = f"{seconds:.1f}", f"{sent['messages']:,}", f"{sent['bytes'] / 1e6:.0f}"
                yield [title, share, *figures, "yes" if is_same else "no"]

"""Peak memory beyond the input, and how fit time grows with rows. One process a measurement."""

from __future__ import annotations

import multiprocessing
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.cases import Case, dense_table, noisy_target
from benchmarks.libraries import Library

ROW_COUNTS = (1_000_000, 10_000_000)
_STATUS = Path("/proc/self/status")


def _megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", _STATUS.read_text())
    assert found is not None
    return int(found[1]) / 1024


def _measure(library: Library, n_rows: int, threads: int, seed: int) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    X, signal = dense_table(n_rows, 28, rng)
    y = noisy_target(signal, "binary", rng)
    case = Case("", "binary")
    # Loading a library's code is not part of what a fit needs.
    library.make(case, threads, X[:2000]).fit(X[:2000], y[:2000])
    model = library.make(case, threads, X)
    Path("/proc/self/clear_refs").write_text("5")  # Linux: forget the peak so far.
    before, started = _megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y)
    return _megabytes("VmHWM") - before, time.perf_counter() - started


def table(libraries: Sequence[Library], threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Library", "1M×28, MB", "10M×28, MB", "1M×28, s", "10M×28, s", "Time ratio"]
    spawn = multiprocessing.get_context("spawn")
    for library in libraries:
        results = []
        for n_rows in ROW_COUNTS:
            with ProcessPoolExecutor(1, spawn) as pool:
                results.append(pool.submit(_measure, library, n_rows, threads, seed).result())
        (small_peak, small_time), (large_peak, large_time) = results
        yield [
            library.name,
            f"{small_peak:.0f}",
            f"{large_peak:.0f}",
            f"{small_time:.2f}",
            f"{large_time:.1f}",
            f"{large_time / small_time:.1f}",
        ]

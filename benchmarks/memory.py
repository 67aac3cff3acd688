"""Peak memory beyond the input, and how fit time grows with rows. Each fit has a new process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.cases import Case, dense_table, noisy_target
from benchmarks.libraries import Library
from benchmarks.measuring import Cost, cost, in_new_process

ROW_COUNTS = (1_000_000, 10_000_000)


def _measure(library: Library, n_rows: int, threads: int, seed: int) -> Cost:
    rng = np.random.default_rng(seed)
    X, signal = dense_table(n_rows, 28, rng)
    y = noisy_target(signal, "binary", rng)
    case = Case("", "binary")
    # Loading a library's code is not part of what a fit needs.
    library.make(case, threads, X[:2000]).fit(X[:2000], y[:2000])
    model = library.make(case, threads, X)
    return cost(lambda: model.fit(X, y))


def table(libraries: Sequence[Library], threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Library", "1M×28, MB", "10M×28, MB", "1M×28, s", "10M×28, s", "Time ratio"]
    for library in libraries:
        (small_peak, small_time), (large_peak, large_time) = (
            in_new_process(_measure, library, n_rows, threads, seed) for n_rows in ROW_COUNTS
        )
        yield [
            library.name,
            f"{small_peak:.0f}",
            f"{large_peak:.0f}",
            f"{small_time:.2f}",
            f"{large_time:.1f}",
            f"{large_time / small_time:.1f}",
        ]

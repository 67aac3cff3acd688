"""Fit from Parquet under a memory cap, and from an array: python -m benchmarks.streaming

The cap is Linux's RLIMIT_DATA, which counts all private memory whether or not it is touched, but no
mapped file. So the peak resident size, which does count the mapped pages, is given too.
"""

from __future__ import annotations

import argparse
import os
import resource
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks.measuring import in_new_process, megabytes
from hornbeam.data.memory import scratch_folder

N_COLUMNS, ROWS_PER_FILE = 28, 1_000_000


def write_files(folder: Path, n_rows: int) -> None:
    """With PyArrow's defaults. Files that are there already are kept."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from benchmarks.cases import dense_table, noisy_target

    class SameSignal:
        """Draws new rows for each file, and the same columns and weights for its signal."""

        def __init__(self, number: int) -> None:
            self.standard_normal = np.random.default_rng([1, number]).standard_normal
            shared = np.random.default_rng(0)
            self.permutation, self.uniform = shared.permutation, shared.uniform

    for number, path in enumerate(files_for(folder, n_rows)):
        if not path.exists():
            X, signal = dense_table(ROWS_PER_FILE, N_COLUMNS, rng := SameSignal(number))
            columns = {f"x{at}": column for at, column in enumerate(X.T)}
            pq.write_table(pa.table(columns | {"y": noisy_target(signal, "binary", rng)}), path)


def files_for(folder: Path, n_rows: int) -> list[Path]:
    return [folder / f"{number:04}.parquet" for number in range(n_rows // ROWS_PER_FILE)]


def load(files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow.parquet as pq

    X, y = np.empty((len(files), ROWS_PER_FILE, N_COLUMNS), np.float32), []
    for rows, path in zip(X, files, strict=True):
        table = pq.read_table(path)
        rows[:] = np.column_stack(table.columns[:N_COLUMNS])
        y.append(table["y"].to_numpy())
    return X.reshape(-1, N_COLUMNS), np.concatenate(y)


def measure(files: list[Path], cap: int | None, parameters: dict) -> tuple[float, int, int, int]:
    """Seconds, peak bytes, rounds and a checksum of the trees. With no cap, from an array."""
    warm = np.random.default_rng(0).standard_normal((2000, N_COLUMNS), np.float32)
    hb.GradientBoostingClassifier(**parameters).fit(warm, warm[:, 0] * warm[:, 1] > 0)
    given = load(files) if cap is None else (files, "y")
    if cap is not None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    started = time.perf_counter()
    fitted = hb.GradientBoostingClassifier(**parameters).fit(*given)
    seconds, model = time.perf_counter() - started, fitted.model_
    checksum = zlib.crc32(model.values.tobytes() + model.nodes["feature"].tobytes())
    return seconds, int(megabytes("VmHWM") * 2**20), fitted.n_estimators_, checksum


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50, help="millions of rows to stream")
    parser.add_argument(
        "--rows-in-memory", type=int, default=50, help="millions of rows in the array; 0 skips it"
    )
    parser.add_argument("--cap", type=float, default=4, help="the memory cap, in GB")
    parser.add_argument(
        "--defaults", action="store_true", help="use the default booster, not 100 rounds of depth 6"
    )
    parser.add_argument(
        "--folder", type=Path, help="keep the files here (0.15 GB per million rows)"
    )
    options = parser.parse_args()
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")  # As docs/streaming.md advises.
    parameters = {} if options.defaults else {"n_estimators": 100, "max_depth": 6}
    runs = [
        ("An array in memory", options.rows_in_memory * 10**6, None),
        (f"Parquet, {options.cap:g} GB cap", options.rows * 10**6, int(options.cap * 1e9)),
    ]
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        in_new_process(write_files, folder, max(n_rows for _, n_rows, _ in runs))
        print(
            "| Source | Rows | Rounds | Seconds | Rows per second | Peak memory, GB | Trees' CRC |"
        )
        print("|---|---|---|---|---|---|---|")
        for name, n_rows, cap in (run for run in runs if run[1]):
            files = files_for(folder, n_rows)
            seconds, peak, n_rounds, checksum = in_new_process(measure, files, cap, parameters)
            print(
                f"| {name} | {n_rows:,} | {n_rounds} | {seconds:.1f} | {n_rows / seconds:,.0f} "
                f"| {peak / 1e9:.2f} | {checksum:08x} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

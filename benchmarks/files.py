"""Time reading files, and `hornbeam predict` from start to end: python -m benchmarks.files"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow.csv

import hornbeam as hb


def make_table(n_rows, is_mixed):
    rng = np.random.default_rng(0)
    n_numbers = 5 if is_mixed else 20
    table = pd.DataFrame(rng.normal(50, 20, (n_rows, n_numbers)).round(3)).add_prefix("x")
    if is_mixed:
        for at, n_levels in enumerate((5, 10, 50, 200, 1000)):
            table[f"k{at}"] = "k" + pd.Series(rng.integers(0, n_levels, n_rows)).astype(str)
        table["when"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**8, n_rows), "s")
    return table.assign(y=(table["x0"] * table["x1"] / 50 + rng.normal(size=n_rows)).round(3))


def seconds(function):
    start = perf_counter()
    function()
    return perf_counter() - start


def run_command(*arguments):
    """Seconds, and peak memory in MB. A small parent keeps this process out of the peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "hornbeam", *map(os.fspath, arguments)]
    start = perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", script, *command]).split()[-1])
    return perf_counter() - start, peak / 1024


def main(sizes):
    print("| Table | Rows | MB | read_table, s | pandas.read_csv, s | predict, s | predict, MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path, model, output = (Path(folder) / name for name in ("t.csv", "m.hb", "out.csv"))
        for name, is_mixed in (("21 numbers", False), ("6 numbers, 5 texts, a date", True)):
            sample = make_table(10_000, is_mixed)
            fitted = hb.GradientBoostingRegressor(n_estimators=100)
            fitted.fit(sample.drop(columns="y"), sample["y"]).save(model)
            for n_rows in sizes:
                table = pyarrow.Table.from_pandas(make_table(n_rows, is_mixed))
                pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
                peer = partial(pd.read_csv, parse_dates=["when"] if is_mixed else None)
                ours, theirs = (
                    min(seconds(partial(read, path)) for _ in range(2))
                    for read in (hb.read_table, peer)
                )
                took, peak = run_command("predict", model, path, "-o", output)
                print(
                    f"| {name} | {n_rows:,} | {path.stat().st_size / 1e6:.0f} | {ours:.2f} "
                    f"| {theirs:.2f} | {took:.1f} | {peak:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 1_000_000])

"""The export to C: the time of one row against tl2cgen's library, and the time to compile."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import tl2cgen
import treelite

import hornbeam as hb
from benchmarks.cases import dense_table, noisy_target

_TRAINING_ROWS, _TIMED_ROWS, _COLUMNS, _TURNS = 50_000, 5_000, 28, 7
_SHAPES = ((100, 31), (1000, 31), (100, 255))
_TIMER = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Takes a library, the rows and their number. Prints each row's nanoseconds and prediction. */
int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    int (*ours)(const double *, const char *const *, double *) = dlsym(library, "model_predict");
    void (*theirs)(double *, int, double *) = dlsym(library, "predict");
    const int n_rows = atoi(argv[3]);
    double *rows = malloc(n_rows * COLUMNS * 8), *found = calloc(n_rows, 16);
    if (!fread(rows, n_rows * COLUMNS * 8, 1, fopen(argv[2], "rb"))) return 1;
    for (int row = 0; row < n_rows; row++) {
        struct timespec start, stop;
        clock_gettime(CLOCK_MONOTONIC, &start);
        if (ours) ours(rows + row * COLUMNS, NULL, found + 2 * row + 1);
        else theirs(rows + row * COLUMNS, 0, found + 2 * row + 1);
        clock_gettime(CLOCK_MONOTONIC, &stop);
        found[2 * row] = (stop.tv_sec - start.tv_sec) * 1e9 + (stop.tv_nsec - start.tv_nsec);
    }
    return !fwrite(found, 16, n_rows, stdout);
}
"""


def _build_ours(model: Any, folder: Path) -> tuple[Path, float]:
    """The library, and the seconds that gcc took."""
    model.export(folder / "model.c", coverage=False)
    started, library = time.perf_counter(), folder / "ours.so"
    subprocess.run(
        ["gcc", "-O2", "-shared", "-fPIC", folder / "model.c", "-o", library], check=True
    )
    return library, time.perf_counter() - started


def _build_theirs(booster: Any, folder: Path, quantizes: int) -> tuple[Path, float]:
    started, library = time.perf_counter(), folder / f"theirs{quantizes}.so"
    model = treelite.frontend.from_lightgbm(booster)
    tl2cgen.export_lib(model, "gcc", library, {"quantize": quantizes}, nthread=1)
    return library, time.perf_counter() - started


def _time_rows(libraries: list[Path], X: Any, folder: Path) -> list[tuple[float, float]]:
    """For each, the median and the 99th percentile in µs, each the best of some turns."""
    (folder / "timer.c").write_text(_TIMER)
    timer, rows = folder / "timer", folder / "rows"
    subprocess.run(["gcc", "-O2", f"-DCOLUMNS={_COLUMNS}", f"{timer}.c", "-o", timer], check=True)
    X.astype(np.float64).tofile(rows)
    found = np.array(
        [
            np.frombuffer(subprocess.check_output([timer, library, rows, str(len(X))]))
            for _ in range(_TURNS)
            for library in libraries
        ]
    ).reshape(_TURNS, len(libraries), -1, 2)
    np.testing.assert_allclose(found[0, :, :, 1] - found[0, 0, :, 1], 0, atol=1e-9)
    return (np.percentile(found[..., 0], [50, 99], axis=2).min(axis=1).T / 1e3).tolist()


def table(seed: int) -> Iterator[list[str]]:
    """tl2cgen is built with and without `quantize`, and its faster library counts."""
    yield [
        *("Model", "Hornbeam, µs", "99th percentile", "tl2cgen, µs", "99th percentile"),
        *("Speed-up", "Compiling ours, s", "Compiling theirs, s"),
    ]
    rng = np.random.default_rng(seed)
    X, signal = dense_table(_TRAINING_ROWS + _TIMED_ROWS, _COLUMNS, rng)
    X, y = X.astype(np.float64), noisy_target(signal, "regression", rng)[:_TRAINING_ROWS]
    train, new = X[:_TRAINING_ROWS], X[_TRAINING_ROWS:]
    with TemporaryDirectory() as name:
        folder = Path(name)
        for n_trees, n_leaves in _SHAPES:
            source = lightgbm.LGBMRegressor(n_estimators=n_trees, num_leaves=n_leaves, verbose=-1)
            built = [_build_ours(hb.from_model(source.fit(train, y)), folder)]
            built += [_build_theirs(source.booster_, folder, quantizes) for quantizes in (0, 1)]
            ours, *others = _time_rows([library for library, _ in built], new, folder)
            theirs = min(others)
            yield [
                f"LightGBM, {n_trees:,} trees of {n_leaves} leaves",
                *(f"{value:.2f}" for value in (*ours, *theirs)),
                f"{theirs[0] / ours[0]:.1f}×",
                *(f"{built[at][1]:.1f}" for at in (0, 1 + others.index(theirs))),
            ]
        for title, model in {
            "Booster, 1,000 trees of depth 6": hb.GradientBoostingRegressor(n_estimators=1000),
            "Default forest": hb.RandomForestRegressor(),
        }.items():
            library, seconds = _build_ours(model.fit(train, y), folder)
            times = (f"{value:.2f}" for value in _time_rows([library], new, folder)[0])
            yield [
                f"{title}, {len(model.model_.nodes):,} nodes",
                *times,
                "",
                "",
                "",
                f"{seconds:.1f}",
                "",
            ]

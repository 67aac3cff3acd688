"""On a machine with a GPU: run the device's tests, then time it. `python -m benchmarks.gpu`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import xgboost
from sklearn.metrics import log_loss

import hornbeam as hb

REPEATS, HELD_OUT, WARM_UP_ROWS = 3, 200_000, 20_000


def make_table(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:20].sum(axis=1) / 4
    return X, (signal + rng.logistic(size=n_rows) > 0).astype(np.int8)


def make_models(n_trees: int, depth: int) -> dict:
    shared = {"n_estimators": n_trees, "max_depth": depth, "learning_rate": 0.1}
    ours = shared | {"l2_regularization": 1.0, "min_child_weight": 1.0, "max_bins": 255}
    models = {
        "Hornbeam, GPU": hb.GradientBoostingClassifier(device="cuda", **ours),
        f"Hornbeam, {os.cpu_count()} CPU threads": hb.GradientBoostingClassifier(n_jobs=-1, **ours),
    }
    if xgboost.build_info()["USE_CUDA"]:
        peer = xgboost.XGBClassifier(device="cuda", tree_method="hist", max_bin=255, **shared)
        models[f"XGBoost {xgboost.__version__}, GPU"] = peer
    else:
        print("This XGBoost has no GPU support, so the only comparison is with Hornbeam's CPU.")
    return models


def time_fits(n_rows: int, n_columns: int, n_trees: int, depth: int) -> None:
    X, y = make_table(n_rows + HELD_OUT, n_columns)
    models = make_models(n_trees, depth)
    print(f"{n_rows:,} × {n_columns} float32 in host memory, {n_trees} trees of depth {depth}.\n")
    print(f"| | First small fit (s) | Fit, best of {REPEATS} (s) | Held-out log loss |")
    print("|---|---|---|---|")
    for name, model in models.items():
        seconds = []
        for count in [min(WARM_UP_ROWS, n_rows)] + [n_rows] * REPEATS:
            started = time.perf_counter()
            model.fit(X[:count], y[:count])
            seconds.append(time.perf_counter() - started)
        loss = log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))
        print(f"| {name} | {seconds[0]:.2f} | {min(seconds[1:]):.2f} | {loss:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 10_000_000, "columns": 100, "trees": 100, "depth": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
        sys.exit("NUMBA_ENABLE_CUDASIM is set, and the simulator's times mean nothing. Unset it.")
    tests = [sys.executable, "-m", "pytest", "-n0", "-x", "--tb=short", "tests/cuda/fitting.py"]
    if subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode:
        sys.exit("The tests failed, so nothing was timed.")
    time_fits(given.rows, given.columns, given.trees, given.depth)


if __name__ == "__main__":
    main()

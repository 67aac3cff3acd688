"""Time for a new process to fit and predict a small table, with and without cached kernels."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_TABLE = """
import numpy as np, hornbeam as hb
rng = np.random.default_rng(0)
X = {"size": rng.normal(size=500), "kind": rng.choice(["a", "b", "c"], 500)}
y = X["size"] + (X["kind"] == "b")
"""
_PROGRAMS = {
    "Regression": _TABLE + "hb.GradientBoostingRegressor().fit(X, y).predict(X)",
    "Classification": _TABLE + "hb.GradientBoostingClassifier().fit(X, y > 0).predict(X)",
}


def _seconds(program: str, cache: Path) -> float:
    environment, started = os.environ | {"NUMBA_CACHE_DIR": str(cache)}, time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", program], env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - started


def table() -> Iterator[list[str]]:
    yield ["Job", "Empty cache, s", "After that, s"]
    for name, program in _PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (_seconds(program, Path(cache)) for _ in range(4))
        yield [name, f"{cold:.1f}", f"{min(warm):.2f}"]

"""Time for a new process to do a first job, with and without cached kernels."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import hornbeam

_EXAMPLE = Path(__file__).parents[1] / "examples" / "first_model.py"
_TABLE = """
import numpy as np, hornbeam as hb
rng = np.random.default_rng(0)
X = {"size": rng.normal(size=500), "kind": rng.choice(["a", "b", "c"], 500)}
y = X["size"] + (X["kind"] == "b")
"""
_LOADED = _TABLE + "model = hb.load('model.hb')\n"
_JOBS = {
    "`examples/first_model.py`": [str(_EXAMPLE)],
    "Default booster, 500 rows": ["-c", _TABLE + "hb.GradientBoostingRegressor().fit(X, y)"],
    "Default forest, 500 rows": ["-c", _TABLE + "hb.RandomForestRegressor().fit(X, y)"],
    "`hornbeam fit`, 500 rows": ["-m", "hornbeam", "fit", "t.csv", "--target", "y", "-o", "t.hb"],
    "Load, predict 100,000 rows": [
        "-c",
        _LOADED + "model.predict({name: np.tile(X[name], 200) for name in X})",
    ],
    "Load, explain 500 rows": ["-c", _LOADED + "model.explain(X)"],
    "`hornbeam warmup`": ["-m", "hornbeam", "warmup"],
}
_PREPARATION = """
hb.GradientBoostingRegressor(n_estimators=100).fit(X, y).save("model.hb")
rows = np.column_stack([*X.values(), y])
np.savetxt("t.csv", rows, "%s", ",", header="size,kind,y", comments="")
"""


def write_bytecode() -> None:
    """Compile Hornbeam's bytecode, as pip does when it installs. A checkout may have none."""
    compileall.compile_dir(Path(hornbeam.__file__).parent, quiet=1)


def _seconds(arguments: list[str], folder: str, **variables: str) -> float:
    command, started = [sys.executable, *arguments], time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started


def table() -> Iterator[list[str]]:
    yield ["Job", "Empty cache, s", "Filled cache, s"]
    write_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        _seconds(["-c", _TABLE + _PREPARATION], folder)
        for name, arguments in _JOBS.items():
            cache = tempfile.mkdtemp(dir=folder)
            cold, *warm = (_seconds(arguments, folder, NUMBA_CACHE_DIR=cache) for _ in range(3))
            yield [name, f"{cold:.1f}", f"{min(warm):.2f}"]

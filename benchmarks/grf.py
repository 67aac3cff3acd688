"""Run R's package grf on arrays. `Rscript` must be on the path."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import numpy as np


def run_grf(fit: str, result: str, threads: int, **arrays: np.ndarray) -> tuple[float, np.ndarray]:
    """The seconds that the R expression `fit` takes, and `result`, in which the fit is `model`."""
    with tempfile.TemporaryDirectory() as folder:
        lines = ["library(grf)", f"threads <- {threads}"]
        for name, values in arrays.items():
            np.asarray(values, np.float64).T.tofile(Path(folder) / name)
            read = f'readBin("{name}", "double", {values.size})'
            lines.append(
                f"{name} <- {read if values.ndim == 1 else f'matrix({read}, {len(values)})'}"
            )
        lines.append(f'seconds <- system.time(model <- {fit})[["elapsed"]]')
        lines.append(f'writeBin(c(seconds, {result}), "result")')
        subprocess.run(
            ["Rscript", "-e", "; ".join(lines)], cwd=folder, check=True, capture_output=True
        )
        found = np.fromfile(Path(folder) / "result")
    return float(found[0]), found[1:]

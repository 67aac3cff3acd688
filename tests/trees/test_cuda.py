"""The CUDA back end without a GPU. Each check has its own process: see tests/cuda."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

needs_extra = pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is absent")
FIT = "import hornbeam as hb; hb.GradientBoostingRegressor(device='cuda').fit([[0], [1]], [0, 1])"


def run(*arguments, simulated=False):
    settings = {"NUMBA_ENABLE_CUDASIM": str(int(simulated)), "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | settings,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )


@needs_extra
def test_the_simulator_gives_the_cpus_trees():
    result = run("-m", "pytest", "-n0", "tests/cuda/fitting.py", simulated=True)
    assert result.returncode == 0, result.stdout


@needs_extra
def test_every_kernel_compiles_to_ptx():
    result = run("-m", "pytest", "-n0", "tests/cuda/compiling.py")
    assert result.returncode == 0, result.stdout


@needs_extra
def test_no_gpu_is_an_error():
    assert "RuntimeError: device='cuda' found no NVIDIA GPU" in run("-c", FIT).stderr


def test_no_extra_is_an_error_that_names_it():
    result = run("-c", f"import sys; sys.modules['numba_cuda'] = None; {FIT}")
    assert "MissingExtraError: device='cuda' needs the 'cuda' extra" in result.stderr

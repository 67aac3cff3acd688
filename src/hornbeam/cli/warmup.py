"""hornbeam warmup"""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from itertools import groupby
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from hornbeam.jit.kernels import Kernel

_WITH_KERNELS = (
    "jit",
    "core",
    "data",
    "trees",
    "inference",
    "explain",
    "learners",
)
"""The other packages need extras, or take long to import."""
_MOST_PROCESSES = 8
_KERNELS_A_PROCESS = 12
"""A process takes about as long to start as this many kernels take to compile."""


@click.command()
def warmup() -> None:
    """Compile every kernel now, so that no later run waits for it."""
    import joblib

    from hornbeam.jit.cache import folder

    if folder() is None:
        raise ValueError("There is no private, writable cache folder. Set NUMBA_CACHE_DIR to one.")
    kernels = every_kernel()
    missing = [name for name, kernel in kernels.items() if not kernel.is_cached]
    count = min(joblib.cpu_count(), _MOST_PROCESSES, -(-len(missing) // _KERNELS_A_PROCESS))
    if missing:
        print(f"Compiling {len(missing)} kernels.", flush=True)
        # One process compiles a module's kernels, since they share inline functions.
        modules = groupby(missing, lambda name: kernels[name].function.__module__)
        joblib.Parallel(count)(joblib.delayed(_compile)(list(names)) for _, names in modules)
    if not all(kernels[name].is_cached for name in missing):
        raise OSError(f"Cannot write to {folder()}. Free some space, or set NUMBA_CACHE_DIR.")
    print(f"{len(kernels)} kernels are ready in {folder()}.")


@cache
def every_kernel() -> dict[str, Kernel]:
    from hornbeam.jit.kernels import KERNELS

    for package in (import_module(f"hornbeam.{name}") for name in _WITH_KERNELS):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    return {name: kernel for name, kernel in KERNELS.items() if name.startswith("hornbeam.")}


def _compile(names: list[str]) -> None:
    kernels = every_kernel()
    for name in names:
        kernels[name].compile()

"""Numba's environment variables, read once, so that code never differs from its cache's key."""

from __future__ import annotations

import os

from llvmlite import binding


def _features(processor: str) -> str:
    return "" if processor == "generic" else str(binding.get_host_cpu_features().flatten())


CACHE_DIR = os.environ.get("NUMBA_CACHE_DIR", "")
IS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")
PROCESSOR = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", _features(PROCESSOR))

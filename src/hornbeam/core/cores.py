"""How many cores a thread may keep busy, given the machine and the limits set by its callers."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

from hornbeam.deferred import deferred

joblib, threadpoolctl = deferred("joblib"), deferred("threadpoolctl")
MAX_THREADS = 256


class _Limit(threading.local):
    n_threads = MAX_THREADS


_limit = _Limit()


def usable_cores() -> int:
    return min(_machine_cores(), thread_limit())


def thread_limit() -> int:
    """The lowest limit in force on this thread, or `MAX_THREADS`. It imports no library."""
    limits = [_limit.n_threads]
    # joblib and Dask tell their worker processes their part of the cores through this variable.
    if (variable := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(variable):
        limits.append(int(variable))
    if "threadpoolctl" in sys.modules:
        limits += filter(None, (pool.num_threads for pool in _native_pools()))
    if "joblib" in sys.modules:
        limits.append(_joblib_limit())
    return max(min(limits), 1)


def set_thread_limit(n_threads: int) -> None:
    """Set a new thread's limit, since it does not inherit those of OpenMP and joblib."""
    _limit.n_threads = n_threads


@contextmanager
def limited_to(n_jobs: Any) -> Iterator[None]:
    """Apply a positive `n_jobs` to work that takes no such argument, such as reading a file."""
    before = _limit.n_threads
    if isinstance(n_jobs, Integral) and int(n_jobs) > 0:
        _limit.n_threads = min(before, int(n_jobs))
    try:
        yield
    finally:
        _limit.n_threads = before


def _machine_cores() -> int:
    return _count_cores(os.getpid(), int(time.monotonic()))


@lru_cache(maxsize=1)
def _count_cores(process: int, second: int) -> int:
    """Remembered for a second, because it reads files."""
    return int(joblib.cpu_count())


@cache
def _native_pools() -> list[Any]:
    """The OpenMP and BLAS libraries whose sizes tell what `threadpool_limits` has set.

    OpenMP alone would not do, since the first use of an estimator loads it, which may be after
    the limit was set. A BLAS that has a variable such as MKL_NUM_THREADS has a limit that is
    meant for it alone, and is left out.
    """
    pools = threadpoolctl.ThreadpoolController().lib_controllers
    return [pool for pool in pools if f"{pool.internal_api.upper()}_NUM_THREADS" not in os.environ]


def _joblib_limit() -> int:
    # With a caller's preference for threads, it would answer 1 whatever `n_jobs` was.
    backend, n_jobs = joblib.parallel.get_active_backend(prefer=None, require=None)
    if n_jobs:  # From `parallel_config`.
        return int(n_jobs if n_jobs > 0 else _machine_cores() + 1 + n_jobs)
    if not backend.nesting_level:
        return MAX_THREADS
    worker = threading.current_thread()
    if worker is threading.main_thread():  # The "multiprocessing" back end sets no variable.
        return MAX_THREADS if "OMP_NUM_THREADS" in os.environ else 1
    # Worker threads have a separate class, so they can be counted.
    return _machine_cores() // sum(type(thread) is type(worker) for thread in threading.enumerate())

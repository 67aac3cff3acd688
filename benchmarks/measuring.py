"""The time and peak memory of one call."""

from __future__ import annotations

import multiprocessing
import re
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_STATUS = Path("/proc/self/status")


class Cost(NamedTuple):
    megabytes: float
    seconds: float


def megabytes(field: str) -> float:
    """Of this process: "VmRSS" now, or "VmHWM" at its peak."""
    found = re.search(rf"{field}:\s+(\d+) kB", _STATUS.read_text())
    assert found is not None
    return int(found[1]) / 1024


def cost(call: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> Cost:
    """Memory is the peak beyond what the process held before."""
    Path("/proc/self/clear_refs").write_text("5")  # Linux: forget the peak so far.
    before, started = megabytes("VmRSS"), clock()
    call()
    return Cost(megabytes("VmHWM") - before, clock() - started)


def best_seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    return min(timeit.repeat(call, "gc.enable()", number=1, repeat=repeats))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in a new process, where no memory freed by earlier calls can be reused uncounted."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

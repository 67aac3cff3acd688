"""Allocate large arrays in memory while there is enough, and then in mapped temporary files."""

from __future__ import annotations

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.jit import Array, aligned_empty

SMALL_BYTES = 2**27
"""Less than this is not worth asking the system about."""
VECTOR_BYTES = 32
"""About what a fit needs for each row, beside its codes."""
_BYTES_A_WRITE = 2**24
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CGROUP_FILES = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
"""For versions 2 and 1: the limit's file, and the counts of what cannot be given back."""


def free_memory() -> float:
    """The bytes that this process can still allocate, under every limit that applies to it."""
    import psutil  # Few runs get here.

    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(kind)[0]
            free.append(math.inf if limit == psutil.RLIM_INFINITY else limit - size)
        free += _free_in_cgroups()
    return min(free)


def _free_in_cgroups() -> Iterator[int]:
    """A group's ancestors limit it too, and a container sees only the last of them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        (limit_file, held), path = _CGROUP_FILES[controller], Path(name.lstrip("/"))
        for group in (_CGROUPS / controller / part for part in (path, *path.parents)):
            with suppress(OSError, ValueError):  # The limit is absent, or "max".
                limit = int((group / limit_file).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield limit - sum(int(counts.get(count, 0)) for count in held)


def fits_in_memory(n_bytes: float) -> bool:
    """Half is left for whatever else the fit, or the user, will need."""
    return n_bytes < SMALL_BYTES or n_bytes <= free_memory() / 2


def large_empty(size: int, dtype: Any, still_needed: float = 0) -> Array:
    """In memory if there is space for it and `still_needed` bytes more, and otherwise in a file."""
    n_bytes = size * np.dtype(dtype).itemsize
    if n_bytes <= SMALL_BYTES or fits_in_memory(n_bytes + still_needed):
        return aligned_empty(size, dtype)
    return _mapped_empty(size, dtype)


def spilled(by_row: Array) -> Array:
    """For an array that is seldom read: itself, or a copy in a file if memory is short."""
    if by_row.nbytes <= SMALL_BYTES or fits_in_memory(2 * VECTOR_BYTES * by_row.shape[-1]):
        return by_row
    copy = _mapped_empty(by_row.size, by_row.dtype).reshape(by_row.shape)
    copy[:] = by_row
    return copy


def _mapped_empty(size: int, dtype: Any) -> Array:
    """Its file has no name, so nobody else can open it, and it goes however the process ends."""
    n_bytes = size * np.dtype(dtype).itemsize
    with writing_scratch(), tempfile.TemporaryFile(dir=scratch_folder()) as file:
        # A write through the map to a full disk would kill the process, so space is reserved now.
        if n_bytes > shutil.disk_usage(scratch_folder()).free:
            raise OSError(f"{n_bytes / 1e9:.1f} GB are needed")
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        else:
            for start in range(0, n_bytes, _BYTES_A_WRITE):
                file.write(bytes(min(_BYTES_A_WRITE, n_bytes - start)))
        return np.asarray(np.memmap(file, dtype, "r+", shape=size))


def scratch_folder() -> str:
    """/tmp is often held in memory, and /var/tmp is the place for large files."""
    is_usable = os.name == "posix" and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if is_usable else tempfile.gettempdir()


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot write a temporary file in {scratch_folder()}: {error.strerror or error}. "
            "Set TMPDIR to a folder on a disk with enough space."
        ) from error

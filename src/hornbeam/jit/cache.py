"""Machine code on disk, one file a kernel.

An entry is a SHA-256 digest, a line of JSON and an object file. Its name holds a hash of the
kernel's module and of every module of the package that this one imports, so an edit to a callee
is never missed. Entries are replaced whole, so writers need no lock, and one that fails its digest
is compiled again. A folder that cannot be used means compiling in each process, not an error.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba
import platformdirs
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features

from hornbeam.files import replacing

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (hornbeam[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_UNUSED_SECONDS = 60 * 24 * 3600


class Entry(NamedTuple):
    symbol: str
    callees: list[str]
    code: bytes


def load(name: str, module: str) -> Entry | None:
    path = _path(name, module)
    if path is None:
        return None
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, body = content[:32], content[32:]
    if _seal(path, body) != digest:
        return None
    header, code = body.split(b"\n", 1)
    symbol, callees = json.loads(header)
    return Entry(symbol, callees, code)


def save(name: str, module: str, entry: Entry) -> None:
    path = _path(name, module)
    if path is None:
        return
    body = json.dumps([entry.symbol, entry.callees]).encode() + b"\n" + entry.code
    with suppress(OSError):
        with replacing(path, durable=False) as draft:
            draft.write_bytes(_seal(path, body) + body)
        for outdated in set(path.parent.glob(f"{name}-*")) - {path}:
            outdated.unlink()


def _seal(path: Path, body: bytes) -> bytes:
    """It covers the name, so that one kernel's code is never run as another's."""
    return hashlib.sha256(path.name.encode() + body).digest()


@cache
def folder() -> Path | None:
    """The folder for this installation and processor, if one is private and writable."""
    chosen = numba.config.CACHE_DIR
    try:
        root = Path(chosen) / "hornbeam" if chosen else platformdirs.user_cache_path("hornbeam")
        path = root / f"kernels-{_digest(repr(_environment()).encode())}"
        if not (chosen or root.is_absolute()):  # An older platformdirs leaves the "~" there.
            return None
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        if not (_is_private(root) and _is_private(path)):
            return None
    except (OSError, RuntimeError):  # The second is for a user who has no home.
        return None
    with suppress(OSError):
        os.utime(path)
        for other in root.glob("kernels-*"):
            if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other)
    return path


def _is_private(path: Path) -> bool:
    """Entries are run, so nobody but the user and the administrator may have written them."""
    if sys.platform == "win32":
        return True
    status = path.stat()
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.getuid(), 0) and not shared


def _environment() -> tuple[object, ...]:
    """The processor counts only as far as the code is made for it, so that an image can travel."""
    config = numba.config
    processor = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return (
        (str(_PACKAGE), numba.__version__, llvmlite.__version__, binding.get_process_triple()),
        (processor, features, config.OPT, config.BOUNDSCHECK),
    )


def _path(name: str, module: str) -> Path | None:
    parent = folder()
    if parent is None or not module.startswith("hornbeam."):
        return None
    return parent / f"{name}-{_source_key(module)}"


@cache
def _source_key(module: str) -> str:
    reached, waiting = set(), [module]
    while waiting:
        current = waiting.pop()
        if current not in reached:
            reached.add(current)
            for package, names in _IMPORT.findall(_source(current)):
                waiting.append(package := package.decode())
                if _is_package(package):
                    waiting += [f"{package}.{name}" for name in re.findall(r"\w+", names.decode())]
    return _digest(b"".join(_source(name) for name in sorted(reached)))


@cache
def _is_package(module: str) -> bool:
    return _PACKAGE.joinpath(*module.split(".")[1:]).is_dir()


@cache
def _source(module: str) -> bytes:
    """A module's text; empty if the name is that of something inside a module."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    for file in (path / "__init__.py", path.with_suffix(".py")):
        if file.is_file():
            return file.read_bytes()
    return b""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

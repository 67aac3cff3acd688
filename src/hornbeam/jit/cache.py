"""Machine code on disk, one file a kernel.

An entry is a SHA-256 digest, a line of JSON and an object file. Its name holds a hash of the
compiler, of the kernel's module and of every module of the package that this one imports, so an
edit to a callee is never missed.

Entries are replaced whole, so writers need no lock, and one that fails its digest is compiled
again. A folder that cannot be used means compiling in each process, not an error.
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
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import platformdirs
from llvmlite import binding

from hornbeam.files import replacing
from hornbeam.jit import settings

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"\nfrom (hornbeam[\w.]*) import (\([^)]*|.*)")
_UNUSED_SECONDS = 60 * 24 * 3600


class CompiledKernel(NamedTuple):
    symbol: str
    callees: list[str]
    code: bytes


def load(name: str, module: str) -> CompiledKernel | None:
    path = _path(name, module)
    if path is None:
        return None
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, body = content[:32], content[32:]
    if _checksum(path, body) != digest:
        return None
    header, code = body.split(b"\n", 1)
    symbol, callees = json.loads(header)
    return CompiledKernel(symbol, callees, code)


def save(name: str, module: str, entry: CompiledKernel) -> None:
    path = _path(name, module)
    if path is None:
        return
    body = json.dumps([entry.symbol, entry.callees]).encode() + b"\n" + entry.code
    with suppress(OSError):
        with replacing(path, durable=False) as draft:
            draft.write_bytes(_checksum(path, body) + body)
        for outdated in set(path.parent.glob(f"{name}-*")) - {path}:
            outdated.unlink()


def _checksum(path: Path, body: bytes) -> bytes:
    """The file's name is included, so that one kernel's code is never run as another's."""
    return hashlib.sha256(path.name.encode() + body).digest()


@cache
def folder() -> Path | None:
    """The folder for this installation and processor, if one is private and writable."""
    chosen = settings.CACHE_DIR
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
    """What the machine code depends on. Naming a processor lets other machines use the cache."""
    return (
        (str(_PACKAGE), _numba_version(), llvmlite.__version__, binding.get_process_triple()),
        (settings.PROCESSOR, settings.FEATURES, settings.IS_CHECKED, object.__basicsize__),
    )


def _numba_version() -> bytes:
    """The contents of Numba's version file. Importing Numba or its metadata would slow startup."""
    spec: Any = find_spec("numba")
    return Path(spec.origin).with_name("_version.py").read_bytes()


def _path(name: str, module: str) -> Path | None:
    parent = folder()
    if parent is None or not module.startswith("hornbeam."):
        return None
    return parent / f"{name}-{_source_key(module)}"


def note_sources(module: str) -> None:
    """Hash a module's sources at import, since an upgrade may replace the files afterwards."""
    if module.startswith("hornbeam."):
        _source_key(module)


@cache
def _source_key(module: str) -> str:
    reached, waiting = set(), [module, "hornbeam.jit.compiler"]
    while waiting:
        if (current := waiting.pop()) not in reached:
            reached.add(current)
            waiting += _source(current).imports
    return _digest("".join(_source(name).digest for name in sorted(reached)).encode())


class _ModuleSource(NamedTuple):
    digest: str
    imports: list[str]


@cache
def _source(module: str) -> _ModuleSource:
    """A module's digest and imports. Both are empty for a name that is not a module."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    try:
        text = (
            path / "__init__.py" if _is_package(module) else path.with_suffix(".py")
        ).read_bytes()
    except FileNotFoundError:
        return _ModuleSource("", [])
    imports = []
    for package, names in _IMPORT.findall(text.decode()):
        imports.append(package)
        if _is_package(package):
            imports += [f"{package}.{name}" for name in re.findall(r"\w+", names)]
    return _ModuleSource(_digest(text), imports)


@cache
def _is_package(module: str) -> bool:
    return _PACKAGE.joinpath(*module.split(".")[1:]).is_dir()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

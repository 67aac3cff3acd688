"""Writing a file so that a reader sees the old one or the new one, never a part."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_IN_USE = (5, 32)
"""The errors of Windows for renaming a file, or over a file, that is open."""
_PAUSES = (0, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """For a block that only writes: its errors name `path`, not a temporary file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file whole or not at all."""
    with replacing(path) as draft, naming(path):
        draft.write_bytes(content)


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    target = _checked_target(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if target.exists():  # It may be private, and a kill would leave the draft behind.
            draft.touch(0o600)
        yield draft
        with naming(path):
            if durable:
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            _rename(draft, target)
    except OSError as error:
        if error.filename == str(draft) or (error.errno in _NO_ROOM and error.filename is None):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    """A reader or a virus scanner has a file open only for a moment, so it is waited for."""
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            draft.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
    raise PermissionError(errno.EACCES, "It is open in another program, or access is denied")


def _checked_target(path: str | os.PathLike[str]) -> Path:
    if Path(path).is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give a file name.")
    if Path(path).exists():
        if not Path(path).is_file():
            raise OSError(f"Cannot write {path}: it is not a regular file. Give a file name.")
        if not os.access(path, os.W_OK):  # Renaming would replace it all the same.
            raise PermissionError(f"Cannot write {path}: it is read-only.")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    return target

"""The files that a path, a folder, a pattern or a list of them stands for."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hornbeam.data.errors import listing

PathLike = str | os.PathLike[str]
_SUFFIXES = {"", ".csv", ".tsv", ".txt", ".gz", ".parquet", ".parq", ".pq", ".xlsx", ".xls", ".ods"}
_WILDCARD = re.compile(r"[*?[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Listed(NamedTuple):
    name: str
    path: Path
    constants: dict[str, str]
    """The columns that its folders add, such as `year` for a folder year=2024."""
    stamp: tuple[int, ...]

    def require_unchanged(self) -> None:
        if not self.path.exists() or _stamp(self.path) != self.stamp:
            raise ValueError(f"{self.name} has changed since it was first read. Start again.")


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def list_files(given: Sequence[PathLike], notify: Callable[[str], None]) -> list[Listed]:
    """In the order given, and within a folder or a pattern by name."""
    if not given:
        raise ValueError("The list of files is empty.")
    return [file for one in given for file in _expand(one, notify)]


def _expand(given: PathLike, notify: Callable[[str], None]) -> Iterator[Listed]:
    path = Path(given)
    if path.exists():  # Even if its name has a wildcard in it.
        base, matches = path, [path]
    elif _WILDCARD.search(str(given)):
        base = Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))
        matches = sorted(map(Path, glob.glob(str(given), recursive=True)))  # noqa: PTH207
    else:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(given))
    found: dict[Path, None] = {}
    for match in matches:
        if not _is_hidden(match.relative_to(base)):
            found |= dict.fromkeys(_tables_in(match, notify) if match.is_dir() else [match])
    if not found:
        raise ValueError(f"There is no table file in {given}.")
    for file in found:
        if not file.is_file():
            raise ValueError(
                f"{file} is not a regular file, so it cannot be read twice. Save it to one, or "
                "read it whole with hornbeam.read_table."
            )
        pairs = (part.partition("=") for part in file.relative_to(base).parts[:-1])
        constants = {
            unquote(name): "" if value == _NO_VALUE else unquote(value)
            for name, has_value, value in pairs
            if name and has_value
        }
        yield Listed(str(file), file.absolute(), constants, _stamp(file))


def _is_hidden(path: Path) -> bool:
    """Writers of Parquet keep their checksums, markers and unfinished work under such names."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def _tables_in(folder: Path, notify: Callable[[str], None]) -> list[Path]:
    below = glob.glob("**", root_dir=folder, recursive=True)  # noqa: PTH207  It follows links.
    files = sorted(folder / name for name in below if not _is_hidden(Path(name)))
    files = [file for file in files if not file.is_dir()]
    if others := [file.name for file in files if file.suffix.lower() not in _SUFFIXES]:
        notify(f"Left out what is not named like a table in {folder}: {listing(others, 3)}.")
    return [file for file in files if file.suffix.lower() in _SUFFIXES]

"""Finished work, kept so that a fit that was stopped need not do it again.

A fit has *jobs*, such as one booster, each known by a key that sums up all that it depends on. A
job's *records* are numbered. A checkpoint file is a line of text and then the entries, appended as
they come; one that was cut short ends the file.
"""

from __future__ import annotations

import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hornbeam.core.model import MODEL_NODE, SAMPLE, FittedTree, Model
from hornbeam.files import naming
from hornbeam.formats.validation import require

KEY_SIZE = 16
STARTED = -1
"""The number of a job's first record, which is empty."""
_FIRST_LINE = b"Hornbeam checkpoint\n"
_CHECK, _ENTRY = struct.Struct("<I"), struct.Struct(f"<{KEY_SIZE}sqQ")
_TREE = struct.Struct("<qd5Q")
_SECONDS_BETWEEN_SYNCS = 5


class Entry(NamedTuple):
    key: bytes
    number: int
    record: bytes


class Checkpoint:
    def __init__(
        self, entries: Sequence[Entry], keep: Callable[[Entry], None], mismatch: str | None
    ) -> None:
        """`mismatch` is the error to raise if the first job is not among the `entries`."""
        self.entries, self.keep, self.mismatch = entries, keep, mismatch if entries else None
        self.started: set[bytes] = set()
        self._jobs: dict[bytes, dict[int, bytes]] = {}
        for key, number, record in entries:
            self._jobs.setdefault(key, {})[number] = record

    def recall(self, key: bytes) -> dict[int, bytes]:
        """Start a job, and return the records that it had before."""
        records = self._jobs.get(key)
        if records is None:
            if self.mismatch is not None:
                raise ValueError(self.mismatch)
            self.note(key, STARTED, b"")
        self.mismatch = None
        self.started.add(key)
        return {number: record for number, record in (records or {}).items() if number != STARTED}

    def note(self, key: bytes, number: int, record: bytes) -> None:
        self.keep(Entry(key, number, record))


@contextmanager
def open_checkpoint(checkpoint: Any) -> Iterator[Checkpoint | None]:
    """For the argument of `fit`. The file is deleted if the block succeeds."""
    if checkpoint is None or isinstance(checkpoint, Checkpoint):
        yield checkpoint
        return
    if not isinstance(checkpoint, str | os.PathLike):
        raise ValueError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
    path = Path(checkpoint)
    if path.exists() and not path.is_file():
        raise ValueError(f"checkpoint names {path}, which is not a regular file.")
    lock, synced = threading.Lock(), time.monotonic()

    def append(entry: Entry) -> None:
        nonlocal synced
        head = _ENTRY.pack(entry.key, entry.number, len(entry.record))
        check = _CHECK.pack(zlib.crc32(entry.record, zlib.crc32(head)))
        with lock, naming(path):
            _append_whole(file, check + head + entry.record)
            if time.monotonic() > synced + _SECONDS_BETWEEN_SYNCS:
                os.fsync(file.fileno())
                synced = time.monotonic()

    # Unbuffered, or closing it would try a failed write again.
    with path.open("a+b", buffering=0) as file:
        mismatch = (
            f"The checkpoint {path} is of another fit: the data, a parameter or the seed differs. "
            "Repeat that fit, delete the file, or give another path."
        )
        with naming(path), path.open("rb") as reader:
            if not os.fstat(file.fileno()).st_size:
                _append_whole(file, _FIRST_LINE)
            entries, whole_size = _read_entries(reader, path)
            file.truncate(whole_size)
        yield Checkpoint(entries, append, mismatch)
    path.unlink(missing_ok=True)


def _append_whole(file: BinaryIO, content: bytes) -> None:
    """A failed write leaves no part behind, which would hide every entry after it."""
    size, rest = os.fstat(file.fileno()).st_size, memoryview(content)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except OSError:
        with suppress(OSError):
            file.truncate(size)
        raise


def _read_entries(file: BinaryIO, path: Path) -> tuple[list[Entry], int]:
    """The whole entries, and the position after the last."""
    size, entries = os.fstat(file.fileno()).st_size, []
    if file.read(len(_FIRST_LINE)) != _FIRST_LINE:
        raise ValueError(f"{path} exists, and is not a checkpoint. Give another path.")
    while (whole := file.tell()) + _CHECK.size + _ENTRY.size <= size:
        (check,), head = _CHECK.unpack(file.read(_CHECK.size)), file.read(_ENTRY.size)
        key, number, length = _ENTRY.unpack(head)
        record = file.read(min(length, size - file.tell()))
        if zlib.crc32(record, zlib.crc32(head)) != check:
            break
        entries.append(Entry(key, number, record))
    return entries, whole


def pack_trees(trees: Sequence[FittedTree]) -> bytes:
    chunks: list[bytes] = []
    for tree in trees:
        parts = tree.nodes, tree.values, tree.sets, tree.impurities, tree.samples
        chunks += [_TREE.pack(tree.output, tree.weight, *map(len, parts)), *parts]
    return b"".join(chunks)


def unpack_trees(record: bytes, blank: Model) -> list[FittedTree]:
    """The trees of a member or round. Only sizes are checked; `check_model` does the rest."""
    trees: list[FittedTree] = []
    place = 0
    while place + _TREE.size <= len(record) and len(trees) < blank.n_outputs:
        output, weight, *sizes = _TREE.unpack_from(record, place)
        place, parts = place + _TREE.size, []
        for size in sizes:
            parts.append(record[place : (place := place + size)])
        nodes, values, sets, impurities, samples = parts
        trees.append(FittedTree(nodes, values, sets, output, impurities, samples, weight))
    require(place == len(record), "a record has the wrong length")
    expected = [(output, 1) for output in range(0, blank.n_outputs, blank.width)]
    require(
        [(tree.output, tree.weight) for tree in trees] == expected, "a record has the wrong trees"
    )
    require(all(_is_whole(tree, blank) for tree in trees), "a tree's parts do not match")
    return trees


def _is_whole(tree: FittedTree, blank: Model) -> bool:
    n_nodes, rest = divmod(len(tree.nodes), MODEL_NODE.itemsize)
    n_rows, more = divmod(len(tree.values), 8 * blank.width)
    return (
        rest == more == len(tree.samples) % SAMPLE.itemsize == 0
        and n_rows <= n_nodes
        and len(tree.impurities) in (0, 8 * n_nodes)
        and not (blank.combination == "sum" and (tree.impurities or tree.samples))
    )


@contextmanager
def reading_records() -> Iterator[None]:
    """A checksum shows only that a record is as it was written, not that a fit wrote it."""
    try:
        yield
    except (ValueError, struct.error) as error:
        raise ValueError(f"The checkpoint is damaged: {error}. Delete it and fit again.") from None

"""Number the distinct cells of a text, so that Python need only see each of them once.

Each is an *entry* in a hash table. A *list* is cells that each end in a carriage return, which no
cell holds.
"""

from __future__ import annotations

import os
from typing import Annotated

import numpy as np

from hornbeam.data.files.boundaries import PADDING
from hornbeam.data.files.plain_cells import word_at
from hornbeam.jit import Array, Bytes, Int32s, Int64s, Struct, copy, inline, kernel, record
from hornbeam.jit.simd import where

_CELL_END = ord("\r")
_MIXER = 0x2545F4914F6CDD1D
_ENTRY = record(
    head=np.int64,  # Its first eight bytes.
    tail=np.int64,  # Its last eight, if it has more.
    start=np.int64,
    size=np.int32,
    column=np.int32,
    code=np.int64,
)


class Book(Struct):
    text: Bytes
    entries: Annotated[Array, _ENTRY]
    """The first is spare, and its `code` counts the others, with any that found no room."""
    slots: Int32s
    counts: Int64s
    """Of each column's entries."""
    seed: int


def new_book(text: Array, width: int, room: int) -> Book:
    entries = np.empty(room + 1, _ENTRY)
    entries[0] = 0
    slots = np.zeros(2 << room.bit_length(), np.int32)
    seed = int.from_bytes(os.urandom(7))  # So that no file can be made to collide.
    return Book(text, entries, slots, np.zeros(width, np.int64), seed)


@inline
def is_overfull(book: Book) -> bool:
    return book.entries[0].code >= len(book.entries)


@inline
def _mixed(key: int, word: int) -> int:
    key = (key ^ word) * _MIXER
    return key ^ (key >> 32)


@kernel
def code_of(book: Book, column: int, start: int, size: int) -> int:
    """The cell's number among its column's entries."""
    text, entries, slots = book.text, book.entries, book.slots
    unused = 32 - 4 * min(size, 8)
    head = word_at(text, start) << unused << unused
    tail = where(size > 8, word_at(text, start + max(size - 8, 0)), 0)
    key, at = _mixed(book.seed + (column << 32) + size, head), 8
    while at < size - 8:
        key, at = _mixed(key, word_at(text, start + at)), at + 8
    slot = (_mixed(key, tail) * _MIXER >> 32) & (len(slots) - 1)
    while slots[slot]:
        entry = entries[slots[slot]]
        apart = (entry.head ^ head) | (entry.tail ^ tail)
        apart, at = apart | (entry.size ^ size) | (entry.column ^ column), 8
        while (apart == 0) & (at < size - 8):
            apart, at = word_at(text, start + at) ^ word_at(text, entry.start + at), at + 8
        if apart == 0:
            return entry.code
        slot = (slot + 1) & (len(slots) - 1)
    entries[0].code += 1
    if is_overfull(book):
        return 0
    slots[slot] = entries[0].code
    new = entries[entries[0].code]
    new.head, new.tail, new.start, new.size = head, tail, start, size
    new.column, new.code = column, book.counts[column]
    book.counts[column] += 1
    return new.code


@kernel
def _write_lists(book: Book, places: Int64s, lists: Bytes) -> None:
    """`places` go from each column's start to its end."""
    for number in range(1, book.entries[0].code + 1):
        entry = book.entries[number]
        at = places[entry.column]
        copy(book.text[entry.start : entry.start + entry.size], lists[at:])
        lists[at + entry.size] = _CELL_END
        places[entry.column] = at + entry.size + 1


def lists_of(book: Book) -> dict[int, bytes]:
    """For each column that has entries."""
    entries = book.entries[1 : book.entries["code"][0] + 1]
    sizes = np.bincount(entries["column"], entries["size"] + 1, len(book.counts)).astype(np.int64)
    places, lists = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), np.uint8)
    _write_lists(book, places, lists)
    return {
        at: lists[places[at] - sizes[at] : places[at]].tobytes()
        for at in np.flatnonzero(sizes).tolist()
    }


def cells_in(listed: bytes) -> list[str]:
    return listed.decode().split("\r")[:-1]


@kernel
def _number_cells(book: Book, ends: Int64s, codes: Int32s) -> None:
    start = 0
    for at in range(len(ends)):
        codes[at], start = code_of(book, 0, start, ends[at] - start), ends[at] + 1


def merge_lists(lists: list[bytes]) -> tuple[list[Array], list[str]]:
    """For each list, where its cells are among the distinct cells of all; and those."""
    text = np.frombuffer(b"".join([*lists, PADDING]), np.uint8)
    ends = np.flatnonzero(text == _CELL_END)
    book, codes = new_book(text, 1, len(ends)), np.empty(len(ends), np.int32)
    _number_cells(book, ends, codes)
    cuts = np.searchsorted(ends, np.cumsum(list(map(len, lists))))
    return np.split(codes, cuts[:-1]), cells_in(lists_of(book).get(0, b""))

"""Find the cells of Arrow text columns among a model's categories, reading them where they lie."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.data.arrow import BUFFERS, LENGTH, N_BUFFERS, NULL_COUNT, OFFSET, ChunkReader
from hornbeam.data.columns import Texts
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.series import some_texts
from hornbeam.jit import (
    Array,
    Bytes,
    Int32s,
    Int64s,
    Struct,
    data_address,
    inline,
    kernel,
    record,
    span_at,
)
from hornbeam.jit.simd import load, where
from hornbeam.jit.system import address_of
from hornbeam.jit.team import run_tasks, team_of

_SMALL, _LARGE, _VIEWS = range(3)
_FORMS = {b"u": _SMALL, b"U": _LARGE, b"vu": _VIEWS}
_UNSEEN, _MISSPELLED = 1, 2
_SPACE, _POINT, _COMMA, _MINUS, _ZERO, _NINE = b" .,-09"
_LOWER_CASE = 0x20202020
_TRUE, _FALS = (int.from_bytes(word, "little") for word in (b"true", b"fals"))
_MAX_INLINE = 12
"""A view holds text of up to so many bytes itself."""
_CELLS_PER_TASK, _TASKS_BETWEEN_INTERRUPTS = 2**13, 2**10
_CELLS_PER_THREAD, _CODES_PER_THREAD = 2**14, 2**17
_MIXER = 0x5851F42D4C957F2D
_ENTRY = record(head=np.int64, tail=np.int64, length=np.int64, start=np.int64)
"""The head and tail are the first and last eight bytes, which are all of most texts."""
_TASK = record(
    column=np.int64,
    form=np.int64,
    chunk=np.int64,  # The address of its ArrowArray.
    start=np.int64,
    stop=np.int64,
    first_key=np.int64,  # The address of the chunk's.
    misses=np.int64,  # Set by the search: `_UNSEEN`, `_MISSPELLED`, both or 0.
)


class _HashTable(Struct):
    text: Bytes
    entries: Annotated[Array, _ENTRY]
    slots: Int32s
    """A hash table of the categories' positions, with -1 where it is empty."""
    shift: int


class _Search(Struct):
    columns: tuple[_HashTable, ...]
    tasks: Annotated[Array, _TASK]


@inline
def _word(address: int) -> int:
    return load(span_at(address, np.int64, 1), 0, 1)[0]  # It need not be aligned.


@inline
def _ends(address: int, length: int, limit: int) -> tuple[int, int]:
    """A text's head and tail, with nothing read from the address `limit` on."""
    if address + 8 > limit:
        head, text = 0, span_at(address, np.uint8, length)
        for at in range(length):
            head |= text[at] << 8 * at
        return head, head
    half = 4 * min(length, 8)
    kept = (1 << half << half) - 1
    return _word(address) & kept, _word(address + max(length - 8, 0)) & kept


@inline
def _mixed(state: int, word: int) -> int:
    return (state ^ (state >> 32 & 0xFFFFFFFF) ^ word) * _MIXER


@inline
def _slot(table: _HashTable, address: int, length: int, head: int, tail: int) -> int:
    """The slot of the category with this text, or else the empty one where it would be."""
    state, at = (head + length) * _MIXER, 8
    while at < length - 8:
        state, at = _mixed(state, _word(address + at)), at + 8
    slot = _mixed(state, tail) >> table.shift
    while True:
        slot &= len(table.slots) - 1
        if table.slots[slot] < 0:
            return slot
        entry = table.entries[table.slots[slot]]
        if (entry.head ^ head) | (entry.tail ^ tail) | (entry.length ^ length) == 0:
            other, at = address_of(table.text) + entry.start, 8
            while at < length - 8 and _word(address + at) == _word(other + at):
                at += 8
            if at >= length - 8:
                return slot
        slot += 1


@kernel
def _fill(table: _HashTable, lengths: Int64s) -> None:
    first, start = address_of(table.text), 0
    for position in range(len(lengths)):
        entry, length = table.entries[position], lengths[position]
        head, tail = _ends(first + start, length, first + len(table.text))
        entry.head, entry.tail, entry.length, entry.start = head, tail, length, start
        table.slots[_slot(table, first + start, length, head, tail)] = position
        start += length


@inline
def _cell(buffers: Int64s, form: int, row: int, n_rows: int) -> tuple[int, int, int]:
    """Its text's address and length, and the limit for `_ends`."""
    if form == _VIEWS:
        view = span_at(buffers[1] + 16 * row, np.int32, 4)
        is_inline = view[0] <= _MAX_INLINE
        elsewhere = buffers[2 + where(is_inline, 0, view[2])] + view[3]
        address = where(is_inline, address_of(view) + 4, elsewhere)
        return address, view[0], address + 8
    if form == _SMALL:
        small = span_at(buffers[1], np.int32, n_rows + 1)
        return buffers[2] + small[row], small[row + 1] - small[row], buffers[2] + small[n_rows]
    large = span_at(buffers[1], np.int64, n_rows + 1)
    return buffers[2] + large[row], large[row + 1] - large[row], buffers[2] + large[n_rows]


@kernel
def _may_be_misspelled(address: int, length: int, head: int) -> bool:
    """False only if `canonical` would leave the text as it is, so that Python need not see it."""
    if length == 0:
        return False
    text, start = span_at(address, np.uint8, length), (head | _LOWER_CASE) & 0xFFFFFFFF
    first, is_number = text[0], _ZERO <= text[0] <= _NINE
    found = (min(first, text[length - 1]) <= _SPACE) | (first == _ZERO) | (first == _MINUS)
    for at in range(length):
        found |= (text[at] > 127) | (is_number & ((text[at] == _POINT) | (text[at] == _COMMA)))
    return found | ((length <= 5) & ((start == _TRUE) | (start == _FALS)))


@kernel
def _find(search: _Search, number: int, member: int) -> None:
    task = search.tasks[number]
    table, chunk = search.columns[task.column], span_at(task.chunk, np.int64, BUFFERS + 1)
    buffers = span_at(chunk[BUFFERS], np.int64, chunk[N_BUFFERS])
    form, offset, n_rows = task.form, chunk[OFFSET], chunk[OFFSET] + chunk[LENGTH]
    keys = span_at(task.first_key, np.int64, chunk[LENGTH])
    are_present = span_at(buffers[0], np.uint8, n_rows + 7 >> 3)
    has_missing = chunk[NULL_COUNT] != 0 and buffers[0] != 0
    for row in range(offset + task.start, offset + task.stop):
        position = -1
        if not has_missing or are_present[row >> 3] >> (row & 7) & 1:
            address, length, limit = _cell(buffers, form, row, n_rows)
            head, tail = _ends(address, length, limit)
            position = table.slots[_slot(table, address, length, head, tail)]
            if position < 0 and task.misses < _MISSPELLED:
                is_doubtful = _may_be_misspelled(address, length, head)
                task.misses |= _MISSPELLED if is_doubtful else _UNSEEN
        keys[row - offset] = where(position < 0, MISSING, position)


_made: dict[int, _HashTable] = {}
"""By the `id` of a kind, while it lives. Hashing the kind would read every category."""


def _hash_table(kind: Categories) -> _HashTable:
    if id(kind) not in _made:
        # Arrow's text has no surrogates, so a category with one matches nothing.
        texts = [text.encode(errors="surrogatepass") for text in kind.categories]
        n_bits = len(texts).bit_length() + 2
        table = _HashTable(
            text=np.frombuffer(b"".join(texts), np.uint8),
            entries=np.empty(len(texts), _ENTRY),
            slots=np.full(1 << n_bits, -1, np.int32),
            shift=64 - n_bits,
        )
        _fill(table, np.fromiter(map(len, texts), np.int64, len(texts)))
        weakref.finalize(kind, _made.pop, id(kind), None)
        _made[id(kind)] = table
    return _made[id(kind)]


def text_keys(
    columns: Sequence[Texts], kinds: Sequence[Categories], n_jobs: int | None
) -> list[Array]:
    """For each column, what `Categories.keys` gives for its labels."""
    tasks, found, misses = [], [], [0] * len(columns)
    with ChunkReader() as reader:
        for number, column in enumerate(columns):
            form, chunks = reader.read(column.cells)
            found.append(keys := np.empty(len(column.cells) + 1, np.int64))
            keys[-1], first_key = MISSING, data_address(keys)  # The last is for a code of -1.
            for chunk in chunks:
                length, place = chunk[LENGTH], (number, _FORMS[form], ctypes.addressof(chunk))
                for start in range(0, length, _CELLS_PER_TASK):
                    tasks.append(
                        (*place, start, min(start + _CELLS_PER_TASK, length), first_key, 0)
                    )
                first_key += 8 * length
        tables = tuple(map(_hash_table, kinds))
        with team_of(thread_count(n_jobs, sum(map(len, found)) / _CELLS_PER_THREAD)) as team:
            for first in range(0, len(tasks), _TASKS_BETWEEN_INTERRUPTS):
                some = np.array(tasks[first : first + _TASKS_BETWEEN_INTERRUPTS], _TASK)
                run_tasks(team, _find, _Search(tables, some), len(some))
                for number, *_, missed in some.tolist():
                    misses[number] |= missed
    for number, (kind, keys, missed) in enumerate(zip(kinds, found, misses, strict=True)):
        if missed and kind.categories and (missed & _MISSPELLED or kind.aliases):
            rows = np.flatnonzero(keys[:-1] == MISSING)
            keys[rows] = kind.keys(some_texts(columns[number], rows))

    def by_row(number: int) -> Array:
        codes = columns[number].codes
        return found[number][:-1] if codes is None else found[number].take(codes)

    n_codes = sum(len(column.codes) for column in columns if column.codes is not None)
    return map_in_threads(
        by_row, range(len(found)), thread_count(n_jobs, n_codes / _CODES_PER_THREAD)
    )

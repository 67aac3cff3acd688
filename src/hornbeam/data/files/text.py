"""From a stream of bytes to blocks of text."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO

from bs4.dammit import UnicodeDammit

from hornbeam.data.files.header import MAX_ROW_LENGTH

BLOCK_SIZE = 2**21
"""Small enough for the allocator and the processor's cache to reuse its memory."""
HEAD_LENGTH = 2 * MAX_ROW_LENGTH
_HEAD_LINES, _FIRST_LOOK = 1000, 2**18


def decode(stream: IO[bytes]) -> Iterator[str]:
    """Blocks of text, with every kind of line end as a line feed."""
    newlines, encoding, rest = io.IncrementalNewlineDecoder(None, translate=True), "utf-8", b""
    while (fresh := stream.read(BLOCK_SIZE)) or rest:
        stop, is_last = len(fresh), len(fresh) < BLOCK_SIZE
        if not is_last:  # No character straddles a line's end.
            stop = fresh.rfind(b"\n") + 1
            stop = fresh.rfind(b"\r", stop) + 1 or stop or len(fresh)
            stop += stop % 2 * (encoding.startswith("utf-16") or fresh.startswith(b"\xff\xfe"))
        block, rest = b"".join([rest, memoryview(fresh)[:stop]]), fresh[stop:]
        decoded = UnicodeDammit(block, user_encodings=[encoding, "windows-1252"])
        encoding = decoded.original_encoding or encoding
        text = newlines.decode(decoded.unicode_markup or "", is_last)
        yield text.rstrip("\x1a") if is_last else text
        if is_last:
            return


def look_ahead(blocks: Iterator[str]) -> tuple[str, str]:
    """Enough text to find the header in, and all that was taken from the blocks for it."""
    taken = ""
    for block in blocks:
        taken += block
        if len(taken) >= HEAD_LENGTH:
            return taken[: taken.rfind("\n", 0, HEAD_LENGTH) + 1 or HEAD_LENGTH], taken
        if taken.count("\n", 0, _FIRST_LOOK) >= _HEAD_LINES:
            break
    return taken, taken

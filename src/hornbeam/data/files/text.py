"""From a stream of bytes to pieces of text that each hold whole rows."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from bs4.dammit import UnicodeDammit

from hornbeam.data.files.header import MAX_ROW_LENGTH

BLOCK_SIZE = 2**23
HEAD_LENGTH = 2 * MAX_ROW_LENGTH


def decode(stream: IO[bytes]) -> Iterator[str]:
    """Blocks of text, with every kind of line end as a line feed."""
    newlines, encoding, rest = io.IncrementalNewlineDecoder(None, translate=True), "utf-8", b""
    while block := rest + (fresh := stream.read(BLOCK_SIZE)):
        stop = len(block)
        if len(fresh) == BLOCK_SIZE:  # No character straddles a line's end.
            stop = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 or stop
            stop += stop % 2 * (encoding.startswith("utf-16") or block.startswith(b"\xff\xfe"))
        block, rest = block[:stop], block[stop:]
        decoded = UnicodeDammit(block, user_encodings=[encoding, "windows-1252"])
        encoding = decoded.original_encoding or encoding
        is_last = len(fresh) < BLOCK_SIZE
        text = newlines.decode(decoded.unicode_markup or "", is_last)
        yield text.rstrip("\x1a") if is_last else text
        if is_last:
            return


def look_ahead(blocks: Iterator[str]) -> tuple[str, str]:
    """Enough text to find the header in, and all that was taken from the blocks for it."""
    taken = ""
    while len(taken) < HEAD_LENGTH and (block := next(blocks, None)) is not None:
        taken += block
    stop = taken.rfind("\n", 0, HEAD_LENGTH) + 1 if len(taken) >= HEAD_LENGTH else 0
    return taken[: stop or HEAD_LENGTH], taken


def _ends_outside_quotes(text: str, separator: str) -> bool:
    """Whether its last line end surely does. This is many times quicker than a pattern."""
    if '"' not in text:
        return True
    codes = np.frombuffer(f"\n{text}".encode(), np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # If every other quote starts a cell or doubles the quote before it, they all pair up.
    opens = np.isin(codes[quotes[::2] - 1], list(f'{separator}\n"'.encode()))
    return text.endswith("\n") and len(quotes) % 2 == 0 and bool(opens.all())


def whole_rows(blocks: Iterable[str], separator: str) -> Iterator[str]:
    """The same text, cut only at line ends that are outside quotes."""
    edge = f"[^{re.escape(separator)}\\n]"
    # A quote opens a cell only at its start, or after one space there. Elsewhere it is an inch.
    opens = f"(?:(?<!{edge})|(?<= )(?<!{edge} ))"
    # Atomic groups, since possessive repeats of groups are faulty before Python 3.11.5.
    row = rf'(?>(?:[^"\n]++|{opens}(?>(?:"[^"]*+")+)(?!")|(?!{opens})")*)\n'
    rows = re.compile(f"(?:{row})*")
    text = ""
    for block in blocks:
        if text:
            match = None if _ends_outside_quotes(text, separator) else rows.match(text)
            stop = match.end() if match else text.rfind("\n") + 1
            if len(text) - stop > MAX_ROW_LENGTH:
                break  # The reader will name the line.
            if stop:
                yield text[:stop]
            text = text[stop:]
        text += block
    yield text

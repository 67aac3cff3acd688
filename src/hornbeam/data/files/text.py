"""From a stream of bytes to blocks of text, all in one encoding."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, NoReturn

import numpy as np

from hornbeam.data.files.header import MAX_ROW_LENGTH
from hornbeam.data.files.request import Request
from hornbeam.deferred import deferred

chardet = deferred("chardet")
BLOCK_SIZE = 2**21
"""Small enough for the allocator and the processor's cache to reuse its memory."""
HEAD_LENGTH = 2 * MAX_ROW_LENGTH
_HEAD_LINES, _FIRST_LOOK = 1000, 2**18
_WINDOWS = "windows-1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", _WINDOWS)
_BEYOND_ASCII = re.compile(rb"[\x80-\xff][^\r\n]*")
_SAMPLE = re.compile(rb"\xff\xfe(\0\0)?|\xfe\xff|[\x80-\xff][^\0-\x1f]*")
"""A byte order mark, or else no control characters, since chardet takes those for binary data."""


def decode(stream: IO[bytes], request: Request) -> Iterator[str]:
    """Blocks of text, with every kind of line end as a line feed."""
    newlines, n_lines = io.IncrementalNewlineDecoder(None, translate=True), 0
    encoding = request.encoding
    decoder = _decoder(encoding or "ascii")
    for number, (block, is_last) in enumerate(_blocks(stream)):
        if encoding is None and not block.isascii():
            decoder = _decoder(encoding := _encoding_of(block))
        try:
            if encoding == _WINDOWS and request.encoding is None:
                _refuse_utf8(block)
            text = newlines.decode(decoder.decode(block, is_last), is_last)
        except UnicodeDecodeError as error:
            decoder.errors = "replace"
            before = newlines.decode(decoder.decode(block[: _place(error, block)]), True)
            _refuse(error, n_lines + before.count("\n") + 1, encoding, request)
        n_lines += _count_lines(text, block, newlines.newlines)
        text = text if number else text.removeprefix("\ufeff")
        yield text.rstrip("\x1a") if is_last else text


def _blocks(stream: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Blocks that end at a line's end, unless a line is longer; and whether each is the last."""
    rest, is_last = b"", False
    while not is_last:
        fresh = stream.read(BLOCK_SIZE)
        stop, is_last = len(fresh), len(fresh) < BLOCK_SIZE
        if not is_last:
            stop = fresh.rfind(b"\n") + 1
            stop = fresh.rfind(b"\r", stop) + 1 or stop or len(fresh)
        yield b"".join([rest, memoryview(fresh)[:stop]]), is_last
        rest = fresh[stop:]


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # Some codecs, such as base64, are not for text.
    except LookupError:
        raise ValueError(f"The encoding {encoding!r} is unknown. Give one such as utf-8.") from None
    return codecs.getincrementaldecoder(encoding)()


def _encoding_of(block: bytes) -> str:
    """Judged by the first line that is not ASCII, so that a later, damaged line is an error."""
    sample = next(_SAMPLE.finditer(block))[0]
    sample += b" " * (-len(sample) % 4)  # Or a last accent would pass for UTF-8 that was cut short.
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=_WINDOWS)
    return str(found["encoding"] or "utf-8").lower()


def _refuse_utf8(block: bytes) -> None:
    """Windows-1252 has a letter for nearly every byte, so it would garble UTF-8 with no error."""
    data = np.frombuffer(block, np.uint8)
    leads = np.flatnonzero(data[:-1] >= 0xC2)
    if np.any(data[leads + 1] >> 6 == 0b10):
        for line in _BEYOND_ASCII.finditer(block):
            if line[0].decode(errors="ignore").encode() == line[0]:
                raise UnicodeDecodeError(_WINDOWS, block, *line.span(), "UTF-8")


def _place(error: UnicodeDecodeError, block: bytes) -> int:
    """The error's position in the block. The decoder may have put earlier bytes before it."""
    return max(error.start - (len(error.object) - len(block)), 0)


def _refuse(error: UnicodeDecodeError, line: int, encoding: str | None, given: Request) -> NoReturn:
    fault = f"has the byte 0x{error.object[error.start]:02X}, which is not {encoding}"
    if encoding in ("utf-8", _WINDOWS) and b"\0" in error.object:
        raise ValueError(f"It is not text in {encoding}, a workbook or a Parquet file.") from None
    if error.reason == "UTF-8":
        fault = f"is in UTF-8, but an earlier line is not, and was read as {encoding}"
    example = "shift-jis" if encoding == _WINDOWS else _WINDOWS
    raise ValueError(
        f"Line {line} {fault}. A file has one encoding: correct it and save it as UTF-8, or name "
        f"its encoding, as in {given.option('encoding', example)}."
    ) from None


def _count_lines(text: str, block: bytes, line_ends: str | tuple[str, ...] | None) -> int:
    """`str.count` would slow reading by a fifth, so the bytes are counted where they agree."""
    if line_ends not in ("\n", "\r\n") or b"\0" in block:
        block = text.encode()
    return count_lines(block)


def count_lines(block: bytes) -> int:
    """`bytes.count` is several times slower."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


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

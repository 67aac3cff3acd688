"""Split texts into terms, each of which is known by a 64-bit hash.

The *terms* of a text are the whole of it, its rough length, its words, its pairs of neighbouring
words and, if asked for, the *n-grams*: the runs of three and four characters in each word. Saved
models depend on every rule here, so docs/model-file.md states them.
"""

from __future__ import annotations

import codecs
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.core.random import derive
from hornbeam.jit import Array, Bytes, Int64s, Struct, UInt32s, inline, kernel, record
from hornbeam.jit.simd import bit_length

MAX_CHARACTERS = 10_000
"""The rest of a longer text is not read."""
NO_NGRAMS, LETTER_NGRAMS, ALL_NGRAMS = range(3)
"""`LETTER_NGRAMS` leaves out those with a digit, which would read a serial number."""
_CHARACTERS_AT_ONCE = 2**16
_MOST_TERMS_PER_CHARACTER = 4
_WHOLE, _LENGTH, _WORD, _PAIR, _NGRAM = range(1, 6)
_BLANK, _APOSTROPHE, _ZERO, _NINE = b" '09"
_SEPARATOR, _IN_WORD, _ALONE = range(3)
_SEPARATORS = (
    *((0x00, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0xBF), (0xD7, 0xD7), (0xF7, 0xF7)),
    *((0x60C, 0x60C), (0x61B, 0x61F), (0x6D4, 0x6D4), (0x964, 0x965), (0x1361, 0x1368)),
    *((0x2000, 0x206F), (0x3000, 0x3004), (0x3008, 0x3020), (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF)),
)
_WORDS_OF_ONE_CHARACTER = (
    *((sign, sign) for sign in b"!#$%&+?@"),
    *((0xA2, 0xA5), (0x20A0, 0x2BFF), (0x1F000, 0x1FAFF)),  # Currencies, symbols and emoji.
    # Scripts that put no space between words: Thai to Burmese, Khmer, Japanese and Chinese.
    *((0xE00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFE)),
)
_encode_utf32, _CODE_POINT = codecs.getencoder("utf-32-le"), np.dtype(np.uint32)
TERM_IN_TEXT = record(hash=np.int64, start=np.int32, stop=np.int32)
"""The characters are those of the word that an n-gram lies in, and none for the length."""


def _roles_of_characters() -> Array:
    """By code point. The last entry stands for all higher ones."""
    roles = np.full(0x40000, _IN_WORD, np.uint8)
    for role, ranges in (_SEPARATOR, _SEPARATORS), (_ALONE, _WORDS_OF_ONE_CHARACTER):
        for first, last in ranges:
            roles[first : last + 1] = role
    return roles


ROLES = _roles_of_characters()


class Terms(NamedTuple):
    """Those of some texts, with repeats. A text that has no word has none."""

    found: Array
    """Of `TERM_IN_TEXT`."""
    bounds: Array
    """Where each text's terms start, and where the last one's end."""

    @property
    def whole_texts(self) -> Array:
        """Each text's hash, which is its last term, or 0."""
        return np.append(0, self.found["hash"])[self.bounds[1:]] * (np.diff(self.bounds) > 0)


class Splitting(Struct):
    characters: UInt32s
    lengths: Int64s
    roles: Bytes
    ngrams: int
    found: Annotated[Array, TERM_IN_TEXT]
    bounds: Int64s


def normalised(text: str) -> str:
    """The form that is split, in which case and the ways of encoding a letter do not matter."""
    folded = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold()
    return folded[:MAX_CHARACTERS].replace("\u2019", "'")


def split_texts(texts: Sequence[str], ngrams: int) -> Iterator[Terms]:
    """Some texts at a time, so that memory does not grow with their number."""
    batch, size = [], 0
    for text in map(normalised, texts):
        batch.append(text)
        size += len(text) + 1
        if size >= _CHARACTERS_AT_ONCE:
            yield _split_batch(batch, size, ngrams)
            batch, size = [], 0
    if batch:
        yield _split_batch(batch, size, ngrams)


def code_points(text: str) -> Array:
    return np.frombuffer(_encode_utf32(text, "surrogatepass")[0], _CODE_POINT)


def splitting_of_one(ngrams: int) -> Splitting:
    """For `add_terms`, with space for the terms of any one text."""
    found, none = (
        np.empty((MAX_CHARACTERS + 1) * _MOST_TERMS_PER_CHARACTER, TERM_IN_TEXT),
        np.empty(0, np.int64),
    )
    return Splitting(code_points(""), none, ROLES, ngrams, found, none)


def _split_batch(texts: list[str], size: int, ngrams: int) -> Terms:
    characters = code_points("".join(texts))
    found = np.empty(size * _MOST_TERMS_PER_CHARACTER, TERM_IN_TEXT)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    bounds = np.zeros(len(texts) + 1, np.int64)
    _split(Splitting(characters, lengths, ROLES, ngrams, found, bounds))
    return Terms(found[: bounds[-1]], bounds)


@inline
def _role(job: Splitting, character: int) -> int:
    return int(job.roles[min(character, len(job.roles) - 1)])


@inline
def _continues_word(job: Splitting, text: UInt32s, at: int) -> bool:
    """An apostrophe does so if the character after it does."""
    at += at < len(text) and text[at] == _APOSTROPHE
    return at < len(text) and _role(job, text[at]) == _IN_WORD


@inline
def _add(job: Splitting, count: int, hashed: int, start: int, stop: int) -> int:
    term = job.found[count]
    term.hash, term.start, term.stop = hashed, start, stop
    return count + 1


@inline
def _add_ngrams(job: Splitting, count: int, text: UInt32s, start: int, stop: int) -> int:
    """The word has a blank on each side, so that its ends differ from its middle."""
    for first in range(start - 1, stop - 1):
        hashed = _NGRAM
        for at in range(first, min(first + 4, stop + 1)):
            character = text[at] if start <= at < stop else _BLANK
            if job.ngrams == LETTER_NGRAMS and _ZERO <= character <= _NINE:
                break
            hashed = derive(hashed, character)
            if at - first >= 2:
                count = _add(job, count, hashed, start, stop)
    return count


@kernel
def add_terms(job: Splitting, count: int, text: UInt32s) -> int:
    whole, n_words, previous, previous_start, stop = _WHOLE, 0, 0, 0, 0
    while stop < len(text):
        start, role = stop, _role(job, text[stop])
        word, stop = derive(_WORD, text[start]), start + 1
        if role == _SEPARATOR:
            continue
        while role == _IN_WORD and _continues_word(job, text, stop):
            word, stop = derive(word, text[stop]), stop + 1
        count = _add(job, count, word, start, stop)
        if n_words:
            count = _add(job, count, derive(derive(_PAIR, previous), word), previous_start, stop)
        if job.ngrams != NO_NGRAMS and stop - start > 1:
            count = _add_ngrams(job, count, text, start, stop)
        whole, n_words, previous, previous_start = derive(whole, word), n_words + 1, word, start
    if n_words:
        count = _add(job, count, derive(_LENGTH, bit_length(n_words)), 0, 0)
        count = _add(job, count, whole, 0, len(text))
    return count


@kernel
def _split(job: Splitting) -> None:
    first = 0
    for number in range(len(job.lengths)):
        text = job.characters[first : first + job.lengths[number]]
        job.bounds[number + 1] = add_terms(job, job.bounds[number], text)
        first += len(text)

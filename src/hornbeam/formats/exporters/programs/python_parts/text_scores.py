"""A score is a weighted sum of a text's distinct terms. See `data.text.terms`."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Any, NamedTuple

from hornbeam.data.text.terms import normalised
from hornbeam.formats.exporters.programs.python_parts.arithmetic import (
    as_signed,
    find_key,
    quotient,
)
from hornbeam.formats.exporters.programs.python_parts.inputs import (
    Categories,
    read_position,
    read_text,
)

NO_NGRAMS, LETTER_NGRAMS = range(2)
WHOLE, LENGTH, WORD, PAIR, NGRAM = range(1, 6)
SEPARATOR, IN_WORD = range(2)


class TextScores(NamedTuple):
    ngrams: int
    hashes: Sequence[int]
    rarities: Sequence[float]
    weights: Sequence[Sequence[float]]
    role_keys: Sequence[int]
    roles: Sequence[int]


def derive(key: int, counter: int) -> int:
    """SplitMix64."""
    state = ((counter + 1) * 0x9E3779B97F4A7C15 + key) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def words_of(text: str, scores: TextScores) -> Iterator[str]:
    roles = [scores.roles[bisect_left(scores.role_keys, ord(one))] for one in text] + [SEPARATOR]
    stop = 0
    while stop < len(text):
        start, stop = stop, stop + 1
        # An apostrophe continues a word if the character after it does.
        while roles[start] == IN_WORD == roles[stop + text.startswith("'", stop)]:
            stop += 1
        if roles[start] != SEPARATOR:
            yield text[start:stop]


def ngrams_of(word: str, ngrams: int) -> Iterator[int]:
    for first in range(len(word) if ngrams != NO_NGRAMS and len(word) > 1 else 0):
        hashed = NGRAM
        for count, character in enumerate(f" {word} "[first : first + 4], 1):
            if ngrams == LETTER_NGRAMS and "0" <= character <= "9":
                break
            hashed = derive(hashed, ord(character))
            if count >= 3:
                yield hashed


def known_terms(text: str, scores: TextScores) -> list[int]:
    """Each once, in the order in which they come."""
    terms: list[int] = []
    whole, previous, n_words = WHOLE, 0, 0
    for n_words, word in enumerate(words_of(normalised(text), scores), 1):
        hashed = WORD
        for character in word:
            hashed = derive(hashed, ord(character))
        terms += [hashed, derive(derive(PAIR, previous), hashed)][: min(n_words, 2)]
        terms += ngrams_of(word, scores.ngrams)
        whole, previous = derive(whole, hashed), hashed

    def known(hashes: list[int]) -> list[int]:
        places = (find_key(scores.hashes, as_signed(one)) for one in hashes)
        return [place for place in places if place < len(scores.hashes)]

    found = known(terms)
    last = [derive(LENGTH, n_words.bit_length())] * bool(found) + [whole] * bool(n_words)
    return list(dict.fromkeys(found + known(last)))


def to_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def score_text(
    row: Sequence[Any], at: int, known: Categories, scores: TextScores, x: list[float], first: int
) -> None:
    """Write the scores from `x[first]` on. They are missing if the text has no known term."""
    position = read_position(row, at, known)
    terms = known_terms(
        known.names[position] if position >= 0 else read_text(row, at) or "", scores
    )
    scale = to_float32(quotient(1, sqrt(sum(scores.rarities[term] ** 2 for term in terms))))
    for place, weights in enumerate(scores.weights, first):
        total = 0.0
        for term in terms:  # `sum` would round in another way.
            total += weights[term]
        x[place] = to_float32(total * scale)

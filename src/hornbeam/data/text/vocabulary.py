"""The terms that a model knows for one column, and which of them each text has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.core import portable
from hornbeam.data.text.terms import (
    ALL_NGRAMS,
    TERM_IN_TEXT,
    Splitting,
    Terms,
    add_terms,
    code_points,
    normalised,
    split_texts,
    splitting_of_one,
)
from hornbeam.jit import (
    Array,
    Bytes,
    Float32s,
    Int32s,
    Int64s,
    Struct,
    inline,
    kernel,
    span_at,
    stack,
)
from hornbeam.jit.quick_calls import array_fields, as_builtin

MAX_TERMS = 2**16
_FEWEST_ROWS = 2
_RARITY_STEPS = 64
"""Rarities are rounded to so many steps a unit, which makes the model file smaller."""


class TermMatrix(NamedTuple):
    """Texts × known terms, in compressed rows. Each term of a text is listed once."""

    bounds: Array
    terms: Array
    scales: Array
    """For each text, 1 ÷ the Euclidean norm of its terms' rarities; 0 if it has no known term."""

    @classmethod
    def joined(cls, parts: Sequence[TermMatrix]) -> TermMatrix:
        sizes = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        terms = np.concatenate([np.empty(0, np.int32), *(part.terms for part in parts)])
        scales = np.concatenate([np.empty(0, np.float32), *(part.scales for part in parts)])
        return cls(np.cumsum(sizes), terms, scales)

    def scores(self, weights: Array) -> Array:
        """For each text, its scale times the sum of its terms' weights; NaN if it has none."""
        scores = np.empty(len(self.scales), np.float32)
        _score(self.bounds, self.terms, self.scales, weights, scores)
        return scores


class _Index(Struct):
    hashes: Int64s
    rarities: Float32s
    slots: Int32s
    """A hash table of the terms' positions, with -1 where it is empty."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    ngrams: int
    """Which n-grams are terms: see `terms`."""
    hashes: Array
    """Ascending."""
    rarities: Array
    """Each term's inverse document frequency."""

    @classmethod
    def fit(cls, texts: Sequence[str], n_rows: Array, ngrams: int) -> tuple[Vocabulary, TermMatrix]:
        """Keep the commonest terms. `n_rows` says how many rows have each text."""
        batches = split_texts(texts, ngrams)
        found = np.concatenate([np.empty(0, np.int64), *(some.found["hash"] for some in batches)])
        found.sort()
        distinct = found[np.append(True, found[1:] != found[:-1])[: len(found)]]
        del found
        every = cls(ngrams, distinct, np.ones(len(distinct), np.float32))
        bounds, terms, _ = every.matrix(texts)
        counts = np.bincount(terms, np.repeat(n_rows, np.diff(bounds)), len(distinct))
        kept = np.flatnonzero(counts >= _FEWEST_ROWS)
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_TERMS]])
        rarities = 1 + portable.log((1 + n_rows.sum()) / (1 + counts[kept]))
        rarities = np.rint(rarities * _RARITY_STEPS) / _RARITY_STEPS
        vocabulary = cls(ngrams, distinct[kept], rarities.astype(np.float32))
        return vocabulary, vocabulary.matrix(texts)

    def is_valid(self) -> bool:
        return (
            type(self.ngrams) is int
            and 0 <= self.ngrams <= ALL_NGRAMS
            and len(self.hashes) == len(self.rarities) <= MAX_TERMS
            and bool(np.all(self.hashes[1:] > self.hashes[:-1]))
            and bool(np.all((self.rarities >= 1) & (self.rarities < 100)))
        )

    @cached_property
    def identity(self) -> tuple[int, bytes, bytes]:
        return self.ngrams, self.hashes.tobytes(), self.rarities.tobytes()

    @cached_property
    def _index(self) -> _Index:
        slots = np.full(2 << len(self.hashes).bit_length(), -1, np.int32)
        _fill(index := _Index(self.hashes, self.rarities, slots))
        return index

    def __reduce__(self) -> tuple[type, tuple[int, Array, Array]]:
        return Vocabulary, (self.ngrams, self.hashes, self.rarities)  # The index holds addresses.

    def matrices(self, texts: Sequence[str]) -> Iterator[tuple[Terms, TermMatrix]]:
        """For some texts at a time, all their terms and those that are known."""
        is_listed = np.zeros(len(self.hashes), np.uint8)
        for terms in split_texts(texts, self.ngrams):
            bounds, known = np.zeros_like(terms.bounds), np.empty(len(terms.found), np.int32)
            scales = np.empty(len(bounds) - 1, np.float32)
            _find(self._index, terms.found, terms.bounds, is_listed, bounds, known, scales)
            yield terms, TermMatrix(bounds, known[: bounds[-1]], scales)

    def matrix(self, texts: Sequence[str]) -> TermMatrix:
        return TermMatrix.joined([matrix for _, matrix in self.matrices(texts)])


class _Scoring(Struct):
    splitting: Splitting
    index: _Index
    is_listed: Bytes
    known: Int32s
    weights: Float32s
    """Scores × terms."""


class TextScorer:
    """Computes some scores of one text in one call, as `TermMatrix.scores` would."""

    def __init__(self, vocabulary: Vocabulary, weights: Sequence[Array]) -> None:
        self._vocabulary, self._n_scores = vocabulary, len(weights)
        self._weights = np.concatenate(weights)
        self._idle = [self._new_job()]
        """Each job has scratch buffers, so a thread takes one for the length of its call."""

    def _new_job(self) -> tuple[_Scoring, Callable[[Array, Array], bool]]:
        n_terms = len(self._vocabulary.hashes)
        job = _Scoring(
            splitting=splitting_of_one(self._vocabulary.ngrams),
            index=self._vocabulary._index,
            is_listed=np.zeros(n_terms, np.uint8),
            known=np.empty(n_terms, np.int32),
            weights=self._weights,
        )
        return job, as_builtin(_score_one, job)

    def __call__(self, text: str) -> list[float]:
        characters, scores = code_points(normalised(text)), np.empty(self._n_scores, np.float32)
        try:
            job, run = self._idle.pop()
        except IndexError:
            job, run = self._new_job()
        run(characters, scores)
        self._idle.append((job, run))
        return list(scores.tolist())


@inline
def _slot(index: _Index, hashed: int) -> int:
    """That of the term, or else the empty one where it would be."""
    slot = hashed & (len(index.slots) - 1)
    while index.slots[slot] >= 0 and index.hashes[index.slots[slot]] != hashed:
        slot = (slot + 1) & (len(index.slots) - 1)
    return slot


@kernel
def _fill(index: _Index) -> None:
    for term in range(len(index.hashes)):
        index.slots[_slot(index, index.hashes[term])] = term


@kernel
def _find(
    index: _Index,
    found: Annotated[Array, TERM_IN_TEXT],
    found_bounds: Int64s,
    is_listed: Bytes,
    bounds: Int64s,
    known: Int32s,
    scales: Float32s,
) -> None:
    count = 0
    for text in range(len(scales)):
        for at in range(found_bounds[text], found_bounds[text + 1]):
            if found[at].stop == 0 and count == bounds[text]:
                continue  # Its length alone says too little of a text of unknown words.
            term = index.slots[_slot(index, found[at].hash)]
            if term >= 0 and not is_listed[term]:
                known[count], is_listed[term], count = term, 1, count + 1
        bounds[text + 1], total = count, 0.0
        for at in range(bounds[text], count):
            rarity, is_listed[known[at]] = np.float64(index.rarities[known[at]]), 0
            total += rarity * rarity
        scales[text] = 1 / math.sqrt(total) if total else 0.0


@kernel
def _score(
    bounds: Int64s, terms: Int32s, scales: Float32s, weights: Float32s, scores: Float32s
) -> None:
    for text in range(len(scales)):
        total = 0.0
        for at in range(bounds[text], bounds[text + 1]):
            total += weights[terms[at]]
        scores[text] = total * scales[text] if scales[text] else np.nan


@kernel
def _score_one(job: _Scoring, text_id: int, scores_id: int) -> bool:
    text, scores = array_fields(text_id), array_fields(scores_id)
    found_bounds, bounds, scale = stack(np.int64, 2), stack(np.int64, 2), stack(np.float32, 1)
    found_bounds[0] = bounds[0] = 0
    found_bounds[1] = add_terms(job.splitting, 0, span_at(text[0], np.uint32, text[1][0]))
    _find(job.index, job.splitting.found, found_bounds, job.is_listed, bounds, job.known, scale)
    results = span_at(scores[0], np.float32, scores[1][0])
    for score in range(len(results)):
        _score(bounds, job.known, scale, job.weights[score * len(job.known) :], results[score:])
    return True

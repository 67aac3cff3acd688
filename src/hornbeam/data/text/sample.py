"""Some rows of a table, as the regressions on its text see them. All workers have the same."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.data.columns import Labels, as_labels, without_unused_texts
from hornbeam.data.kinds.text_score import as_in_training
from hornbeam.data.matching import match_columns
from hornbeam.data.pieces import join_columns, pieces_of
from hornbeam.data.signal import Signal
from hornbeam.data.table import Table
from hornbeam.data.text.ridge import RidgeInput
from hornbeam.data.text.terms import (
    ALL_NGRAMS,
    LETTER_NGRAMS,
    MAX_CHARACTERS,
    NO_NGRAMS,
    split_texts,
)
from hornbeam.data.text.vocabulary import Vocabulary
from hornbeam.jit import Array

_SHORT_TEXT = 60
"""Up to this mean number of characters, n-grams are terms."""
_DIGITS = re.compile(r"[0-9]{1,15}")
_MOST_OTHER_FEATURES, _N_QUANTILES, _ONE_HOT_SCALE = 24, 10, 0.5
_ROWS_THAT_RANK = 4096


@dataclass(frozen=True)
class TextColumn:
    """The texts of a column in the sampled rows, in order, and an empty one for a missing value."""

    texts: list[str]
    codes: Array
    counts: Array
    """How many rows have each text. Copies count once, or oversampling would mark their terms."""

    @classmethod
    def of(cls, parts: list[Labels], is_counted: Array) -> TextColumn:
        """The same, however the rows were divided into parts."""
        codes, texts = as_labels(join_columns(parts, "A column of text"))
        order = sorted(range(len(texts)), key=texts.__getitem__)
        codes = np.argsort([*order, len(texts)])[codes]
        counts = np.bincount(codes[is_counted], minlength=len(texts) + 1)
        return cls([*map(texts.__getitem__, order), ""], codes, counts)

    def totals(self, by_row: Array) -> Array:
        return np.bincount(self.codes, by_row, len(self.texts))

    @property
    def mean_length(self) -> float:
        return sum(map(len, self.texts)) / max(len(self.texts) - 1, 1)

    @cached_property
    def ngrams(self) -> int:
        if self.mean_length > _SHORT_TEXT:
            return NO_NGRAMS
        return LETTER_NGRAMS if self._has_serial_numbers() else ALL_NGRAMS

    def _has_serial_numbers(self) -> bool:
        """Whether most rows have a text to themselves, or the numbers fill most of their range.

        The digits of an id tell only when a row was made, or where it lay in a sorted file.
        """
        counts = self.counts[:-1]
        if np.count_nonzero(counts == 1) > counts.sum() / 2:
            return True
        numbers = sorted({int(found[-1]) for found in map(_DIGITS.findall, self.texts) if found})
        return len(numbers) > len(counts) / 2 and np.median(np.diff([0, *numbers])) <= 2

    @property
    def terms_per_row(self) -> float:
        """A repeated text counts once, as it is stored once."""
        n_terms = sum(len(terms.found) for terms in split_texts(self.texts, self.ngrams))
        return n_terms / max(len(self.codes), 1)

    def split(self) -> tuple[Vocabulary, RidgeInput]:
        vocabulary, matrix = Vocabulary.fit(self.texts, self.counts, self.ngrams)
        return vocabulary, RidgeInput(matrix, self.codes, vocabulary.rarities)


class Targets(NamedTuple):
    residuals: Array
    """Outputs × rows, each times its row's weight."""
    weights: Array

    @classmethod
    def of(cls, signal: Signal, rows: Array, most_outputs: int) -> Targets:
        few = signal._replace(residuals=signal.residuals[:most_outputs])
        residuals, hessians, weights = few.of_all_workers(rows)
        return cls(residuals * weights, hessians * weights)


def read_texts(
    table: Table, schema: Schema, columns: Sequence[int], rows: Array, is_counted: Array
) -> dict[int, TextColumn]:
    positions = match_columns(table, schema)[list(columns)].tolist()
    cells: list[list[Labels]] = [[] for _ in columns]
    for span, piece in pieces_of(table, positions):
        some = rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start
        for found, column, position in zip(cells, columns, positions, strict=True):
            codes, texts = as_labels(piece.whole_column(position))
            codes, texts = without_unused_texts(Labels(codes[some], texts))
            spelled = as_in_training(schema, column, texts)
            found.append(Labels(codes, [text[:MAX_CHARACTERS] for text in spelled]))
    pairs, is_counted = zip(columns, cells, strict=True), workers.joined(is_counted)
    return {column: TextColumn.of(workers.total(found), is_counted) for column, found in pairs}


def one_hot_features(
    schema: Schema, features: Features, usable: Array, rows: Array, targets: Targets
) -> dict[int, RidgeInput]:
    """The `usable` features that say most of the target, as categories or in deciles."""

    def codes_of(wanted: Array, some: Array) -> list[Array]:
        keys = workers.joined(read_rows(features.select(wanted), some), 1)
        return list(map(_codes, keys, schema.category_counts[wanted] >= 0))

    if len(usable) > _MOST_OTHER_FEATURES:
        step = -(-len(targets.weights) // _ROWS_THAT_RANK)
        some = rows[workers.positions(rows) % step == 0]
        fewer = Targets(targets.residuals[:, ::step], targets.weights[::step])
        gains = np.array([_gain(codes, fewer) for codes in codes_of(usable, some)])
        usable = np.sort(usable[np.argsort(-gains, kind="stable")[:_MOST_OTHER_FEATURES]])
    pairs = zip(usable.tolist(), codes_of(usable, rows), strict=True)
    return {feature: one_hot(codes) for feature, codes in pairs}


def one_hot(codes: Array) -> RidgeInput:
    return RidgeInput.one_hot(codes, _ONE_HOT_SCALE)


def _codes(keys: Array, is_categorical: bool) -> Array:
    if is_categorical:
        return np.unique(keys, return_inverse=True)[1]
    known = np.sort(keys[keys != MISSING])
    edges = known[np.arange(1, _N_QUANTILES) * len(known) // _N_QUANTILES] if len(known) else known
    return np.searchsorted(np.unique(np.append(MISSING, edges)), keys)


def _gain(codes: Array, targets: Targets) -> float:
    """The fall in squared error from a mean for each code, less what chance would give."""
    weights, gain = np.bincount(codes, targets.weights) + 1, 0.0
    for residuals in targets.residuals:
        products = np.bincount(codes, residuals) ** 2 - np.bincount(codes, residuals**2)
        gain += float((products / weights).sum())
    return gain

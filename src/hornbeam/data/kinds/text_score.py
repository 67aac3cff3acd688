"""A weighted sum of the terms in a column's text. `data.text` fits it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.data.columns import Labels, without_unused_texts
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.text.terms import normalised
from hornbeam.data.text.vocabulary import Vocabulary
from hornbeam.jit import Array

_LARGEST_WEIGHT = 1e20


@dataclass(frozen=True, eq=False)
class TextScore(LearnedFeature):
    """It is missing where the text is, or has no known term."""

    is_compiled = reads_text = True
    switch = "text_features=None"
    what: str
    """How a rule names it."""
    columns: tuple[int]
    vocabulary: Vocabulary
    """The scores of one column share it."""
    weights: Array

    def parts(self, text: str) -> dict[str, float]:
        """What each phrase adds to the text's score. A word takes its n-grams' weights too."""
        ((terms, matrix),) = self.vocabulary.matrices([text])
        hashes, firsts = np.unique(terms.found["hash"], return_index=True)
        firsts = firsts[np.searchsorted(hashes, self.vocabulary.hashes[matrix.terms])]
        spans = terms.found[firsts][["start", "stop"]].tolist()
        text, parts = normalised(text), defaultdict[str, float](float)
        for (start, stop), weight in zip(spans, self.weights[matrix.terms].tolist(), strict=True):
            if start < stop:
                parts[text[start:stop].strip()] += weight * float(matrix.scales[0])
        return parts

    @property
    def description(self) -> str:
        return "a score of free text"

    def name(self, name_of: Callable[[int], str]) -> str:
        return f"{self.what} of {name_of(self.columns[0])}"

    def is_valid(self, schema: Schema, number: int) -> bool:
        return (
            type(self.what) is str
            and super().is_valid(schema, number)
            and len(self.columns) == 1
            and type(schema.kinds.get(self.columns[0])) is Categories
            and self.vocabulary.is_valid()
            and len(self.weights) == len(self.vocabulary.hashes)
            and bool(np.all(np.abs(self.weights) < _LARGEST_WEIGHT))
        )

    @property
    def identity(self) -> Hashable:
        return self.columns, self.vocabulary.identity, self.weights.tobytes()

    def expression(self, features: Any) -> e.Expression:
        """The scores that share its vocabulary are computed together."""

        def together() -> dict[TextScore, e.Expression]:
            scores = [one for one in features.schema.learned if isinstance(one, TextScore)]
            scores = [one for one in scores if (one.columns, one.vocabulary) == key]
            (position,) = features[self.columns[0]].operands
            weights = np.array([one.weights for one in scores])
            return dict(zip(scores, e.text_scores(position, self.vocabulary, weights), strict=True))

        key = self.columns, self.vocabulary
        return cast(e.Expression, features.once(key, together)[self])

    @classmethod
    def share_arrays(cls, features: Sequence[Self]) -> Sequence[Self]:
        """Equal vocabularies become one object, so that a text is split into terms once."""
        shared = {score.vocabulary.identity: score.vocabulary for score in features}
        return [replace(one, vocabulary=shared[one.vocabulary.identity]) for one in features]


def as_in_training(schema: Schema, column: int, texts: Sequence[str]) -> list[str]:
    """A known code is read as it was spelled then, though it has since lost its leading zeros."""
    return cast(Categories, schema.kinds[column]).respell(texts)


def score_texts(schema: Schema, scores: Sequence[TextScore], texts: Sequence[str]) -> Array:
    """The scores of one column × texts, and a last entry of NaN for a missing text."""
    texts = as_in_training(schema, scores[0].columns[0], texts)
    values = np.full((len(scores), len(texts) + 1), np.nan, np.float32)
    for vocabulary in dict.fromkeys(score.vocabulary for score in scores):
        start = 0
        for _, matrix in vocabulary.matrices(texts):
            stop = start + len(matrix.scales)
            for score, row in zip(scores, values, strict=True):
                if score.vocabulary is vocabulary:
                    row[start:stop] = matrix.scores(score.weights)
            start = stop
    return values


def score_column(schema: Schema, scores: Sequence[TextScore], column: Labels) -> Array:
    """Scores × rows."""
    codes, texts = without_unused_texts(column)
    return score_texts(schema, scores, texts).take(codes, axis=1)

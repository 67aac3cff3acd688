"""The kind of column that docs/adding-features.md adds: sentences, with their commonest words."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hornbeam.core.column_kind import ColumnKind, are_distinct_texts


@dataclass(frozen=True)
class Sentences(ColumnKind):
    """The column's feature is its length. Each part is 1 where the text holds that word."""

    read_as = "text"
    parts: tuple[str, ...] = ()

    @classmethod
    def from_texts(cls, counts):
        if not all(text.count(" ") >= 2 for text in counts):
            return None
        words = Counter(word for text in sorted(counts) for word in text.split())
        return cls(tuple(word for word, _ in words.most_common(8)))

    def evaluate(self, column, part, context):
        values = [len(text) if part is None else part in text for text in column.categories]
        return np.array([*values, np.nan])[column.codes]  # A missing value has the code -1.

    def is_valid(self):
        return are_distinct_texts(self.parts)

"""Categories of imported models, whose source library does not keep their text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hornbeam.core.column_kind import ColumnContext, Unordered
from hornbeam.core.keys import MISSING
from hornbeam.core.text import BOOLEAN_DIGITS
from hornbeam.data.columns import Column, Labels, Numbers, as_labels
from hornbeam.data.conversion import as_floats
from hornbeam.data.kinds.categories import Categories
from hornbeam.extras import require_extra
from hornbeam.jit import Array


class _Unnamed(Unordered):
    @cached_property
    def _as_text(self) -> Categories:
        return Categories(self.categories)

    def check_exportable(self, subject: str) -> None:
        raise ValueError(
            f"{subject} has categories that its source library keeps only as "
            f"{type(self).__name__.lower()}, and exports match categories by name. "
            "Keep the model with save."
        )


@dataclass(frozen=True)
class Codes(_Unnamed):
    """XGBoost knows them only by number. The last category is every number that is not listed."""

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        subject = f"{context.subject}, whose categories the model knows only by their codes,"
        codes = np.floor(as_floats(column, subject).astype(np.float64))
        keys = self._as_text.keys(Numbers(codes))
        return np.where((keys == MISSING) & ~np.isnan(codes), len(self.categories) - 1, keys)

    def is_valid(self) -> bool:
        return super().is_valid() and len(self.categories) > 0


@dataclass(frozen=True)
class Hashes(_Unnamed):
    """CatBoost knows them only by a hash of their text. The categories are those hashes."""

    read_as = "text"

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        require_extra("catboost", "A CatBoost model with categories", "clickhouse_cityhash")
        from clickhouse_cityhash.cityhash import CityHash64  # The version that CatBoost uses.

        def hashed(texts: Iterable[str]) -> list[str]:
            return [str(CityHash64(text.encode(errors="replace")) % 2**32) for text in texts]

        codes, texts = as_labels(column)
        # Booleans are digits to CatBoost, unless it was given these very words.
        are_booleans = set(texts) <= BOOLEAN_DIGITS.keys()
        if are_booleans and self.positions.keys().isdisjoint(hashed(BOOLEAN_DIGITS)):
            texts = [BOOLEAN_DIGITS[text] for text in texts]
        return self._as_text.keys(Labels(codes, hashed(texts)))

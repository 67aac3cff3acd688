"""Categories of imported models, whose source library does not keep their text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext, Unordered
from hornbeam.core.keys import MISSING
from hornbeam.data.columns import Column, Labels, Numbers, as_labels
from hornbeam.data.conversion import as_floats
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.extras import require_extra
from hornbeam.jit import Array

HASH = "hash"
"""The part of a column that is its category's hash, as a signed 32-bit integer."""
MISSING_CATEGORY = ""
"""CatBoost refuses a missing category, but reads an empty cell of a file as this one."""
BOOLEAN_PAIRS = (("0", "1"), ("false", "true"), ("False", "True"), ("FALSE", "TRUE"))
"""CatBoost's texts for booleans, and then the words that may stand for them."""


def category_hashes(texts: Iterable[str]) -> list[int]:
    """CatBoost's, as unsigned 32-bit integers."""
    city_hash = _city_hash()
    return [city_hash(text.encode(errors="replace")) % 2**32 for text in texts]


@cache
def _city_hash() -> Any:
    require_extra("catboost", "A CatBoost model with categories", "clickhouse_cityhash")
    from clickhouse_cityhash.cityhash import CityHash64  # The version that CatBoost uses.

    return CityHash64


def signed_hashes(hashes: Any) -> Any:
    """As category statistics read them. It takes one hash or an array."""
    return (hashes + 2**31) % 2**32 - 2**31


class _Unnamed(Unordered):
    @cached_property
    def _as_text(self) -> Categories:
        return Categories(self.categories)

    def check_exportable(self, subject: str) -> None:
        raise ValueError(
            f"{subject} has categories that its source library keeps only as "
            f"{type(self).__name__.lower()}, and this format matches categories by name. "
            "Export to C or Python, or keep the model with save."
        )

    def _position(self, number: e.Expression, numbers: Array, if_unlisted: int) -> e.Expression:
        """`numbers` are those of the first categories."""
        order = np.argsort(numbers)
        return e.item(np.append(order, if_unlisted), e.find(number, numbers[order]))


@dataclass(frozen=True)
class Codes(_Unnamed):
    """XGBoost knows them only by number. The last category is every number that is not listed."""

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        subject = f"{context.subject}, whose categories the model knows only by their codes,"
        codes = np.floor(as_floats(column, subject).astype(np.float64))
        keys = self._as_text.keys(Numbers(codes))
        return np.where((keys == MISSING) & ~np.isnan(codes), len(self.categories) - 1, keys)

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        given, codes = e.number(context.number), np.array(self.categories[:-1], np.int64)
        return e.where(e.is_missing(given), -1, self._position(e.floor(given), codes, len(codes)))

    def export_input(self, column: Column, context: ColumnContext) -> tuple[Array, Array]:
        return FLOATS.export_input(column, context)

    def is_valid(self) -> bool:
        return super().is_valid() and len(self.categories) > 0


@dataclass(frozen=True)
class Hashes(_Unnamed):
    """CatBoost knows them only by a hash of their text. The categories are those hashes.

    Only those that splits name need be listed. Category statistics read the part `HASH`.
    """

    read_as, keeps_padding = "text", True
    parts: tuple[str, ...] = ()

    def evaluate(self, column: Column, part: str | None, context: ColumnContext) -> Array:
        codes, texts = as_labels(column)
        hashes = [*self.hashes_of(texts), *self.hashes_of([MISSING_CATEGORY])]
        if part is None:
            return self._as_text.keys(Labels(np.arange(len(hashes)), [*map(str, hashes)]))[codes]
        return np.asarray(signed_hashes(np.array(hashes, np.float64)).take(codes))

    def expression(self, part: str | None, context: ColumnContext) -> e.Expression:
        hashed = context.cache.setdefault(
            HASH, e.category_hash(context.number, self._boolean_digits)
        )
        if part is not None:
            return e.to_float(hashed)
        return self._position(hashed, signed_hashes(np.array(self.categories, np.int64)), -1)

    def hashes_of(self, texts: Sequence[str]) -> list[int]:
        return category_hashes(map(self._boolean_digits.get, texts, texts))

    @cached_property
    def _boolean_digits(self) -> dict[str, str]:
        """Booleans are digits to CatBoost, unless it was given these very words."""

        def is_listed(pair: tuple[str, str]) -> bool:
            return any(str(code) in self.positions for code in category_hashes(pair))

        digits, *words = BOOLEAN_PAIRS
        unknown = [pair for pair in words if is_listed(digits) and not is_listed(pair)]
        return {word: digit for pair in unknown for word, digit in zip(pair, digits, strict=True)}

    def is_valid(self) -> bool:
        return super().is_valid() and self.parts in ((), (HASH,))

"""A column's text before it has a type: each distinct cell once, and a code for each row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hornbeam.data.columns import Labels, number_texts
from hornbeam.data.kinds.categories import Categories
from hornbeam.jit import Array


class Cells(NamedTuple):
    codes: Array
    texts: list[str]
    repeats: Array | None = None
    """How many rows each of `codes` stands for, if not one."""

    def as_labels(self, spelled: list[str]) -> Labels:
        """With each of `texts` as it is `spelled`."""
        is_unchanged = spelled == self.texts and all(spelled)
        return Labels(self.codes, spelled) if is_unchanged else as_labels(self.codes, spelled)


def as_labels(codes: Array, texts: Sequence[str]) -> Labels:
    """Equal texts become one category, and an empty one a missing value."""
    merged, levels = number_texts(texts, missing="")
    return Labels(merged[codes], levels)


def respell(texts: Iterable[str], known: Categories | None) -> list[str]:
    """Each as the model spells it, if it is one of the model's categories."""
    return list(texts) if known is None else known.respell(texts)

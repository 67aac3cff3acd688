"""A column's text before it has a type: each distinct cell once, and a code for each row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from hornbeam.core.schema import Categories
from hornbeam.data.columns import Labels, number_texts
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


class Coder:
    """Numbers distinct cells as they come."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._codes = [np.empty(0, np.int32)]

    def add(self, cells: Sequence[str]) -> None:
        self._codes.append(np.fromiter(map(self._numbers.__getitem__, cells), np.int32, len(cells)))

    def add_coded(self, cells: Cells) -> None:
        self.add(cells.texts)
        self._codes[-1] = self._codes[-1].take(cells.codes)

    def cells(self) -> Cells:
        return Cells(np.concatenate(self._codes), list(self._numbers))


def cells_of(texts: Sequence[str]) -> Cells:
    (coder := Coder()).add(texts)
    return coder.cells()


def as_labels(codes: Array, texts: Sequence[str]) -> Labels:
    """Equal texts become one level, and an empty one a gap."""
    merged, levels = number_texts(texts, gap="")
    return Labels(merged[codes], levels)


def respell(texts: Iterable[str], known: Categories | None) -> list[str]:
    """Each as the model spells it, if it is one of the model's categories."""
    if known is None:
        return list(texts)
    return [text if (at := known.find(text)) is None else known.levels[at] for text in texts]

"""A column's text before it has a type: each distinct cell once, and a code for each row."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Labels, number_texts
from hornbeam.data.files.spellings import TRUTHS, tidy
from hornbeam.jit import Array

_DECIMAL = re.compile(r"(-?)0*(\d+?)(?:[.,](\d*?)0*)?")
_LONGEST_DECIMAL = 40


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


def respell(levels: Iterable[str], known: Sequence[str]) -> list[str]:
    """Saving can cost a level its spaces or leading zeros, or turn 7 to 7.0 and true to TRUE."""
    exact, levels = set(known), list(levels)
    if not known or exact.issuperset(filter(None, levels)):
        return levels
    keys = list(map(_essence, known))
    counts = Counter(keys)
    spellings = {key: level for key, level in zip(keys, known, strict=True) if counts[key] == 1}
    return [level if level in exact else spellings.get(_essence(level), level) for level in levels]


def _essence(level: str) -> str:
    level = tidy(level)
    if len(level) <= _LONGEST_DECIMAL and (match := _DECIMAL.fullmatch(level)):
        return "{}{}.{}".format(*match.groups(""))
    return level.lower() if level.lower() in TRUTHS else level

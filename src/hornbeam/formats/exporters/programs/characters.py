"""The tables by which a program normalises and splits free text, as `data.text.terms` does."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from hornbeam.data.text.terms import ROLES
from hornbeam.jit import Array

_CHARACTERS = range(0x30000)
"""No later one has a decomposition, a combining class or a case."""
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
"""They are composed by arithmetic."""


def role_table() -> tuple[Array, Array]:
    """The last character of each range that has one role in splitting a text, and those roles."""
    ends = np.flatnonzero(np.diff(ROLES))
    return ends, ROLES[np.append(ends, -1)]


def _mapping(name: str, change: Callable[[str], str], codes: Iterable[int]) -> dict[str, Array]:
    changed = {code: new for code in codes if (new := change(chr(code))) != chr(code)}
    return {
        f"{name}_keys": np.array(list(changed)),
        f"{name}_starts": np.cumsum([0, *map(len, changed.values())]),
        f"{name}_characters": np.array(list(map(ord, "".join(changed.values())))),
    }


@cache
def unicode_tables() -> dict[str, Array]:
    """Those whose names end in "keys" ascend, and are searched."""
    composable = (code for code in _CHARACTERS if code not in _HANGUL_SYLLABLES)
    tables = _mapping("split", lambda text: unicodedata.normalize("NFKD", text), composable)
    pairs = {}
    for code in tables["split_keys"].tolist():
        parts = unicodedata.decomposition(chr(code)).split()
        is_pair = len(parts) == 2 and parts[0][0] != "<"
        if is_pair and unicodedata.is_normalized("NFC", chr(code)):
            pairs[int(parts[0], 16) << 21 | int(parts[1], 16)] = code
    classes = np.array([unicodedata.combining(chr(code)) for code in _CHARACTERS])
    return tables | {
        **_mapping("folded", lambda text: text.casefold().replace("\u2019", "'"), _CHARACTERS),
        "pair_keys": np.array(sorted(pairs)),
        "pair_characters": np.array([pairs[key] for key in sorted(pairs)]),
        "mark_keys": np.flatnonzero(classes),
        "mark_classes": classes[classes > 0],
    }

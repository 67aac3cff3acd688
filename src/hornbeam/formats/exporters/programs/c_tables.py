"""The constant tables of a C program. A user's text enters only as an escaped string literal."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.jit import Array

_ITEMS_IN_A_LINE = 8
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\?]')
"""Two question marks may start a trigraph."""
_INTEGERS = "uint8", "uint16", "int32", "int64"


def c_string(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda found: rb"\%03o" % found[0][0], utf8(text))
    return f'"{escaped.decode()}"'


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def c_number(value: float) -> str:
    if isinstance(value, int):
        return "INT64_MIN" if value == MISSING else str(value)
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return repr(value)


class CTables:
    """Each method adds a table, unless there is an equal one, and returns how C refers to it."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[Any, str] = {}

    def _define(self, declaration: str, items: Iterable[str], key: Any, name: str = "") -> str:
        if key not in self._names:
            name = name or f"table{len(self._names)}"
            listed = list(items) or ["0"]  # C has no empty arrays.
            starts = range(0, len(listed), _ITEMS_IN_A_LINE)
            lines = ",\n".join(",".join(listed[at : at + _ITEMS_IN_A_LINE]) for at in starts)
            self.definitions.append(f"static {declaration.format(name)} = {{\n{lines}}};")
            self._names[key] = name
        return self._names[key]

    def array(self, numbers: Array, dtype: str | None = None, name: str = "") -> str:
        """By default floats keep their type, and integers take the smallest that holds them."""
        if dtype is None and numbers.dtype.kind != "f":
            dtype = next(one for one in _INTEGERS if np.all(numbers.astype(one) == numbers))
        numbers = np.ravel(numbers).astype(dtype or numbers.dtype)
        kind = {"float64": "double", "float32": "float"}.get(numbers.dtype.name, f"{dtype}_t")
        items: Iterable[str] = map(c_number, numbers.tolist())
        if kind == "uint64_t":
            items = map(hex, numbers.tolist())
        elif kind == "float" and np.isfinite(numbers).all():
            items = (f"{number!s}f" for number in numbers)
        return self._define(f"const {kind} {{}}[]", items, (kind, numbers.tobytes(), name), name)

    def strings(self, texts: Sequence[str]) -> str:
        return self._define("const char *const {}[]", map(c_string, texts), ("text", *texts))

    def record(self, kind: str, **fields: Any) -> str:
        items = tuple(f".{name} = {value}" for name, value in fields.items())
        return "&" + self._define(f"const struct {kind} {{}}", items, (kind, items))

    def categories(self, categories: Sequence[str], aliases: Mapping[str, int]) -> str:
        """The C code does not compose accents, so their split spellings are listed too."""
        known = {**aliases, **{text: at for at, text in enumerate(categories)}}
        known = {unicodedata.normalize("NFD", text): at for text, at in known.items()} | known
        spellings = sorted((text for text in known if "\0" not in text), key=utf8)
        places = {text: place for place, text in enumerate(spellings)}
        return self.record(
            "categories",
            count=len(spellings),
            spellings=self.strings(spellings),
            positions=self.array(np.array([known[text] for text in spellings]), "int32"),
            usual=self.array(np.array([places.get(text, -1) for text in categories]), "int32"),
        )

    def replacements(self, replacements: Mapping[str, str]) -> str:
        pairs = [text for pair in replacements.items() for text in pair]
        return f"{self.strings(pairs)}, {len(pairs)}"

    def scores(self, vocabulary: Any, weights: Array) -> str:
        return self.record(
            "text_scores",
            ngrams=vocabulary.ngrams,
            n_terms=len(vocabulary.hashes),
            n_scores=len(weights),
            hashes=self.array(vocabulary.hashes, "int64"),
            rarities=self.array(vocabulary.rarities),
            weights=self.array(weights.T),
        )

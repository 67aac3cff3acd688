"""Learned features in a model file. See docs/model-file.md.

The arrays that `DTYPES` names are stored outside the header, since they are large and kernels
trust their types. An array that features share is stored once, under the first of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from hornbeam.core.learned import TERM, LearnedFeature, saved_fields
from hornbeam.data.kinds.formula import Formula
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.kinds.registry import LEARNED_KINDS
from hornbeam.data.kinds.text_score import TextScore
from hornbeam.data.text.vocabulary import Vocabulary
from hornbeam.formats.kinds import build_kind, describe_fields
from hornbeam.jit import Array

DTYPES = {
    "terms": TERM,
    **dict.fromkeys(("cells", "hashes"), np.dtype(np.int64)),
    **dict.fromkeys(("entries", "rarities"), np.dtype(np.float32)),
    "bins": np.dtype(np.uint8),
}


def describe(learned: Sequence[LearnedFeature], prefix: str, arrays: dict[str, Array]) -> list[Any]:
    """Their entries in the header. Their numbers are added to `arrays`."""
    firsts: dict[Hashable, int] = {}

    def entry(at: int, one: LearnedFeature) -> Any:
        if isinstance(one, Linear | Formula):
            arrays[f"{prefix}{at}/terms"] = one.terms
        if isinstance(one, Formula):
            names = "operation", "columns", "divisors", "centre", "spread"
            return {name: getattr(one, name) for name in names}
        if isinstance(one, Lookup):
            described: dict[str, Any] = {"what": one.what, "columns": one.columns}
            if one.edges:
                described |= {"edges": one.edges, "grid": firsts.setdefault(one.grid, at)}
            arrays[_cells_name(prefix, described)] = one.cells
            arrays[f"{prefix}{at}/entries"] = one.values
            return described
        if isinstance(one, TextScore):
            vocabulary, first = one.vocabulary, firsts.setdefault(one.vocabulary.identity, at)
            arrays[f"{prefix}{first}/hashes"] = vocabulary.hashes
            arrays[f"{prefix}{first}/rarities"] = vocabulary.rarities
            arrays[f"{prefix}{at}/entries"] = one.weights
            of_terms = {"vocabulary": first, "ngrams": vocabulary.ngrams}
            return {"what": one.what, "columns": one.columns} | of_terms
        if isinstance(one, Linear):
            return None
        owners = {}
        for name, item in saved_fields(one).items():
            if _is_stored_apart(name, item):
                owners[name] = firsts.setdefault((name, id(item)), at)
                arrays[f"{prefix}{owners[name]}/{name}"] = item
        described = {"kind": type(one).__name__, "fields": describe_fields(one, owners)}
        return described | ({"arrays": owners} if owners else {})

    return [entry(at, one) for at, one in enumerate(learned)]


def build(entries: list[Any], prefix: str, arrays: dict[str, Array]) -> tuple[LearnedFeature, ...]:
    @cache
    def vocabulary(first: int, ngrams: int) -> Vocabulary:
        hashes, rarities = (arrays[f"{prefix}{first}/{name}"] for name in ("hashes", "rarities"))
        return Vocabulary(ngrams, hashes, rarities)

    def feature(at: int, entry: Any) -> Any:
        if entry is None:
            return Linear(arrays[f"{prefix}{at}/terms"])
        if "kind" in entry:
            kinds = {name: kind for name, kind in LEARNED_KINDS.items() if not kind.is_compiled}
            owners = entry.get("arrays", {})
            apart = {name: arrays[f"{prefix}{first}/{name}"] for name, first in owners.items()}
            return build_kind(kinds, entry["kind"], entry["fields"], **apart)
        columns: Any = tuple(entry["columns"])
        if "operation" in entry:
            given = entry | {"columns": columns, "divisors": tuple(entry["divisors"])}
            return Formula(**given, terms=arrays[f"{prefix}{at}/terms"])
        values = arrays[f"{prefix}{at}/entries"]
        if "vocabulary" in entry:
            known = vocabulary(entry["vocabulary"], entry["ngrams"])
            return TextScore(entry["what"], columns, known, values)
        edges = tuple(map(tuple, entry.get("edges", ())))
        return Lookup(entry["what"], columns, arrays[_cells_name(prefix, entry)], values, edges)

    return tuple(feature(at, entry) for at, entry in enumerate(entries))


def _is_stored_apart(name: str, item: Any) -> bool:
    is_flat = name in DTYPES and isinstance(item, np.ndarray) and item.ndim == 1
    return bool(is_flat and item.dtype == DTYPES[name] and item.flags.c_contiguous)


def _cells_name(prefix: str, entry: dict[str, Any]) -> str:
    if "grid" in entry:
        return f"{prefix}grid{entry['grid']}/cells"
    return f"{prefix}{'x'.join(map(str, entry['columns']))}/cells"

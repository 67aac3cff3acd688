"""A kind of column or of learned feature, as its fields in a model file's header."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from hornbeam.core.column_kind import ColumnKind
from hornbeam.core.learned import LearnedFeature, saved_fields
from hornbeam.formats.validation import require
from hornbeam.formats.values import from_json, to_json

_SAVED_NAMES = {"categories": "levels"}
"""Fields of kinds that the format knows by another name."""


def describe_fields(kind: ColumnKind | LearnedFeature, left_out: Collection[str] = ()) -> Any:
    fields = {key: item for key, item in saved_fields(kind).items() if key not in left_out}
    return to_json({_SAVED_NAMES.get(key, key): item for key, item in fields.items()})


def build_kind(kinds: Mapping[str, Any], name: str, described: Any, **others: Any) -> Any:
    """`others` are the fields that were left out of the header."""
    require(name in kinds, f"it has the unknown kind {name!r}, which may need a later Hornbeam")
    keys = {saved: key for key, saved in _SAVED_NAMES.items()}
    fields = {keys.get(key, key): item for key, item in from_json(described).items()}
    return kinds[name](**fields, **others)

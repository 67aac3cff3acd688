"""CatBoost's tests on one column, which its trees and its category statistics both use."""

from __future__ import annotations

from typing import Any, NamedTuple

from hornbeam.formats.validation import require


class Split(NamedTuple):
    feature: int = 0
    border: float = 0.0
    """Higher values go right, once they are rounded to float32."""
    missing_left: bool = True
    category: int | None = None
    """The hash of the one that goes right."""


def float_split(split: dict[str, Any], features: dict[str, Any]) -> Split:
    feature = _item(features["float_features"], split["float_feature_index"])
    goes_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
    return Split(feature["flat_feature_index"], float(split["border"]), not goes_right)


def one_hot_split(split: dict[str, Any], features: dict[str, Any]) -> Split:
    return Split(categorical_column(split, features), category=int(split["value"]) % 2**32)


def categorical_column(split: dict[str, Any], features: dict[str, Any]) -> int:
    feature = _item(features["categorical_features"], split["cat_feature_index"])
    return int(feature["flat_feature_index"])


def _item(items: list[Any], position: int) -> Any:
    require(0 <= position < len(items), "a split has no feature")
    return items[position]

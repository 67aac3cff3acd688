"""What a model file says of its estimator. These names belong to the format, not to the code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

_RENAMED_SINCE_VERSION_1 = {"fits": "draws", "saved_calibration": "calibration"}


@dataclass(frozen=True)
class SavedEstimator:
    class_name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]
    """What the fit found that the trees do not show, such as "classes" and "calibration"."""
    has_text_names: bool
    origin: dict[str, Any] = field(default_factory=dict)
    """The names and units of the training table's other columns, such as its target."""
    rows: Any = ()
    """The records of the training rows."""

    def as_dict(self) -> dict[str, Any]:
        entries = dict(vars(self))
        return {"class": entries.pop("class_name")} | entries

    @classmethod
    def of(cls, saved: dict[str, Any]) -> SavedEstimator:
        """From a file of any version."""
        return cls(
            saved["class"],
            saved["parameters"],
            _migrated(saved["attributes"]),
            saved["has_text_names"],
            dict(saved.get("origin") or {}),
            saved.get("rows", ()),
        )


def _migrated(attributes: dict[str, Any]) -> dict[str, Any]:
    """Version 1 used the names of Python attributes, and had two forms for classes."""
    if "classes_" in attributes:
        attributes = attributes | {"classes_": [attributes["classes_"]]}
    stripped = {name.strip("_"): value for name, value in attributes.items()}
    return {_RENAMED_SINCE_VERSION_1.get(name, name): value for name, value in stripped.items()}

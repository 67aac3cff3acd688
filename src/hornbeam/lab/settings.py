"""What the page may ask for. The bounds keep every request small."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

SOURCES = ("circle", "moons", "xor", "curve", "file")
FAMILIES = {
    "tree": "Tree",
    "bagging": "Bagging",
    "forest": "Random forest",
    "adaboost": "AdaBoost",
    "boosting": "Gradient boosting",
}
MOST_POINTS, MOST_ADDED, MOST_CLASSES = 500, 200, 6
MOST_ESTIMATORS = {"tree": 200, "bagging": 200, "forest": 200, "adaboost": 200, "boosting": 400}
MOST_DEPTH, MOST_BOOSTED_DEPTH = 10, 5
LARGEST_NUMBER = 1e100
"""Squares and sums of such numbers are still finite."""
Points = tuple[tuple[float, ...], ...]
"""Each point's features, and then its class number or regression target."""


@dataclass(frozen=True)
class Columns:
    """Positions in one of the user's files."""

    file: int
    target: int
    across: int
    up: int | None
    """None puts the target up the page."""
    task: str | None = None

    @property
    def axes(self) -> list[int]:
        return [self.across] if self.up is None else [self.across, self.up]


@dataclass(frozen=True)
class Data:
    source: str
    n_points: int = 150
    noise: float = 0.0
    seed: int = 0
    added: Points = ()
    columns: Columns | None = None


@dataclass(frozen=True)
class Learner:
    family: str
    depth: int | None = None
    n_estimators: int = 100
    n_features: int = 1
    rate: float = 1.0


@dataclass(frozen=True)
class Settings:
    data: Data
    learner: Learner
    pinned: Learner | None = None
    step: int | None = None
    """None is the last."""
    chosen_class: int = 0
    """Whose tree to show, where a round has one for each class."""


class _Fields:
    def __init__(self, given: Any, subject: str) -> None:
        if not isinstance(given, dict):
            raise ValueError(f"{subject} must be a JSON object.")
        self.get = given.get

    def number(self, name: str, low: float, high: float) -> float:
        return _number(self.get(name), name, low, high)

    def whole(self, name: str, low: int, high: int = 2**31) -> int:
        value = self.number(name, low, high)
        if not value.is_integer():
            raise ValueError(f"{name} must be a whole number.")
        return int(value)

    def whole_or_none(self, name: str, low: int, high: int = 2**31) -> int | None:
        return None if self.get(name) is None else self.whole(name, low, high)

    def one_of(self, name: str, *choices: str | None) -> Any:
        if self.get(name) not in choices:
            raise ValueError(f"{name} must be one of {choices}.")
        return self.get(name)


def _number(value: Any, name: str, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}.")
    return float(value)


def read_settings(given: Any) -> Settings:
    fields = _Fields(given, "The request")
    return Settings(
        read_data(fields.get("data")),
        _read_learner(fields.get("learner")),
        None if fields.get("pinned") is None else _read_learner(fields.get("pinned")),
        fields.whole_or_none("step", 1),
        fields.whole("chosen_class", 0, MOST_CLASSES - 1),
    )


def read_data(given: Any) -> Data:
    fields = _Fields(given, "data")
    source = fields.one_of("source", *SOURCES)
    return Data(
        source,
        fields.whole("n_points", 10, MOST_POINTS),
        fields.number("noise", 0, 0.5),
        fields.whole("seed", 0),
        _read_added(fields.get("added")),
        _read_columns(fields.get("columns")) if source == "file" else None,
    )


def _read_added(given: Any) -> Points:
    if not isinstance(given, list) or not all(isinstance(point, list) for point in given):
        raise ValueError("added must be a list of points.")
    if len(given) > MOST_ADDED:
        raise ValueError(f"At most {MOST_ADDED} points can be added.")
    subject = "Each value of an added point"
    return tuple(
        tuple(_number(value, subject, -LARGEST_NUMBER, LARGEST_NUMBER) for value in point)
        for point in given
    )


def _read_columns(given: Any) -> Columns:
    fields = _Fields(given, "columns")
    return Columns(
        fields.whole("file", 0),
        fields.whole("target", 0),
        fields.whole("across", 0),
        fields.whole_or_none("up", 0),
        fields.one_of("task", None, "classification", "regression"),
    )


def _read_learner(given: Any) -> Learner:
    fields = _Fields(given, "A learner")
    family = fields.one_of("family", *FAMILIES)
    return Learner(
        family,
        fields.whole("depth", 1, MOST_BOOSTED_DEPTH)
        if family in ("adaboost", "boosting")
        else fields.whole_or_none("depth", 1, MOST_DEPTH),
        fields.whole("n_estimators", 1, MOST_ESTIMATORS[family]),
        fields.whole("n_features", 1, 2),
        fields.number("rate", 0.01, 2),
    )

"""The rows of the table that translates another library's settings.

Names are written as one string. Those before a `|` are the usual spellings, which the manual shows,
and those after it are rarer aliases.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from hornbeam.estimators import estimator_class
from hornbeam.learners.objectives import FOR_CLASSIFICATION

RANKING = "GradientBoostingRanker"
"""Stands for a loss among the objectives, since the ranker has no `loss` parameter."""


def booster_for(loss: str) -> str:
    """The name of the class that has this loss."""
    if loss == RANKING:
        return RANKING
    return "GradientBoosting" + ("Classifier" if loss in FOR_CLASSIFICATION else "Regressor")


class NoEquivalentError(ValueError):
    """Raised by a conversion. Its message, if it has one, replaces the setting's note."""


class Parameters(dict[str, Any]):
    """A conversion's result if it sets several of Hornbeam's parameters, or none."""


class Role(Enum):
    CONVERTED = auto()
    IGNORED = auto()
    UNSUPPORTED = auto()
    ARGUMENT = auto()
    """Its equivalent is a method or a method's argument, and so cannot be set on an estimator."""


def usual_names(names: str) -> list[str]:
    return names.partition("|")[0].split()


def all_names(names: str) -> list[str]:
    return names.replace("|", " ").split()


def merged_names(table: Mapping[str, str]) -> str:
    usual = [name for names in table.values() for name in usual_names(names)]
    return " ".join([*usual, "|", *(names.partition("|")[2] for names in table.values())])


Conversion = Callable[[Any, "Source"], Any]


@dataclass(frozen=True)
class Setting:
    """One parameter or argument of another library."""

    names: str
    ours: str = ""
    """Hornbeam's names for it. The first takes its value."""
    default: Any = None
    convert: Conversion | None = None
    note: str = ""
    role: Role = Role.CONVERTED
    harmless: tuple[Any, ...] = ()
    """The values, beside its default, at which an unsupported setting is no obstacle."""

    @property
    def name(self) -> str:
        return all_names(self.names)[0]


def ignored(*names: str, note: str = "") -> Iterator[Setting]:
    """Settings of logging, hardware or implementation, or that only tune an unsupported one."""
    return (Setting(each, note=note, role=Role.IGNORED) for each in names)


def unsupported(names: str, default: Any = None, *harmless: Any, note: str = "") -> Setting:
    return Setting(names, "", default, note=note, role=Role.UNSUPPORTED, harmless=harmless)


def argument(names: str, ours: str, note: str = "") -> Setting:
    return Setting(names, ours, note=note, role=Role.ARGUMENT)


@dataclass(frozen=True)
class Library:
    """All that Hornbeam knows of one library's boosters."""

    title: str
    package: str
    settings: tuple[Setting, ...]
    objectives: Mapping[str, str]
    """Its names for each of Hornbeam's losses."""
    metrics: Mapping[str, str]
    """Its names for each value of `eval_metric`."""
    baseline: Callable[[Source], Mapping[str, Any]]
    """Hornbeam's parameters that match behaviour which the library has no setting for."""
    hessian_factor: Callable[[Source], float] = lambda source: 1.0
    """Its Hessians divided by Hornbeam's."""
    similar: Mapping[str, str] = field(default_factory=dict)
    """Its objectives that one of Hornbeam's losses only resembles."""
    multiclass: tuple[str, ...] = ()
    """Its objectives that fit a tree for each class, even if there are only two."""
    loss_metrics: Mapping[str, str] = field(default_factory=dict)
    """For each of Hornbeam's losses, its metrics that are `"loss"` in a model of that loss."""
    loss_options: Callable[[Source], str] = lambda source: ""
    """The options of the training loss, as they would follow the name of a metric."""

    @cached_property
    def by_name(self) -> dict[str, Setting]:
        """If a name is both a parameter and a method's argument, the parameter."""
        return {name: item for item in self.settings[::-1] for name in all_names(item.names)}

    def setting_for(self, ours: str) -> Setting:
        """The first that is converted to this parameter."""
        return next(setting for setting in self.settings if setting.ours == ours)

    def loss_of(self, objective: Any) -> str | None:
        return _find(objective, self.objectives) or _find(objective, self.similar)

    def metric_of(self, metric: Any) -> str | None:
        found = _find(metric, self.metrics)
        # Elsewhere an option, such as the threshold of `error@0.7`, makes it another metric.
        is_changed = found not in ("ndcg", "loss") and re.search("[@:]", str(metric))
        return None if is_changed else found

    def loss_measured_by(self, metric: Any) -> str | None:
        return _find(metric, self.loss_metrics)


def _find(theirs: Any, table: Mapping[str, str]) -> str | None:
    """Options may follow a name, as in `ndcg@5` and `Quantile:alpha=0.2`."""
    if not isinstance(theirs, str):
        return None
    wanted = theirs.lower(), re.split("[@:]", theirs.lower())[0]
    found = (ours for ours, names in table.items() if set(wanted) & set(all_names(names.lower())))
    return next(found, None)


@dataclass(frozen=True)
class Source:
    """The settings that are being converted."""

    library: Library
    given: Mapping[str, Any]
    """By each setting's first name."""
    estimator: Any
    """None for a dict."""
    loss: str
    n_classes: int | None

    def __getitem__(self, name: str) -> Any:
        setting = self.library.by_name[name]
        return self.given.get(setting.name, setting.default)

    @property
    def booster(self) -> Any:
        """The class that takes the converted settings."""
        return estimator_class(booster_for(self.loss))

    @property
    def has_tree_per_class(self) -> bool:
        objective = self[self.library.setting_for("loss").name]
        return str(objective).lower() in self.library.multiclass or (self.n_classes or 0) > 2

"""What an importer gives: a model with its classes, or a refusal."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.model import Model
from hornbeam.jit import Array


class UnsupportedModelError(ValueError):
    """The source is sound, but Hornbeam cannot predict exactly as it does."""


def unsupported(what: str, advice: str = "") -> UnsupportedModelError:
    return UnsupportedModelError(f"Hornbeam cannot import {what}. {advice}".rstrip())


class Imported(NamedTuple):
    library: str
    model: Model
    classes: list[Array] | None = None
    """For each target of a classifier."""
    isolation: dict[str, Any] | None = None
    """For an isolation forest: its parameters, `offset_` and `max_samples_`."""


def numbered_classes(model: Model, is_multilabel: bool = False) -> list[Array]:
    if is_multilabel:
        return [np.arange(2)] * model.n_outputs
    return [np.arange(max(model.n_outputs, 2))]


def as_wrapped(imported: Imported, is_classifier: bool, objective: str) -> Imported:
    """A scikit-learn wrapper decides whether a probability is the answer or picks a class."""
    library, model, classes, _ = imported
    if is_classifier == (classes is not None):
        return imported
    if is_classifier and model.link == "logistic" and model.n_outputs == 1:
        return Imported(library, replace(model, link="logit"), numbered_classes(model))
    if not is_classifier and model.link != "softmax":
        link = "logistic" if model.link == "logit" else model.link
        return Imported(library, replace(model, link=link))
    role = "classifier" if is_classifier else "regressor"
    raise unsupported(
        f"{library}'s {role} with the objective {objective!r}", "Import its Booster instead."
    )

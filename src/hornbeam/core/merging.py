"""Add up boosted models of one table, which may have different learned features."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.core.learned import LearnedFeature
from hornbeam.core.model import LEAF, Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Schema
from hornbeam.jit import Array


class _Catalogue:
    """Learned features, with equal ones listed once."""

    def __init__(self, schema: Schema) -> None:
        self._first = schema.first_learned
        self.learned: list[LearnedFeature] = []
        self._numbers: dict[Hashable, int] = {}

    def take(self, schema: Schema, wanted: Array) -> Array:
        """List the wanted features and those that they read. Return every feature's new number."""
        numbers = np.arange(schema.n_features)
        for at, feature in schema.learned_among(wanted.tolist()).items():
            feature = feature.with_inputs(numbers[feature.inputs])
            unused_number = self._first + len(self.learned)
            numbers[at] = self._numbers.setdefault(feature.identity, unused_number)
            if numbers[at] == unused_number:
                self.learned.append(feature)
        return numbers

    def with_shared_arrays(self) -> tuple[LearnedFeature, ...]:
        by_kind = {
            kind: iter(kind.share_arrays([one for one in self.learned if type(one) is kind]))
            for kind in {type(feature) for feature in self.learned}
        }
        return tuple(next(by_kind[type(feature)]) for feature in self.learned)


def _used(model: Model) -> Array:
    return np.flatnonzero(np.bincount(model.nodes["feature"] - LEAF)[1:])


def _renumbered(model: Model, numbers: Array) -> Array:
    nodes = model.nodes.copy()
    nodes["feature"] = np.append(numbers, LEAF)[nodes["feature"]]
    return nodes


def in_terms_of(model: Model, schema: Schema) -> Model | None:
    """The same model on another schema's features, if that has all that it reads."""
    catalogue = _Catalogue(schema)
    theirs = catalogue.take(schema, np.arange(schema.n_features))
    n_listed, numbers = len(catalogue.learned), catalogue.take(model.schema, _used(model))
    if len(catalogue.learned) > n_listed:
        return None
    firsts = np.unique(theirs, return_index=True)[1]
    return replace(
        model, schema=schema, nodes=_renumbered(model, firsts.take(numbers, mode="clip"))
    )


def merge(models: Sequence[Model], weights: Sequence[float], base: Array) -> Model:
    """`base` plus each model's trees times its weight. Features that no tree reads are dropped."""
    first, catalogue = models[0], _Catalogue(models[0].schema)
    nodes, n_set_bytes = [], 0
    for model in models:
        renumbered = _renumbered(model, catalogue.take(model.schema, _used(model)))
        renumbered["threshold"] += n_set_bytes * (renumbered["form"] != THRESHOLD)
        n_set_bytes += len(model.sets)
        nodes.append(renumbered)
    for renumbered, weight in zip(nodes, weights, strict=True):
        renumbered["gain"] *= weight

    def bounds(name: str) -> Array:
        return np.cumsum(
            np.concatenate([[0], *(np.diff(getattr(model, name)) for model in models)])
        )

    return replace(
        first,
        schema=replace(first.schema, learned=catalogue.with_shared_arrays()),
        base=base,
        nodes=np.concatenate(nodes, dtype=first.nodes.dtype),
        values=np.concatenate(
            [model.values * weight for model, weight in zip(models, weights, strict=True)]
        ),
        sets=np.concatenate([model.sets for model in models]),
        roots=bounds("roots"),
        first_values=bounds("first_values"),
        outputs=np.concatenate([model.outputs for model in models]),
        weights=np.concatenate([model.weights for model in models]),
    )

"""Add up boosted models of one table, each of which may have learned features of its own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.core.learned import Learned, Linear, Lookup
from hornbeam.core.model import LEAF, Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Schema
from hornbeam.jit import Array


class _Catalogue:
    """Learned features, with equal ones listed once."""

    def __init__(self, schema: Schema) -> None:
        self._first = schema.first_learned
        self.learned: list[Learned] = []
        self._numbers: dict[Hashable, int] = {}
        self._cells: dict[Hashable, Array] = {}

    def take(self, schema: Schema, wanted: Array) -> Array:
        """List the wanted features and those that they read. Return every feature's new number."""
        numbers, is_needed = np.arange(schema.n_features), np.zeros(schema.n_features, bool)
        is_needed[wanted] = True
        for feature, how in enumerate(schema.learned, self._first):
            if is_needed[feature] and isinstance(how, Linear):
                is_needed[how.terms["feature"]] = True
        for feature, how in enumerate(schema.learned, self._first):
            if is_needed[feature]:
                numbers[feature] = self._number(how, numbers)
        return numbers

    def _number(self, how: Learned, numbers: Array) -> int:
        key: Hashable
        if isinstance(how, Lookup):
            cells = self._cells.setdefault((how.columns, how.cells.tobytes()), how.cells)
            how, key = replace(how, cells=cells), (id(cells), how.values.tobytes())
        else:
            how = Linear(how.terms.copy())
            how.terms["feature"] = numbers[how.terms["feature"]]
            key = how.terms.tobytes()
        if key not in self._numbers:
            self._numbers[key] = self._first + len(self.learned)
            self.learned.append(how)
        return self._numbers[key]


def _on_shared_cells(learned: Sequence[Learned]) -> tuple[Learned, ...]:
    """Lookups on the same columns list the same cells, though they were fitted to other rows."""
    shared: dict[tuple[int, ...], Array] = {}
    for how in learned:
        if isinstance(how, Lookup) and shared.setdefault(how.columns, how.cells) is not how.cells:
            shared[how.columns] = np.union1d(shared[how.columns], how.cells)

    def widened(how: Lookup) -> Lookup:
        if (cells := shared[how.columns]) is how.cells:
            return how
        values = np.full(len(cells) + 1, how.values[-1])
        values[np.searchsorted(cells, how.cells)] = how.values[:-1]
        return replace(how, cells=cells, values=values)

    return tuple(widened(how) if isinstance(how, Lookup) else how for how in learned)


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


def merge(models: Sequence[Model], shares: Sequence[float], base: Array) -> Model:
    """`base` plus each model's trees times its share. Features that no tree reads are dropped."""
    first, catalogue = models[0], _Catalogue(models[0].schema)
    nodes, n_set_bytes = [], 0
    for model in models:
        own = _renumbered(model, catalogue.take(model.schema, _used(model)))
        own["threshold"] += n_set_bytes * (own["form"] != THRESHOLD)
        n_set_bytes += len(model.sets)
        nodes.append(own)
    for own, share in zip(nodes, shares, strict=True):
        own["gain"] *= share

    def bounds(name: str) -> Array:
        return np.cumsum(np.concatenate([[0], *(np.diff(getattr(own, name)) for own in models)]))

    return replace(
        first,
        schema=replace(first.schema, learned=_on_shared_cells(catalogue.learned)),
        base=base,
        nodes=np.concatenate(nodes, dtype=first.nodes.dtype),
        values=np.concatenate(
            [own.values * share for own, share in zip(models, shares, strict=True)]
        ),
        sets=np.concatenate([own.sets for own in models]),
        roots=bounds("roots"),
        first_values=bounds("first_values"),
        outputs=np.concatenate([own.outputs for own in models]),
        weights=np.concatenate([own.weights for own in models]),
    )

"""Find which pairs of variables some boosted trees have used, and what each has gained."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from hornbeam.core.model import LEAF, Model, ModelNodes
from hornbeam.core.schema import Schema
from hornbeam.jit import Array, Int64s, kernel

Pair = tuple[int, int]


def variables_of(schema: Schema) -> Array:
    """For each feature. A statistic of categories stands for its column."""
    first = schema.first_learned
    return np.append(np.arange(first), schema.feature_columns[first:])


@kernel
def _find_partners(nodes: ModelNodes, roots: Int64s, variables: Int64s, partners: Int64s) -> None:
    """For each split, the other variable on the path to it. They must start as LEAF."""
    for tree in range(len(roots) - 1):
        for number in range(roots[tree], roots[tree + 1]):
            if nodes[number].feature == LEAF:
                continue
            variable, left = variables[nodes[number].feature], roots[tree] + nodes[number].left
            for child in range(left, left + 2):
                if nodes[child].feature != LEAF:
                    is_same = variables[nodes[child].feature] == variable
                    partners[child] = partners[number] if is_same else variable


def gains_by_pair(models: Iterable[Model]) -> dict[Pair, float]:
    """The largest first."""
    totals: dict[Pair, float] = {}
    for model in models:
        variables, partners = variables_of(model.schema), np.full(len(model.nodes), LEAF)
        _find_partners(model.nodes, model.roots, variables, partners)
        splits, others = model.nodes[partners != LEAF], partners[partners != LEAF]
        both = np.sort([variables[splits["feature"]], others], axis=0)
        pairs, places = np.unique(both[0] << 32 | both[1], return_inverse=True)
        for pair, gain in zip(pairs.tolist(), np.bincount(places, splits["gain"]), strict=True):
            totals[divmod(pair, 2**32)] = totals.get(divmod(pair, 2**32), 0.0) + gain
    return dict(sorted(totals.items(), key=lambda item: -item[1]))

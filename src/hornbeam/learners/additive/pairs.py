"""Find which pairs of variables some boosted trees have used, and which of them help."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hornbeam.core.model import LEAF, Model, ModelNodes
from hornbeam.core.schema import Schema
from hornbeam.jit import Array, Int64s, kernel

Pair = tuple[int, int]
_FALSE_DISCOVERIES = 0.4


class HeldOutGradients(NamedTuple):
    """For each row: the fold that held it out, and the loss's gradients there before any pair."""

    folds: Array
    gradients: Array
    units: Array | None
    """A number shared by the rows of a group, or by copies, which are one piece of evidence."""

    def p_value(self, table: Array, places: Array) -> float:
        """The chance that a useless pair would seem to help as much.

        `table` is cells along two axes × folds × outputs, and `places` has each row's cell.
        """
        values = table.reshape(-1, *table.shape[2:])[places, self.folds]
        gains = -(values * self.gradients).sum(axis=1)
        gains = gains if self.units is None else np.bincount(self.units, gains)
        return math.erfc(gains.sum() / (math.sqrt(2 * np.square(gains).sum()) or 1)) / 2


def are_discoveries(p_values: list[float]) -> Array:
    """Benjamini and Hochberg's rule is lenient where many pairs help, and strict if few do."""
    ordered = np.sort(p_values)
    passes = ordered < _FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
    return np.array(p_values) <= ordered[passes].max(initial=-1)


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

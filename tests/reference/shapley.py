"""Shapley values from their definition, over every coalition."""

from itertools import combinations
from math import factorial

import numpy as np


def coalitions(players):
    return (
        frozenset(some) for size in range(len(players) + 1) for some in combinations(players, size)
    )


def shapley(worth, n_players):
    """The values, and the interaction values, of a game from a coalition to an array."""
    table = {some: np.asarray(worth(some)) for some in coalitions(range(n_players))}
    shape = table[frozenset()].shape
    values, pairs = np.zeros((n_players, *shape)), np.zeros((n_players, n_players, *shape))
    for i in range(n_players):
        others = [player for player in range(n_players) if player != i]
        for some in coalitions(others):
            weight = (
                factorial(len(some)) * factorial(n_players - len(some) - 1) / factorial(n_players)
            )
            values[i] += weight * (table[some | {i}] - table[some])
            for j in set(others) - some:
                weight = (
                    factorial(len(some))
                    * factorial(n_players - len(some) - 2)
                    / factorial(n_players - 1)
                )
                change = table[some | {i, j}] - table[some | {i}] - table[some | {j}] + table[some]
                pairs[i, j] += weight * change / 2
        pairs[i, i] = values[i] - pairs[i].sum(axis=0)
    return values, pairs


def leaf_chances(nodes, columns, goes_left, known, number=0):
    """Each leaf's chance for a row, if only the `known` columns are: the cover decides the rest."""
    node = nodes[number]
    if node["feature"] < 0:
        return {number: 1.0}
    left = nodes["cover"][node["left"]] / nodes["cover"][node["left"] : node["left"] + 2].sum()
    left = float(goes_left(node)) if columns[node["feature"]] in known else left
    return {
        leaf: share * chance
        for side, share in enumerate((left, 1 - left))
        if share
        for leaf, chance in leaf_chances(
            nodes, columns, goes_left, known, node["left"] + side
        ).items()
    }

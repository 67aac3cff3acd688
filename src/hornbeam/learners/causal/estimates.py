"""Average effects with their standard errors, and the variance of each row's effect."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums
from hornbeam.core.model import Model, ModelNodes
from hornbeam.deferred import deferred
from hornbeam.jit import Array, Float64s, Int32s, Int64s, kernel
from hornbeam.learners.causal.centring import Centred

special = deferred("scipy.special")
POPULATIONS = "all", "treated", "overlap"


class AverageEffect(NamedTuple):
    """A mean effect. A 95% confidence interval is about two standard errors on either side."""

    estimate: float
    standard_error: float


def ratio_of_means(rows: Centred, numerators: Array, denominators: Array) -> AverageEffect:
    """With a standard error that allows for rows of one unit being alike."""
    if not (denominator := sums.total(denominators * rows.weights)):
        return AverageEffect(0.0, math.inf)
    ratio = sums.total(numerators * rows.weights) / denominator
    influences = (numerators - ratio * denominators) * (rows.weights / denominator)
    n_units = np.count_nonzero(np.bincount(rows.units))
    variance = sums.total(np.bincount(rows.units, influences) ** 2) * n_units / (n_units - 1)
    return AverageEffect(ratio, math.sqrt(variance))


def constant_effect(rows: Centred) -> float:
    """The one effect that fits all rows best."""
    return rows.mean(rows.doses * rows.outcomes) / rows.mean(rows.doses**2)


def doubly_robust_scores(rows: Centred, effects: Array | float) -> Array:
    """For each row, a noisy estimate of its effect. `effects` need only be a guess."""
    errors = rows.outcomes - rows.doses * effects
    return np.asarray(effects + errors * rows.doses / (rows.propensities * (1 - rows.propensities)))


def average_effects(rows: Centred, effects: Array) -> dict[str, AverageEffect]:
    """For each of the `POPULATIONS`, given effects that were predicted out of bag."""
    scores, treated = doubly_robust_scores(rows, effects), rows.treated.astype(np.float64)
    of_treated = treated * effects + rows.propensities * (scores - effects)
    return {
        "all": ratio_of_means(rows, scores, np.ones(len(scores))),
        "treated": ratio_of_means(rows, of_treated, treated),
        "overlap": ratio_of_means(rows, rows.doses * rows.outcomes, rows.doses**2),
    }


def explained_fraction(rows: Centred, effects: Array) -> float:
    """The fraction of the error of a constant effect that these effects remove."""
    errors = (rows.outcomes - rows.doses * each for each in (effects, constant_effect(rows)))
    left, total = (rows.mean(error**2) for error in errors)
    return 1 - left / total if total else float(left == 0)


@kernel
def _measure_pairs(
    nodes: ModelNodes,
    roots: Int64s,
    first_values: Int64s,
    values: Float64s,
    leaves: Int32s,
    results: Float64s,
) -> None:
    """For each row: its mean, the variance of pairs' means, and the part that is trees' noise."""
    n_trees = len(roots) - 1
    for row in range(len(results) // 3):
        origin = total = squares = noise = first = 0.0
        for tree in range(n_trees):
            value = values[
                first_values[tree] + nodes[roots[tree] + leaves[row * n_trees + tree]].left
            ]
            origin = value if tree == 0 else origin
            if tree & 1:
                mean, gap = (first + value) / 2 - origin, (first - value) / 2
                total, squares, noise = total + mean, squares + mean * mean, noise + gap * gap
            first = value
        mean = total / (n_trees // 2)
        results[3 * row] = origin + mean
        results[3 * row + 1] = max(squares / (n_trees // 2) - mean * mean, 0.0)
        results[3 * row + 2] = noise / (n_trees // 2)


class Stretch(NamedTuple):
    """How the trees' effects were moved toward their centre, or away from it, to fit out of bag."""

    centre: float
    factor: float
    variance: float
    """That of the factor."""

    def effects_and_variances(self, model: Model, leaves: Array) -> tuple[Array, Array]:
        """By the bootstrap of little bags (Sexton and Laake 2009), given rows × trees of leaves."""
        results = np.empty((len(leaves), 3))
        _measure_pairs(model.nodes, model.roots, model.first_values, model.values, leaves, results)
        effects, between, noise = results.T
        # The difference may be negative, so take its posterior mean under a flat prior from 0 up.
        error = np.maximum(between, noise) * math.sqrt(4 / model.n_trees)
        z = np.divide(between - noise, error, np.zeros(len(leaves)), where=error > 0)
        variances = error * (z + math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2)))
        variances = (variances + 2 * between / model.n_trees) / min(self.factor, 1) ** 2
        return effects, variances + self.variance * ((effects - self.centre) / self.factor) ** 2

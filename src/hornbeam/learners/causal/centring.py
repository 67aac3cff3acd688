"""Predict the outcome and the treatment out of bag, so that what is left is free of confounding.

Noise in a propensity pulls effects toward 0, and a forest of small leaves is noisy. So each
prediction is a blend of forests with leaves of several sizes, and of the mean.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbeam.core import sums
from hornbeam.core.features import Features, take_rows
from hornbeam.core.model import FittedTree
from hornbeam.core.random import Purpose, member_key
from hornbeam.data.target_outliers import cap_target_outliers
from hornbeam.jit import Array
from hornbeam.learners.cart import (
    CartConfig,
    CartExamples,
    Prepared,
    outline_of,
    training_table,
    with_all_rows,
)
from hornbeam.learners.causal.halves import Halves, OutOfBagMeans
from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.members import grow_members
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.trees.cart.builder import Cart

_N_TREES, _DRAWN_FRACTION = 64, 0.5
_LEAF_FACTORS, _FEWEST_IN_LEAF, _FEWEST_LEAVES = (1, 5, 25), 5, 8
_SWEEPS = 200
_FEWEST_UNITS, _LEAST_UNEXPLAINED = 10, 0.02
_LEAST_PROPENSITY = 0.05
"""As a fraction of the arm's share of all rows."""


class Centred(NamedTuple):
    """Each array has an entry for each row that has weight."""

    rows: Array
    """Their positions in the table."""
    outcomes: Array
    """Less their prediction."""
    excess: Array
    """The part of each outcome that lies beyond the cap on outliers."""
    treated: Array
    propensities: Array
    weights: Array
    units: Array
    explained: float
    """The fraction of the treatment's variance that the columns predict."""
    telling_column: int
    """The column that says most about the treatment."""

    @property
    def doses(self) -> Array:
        """The centred treatment."""
        return np.asarray(self.treated - self.propensities)

    @property
    def is_one_sided(self) -> Array:
        """Whether the rows like each one are nearly all in one arm."""
        low, high = _propensity_bounds(self.treated, self.weights)
        return np.asarray((self.propensities <= low) | (self.propensities >= high))

    def mean(self, values: Array) -> float:
        return sums.mean(values, self.weights)


@dataclass(frozen=True)
class CausalRows:
    """A table that is binned once, for all the forests."""

    outline: Prepared
    examples: CartExamples
    excess: Array
    treated: Array
    units: Array
    seed: int
    n_jobs: int | None

    @classmethod
    def of(
        cls, tree: CartConfig, train: Dataset, treated: Array, seed: int, n_jobs: int | None
    ) -> CausalRows:
        examples, treated = CartExamples.of(train), treated[train.used]
        both = replace(examples, y=np.array([examples.y[0], treated], np.float64))
        found = training_table(tree, both, None, True)
        y = cap_target_outliers(examples.y, found.features, examples.rows, examples.weights)
        examples, excess = replace(examples, y=y), examples.y[0] - y[0]
        units = RowRelations.of(train.used, None, train.groups, None, found.distinct).units
        units = np.arange(len(treated)) if units is None else units.astype(np.int64)
        _require_enough(units, treated, "rows" if train.groups is None else "groups")
        outline = outline_of(tree, examples, found, n_jobs, None, is_bagged=True)
        return cls(outline, examples, excess, treated, units, seed, n_jobs)

    @cached_property
    def features(self) -> Features:
        """All of the schema's, for the rows in use."""
        outline, rows = self.outline, self.examples.rows
        numbers = outline.problem.feature_numbers
        wanted = np.searchsorted(numbers, np.arange(outline.blank.schema.n_features))
        features = outline.features
        if len(numbers) < len(wanted):  # No tree reads the others, so any feature stands for them.
            features = features.select(np.minimum(wanted, len(numbers) - 1))
        return features if len(rows) == features.n_rows else take_rows(features, rows)

    def prepared_for(self, *targets: Array) -> Prepared:
        problem = replace(self.outline.problem, n_outputs=len(targets), width=len(targets))
        examples = replace(self.examples, y=np.array(targets, np.float64))
        return with_all_rows(replace(self.outline, problem=problem), examples, self.n_jobs)

    def centred(self) -> Centred:
        y, treated, weights = self.examples.y[0], self.treated, self.examples.weights_or_ones
        predicted, gains = self._out_of_bag(y, 0)
        spread = sums.mean((y - sums.mean(y, weights)) ** 2, weights)
        if sums.mean((y - predicted) ** 2, weights) < _LEAST_UNEXPLAINED * spread:
            warnings.warn(
                "The columns predict nearly all of the outcome, which leaves the treatment nothing "
                f"to explain. {self.outline.blank.schema.describe(int(gains.argmax()))} says most "
                "about it. Drop it if it is the outcome, or was measured after the treatment.",
                stacklevel=2,
            )
        propensities, gains = self._out_of_bag(treated.astype(np.float64), 1)
        share = sums.mean(treated.astype(np.float64), weights)
        explained = 1 - sums.mean((treated - propensities) ** 2, weights) / (share * (1 - share))
        propensities = propensities.clip(*_propensity_bounds(treated, weights))
        outcomes = y - predicted + self.excess
        by_row = (
            self.examples.rows,
            outcomes,
            self.excess,
            treated,
            propensities,
            weights,
            self.units,
        )
        return Centred(*by_row, explained, int(gains.argmax()))

    def _out_of_bag(self, target: Array, number: int) -> tuple[Array, Array]:
        """The predictions, and each column's gain in the forest of the largest leaves."""
        prepared, weights = self.prepared_for(target), self.examples.weights_or_ones
        mean, n_rows = sums.mean(target, weights), len(target)
        smallest, found = max(_FEWEST_IN_LEAF, math.isqrt(n_rows) // 50), list[Array]()
        for factor in _LEAF_FACTORS:
            if not found or smallest * factor * _FEWEST_LEAVES <= n_rows:
                seed = member_key(member_key(self.seed, Purpose.MEMBER, number), 0, factor)
                predicted, gains = self._forest(prepared, smallest * factor, seed, mean)
                found.append(predicted - mean)
        return mean + _blend(found, target - mean, weights), gains

    def _forest(
        self, prepared: Prepared, leaf_rows: int, seed: int, mean: float
    ) -> tuple[Array, Array]:
        n_features = len(prepared.problem.feature_numbers)
        settings = replace(
            prepared.settings,
            min_leaf_rows=leaf_rows,
            max_depth=None,
            n_drawn=math.ceil(min(_DRAWN_FRACTION * n_features, math.sqrt(n_features) + 20)),
            keeps_samples=False,
        )
        halves, weights = Halves.of(seed, _N_TREES, 1, self.units), self.examples.weights_or_ones
        weights = weights[prepared.order]

        def grow(cart: Cart, tree: int) -> FittedTree:
            return cart.grow(
                weights, member_key(seed, Purpose.TREE, tree), halves.counts(tree, False)
            )

        prepared = replace(prepared, settings=settings)
        model = grow_members(prepared, grow, range(_N_TREES), self.n_jobs, False)
        means = OutOfBagMeans(model, self.features, halves, self.n_jobs)
        for leaves in means.leaves():
            means.add(leaves)
        return means.means(mean), model.gain_by_column()


def centre(
    train: Dataset, treated: Array, columns: ColumnConfig, seed: int, n_jobs: int | None
) -> Centred:
    """For rows that a fitted model is judged on."""
    tree = CartConfig(criterion="squared_error", columns=columns, max_bins="auto")
    return CausalRows.of(tree, train, treated, seed, n_jobs).centred()


def _propensity_bounds(treated: Array, weights: Array) -> tuple[float, float]:
    share = sums.mean(treated.astype(np.float64), weights)
    return _LEAST_PROPENSITY * share, 1 - _LEAST_PROPENSITY * (1 - share)


def _require_enough(units: Array, treated: Array, what: str) -> None:
    for name, is_in in ("treated", treated), ("control", ~treated):
        if (count := np.count_nonzero(np.bincount(units[is_in]))) < _FEWEST_UNITS:
            raise ValueError(
                f"The {name} arm has only {count} distinct {what}, and an effect cannot be "
                f"estimated from fewer than {_FEWEST_UNITS}."
            )


def _blend(predictions: list[Array], target: Array, weights: Array) -> Array:
    """By least squares with no negative factor. It avoids BLAS, whose bits vary by processor."""
    products = np.array(
        [[sums.mean(a * b, weights) for b in (*predictions, target)] for a in predictions]
    )
    factors = np.zeros(len(predictions))
    for _ in range(_SWEEPS):
        for at, (*row, wanted) in enumerate(products.tolist()):
            left = wanted - math.fsum(row * factors)
            factors[at] = max(factors[at] + left / row[at], 0) if row[at] else 0
    return np.asarray(sum(map(np.multiply, factors, predictions)))

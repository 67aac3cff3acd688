"""Train a causal forest: centre the rows, grow honest trees, and stretch them to fit out of bag.

A leaf holds the slope of the centred outcome on the centred treatment. grf instead pools a row's
leaves and finds one slope. The two are as accurate, and a mean of leaves can be explained and
exported like any other forest.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hornbeam.core.interrupts import run_in_chunks
from hornbeam.core.model import FittedTree, Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.schema import Schema
from hornbeam.jit import Array, Float64s, Struct, kernel
from hornbeam.jit.team import team_of
from hornbeam.learners.cart import CartConfig
from hornbeam.learners.causal.centring import CausalRows, Centred
from hornbeam.learners.causal.estimates import (
    AverageEffect,
    Stretch,
    average_effects,
    constant_effect,
    ratio_of_means,
)
from hornbeam.learners.causal.halves import (
    ESTIMATES,
    Halves,
    Leaves,
    OutOfBagMeans,
    part_in,
    value_place,
)
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.members import grow_members
from hornbeam.trees.cart.builder import Cart

_MOST_EXPLAINED, _MANY_ONE_SIDED = 0.85, 0.1
_VARIANCE_OF_FACTORS, _LEAST_FACTOR = 0.25, 0.1
"""Before the rows are seen, a stretch is taken to be near 1, with this variance."""


@dataclass(frozen=True, kw_only=True)
class CausalConfig:
    tree: CartConfig
    n_estimators: int
    seed: int
    n_jobs: int | None
    verbose: int | None


class CausalResult(NamedTuple):
    model: Model
    stretch: Stretch
    averages: dict[str, AverageEffect]
    rows: Centred
    out_of_bag: Array


def train_causal_forest(config: CausalConfig, train: Dataset, treated: Array) -> CausalResult:
    table = CausalRows.of(config.tree, train, treated, config.seed, config.n_jobs)
    whole = table.centred()
    # A few huge outcomes would decide many rows' effects, but they do count in an average.
    rows = whole._replace(outcomes=whole.outcomes - whole.excess)
    check_overlap(rows, table.outline.blank.schema)
    halves = Halves.of(config.seed, config.n_estimators, 2, rows.units)
    model, centre = _grow(config, table, rows, halves), constant_effect(rows)
    effects = _estimate_leaves(
        model, OutOfBagMeans(model, table.features, halves, config.n_jobs), rows
    )
    shift = rows.mean(effects * rows.doses**2) / rows.mean(rows.doses**2)
    stretch = _fit_stretch(rows, centre, effects - shift)
    model = replace(model, values=centre + stretch.factor * (model.values - shift))
    effects = centre + stretch.factor * (effects - shift)
    return CausalResult(model, stretch, average_effects(whole, effects), whole, effects)


def check_overlap(rows: Centred, schema: Schema) -> None:
    telling = f"{schema.describe(rows.telling_column)} says most about the treatment."
    if rows.explained > _MOST_EXPLAINED:
        raise ValueError(
            f"The arms do not overlap: the columns predict {rows.explained:.0%} of who was "
            f"treated, so hardly a row has similar ones in the other arm. {telling} Drop it if it "
            "records the treatment or came after it. Otherwise these rows cannot show the effect."
        )
    if (fraction := rows.mean(rows.is_one_sided.astype(np.float64))) > _MANY_ONE_SIDED:
        warnings.warn(
            f"For {fraction:.0%} of the rows, nearly all similar rows are in one arm, so their "
            f"effects are guessed from other rows. {telling} average_effect('overlap') is about "
            "the rows that could have been in either arm.",
            stacklevel=6,
        )


def _grow(config: CausalConfig, table: CausalRows, rows: Centred, halves: Halves) -> Model:
    spread = math.sqrt(rows.mean(rows.outcomes**2)) or 1.0
    prepared = table.prepared_for(rows.outcomes / spread, rows.doses)
    settings = replace(prepared.settings, relabelling="effect", keeps_samples=False)
    weights = rows.weights[prepared.order]

    def grow(cart: Cart, tree: int) -> FittedTree:
        key = member_key(config.seed, Purpose.TREE, tree)
        grown = cart.grow(weights, key, halves.counts(tree, True))
        return grown._replace(values=bytes(len(grown.values) // 2))

    trees = range(config.n_estimators)
    return grow_members(
        replace(prepared, settings=settings), grow, trees, config.n_jobs, config.verbose
    )


class _LeafSums(Struct):
    found: Leaves
    products: Float64s
    squares: Float64s
    """Each row's weighted dose times its outcome, and times its dose."""
    totals: Float64s
    """Each leaf's sum of `squares`, while its value holds that of `products`."""


@kernel
def _estimate_tree(job: _LeafSums, number: int, thread: int) -> None:
    found, tree = job.found, job.found.first_tree + number
    for row in range(len(found.units)):
        is_used = part_in(found.keys[tree], tree, found.units[row]) == ESTIMATES
        place = value_place(found, row, number)
        found.values[place] += job.products[row] * is_used
        job.totals[place] += job.squares[row] * is_used
    for place in range(found.first_values[tree], found.first_values[tree + 1]):
        found.values[place] /= job.totals[place]


def _estimate_leaves(model: Model, means: OutOfBagMeans, rows: Centred) -> Array:
    """Set the model's values, and return its effects out of bag.

    Each leaf starts with one average row, so that an empty one has the constant effect.
    """
    products, squares = rows.weights * rows.doses * np.array([rows.outcomes, rows.doses])
    prior, centre = rows.mean(rows.doses**2) * float(np.median(rows.weights)), constant_effect(rows)
    model.values[:], totals = prior * centre, np.full(len(model.values), prior)
    for found in means.leaves():
        with team_of(means.n_threads) as team:
            job = _LeafSums(found, products, squares, totals)
            run_in_chunks(team, _estimate_tree, job, found.n_trees, len(products))
        means.add(found)
    return means.means(centre)


def _fit_stretch(rows: Centred, centre: float, deviations: Array) -> Stretch:
    """A forest blurs real differences in the effect, and finds some in noise."""
    predicted = deviations * rows.doses
    slope, error = ratio_of_means(
        rows, predicted * (rows.outcomes - centre * rows.doses), predicted**2
    )
    # Each row's noise enters twice: in its own error, and in other rows' predictions.
    trust = _VARIANCE_OF_FACTORS / (_VARIANCE_OF_FACTORS + 2 * error * error)
    factor = max(1 + trust * (slope - 1), _LEAST_FACTOR)
    return Stretch(centre, factor, (1 - trust) * _VARIANCE_OF_FACTORS)

"""Boost every fold in stages. Each goes on from the last, until the held-out rows stop improving.

Random thresholds come first, since the mean of many small steps is a smooth curve. The best
thresholds then add any sharp steps that the rows really have. Pairs come last, so that they get
only what curves cannot explain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.features import Features, take_rows
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.data.edges import learn_bins
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.additive.pairs import HeldOutGradients, Pair, gains_by_pair, variables_of
from hornbeam.learners.boosting import selection
from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.boosting.residuals import gradients_at
from hornbeam.learners.boosting.trials import Trial, run_trials
from hornbeam.learners.validation.holdout import Split
from hornbeam.trees.histogram.constraints import FeatureRules

_MOST_PAIRED_CATEGORIES = 64
_MANY_ROWS = 10_000
"""From here, rates are higher, a pair has twice the bins, and two folds choose the pairs."""
_PAIR_BINS, _FASTER_IF_LARGE = 32, 2
_PATIENCE, _FEWEST_PROBING_ROUNDS, _SOLVED = 40, 20, 0.03


class _Stage(NamedTuple):
    preset: TreePreset
    rate: float
    n_variables: int
    """How many may meet on a path."""
    tolerance: float
    """The improvement that counts, as a fraction of the loss at the stage's start."""


_SMOOTH = _Stage(TreePreset(depth=3, random_cuts=True, has_large_sets=True), 0.15, 1, 4e-4)
_SHARP = _Stage(TreePreset(depth=3, has_large_sets=True), 0.1, 1, 5e-5)
_PROBING = _Stage(TreePreset(depth=4), 0.2, 2, 3e-3)
_PAIRED = _Stage(TreePreset(depth=4, random_cuts=True), 0.1, 2, 1e-4)


class Stages:
    models: list[Model]
    """Each fold's, so far."""
    _first_loss = 0.0

    def __init__(self, factory: BoosterFactory, splits: list[Split]) -> None:
        self._factory, self.folds = factory, selection.make_folds(factory, splits)
        self._is_large = factory.data.n_observations >= _MANY_ROWS

    def add_curves(self) -> None:
        self.models = self._boost(_SHARP, self._boost(_SMOOTH, [None] * len(self.folds)))

    def out_of_fold(self) -> Array:
        """The table's rows × outputs of raw predictions; NaN for rows of weight 0."""
        job = self._factory.job
        raw = np.full((job.training.table.n_rows, job.n_outputs), np.nan)
        for model, fold in zip(self.models, self.folds, strict=True):
            raw[fold.validation] = raw_of(
                model, fold.features, fold.validation, job.training.outcomes.offset
            )
        return raw

    def held_out(self) -> HeldOutGradients:
        job, rows = self._factory.job, self._factory.job.training.used
        numbers = np.empty(job.training.table.n_rows, np.int64)
        for number, fold in enumerate(self.folds):
            numbers[fold.validation] = number
        gradients = gradients_at(job, self._factory.team, rows, self.out_of_fold()[rows])
        return HeldOutGradients(numbers[rows], gradients, self._factory.data.relations.units)

    def prepare_for_pairs(self) -> bool:
        """Give the folds fewer bins. Return False if no two variables can be a pair."""
        factory, data = self._factory, self._factory.data
        if np.count_nonzero(may_pair := _may_pair(factory)) < 2:
            return False
        rows, n_bins = data.relations.rows, _PAIR_BINS * (1 + self._is_large)
        weights = factory.job.training.outcomes.take(rows).weights
        n_bins = min(n_bins, factory.job.max_bins)
        coarse = learn_bins(data.features, data.schema, rows, weights, n_bins, factory.team.size)
        for number, fold in enumerate(self.folds):
            binnings = fold.bins.features.copy()
            is_ordered = (binnings["is_category"] == 0) & (binnings["commonest_fraction"] < 1)
            places = np.flatnonzero(is_ordered[: len(may_pair)])
            binnings[places] = coarse.features[places]
            binnings["first_edge"][places] += len(fold.bins.edges)
            binnings["commonest_fraction"][~may_pair[variables_of(fold.schema)]] = 1
            bins, parts = (
                Bins(binnings, np.append(fold.bins.edges, coarse.edges)),
                (fold.training, fold.validation),
            )
            codes = [factory.preprocessor.encode(fold.features, bins, part) for part in parts]
            self.folds[number] = replace(fold, bins=bins, codes=codes)
        return True

    def promising_pairs(self) -> list[Pair]:
        """The best first, by what they gain in trees that may use any pair."""
        models = self.models[:2] if self._is_large else self.models
        return list(gains_by_pair(self._boost(_PROBING, models, (), _FEWEST_PROBING_ROUNDS)))

    def add_pairs(self, pairs: Sequence[Pair]) -> None:
        stage = _PAIRED
        if self._is_large and self._factory.job.n_outputs > 1:  # Each class needs its own cells.
            stage = stage._replace(preset=replace(stage.preset, depth=6))
        if pairs:
            self.models = self._boost(stage, self.models, pairs)

    def _boost(
        self,
        stage: _Stage,
        models: Sequence[Model | None],
        pairs: Sequence[Pair] = (),
        fewest: int = 0,
    ) -> list[Model]:
        """Add to the models of the first folds, for as many rounds as help."""
        factory, folds, boosters = self._factory, self.folds[: len(models)], []
        team, n_threads = selection.divide_threads(factory, folds[0], len(folds))
        rate = stage.rate * (_FASTER_IF_LARGE if self._is_large else 1)
        for number, (fold, model) in enumerate(zip(folds, models, strict=True)):
            seed = member_key(factory.config.seed, Purpose.MEMBER, number)
            rules = _feature_rules(fold, stage.n_variables, pairs)
            boosters.append(factory.booster(stage.preset, rate, fold, team, seed, model, rules))
        n_held_out = sum(factory.data.count_observations(fold.validation) for fold in folds)
        loss = sum(booster.start.validation[0] for booster in boosters)
        self._first_loss = self._first_loss or loss
        # Where the rows are all but solved, a fraction of what is left is no progress.
        slack = max(_SOLVED * self._first_loss / loss, 1) if loss > 0 else 1
        config = replace(factory.config, n_iter_no_change=_PATIENCE, tol=stage.tolerance * slack)
        trial = Trial(stage.preset, boosters, n_held_out, 1.0, replace(factory.job, config=config))
        run_trials([trial], n_threads, factory.advance)
        return [booster.model(max(trial.best_n_rounds(), fewest)) for booster in boosters]


def raw_of(model: Model, features: Features, rows: Array, offset: Array | None) -> Array:
    predictor = Predictor(model)
    features = take_rows(features.select(predictor.used_features), rows)
    return predictor.raw(features, None if offset is None else offset[rows], 1)


def _feature_rules(fold: Fold, n_variables: int, pairs: Sequence[Pair]) -> FeatureRules:
    variables, listed = variables_of(fold.schema), np.array(pairs, np.int64).reshape(-1, 2, 1)
    return FeatureRules(
        fraction=1.0,
        tree_fraction=1.0,
        max_path_columns=0 if pairs else n_variables,
        groups=(listed == variables).any(axis=1).view(np.uint8),
        feature_columns=variables,
        draws_independently=False,
    )


def _may_pair(factory: BoosterFactory) -> Array:
    """For each variable. A pair could turn a constrained curve back on itself."""
    is_free = factory.config.columns.feature_signs(factory.schema) == 0
    return np.asarray(is_free & (factory.schema.category_counts <= _MOST_PAIRED_CATEGORIES))


def check_pairs(factory: BoosterFactory, pairs: Sequence[Pair]) -> None:
    may_pair, schema = _may_pair(factory), factory.schema
    for column in (at for pair in pairs for at in pair if not may_pair[at]):
        cause = f"has over {_MOST_PAIRED_CATEGORIES} categories"
        cause = "is in monotonic_cst" if column in factory.config.columns.monotone else cause
        raise ValueError(f"{schema.describe(column)} {cause}, so it cannot be in interactions.")

"""Search for generated columns, and keep those that help on validation rows.

A quick booster is fitted to a sample. The formulas and the crosses that explain its residuals are
then each given to another, and are kept only if that does better on the same held-out rows.
"""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import read_rows, take_rows
from hornbeam.core.model import LEAF, Model
from hornbeam.core.threads import map_in_threads
from hornbeam.data.generated.crosses import propose_crosses
from hornbeam.data.generated.formulas import propose_formulas
from hornbeam.data.generated.screening import Evidence
from hornbeam.data.sampling import spaced_rows
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting import presets, selection
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.boosting.choices import CHOSEN_SETTINGS
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.boosting.folds import Fold, Generated
from hornbeam.learners.boosting.residuals import signal_at
from hornbeam.learners.boosting.trials import run_boosters
from hornbeam.learners.validation.stopping import EarlyStopping, StoppingRule

_FEWEST_ROWS, _MOST_ROWS, _HELD_OUT, _FEWEST_HELD_OUT = 800, 30_000, 0.25, 100
_MOST_FEATURES, _MOST_GENERATED = 400, 32
_SCREENED_ROWS, _SCREENED_FEATURES, _SCREENED_OUTPUTS, _SCREENED_ROUNDS = 12_000, 48, 32, 30
_RATE, _MOST_ROUNDS, _PATIENCE = 0.3, 100, 8
_LEAST_GAIN_OF_CROSSES = 0.005
"""Their statistics are noisy, which costs a long fit more than a quick one."""
_UNSET: dict[str, Any] = {
    name: getattr(BoostingConfig, name) for name in ("metrics", *CHOSEN_SETTINGS)
}
"""The search ignores these, so that a fit with `best_params_` finds the same columns."""


class _OutOfTimeError(Exception):
    pass


def generate_columns(factory: BoosterFactory, deadline: float = math.inf) -> None:
    """Give the factory's later folds those worth having, or none if the deadline comes first."""
    if _is_worth_searching(factory):
        with suppress(_OutOfTimeError):
            factory.preprocessor.generated = _search(factory, deadline)


def _search(factory: BoosterFactory, deadline: float) -> Generated:
    seed = factory.config.seed
    relations = factory.data.relations
    preprocessor = factory.preprocessor
    split = relations.only(selection.some_rows(relations.rows, _MOST_ROWS)).hold_out(
        _HELD_OUT, seed
    )
    if min(map(workers.count, split)) < _FEWEST_HELD_OUT:
        return Generated()
    # The choice must not depend on a warm start's trees, nor use up the user's validation rows.
    quick = copy.copy(factory)
    quick.config = replace(factory.config, **_UNSET)
    quick.job = replace(factory.job, earlier=None, validation=None, checkpoint=None)
    fold = quick.fold(split, seed)
    booster, plain = _fit(quick, fold, factory.team, deadline)
    model = booster.model(min(max(plain.best_n_rounds, 1), _SCREENED_ROUNDS))
    if (evidence := _evidence(quick, fold, model)) is None:
        return Generated()
    formulas = propose_formulas(evidence)
    crosses = preprocessor.statistics_of(propose_crosses(evidence, preprocessor.grids))
    offers = [offer for offer in (Generated(formulas), Generated(None, crosses)) if any(offer)]
    folds = [preprocessor.with_generated(fold, offer, seed) for offer in offers]
    team, n_threads = selection.divide_threads(factory, fold, len(folds))
    losses = map_in_threads(
        lambda one: min(_fit(quick, one, team, deadline)[1].standings).loss, folds, n_threads
    )
    for offer, loss in zip(offers, losses, strict=True):
        gain = min(plain.standings).loss - loss
        if offer.formulas is not None and gain <= 0:
            formulas = None
        if offer.crosses is not None and gain <= _LEAST_GAIN_OF_CROSSES * abs(loss):
            crosses = None
    return Generated(formulas, crosses)


def _is_worth_searching(factory: BoosterFactory) -> bool:
    return (
        factory.config.generates_columns
        and factory.config.columns.interactions is None
        and factory.data.n_observations >= _FEWEST_ROWS
        and factory.schema.n_features <= _MOST_FEATURES
        and not factory.job.min_distance  # Huge targets would be all that the residuals show.
        and factory.preprocessor.spare_features() >= _MOST_GENERATED
    )


def _fit(
    factory: BoosterFactory, fold: Fold, team: Team, deadline: float
) -> tuple[Booster, EarlyStopping]:
    (preset,) = factory.allowed([presets.SYMMETRIC])
    booster = factory.booster(preset, _RATE, fold, team, factory.config.seed)
    standing, rule = factory.config.standing, StoppingRule(_PATIENCE, factory.config.tol)
    stopping = EarlyStopping(rule, standing(booster.start.validation))
    while (done := len(booster.history)) < (horizon := min(stopping.horizon, _MOST_ROUNDS)):
        run_boosters([(booster, horizon)], 1, factory.advance, deadline)
        if len(booster.history) < horizon:
            raise _OutOfTimeError
        for step in booster.history[done:]:
            stopping.add(standing(step.validation))
    booster.release()
    return booster, stopping


def _evidence(factory: BoosterFactory, fold: Fold, model: Model) -> Evidence | None:
    """None if the model reads nothing that a generated column may."""
    if not len(ranked := _ranked_features(factory, model)):
        return None
    job, predictor, rows = factory.job, Predictor(model), spaced_rows(fold.training, _SCREENED_ROWS)
    used = take_rows(fold.features.select(predictor.used_features), rows)
    raw = predictor.raw(used, job.training.outcomes.take(rows).offset, 1)
    residuals, _, weights = signal_at(job, factory.team, rows, raw)
    residuals = workers.joined(residuals[:_SCREENED_OUTPUTS] * weights, 1)
    residuals -= residuals.mean(axis=1, keepdims=True)
    keys = workers.joined(read_rows(fold.features.select(ranked), rows), 1)
    by_feature = dict(zip(ranked.tolist(), keys, strict=True))
    return Evidence(factory.schema, by_feature, residuals.T.copy())


def _ranked_features(factory: BoosterFactory, model: Model) -> Array:
    """The columns and parts that the model depends on, with the most important first."""
    schema, splits = model.schema, model.nodes[model.nodes["feature"] != LEAF]
    # Without the square root, the first few splits would take all the credit.
    sizes = np.bincount(splits["feature"], np.sqrt(splits["gain"].clip(0)), schema.n_features)
    sizes = schema.by_table_feature(sizes)
    barred = [*factory.config.columns.monotone, *factory.preprocessor.read_as_text]
    sizes[np.isin(factory.schema.feature_columns, barred)] = 0
    sizes[factory.data.cycles.misleading] = 0
    fractions = (sizes / (sizes.sum() or 1)).astype(np.float32)
    ranked = np.argsort(-fractions, kind="stable")[:_SCREENED_FEATURES]
    return np.asarray(ranked[fractions[ranked] > 0])

"""Fit a blend: several styles of booster, each with a member on every fold, as one model."""

from __future__ import annotations

import math
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.features import take_rows
from hornbeam.core.merging import merge
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import map_in_threads
from hornbeam.ensembles import styles
from hornbeam.ensembles.blending import Blender
from hornbeam.ensembles.boosting import boost
from hornbeam.ensembles.holdout import deal_folds
from hornbeam.ensembles.progress import countdown
from hornbeam.ensembles.styles import Style
from hornbeam.ensembles.trials import Trial
from hornbeam.ensembles.workbench import Fold
from hornbeam.estimators import auditions
from hornbeam.estimators.auditions import LARGE_TABLE_ROWS, Advance, Split
from hornbeam.estimators.boosting_setup import NO_ROWS, Job, Setup, setting_up
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.predict.predictor import Predictor

_RATE, _LARGE_TABLE_RATE, _HURRIED_RATE = 0.1, 0.15, 0.3
_N_FOLDS, _FOLDS_IN_TIME = 5, 3
_WATCHED_IN_LARGE_TABLE, _HUGE_TABLE_ROWS = 20_000, 1_000_000
_SHARE_FOR_TRIALS = 0.8
"""Of a time budget. The rest is for blending."""


class Blend(NamedTuple):
    model: Model
    out_of_fold: Array
    """Rows × outputs of raw predictions; NaN for rows that no fold watched."""
    members: list[dict[str, Any]]


class _Entry(NamedTuple):
    style: Style
    trial: Trial


def fit_blend(job: Job, time_budget: float | None, started: float) -> Blend:
    deadline = math.inf if time_budget is None else started + time_budget * _SHARE_FOR_TRIALS
    splits = _splits(job)
    with countdown(job.settings.verbose, "rounds") as advance, setting_up(job) as setup:
        if job.times is not None:  # Training again on all rows takes up to half as long again.
            deadline = started + (deadline - started) / 1.5
        offered = _offered(setup, splits, advance, deadline)
        folds = auditions.make_folds(setup, splits)
        entries = _run_trials(setup, offered, folds, advance, deadline)
        weights, out_of_fold = _judge(setup, [entry.trial for entry in entries], folds)
        models, shares, members = [], [], []
        for (style, trial), weight in zip(entries, weights.tolist(), strict=True):
            if weight > 0:
                own = _members(setup, style, trial, advance)
                models += own
                shares += [weight / len(own)] * len(own)
                members.append(_description(style, trial, weight, own))
    # Measured from one of them, so that a constant target comes back exactly.
    base = models[0].base + sum(
        share * (model.base - models[0].base) for model, share in zip(models, shares, strict=True)
    )
    return Blend(merge(models, shares, base), out_of_fold, members)


def _splits(job: Job) -> list[Split]:
    rows, n_folds = job.training.used, _N_FOLDS
    n_wanted = _N_FOLDS if job.times is None else _FOLDS_IN_TIME
    if len(rows) >= LARGE_TABLE_ROWS:
        n_folds = min(len(rows) // _WATCHED_IN_LARGE_TABLE, 20)
        n_wanted = 3 if len(rows) < _HUGE_TABLE_ROWS else 2
    splits = deal_folds(rows, n_folds, n_wanted, job.seed, *job.strata())
    if len(splits) < 2:
        unit = "distinct times" if job.times is not None else "groups"
        cause = (
            f"{len(rows)} sample(s)"
            if job.times is None and job.groups is None
            else f"too few {unit}"
        )
        raise ValueError(
            f"An Auto model needs two folds to judge itself on, and X has {cause}. Use a "
            "GradientBoosting model, which can do without."
        )
    return splits


def _offered(setup: Setup, splits: list[Split], advance: Advance, deadline: float) -> list[Style]:
    n_rows = len(setup.job.training.used)
    if n_rows < LARGE_TABLE_ROWS:
        return setup.allowed(styles.FOR_A_BLEND)
    offered = setup.allowed([*styles.FOR_A_LARGE_TABLE, styles.FOR_A_BLEND[-1]])
    now = monotonic()
    ranked = auditions.ranked_on_a_sample(
        setup, offered, splits[0], advance, now + (deadline - now) / 5
    )
    return ranked[: 2 if n_rows < _HUGE_TABLE_ROWS else 1]


def _run_trials(
    setup: Setup, offered: list[Style], folds: list[Fold], advance: Advance, deadline: float
) -> list[_Entry]:
    rate = _RATE if len(setup.job.training.used) < LARGE_TABLE_ROWS else _LARGE_TABLE_RATE
    if deadline == math.inf:
        return list(
            map(_Entry, offered, auditions.try_styles(setup, offered, rate, folds, advance))
        )
    # One at a time, after a hurried one, so that whenever time runs out there is a sound model.
    entries: list[_Entry] = []
    for number, style in enumerate([offered[0], *offered], -1):
        if entries and (monotonic() >= deadline or not entries[-1].trial.is_finished):
            break
        own_rate = rate if entries else _HURRIED_RATE
        (trial,) = auditions.try_styles(setup, [style], own_rate, folds, advance, deadline, number)
        entries.append(_Entry(style, trial))
    return entries[1:] if len(entries) > 1 and entries[1].trial.is_finished else entries


def _judge(setup: Setup, trials: list[Trial], folds: list[Fold]) -> tuple[Array, Array]:
    """Each trial's weight, and out-of-fold predictions.

    A fold's predictions use the rounds and the weights that the other folds choose, so that no
    choice was made on the rows that are scored.
    """
    job = setup.job

    def predict(at: int) -> Array:
        """At the pooled round and at the other folds': 2 × trials × outputs × rows."""
        features = take_rows(folds[at].features, folds[at].watched)
        raws = np.empty((2, len(trials), job.n_outputs, features.n_rows))
        for number, trial in enumerate(trials):
            counts = trial.best_n_rounds(), trial.best_n_rounds(without=at)
            for count in set(counts):
                predictor = Predictor(trial.boosters[at].model(count))
                raw = predictor.raw(features.select(predictor.used_features), None, 1)
                raws[np.equal(counts, count), number] = raw.T
        return raws

    raws = map_in_threads(predict, range(len(folds)), setup.n_threads)
    objectives = [setup.objective(ALONE, fold.watched) for fold in folds]
    for objective, own in zip(objectives, raws, strict=True):
        objective.raw[:] = own[0, 0]
        objective.choose_unit()
    blender = Blender(objectives, [own[0] for own in raws])
    out_of_fold = np.full((job.training.table.n_rows, job.n_outputs), np.nan)
    for at, (fold, own) in enumerate(zip(folds, raws, strict=True)):
        out_of_fold[fold.watched] = (blender.weights(without=at)[:, None, None] * own[1]).sum(0).T
    return blender.weights(), out_of_fold


def _members(setup: Setup, style: Style, trial: Trial, advance: Advance) -> list[Model]:
    job, n_rounds = setup.job, max(trial.best_n_rounds(), 1)
    if job.times is None:
        return [booster.model(n_rounds) for booster in trial.boosters]
    # No fold has trained on the latest rows, which matter most.
    seed = member_key(job.seed, Purpose.MEMBER, trial.boosters[0].plan.seed)
    fold, rate = setup.fold(job.training.used, NO_ROWS, seed), trial.boosters[0].plan.learning_rate
    booster = setup.booster(style, rate, fold, setup.team, seed)
    return [booster.model(boost(booster, n_rounds, None, None, (), advance)[0])]


def _description(style: Style, trial: Trial, weight: float, models: list[Model]) -> dict[str, Any]:
    return {
        "style": str(style),
        "weight": weight,
        "members": len(models),
        "rounds": max(trial.best_n_rounds(), 1),
        "learning_rate": trial.boosters[0].plan.learning_rate,
        "stopped_early": trial.has_stopped,
    }

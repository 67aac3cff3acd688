"""Take a booster's `fit` from its checked arguments to a model.

With an integer `n_estimators` that is one run. Otherwise a few styles first have quick *pilot*
runs, watched on held-out rows. The best is run again at a lower rate, on all the rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.merging import merge
from hornbeam.core.model import Model
from hornbeam.learners.boosting import presets, selection
from hornbeam.learners.boosting.booster import Booster, Progress, boost
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.factory import NO_ROWS, Setup, setting_up
from hornbeam.learners.boosting.job import Job
from hornbeam.learners.boosting.selection import LARGE_TABLE_ROWS, MOST_ROUNDS, TRIAL_RATE, Advance
from hornbeam.learners.boosting.trials import Trial
from hornbeam.learners.progress import countdown
from hornbeam.learners.validation.holdout import Split

_TEXTBOOK_RATE, _TEXTBOOK_FRACTION = 0.1, 0.1
_UNWATCHED_RATE, _UNWATCHED_ROUNDS = 0.05, 100
_AIMED_ROUNDS = 500
_N_FOLDS, _FEWEST_ROWS = 5, 10
_FEWEST_WATCHED, _ENOUGH_WATCHED, _PLENTY_WATCHED = 5, 1_000, 20_000


class Fitted(NamedTuple):
    model: Model
    history: list[Progress]
    stopped_early: bool
    learning_rate: float
    first_base: float
    """The constant that the trees were fitted from."""


class Run(NamedTuple):
    booster: Booster
    finish: Callable[[Model], Model]
    n_rounds: int
    patience: int | None = None
    pilot: Trial | None = None
    """If the booster has no validation rows: the trial that chose its rounds."""


def fit_booster(job: Job) -> Fitted:
    with countdown(job.settings.verbose, "rounds") as advance, setting_up(job) as setup:
        splits = choose_splits(job, setup.data)
        run = auto_run(setup, splits, advance) if job.is_auto else textbook_run(setup, splits)
        # The booster has its own copies, and a large table has no memory to spare.
        setup.release()
        del splits
        return carry_out(run, job, advance)


def carry_out(run: Run, job: Job, advance: Advance) -> Fitted:
    booster, pilot, settings, stopping, losses = run.booster, run.pilot, job.settings, None, None
    if run.patience is not None and booster.first_loss is not None:
        stopping = job.stopping(booster.plan.learning_rate, run.patience, booster.first_loss)
    if pilot is not None:
        places = -(-np.arange(1, run.n_rounds + 1) * pilot.best_n_rounds() // max(run.n_rounds, 1))
        losses = pilot.curve()[places]
    callbacks = [settings.callbacks] if callable(settings.callbacks) else settings.callbacks
    n_kept, has_stopped = boost(booster, run.n_rounds, stopping, losses, callbacks or (), advance)
    booster.retire()
    if pilot is not None and n_kept == run.n_rounds and selection.has_lost_ground(booster, pilot):
        booster, n_kept = pilot.boosters[0], pilot.best_n_rounds()
        new = booster.model(n_kept)
    else:
        new = run.finish(booster.model(n_kept))
    parts = [new] if job.earlier is None else [job.earlier, new]
    return Fitted(
        merge(parts, [1.0] * len(parts), new.base),
        booster.steps(n_kept),
        has_stopped or (pilot is not None and pilot.has_stopped),
        booster.plan.learning_rate,
        float(booster.model(0).base[0]),
    )


def choose_splits(job: Job, data: BoostingData) -> list[Split]:
    """The training and held-out rows of each fold; none if no rows are watched."""
    settings, relations = job.settings, data.relations
    if job.validation is not None:
        return [(relations.rows, NO_ROWS)]
    if not job.is_auto and settings.n_iter_no_change is None:
        return []
    fraction, n_rows = settings.validation_fraction, data.n_observations
    if job.is_auto and fraction is None:
        needed = selection.fraction_for_rare_targets(job, data)
        if n_rows < LARGE_TABLE_ROWS or needed > 1 / _N_FOLDS:
            n_wanted = math.ceil(max(_ENOUGH_WATCHED / n_rows, needed) * _N_FOLDS)
            splits = relations.folds(_N_FOLDS, min(n_wanted, _N_FOLDS), job.seed)
        else:
            splits = [relations.hold_out(max(_PLENTY_WATCHED / n_rows, needed), job.seed)]
    else:
        splits = [relations.hold_out(fraction or _TEXTBOOK_FRACTION, job.seed)]
    splits = [split for split in splits if all(map(workers.count, split))]
    if settings.n_iter_no_change is None and fraction is None:
        n_watched = sum(workers.count(held) for _, held in splits)
        return splits if n_rows >= _FEWEST_ROWS and n_watched >= _FEWEST_WATCHED else []
    if not splits:
        share = fraction or (1 / _N_FOLDS if job.is_auto else _TEXTBOOK_FRACTION)
        raise ValueError(
            f"A share {share} of these {n_rows} rows cannot be held out for "
            "early stopping: there are too few rows, groups or distinct times. Pass X_val and "
            "y_val, or set n_estimators and leave n_iter_no_change unset."
        )
    return splits


def _run(
    setup: Setup,
    style: presets.Preset,
    rate: float,
    split: Split | None,
    n_rounds: int,
    patience: int | None = None,
) -> Run:
    """On all the rows, if there is no split."""
    job = setup.job
    training, held_out = split or (job.training.used, NO_ROWS)
    fold = setup.fold(training, held_out, job.seed)
    booster = setup.booster(style, rate, fold, setup.team, job.seed)
    return Run(booster, setup.finisher(fold), n_rounds, patience)


def textbook_run(setup: Setup, splits: list[Split]) -> Run:
    settings, done = setup.job.settings, setup.job.n_earlier_rounds
    if settings.n_estimators < done:
        raise ValueError(
            f"n_estimators={settings.n_estimators} is below the {done} rounds already "
            "fitted. Raise it, or set warm_start=False."
        )
    (style,), rate = setup.allowed([presets.TEXTBOOK]), setup.job.learning_rate or _TEXTBOOK_RATE
    run = _run(setup, style, rate, splits[0] if splits else None, 0, settings.n_iter_no_change)
    return run._replace(n_rounds=settings.n_estimators - run.booster.plan.first_round)


def auto_run(setup: Setup, splits: list[Split], advance: Advance) -> Run:
    job, given_rate, n_rows = setup.job, setup.job.learning_rate, setup.data.n_observations
    is_large = n_rows >= LARGE_TABLE_ROWS
    offered = setup.allowed(
        presets.FOR_A_LARGE_TABLE if is_large else presets.suited(presets.FOR_ONE_BOOSTER, n_rows)
    )
    if not splits:
        (style,) = setup.allowed([presets.PLAIN])
        rate = given_rate or _UNWATCHED_RATE
        n_rounds = min(max(_UNWATCHED_ROUNDS, job.fewest_rounds(rate)), MOST_ROUNDS)
        return _run(setup, style, rate, None, n_rounds)
    if is_large:
        offered = selection.ranked_on_a_sample(setup, offered, splits[0], advance)[:1]
        # So few rows are held out that a second run is not worth it, unless they are the latest.
        if len(splits) == 1 and job.times is None and job.settings.validation_fraction is None:
            return validated_run(setup, offered[0], given_rate or _TEXTBOOK_RATE, splits[0])
    if job.validation is not None and given_rate and len(offered) == 1:
        return validated_run(setup, offered[0], given_rate, splits[0])
    pilot_rate = job.settings.learning_rate or TRIAL_RATE
    trials = selection.try_presets(
        setup, offered, pilot_rate, selection.make_folds(setup, splits), advance
    )
    style, pilot = min(zip(offered, trials, strict=True), key=lambda pair: pair[1].loss)
    del trials
    rate, n_rounds = selection.longer_run(pilot, given_rate, _AIMED_ROUNDS)
    if job.validation is not None:
        return validated_run(setup, style, rate, splits[0])
    return _run(setup, style, rate, None, max(n_rounds, job.earlier is None))._replace(pilot=pilot)


def validated_run(setup: Setup, style: presets.Preset, rate: float, split: Split) -> Run:
    return _run(setup, style, rate, split, MOST_ROUNDS, selection.patience(setup, rate))

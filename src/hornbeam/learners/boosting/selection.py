"""Choose a preset, a learning rate and a number of rounds, by trials on validation rows."""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import workers
from hornbeam.core.random import RESOLUTION, Purpose, draws, member_key
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE, Team
from hornbeam.learners.auto.work import round_work
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.boosting.trials import MOST_ROUNDS, Trial, run_trials
from hornbeam.learners.validation.holdout import Split

TRIAL_RATE = 0.15
LARGE_TABLE_ROWS = 200_000
"""From this many rows, presets are tried on a sample, and few rows are held out."""
_SAMPLE_ROWS = 40_000
_ENOUGH_RARE_TARGETS = 25
_LOWEST_RATE = 0.02
_MORE_ROWS_MORE_ROUNDS, _WHEN_CUT_SHORT = 1.25, 2.5
_LOST_GAIN, _SLACK = 0.02, 0.15
"""A fit on all rows may fall short of the folds by these fractions of their gain and their loss."""
_CELLS_AT_ONCE = 2**25
"""Every running booster has its own copy of the codes."""
_CELLS_PER_TEAM_THREAD = 2_000_000


def fraction_for_rare_targets(job: BoostingJob, data: BoostingData) -> float:
    """The least fraction to hold out. Without rare targets, the loss would fall for ever."""
    outcomes = job.training.outcomes
    y = outcomes.y if outcomes.events is None else outcomes.events.astype(np.float64)
    return _ENOUGH_RARE_TARGETS / max(data.count_rare(y), 1)


def make_folds(factory: BoosterFactory, splits: list[Split]) -> list[Fold]:
    return [
        factory.fold(split, member_key(factory.job.config.seed, Purpose.FOLDS, number))
        for number, split in enumerate(splits)
    ]


def divide_threads(factory: BoosterFactory, fold: Fold, n_boosters: int) -> tuple[Team, int]:
    """The team that each booster has, and how many run at once. It never changes the model."""
    cells = len(fold.training) * fold.schema.n_features
    # A booster to a thread shares nothing, and so is faster until the codes leave the cache.
    if (
        workers.size() == 1
        and n_boosters > 1
        and cells < _CELLS_PER_TEAM_THREAD * factory.team.size
    ):
        return ALONE, factory.n_threads
    return factory.team, 1


def try_presets(
    factory: BoosterFactory,
    presets: list[TreePreset],
    rate: float,
    folds: list[Fold],
    deadline: float = math.inf,
    allowed_work: float = math.inf,
    first_member: int = 0,
) -> list[Trial]:
    """A finished trial of each preset."""
    job = factory.job
    team, n_threads = divide_threads(factory, folds[0], len(presets) * len(folds))
    cells = len(folds) * workers.count(folds[0].training) * folds[0].schema.n_features
    count = factory.data.count_observations if job.validation is None else workers.count
    n_held_out = sum(count(fold.validation) for fold in folds)
    trials: list[Trial] = []
    for number, preset in enumerate(presets, first_member):
        key = member_key(job.config.seed, Purpose.MEMBER, number)
        boosters = [
            factory.booster(preset, rate, fold, team, member_key(key, 0, at))
            for at, fold in enumerate(folds)
        ]
        work = sum(round_work(fold, preset, job.n_outputs) for fold in folds)
        trials.append(Trial(preset, boosters, n_held_out, work, job))
        waiting = [trial for trial in trials if trial.n_rounds == 0]
        if len(waiting) * cells > _CELLS_AT_ONCE or len(trials) == len(presets):
            spent = sum(trial.work for trial in trials)
            work_left = allowed_work * len(trials) / len(presets) - spent
            run_trials(waiting, n_threads, factory.advance, deadline, work_left)
    return trials


def final_rate_and_rounds(trial: Trial, rate: float | None, aimed_rounds: int) -> tuple[float, int]:
    """For a fit on all rows, which goes somewhat further than the trial. A given rate is kept."""
    further = _WHEN_CUT_SHORT if trial.is_still_gaining else _MORE_ROWS_MORE_ROUNDS
    distance = trial.best_n_rounds() * trial.learning_rate * further
    rate = rate or min(max(distance / aimed_rounds, _LOWEST_RATE), TRIAL_RATE)
    return rate, min(math.ceil(distance / rate), MOST_ROUNDS)


def is_worse_than_trial(final: Booster, trial: Trial) -> bool:
    """Whether a fit on all rows missed what the folds found.

    In a balanced design, no first split of an interaction gains anything. Holding rows out breaks
    the balance, so the folds can learn what all rows together hide.
    """
    if not (final.history and (n_rounds := trial.best_n_rounds())):
        return False
    reached = max(booster.history[n_rounds - 1].train_loss for booster in trial.boosters)
    reached, first = max(reached, trial.standing.loss), final.start.train_loss
    allowed = _LOST_GAIN * abs(first - reached) + _SLACK * abs(reached)
    return bool(final.history[-1].train_loss - reached > allowed)


def ranked_on_a_sample(
    factory: BoosterFactory,
    presets: list[TreePreset],
    split: Split,
    deadline: float = math.inf,
    allowed_work: float = math.inf,
) -> list[TreePreset]:
    """The presets, from the best to the worst in trials on a sample of the split's rows."""
    if len(presets) == 1:
        return presets
    sample = some_rows(split[0], _SAMPLE_ROWS), some_rows(split[1], _SAMPLE_ROWS // 2)
    folds = make_folds(factory, [sample])
    trials = try_presets(factory, presets, TRIAL_RATE, folds, deadline, allowed_work)
    return [trial.preset for trial in sorted(trials, key=lambda trial: trial.standing)]


def some_rows(rows: Array, count: int) -> Array:
    """A random sample of about `count` of the rows."""
    n_all = workers.count(rows)
    if count >= n_all:
        return rows
    return rows[draws(0, Purpose.BAG, workers.positions(rows)) < count / n_all * RESOLUTION]

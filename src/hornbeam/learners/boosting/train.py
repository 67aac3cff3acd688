"""Train a booster. This is where a boosting fit starts.

With an integer `n_estimators`, there is one run. Otherwise a few presets first have quick *trials*,
which stop early on held-out rows. The best is then run again on all rows, at a lower learning rate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.merging import merge
from hornbeam.core.model import Model
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.boosting import presets, selection
from hornbeam.learners.boosting.booster import Booster, Progress, boost
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.empty_columns import without_empty_columns
from hornbeam.learners.boosting.factory import NO_ROWS, BoosterFactory, open_factory
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.selection import LARGE_TABLE_ROWS, MOST_ROUNDS, TRIAL_RATE, Advance
from hornbeam.learners.boosting.trials import Trial
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.progress import countdown
from hornbeam.learners.validation.holdout import Split

_TEXTBOOK_RATE, _TEXTBOOK_FRACTION = 0.1, 0.1
_UNVALIDATED_RATE, _UNVALIDATED_ROUNDS = 0.05, 100
_AIMED_ROUNDS = 500
_N_FOLDS, _FEWEST_ROWS = 5, 10
_FEWEST_HELD_OUT, _ENOUGH_HELD_OUT, _PLENTY_HELD_OUT = 5, 1_000, 20_000


class BoostingResult(NamedTuple):
    model: Model
    history: list[Progress]
    """One for each new round."""
    stopped_early: bool
    learning_rate: float
    before_balancing: tuple[float, int] | None
    """Under a log link: the constant before it was moved to give the total of so many rows."""


class FinalRun(NamedTuple):
    """The run whose trees are kept."""

    booster: Booster
    finish: Callable[[Model], Model]
    n_rounds: int
    patience: int | None = None
    trial: Trial | None = None
    """If the booster has no validation rows: the trial that chose its rounds."""


def train_booster(
    config: BoostingConfig,
    train: Dataset,
    validation: Dataset | None = None,
    earlier: BoostingResult | None = None,
    checkpoint: Checkpoint | None = None,
) -> BoostingResult:
    """Fit a booster, or add rounds to an `earlier` one. The datasets' arrays are taken over."""
    config.loss.objective.check_targets(config.loss.parameter, train.outcomes, "y")
    if validation is not None:
        config.loss.objective.check_targets(config.loss.parameter, validation.outcomes, "y_val")
        if validation.task.n_targets != train.task.n_targets:
            raise ValueError("y_val must have as many columns as y.")
    job = BoostingJob(
        config, train.handed_over(), validation and validation.handed_over(), checkpoint
    )
    n_rows, before_balancing = workers.count(job.training.used), None
    if earlier is not None:
        _continue_from(earlier, job, n_rows)
        before_balancing = earlier.before_balancing
    job, widen = without_empty_columns(job)
    with countdown(config.verbose, "rounds") as advance, open_factory(job) as factory:
        splits = choose_splits(job, factory.data)
        run = (
            _chosen_run(factory, splits, advance) if config.is_auto else _fixed_run(factory, splits)
        )
        # The booster has copies of its rows, and a large table has no memory to spare.
        factory.release()
        del splits
        booster, model, n_rounds, stopped_early = _carry_out(run, job, advance)
    if job.may_balance and model.link == "log":
        before_balancing = float(booster.model(0).base[0]), n_rows
    rate = booster.plan.learning_rate
    return BoostingResult(
        widen(model), booster.steps(n_rounds), stopped_early, rate, before_balancing
    )


def _continue_from(earlier: BoostingResult, job: BoostingJob, n_rows: int) -> None:
    if job.n_outputs != earlier.model.n_outputs:
        raise ValueError(
            f"A warm start must keep the model's {earlier.model.n_outputs} outputs, but this fit "
            f"has {job.n_outputs}. Set warm_start=False."
        )
    job.earlier, job.earlier_rate = earlier.model, earlier.learning_rate
    if earlier.model.link == "log":
        # A few new rows must not set the constant of the whole model.
        base, n_earlier_rows = earlier.before_balancing or (0.0, math.inf)
        job.may_balance = n_rows >= n_earlier_rows
        if job.may_balance:
            job.earlier = replace(earlier.model, base=np.array([base], np.float64))


def _carry_out(
    run: FinalRun, job: BoostingJob, advance: Advance
) -> tuple[Booster, Model, int, bool]:
    """The booster that is kept, the whole model, its new rounds, and whether it stopped early."""
    booster, trial, stopping, losses = run.booster, run.trial, None, None
    if run.patience is not None and booster.first_loss is not None:
        stopping = job.stopping(booster.plan.learning_rate, run.patience, booster.first_loss)
    if trial is not None:  # Its validation curve, rescaled to this run's number of rounds.
        places = -(-np.arange(1, run.n_rounds + 1) * trial.best_n_rounds() // max(run.n_rounds, 1))
        losses = trial.curve()[places]
    n_kept, stopped = boost(booster, run.n_rounds, stopping, losses, job.config.callbacks, advance)
    booster.retire()
    if trial is not None and n_kept == run.n_rounds and selection.has_lost_ground(booster, trial):
        booster, n_kept = trial.boosters[0], trial.best_n_rounds()
        new = booster.model(n_kept)
    else:
        new = run.finish(booster.model(n_kept))
    parts = [new] if job.earlier is None else [job.earlier, new]
    model = merge(parts, [1.0] * len(parts), new.base)
    return booster, model, n_kept, stopped or (trial is not None and trial.has_stopped)


def choose_splits(job: BoostingJob, data: BoostingData) -> list[Split]:
    """The training and held-out rows of each fold; none if nothing is validated."""
    config, relations = job.config, data.relations
    if job.validation is not None:
        return [(relations.rows, NO_ROWS)]
    if not job.config.is_auto and config.n_iter_no_change is None:
        return []
    fraction, n_rows = config.validation_fraction, data.n_observations
    if job.config.is_auto and fraction is None:
        needed = selection.fraction_for_rare_targets(job, data)
        if n_rows < LARGE_TABLE_ROWS or needed > 1 / _N_FOLDS:
            n_wanted = math.ceil(max(_ENOUGH_HELD_OUT / n_rows, needed) * _N_FOLDS)
            splits = relations.folds(_N_FOLDS, min(n_wanted, _N_FOLDS), job.config.seed)
        else:
            splits = [relations.hold_out(max(_PLENTY_HELD_OUT / n_rows, needed), job.config.seed)]
    else:
        splits = [relations.hold_out(fraction or _TEXTBOOK_FRACTION, job.config.seed)]
    splits = [split for split in splits if all(map(workers.count, split))]
    if config.n_iter_no_change is None and fraction is None:
        n_held_out = sum(workers.count(held) for _, held in splits)
        return splits if n_rows >= _FEWEST_ROWS and n_held_out >= _FEWEST_HELD_OUT else []
    if not splits:
        fraction = fraction or (1 / _N_FOLDS if job.config.is_auto else _TEXTBOOK_FRACTION)
        raise ValueError(
            f"A fraction {fraction} of these {n_rows} rows cannot be held out for "
            "early stopping: there are too few rows, groups or distinct times. Pass X_val and "
            "y_val, or set n_estimators and leave n_iter_no_change unset."
        )
    return splits


def _run(
    factory: BoosterFactory,
    preset: presets.TreePreset,
    rate: float,
    split: Split | None,
    n_rounds: int,
    patience: int | None = None,
) -> FinalRun:
    """On all the rows, if there is no split."""
    job = factory.job
    training, held_out = split or (job.training.used, NO_ROWS)
    fold = factory.fold(training, held_out, job.config.seed)
    booster = factory.booster(preset, rate, fold, factory.team, job.config.seed)
    return FinalRun(booster, factory.finisher(fold), n_rounds, patience)


def _fixed_run(factory: BoosterFactory, splits: list[Split]) -> FinalRun:
    config, done = factory.job.config, factory.job.n_earlier_rounds
    if int(config.n_estimators) < done:
        raise ValueError(
            f"n_estimators={config.n_estimators} is below the {done} rounds already "
            "fitted. Raise it, or set warm_start=False."
        )
    (preset,), rate = (
        factory.allowed([presets.TEXTBOOK]),
        factory.job.learning_rate or _TEXTBOOK_RATE,
    )
    run = _run(factory, preset, rate, splits[0] if splits else None, 0, config.n_iter_no_change)
    return run._replace(n_rounds=int(config.n_estimators) - run.booster.plan.first_round)


def _chosen_run(factory: BoosterFactory, splits: list[Split], advance: Advance) -> FinalRun:
    job, given_rate, n_rows = factory.job, factory.job.learning_rate, factory.data.n_observations
    is_large = n_rows >= LARGE_TABLE_ROWS
    offered = factory.allowed(
        presets.FOR_A_LARGE_TABLE if is_large else presets.suited(presets.FOR_ONE_BOOSTER, n_rows)
    )
    if not splits:
        (preset,) = factory.allowed([presets.PLAIN])
        rate = given_rate or _UNVALIDATED_RATE
        n_rounds = min(max(_UNVALIDATED_ROUNDS, job.fewest_rounds(rate)), MOST_ROUNDS)
        return _run(factory, preset, rate, None, n_rounds)
    if not factory.runs_trials:
        (preset, *_) = offered if is_large else factory.allowed([presets.PLAIN])
        rate = given_rate or (TRIAL_RATE if is_large else _UNVALIDATED_RATE)
        return _validated_run(factory, preset, rate, splits[0])
    if is_large:
        offered = selection.ranked_on_a_sample(factory, offered, splits[0], advance)[:1]
        # So few rows are held out that a second run is not worth it, unless they are the latest.
        if (
            len(splits) == 1
            and job.training.times is None
            and job.config.validation_fraction is None
        ):
            return _validated_run(factory, offered[0], given_rate or _TEXTBOOK_RATE, splits[0])
    if job.validation is not None and given_rate and len(offered) == 1:
        return _validated_run(factory, offered[0], given_rate, splits[0])
    trial_rate = job.config.learning_rate or TRIAL_RATE
    trials = selection.try_presets(
        factory, offered, trial_rate, selection.make_folds(factory, splits), advance
    )
    preset, trial = min(zip(offered, trials, strict=True), key=lambda pair: pair[1].loss)
    del trials
    rate, n_rounds = selection.longer_run(trial, given_rate, _AIMED_ROUNDS)
    if job.validation is not None:
        return _validated_run(factory, preset, rate, splits[0])
    return _run(factory, preset, rate, None, max(n_rounds, job.earlier is None))._replace(
        trial=trial
    )


def _validated_run(
    factory: BoosterFactory, preset: presets.TreePreset, rate: float, split: Split
) -> FinalRun:
    return _run(factory, preset, rate, split, MOST_ROUNDS, selection.patience(factory, rate))

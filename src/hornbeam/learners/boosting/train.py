"""Train a booster. This is where a boosting fit starts.

With an integer `n_estimators`, there is one fit. Otherwise a few presets first have quick trials,
which stop early on validation rows. The best is then fitted to all rows, at a lower learning rate.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.merging import merge
from hornbeam.core.model import Model
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.boosting import presets, selection
from hornbeam.learners.boosting.booster import Booster, Step
from hornbeam.learners.boosting.choices import tree_parameters
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.empty_columns import without_empty_columns
from hornbeam.learners.boosting.factory import NO_ROWS, BoosterFactory, open_factory
from hornbeam.learners.boosting.generation import generate_columns
from hornbeam.learners.boosting.held_out import counter_of_final_fit, counts_of_trial
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.progress import progress_of
from hornbeam.learners.boosting.selection import LARGE_TABLE_ROWS, TRIAL_RATE
from hornbeam.learners.boosting.trials import MOST_ROUNDS, Trial
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.monitor import require_measured
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.validation.holdout import Split

_DEFAULT_RATE, _DEFAULT_FRACTION = 0.1, 0.1
_UNVALIDATED_RATE, _UNVALIDATED_ROUNDS = 0.05, 100
_AIMED_ROUNDS = 500
_N_FOLDS, _FEWEST_ROWS = 5, 10
_FEWEST_HELD_OUT, _ENOUGH_HELD_OUT, _PLENTY_HELD_OUT = 5, 1_000, 20_000


class BoostingResult(NamedTuple):
    model: Model
    history: list[Step]
    """One for each new round."""
    stopped_early: bool
    learning_rate: float
    before_balancing: tuple[float, int] | None
    """Under a log link: the intercept before bias correction, and the number of rows."""
    chosen: dict[str, Any] | None = None
    """The parameters to change, so that a fit without trials gives this model. None if none can."""
    held_out_counts: RocCorners | None = None


class _FinalFit(NamedTuple):
    preset: presets.TreePreset
    rate: float
    split: Split | None
    """None to train on all rows."""
    n_rounds: int = MOST_ROUNDS
    trial: Trial | None = None
    """If the fit has no validation rows: the trial that chose its rounds."""
    counts: RocCorners | None = None
    """Those of that trial."""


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
    validation = validation and validation.handed_over()
    job = BoostingJob(config, train.handed_over(), validation, checkpoint)
    del validation  # Only the job may hold the arrays, which it frees.
    n_rows, before_balancing = workers.count(job.training.used), None
    if earlier is not None:
        _continue_from(earlier, job, n_rows)
        before_balancing = earlier.before_balancing
    job, widen = without_empty_columns(job)
    with open_factory(job) as factory:
        generate_columns(factory)
        choose = _choose_by_trials if config.is_auto else _choose_fixed
        splits, fraction = choose_splits(job, factory.data)
        preset, rate, split, n_rounds, trial, counts = choose(factory, splits)
        count = split and counter_of_final_fit(factory, split)
        fold = factory.fold(split or (job.training.used, NO_ROWS), config.seed)
        chosen: Any = tree_parameters(factory, preset, fold) | {"n_iter_no_change": None}
        if split is not None and job.validation is None:  # The same rows must be held out again.
            patience = config.n_iter_no_change or MOST_ROUNDS
            chosen |= {"n_iter_no_change": patience, "validation_fraction": fraction}
            chosen = None if fraction is None else chosen
        booster = factory.booster(preset, rate, fold, factory.team, config.seed)
        n_rounds -= 0 if config.is_auto else booster.start.n_rounds
        correct_bias = factory.bias_corrector(fold)
        # The booster has copies of its rows, and a large table has no memory to spare.
        factory.release()
        del splits, split, fold
        n_kept, stopped_early = _boost(factory, booster, n_rounds, trial)
        booster.release()
        if trial and n_kept == n_rounds and selection.is_worse_than_trial(booster, trial):
            booster, n_kept = trial.boosters[0], trial.best_n_rounds()
            new, chosen = booster.model(n_kept), None
        else:
            new = correct_bias(booster.model(n_kept))
        counts = count(new) if count else counts
    parts = [new] if job.earlier is None else [job.earlier, new]
    model = widen(merge(parts, [1.0] * len(parts), new.base))
    if job.corrects_bias and model.link == "log":
        before_balancing = float(booster.model(0).base[0]), n_rows
    history, rate = booster.steps(n_kept), booster.learning_rate
    chosen = chosen and {"n_estimators": len(history), "learning_rate": rate} | chosen
    return BoostingResult(model, history, stopped_early, rate, before_balancing, chosen, counts)


def _continue_from(earlier: BoostingResult, job: BoostingJob, n_rows: int) -> None:
    if job.n_outputs != earlier.model.n_outputs:
        raise ValueError(
            f"A warm start must keep the model's {earlier.model.n_outputs} outputs, but this fit "
            f"has {job.n_outputs}. Set warm_start=False."
        )
    job.earlier, job.earlier_rate = earlier.model, earlier.learning_rate
    if earlier.model.link == "log":
        # A few new rows must not set the intercept of the whole model.
        base, n_earlier_rows = earlier.before_balancing or (0.0, math.inf)
        job.corrects_bias = n_rows >= n_earlier_rows
        if job.corrects_bias:
            job.earlier = replace(earlier.model, base=np.array([base], np.float64))


def _boost(
    factory: BoosterFactory, booster: Booster, n_rounds: int, trial: Trial | None
) -> tuple[int, bool]:
    """Run the final fit. Return how many rounds to keep, and whether it stopped improving."""
    config, first, stopping = factory.config, booster.start.validation, None
    if config.stops_early and first:
        require_measured(config.metrics[0], first[1])
        stopping = factory.job.early_stopping(booster.learning_rate, config.standing(first))
    if trial is not None:  # Its validation curves, rescaled to this fit's number of rounds.
        require_measured(config.metrics[0], trial.curves()[0, 1])
        places = -(-np.arange(n_rounds + 1) * trial.best_n_rounds() // max(n_rounds, 1))
        of_trial = trial.curves()[places].tolist()
    done, expected = 0, n_rounds
    while done < expected:
        step, done = booster.add_round(), done + 1
        if trial is not None:
            step = booster.history[-1] = step._replace(validation=tuple(of_trial[done]))
        if stopping is not None:
            stopping.add(config.standing(step.validation))
            expected = min(n_rounds, stopping.horizon)
        factory.advance(expected - done)
        stop_requests = [callback(progress_of(step, config)) for callback in config.callbacks]
        if any(stop_requests):
            break
    if stopping is None:
        return done, trial is not None and trial.has_stopped
    # A model has at least one round, so that its staged predictions are never empty.
    return max(stopping.best_n_rounds, booster.start.n_rounds == 0), done == stopping.horizon


def choose_splits(job: BoostingJob, data: BoostingData) -> tuple[list[Split], float | None]:
    """The training and held-out rows of each fold; none if nothing is validated.

    If one fraction of the rows is held out, and not a fold, that fraction too.
    """
    config, relations = job.config, data.relations
    if job.validation is not None:
        return [(relations.rows, NO_ROWS)], None
    if not config.stops_early:
        return [], None
    fraction, n_rows = config.validation_fraction, data.n_observations
    if config.is_auto and fraction is None:
        needed = selection.fraction_for_rare_targets(job, data)
        if n_rows < LARGE_TABLE_ROWS or needed > 1 / _N_FOLDS:
            n_wanted = math.ceil(max(_ENOUGH_HELD_OUT / n_rows, needed) * _N_FOLDS)
            splits = relations.folds(_N_FOLDS, min(n_wanted, _N_FOLDS), config.seed)
        else:
            fraction = max(_PLENTY_HELD_OUT / n_rows, needed)
    else:
        fraction = fraction or _DEFAULT_FRACTION
    if fraction is not None:
        splits = [relations.hold_out(fraction, config.seed)]
    splits = [split for split in splits if all(map(workers.count, split))]
    if config.n_iter_no_change is None and config.validation_fraction is None:
        n_held_out = sum(workers.count(held) for _, held in splits)
        splits = splits if n_rows >= _FEWEST_ROWS and n_held_out >= _FEWEST_HELD_OUT else []
    elif not splits:
        raise ValueError(
            f"A fraction {fraction or 1 / _N_FOLDS} of these {n_rows} rows cannot be held out for "
            "early stopping: there are too few rows, groups or distinct times. Pass X_val and "
            "y_val, or set n_estimators and leave n_iter_no_change unset."
        )
    return splits, fraction


def _choose_fixed(factory: BoosterFactory, splits: list[Split]) -> _FinalFit:
    """Its rounds include those of a warm start and any tree for a trend."""
    job, n_rounds = factory.job, int(factory.config.n_estimators)
    if n_rounds < job.n_earlier_rounds:
        raise ValueError(
            f"n_estimators={n_rounds} is below the {job.n_earlier_rounds} rounds already "
            "fitted. Raise it, or set warm_start=False."
        )
    (preset,) = factory.allowed([presets.BY_NAME.get(job.config.preset, presets.FOR_FIXED_ROUNDS)])
    rate = job.config.learning_rate or job.earlier_rate or _DEFAULT_RATE
    return _FinalFit(preset, rate, splits[0] if splits else None, n_rounds)


def _choose_by_trials(factory: BoosterFactory, splits: list[Split]) -> _FinalFit:
    job, config, n_rows = factory.job, factory.config, factory.data.n_observations
    given_rate, is_large = config.learning_rate or job.earlier_rate, n_rows >= LARGE_TABLE_ROWS
    given = [presets.BY_NAME[config.preset]] if config.preset else []
    (plain,), low_rate = factory.allowed(given or [presets.PLAIN]), given_rate or _UNVALIDATED_RATE
    if not splits:
        n_rounds = min(max(_UNVALIDATED_ROUNDS, job.fewest_rounds(low_rate)), MOST_ROUNDS)
        return _FinalFit(plain, low_rate, None, n_rounds)
    suited = presets.suited(presets.FOR_ONE_BOOSTER, n_rows)
    offered = factory.allowed(given or (presets.FOR_A_LARGE_TABLE if is_large else suited))
    if not factory.runs_trials:
        preset, rate = (offered[0], given_rate or TRIAL_RATE) if is_large else (plain, low_rate)
        return _FinalFit(preset, rate, splits[0])
    if is_large:
        offered = selection.ranked_on_a_sample(factory, offered, splits[0])[:1]
        # So few rows are held out that a second fit is not worth it, unless they are the latest.
        if len(splits) == 1 and job.training.times is None and config.validation_fraction is None:
            return _FinalFit(offered[0], given_rate or _DEFAULT_RATE, splits[0])
    if job.validation is not None and given_rate and len(offered) == 1:
        return _FinalFit(offered[0], given_rate, splits[0])
    folds = selection.make_folds(factory, splits)
    trials = selection.try_presets(factory, offered, config.learning_rate or TRIAL_RATE, folds)
    trial = min(trials, key=lambda trial: trial.standing)
    rate, n_rounds = selection.final_rate_and_rounds(trial, given_rate, _AIMED_ROUNDS)
    if job.validation is not None:
        return _FinalFit(trial.preset, rate, splits[0])
    counts = counts_of_trial(job, trial, folds)
    return _FinalFit(trial.preset, rate, None, max(n_rounds, job.earlier is None), trial, counts)

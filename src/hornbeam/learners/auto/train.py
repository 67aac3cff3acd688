"""Train a blend: several presets of booster, weighted on out-of-fold rows, as one model.

Each preset has a member on every fold. Those that earn a weight are fitted again on all rows, at a
lower rate. That member joins the folds' on a small, noisy table, where averaging helps most, and
otherwise takes their place, being more accurate with fewer trees.
"""

from __future__ import annotations

import copy
import math
import operator
from dataclasses import dataclass
from functools import partial
from itertools import compress, cycle
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.features import take_rows
from hornbeam.core.merging import merge
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import MAX_THREADS, map_in_threads, thread_count
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array, working_time
from hornbeam.learners.auto.blending import Blender, Scorer
from hornbeam.learners.auto.work import allowed_work, round_work
from hornbeam.learners.boosting import presets, selection
from hornbeam.learners.boosting.bias_correction import correct_bias
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.empty_columns import without_empty_columns
from hornbeam.learners.boosting.factory import NO_ROWS, BoosterFactory, open_factory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.generation import generate_columns
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.boosting.selection import LARGE_TABLE_ROWS, TRIAL_RATE
from hornbeam.learners.boosting.trials import Trial, run_boosters
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.monitor import Values, require_measured
from hornbeam.learners.validation.holdout import RowRelations, Split

_QUICK_RATE = 0.3
_SMALL_TABLE_ROWS = 2_000
_AIMED_ROUNDS, _AIMED_TREES, _MOST_FOLD_TREES = 500, 1_200, 1_000
"""Limits on the size of the model, since prediction time grows with the number of trees."""
_CELLS_PER_SECOND, _FEWEST_SAMPLED = 400_000, 10_000
"""About how many cells one thread gets through in a second of a quick trial, with a margin."""
_N_FOLDS, _FOLDS_IN_TIME = 5, 3
_HELD_OUT_IN_LARGE_TABLE, _HUGE_TABLE_ROWS = 20_000, 1_000_000
_TIME_FOR_TRIALS, _TIME_FOR_TRIALS_IN_TIME, _TIME_FOR_REFITS = 0.75, 0.5, 0.9
"""The fraction of a time budget by which each stage must end. "In time" is with `time=`."""
_TIME_TO_GENERATE = 0.25
"""The fraction by which the search for generated columns, of about two quick trials, must end."""
_SAMPLE_WORK, _TRIAL_WORK = 0.1, 0.7
"""Fractions of the allowed work."""


@dataclass(frozen=True)
class AutoConfig:
    boosting: BoostingConfig
    """What all members have in common."""
    time_budget: float | None
    started: float
    """The `working_time` from which the budget counts."""


class AutoResult(NamedTuple):
    model: Model
    out_of_fold: Array
    """Rows × outputs of raw predictions; NaN for rows that no fold held out."""
    scores: Values
    """Their loss, and then each metric."""
    curves: Array
    """Rounds × metrics, on the folds, of the preset that has most weight."""
    parts: list[dict[str, Any]]
    relations: RowRelations


class _Member(NamedTuple):
    model: Model
    raw: Array | None
    """Under a log link, its raw predictions for the table as it saw it, to correct the bias by."""


def train_auto(
    config: AutoConfig, train: Dataset, checkpoint: Checkpoint | None = None
) -> AutoResult:
    budget, started, loss = config.time_budget or math.inf, config.started, config.boosting.loss
    loss.objective.check_targets(loss.parameter, train.outcomes, "y")
    job = BoostingJob(config.boosting, copy.copy(train), None, checkpoint, time_budget=budget)
    job, widen = without_empty_columns(job)
    job.training.used = _affordable_rows(job, budget)
    time_for_trials = _TIME_FOR_TRIALS if job.training.times is None else _TIME_FOR_TRIALS_IN_TIME
    with open_factory(job) as factory:
        splits, relations = _splits(job, factory.data), factory.data.relations
        if _affordable_count(job, budget * _TIME_TO_GENERATE / 2) >= len(job.training.used):
            generate_columns(factory, started + budget * _TIME_TO_GENERATE)
        folds, has_classes = selection.make_folds(factory, splits), relations.classes is not None
        work = allowed_work(folds[0], len(job.training.used), job.n_outputs, has_classes)
        deadline, n_rows = started + budget * time_for_trials, factory.data.n_observations
        if n_rows >= LARGE_TABLE_ROWS:
            offered = _best_on_a_sample(factory, splits[0], deadline, work * _SAMPLE_WORK)
            work *= 1 - _SAMPLE_WORK
        else:
            offered = factory.allowed(presets.suited(presets.FOR_A_BLEND, n_rows))
        for_trials = work * (_TRIAL_WORK if _should_refit(factory) else 1)
        trials = _run_trials(factory, offered, folds, deadline, for_trials)
        work -= min(sum(trial.work for trial in trials), for_trials)
        require_measured(job.config.metrics[0], trials[0].curves()[0, 1])
        weights, out_of_fold = _weights_and_predictions(factory, trials, folds)
        trials, weights = list(compress(trials, weights)), weights[weights > 0]
        of_folds = [list(map(partial(_member, factory), each.models(), folds)) for each in trials]
        del folds
        refits = _refit(factory, trials, started + budget * _TIME_FOR_REFITS, work)
    members, member_weights, parts = [], [], []
    n_fold_trees = sum(len(trial.boosters) * trial.best_n_rounds() for trial in trials)
    is_small = n_rows < _SMALL_TABLE_ROWS and n_fold_trees <= _MOST_FOLD_TREES
    for trial, on_folds, refit, weight in zip(
        trials, of_folds, refits, weights.tolist(), strict=True
    ):
        groups = [[refit]] if refit else []  # The groups divide the preset's weight equally.
        if not refit or (is_small and job.training.times is None):
            groups.insert(0, on_folds)
        for group in groups:
            members += group
            member_weights += [weight / len(groups) / len(group)] * len(group)
        parts.append(
            {
                "style": str(trial.preset),
                "weight": weight,
                "members": sum(map(len, groups)),
                "trees": sum(member.model.n_trees for group in groups for member in group),
                "rounds": trial.best_n_rounds(),
                "learning_rate": trial.learning_rate,
                "stopped_early": trial.has_stopped,
            }
        )
    model, correction = _blend(job, members, member_weights)
    out_of_fold += correction
    raw = out_of_fold[rows := np.flatnonzero(~np.isnan(out_of_fold[:, 0]))].T
    scores, heaviest = Scorer(job, rows, raw, None)(raw), trials[int(weights.argmax())]
    curves = heaviest.curves()[1 : max(heaviest.best_n_rounds(), 1) + 1, 1:]
    return AutoResult(widen(model), out_of_fold, scores, curves, parts, relations)


def _member(factory: BoosterFactory, model: Model, fold: Fold) -> _Member:
    has_bias = factory.job.regression_link == "log"
    return _Member(
        model, factory.raw_so_far(model, factory.job.training, fold) if has_bias else None
    )


def _blend(job: BoostingJob, members: list[_Member], weights: list[float]) -> tuple[Model, Array]:
    """The weighted mean of the members, and how far bias correction has moved its intercept."""
    models, raws = zip(*members, strict=True)
    # Measured from one of them, so that a constant target comes back exactly.
    moves = (model.base - models[0].base for model in models)
    base = models[0].base + sum(map(operator.mul, weights, moves))
    model = merge(models, weights, base)
    if raws[0] is not None:
        raw, rows = np.asarray(sum(map(operator.mul, weights, raws))), job.training.used
        model = correct_bias(model, raw[rows], job.training.outcomes.take(rows), 0.0)
    return model, model.base - base


def _affordable_count(job: BoostingJob, seconds: float) -> float:
    """How many rows a quick trial gets through."""
    n_threads = thread_count(job.config.n_jobs, MAX_THREADS)
    return seconds * n_threads * _CELLS_PER_SECOND / job.training.table.n_columns


def _affordable_rows(job: BoostingJob, budget: float) -> Array:
    """The rows that fit the time budget. A full fit on a sample beats a few trees on all rows."""
    n_rows = _affordable_count(job, budget)
    is_sparse, rows = job.training.table.is_sparse, job.training.used
    if is_sparse or n_rows >= len(rows):
        return rows
    return selection.some_rows(rows, max(int(n_rows), _FEWEST_SAMPLED))


def _splits(job: BoostingJob, data: BoostingData) -> list[Split]:
    n_rows, n_folds = data.n_observations, _N_FOLDS
    n_wanted = _N_FOLDS if data.relations.times is None else _FOLDS_IN_TIME
    if n_rows >= LARGE_TABLE_ROWS:
        n_short = min(n_rows // _HELD_OUT_IN_LARGE_TABLE, 20)
        n_taken = 3 if n_rows < _HUGE_TABLE_ROWS else 2
        if n_taken / n_short >= selection.fraction_for_rare_targets(job, data):
            n_folds, n_wanted = n_short, n_taken
    splits = data.relations.folds(n_folds, n_wanted, job.config.seed)
    if len(splits) < 2:
        cause = f"{n_rows} sample(s)" if job.training.groups is None else "too few groups"
        cause = cause if job.training.times is None else "too few distinct times"
        raise ValueError(
            f"An Auto model needs two folds for cross-validation, and X has {cause}. Use a "
            "GradientBoosting model, which can do without."
        )
    return splits


def _best_on_a_sample(
    factory: BoosterFactory, split: Split, deadline: float, work: float
) -> list[TreePreset]:
    offered = factory.allowed([*presets.FOR_A_LARGE_TABLE, presets.FOR_A_BLEND[-1]])
    now = working_time()
    ranked = selection.ranked_on_a_sample(factory, offered, split, now + (deadline - now) / 5, work)
    return ranked[: 2 if factory.data.n_observations < _HUGE_TABLE_ROWS else 1]


def _run_trials(
    factory: BoosterFactory,
    offered: list[TreePreset],
    folds: list[Fold],
    deadline: float,
    work: float,
) -> list[Trial]:
    if deadline == math.inf:
        return selection.try_presets(factory, offered, TRIAL_RATE, folds, deadline, work)
    # One at a time, after a quick one, so that whenever time runs out there is a usable model.
    trials: list[Trial] = []
    for number, preset in enumerate([offered[0], *offered], -1):
        if trials and (working_time() >= deadline or not trials[-1].is_finished):
            break
        rate = TRIAL_RATE if trials else _QUICK_RATE
        trials += selection.try_presets(factory, [preset], rate, folds, deadline, work / 3, number)
    return trials[1:] if len(trials) > 1 and trials[1].is_finished else trials


def _weights_and_predictions(
    factory: BoosterFactory, trials: list[Trial], folds: list[Fold]
) -> tuple[Array, Array]:
    """Each trial's weight, and out-of-fold predictions.

    A fold's predictions use the rounds and the weights that the other folds choose, so that no
    choice was made on the rows that are scored.
    """
    job = factory.job

    def predict(at: int) -> Array:
        """At the best round of all folds and of the others: 2 × trials × outputs × rows."""
        features = take_rows(folds[at].features, folds[at].validation)
        offset = job.training.outcomes.take(folds[at].validation).offset
        raws = np.empty((2, len(trials), job.n_outputs, features.n_rows))
        for number, trial in enumerate(trials):
            counts = trial.best_n_rounds(), trial.best_n_rounds(without=at)
            for count in set(counts):
                predictor = Predictor(trial.boosters[at].model(count))
                raw = predictor.raw(features.select(predictor.used_features), offset, 1)
                raws[np.equal(counts, count), number] = raw.T
        return raws

    raws = map_in_threads(predict, range(len(folds)), factory.n_threads)
    blender = Blender(job, [fold.validation for fold in folds], [raw[0] for raw in raws])
    out_of_fold = np.full((job.training.table.n_rows, job.n_outputs), np.nan)
    for at, (fold, raw) in enumerate(zip(folds, raws, strict=True)):
        weights = blender.weights(without=at)
        out_of_fold[fold.validation] = (weights[:, None, None] * raw[1]).sum(0).T
    return blender.weights(), out_of_fold


def _should_refit(factory: BoosterFactory) -> bool:
    return factory.job.training.times is not None or factory.data.n_observations < LARGE_TABLE_ROWS


def _refit(
    factory: BoosterFactory, trials: list[Trial], deadline: float, work: float
) -> list[_Member | None]:
    """Each preset on all rows; None where that is not worth it, time ran out, or it fell short."""
    job, rows = factory.job, factory.job.training.used
    # With `time=`, no fold has trained on the latest rows, which matter most.
    is_needed = job.training.times is not None
    is_large = factory.data.n_observations >= LARGE_TABLE_ROWS
    if not _should_refit(factory) or (not is_needed and working_time() >= deadline):
        return [None] * len(trials)
    keeps_rate = is_needed and (is_large or deadline < math.inf)
    aimed = min(_AIMED_TREES // len(trials), _AIMED_ROUNDS)
    if job.n_outputs > 1:  # Each tree sees only one random contrast of the outputs.
        aimed *= 2
    runs = [
        selection.final_rate_and_rounds(trial, trial.learning_rate if keeps_rate else None, aimed)
        for trial in trials
    ]
    seeds = [member_key(job.config.seed, Purpose.BAG, number) for number in range(len(trials))]
    # Folds of the same rows differ only in how the statistics of categories were drawn.
    n_distinct = len(seeds) if np.any(factory.schema.category_counts > 0) else 1
    folds = [factory.fold((rows, NO_ROWS), seed) for seed in seeds[:n_distinct]]
    costs = [round_work(folds[0], trial.preset, job.n_outputs) for trial in trials]
    needed = sum(n_rounds * cost for (_, n_rounds), cost in zip(runs, costs, strict=True))
    if needed > work:  # Higher rates make up for fewer rounds.
        runs = [
            (min(rate * needed / work, _QUICK_RATE), int(n * work / needed)) for rate, n in runs
        ]
    team, n_threads = selection.divide_threads(factory, folds[0], len(trials))
    tasks = [
        (factory.booster(trial.preset, rate, fold, team, seed), max(n_rounds, 1))
        for trial, (rate, n_rounds), fold, seed in zip(trials, runs, cycle(folds), seeds)
    ]
    run_boosters(tasks, n_threads, factory.advance, math.inf if is_needed else deadline)
    return [
        None
        if len(booster.history) < count or selection.is_worse_than_trial(booster, trial)
        else _member(factory, booster.model(count), fold)
        for (booster, count), trial, fold in zip(tasks, trials, cycle(folds))
    ]

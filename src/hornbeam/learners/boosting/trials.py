"""Boost on several folds in step, and stop them together.

A *trial* is one preset, with a booster on each fold. One fold's loss is noisy where rows are few,
so all stop at the round that is best by their pooled metric. *Work* is defined in `auto.work`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.threads import map_in_threads
from hornbeam.data.copies import FEW_ROWS
from hornbeam.jit import Array, working_time
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import TreePreset
from hornbeam.learners.metrics.monitor import pooled
from hornbeam.learners.validation.stopping import Standing

MOST_ROUNDS = 5_000
_TIMES_CHANCE, _ROUNDS_OF_DOUBT = 2.0, 5
_DOUBTFUL_FRACTION = 0.3
_ROUNDS_PER_FALL, _MOST_TIMES_AS_LONG, _ROUNDS_TO_COMPARE = 8.0, 4.0, 30
_WORK_TO_LOOK_AHEAD, _MOST_AHEAD = 0.3, 500


@dataclass(eq=False)
class Trial:
    preset: TreePreset
    boosters: list[Booster]
    n_observations: int
    """How many all folds together hold out."""
    round_work: float
    """The work of one round on all folds."""
    job: InitVar[BoostingJob]

    def __post_init__(self, job: BoostingJob) -> None:
        self.learning_rate, self._most_rounds = self.boosters[0].learning_rate, MOST_ROUNDS
        self._sizes = np.array([booster.validation_weight for booster in self.boosters])
        self._values: Array = np.array([[each.start.validation] for each in self.boosters])
        """Folds × rounds × the loss and the metrics."""
        self._config = job.config
        self._stopping = job.early_stopping(self.learning_rate, self._standings()[0])

    @property
    def n_rounds(self) -> int:
        return self._values.shape[1] - 1

    @property
    def horizon(self) -> int:
        return min(self._stopping.horizon, self._most_rounds)

    @property
    def has_stopped(self) -> bool:
        return self.n_rounds >= self._stopping.horizon

    @property
    def is_finished(self) -> bool:
        return self.n_rounds >= self.horizon

    def curves(self, without: int | None = None, start: int = 0) -> Array:
        """The pooled loss and metrics after 0, 1, 2... rounds, perhaps without one fold's."""
        sizes = self._sizes * (np.arange(len(self._sizes)) != without)
        return pooled(self._values[:, start:], sizes)

    def _standings(self, without: int | None = None, start: int = 0) -> list[Standing]:
        return list(map(self._config.standing, self.curves(without, start).tolist()))

    def best_n_rounds(self, without: int | None = None) -> int:
        """By the loss, they are fewer if chance may explain the improvement."""
        if not self._config.metrics[0].follows_loss:
            return self._stopping.rule.best_n_rounds(self._standings(without))
        first = min(self._stopping.rule.fewest_rounds, self.n_rounds)
        curve = self.curves(without)[:, 0]
        best = first + int(curve[first:].argmin())
        count = self.n_observations * (1 - (without is not None) / len(self.boosters))
        by_chance = _TIMES_CHANCE * self.boosters[0].chance_gain(curve[best], count) / count
        if curve[0] - curve[best] < by_chance:
            return max(first, int(best * _DOUBTFUL_FRACTION))
        if self.n_observations < FEW_ROWS:  # So few rows cannot tell close losses apart.
            return first + int(np.argmax(curve[first:] <= curve[best] + by_chance))
        return best

    @property
    def standing(self) -> Standing:
        return self._config.standing(self.curves()[self.best_n_rounds()].tolist())

    @property
    def work(self) -> float:
        return float(np.mean([len(booster.history) for booster in self.boosters]) * self.round_work)

    @property
    def work_to_come(self) -> float:
        """An estimate. A loss that fell much in the later half of the rounds has far to go."""
        curve = self.curves()[:, 0]
        fall = 1 - curve[-1] / curve[len(curve) // 2] if curve[-1] > 0 else 0
        n_rounds = self.n_rounds * min(_ROUNDS_PER_FALL * fall, _MOST_TIMES_AS_LONG)
        return float(max(n_rounds, self.horizon - self.n_rounds) * self.round_work)

    @property
    def is_still_gaining(self) -> bool:
        return not self.has_stopped and self.n_rounds - self.best_n_rounds() < _ROUNDS_OF_DOUBT

    @property
    def first_fold_standing(self) -> Standing:
        """The best so far. This fold may have run ahead of the others."""
        return min(self._config.standing(step.validation) for step in self.boosters[0].history)

    def models(self) -> list[Model]:
        """Each fold's, at the best round."""
        n_rounds = max(self.best_n_rounds(), 1)
        return [booster.model(n_rounds) for booster in self.boosters]

    def end_within(self, work: float) -> None:
        """Take no more rounds than this much more work pays for."""
        n_rounds = self.n_rounds + int(max(work, 0) / self.round_work)
        self._most_rounds = min(self._most_rounds, n_rounds)

    def collect_losses(self) -> None:
        done, stop = self.n_rounds, min(len(booster.history) for booster in self.boosters)
        new = [[step.validation for step in each.history[done:stop]] for each in self.boosters]
        if stop > done:
            self._values = np.hstack([self._values, np.array(new, np.float64)])
            for standing in self._standings(start=done + 1):
                self._stopping.add(standing)


def run_boosters(
    tasks: Sequence[tuple[Booster, int]],
    n_threads: int,
    advance: Callable[[int], None],
    deadline: float = math.inf,
) -> None:
    """Add rounds until each booster has its number, or `working_time` reaches the deadline."""
    to_come = sum(n_rounds - len(booster.history) for booster, n_rounds in tasks)

    def catch_up(task: tuple[Booster, int]) -> None:
        nonlocal deadline, to_come
        booster, n_rounds = task
        try:
            while len(booster.history) < n_rounds and working_time() < deadline:
                booster.add_round()
                to_come -= 1
                advance(to_come)
        except BaseException:
            deadline = -math.inf  # So that Ctrl-C does not wait for the other threads' rounds.
            raise

    map_in_threads(catch_up, tasks, n_threads)


def _unfinished(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if not trial.is_finished]


def _are_short_of_work(trials: Sequence[Trial], work_left: float) -> bool:
    """Whether several trials have run long enough to be compared, and not all can finish."""
    if work_left == math.inf or len(trials) < 2:
        return False
    can_compare = all(trial.n_rounds >= _ROUNDS_TO_COMPARE for trial in trials)
    return can_compare and sum(trial.work_to_come for trial in trials) > work_left


def run_trials(
    trials: Sequence[Trial],
    n_threads: int,
    advance: Callable[[int], None],
    deadline: float = math.inf,
    allowed_work: float = math.inf,
) -> None:
    """Run each trial until it stops, the work is used up or `working_time` reaches the deadline.

    Each gets at least one round.
    """
    has_looked_ahead = False
    running, stride = list(trials), math.inf if deadline == math.inf else 1

    def work_left() -> float:
        return allowed_work - sum(trial.work for trial in trials)

    while running:
        started = working_time()
        tasks = [
            (booster, int(min(trial.horizon, trial.n_rounds + stride)))
            for trial in running
            for booster in trial.boosters
        ]
        n_added = max(stop - len(booster.history) for booster, stop in tasks)
        run_boosters(tasks, n_threads, advance)
        for trial in running:
            trial.collect_losses()
        running = _unfinished(running)
        if _are_short_of_work(running, work_left()) and not has_looked_ahead:
            # Run one fold of each further, as the preset that starts best seldom ends best.
            work, has_looked_ahead = max(_WORK_TO_LOOK_AHEAD * work_left(), 0) / len(running), True
            tasks = []
            for trial in running:
                n_more = int(work / trial.round_work * len(trial.boosters))
                tasks.append((trial.boosters[0], trial.n_rounds + min(n_more, _MOST_AHEAD)))
            run_boosters(tasks, n_threads, advance)
        while _are_short_of_work(running, work_left()):
            max(running, key=lambda trial: trial.first_fold_standing).end_within(0)
            running = _unfinished(running)
        if work_left() < math.inf and len(running) == 1:
            running[0].end_within(work_left())
        now = working_time()
        if deadline < math.inf:
            stride = min((deadline - now) / max(now - started, 1e-6) * n_added // 2, 8 * stride)
        running = _unfinished(running) if stride >= 1 else []
    for trial in trials:
        for booster in trial.boosters:
            booster.release()

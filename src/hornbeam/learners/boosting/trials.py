"""Boost on several folds in step, and stop them together.

A *trial* is one way of boosting, with a booster on each fold. One fold's loss is noisy where rows
are few, so all stop at the round that is best for their pooled loss.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from hornbeam.core.threads import map_in_threads
from hornbeam.data.copies import FEW_ROWS
from hornbeam.jit import Array, working_time
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.validation.stopping import EarlyStopping

_TIMES_CHANCE, _ROUNDS_OF_DOUBT = 2.0, 5
_DOUBTFUL_SHARE = 0.3
_REACH, _MOST_REACH, _ROUNDS_TO_SHOW = 8.0, 4.0, 30
_WORK_TO_LOOK_AHEAD, _MOST_AHEAD = 0.3, 500


class Trial:
    def __init__(
        self,
        boosters: list[Booster],
        stopping_from: Callable[[float], EarlyStopping],
        most_rounds: int,
        n_observations: int,
        round_work: float,
    ) -> None:
        """All folds together hold out `n_observations`, and take `round_work` for a round."""
        self.boosters, self._most_rounds = boosters, most_rounds
        self._n_observations, self.round_work = n_observations, round_work
        self._sizes = np.array([booster.validation_weight for booster in boosters])
        self._losses: Array = np.array([[booster.first_loss] for booster in boosters])
        self._stopping = stopping_from(float(self.curve()[0]))

    @property
    def learning_rate(self) -> float:
        return self.boosters[0].plan.learning_rate

    @property
    def n_rounds(self) -> int:
        return self._losses.shape[1] - 1

    @property
    def horizon(self) -> int:
        return min(self._stopping.horizon, self._most_rounds)

    @property
    def has_stopped(self) -> bool:
        return self.n_rounds >= self._stopping.horizon

    @property
    def is_finished(self) -> bool:
        return self.n_rounds >= self.horizon

    def curve(self, without: int | None = None) -> Array:
        """The pooled loss after 0, 1, 2... rounds, perhaps without one fold's."""
        sizes = self._sizes * (np.arange(len(self._sizes)) != without)
        return np.asarray((self._losses * (sizes / sizes.sum())[:, None]).sum(axis=0))

    def best_n_rounds(self, without: int | None = None) -> int:
        """Those of the lowest loss, or fewer where luck may explain it."""
        first, curve = min(self._stopping.fewest_rounds, self.n_rounds), self.curve(without)
        best = first + int(curve[first:].argmin())
        count = self._n_observations * (1 - (without is not None) / len(self.boosters))
        luck = _TIMES_CHANCE * self.boosters[0].chance_gain(curve[best], count) / count
        if curve[0] - curve[best] < luck:
            return max(first, int(best * _DOUBTFUL_SHARE))
        if self._n_observations < FEW_ROWS:  # So few cannot justify certainty.
            return first + int(np.argmax(curve[first:] <= curve[best] + luck))
        return best

    @property
    def loss(self) -> float:
        return float(self.curve()[self.best_n_rounds()])

    @property
    def work(self) -> float:
        return float(np.mean([len(booster.history) for booster in self.boosters]) * self.round_work)

    @property
    def work_to_come(self) -> float:
        """A guess. A loss that fell much in the later half of the rounds has far to go."""
        curve = self.curve()
        fall = 1 - curve[-1] / curve[len(curve) // 2] if curve[-1] > 0 else 0
        n_rounds = self.n_rounds * min(_REACH * fall, _MOST_REACH)
        return float(max(n_rounds, self.horizon - self.n_rounds) * self.round_work)

    @property
    def is_still_gaining(self) -> bool:
        return not self.has_stopped and self.n_rounds - self.best_n_rounds() < _ROUNDS_OF_DOUBT

    @property
    def first_fold_loss(self) -> float:
        """The lowest so far. This fold may have run ahead of the others."""
        return min(step.validation_loss or 0.0 for step in self.boosters[0].history)

    def end_within(self, work: float) -> None:
        """Take no more rounds than this much more work pays for."""
        n_rounds = self.n_rounds + int(max(work, 0) / self.round_work)
        self._most_rounds = min(self._most_rounds, n_rounds)

    def take_stock(self) -> None:
        done, stop = self.n_rounds, min(len(booster.history) for booster in self.boosters)
        new = [[step.validation_loss for step in own.history[done:stop]] for own in self.boosters]
        self._losses = np.hstack([self._losses, np.array(new, np.float64)])
        for loss in self.curve()[done + 1 :].tolist():
            self._stopping.add(loss)


def run_boosters(
    tasks: Sequence[tuple[Booster, int]],
    n_threads: int,
    advance: Callable[[int], None],
    deadline: float = math.inf,
) -> None:
    """Until each has its number of rounds, or `working_time` reaches the deadline."""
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
    """Whether there are several, which have had time to show themselves, and not all can finish."""
    going = _unfinished(trials)
    if work_left == math.inf or len(going) < 2:
        return False
    has_shown = all(trial.n_rounds >= _ROUNDS_TO_SHOW for trial in going)
    return has_shown and sum(trial.work_to_come for trial in going) > work_left


def _look_ahead(
    trials: Sequence[Trial], work: float, n_threads: int, advance: Callable[[int], None]
) -> None:
    """Run one fold of each trial further, as the preset that starts best seldom ends best."""
    going, tasks = _unfinished(trials), []
    for trial in going:
        n_more = int(max(work, 0) / len(going) / trial.round_work * len(trial.boosters))
        tasks.append((trial.boosters[0], trial.n_rounds + min(n_more, _MOST_AHEAD)))
    run_boosters(tasks, n_threads, advance)


def _end_the_worst(trials: Sequence[Trial], work_left: float) -> None:
    """Until the work that is left would see the others through."""
    while _are_short_of_work(trials, work_left):
        max(_unfinished(trials), key=lambda trial: trial.first_fold_loss).end_within(0)
    if work_left < math.inf and len(going := _unfinished(trials)) == 1:
        going[0].end_within(work_left)


def run_trials(
    trials: Sequence[Trial],
    n_threads: int,
    advance: Callable[[int], None],
    deadline: float = math.inf,
    allowed_work: float = math.inf,
) -> None:
    """Until each stops. At the `deadline`, of `working_time`, each has had at least a round."""
    has_looked_ahead = False
    going, stride = list(trials), math.inf if deadline == math.inf else 1

    def work_left() -> float:
        return allowed_work - sum(trial.work for trial in trials)

    while going:
        started = working_time()
        tasks = [
            (booster, int(min(trial.horizon, trial.n_rounds + stride)))
            for trial in going
            for booster in trial.boosters
        ]
        n_added = max(stop - len(booster.history) for booster, stop in tasks)
        run_boosters(tasks, n_threads, advance)
        for trial in going:
            trial.take_stock()
        if _are_short_of_work(going, work_left()) and not has_looked_ahead:
            _look_ahead(going, _WORK_TO_LOOK_AHEAD * work_left(), n_threads, advance)
            has_looked_ahead = True
        _end_the_worst(going, work_left())
        now = working_time()
        if deadline < math.inf:
            stride = min((deadline - now) / max(now - started, 1e-6) * n_added // 2, 8 * stride)
        going = [trial for trial in going if not trial.is_finished and stride >= 1]
    for trial in trials:
        for booster in trial.boosters:
            booster.retire()

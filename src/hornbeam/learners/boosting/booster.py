"""The loop of boosting: add one round at a time, and keep the trees and the losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.building import with_trees
from hornbeam.core.model import FittedTree, Model
from hornbeam.formats.checkpoint import Checkpoint, pack_trees, reading_records, unpack_trees
from hornbeam.formats.validation import check_model
from hornbeam.learners.metrics.monitor import Monitor, Values
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.grower import Grower


class Step(NamedTuple):
    """Where a fit stands after some rounds."""

    n_rounds: int
    train_loss: float
    validation: Values = ()
    """The loss and then each metric. Empty without validation rows."""


class Booster:
    """A boosting fit that advances one round at a time."""

    _record: Callable[[int, bytes], None] | None = None

    def __init__(
        self,
        grower: Grower,
        objectives: list[Objective],
        monitor: Monitor | None,
        initial: Model,
        first_round: int,
    ) -> None:
        """`objectives` are on the training rows and on any validation rows, as `monitor` is.

        Their raw predictions must be those of the model so far. Trees are added to `initial`.
        """
        self._grower, self._objectives, self._initial = grower, objectives, initial
        self._monitor = monitor
        self._n_trees_per_round = initial.n_outputs // initial.width
        self.learning_rate, self.chance_gain = grower.step.learning_rate, objectives[0].chance_gain
        self.validation_weight, train_loss = 0.0, self._training_loss()
        for validation in objectives[1:]:
            validation.adopt_unit(objectives[0])
            self.validation_weight = float(validation.total_weight)
        self.start = self._progress(first_round, train_loss)
        self.history: list[Step] = []
        self._restored: list[Step] = []
        self._trees: list[FittedTree] = []

    def _training_loss(self) -> float:
        """Also updates the derivatives that the next round is grown on."""
        self._objectives[0].adapt()
        return self._grower.derive(0)

    def _progress(self, n_rounds: int, train_loss: float) -> Step:
        train_loss = self._objectives[0].in_target_units(train_loss)
        if self._monitor is None:
            return Step(n_rounds, train_loss)
        loss = self._objectives[1].in_target_units(self._grower.derive(1))
        metrics = self._monitor(loss, partial(self._grower.read_raw, 1))
        return Step(n_rounds, train_loss, (loss, *metrics))

    def follow(self, checkpoint: Checkpoint, key: bytes, catch_up: Callable[[Model], None]) -> None:
        """Restore the rounds that the checkpoint has, and record later ones in it.

        `catch_up` must add a model's trees to the objectives' raw predictions.
        """
        records, restored = checkpoint.recall(key), self._restored
        n_values = 1 + len(self.start.validation)
        if workers.rank() == 0:
            self._record = partial(checkpoint.note, key)
        while (number := self.start.n_rounds + len(restored)) in records:
            with reading_records():
                losses = np.frombuffer(records[number], "<f8", n_values).tolist()
                self._trees += unpack_trees(records[number][8 * n_values :], self._initial)
            restored.append(Step(number + 1, losses[0], tuple(losses[1:])))
        if restored:
            with reading_records():
                check_model(model := self.model(len(restored)))
            catch_up(model)
            for objective, loss in zip(self._objectives, losses, strict=False):
                objective.resume_from(loss)
            self._progress(number, self._training_loss())

    def add_round(self) -> Step:
        if len(self.history) < len(self._restored):
            self.history.append(self._restored[len(self.history)])
            return self.history[-1]
        number = self.start.n_rounds + len(self.history)
        self._trees += (trees := self._grow_round(number))
        loss = self._training_loss()
        workers.raise_any_failure()
        if not math.isfinite(loss):
            raise ValueError(
                f"The fit diverged in round {number + 1}. Lower learning_rate, or raise "
                "l2_regularization."
            )
        step = self._progress(number + 1, loss)
        if self._record is not None:
            workers.raise_any_failure()
            losses = np.array([step.train_loss, *step.validation], "<f8").tobytes()
            self._record(number, losses + pack_trees(trees))
        self.history.append(step)
        return step

    def _grow_round(self, round_number: int) -> list[FittedTree]:
        """Ask the grower for the round's trees, as many at a time as it can grow."""
        step, trees = self._grower.step, []
        for first in range(0, self._n_trees_per_round, len(step.finished)):
            count = min(len(step.finished), self._n_trees_per_round - first)
            step.state[0] = round_number, first, self._objectives[0].gradient_unit
            self._grower.grow(count)
            trees += [step.finished[number].take(first + number) for number in range(count)]
        return trees

    def release(self) -> None:
        """Free the memory that only further rounds would need."""
        del self._grower, self._objectives, self._monitor

    def steps(self, n_rounds: int) -> list[Step]:
        """The progress at each round of `model`, which may start with a tree for a trend."""
        start, steps = self.start, self.history[:n_rounds]
        if steps and not start.validation:
            start = start._replace(validation=steps[0].validation)
        return [start] * self._initial.n_trees + steps

    def model(self, n_rounds: int) -> Model:
        """The model of the first `n_rounds` rounds."""
        return with_trees(self._initial, self._trees[: n_rounds * self._n_trees_per_round])

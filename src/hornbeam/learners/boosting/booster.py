"""The loop of boosting: add one round at a time, and keep the trees and the losses."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hornbeam.core import workers
from hornbeam.core.building import with_trees
from hornbeam.core.model import FittedTree, Model
from hornbeam.formats.checkpoint import Checkpoint, pack_trees, reading_records, unpack_trees
from hornbeam.formats.validation import check_model
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.grower import Grower

_LOSSES = struct.Struct("<dd")


class Progress(NamedTuple):
    """What a callback is given after each round. It returns True to stop the fit."""

    n_rounds: int
    train_loss: float
    validation_loss: float | None


class Booster:
    """A boosting fit that advances one round at a time."""

    _record: Callable[[int, bytes], None] | None = None

    def __init__(
        self, grower: Grower, objectives: list[Objective], initial: Model, first_round: int
    ) -> None:
        """`objectives` are on the training rows and on any validation rows.

        Their raw predictions must be those of the model so far. Trees are added to `initial`.
        """
        self._grower, self._objectives, self._initial = grower, objectives, initial
        self._n_trees_per_round = initial.n_outputs // initial.width
        self.learning_rate, self.chance_gain = grower.step.learning_rate, objectives[0].chance_gain
        self.validation_weight, train_loss = 0.0, self._training_loss()
        for validation in objectives[1:]:
            validation.adopt_unit(objectives[0])
            self.validation_weight = float(validation.total_weight)
        self.start = self._progress(first_round, train_loss)
        self.history: list[Progress] = []
        self._restored: list[Progress] = []
        self._trees: list[FittedTree] = []

    def _training_loss(self) -> float:
        """Also updates the derivatives that the next round is grown on."""
        self._objectives[0].adapt()
        return self._grower.derive(0)

    def _progress(self, n_rounds: int, train_loss: float) -> Progress:
        training, *validation = self._objectives
        loss = validation[0].in_target_units(self._grower.derive(1)) if validation else None
        return Progress(n_rounds, training.in_target_units(train_loss), loss)

    def follow(self, checkpoint: Checkpoint, key: bytes, catch_up: Callable[[Model], None]) -> None:
        """Restore the rounds that the checkpoint has, and record later ones in it.

        `catch_up` must add a model's trees to the objectives' raw predictions.
        """
        records, restored = checkpoint.recall(key), self._restored
        if workers.rank() == 0:
            self._record = partial(checkpoint.note, key)
        while (number := self.start.n_rounds + len(restored)) in records:
            with reading_records():
                losses = _LOSSES.unpack_from(records[number])
                self._trees += unpack_trees(records[number][_LOSSES.size :], self._initial)
            validation_loss = losses[1] if len(self._objectives) > 1 else None
            restored.append(Progress(number + 1, losses[0], validation_loss))
        if restored:
            with reading_records():
                check_model(model := self.model(len(restored)))
            catch_up(model)
            for objective, loss in zip(self._objectives, losses, strict=False):
                objective.resume_from(loss)
            self._progress(number, self._training_loss())

    def add_round(self) -> Progress:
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
            losses = _LOSSES.pack(step.train_loss, step.validation_loss or 0.0)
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
        del self._grower, self._objectives

    def steps(self, n_rounds: int) -> list[Progress]:
        """The progress at each round of `model`, which may start with a tree for a trend."""
        start, steps = self.start, self.history[:n_rounds]
        if steps and start.validation_loss is None:
            start = start._replace(validation_loss=steps[0].validation_loss)
        return [start] * self._initial.n_trees + steps

    def model(self, n_rounds: int) -> Model:
        """The model of the first `n_rounds` rounds."""
        return with_trees(self._initial, self._trees[: n_rounds * self._n_trees_per_round])

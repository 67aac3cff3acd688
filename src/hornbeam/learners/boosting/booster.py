"""Gradient and Newton boosting: add rounds until there are enough."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from hornbeam.core import workers
from hornbeam.core.building import with_trees
from hornbeam.core.dataset import Bins
from hornbeam.core.model import FittedTree, Model
from hornbeam.formats.checkpoint import Checkpoint, pack_trees, reading_records, unpack_trees
from hornbeam.formats.validation import check_model
from hornbeam.jit import Array
from hornbeam.learners.boosting.rounds import Plan, Rounds, cpu_grower
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.validation.stopping import EarlyStopping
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
    _restored: Sequence[Progress] = ()
    """The first rounds, if their trees came from a checkpoint."""

    def __init__(
        self,
        plan: Plan,
        blank: Model,
        bins: Bins,
        codes: Any,
        training: Objective,
        validation: tuple[Any, Objective] | None,
        new_grower: Callable[[Plan, int, Bins, list[tuple[Any, Objective]]], Grower] = cpu_grower,
    ) -> None:
        """The objectives' raw predictions must be those of `blank`, the model so far.

        The codes of the training and validation rows are of the kind that `new_grower` takes.
        """
        self.plan, self._blank, self._training = plan, blank, training
        training.rows.shape["unit_hessians"] = plan.searches
        row_sets = [(codes, training), validation] if validation else [(codes, training)]
        self._rounds = Rounds(new_grower(plan, blank.width, bins, row_sets), training, blank.width)
        self.first_train_loss = training.in_target_units(self._training_loss())
        self._validation, self.validation_weight = None, 0.0
        if validation is not None:
            self._validation = validation[1]
            self._validation.adopt_unit(training)
            self.validation_weight = float(self._validation.total_weight)
        self.first_loss, self.chance_gain = self._validation_loss(), training.chance_gain
        self.history: list[Progress] = []
        self._trees: list[FittedTree] = []

    def _training_loss(self) -> float:
        """Also updates the derivatives that the next round is grown on."""
        self._training.adapt()
        return self._rounds.grower.derive(0)

    def _validation_loss(self) -> float | None:
        if self._validation is None:
            return None
        return self._validation.in_target_units(self._rounds.grower.derive(1))

    def follow(self, checkpoint: Checkpoint, key: bytes, catch_up: Callable[[Model], None]) -> None:
        """Restore the rounds that the checkpoint has, and record later ones in it.

        `catch_up` must add a model's trees to the objectives' raw predictions.
        """
        records = checkpoint.recall(key)
        restored: list[Progress] = []
        if workers.rank() == 0:
            self._record = partial(checkpoint.note, key)
        while (number := self.plan.first_round + len(restored)) in records:
            with reading_records():
                losses = _LOSSES.unpack_from(records[number])
                self._trees += unpack_trees(records[number][_LOSSES.size :], self._blank)
            restored.append(
                Progress(number + 1, losses[0], losses[1] if self._validation else None)
            )
        if restored:
            self._restored = restored
            with reading_records():
                check_model(model := self.model(len(restored)))
            catch_up(model)
            for objective, loss in zip((self._training, self._validation), losses, strict=True):
                if objective is not None:
                    objective.resume_from(loss)
            self._training_loss()
            self._validation_loss()

    def add_round(self) -> Progress:
        if len(self.history) < len(self._restored):
            self.history.append(self._restored[len(self.history)])
            return self.history[-1]
        training, number = self._training, self.plan.first_round + len(self.history)
        self._trees += (trees := self._rounds.boost(number))
        loss = self._training_loss()
        workers.raise_any_failure()
        if not math.isfinite(loss):
            raise ValueError(
                f"The fit diverged in round {number + 1}. Lower learning_rate, or raise "
                "l2_regularization."
            )
        step = Progress(number + 1, training.in_target_units(loss), self._validation_loss())
        if self._record is not None:
            workers.raise_any_failure()
            losses = _LOSSES.pack(step.train_loss, step.validation_loss or 0.0)
            self._record(number, losses + pack_trees(trees))
        self.history.append(step)
        return step

    def retire(self) -> None:
        """Free all that only further rounds would need."""
        del self._rounds, self._training, self._validation

    def steps(self, n_rounds: int) -> list[Progress]:
        """The progress at each round of `model`, which may start with a tree for a trend."""
        start = Progress(self.plan.first_round, self.first_train_loss, self.first_loss)
        steps = self.history[:n_rounds]
        if steps and start.validation_loss is None:
            start = start._replace(validation_loss=steps[0].validation_loss)
        return [start] * self._blank.n_trees + steps

    def model(self, n_rounds: int) -> Model:
        """The model of the first `n_rounds` rounds."""
        blank = self._blank
        return with_trees(blank, self._trees[: n_rounds * (blank.n_outputs // blank.width)])


def boost(
    booster: Booster,
    n_rounds: int,
    stopping: EarlyStopping | None,
    trial_losses: Array | None,
    callbacks: Sequence[Callable[[Progress], Any]],
    advance: Callable[[int], None],
) -> tuple[int, bool]:
    """Return how many of the rounds to keep, and whether they stopped improving.

    Without a validation set, `trial_losses` stand in for the validation losses.
    """
    done = 0
    while done < n_rounds:
        step, done = booster.add_round(), done + 1
        if trial_losses is not None:
            step = booster.history[-1] = step._replace(
                validation_loss=float(trial_losses[done - 1])
            )
        expected = n_rounds
        if stopping is not None and step.validation_loss is not None:
            stopping.add(step.validation_loss)
            expected = min(expected, stopping.horizon)
        advance(expected - done)
        stop_requests = [callback(step) for callback in callbacks]
        if any(stop_requests) or done == expected:
            break
    if stopping is None:
        return done, False
    # A model has at least one round, so that its staged predictions are never empty.
    return max(stopping.best_n_rounds, booster.plan.first_round == 0), done == stopping.horizon

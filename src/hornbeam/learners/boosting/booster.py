"""Gradient and Newton boosting: add rounds until there are enough."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from hornbeam.core import workers
from hornbeam.core.building import with_trees
from hornbeam.core.dataset import Bins, Codes
from hornbeam.core.model import FittedTree, Model
from hornbeam.formats.checkpoint import Checkpoint, pack_trees, reading_records, unpack_trees
from hornbeam.formats.validation import check_model
from hornbeam.jit import Array
from hornbeam.learners.boosting.rounds import Rounds
from hornbeam.learners.boosting.vector_rounds import VectorRounds
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.validation.stopping import EarlyStopping
from hornbeam.trees.histogram.layout import lay_out
from hornbeam.trees.histogram.workspace import TreeRules

_LOSSES = struct.Struct("<dd")


class Progress(NamedTuple):
    """What a callback is given after each round. It returns True to stop the fit."""

    n_rounds: int
    train_loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class Plan:
    first_round: int
    learning_rate: float
    searches: bool
    """Whether leaves come from a line search."""
    rules: TreeRules
    seed: int


class Booster:
    """A fit that goes on a round at a time."""

    _note: Callable[[int, bytes], None] | None = None
    _recalled: Sequence[Progress] = ()
    """The first rounds, if their trees came from a journal."""

    def __init__(
        self,
        plan: Plan,
        blank: Model,
        bins: Bins,
        codes: Codes,
        training: Objective,
        validation: tuple[Codes, Objective] | None,
    ) -> None:
        """The objectives' raw predictions must be those of the model so far."""
        self.plan, self._blank, self._training = plan, blank, training
        training.rows.shape["unit_hessians"] = plan.searches
        # Workers add up their histograms, so all must lay them out alike, whatever their threads.
        n_shards = training.team.size if training.rows.workers.size == 1 else 1
        layout = lay_out(training.team, codes, bins, plan.rules.signs, n_shards)
        given = layout, training, validation, plan.rules, plan.learning_rate, plan.seed
        self._rounds = VectorRounds(*given) if blank.width > 1 else Rounds(*given, plan.searches)
        training.adapt()
        self.first_train_loss = training.in_target_units(training.derive())
        self._watched, self.validation_weight = None, 0.0
        if validation is not None:
            self._watched, self.validation_weight = validation[1], float(validation[1].total_weight)
            self._watched.adopt_unit(training)
        self.first_loss, self.chance_gain = self._validation_loss(), training.chance_gain
        self.history: list[Progress] = []
        self._trees: list[FittedTree] = []

    def _validation_loss(self) -> float | None:
        watched = self._watched
        return None if watched is None else watched.in_target_units(watched.derive())

    def follow(self, journal: Checkpoint, key: bytes, catch_up: Callable[[Model], None]) -> None:
        """Note new rounds in the journal, and take from it those that it has.

        `catch_up` must add a model's trees to the objectives' raw predictions.
        """
        records = journal.recall(key)
        recalled: list[Progress] = []
        if workers.rank() == 0:
            self._note = partial(journal.note, key)
        while (number := self.plan.first_round + len(recalled)) in records:
            with reading_records():
                losses = _LOSSES.unpack_from(records[number])
                self._trees += unpack_trees(records[number][_LOSSES.size :], self._blank)
            recalled.append(Progress(number + 1, losses[0], losses[1] if self._watched else None))
        if recalled:
            self._recalled = recalled
            with reading_records():
                check_model(model := self.model(len(recalled)))
            catch_up(model)
            for objective, loss in zip((self._training, self._watched), losses, strict=True):
                if objective is not None:
                    objective.resume_from(loss)
            self._training.adapt()
            self._training.derive()
            self._validation_loss()

    def add_round(self) -> Progress:
        if len(self.history) < len(self._recalled):
            self.history.append(self._recalled[len(self.history)])
            return self.history[-1]
        training, number = self._training, self.plan.first_round + len(self.history)
        self._trees += (trees := self._rounds.boost(number))
        training.adapt()
        loss = training.derive()
        workers.raise_any_failure()
        if not math.isfinite(loss):
            raise ValueError(
                f"The fit diverged in round {number + 1}. Lower learning_rate, or raise "
                "l2_regularization."
            )
        step = Progress(number + 1, training.in_target_units(loss), self._validation_loss())
        if self._note is not None:
            workers.raise_any_failure()
            losses = _LOSSES.pack(step.train_loss, step.validation_loss or 0.0)
            self._note(number, losses + pack_trees(trees))
        self.history.append(step)
        return step

    def retire(self) -> None:
        """Free all that only further rounds would need."""
        del self._rounds, self._training, self._watched

    def steps(self, n_rounds: int) -> list[Progress]:
        """One for each round of `model`, which may start with a tree for a trend."""
        start = Progress(self.plan.first_round, self.first_train_loss, self.first_loss)
        steps = self.history[:n_rounds]
        if steps and start.validation_loss is None:
            start = start._replace(validation_loss=steps[0].validation_loss)
        return [start] * self._blank.n_trees + steps

    def model(self, n_rounds: int) -> Model:
        """Of the first rounds."""
        blank = self._blank
        return with_trees(blank, self._trees[: n_rounds * (blank.n_outputs // blank.width)])


def boost(
    booster: Booster,
    n_rounds: int,
    stopping: EarlyStopping | None,
    pilot_losses: Array | None,
    callbacks: Sequence[Callable[[Progress], Any]],
    advance: Callable[[int], None],
) -> tuple[int, bool]:
    """Return how many of the rounds to keep, and whether they stopped improving.

    Where no rows are watched, `pilot_losses` stand in for the validation losses.
    """
    done = 0
    while done < n_rounds:
        step, done = booster.add_round(), done + 1
        if pilot_losses is not None:
            step = booster.history[-1] = step._replace(
                validation_loss=float(pilot_losses[done - 1])
            )
        expected = n_rounds
        if stopping is not None and step.validation_loss is not None:
            stopping.add(step.validation_loss)
            expected = min(expected, stopping.horizon)
        advance(expected - done)
        wishes = [callback(step) for callback in callbacks]
        if any(wishes) or done == expected:
            break
    if stopping is None:
        return done, False
    # A model has at least one round, so that its staged predictions are never empty.
    return max(stopping.best_n_rounds, booster.plan.first_round == 0), done == stopping.horizon

"""Gradient and Newton boosting: add rounds until there are enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hornbeam.backends.cpu.layout import lay_out
from hornbeam.core.dataset import Bins, Codes
from hornbeam.core.model import FittedTree
from hornbeam.ensembles.objectives import Objective
from hornbeam.ensembles.progress import progress_bar
from hornbeam.ensembles.rounds import Rounds
from hornbeam.ensembles.stopping import EarlyStopping
from hornbeam.grow.workspace import TreeRules


class Progress(NamedTuple):
    """What a callback is given after each round. It returns True to stop the fit."""

    n_rounds: int
    train_loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class Plan:
    rounds: range
    learning_rate: float
    is_newton: bool
    rules: TreeRules
    patience: int | None
    tolerance: float
    seed: int
    callbacks: Sequence[Callable[[Progress], Any]]
    verbose: int | None


class Boosted(NamedTuple):
    trees: list[FittedTree]
    history: list[Progress]
    stopped_early: bool


def boost(
    plan: Plan,
    bins: Bins,
    codes: Codes,
    training: Objective,
    validation: tuple[Codes, Objective] | None,
) -> Boosted:
    """The objectives' raw predictions must be those of the model so far."""
    searches = training.always_searches or not (plan.is_newton or training.has_unit_hessians)
    training.rows.shape["unit_hessians"] = searches
    layout = lay_out(training.team, codes, bins, plan.rules.signs, training.team.size)
    rounds = Rounds(
        layout, training, validation, plan.rules, plan.learning_rate, plan.seed, searches
    )
    training.adapt()
    training.derive()
    watched = stopping = None
    if validation is not None:
        watched = validation[1]
        watched.adopt_unit(training)
        first_loss = watched.derive()
        if plan.patience is not None:
            stopping = EarlyStopping(first_loss, plan.patience, plan.tolerance)

    trees, history = [], []
    with progress_bar(plan.verbose, "rounds") as advance:
        for done, number in enumerate(plan.rounds, 1):
            trees += rounds.boost(number)
            training.adapt()
            loss, watched_loss = training.in_own_units(training.derive()), None
            if not math.isfinite(loss):
                raise ValueError(
                    f"The fit diverged in round {number + 1}. Lower learning_rate, or raise "
                    "l2_regularization."
                )
            expected = len(plan.rounds)
            if watched is not None:
                unitless = watched.derive()
                watched_loss = watched.in_own_units(unitless)
                if stopping is not None:
                    stopping.add(unitless)
                    expected = min(expected, stopping.horizon)
            history.append(Progress(number + 1, loss, watched_loss))
            advance(expected)
            wishes = [callback(history[-1]) for callback in plan.callbacks]
            if any(wishes) or done == expected:
                break
    # A model has at least one round, so that its staged predictions are never empty.
    kept = len(history) if stopping is None else max(stopping.best_n_rounds, plan.rounds.start == 0)
    return Boosted(
        trees[: kept * training.n_outputs],
        history[:kept],
        stopping is not None and len(history) == stopping.horizon,
    )

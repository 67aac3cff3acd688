"""One round of boosting, whatever the device and the kind of leaves."""

from __future__ import annotations

from dataclasses import dataclass

from hornbeam.core.dataset import Bins, Codes
from hornbeam.core.model import FittedTree
from hornbeam.learners.boosting.scalar_leaves import LineSearchGrower, NewtonGrower
from hornbeam.learners.boosting.vector_leaves import VectorGrower
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.grower import Grower
from hornbeam.trees.histogram.layout import lay_out
from hornbeam.trees.histogram.workspace import TreeRules


@dataclass(frozen=True)
class Plan:
    """The settings of one booster."""

    first_round: int
    learning_rate: float
    searches: bool
    """Whether leaf values come from a line search instead of a Newton step."""
    rules: TreeRules
    seed: int


class Rounds:
    """Asks a grower for each round's trees, as many at a time as it can grow."""

    def __init__(self, grower: Grower, training: Objective, width: int) -> None:
        self.grower, self._training, self._n_trees = grower, training, training.n_outputs // width

    def boost(self, round_number: int) -> list[FittedTree]:
        """The training rows' derivatives must be those of their current raw predictions."""
        step, trees = self.grower.step, []
        for first in range(0, self._n_trees, len(step.finished)):
            count = min(len(step.finished), self._n_trees - first)
            step.state[0] = round_number, first, self._training.gradient_unit
            self.grower.grow(count)
            trees += [step.finished[number].take(first + number) for number in range(count)]
        return trees


def cpu_grower(
    plan: Plan, width: int, bins: Bins, row_sets: list[tuple[Codes, Objective]]
) -> Grower:
    """`row_sets` has the training rows, and then any validation rows."""
    codes, training = row_sets[0]
    # Workers add up their histograms, so all must lay them out alike, whatever their threads.
    n_shards = training.team.size if training.rows.workers.size == 1 else 1
    layout = lay_out(training.team, codes, bins, plan.rules.signs, n_shards)
    kind = VectorGrower if width > 1 else LineSearchGrower if plan.searches else NewtonGrower
    return kind(layout, row_sets, plan.rules, plan.seed, plan.learning_rate)

"""One round of boosting with vector leaves: one tree, added to every output."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Codes
from hornbeam.core.interrupts import Stoppable
from hornbeam.core.model import FittedTree
from hornbeam.core.random import Purpose, derive
from hornbeam.jit import kernel
from hornbeam.learners.boosting.rounds import Wave, crew_of, grow_output
from hornbeam.learners.boosting.vector_leaves import (
    Sketch,
    draw_sketch,
    fit_vectors,
    new_sketch,
    number_leaves,
)
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.histogram.finish import finish, room_for
from hornbeam.trees.histogram.gradients import one_output
from hornbeam.trees.histogram.layout import Layout
from hornbeam.trees.histogram.workspace import TreeRules, most_steps, new_frontier


@kernel
def _boost_vector(wave: Wave, sketch: Sketch) -> None:
    crew = wave.crews[0]
    search = crew.frontier.search
    draw_sketch(sketch, derive(derive(wave.seed, Purpose.SKETCH), wave.position[0]))
    grow_output(wave, crew, 0)
    for number in range(len(crew.recipients)):
        number_leaves(sketch.team, search.tree, crew.recipients[number])
    fit_vectors(sketch, search.tree, wave.gradient_unit[0], wave.learning_rate)
    values = sketch.placed[0].values
    finish(search.tree, values, search.layout.bins, wave.gradient_unit[0], wave.finished[0])


class VectorRounds:
    def __init__(
        self,
        layout: Layout,
        training: Objective,
        validation: tuple[Codes, Objective] | None,
        rules: TreeRules,
        learning_rate: float,
        seed: int,
    ) -> None:
        team, self._training = training.team, training
        rows = one_output(training.rows)
        frontier = new_frontier(team, layout, rows, rules, training.may_lose_rows)
        all_rows = [training.rows] + ([validation[1].rows] if validation else [])
        self._sketch = new_sketch(team, frontier.search.planes, all_rows)
        scratches = [placed.scratch for placed in self._sketch.placed]
        crew = crew_of(frontier, scratches[0], validation and (validation[0], scratches[1]), 1)
        finished = room_for(frontier.search.tree, training.n_outputs)
        self._stoppable = Stoppable(most_steps(frontier))
        self._wave = Wave(
            (crew,), (finished,), seed, learning_rate, np.zeros(2, np.int64), np.ones(1)
        )

    def boost(self, round_number: int) -> list[FittedTree]:
        wave = self._wave
        wave.position[0], wave.gradient_unit[0] = round_number, self._training.gradient_unit
        self._stoppable.run(_boost_vector, wave, self._sketch)
        return [wave.finished[0].take(0)]

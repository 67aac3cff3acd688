"""One round of boosting: a tree for each output, added to every row's raw prediction."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Codes
from hornbeam.core.interrupts import Stoppable
from hornbeam.core.model import FittedTree
from hornbeam.core.random import RESOLUTION, Purpose, counting_from, derive
from hornbeam.core.tree import Tree
from hornbeam.jit import Array, Float64s, Int64s, Struct, Task, call, kernel
from hornbeam.jit.team import ALONE, Team, run_tasks
from hornbeam.learners.objectives.leaf_rows import Grown, Leaves, list_leaves, new_leaves
from hornbeam.learners.objectives.line_search import restore_monotony, take_values
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.histogram.finish import Finished, finish, room_for
from hornbeam.trees.histogram.grower import Frontier, grow, leaf_value
from hornbeam.trees.histogram.layout import Layout
from hornbeam.trees.histogram.leaves import Recipients, add_leaves
from hornbeam.trees.histogram.level_scan import Level, new_level
from hornbeam.trees.histogram.partition import new_row_set
from hornbeam.trees.histogram.quantize import quantize
from hornbeam.trees.histogram.search import is_stopped
from hornbeam.trees.histogram.symmetric import grow_symmetric
from hornbeam.trees.histogram.workspace import TreeRules, most_steps, new_frontier

_TREES_A_THREAD = 16
_ALONE_BELOW_BYTES = 2**24
"""Threads grow a tree each, rather than one together, if the codes they all read stay in cache."""


class Crew(Struct):
    """A frontier, and the rows that its trees are added to. The first are those it grows on."""

    frontier: Frontier
    level: Level
    grow_symmetric: Task
    recipients: tuple[Recipients, ...]


class Wave(Struct):
    """The trees that are grown in one call."""

    crews: tuple[Crew, ...]
    finished: tuple[Finished, ...]
    seed: int
    learning_rate: float
    position: Int64s
    """The round and the first output."""
    gradient_unit: Float64s


@kernel
def start_output(tree: Tree, seed: int, round_number: int, output: int, first_row: int) -> int:
    """Return the key of the root."""
    key = derive(derive(seed, Purpose.TREE), round_number)
    tree.state.output, tree.state.row_key = output, counting_from(derive(key, 0), first_row)
    return derive(key, output + 1)


@kernel
def set_newton_values(tree: Tree, gradient_unit: float, learning_rate: float) -> None:
    factor = tree.scale.hessian / tree.scale.gradient * gradient_unit * learning_rate
    for node in range(tree.state.n_nodes):
        tree.values[node] = leaf_value(tree.scale, tree.nodes[node]) * factor


@kernel
def grow_output(wave: Wave, crew: Crew, output: int) -> None:
    frontier, tree = crew.frontier, crew.frontier.search.tree
    first_row = frontier.search.planes.rows.first_row
    key = start_output(tree, wave.seed, wave.position[0], output, first_row)
    quantize(frontier.team, frontier.search.planes, wave.gradient_unit[0])
    if frontier.search.is_symmetric:
        call(crew.grow_symmetric, (frontier, crew.level, key))
    else:
        grow(frontier, key)


@kernel
def _apply(wave: Wave, crew: Crew, finished: Finished) -> None:
    team, search = crew.frontier.team, crew.frontier.search
    for number in range(len(crew.recipients)):
        run_tasks(team, add_leaves, crew.recipients[number], team.size)
    finish(search.tree, search.tree.values, search.layout.bins, wave.gradient_unit[0], finished)


@kernel
def _boost_output(wave: Wave, number: int, member: int) -> None:
    crew = wave.crews[member]
    if is_stopped(crew.frontier.search):
        return
    grow_output(wave, crew, wave.position[1] + number)
    set_newton_values(crew.frontier.search.tree, wave.gradient_unit[0], wave.learning_rate)
    _apply(wave, crew, wave.finished[number])


@kernel
def _apply_searched(wave: Wave, leaves: Leaves) -> None:
    frontier = wave.crews[0].frontier
    take_values(frontier.search.tree, leaves.values, wave.learning_rate)
    restore_monotony(frontier.search.tree, frontier.signs)
    _apply(wave, wave.crews[0], wave.finished[0])


class Rounds:
    def __init__(
        self,
        layout: Layout,
        training: Objective,
        validation: tuple[Codes, Objective] | None,
        rules: TreeRules,
        learning_rate: float,
        seed: int,
        searches: bool,
    ) -> None:
        self._training, self._rules, self._searches = training, rules, searches
        team, n_outputs = training.team, training.n_outputs
        is_small = layout.codes.n_rows * layout.adds_per_row < _ALONE_BELOW_BYTES
        evenly = n_outputs >= 0.8 * team.size * -(-n_outputs // team.size)
        apart = is_small and evenly and not searches and training.rows.workers.size == 1
        self._team = team if apart else ALONE
        teams = [ALONE] * team.size if apart else [team]
        crews = tuple(_new_crew(own, layout, training, validation, rules) for own in teams)
        n_trees = 1 if searches else min(n_outputs, _TREES_A_THREAD * len(crews))
        finished = tuple(room_for(crews[0].frontier.search.tree, 1) for _ in range(n_trees))
        self._wave = Wave(crews, finished, seed, learning_rate, np.zeros(2, np.int64), np.ones(1))
        self._stoppable = Stoppable(n_trees * most_steps(crews[0].frontier))
        if searches:
            search, penalties = crews[0].frontier.search, rules.penalties
            leaves = new_leaves(search.row_set.rows, team.size, crews[0].frontier.max_leaves)
            self._grown = Grown(search.row_set, search.tree, leaves)
            self._search = training.searcher(leaves, penalties.l1, penalties.l2)

    def boost(self, round_number: int) -> list[FittedTree]:
        """The objective's derivatives must be those of its present raw predictions."""
        wave, n_outputs = self._wave, self._training.n_outputs
        wave.position[0], wave.gradient_unit[0] = round_number, self._training.gradient_unit
        if self._searches:
            return [self._boost_with_search(output) for output in range(n_outputs)]
        trees = []
        for first in range(0, n_outputs, len(wave.finished)):
            wave.position[1], count = first, min(len(wave.finished), n_outputs - first)
            self._stoppable.run(run_tasks, self._team, _boost_output, wave, count)
            trees += [wave.finished[number].take(first + number) for number in range(count)]
        return trees

    def _boost_with_search(self, output: int) -> FittedTree:
        (crew,), (finished,) = self._wave.crews, self._wave.finished
        self._stoppable.run(grow_output, self._wave, crew, output)
        list_leaves(self._training.team, self._grown)
        self._search(output)
        _apply_searched(self._wave, self._grown.leaves)
        return finished.take(output)


def _new_crew(
    team: Team,
    layout: Layout,
    training: Objective,
    validation: tuple[Codes, Objective] | None,
    rules: TreeRules,
) -> Crew:
    frontier = new_frontier(team, layout, training.rows, rules, training.may_lose_rows)
    watched = validation and (validation[0], validation[1].rows.raw)
    return crew_of(frontier, training.rows.raw, watched, training.n_outputs)


def crew_of(
    frontier: Frontier, raw: Array, validation: tuple[Codes, Array] | None, n_outputs: int
) -> Crew:
    tree, sampled = frontier.search.tree, frontier.search.row_set
    recipients = [Recipients(sampled, tree, True, raw, len(raw) // n_outputs)]
    others = [(sampled.codes, raw, sampled.high)] if sampled.high < RESOLUTION else []
    for codes, own, low in others + ([(*validation, 0)] if validation else []):
        row_set = new_row_set(codes, low, RESOLUTION, frontier.team.size, len(tree.nodes))
        recipients.append(Recipients(row_set, tree, False, own, len(own) // n_outputs))
    search = frontier.search
    grower = grow_symmetric if search.is_symmetric else None
    return Crew(frontier, new_level(search, frontier.team.size), grower, tuple(recipients))

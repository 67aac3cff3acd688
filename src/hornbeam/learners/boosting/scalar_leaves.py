"""The CPU's growers of one tree for each output, with leaves from Newton steps or a line search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hornbeam.core.dataset import Codes
from hornbeam.core.interrupts import Stoppable
from hornbeam.core.random import RESOLUTION
from hornbeam.jit import Array, Struct, Task, call, kernel
from hornbeam.jit.team import ALONE, Team, run_tasks
from hornbeam.learners.objectives.leaf_rows import Grown, Leaves, list_leaves, new_leaves
from hornbeam.learners.objectives.line_search import restore_monotonicity, take_values
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.grower import (
    BoostingStep,
    GrowerSettings,
    new_step,
    set_newton_values,
    start_output,
)
from hornbeam.trees.histogram.gradients import Derivatives
from hornbeam.trees.histogram.grower import HistogramGrower, grow
from hornbeam.trees.histogram.layout import HistogramLayout
from hornbeam.trees.histogram.leaves import ScoredRows, add_leaves
from hornbeam.trees.histogram.level_scan import LevelScan, new_level_scan
from hornbeam.trees.histogram.model_nodes import FinishedTree, finish
from hornbeam.trees.histogram.partition import new_row_set
from hornbeam.trees.histogram.quantize import quantize
from hornbeam.trees.histogram.search import is_stopped
from hornbeam.trees.histogram.symmetric import grow_symmetric
from hornbeam.trees.histogram.workspace import new_histogram_grower, tree_work

_TREES_PER_THREAD = 16
_ALONE_BELOW_BYTES = 2**24
"""Threads grow a tree each, rather than one together, if the codes they all read stay in cache."""


class TreeWorkspace(Struct):
    """All that is needed to grow one tree at a time and add it to the rows."""

    grower: HistogramGrower
    level: LevelScan
    grow_symmetric: Task
    scored: tuple[ScoredRows, ...]
    """The sampled training rows, then any that are not sampled, then any validation rows."""


@kernel
def grow_output(step: BoostingStep, workspace: TreeWorkspace, output: int) -> None:
    grower, search = workspace.grower, workspace.grower.search
    key = start_output(step, search.tree, output, search.channels.rows.first_row)
    quantize(grower.team, search.channels, step.state.gradient_unit)
    if search.is_symmetric:
        call(workspace.grow_symmetric, (grower, workspace.level, key))
    else:
        grow(grower, key)


@kernel
def _apply(step: BoostingStep, workspace: TreeWorkspace, finished: FinishedTree) -> None:
    team, search = workspace.grower.team, workspace.grower.search
    for number in range(len(workspace.scored)):
        run_tasks(team, add_leaves, workspace.scored[number], team.size)
    finish(search.tree, search.tree.values, search.layout.bins, step.state.gradient_unit, finished)


class _NewtonRound(Struct):
    step: BoostingStep
    workspaces: tuple[TreeWorkspace, ...]


@kernel
def _boost_output(job: _NewtonRound, number: int, thread: int) -> None:
    step, workspace = job.step, job.workspaces[thread]
    if is_stopped(workspace.grower.search):
        return
    grow_output(step, workspace, step.state.first_output + number)
    set_newton_values(step, workspace.grower.search.tree)
    _apply(step, workspace, step.finished[number])


@kernel
def _apply_searched(step: BoostingStep, workspace: TreeWorkspace, leaves: Leaves) -> None:
    grower = workspace.grower
    take_values(grower.search.tree, leaves.values, step.learning_rate)
    restore_monotonicity(grower.search.tree, grower.signs)
    _apply(step, workspace, step.finished[0])


@dataclass
class CpuGrower:
    """What the CPU's growers have in common. A subclass supplies `grow`."""

    settings: GrowerSettings
    layout: HistogramLayout
    codes: list[Codes]
    objectives: list[Objective]
    """Both lists have the training rows, and then any validation rows."""

    def __post_init__(self) -> None:
        """A subclass allocates its buffers here, and sets `step`."""

    def derive(self, row_set: int) -> float:
        return self.objectives[row_set].derive()

    def read_raw(self, row_set: int) -> Array:
        return self.objectives[row_set].raw

    def _new_workspace(
        self, team: Team, rows: Derivatives, raws: Sequence[Array] = ()
    ) -> TreeWorkspace:
        """Trees are grown on `rows`, and added to `raws` or else to the objectives' predictions."""
        may_lose_rows = self.objectives[0].may_lose_rows
        grower = new_histogram_grower(team, self.layout, rows, self.settings.rules, may_lose_rows)
        search, sampled, scored = grower.search, grower.search.row_set, []
        for number, raw in enumerate(raws or [each.rows.raw for each in self.objectives]):
            low, stride = sampled.high if number == 0 else 0, len(raw) // rows.n_outputs
            if number == 0:
                scored.append(ScoredRows(sampled, search.tree, True, raw, stride))
            if low < RESOLUTION:
                codes = self.codes[number]
                rest = new_row_set(codes, low, RESOLUTION, team.size, sampled.max_nodes)
                scored.append(ScoredRows(rest, search.tree, False, raw, stride))
        symmetric = grow_symmetric if search.is_symmetric else None
        return TreeWorkspace(grower, new_level_scan(search, team.size), symmetric, tuple(scored))


class NewtonGrower(CpuGrower):
    """Threads grow each tree together or, with many outputs and few rows, a tree each."""

    def __post_init__(self) -> None:
        training = self.objectives[0]
        team, rows, n_outputs = training.team, training.rows, training.n_outputs
        is_small = rows.n_rows * self.layout.adds_per_row < _ALONE_BELOW_BYTES
        divides_evenly = n_outputs >= 0.8 * team.size * -(-n_outputs // team.size)
        tree_each = is_small and divides_evenly and rows.workers.size == 1
        self._team, teams = (team, [ALONE] * team.size) if tree_each else (ALONE, [team])
        workspaces = tuple(self._new_workspace(each, rows) for each in teams)
        grower, n_trees = workspaces[0].grower, min(n_outputs, _TREES_PER_THREAD * len(workspaces))
        self.step = new_step(self.settings, grower.search.tree, n_trees)
        self._job = _NewtonRound(self.step, workspaces)
        self._stoppable = Stoppable(n_trees * tree_work(grower))

    def grow(self, n_trees: int) -> None:
        self._stoppable.run(run_tasks, self._team, _boost_output, self._job, n_trees)


class LineSearchGrower(CpuGrower):
    """Grows one tree a call, because the objective searches for the leaf values from Python."""

    def __post_init__(self) -> None:
        training, penalties = self.objectives[0], self.settings.rules.penalties
        self._workspace = self._new_workspace(training.team, training.rows)
        grower, search = self._workspace.grower, self._workspace.grower.search
        self.step = new_step(self.settings, search.tree)
        self._stoppable = Stoppable(tree_work(grower))
        leaves = new_leaves(search.row_set.rows, training.team.size, grower.max_leaves)
        self._grown = Grown(search.row_set, search.tree, leaves)
        self._search = training.searcher(leaves, penalties.l1, penalties.l2)

    def grow(self, n_trees: int) -> None:
        output = int(self.step.state["first_output"][0])
        self._stoppable.run(grow_output, self.step, self._workspace, output)
        list_leaves(self.objectives[0].team, self._grown)
        self._search(output)
        _apply_searched(self.step, self._workspace, self._grown.leaves)

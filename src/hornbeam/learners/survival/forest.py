"""A random survival forest: trees split by the log-rank test, and leaves keep their rows' steps.

A leaf's risk is the logarithm of its observed over its expected events. A row's curve is the
Kaplan-Meier curve of the rows in its leaves together, as in grf. So the model grows with the rows,
and not with the rows times the distinct times.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import numpy as np

from hornbeam.core import portable
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.core.model import LEAF, MODEL_NODE, SAMPLE, FittedTree, Model, ModelNodes
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import thread_count
from hornbeam.jit import Array, Float64s, Int32s, Int64s, Struct, clear, kernel, stack
from hornbeam.jit.team import team_of
from hornbeam.learners.cart import (
    CartConfig,
    CartExamples,
    outline_of,
    training_table,
    with_all_rows,
)
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.draws import row_bags
from hornbeam.learners.forest.members import grow_members
from hornbeam.learners.forest.train import BagConfig, plan_draws
from hornbeam.learners.survival.kaplan_meier import (
    MOST_TIMES,
    events_and_at_risk,
    is_grid,
    multiply_out,
    place_on_grid,
)
from hornbeam.trees.cart.builder import Cart
from hornbeam.trees.cart.leaf_samples import sample_leaves

_PRIOR_EVENTS = 0.5
"""Added to a leaf's observed and expected events, so that a leaf with none has a finite risk."""
_MOST_STEPS, _ROWS_PER_TASK = 2 * MOST_TIMES + 1, 16
_CURVES_AT_ONCE = 2048


def train_survival_forest(
    config: BagConfig, tree: CartConfig, train: Dataset
) -> tuple[Model, Array]:
    """The model, and the grid that its leaves' samples are steps of."""
    outcomes = train.outcomes.take(train.used)
    assert outcomes.events is not None
    grid, steps = place_on_grid(outcomes.y, outcomes.events, outcomes.weights, MOST_TIMES)
    y = np.array([steps, outcomes.events], np.float64)
    examples = CartExamples(train.table, train.used, outcomes.weights, y, None)
    found = training_table(tree, examples, None, True)
    copies = found.distinct if found.distinct and found.distinct.has_copies else None
    bags = row_bags(plan_draws(config, examples, copies, found.schema.n_columns))
    outline = outline_of(tree, examples, found, config.n_jobs, None, is_bagged=True)
    settings = replace(outline.settings, relabelling="survival", is_bootstrapped=config.bootstrap)
    prepared = with_all_rows(replace(outline, settings=settings), examples, config.n_jobs)
    weights, ordered_steps = examples.weights_or_ones, prepared.problem.targets[0]
    prior, weights = _PRIOR_EVENTS * float(np.median(weights)), weights[prepared.order]
    observed, expected = _observed_and_expected(steps[prepared.order], weights, len(grid))

    def grow(cart: Cart, member: int) -> FittedTree:
        key = member_key(config.seed, Purpose.TREE, member)
        grown, leaves = cart.grow(weights, key, bags.counts(member)), cart.leaves()
        nodes, drawn = np.frombuffer(grown.nodes, MODEL_NODE).copy(), cart.grower.context.weights
        is_leaf = nodes["feature"] == LEAF
        samples = sample_leaves(
            nodes, is_leaf.astype(np.float64), leaves, ordered_steps, drawn, key
        )
        seen, due = (
            np.bincount(leaves, drawn * counts, len(nodes))[is_leaf] + prior
            for counts in (observed, expected)
        )
        risks = portable.log(seen / due)
        return grown._replace(
            nodes=nodes.tobytes(), values=risks.tobytes(), samples=samples.tobytes()
        )

    return grow_members(prepared, grow, config.members, config.n_jobs, config.verbose), grid


def _observed_and_expected(steps: Array, weights: Array, n_times: int) -> tuple[Array, Array]:
    """Each row's events, and those that an average row would have had in its time.

    An early event counts for more, since it comes before more of the others.
    """
    events, at_risk = events_and_at_risk(steps, weights, n_times)
    worth = np.append(0, 1 - (np.cumsum(events) - events / 2) / events.sum())
    places = (steps + 1) >> 1
    return (steps & 1) * worth[places], np.cumsum(worth * np.append(0, events / at_risk))[places]


class _Pooling(Struct):
    nodes: ModelNodes
    roots: Int64s
    samples: Annotated[Array, SAMPLE]
    first_samples: Int64s
    n_times: int
    leaves: Int32s
    """Rows × trees."""
    places: Int64s
    """For each wanted time, how many of the grid's it has reached."""
    survival: Float64s


@kernel
def _pool_rows(job: _Pooling, task: int, thread: int) -> None:
    by_step = stack(np.float64, _MOST_STEPS)[: 2 * job.n_times + 1]
    curve, n_trees = stack(np.float64, _MOST_STEPS)[: job.n_times + 1], len(job.roots) - 1
    first = task * _ROWS_PER_TASK
    for row in range(first, min(first + _ROWS_PER_TASK, len(job.leaves) // n_trees)):
        clear(by_step)
        for tree in range(n_trees):
            leaf = job.roots[tree] + job.leaves[row * n_trees + tree]
            # Not by the leaf's weight, which would undo weights that go with the outcome.
            samples, per_row = job.samples[job.first_samples[leaf] :], 1 / job.nodes[leaf].n_rows
            for number in range(job.nodes[leaf].n_samples):
                by_step[int(samples[number].value)] += samples[number].weight * per_row
        multiply_out(by_step, curve)
        for column in range(len(job.places)):
            job.survival[row * len(job.places) + column] = curve[job.places[column]]


class ForestCurves:
    def __init__(self, model: Model, grid: Array) -> None:
        sizes, self._model, self._grid = model.nodes["n_samples"], model, grid
        self._first_samples = np.cumsum(sizes, dtype=np.int64) - sizes

    def survival(self, leaves: Array, times: Array, n_jobs: int | None) -> Array:
        """Rows × times, given rows × trees of leaves."""
        model, result = self._model, np.empty((len(leaves), len(times)))
        places, n_tasks = (
            np.searchsorted(self._grid, times, "right"),
            -(-len(leaves) // _ROWS_PER_TASK),
        )
        trees = model.nodes, model.roots, model.samples, self._first_samples
        job = _Pooling(*trees, len(self._grid), leaves, places, result)
        with team_of(thread_count(n_jobs, n_tasks / 2)) as team:
            run_in_chunks(team, _pool_rows, job, n_tasks, _ROWS_PER_TASK * 32 * model.n_trees)
        return result

    def medians(self, leaves: Array, n_jobs: int | None) -> Array:
        starts = range(0, max(len(leaves), 1), _CURVES_AT_ONCE)
        curves = (
            self.survival(leaves[at : at + _CURVES_AT_ONCE], self._grid, n_jobs) for at in starts
        )
        places = np.concatenate([np.count_nonzero(part > 0.5, axis=1) for part in curves])
        return np.asarray(np.append(self._grid, np.inf)[places])


def check_samples(model: Model, grid: Array) -> None:
    """Raise a ValueError if a model from a file could make the kernel write out of bounds."""
    steps, weights = model.samples["value"], model.samples["weight"]
    are_sound = np.all((steps >= 0) & (steps <= 2 * len(grid)) & (weights >= 0))
    are_sound &= np.all(model.nodes["n_rows"] > 0)
    if not (is_grid(grid) and len(grid) <= MOST_TIMES and are_sound):
        raise ValueError("its leaves' times are wrong")

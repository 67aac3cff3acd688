"""The loss's derivatives, to which learned features are fitted."""

from __future__ import annotations

import numpy as np

from hornbeam.core import sums
from hornbeam.data.signal import Signal, make_signal
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.objectives.objective import Objective


def first_signal(job: BoostingJob, team: Team) -> Signal:
    """At the best constant."""
    rows, n_rows = job.training.used, job.training.table.n_rows
    objective = job.objective(team, rows)
    objective.start_from(objective.best_constant())
    return _signal(job, objective, rows, n_rows)


def signal_at(job: BoostingJob, team: Team, rows: Array, raw: Array) -> Signal:
    """Given these rows' raw predictions. It has entries for them alone."""
    objective = job.objective(team, rows)
    objective.raw[:] = raw.T
    return _signal(job, objective, np.arange(len(rows)), len(rows))


def gradients_at(job: BoostingJob, team: Team, rows: Array, raw: Array) -> Array:
    """Rows × outputs, weighted, and in some unit."""
    objective = job.objective(team, rows)
    objective.raw[:] = raw.T
    weights = 1.0 if objective.weights is None else objective.weights
    return np.asarray(_derivatives(job, objective)[1] * np.float64(weights)).T


def _derivatives(job: BoostingJob, objective: Objective) -> Array:
    """The Hessians and the gradients, each as outputs × rows."""
    objective.choose_unit()
    objective.rows.shape["unit_hessians"] = job.config.method == "gradient"
    objective.adapt()
    objective.derive()
    pairs = objective.rows.pairs.view(np.float32).reshape(job.n_outputs, -1, 2)
    return pairs[:, : objective.rows.n_rows].transpose(2, 0, 1)


def _signal(job: BoostingJob, objective: Objective, rows: Array, n_rows: int) -> Signal:
    hessians, gradients = _derivatives(job, objective)
    # Where only some outputs can have features, the commonest classes come first.
    order = np.argsort([-sums.total(output) for output in hessians], kind="stable")
    ordered = [gradients[at] for at in order]
    return make_signal(ordered, hessians[order[0]], objective.weights, rows, n_rows)

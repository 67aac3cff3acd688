"""The arguments of `fit`, read and checked: what every learner trains on."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.data import targets
from hornbeam.data.inference import name_columns
from hornbeam.data.memory import spilled
from hornbeam.data.table import Table, as_table
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks import Task


@dataclass
class Dataset:
    """A table, with an entry for each of its rows in `outcomes`, `groups` and `times`."""

    table: Table
    task: Task
    outcomes: Outcomes
    used: Array
    """The rows that have weight, in ascending order. The others count as deleted."""
    groups: Array | None = None
    times: Array | None = None

    def handed_over(self) -> Dataset:
        """Move the arrays to a new dataset, so that a learner can free them before it ends."""
        taken = copy.copy(self)
        del self.outcomes, self.used
        return taken


def read_dataset(
    task: Task,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
    suffix: str = "",
) -> Dataset:
    """`suffix` ends the names of arguments in errors: it is "_val" for a validation set."""
    table = as_table(X)
    if not suffix:
        name_columns(table)
    elif workers.total(table.n_rows) == 0:
        raise ValueError(f"X{suffix} has no rows.")
    n_rows = table.n_rows
    weights = targets.read_weights(sample_weight, n_rows, f"sample_weight{suffix}")
    task, outcomes = task.read(y, n_rows, weights, groups, suffix)
    if len(outcomes.y) != n_rows:  # In case a task does not check it.
        raise ValueError(f"y{suffix} has {len(outcomes.y):,} rows, but X{suffix} has {n_rows:,}.")
    if offset is not None:
        offset = task.read_offset(offset, n_rows, task.n_boosted_outputs, f"offset{suffix}")
        outcomes = replace(outcomes, offset=offset)
    if outcomes.queries is not None:
        groups = outcomes.queries
    elif groups is not None:
        groups = targets.read_groups(groups, n_rows)
    used = np.arange(n_rows) if outcomes.weights is None else np.flatnonzero(outcomes.weights)
    times = None if time is None else targets.read_times(time, n_rows)
    return Dataset(table, task, outcomes, spilled(used), groups, times)

"""What `device="cuda"` takes and refuses, and its fit: one run of plain trees."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.threads import CELLS_A_THREAD, thread_count
from hornbeam.data.columns import Column, from_array
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.inference.cuda import raw_on_device
from hornbeam.jit import Array
from hornbeam.jit.cuda import borrow, is_on_device, read, require_device
from hornbeam.jit.team import team_of
from hornbeam.learners.boosting import presets
from hornbeam.learners.boosting import train as boosting_fit
from hornbeam.learners.boosting.data import BoostingData, examine
from hornbeam.learners.boosting.device_factory import DeviceSetup, in_pieces
from hornbeam.learners.boosting.device_rounds import runs_on_device
from hornbeam.learners.boosting.job import Job
from hornbeam.learners.boosting.selection import LARGE_TABLE_ROWS, TRIAL_RATE, Advance
from hornbeam.learners.boosting.train import Fitted
from hornbeam.learners.objectives import FOR_CLASSIFICATION, FOR_REGRESSION
from hornbeam.learners.progress import countdown
from hornbeam.learners.validation.holdout import Split
from hornbeam.trees.cuda.encoding import FLOAT_MATRICES, fetch_cells

_CPU_ONLY = "symmetric_trees", "vector_leaves", "category_statistics", "linear_columns"
_SMALL_TABLE_RATE = 0.05


def adopt(X: Any, *others: Any) -> tuple[Any, ...]:
    """A device matrix becomes a table where it lies. Targets and the like come to the host."""
    require_device()
    on_host = (read(borrow(own)) if is_on_device(own) else own for own in others)
    return _table_of(borrow(X)) if is_on_device(X) else X, *on_host


def _table_of(matrix: Any) -> Table:
    if matrix.ndim != 2 or matrix.dtype not in FLOAT_MATRICES:
        raise ValueError(
            "An X on the GPU must be rows × columns of float32 or float64, but this one is "
            f"{matrix.dtype} with shape {tuple(matrix.shape)}."
        )

    def read_column(position: int, subject: str) -> Column:
        cells = fetch_cells(matrix, np.arange(len(matrix)), np.array([position]))
        return from_array(cells[:, 0], subject)

    return Table(matrix.shape[0], matrix.shape[1], None, read_column, matrix)


def raw_of(model: Model, table: Table, offset: Array | None) -> Array:
    if model.schema.kinds or model.schema.learned:
        raise ValueError(
            "This model reads categories, dates or learned features, which an array on the GPU "
            "cannot give it. Pass X in host memory."
        )
    return raw_on_device(model, table.matrix, match_columns(table, model.schema), offset)


def _refuse_the_rest(job: Job) -> None:
    settings, loss, earlier = job.settings, job.settings.loss, job.earlier
    is_borrowed = any(
        is_on_device(own.table.matrix) for own in (job.training, job.validation) if own
    )
    kind = {**FOR_REGRESSION, **FOR_CLASSIFICATION}.get(loss) if isinstance(loss, str) else None
    refusals = {
        "ranking": job.training.outcomes.queries is not None,
        "a checkpoint": job.journal is not None,
        "a function as loss": callable(loss),
        f"loss={loss!r}": kind is None or not runs_on_device(kind),
        f"method='gradient' with loss={loss!r}": settings.method == "gradient"
        and not (kind and kind.has_unit_hessians),
        "splitter='random'": settings.splitter == "random",
        **{f"{name}=True": getattr(settings, name) for name in _CPU_ONLY},
        "a warm start from vector leaves": earlier is not None and earlier.width > 1,
        "a warm start with X on the GPU": is_borrowed and earlier is not None,
        "categories or dates with X on the GPU": is_borrowed and job.schema().kinds,
    }
    for name, applies in refusals.items():
        if applies:
            raise ValueError(f"device='cuda' does not support {name}. Change that, or the device.")


def _plain(job: Job) -> Job:
    """With what only the CPU does turned off, where the user left it open."""
    settings = copy.copy(job.settings)
    vars(settings).update(dict.fromkeys(_CPU_ONLY, False), splitter="best")
    return replace(job, settings=settings)


def _examine(job: Job) -> BoostingData:
    """A device matrix is read a piece at a time, and only as far as is needed."""
    table = job.training.table
    job.training.table = in_pieces(table) if is_on_device(table.matrix) else table
    data, job.training.table = examine(job), table
    return data


def _plan_run(setup: DeviceSetup, splits: list[Split], advance: Advance) -> boosting_fit.Run:
    job = setup.job
    if not job.is_auto:
        return boosting_fit.textbook_run(setup, splits)
    if not splits:
        return boosting_fit.auto_run(setup, splits, advance)
    is_large = len(job.training.used) >= LARGE_TABLE_ROWS
    style = setup.allowed(presets.FOR_A_LARGE_TABLE if is_large else [presets.PLAIN])[0]
    rate = job.learning_rate or (TRIAL_RATE if is_large else _SMALL_TABLE_RATE)
    return boosting_fit.validated_run(setup, style, rate, splits[0])


def fit_on_device(job: Job) -> Fitted:
    _refuse_the_rest(job)
    job = _plain(job)
    data, settings = _examine(job), job.settings
    splits = boosting_fit.choose_splits(job, data)
    worth = len(job.training.used) * data.schema.n_features / CELLS_A_THREAD
    with countdown(settings.verbose, "rounds") as advance:
        with team_of(thread_count(settings.n_jobs, worth)) as team:
            setup = DeviceSetup(job, data, team)
            run = _plan_run(setup, splits, advance)
            setup.release()
        return boosting_fit.carry_out(run, job, advance)

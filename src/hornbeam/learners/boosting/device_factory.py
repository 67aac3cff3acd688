"""Make a booster whose rows are on a GPU. Bins are chosen on the host, as they are for the CPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.features import dense_features
from hornbeam.core.random import Purpose, draws
from hornbeam.core.schema import Schema
from hornbeam.data.edges import learn_bins
from hornbeam.data.encoding import encode
from hornbeam.data.matching import match_columns
from hornbeam.data.pieces import table_in_pieces
from hornbeam.data.table import Table, as_table
from hornbeam.data.training_table import every_feature
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners.boosting.data import BoostingData, examine
from hornbeam.learners.boosting.factory import NO_ROWS, BoosterFactory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.objectives.custom import Custom
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.validation.holdout import RowRelations, Split
from hornbeam.trees.cuda.encoding import FLOAT_MATRICES, DeviceCodes, fetch_cells
from hornbeam.trees.cuda.grower import DeviceGrower
from hornbeam.trees.cuda.rows import DeviceRows
from hornbeam.trees.grower import Grower, GrowerSettings

SAMPLE_ROWS = 2**17
_CPU_ONLY = (
    "symmetric_trees",
    "vector_leaves",
    "category_statistics",
    "linear_columns",
    "generated_columns",
)
_CELLS_PER_FETCH = 2**25


class DeviceBoosterFactory(BoosterFactory):
    """Makes one booster of plain trees, with no trials and no learned features."""

    runs_trials = False

    @staticmethod
    def examine(job: BoostingJob) -> BoostingData:
        """Also turn off what only the CPU does, where the user left it open."""
        _refuse_unsupported(job)
        job.config = replace(job.config, splitter="best", **dict.fromkeys(_CPU_ONLY, False))  # type: ignore[arg-type]
        table = job.training.table  # A device matrix is read in pieces, and only as far as needed.
        job.training.table = _in_pieces(table) if is_on_device(table.matrix) else table
        data, job.training.table = examine(job), table
        return data

    def __post_init__(self) -> None:
        job, data = self.job, self.data
        if is_on_device(job.training.table.matrix):  # The host chooses bins from a sample.
            self.job = replace(job, training=(sample := _sample_of(job.training)))
            features = every_feature(sample.table, data.schema)
            self.data = replace(data, features=features, relations=RowRelations(sample.used))
        super().__post_init__()
        on_host, self.job, self.data = self.job.training.used, job, data
        # The host's bookkeeping needs the codes of only one row.
        fold = self.preprocessor.fold(on_host[:1], NO_ROWS, job.config.seed)
        if len(on_host) < len(job.training.used):
            bins = self._with_rare_values(fold.bins)
            codes = encode(self.team, fold.features, bins, on_host[:1])
            fold = replace(fold, bins=bins, codes=[codes])
        self._one_row = fold

    def _with_rare_values(self, bins: Bins) -> Bins:
        """A column that looks few-valued in the sample is read in full."""
        rows, max_bins = self.job.training, self.job.max_bins
        weights = None if rows.outcomes.weights is None else rows.outcomes.weights[rows.used]
        few, n_rows = np.flatnonzero(bins.features["n_values"] <= max_bins), len(rows.used)
        size = max(_CELLS_PER_FETCH // n_rows, 1)
        for start in range(0, len(few), size):
            part = few[start : start + size]
            cells = fetch_cells(rows.table.matrix, rows.used, part)
            features, schema = dense_features(n_rows, list(cells.T), False), Schema(len(part))
            every_row = np.arange(n_rows)
            more = learn_bins(features, schema, every_row, weights, max_bins, self.team.size)
            more.features["first_edge"] += len(bins.edges)
            bins.features[part] = more.features
            bins = Bins(bins.features, np.append(bins.edges, more.edges))
        return bins

    def release(self) -> None:
        super().release()
        del self._one_row

    def fold(self, split: Split, seed: int) -> Fold:
        fold, dataset, given = self._one_row, self.job.training, self.job.validation
        training, validation = split if given is None else (split[0], given.used)
        row_sets = (dataset, training), (given or dataset, validation)
        codes = [_encode(source, rows, fold) for source, rows in row_sets if len(rows)]
        return replace(
            fold, features=self.data.features, training=training, validation=validation, codes=codes
        )

    def _grower(self, settings: GrowerSettings, codes: Any, objectives: list[Objective]) -> Grower:
        pairs = zip(codes, objectives, strict=True)
        rows = [DeviceRows(part, loss.rows, loss.rule, loss.mean_loss) for part, loss in pairs]
        return DeviceGrower(settings, self._one_row.codes[0], rows, objectives[0].may_lose_rows)


def _refuse_unsupported(job: BoostingJob) -> None:
    config, earlier, objective = job.config, job.earlier, job.config.loss.objective
    datasets = filter(None, (job.training, job.validation))
    is_borrowed = any(is_on_device(dataset.table.matrix) for dataset in datasets)
    # The device takes Newton steps on a loss that stays the same from round to round.
    is_fixed = not objective.always_searches and objective.adapt is Objective.adapt
    refusals = {
        "ranking": job.training.outcomes.queries is not None,
        "a checkpoint": job.checkpoint is not None,
        "a function as loss": objective is Custom,
        f"loss={objective.name!r}": not is_fixed,
        f"method='gradient' with loss={objective.name!r}": config.method == "gradient"
        and not objective.has_unit_hessians,
        "text_features": config.columns.free_text,
        "splitter='random'": config.splitter == "random",
        **{f"{name}=True": getattr(config, name) for name in _CPU_ONLY},
        "a warm start from vector leaves": earlier is not None and earlier.width > 1,
        "a warm start with X on the GPU": is_borrowed and earlier is not None,
        "categories or dates with X on the GPU": is_borrowed and job.schema().kinds,
    }
    for name, applies in refusals.items():
        if applies:
            raise ValueError(f"device='cuda' does not support {name}. Change that, or the device.")


def _in_pieces(table: Table) -> Table:
    """A device matrix as a table that the host can read."""
    columns, step = np.arange(table.n_columns), max(_CELLS_PER_FETCH // table.n_columns, 1)

    def read(wanted: Sequence[int]) -> Iterator[Table]:
        for start in range(0, table.n_rows, step):
            rows = np.arange(start, min(start + step, table.n_rows))
            yield as_table(fetch_cells(table.matrix, rows, columns))

    return table_in_pieces(table.n_rows, table.n_columns, None, read, range(table.n_columns))


def _sample_of(rows: Dataset) -> Dataset:
    """Enough rows of a device matrix to choose bins from, on the host."""
    used = rows.used
    if len(used) > SAMPLE_ROWS:
        order = np.argpartition(draws(0, Purpose.EDGES, used), SAMPLE_ROWS)
        used = np.sort(used[order[:SAMPLE_ROWS]])
    cells = fetch_cells(rows.table.matrix, used, np.arange(rows.table.n_columns))
    return Dataset(as_table(cells), rows.task, rows.outcomes.take(used), np.arange(len(used)))


def _encode(rows: Dataset, used: Array, fold: Fold) -> DeviceCodes:
    table, schema, codes = rows.table, fold.schema, DeviceCodes(fold.bins, used)
    positions = match_columns(table, schema)
    is_matrix = table.matrix is not None and not table.is_sparse and not schema.kinds
    if is_matrix and table.matrix.dtype in FLOAT_MATRICES:
        codes.fill_from_matrix(table.matrix, positions)
    else:
        codes.fill_from_features(every_feature(table, schema))
    return codes

"""A model's answers for a file's rows, as columns to write."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.cli import options
from hornbeam.cli.roles import values_of
from hornbeam.core.cores import limited_to, thread_limit
from hornbeam.data import subset
from hornbeam.data.columns import Column, Labels, Numbers, as_labels, category_text, take_rows
from hornbeam.data.files.ahead import prefetch
from hornbeam.data.files.folders import list_files
from hornbeam.data.files.reading import Batch, read_batches
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.files.writing import Columns, write_table
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.explain.shap import Explanation
from hornbeam.jit import Array

MOST_VALUES = 2**22
"""That are worked out at once."""
_WALKS_ALONE = 2**20
"""Fewer take less time than importing the library that counts the cores."""


def each_batch(
    estimator: Any, files: Sequence[Path], request: Request, is_explained: bool
) -> Iterator[Batch]:
    model, n_jobs = estimator.model_, estimator.n_jobs
    width = (model.n_outputs + 4) * (model.schema.n_columns if is_explained else 1)
    step = max(MOST_VALUES // width, 1)
    with (
        closing(_batches(files, request.for_model(estimator))) as batches,
        closing(prefetch(batches)) as ahead,
        _progress() as count_rows,
    ):
        for table, kept in ahead if thread_limit() > 1 else batches:
            is_small = table.n_rows * model.n_trees < _WALKS_ALONE and not is_explained
            estimator.n_jobs = 1 if is_small else n_jobs
            for start in range(0, max(table.n_rows, 1), step):
                rows = np.arange(start, min(start + step, table.n_rows))
                if len(rows) == table.n_rows:
                    yield Batch(table, kept)
                else:
                    own = {name: _some(column, rows) for name, column in kept.items()}
                    yield Batch(subset.take_rows(table, rows), own)
                count_rows(len(rows))


@contextmanager
def _progress() -> Iterator[Callable[[int], Any]]:
    if not sys.stderr.isatty():
        yield lambda n_rows: None
        return
    from tqdm import tqdm  # Importing it would slow every start.

    with tqdm(unit=" rows", unit_scale=True, delay=2, leave=False) as bar:
        yield bar.update


def _batches(files: Sequence[Path], request: Request) -> Generator[Batch]:
    if not options.are_several(files):
        yield from read_batches(options.source(files[0]), request)
        return
    for file in list_files(files, request.notify):
        yield from read_batches(file.name, request, file.constants)


def _some(column: Column, rows: Array) -> Column:
    """With no more levels than rows, since each level costs time to spell."""
    return subset.take_rows(subset.table_of([column]), rows).column(0)


def stream(
    estimator: Any,
    files: Sequence[Path],
    request: Request,
    answer: Callable[[Table], Columns],
    output: Path | None,
    is_explained: bool,
) -> None:
    def with_kept(batch: Batch) -> Columns:
        columns = answer(batch.table)
        for name in batch.kept.keys() & columns.keys():
            raise ValueError(f"The result has a column {name!r} of its own, so rename the file's.")
        return batch.kept | columns

    with limited_to(estimator.n_jobs):
        write_table(map(with_kept, each_batch(estimator, files, request, is_explained)), output)


def take_offset(estimator: Any, table: Table, name: str | None) -> tuple[Table, dict[str, Array]]:
    """X, and what the model's methods need beside it."""
    if name is None:
        return table, {}
    with_x = {"offset": values_of(table, name, "--offset")}
    if name in estimator.model_.schema.positions:
        return table, with_x
    return without_columns(table, {find_column(table.names or [], name)}), with_x


def predict_once(
    estimator: Any, table: Table, wants_chances: bool, **with_x: Array
) -> tuple[Columns, Array | None]:
    """The columns of predictions, and for a classifier the position of each row's class."""
    classes = getattr(estimator, "classes_", None)
    if not isinstance(classes, np.ndarray):
        if wants_chances:
            raise ValueError("--probabilities takes a model of one output.")
        predicted = estimator.predict(table, **with_x)
        if predicted.ndim == 1:
            return {"prediction": as_column(predicted)}, None
        names = [f"prediction_{at}" for at in range(predicted.shape[1])]
        if (quantiles := getattr(estimator, "quantiles_", None)) is not None:
            names = [f"quantile_{share}" for share in quantiles.tolist()]
        return dict(zip(names, map(as_column, predicted.T), strict=True)), None
    chances = estimator.predict_proba(table, **with_x)
    chosen = chances.argmax(axis=1)
    columns = {"prediction": take_rows(as_column(classes), chosen)}
    if wants_chances:
        names = [f"probability_{category_text(label)}" for label in classes.tolist()]
        columns |= zip(names, map(Numbers, chances.T), strict=True)
    return columns, chosen


def as_column(values: Any) -> Column:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return Numbers(values)
    return Labels(np.arange(len(values)), list(map(str, values)))


def require_calibration(estimator: Any, coverage: float) -> None:
    if not 0 < coverage < 1:
        raise ValueError(f"--interval is between 0 and 1, such as 0.9, but got {coverage:g}.")
    if not getattr(estimator, "is_calibrated_", False):
        raise ValueError(
            "--interval needs a model that knows its errors on held-out rows. Fit one that is "
            "not a single tree or AdaBoost, without --no-score, or call calibrate in Python."
        )


def _interval(estimator: Any, table: Table, coverage: float, **with_x: Array) -> Columns:
    if not hasattr(estimator, "classes_"):
        low, high = estimator.predict_interval(table, coverage, **with_x).T
        return {"lower": Numbers(low), "upper": Numbers(high)}
    is_in = estimator.predict_set(table, coverage, **with_x)
    packed = np.ascontiguousarray(np.packbits(is_in, axis=1))
    _, firsts, codes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    names = np.array(list(map(category_text, estimator.classes_.tolist())), object)
    return {"plausible": Labels(codes, ["|".join(names[own]) for own in is_in[firsts]])}


def answer_columns(
    estimator: Any,
    table: Table,
    wants_chances: bool,
    coverage: float | None,
    n_reasons: int,
    offset: str | None,
) -> Columns:
    table, with_x = take_offset(estimator, table, offset)
    columns, chosen = predict_once(estimator, table, wants_chances, **with_x)
    if coverage is not None:
        columns |= _interval(estimator, table, coverage, **with_x)
    if n_reasons:
        explanation = estimator.explain(table)
        values, _ = of_prediction(explanation, chosen)
        columns |= _reasons(estimator, table, explanation.feature_names, values, n_reasons)
    return columns


def of_prediction(explanation: Explanation, chosen: Array | None) -> tuple[Array, Array]:
    """The values and bases of each row's predicted class or amount."""
    values, bases = explanation.values, explanation.base_values
    if chosen is None:
        if values.ndim == 3:
            raise ValueError("The model has several outputs. Explain it from Python.")
        return values, bases
    rows = np.arange(len(chosen))
    if values.ndim == 3:
        return values[rows, :, chosen], bases[rows, chosen]
    signs = 2 * chosen - 1  # One score is the second class's, and the first's negated.
    return values * signs[:, None] + 0.0, bases * signs


def _reasons(estimator: Any, table: Table, names: list[str], values: Array, count: int) -> Columns:
    """For each row, the columns that move its prediction most, as "income = 900 (-0.31)"."""
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    sizes = np.take_along_axis(values, order, axis=1)
    positions = match_columns(table, estimator.model_.schema)
    facts = np.empty(order.shape, object)
    for at in np.unique(order).tolist():
        rows, ranks = np.nonzero(order == at)
        codes, levels = as_labels(_some(table.column(positions[at]), rows))
        spelled = [f"{names[at]} = {level}" for level in (*levels, "missing")]
        facts[rows, ranks] = np.array(spelled, object)[codes]
    return {
        f"reason_{rank + 1}": Labels(
            np.where(sizes[:, rank] != 0, np.arange(len(sizes)), -1),
            list(map("{} ({:+.3g})".format, facts[:, rank].tolist(), sizes[:, rank].tolist())),
        )
        for rank in range(order.shape[1])
    }

"""Apply a saved model to table files in batches, and write its results as they come."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from hornbeam.cli import options, summary
from hornbeam.cli.special_columns import offset_column, values_of
from hornbeam.cli.tasks import task_of
from hornbeam.cli.tasks.task import Extras
from hornbeam.core.cores import limited_to, thread_limit
from hornbeam.data import subset
from hornbeam.data.columns import Column, Labels, Numbers, as_labels
from hornbeam.data.files.folders import list_files
from hornbeam.data.files.prefetch import prefetch
from hornbeam.data.files.reading import Batch, read_batches, read_table
from hornbeam.data.files.request import find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.files.writing import Columns, write_table
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.estimators.loading import open_for_prediction
from hornbeam.explain.rules import column_names
from hornbeam.explain.words import MOST_PHRASES
from hornbeam.jit import Array

MOST_VALUES = 2**22
"""How many numbers are computed at once."""
_WORK_FOR_THREADS = 2**20
"""Rows × trees. Less work takes less time than importing the library that counts the cores."""


class FilePredictor:
    def __init__(
        self,
        model: Path,
        inputs: options.Inputs,
        output: Path | None,
        background: Path | None = None,
    ) -> None:
        options.check_table_output(output, model, *inputs.files, background)
        self._path, self._files, self._output = model, inputs.files, output
        self._estimator = estimator = open_for_prediction(model)
        self._task = task_of(estimator)
        self._offset = offset_column(estimator, inputs.offset)
        request = inputs.request.for_model(estimator)
        self._request = replace(request, also=[self._offset] if self._offset else [])
        self._background = background and read_table(background, replace(request, keep=()))

    def set_threshold(self, threshold: float) -> None:
        if note := self._task.set_threshold(self._estimator, threshold):
            summary.tell(note)

    def write_predictions(self, extras: Extras, n_reasons: int) -> None:
        self._task.check_extras(self._estimator, extras)

        def columns_of(X: Table, **offset: Array) -> Columns:
            columns, predicted_class = self._task.predict(self._estimator, X, extras, **offset)
            if n_reasons:
                values = self._task.reason_values(self._shap(X, predicted_class)[0])
                columns |= self._reasons(X, values, n_reasons)
            return columns

        self._write(columns_of, is_explained=n_reasons > 0, n_extras=len(extras.times))

    def write_shap_values(self, n_words: int) -> None:
        if n_words and not self._estimator.model_.schema.text_columns:
            raise ValueError(
                f"{self._path} reads no column as free text, so it has no --words to list. Name "
                "the columns with --free-text when you fit it."
            )
        names = [f"shap_{name}" for name in self._names]

        def columns_of(X: Table, **offset: Array) -> Columns:
            columns, predicted_class = self._task.predict(self._estimator, X, Extras(), **offset)
            values, bases = self._shap(X, predicted_class)
            by_column = zip(names, map(Numbers, values.T), strict=True)
            columns |= {"base": Numbers(bases)} | dict(by_column)
            return columns | self._words(X, predicted_class, n_words) if n_words else columns

        self._write(columns_of, is_explained=True)

    def write_shap_summary(self) -> None:
        totals, n_rows = np.zeros(len(self._names)), 0
        for batch in self._batches(is_explained=True):
            X, offset = self._split_offset(batch.table)
            _, predicted_class = self._task.predict(self._estimator, X, Extras(), **offset)
            totals += np.abs(self._shap(X, predicted_class)[0]).sum(axis=0)
            n_rows += X.n_rows
        order = np.argsort(-totals, kind="stable")
        means = Numbers(totals[order] / max(n_rows, 1))
        write_table([{"column": Labels(order, [*self._names]), "importance": means}], self._output)

    @property
    def _names(self) -> Sequence[str]:
        return column_names(self._estimator.model_.schema)

    def _write(
        self, columns_of: Callable[..., Columns], is_explained: bool, n_extras: int = 0
    ) -> None:
        def with_kept(batch: Batch) -> Columns:
            X, offset = self._split_offset(batch.table)
            columns = columns_of(X, **offset)
            for name in batch.kept.keys() & columns.keys():
                raise ValueError(f"The result already has a column {name!r}, so rename the file's.")
            return batch.kept | columns

        with limited_to(self._estimator.n_jobs):
            write_table(map(with_kept, self._batches(is_explained, n_extras)), self._output)

    def _batches(self, is_explained: bool, n_extras: int = 0) -> Iterator[Batch]:
        """Each is short enough for its results to fit in memory."""
        model, n_jobs, bar = self._estimator.model_, self._estimator.n_jobs, None
        width = (model.n_outputs + 4) * (model.schema.n_columns if is_explained else 1) + n_extras
        step = max(MOST_VALUES // width, 1)
        with closing(self._read()) as batches, ExitStack() as stack:
            ahead = stack.enter_context(closing(prefetch(batches)))
            if sys.stderr.isatty():
                from tqdm import tqdm  # Importing it would slow every start.

                bar = stack.enter_context(tqdm(unit=" rows", unit_scale=True, delay=2, leave=False))
            for table, kept in ahead if thread_limit() > 1 else batches:
                is_small = table.n_rows * model.n_trees < _WORK_FOR_THREADS and not is_explained
                self._estimator.n_jobs = 1 if is_small else n_jobs
                for start in range(0, max(table.n_rows, 1), step):
                    rows = np.arange(start, min(start + step, table.n_rows))
                    if len(rows) == table.n_rows:
                        yield Batch(table, kept)
                    else:
                        kept_rows = {name: _take(column, rows) for name, column in kept.items()}
                        yield Batch(subset.take_rows(table, rows), kept_rows)
                    if bar is not None:
                        bar.update(len(rows))

    def _read(self) -> Generator[Batch]:
        if not options.are_several(self._files):
            yield from read_batches(options.source(self._files[0]), self._request)
            return
        for file in list_files(self._files, self._request.notify):
            yield from read_batches(file.name, self._request, file.constants)

    def _split_offset(self, table: Table) -> tuple[Table, dict[str, Array]]:
        """X, and the keyword argument `offset` if the model takes one."""
        if self._offset is None:
            return table, {}
        offset = {"offset": values_of(table, self._offset, "--offset")}
        if self._offset in self._estimator.model_.schema.positions:
            return table, offset
        return without_columns(table, {find_column(table.names or [], self._offset)}), offset

    def _shap(self, X: Table, predicted_class: Array | None) -> tuple[Array, Array]:
        """The SHAP values and base values, which for a classifier are the predicted class's."""
        explanation = self._estimator.explain(X, self._background)
        values, bases = explanation.values, explanation.base_values
        if predicted_class is None:
            if values.ndim == 3:
                raise ValueError("The model has several outputs. Explain it from Python.")
            return values, bases
        rows = np.arange(len(values))
        if values.ndim == 3:
            return values[rows, :, predicted_class], bases[rows, predicted_class]
        signs = 2 * predicted_class - 1  # The first class's score is minus the second's.
        return values * signs[:, None] + 0.0, bases * signs

    def _words(self, X: Table, predicted_class: Array | None, count: int) -> Columns:
        """For each row, the words that move its prediction most, as "review: too small (-0.31)"."""
        effects = self._estimator.explain_words(X, MOST_PHRASES)
        rows, values = effects.row, effects.value
        if predicted_class is not None and values.ndim == 2:
            values = values[np.arange(len(rows)), predicted_class[rows]]
        elif predicted_class is not None:
            values = values * (2 * predicted_class[rows] - 1)
        ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
        kept = np.lexsort((-np.abs(values), rows))[ranks < count]
        shown = effects.column[kept], effects.words[kept], values[kept].tolist()
        texts, codes = list(map("{}: {} ({:+.3g})".format, *shown)), np.full((count, X.n_rows), -1)
        codes[ranks[ranks < count], rows[kept]] = np.arange(len(kept))
        return {f"words_{rank}": Labels(some, texts) for rank, some in enumerate(codes, 1)}

    def _reasons(self, X: Table, values: Array, count: int) -> Columns:
        """For each row, the columns that move its prediction most, as "income = 900 (-0.31)"."""
        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        effects = np.take_along_axis(values, order, axis=1)
        positions, names = match_columns(X, self._estimator.model_.schema), self._names
        facts = np.empty(order.shape, object)
        for at in np.unique(order).tolist():
            rows, ranks = np.nonzero(order == at)
            codes, texts = as_labels(_take(X.column(positions[at]), rows))
            spelled = [f"{names[at]} = {text}" for text in (*texts, "missing")]
            facts[rows, ranks] = np.array(spelled, object)[codes]
        return {
            f"reason_{rank}": Labels(
                np.where(effect != 0, np.arange(len(effect)), -1),
                list(map("{} ({:+.3g})".format, fact.tolist(), effect.tolist())),
            )
            for rank, (fact, effect) in enumerate(zip(facts.T, effects.T, strict=True), 1)
        }


def _take(column: Column, rows: Array) -> Column:
    """Unlike `take_rows`, it drops unused categories, each of which takes time to format."""
    return subset.take_rows(subset.table_of([column]), rows).column(0)

"""Read a command's table as X, y, and what else goes with its rows, such as their weights."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.cli import options
from hornbeam.cli.profiles import likely_markers
from hornbeam.cli.special_columns import values_of
from hornbeam.data.columns import Times
from hornbeam.data.files.reading import read_table
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.files.scans import scan
from hornbeam.data.files.target import (
    has_value,
    looks_like_classes,
    take_target,
    with_target,
    without_columns,
)
from hornbeam.data.memory import fits_in_memory
from hornbeam.data.subset import only_rows, take_rows
from hornbeam.data.table import Table, as_table
from hornbeam.data.targets import read_groups, read_labels, read_times, read_weights
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.leaks import Finding, likely_ids
from hornbeam.diagnostics.scores import Scores, score_predictions
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.estimators.base import offset_if_given
from hornbeam.jit import Array
from hornbeam.learners.validation.holdout import RowRelations

STREAMED_BYTES, _MOST_GROWTH = 2**27, 16
"""A file of this size is streamed, unless memory can hold so many times its size."""
_BY_ROW = ("y", "weights", "groups", "times", "row_numbers", "offsets", "events", "treatments")


@dataclass(frozen=True)
class LabelledRows:
    X: Table
    y: Array
    task: str
    """As --task spells it."""
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    row_numbers: Array | None = None
    """From 1, among all the rows of the file."""
    offsets: Array | None = None
    events: Array | None = None
    treatments: Array | None = None
    fit_options: dict[str, Any] = field(default_factory=dict)
    """The `checkpoint` and the Dask `client` for every fit to these rows, or to some of them."""

    @property
    def is_classes(self) -> bool:
        return self.task == "classification"

    @property
    def is_ranking(self) -> bool:
        return self.task == "ranking"

    @property
    def queries(self) -> Array | None:
        return self.groups if self.is_ranking else None

    @property
    def offset_kwargs(self) -> dict[str, Array]:
        return offset_if_given(self.offsets)

    def judged(self, estimator: Any) -> Judged:
        return judge(
            estimator, self.X, self.y, self.weights, groups=self.queries, **self.offset_kwargs
        )

    def score(self, rows: Array, predicted: Array) -> Scores:
        weights = None if self.weights is None else self.weights[rows]
        classes = self.classes if self.is_classes else None
        return score_predictions(self.y[rows], predicted, weights, classes=classes)

    @cached_property
    def _labels(self) -> tuple[Array, Array]:
        return read_labels(self.y, len(self.y), "The target")

    @property
    def classes(self) -> Array:
        return self._labels[0]

    @property
    def class_codes(self) -> Array:
        return self._labels[1]

    @cached_property
    def relations(self) -> RowRelations:
        """Which rows are held out together, and which later. Rows of weight 0 are left out."""
        classes = self.class_codes if self.is_classes else None
        rows = np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)
        y = self.y[rows].astype(np.float64) if classes is None else classes[rows]
        distinct = distinct_rows_of(self.X, rows, y[None], self.weights is not None)
        strata = self.events if classes is None else classes
        return RowRelations.of(rows, strata, self.groups, self.times, distinct)

    def subset(self, rows: Array) -> LabelledRows:
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        parts = {name: values[rows] for name, values in by_row.items() if values is not None}
        return replace(self, X=only_rows(self.X, rows), **parts)

    def in_memory(self, most_cells: int) -> LabelledRows:
        """These rows or, if they have more than `most_cells`, a sample of them."""
        if self.X.read_pieces is None and len(self.y) * self.X.n_columns <= most_cells:
            return self
        most = max(most_cells // self.X.n_columns, 1)
        if self.is_ranking and self.groups is not None:
            n_groups = self.groups.max() + 1
            chosen = sample_rows(n_groups, max(n_groups * most // len(self.y), 1))
            part = self.subset(np.flatnonzero(np.isin(self.groups, chosen)))
        else:
            part = self.subset(sample_rows(len(self.y), most))
        return replace(part, X=take_rows(part.X, np.arange(len(part.y))))

    def fit(self, estimator: Any) -> Any:
        """Each estimator gets those of the arguments that its `fit` takes."""
        takes = inspect.signature(estimator.fit).parameters
        offered = {"groups": self.groups, "time": self.times, **self.fit_options}
        offered |= {"event": self.events, "treatment": self.treatments}
        given = {name: value for name, value in offered.items() if name in takes}
        return estimator.fit(self.X, self.y, self.weights, **given, **self.offset_kwargs)


def _read(files: Sequence[Path], request: Request) -> Table:
    first = files[0]
    size = first.stat().st_size if first != options.STDIN and first.is_file() else 0
    is_large = size >= STREAMED_BYTES and not fits_in_memory(_MOST_GROWTH * size)
    if is_large or options.are_several(files):
        return as_table(scan(files, request))
    return read_table(options.source(first), request)


def read_whole(inputs: options.Inputs) -> Table:
    """Every row, with the special columns among the others."""
    request, groups, time = inputs.request, inputs.groups, inputs.time
    also = [name for name in (*_set_aside(inputs), time) if name]
    if request.target in also:
        raise ValueError(
            f"The target {request.target!r} cannot also be the weight, groups, time, offset, event "
            "or treatment."
        )
    labels = [groups if groups != time else None, inputs.treatment]
    labels += [inputs.event] if inputs.event_labels else []
    request = replace(request, also=also, text=[*request.text, *filter(None, labels)])
    whole = _read(inputs.files, request)
    for finding in likely_markers(whole, request) if request.schema is None else ():
        request.notify(finding["sentence"])
    return whole


def _set_aside(inputs: options.Inputs) -> list[str]:
    """The special columns that are no features. Times stay one."""
    names = inputs.weight, inputs.groups, inputs.offset, inputs.event, inputs.treatment
    return [name for name in names if name]


def read_rows(inputs: options.Inputs) -> LabelledRows:
    """Those that have a target."""
    whole, target = read_whole(inputs), str(inputs.request.target)
    column = whole.column(find_column(whole.names or [], target))
    if inputs.event and isinstance(column, Times) and column.values.dtype.kind == "M":
        raise ValueError(
            f"The target {target!r} holds dates, but must say how long each row lasted. Subtract "
            f"each row's start date, give the result as a number such as days, and drop {target!r}."
        )
    table, y = take_target(with_target(whole, inputs.request), target)
    numbers = np.flatnonzero(has_value(column)) + 1
    return rows_of(table, y, numbers, inputs)


def rows_of(table: Table, y: Array, row_numbers: Array, inputs: options.Inputs) -> LabelledRows:
    """From a table that has lost its target. Events and treatments are left as it spells them."""
    names, schema = table.names or [], inputs.request.schema
    aside = {find_column(names, name) for name in _set_aside(inputs)}
    if schema is not None:
        aside = {at for at in aside if names[at] not in schema.positions}
    X = without_columns(table, aside)
    if not X.n_columns:
        raise ValueError("There is no column to predict from.")
    by_row: dict[str, Any] = {}
    if weight := inputs.weight:
        subject = f"--weight column {weight!r}"
        by_row["weights"] = read_weights(values_of(table, weight, "--weight"), len(y), subject)
    if inputs.groups:
        by_row["groups"] = read_groups(values_of(table, inputs.groups, "--groups", True), len(y))
    if inputs.time:
        by_row["times"] = read_times(values_of(table, inputs.time, "--time", True), len(y))
    if inputs.offset:
        by_row["offsets"] = values_of(table, inputs.offset, "--offset")
    if inputs.event:
        by_row["events"] = values_of(table, inputs.event, "--event", True)
    if inputs.treatment:
        by_row["treatments"] = values_of(table, inputs.treatment, "--treatment", True)
    task = inputs.task or ("classification" if looks_like_classes(y) else "regression")
    return LabelledRows(X, y, task, row_numbers=row_numbers, **by_row)


def warn_of_columns(
    data: LabelledRows, leaks: list[Finding], request: Request
) -> list[dict[str, str]]:
    """Warn of likely identifiers and leaks, which make a score look better than the model is."""
    findings = [*likely_ids(data.X), *leaks]
    for finding in findings:
        request.notify(
            f"{finding.sentence} {request.option('drop', finding.column)} leaves it out."
        )
    return [finding._asdict() for finding in findings]

"""Read a command's table as X, y, and the weights, groups, times and offsets of its rows."""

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
from hornbeam.cli.special_columns import given_or_recorded, offset_column, values_of
from hornbeam.data.errors import listing
from hornbeam.data.files.reading import read_table
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.files.scans import scan
from hornbeam.data.files.spellings import MISSING_MARKERS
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
from hornbeam.diagnostics.leaks import likely_ids, likely_leaks
from hornbeam.diagnostics.scores import Scores, score_predictions
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.estimators.base import offset_if_given
from hornbeam.jit import Array
from hornbeam.learners.validation.holdout import RowRelations

STREAMED_BYTES, _MOST_GROWTH = 2**27, 16
"""A file of this size is streamed, unless memory can hold so many times its size."""
_BY_ROW = ("y", "weights", "groups", "times", "row_numbers", "offsets")


@dataclass(frozen=True)
class LabelledRows:
    X: Table
    y: Array
    is_classes: bool
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    row_numbers: Array | None = None
    """From 1, among all the rows of the file."""
    offsets: Array | None = None
    is_ranking: bool = False
    fit_options: dict[str, Any] = field(default_factory=dict)
    """The `checkpoint` and the Dask `client` for every fit to these rows, or to some of them."""

    @property
    def task(self) -> str:
        if self.is_ranking:
            return "ranking"
        return "classification" if self.is_classes else "regression"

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
        return RowRelations.of(rows, classes, self.groups, self.times, distinct)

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
        given = {name: value for name, value in offered.items() if name in takes}
        return estimator.fit(self.X, self.y, self.weights, **given, **self.offset_kwargs)


def _read(files: Sequence[Path], request: Request) -> Table:
    first = files[0]
    size = first.stat().st_size if first != options.STDIN and first.is_file() else 0
    is_large = size >= STREAMED_BYTES and not fits_in_memory(_MOST_GROWTH * size)
    if is_large or options.are_several(files):
        return as_table(scan(files, request))
    return read_table(options.source(first), request)


def read_rows(inputs: options.Inputs) -> LabelledRows:
    """Weights, groups and offsets are not among the columns of X. Times are."""
    request, files, task, weight, groups, time, offset = inputs
    target, also = str(request.target), [name for name in (weight, groups, time, offset) if name]
    if target in also:
        raise ValueError(
            f"The target {target!r} cannot also be the weight, groups, time or offset."
        )
    as_text = [groups] if groups and groups != time else []
    request = replace(request, also=also, text=[*request.text, *as_text])
    whole = _read(files, request)
    table, y = take_target(with_target(whole, request), target)
    names = table.names or []
    aside = {find_column(names, name) for name in (weight, groups, offset) if name}
    if request.schema is not None:
        aside = {at for at in aside if names[at] not in request.schema.positions}
    X = without_columns(table, aside)
    if not X.n_columns:
        raise ValueError(f"There is no column to predict {target!r} from.")
    is_classes = looks_like_classes(y) if task is None else task == "classification"
    if request.schema is None:
        _check_target(y, is_classes, request)
        for finding in likely_markers(whole, request):
            request.notify(finding["sentence"])
        if task is None and is_classes and y.dtype.kind in "iu" and np.ptp(y) > 1:
            request.notify(
                f"The numbers of {target!r} are taken for classes. "
                "To predict them as numbers, pass --task regression."
            )
    by_row: dict[str, Any] = {}
    if weight:
        subject = f"--weight column {weight!r}"
        by_row["weights"] = read_weights(values_of(table, weight, "--weight"), len(y), subject)
    if groups:
        by_row["groups"] = read_groups(values_of(table, groups, "--groups", True), len(y))
    if time:
        by_row["times"] = read_times(values_of(table, time, "--time", True), len(y))
    if offset:
        by_row["offsets"] = values_of(table, offset, "--offset")
    numbers = np.flatnonzero(has_value(whole.column(find_column(whole.names or [], target)))) + 1
    return LabelledRows(
        X, y, is_classes, row_numbers=numbers, is_ranking=task == "ranking", **by_row
    )


def read_test_rows(estimator: Any, inputs: options.Inputs) -> tuple[str, LabelledRows]:
    """The target's name, and the rows on which to score a fitted model."""
    target = given_or_recorded(estimator, "target", inputs.request.target)
    queries = given_or_recorded(estimator, "queries", inputs.groups)
    if target is None:
        raise ValueError("The model does not record its target's name. Pass --target COLUMN.")
    request = replace(inputs.request, target=target).for_model(estimator)
    task = "classification" if hasattr(estimator, "classes_") else "regression"
    if queries and task == "classification":
        raise ValueError("--groups names a ranker's queries, and the model is a classifier.")
    if hasattr(estimator, "ndcg_at") and queries is None:
        raise ValueError("A ranker is scored query by query. Pass --groups COLUMN.")
    task, offset = "ranking" if queries else task, offset_column(estimator, inputs.offset)
    inputs = inputs._replace(request=request, task=task, groups=queries, offset=offset)
    return target, read_rows(inputs)


def _check_target(y: Array, is_classes: bool, request: Request) -> None:
    target, labels = request.target, list[Any]()
    if is_classes:
        labels = sorted(set(y)) if y.dtype.kind == "O" else np.unique(y).tolist()
    if not is_classes and y.dtype.kind == "O":
        raise ValueError(f"The target {target!r} holds text, such as {y[0]!r}, so it has classes.")
    if len(labels) == 1:
        raise ValueError(f"The target {target!r} is always {labels[0]!r}: nothing can be learned.")
    if len(labels) > max(len(y) / 2, 50):
        raise ValueError(
            f"The target {target!r} has {len(labels):,} different values in {len(y):,} rows, such "
            f"as {listing(labels[:3])}, which is too many for classes."
        )
    for label in labels:
        if isinstance(label, str) and label.lower() in MISSING_MARKERS:
            request.notify(
                f"{label!r} is taken for a class of {target!r}. "
                f"If it marks a missing value, pass {request.option('missing', label)}."
            )


def warn_of_columns(data: LabelledRows, request: Request) -> list[dict[str, str]]:
    """Warn of likely identifiers and leaks, which make a score look better than the model is."""
    leaks = likely_leaks(data.X, data.y, data.weights, is_classes=data.is_classes)
    findings = [*likely_ids(data.X), *leaks]
    for finding in findings:
        request.notify(
            f"{finding.sentence} {request.option('drop', finding.column)} leaves it out."
        )
    return [finding._asdict() for finding in findings]

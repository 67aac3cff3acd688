"""Anomalies. A target, if there is one, marks the known anomalies: it scores the model, no more."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.cli import summary
from hornbeam.cli.choices import Decision
from hornbeam.cli.options import Inputs
from hornbeam.cli.report import make_page
from hornbeam.cli.summary import Summary
from hornbeam.cli.tasks.task import CommandTask, Extras, FitResult, Predictions
from hornbeam.data.columns import Column, Numbers, as_labels
from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.table import Table
from hornbeam.data.targets import read_flags
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.diagnostics.scores import Scores


class AnomalyTask(CommandTask):
    name, title = "anomaly", "anomaly detection"
    takes = frozenset({"--threshold"})

    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        if decision.metric:
            raise ValueError(
                "For anomalies, --threshold takes a score from 0 to 1. To flag a fraction of the "
                "rows instead, pass one such as --set contamination=0.01."
            )
        if decision.threshold is not None and "contamination" in parameters:
            raise ValueError(
                "--threshold and --set contamination both set the threshold. Pass one."
            )

    def read(self, inputs: Inputs) -> LabelledRows:
        """Every row. `y` is 1 for a known anomaly, 0 for a normal row and NaN if it is unknown."""
        from hornbeam.cli.labelled import read_whole, rows_of

        table, target = read_whole(inputs), inputs.request.target
        if not table.n_rows:
            raise ValueError("The table has no rows.")
        unknown, numbers = np.full(table.n_rows, np.nan), np.arange(table.n_rows) + 1
        if target is None:
            return rows_of(table, unknown, numbers, inputs)
        at = find_column(table.names or [], target)
        rows = rows_of(without_columns(table, [at]), unknown, numbers, inputs)
        marks = _read_marks(table.column(at), rows.weights, inputs.request)
        return rows if marks is None else replace(rows, y=marks)

    def recorded_names(self, inputs: Inputs) -> dict[str, str | None]:
        return {}  # Later tables seldom have the target.

    def for_model(self, estimator: Any, inputs: Inputs) -> Inputs:
        return inputs._replace(request=inputs.request.for_model(estimator), task=self.name)

    def fit(
        self, estimator: Any, rows: LabelledRows, decision: Decision, is_scored: bool
    ) -> FitResult:
        estimator.fit(rows.X, sample_weight=rows.weights)
        if decision.threshold is not None:
            self.set_threshold(estimator, decision.threshold)
        facts, lines = _count_flagged(estimator, scores := estimator.anomaly_score(rows.X))
        if decision.threshold is None and estimator.contamination == "auto":
            lines.append(
                "To flag fewer or more, pass --threshold SCORE, or a fraction such as --set "
                "contamination=0.01."
            )
        if is_scored and not np.isnan(rows.y).all():
            found = _score(estimator, rows, scores)
            facts |= summary.score_facts(found)
            size = summary.count(found.n_rows, "row")
            lines += ["", f"Against the target of {size}, which the fit did not use:"]
            lines += [*summary.score_lines(found), ""]
        page = partial(make_page, self, estimator, rows, None)
        return FitResult(Summary(facts, lines), page)

    def subject(self, rows: LabelledRows, inputs: Inputs) -> str:
        return self.title

    def evaluate(
        self, estimator: Any, rows: LabelledRows, inputs: Inputs, costs: tuple[float, float] | None
    ) -> Summary:
        if np.isnan(rows.y).all():
            raise ValueError(
                "Anomaly scores are judged against known anomalies. Pass --target COLUMN, which "
                "tells them from other rows. Without one, use hornbeam predict or hornbeam report."
            )
        flagged = _count_flagged(estimator, scores := estimator.anomaly_score(rows.X))
        facts, lines = summary.of_scores(_score(estimator, rows, scores), inputs.request.target)
        return Summary(facts | flagged.facts, lines + flagged.lines)

    def page_title(self, inputs: Inputs) -> str:
        return "Finding anomalies"

    def page_arguments(self, rows: LabelledRows) -> dict[str, Any]:
        if (is_unmarked := np.isnan(rows.y)).any() and not is_unmarked.all():
            summary.tell("The report leaves out the target, since some rows have none.")
        return {"y": None if is_unmarked.any() else rows.y}

    def set_threshold(self, estimator: Any, threshold: float) -> None:
        estimator.offset_ = -threshold

    def predict(self, estimator: Any, X: Table, extras: Extras, **offset: Array) -> Predictions:
        is_anomaly = _are_flagged(estimator, scores := estimator.anomaly_score(X))
        return Predictions({"anomaly_score": Numbers(scores), "is_anomaly": Numbers(is_anomaly)})

    def reason_values(self, shap_values: Array) -> Array:
        """A column in which the row is ordinary does not make it strange."""
        return np.asarray(np.maximum(shap_values, 0))


def _are_flagged(estimator: Any, scores: Array) -> Array:
    return np.asarray(scores > -estimator.offset_)


def _read_marks(column: Column, weights: Array | None, request: Request) -> Array | None:
    """The anomalies are the rows of 1, true or yes, or else those of the rarer of two values."""
    codes, texts = as_labels(column)
    subject, is_marked = f"The target {request.target!r}", codes >= 0
    counts = np.bincount(codes[is_marked & (weights is None or weights > 0)])
    present = np.flatnonzero(counts)
    values = [texts[code] for code in present]
    if len(values) > 2:
        raise ValueError(
            f"{subject} must have two values, for anomalies and for other rows, but has "
            f"{listing(values)}."
        )
    if len(values) < 2:  # A table of only normal rows is a usual one to fit to.
        request.notify(f"{subject} does not have two values, so it cannot score the model.")
        return None
    try:
        code = present[read_flags(values, 2, subject, "").argmax()]
    except ValueError:
        code = present[counts[present].argmin()]
        request.notify(f"The rows whose {request.target!r} is {texts[code]!r} are the anomalies.")
    return np.where(is_marked, codes == code, np.nan)


def _count_flagged(estimator: Any, scores: Array) -> Summary:
    count, threshold = np.count_nonzero(_are_flagged(estimator, scores)), -estimator.offset_
    line = (
        f"Flagged {count:,} of {summary.count(len(scores), 'row')} ({count / len(scores):.1%}), "
        f"whose anomaly score is above {summary.figure(threshold)}."
    )
    return Summary({"threshold": threshold, "anomalies": count}, [line])


def _score(estimator: Any, rows: LabelledRows, scores: Array) -> Scores:
    """On the rows that have a target."""
    from hornbeam.diagnostics.scores import Scores, score_one_class
    from hornbeam.diagnostics.two_classes import RankedRows, count_cells

    weights = np.ones(len(scores)) if rows.weights is None else rows.weights
    is_scored = ~np.isnan(rows.y) & (weights > 0)
    y, scores, weights = rows.y[is_scored], scores[is_scored], weights[is_scored]
    ranked = RankedRows(y, np.column_stack([1 - scores, scores]), weights, 1)
    found = score_one_class(ranked, count_cells(y, _are_flagged(estimator, scores), weights, 1))
    return Scores(found, len(y), "as many rows flagged at random")

"""Classification, regression and ranking, where a prediction is compared with its row's target."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from hornbeam.cli import summary
from hornbeam.cli.choices import Cost, Decision, class_named, require_two_classes, threshold_line
from hornbeam.cli.options import Inputs
from hornbeam.cli.report import make_page, make_page_of_fit
from hornbeam.cli.special_columns import given_or_recorded, inputs_for
from hornbeam.cli.summary import Summary
from hornbeam.cli.tasks.supervised_outputs import interval_columns, predict_columns
from hornbeam.cli.tasks.task import CommandTask, Extras, FitResult, Predictions
from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request
from hornbeam.data.files.spellings import MISSING_MARKERS
from hornbeam.data.table import Table
from hornbeam.jit import Array
from hornbeam.learners.tasks.classification import position_of_positive

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.diagnostics.leaks import Finding
    from hornbeam.diagnostics.scores import Scores

_MOST_CLASSES_SHOWN = 30


class SupervisedTask(CommandTask):
    """It stands for classification too, since only the target's values may tell the two apart."""

    name, title = "regression", "classification or regression"
    takes = frozenset(
        {"--groups", "--time", "--offset", "--free-text", "--metric", "--checkpoint", "--scheduler"}
        | {"--threshold", "--costs", "--positive-class", "--probabilities", "--interval"}
    )

    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        if inputs.request.target is None:
            raise click.UsageError("Missing option '--target'. Only --task anomaly needs none.")

    def implied_by(self, parameters: dict[str, Any]) -> str | None:
        from hornbeam.learners.objectives import FOR_REGRESSION

        # Small counts would otherwise be taken for classes.
        return "regression" if parameters.get("loss") in list(FOR_REGRESSION) else None

    def read(self, inputs: Inputs) -> LabelledRows:
        from hornbeam.cli.labelled import read_rows

        rows, request = read_rows(inputs), inputs.request
        if request.schema is None:
            _check_target(rows.y, rows.is_classes, request)
            if (
                not inputs.task
                and rows.is_classes
                and rows.y.dtype.kind in "iu"
                and np.ptp(rows.y) > 1
            ):
                request.notify(
                    f"The numbers of {request.target!r} are taken for classes. "
                    "To predict them as numbers, pass --task regression."
                )
        return rows

    def for_model(self, estimator: Any, inputs: Inputs) -> Inputs:
        queries = given_or_recorded(estimator, "queries", inputs.groups)
        task = "classification" if hasattr(estimator, "classes_") else "regression"
        inputs = inputs_for(estimator, inputs, task="ranking" if queries else task, groups=queries)
        if queries and task == "classification":
            raise ValueError("--groups names a ranker's queries, and the model is a classifier.")
        if hasattr(estimator, "ndcg_at") and queries is None:
            raise ValueError("A ranker is scored query by query. Pass --groups COLUMN.")
        return inputs

    def leaks(self, rows: LabelledRows) -> list[Finding]:
        from hornbeam.diagnostics.leaks import likely_leaks

        return likely_leaks(rows.X, rows.y, rows.weights, is_classes=rows.is_classes)

    def settle(self, decision: Decision, rows: LabelledRows, inputs: Inputs) -> Decision:
        given = {
            "--threshold": decision.metric or decision.threshold,
            "--costs": decision.costs,
            "--positive-class": decision.positive_class,
        }
        for option, value in given.items():
            if value is not None and not (rows.is_classes and len(rows.classes) == 2):
                target = inputs.request.target
                raise ValueError(f"{option} is for a target of two classes, unlike {target!r}.")
        if decision.positive_class is None:
            return decision
        label = class_named(decision.positive_class, rows.classes)
        position_of_positive(rows.classes.tolist(), label)
        return decision._replace(positive_class=label)

    def fit(
        self, estimator: Any, rows: LabelledRows, decision: Decision, is_scored: bool
    ) -> FitResult:
        from hornbeam.cli.scoring import TOO_FEW, fit_and_score, fit_to_all

        score = fit_and_score(estimator, rows, decision) if is_scored else None
        if not is_scored:
            fit_to_all(estimator, rows)
        if score is None:
            decision.apply(estimator)
            page = partial(make_page, self, estimator, rows, rows, costs=decision.costs)
            return FitResult(Summary({}, [TOO_FEW] * is_scored), page)
        facts, lines = summary.of_held_out(score.scores, score.method)
        if score.cost is not None:
            facts["cost"] = score.cost.total
            lines.append(score.cost.sentence)
        page = partial(make_page_of_fit, estimator, rows, score, costs=decision.costs)
        return FitResult(Summary(facts, [*lines, ""]), page)

    def subject(self, rows: LabelledRows, inputs: Inputs) -> str:
        classes = f" ({summary.count(len(rows.classes), 'class')})" if rows.is_classes else ""
        return f"{rows.task}{classes} of {inputs.request.target!r}"

    def evaluate(
        self, estimator: Any, rows: LabelledRows, inputs: Inputs, costs: tuple[float, float] | None
    ) -> Summary:
        from hornbeam.diagnostics.losses import score_judged
        from hornbeam.diagnostics.overlap import are_training_rows, seen_rows

        judged = rows.judged(estimator)
        scores = score_judged(judged)
        summary.warn_of_training_rows(seen_rows(judged), are_training_rows(judged))
        facts, lines = summary.of_scores(scores, inputs.request.target)
        if costs:
            facts["cost"], sentence = Cost.of(judged, costs)
            lines.append(sentence)
        if scores.by_class:
            facts["classes"] = [row._asdict() for row in scores.by_class]
            facts["rows_of_unknown_class"] = scores.n_unknown
            lines += ["", *_class_lines(scores)]
        return Summary(facts, lines)

    def page_arguments(self, rows: LabelledRows) -> dict[str, Any]:
        return {"y": rows.y, "offset": rows.offsets, "groups": rows.queries}

    def set_threshold(self, estimator: Any, threshold: float) -> str | None:
        require_two_classes(estimator, "--threshold")
        estimator.threshold_ = threshold
        if estimator.fitted_.task.positive != 0:
            return None
        # The number is easily taken for the positive class's probability.
        return threshold_line(threshold, estimator.positive_class_, estimator.classes_)

    def check_extras(self, estimator: Any, extras: Extras) -> None:
        if extras.probabilities and not hasattr(estimator, "predict_proba"):
            raise ValueError("--probabilities needs a classifier, and the model is not one.")
        if extras.coverage is not None and not getattr(estimator, "is_calibrated_", False):
            raise ValueError(
                "--interval needs a model that knows its errors on held-out rows. Fit one that is "
                "not a single tree or AdaBoost, without --no-score, or call calibrate in Python."
            )

    def predict(self, estimator: Any, X: Table, extras: Extras, **offset: Array) -> Predictions:
        columns, classes = predict_columns(estimator, X, extras.probabilities, **offset)
        if extras.coverage is not None:
            columns |= interval_columns(estimator, X, extras.coverage, **offset)
        return Predictions(columns, classes)


class RankingTask(SupervisedTask):
    name = title = "ranking"
    takes = SupervisedTask.takes - {"--scheduler"}

    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        super().check_fit(inputs, decision, parameters)
        if not inputs.groups:
            raise ValueError("--task ranking needs --groups COLUMN, with each row's query.")

    def recorded_names(self, inputs: Inputs) -> dict[str, str | None]:
        return super().recorded_names(inputs) | {"queries": inputs.groups}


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


def _class_lines(scores: Scores) -> list[str]:
    commonest = sorted(scores.by_class, key=lambda row: -row.rows)[:_MOST_CLASSES_SHOWN]
    rows = [
        (row.label, f"{row.rows:,}", summary.figure(row.recall), summary.figure(row.precision))
        for row in commonest
    ]
    lines = summary.aligned([("class", "rows", "recall", "precision"), *rows])
    if n_more := len(scores.by_class) - len(commonest):
        lines.append(f"--json lists {n_more:,} more.")
    if scores.n_unknown:
        unknown = summary.count(scores.n_unknown, "row")
        lines.append(f"Classes that the model never saw are counted as errors, in {unknown}.")
    return lines

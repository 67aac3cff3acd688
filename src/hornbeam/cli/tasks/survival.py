"""Survival: the target is how long each row lasted, and `--event` says whether its event came."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.cli import summary
from hornbeam.cli.choices import Decision
from hornbeam.cli.options import Inputs
from hornbeam.cli.report import make_page, make_page_of_fold
from hornbeam.cli.special_columns import given_or_recorded, inputs_for, required_column
from hornbeam.cli.summary import Summary
from hornbeam.cli.tasks.task import CommandTask, Extras, FitResult, Predictions
from hornbeam.core.text import canonical
from hornbeam.data.columns import Numbers, category_text
from hornbeam.data.errors import listing
from hornbeam.data.files.writing import Columns
from hornbeam.data.table import Table
from hornbeam.data.targets import read_flags, read_texts
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.diagnostics.leaks import Finding
    from hornbeam.diagnostics.scores import Scores

_NAMED_FOR_CENSORING = re.compile(r"(?<![a-z])cens(or|(?![a-z]))|(?<=is)censor", re.IGNORECASE)


class SurvivalTask(CommandTask):
    name = title = "survival"
    takes = frozenset(
        {"--event", "--event-label", "--times", "--groups", "--time"}
        | {"--offset", "--free-text", "--metric", "--checkpoint"}
    )

    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        if not (inputs.request.target and inputs.event):
            raise ValueError(
                "Survival needs --target COLUMN, with how long each row lasted, and --event "
                "COLUMN, with whether its event happened then."
            )

    def read(self, inputs: Inputs) -> LabelledRows:
        from hornbeam.cli.labelled import read_rows

        rows = read_rows(inputs)
        events = _read_events(rows.events, inputs)
        _check_durations(rows, str(inputs.request.target))
        return replace(rows, events=events)

    def recorded_names(self, inputs: Inputs) -> dict[str, Any]:
        events = {"event": inputs.event, "event_labels": list(inputs.event_labels)}
        return super().recorded_names(inputs) | events

    def for_model(self, estimator: Any, inputs: Inputs) -> Inputs:
        if inputs.groups:
            raise ValueError("A survival model is scored row by row, so leave out --groups.")
        event, labels = required_column(estimator, "event", inputs.event), inputs.event_labels
        if not labels and event == given_or_recorded(estimator, "event", None):
            labels = estimator.origin_.get("event_labels", ())
        inputs = inputs._replace(event_labels=labels)
        return inputs_for(estimator, inputs, task=self.name, event=event)

    def leaks(self, rows: LabelledRows) -> list[Finding]:
        from hornbeam.diagnostics.survival_leaks import survival_leaks

        events = np.asarray(rows.events)
        return [leak for _, leak in survival_leaks(rows.X, rows.y, events, rows.weights)]

    def fit(
        self, estimator: Any, rows: LabelledRows, decision: Decision, is_scored: bool
    ) -> FitResult:
        from sklearn.base import clone

        from hornbeam.cli.scoring import count_folds, describe_folds, folds_for_score

        rows.fit(estimator)
        facts, by_fold = {"events": _count_events(rows)}, list["Scores"]()
        page = partial(make_page, self, estimator, rows, rows)
        for fold in folds_for_score(rows) if is_scored else ():
            train, held = map(rows.subset, fold)
            if not (_count_events(train) and _has_order(held)):
                continue
            fitted = train.fit(clone(estimator))
            if not by_fold:
                page = partial(make_page_of_fold, self, fitted, held, train)
            by_fold.append(_scores(fitted, held))
        if not by_fold:
            too_few = "There are too few events, groups or times to hold some out for a score."
            return FitResult(Summary(facts, [too_few] * is_scored), page)
        method = count_folds(len(by_fold)) + describe_folds(rows)
        scored = summary.of_held_out(_mean_scores(by_fold), method)
        return FitResult(Summary(facts | scored.facts, [*scored.lines, ""]), page)

    def subject(self, rows: LabelledRows, inputs: Inputs) -> str:
        events = summary.count(_count_events(rows), "event")
        return f"survival, the {inputs.request.target!r} until {_event(inputs, repr)} ({events}),"

    def evaluate(
        self, estimator: Any, rows: LabelledRows, inputs: Inputs, costs: tuple[float, float] | None
    ) -> Summary:
        from hornbeam.diagnostics.overlap import recorded_rows
        from hornbeam.diagnostics.rows import read_rows

        scores = _scores(estimator, rows)
        given = read_rows(estimator, rows.X, rows.weights, rows.offsets).with_weight()
        summary.warn_of_training_rows(recorded_rows(estimator.fitted_.training_rows, given))
        return summary.of_scores(scores, inputs.request.target)

    def page_title(self, inputs: Inputs) -> str:
        return f"Predicting the time until {_event(inputs, str)}"

    def page_arguments(self, rows: LabelledRows) -> dict[str, Any]:
        return {"y": rows.y, "event": rows.events, **rows.offset_kwargs}

    def predict(self, estimator: Any, X: Table, extras: Extras, **offset: Array) -> Predictions:
        columns: Columns = {"risk": Numbers(estimator.predict(X, **offset))}
        if extras.times:
            curves = estimator.predict_survival_function(X, extras.times, **offset)
            names = [f"survival_{category_text(time)}" for time in extras.times]
            columns |= zip(names, map(Numbers, curves.T), strict=True)
        return Predictions(columns)


def _event(inputs: Inputs, write: Callable[[Any], str]) -> str:
    """Such as "cause is surrender or death"."""
    labels = " or ".join(map(write, dict.fromkeys(inputs.event_labels)))
    return write(inputs.event) + f" is {labels}" * bool(labels)


def _read_events(values: Any, inputs: Inputs) -> Array:
    """1 where the event happened, and 0 where the row was censored."""
    subject, labels = f"--event column {inputs.event!r}", inputs.event_labels
    codes, texts = read_texts(values, len(values), subject)
    spelled = list(map(canonical, texts))
    absent = " or ".join(repr(label) for label in labels if canonical(label) not in spelled)
    if labels:
        events = np.isin(spelled, list(map(canonical, labels))).astype(np.int16)[codes]
    else:
        try:
            events = read_flags(values, len(values), subject, "")
        except ValueError:
            raise ValueError(
                f"{subject} holds {listing(texts)}, and not 1 and 0, true and false, or yes and "
                "no. Name the value that marks an event with --event-label LABEL."
            ) from None
        if _NAMED_FOR_CENSORING.search(str(inputs.event)):
            inputs.request.notify(
                f"In {subject}, true, yes or 1 is taken to mean that the event happened. If it "
                "means censored, name the other value with --event-label LABEL."
            )
    if not events.any():
        lacking = f"is never {absent}" if labels else "has no event"
        raise ValueError(
            f"{subject} {lacking}, so every row is censored. It holds {listing(texts)}."
        )
    if absent:  # It may be misspelt, or only too rare for this file.
        inputs.request.notify(f"{subject} is never {absent}. It holds {listing(texts)}.")
    return np.asarray(events)


def _check_durations(rows: LabelledRows, target: str) -> None:
    if rows.y.dtype.kind not in "fiu":
        raise ValueError(
            f"The target {target!r} must say how long each row lasted, but holds "
            f"{rows.y[:1].tolist()[0]!r}."
        )
    is_negative = (rows.y < 0) & (rows.weights is None or rows.weights > 0)
    if len(numbers := np.asarray(rows.row_numbers)[is_negative]):
        raise ValueError(
            f"The target {target!r} is negative in {summary.count(len(numbers), 'row')}, first in "
            f"row {numbers[0]:,}, but must say how long each row lasted."
        )


def _count_events(rows: LabelledRows) -> int:
    return int(np.count_nonzero(rows.events == 1))


def _has_order(rows: LabelledRows) -> bool:
    """Whether some row outlasts another's event. Otherwise there is no C-index."""
    return bool(np.any((rows.events == 1) & (rows.y < rows.y.max())))


def _scores(estimator: Any, rows: LabelledRows) -> Scores:
    from hornbeam.diagnostics.scores import Score, Scores
    from hornbeam.diagnostics.survival import survival_scores

    found = survival_scores(
        estimator,
        rows.X,
        rows.y,
        event=rows.events,
        sample_weight=rows.weights,
        offset=rows.offsets,
    )
    scores = tuple(
        Score(name, getattr(found, name), getattr(found, f"baseline_{name}"))
        for name in ("c_index", "integrated_brier_score")
    )
    n_rows = len(rows.y) if rows.weights is None else int(np.count_nonzero(rows.weights))
    return Scores(scores, n_rows, "the Kaplan-Meier curve of these rows, for every row")


def _mean_scores(by_fold: list[Scores]) -> Scores:
    """Each fold is scored alone, since the risks of two models cannot be compared."""
    from hornbeam.diagnostics.scores import Score

    sizes, means = [scores.n_rows for scores in by_fold], []
    for alike in zip(*(scores.scores for scores in by_fold), strict=True):
        value, baseline = np.average([score[1:] for score in alike], 0, sizes).tolist()
        means.append(Score(alike[0].name, value, baseline))
    return replace(by_fold[0], scores=tuple(means), n_rows=sum(sizes))

"""A survival model's page: the order of its risks, its curves, its drivers, and the censoring."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbeam.diagnostics.censoring import observed_curve
from hornbeam.diagnostics.scores import Score, Scores
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.survival import (
    Lifetimes,
    RiskGroup,
    SurvivalScores,
    predicted_curves,
    read_lifetimes,
    risk_groups,
    score_lifetimes,
)
from hornbeam.diagnostics.survival_leaks import survival_leaks
from hornbeam.diagnostics.wording import cell, counted, joined, listed, percent
from hornbeam.jit import Array
from hornbeam.learners.survival.concordance import Concordance
from hornbeam.plot import style, survival
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.page import Tile
from hornbeam.reporting.scoring import Scored, score_line, score_with_margins, show
from hornbeam.reporting.sections import importances
from hornbeam.reporting.table_evidence import TableEvidence
from hornbeam.reporting.tasks.findings import Findings, Request

ARGUMENTS = ("event", "offset")
_MOST_SCORED, _ROWS_PER_GROUP, _ENOUGH_EVENTS, _TOO_GOOD = 100_000, 20, 30, 0.95
_MOST_LEAKS, _NEARLY_SAME_TIME = 20, 0.05
_TOLERATED_GAP, _STRICT_Z = 0.05, 3.0
"""Up to twenty gaps are tested, so each must be further from chance than a single one would."""
_CAUTION = (
    "A risk is higher for a row whose event comes sooner, and is not a probability. These say what "
    "the model relies on, not what causes the event."
)


def findings(request: Request, event: Any, offset: Any) -> Findings:
    model, X, y, weights = request[:4]
    given = read_lifetimes(model, X, y, event, weights, offset)
    evidence = request.evidence(given)
    evidence.judged = rows = _sample(given)
    result, by_row = score_lifetimes(rows)
    scored = score_with_margins(partial(_scores, rows, by_row), rows.weights)
    n_groups = int(np.clip(len(rows) // _ROWS_PER_GROUP, 1, survival.N_GROUPS))
    groups = risk_groups(rows, n_groups)
    leaks = _leaks(evidence, given)
    sections = [
        _order(evidence, scored, groups, has_leak=bool(leaks)),
        *filter(None, [leaks]),
        _curves(evidence, rows, scored, result, groups),
        importances.section(evidence, "What drives the risk?", _CAUTION),
        _censoring(given, rows.horizon),
    ]
    tiles = [*scored.tiles(), *_tiles(given)]
    return Findings(evidence, "predicts the time until an event", scored.scores, tiles, sections)


def _sample(rows: Lifetimes) -> Lifetimes:
    """Rare events are not thinned further."""
    few = rows.sample(_MOST_SCORED)
    return few if few.events.sum() >= 10 * _ENOUGH_EVENTS else rows


def _scores(rows: Lifetimes, brier_by_row: Array, places: Array, weights: Array) -> Scores:
    c_index = Concordance(rows.times[places], rows.events[places], weights)(rows.risks[places])
    brier = np.average(brier_by_row[places], axis=0, weights=weights).tolist()
    scores = Score("c_index", c_index, 0.5), Score("integrated_brier_score", *brier)
    return Scores(scores, len(places), "these rows' Kaplan-Meier curve for every row")


def _median(rows: Lifetimes) -> str:
    median = rows.observed.median
    return f"over {cell(rows.times.max())}" if np.isnan(median) else cell(median)


def _tiles(rows: Lifetimes) -> list[Tile]:
    n_events, censored = np.count_nonzero(rows.events), percent(rows.mean(rows.events == 0))
    return [
        Tile("Events", f"{n_events:,}", "", f"{censored} of rows are censored"),
        Tile("Median time", _median(rows), "", "Until half have had the event"),
    ]


def _order(
    evidence: TableEvidence[Any], scored: Scored, groups: list[RiskGroup], has_leak: bool
) -> Section:
    c_index, risks = scored.scores["c_index"], evidence.judged.risks
    has_ties = len(np.unique(risks)) < len(risks) / 2
    answer = (
        f"In {percent(c_index.value)} of pairs of rows, it gives the higher risk to the row whose "
        f"event came first{', if a tie counts as half' * has_ties}. A guess would get 50%."
    )
    status: Status = "check"
    if evidence.basis == "training":
        answer = f"These are the rows that it was fitted on, which flatter it. {answer}"
    elif evidence.seen:
        answer = f"{evidence.seen.describe()}, which flatters it. {answer}"
    elif not scored.is_better[c_index.name]:
        answer = f"These rows do not show that it does. {answer}"
    elif has_leak:
        answer += " A leak may flatter this."
    elif c_index.value >= _TOO_GOOD:
        status = "note"
        answer = (
            f"Yes. {answer} That is nearly perfect, so make sure that no column leaks the outcome."
        )
    else:
        status, answer = "good", f"Yes. {answer}"
    lines = [score_line(score, scored.margin(score)) for score in scored.in_order]
    note = sentences(
        "The C-index counts the pairs whose order is known despite censoring.",
        "The baseline gives every row the Kaplan-Meier curve of all these rows.",
        "± is two standard errors.",
        evidence.sample_note(evidence.judged),
    )
    table = Listing("Scores", None, ["Measure", "These rows", "Baseline"], lines, (1, 2), note)
    question = "Does it tell whose event comes first?"
    return Section("score", question, status, answer, [table, _groups_table(groups)])


def _leaks(evidence: TableEvidence[Any], rows: Lifetimes) -> Section | None:
    """The page asks this only if a column seems to give the event or the time away."""
    X = rows.inputs.subset(evidence.checked_columns)
    found = survival_leaks(X, rows.times, rows.events, rows.weights, evidence.cells_searched)
    if not found:
        return None
    names = [leak.column for _, leak in found]
    parts = " or the ".join(dict.fromkeys(part for part, _ in found))
    answer = (
        f"{listed(names)} seem{'s' * (len(names) == 1)} to give the {parts} away. Every column "
        "must be known at time 0. Fit again without any that is not."
    )
    lines = [[f"The {part}", leak.sentence] for part, leak in found[:_MOST_LEAKS]]
    table = Listing(
        "What to check", None, ["Target", "Why"], lines, (), evidence.columns_note, True
    )
    return Section("leaks", "Is anything leaking?", "check", answer, [table])


def _groups_table(groups: list[RiskGroup]) -> Listing:
    lines = [
        [name, f"{len(rows):,}", f"{np.count_nonzero(rows.events):,}", _median(rows)]
        for name, (rows, _, _) in zip(style.group_names(len(groups)), groups, strict=True)
    ]
    header = ["Predicted risk", "Rows", "Events", "Median time"]
    note = "The median time is when half of the group has had the event, allowing for censoring."
    return Listing("What happened, by predicted risk", None, header, lines, (1, 2, 3), note)


class _Gap(NamedTuple):
    """Between a group's predicted and observed fractions with no event by some time."""

    group: int
    time: float
    predicted: float
    observed: float
    is_clear: bool

    @property
    def size(self) -> float:
        return abs(self.predicted - self.observed)


def _gaps(rows: Lifetimes, groups: list[RiskGroup]) -> list[_Gap]:
    """At the quartiles of the events' times and two late times, while a group is still observed."""
    is_event, gaps = rows.events > 0, []
    quartiles = weighted_quantile(rows.times[is_event], [0.25, 0.5, 0.75], rows.weights[is_event])
    midway = rows.times[rows.times <= (rows.times.min() + rows.horizon) / 2].max()
    times = np.unique(np.minimum([*quartiles, midway, rows.horizon], rows.horizon))
    times = times[np.diff(times, append=np.inf) > _NEARLY_SAME_TIME * (times - rows.times.min())]
    for number, (members, _, _) in enumerate(groups):
        seen = observed_curve(members.times, members.events, members.weights, _STRICT_Z)
        means = np.average(predicted_curves(members, times), axis=0, weights=members.weights)
        places = (np.searchsorted(seen.time, times, "right") - 1).clip(0)
        for time, mean, observed, at in zip(times, means, seen.at(times), places, strict=True):
            if time <= seen.time[-1]:
                is_clear = not seen.low[at] <= mean <= max(seen.high[at], observed)
                gaps.append(_Gap(number, time, mean, observed, is_clear))
    return gaps


def _curves(
    evidence: TableEvidence[Any],
    rows: Lifetimes,
    scored: Scored,
    result: SurvivalScores,
    groups: list[RiskGroup],
) -> Section:
    gaps, names = _gaps(rows, groups), style.group_names(len(groups))
    # Where events are rare, a gap of a few points is as large as their whole probability.
    tolerated = min(_TOLERATED_GAP, (1 - float(rows.observed.at(rows.horizon)[0])) / 4)
    wrong = [gap for gap in gaps if gap.is_clear and gap.size > tolerated]
    worst = max(wrong or gaps, key=lambda gap: gap.size)
    where = f"in the {names[worst.group].lower()} risk group, " * (len(groups) > 1)
    example = (
        f"{where}it predicts that {percent(worst.predicted)} of rows last beyond time "
        f"{cell(worst.time)}, and {percent(worst.observed)} do"
    )
    brier = scored.scores["integrated_brier_score"]
    status: Status = "note"
    if evidence.is_flattered:
        answer = "Only rows that it was not fitted on can tell."
    elif wrong:
        status, answer = "check", f"Do not take them at face value: {example}."
    elif not scored.is_better[brier.name]:
        status, answer = "check", "These rows do not show that they beat one curve for all rows."
    elif worst.size > tolerated:
        answer = f"They may be. No large gap is beyond chance, but {example}."
    else:
        status, answer = "good", f"Yes, on average. The largest gap found is small: {example}."
    note = sentences(
        "The observed curves are Kaplan-Meier estimates, with 95% confidence bands.",
        evidence.sample_note(rows),
    )
    sentence = "Where the model is right, a dashed curve stays near the solid one of its colour."
    draw = partial(survival.draw_risk_groups, groups)
    blocks = [
        chart("Predicted and observed, by risk group", sentence, draw, note, (4.7, 3.6)),
        _brier_chart(brier, result),
    ]
    times = [cell(time) for time in sorted({gap.time for gap in gaps})]
    note = f"The curves are compared at time{'s' * (len(times) > 1)} {joined(times, len(times))}."
    return Section("curves", "Are its survival curves right?", status, answer, blocks, note)


def _brier_chart(brier: Score, result: SurvivalScores) -> Chart:
    sentence = (
        f"From time {cell(result.times[0])} to {cell(result.times[-1])} it averages "
        f"{show(brier, brier.value)}, against {show(brier, brier.baseline)} for one curve."
    )
    note = "The Brier score is the squared error of the probability of lasting beyond a time."
    draw = partial(survival.draw_brier_scores, result)
    return chart("Error of the curves over time", sentence, draw, note, (4.7, 3.6))


def _censoring(rows: Lifetimes, last_checked: float) -> Section:
    n_events, horizon = int(np.count_nonzero(rows.events)), cell(last_checked)
    remaining, last_step = (
        percent(rows.mean(rows.times > last_checked), 0),
        rows.model.unique_times_[-1],
    )
    censored = "No row is censored: each had its event."
    if n_events < len(rows):
        censored = (
            f"{percent(rows.mean(rows.events == 0))} of the rows are censored: they had not had "
            "the event when they were last seen."
        )
    answer = sentences(
        censored,
        f"The curves are checked up to time {horizon}, when {remaining} of the rows are still "
        "observed.",
        f"They are flat after time {cell(last_step)}, the last event in training, and say nothing "
        "of later times.",
        f"With only {counted(n_events, 'event')}, every figure here is rough."
        * (n_events < _ENOUGH_EVENTS),
    )
    sentence = f"After the dashed line, at time {horizon}, the curves are not checked."
    figure = chart("What has become of the rows", sentence, partial(survival.draw_follow_up, rows))
    note = (
        "Every figure assumes that a censored row would have fared like those that stayed under "
        "observation. If rows drop out because their event is near, the curves are too high, and "
        "these rows cannot show it."
    )
    status: Status = "check" if n_events < _ENOUGH_EVENTS else "note"
    question = "How far can its curves be trusted?"
    return Section("censoring", question, status, answer, [figure, _life_table(rows)], note)


def _life_table(rows: Lifetimes) -> Listing:
    seen, lines = rows.observed, list[list[str | Cell]]()
    times = weighted_quantile(rows.times, [0.1, 0.25, 0.5, 0.75, 0.9, 0.99], rows.weights)
    for at in np.searchsorted(seen.time, np.unique(times)):
        interval = f"{percent(seen.low[at])} to {percent(seen.high[at])}"
        n_left = np.count_nonzero(rows.times > seen.time[at])
        lines.append([cell(seen.time[at]), f"{n_left:,}", percent(seen.survival[at]), interval])
    header = ["Time", "Still observed", "No event yet", "95% interval"]
    note = "The fraction with no event is the Kaplan-Meier estimate, which allows for censoring."
    return Listing("All rows, over time", None, header, lines, (1, 2, 3), note)

"""How good is it? Scores beside a baseline, with their standard errors."""

from __future__ import annotations

from functools import partial

import numpy as np

from hornbeam.diagnostics.errors import confusion, residuals
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.thresholds import current_threshold, precision_recall
from hornbeam.diagnostics.wording import (
    counted,
    joined,
    listed,
    number,
    percent,
    quoted,
    threshold_text,
)
from hornbeam.plot import errors, style, thresholds
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.scoring import Scored, score_line, show
from hornbeam.reporting.sections import threshold
from hornbeam.reporting.sections.ranking import places_chart

_MOST_CLASSES, _FEWEST_UNSEEN = 12, 20
_BESIDE_LONG_TABLE = (4.7, 4.7)
_HEADINGS = {"unchecked": "These rows", "mixed": "These rows"}
_NEW_OUTCOMES = (
    "Only the inputs were compared. If the outcomes are new, pass the training rows "
    "(train=, or --train)."
)
_NO_BETTER = "These rows do not show that it beats guessing."


def section(evidence: Evidence, scored: Scored) -> Section:
    judged = evidence.judged
    if judged.kind == "classes":
        status, answer = _judge_classes(evidence, scored)
        figure = _class_chart(evidence, scored)
    else:
        status, answer = _judge_regression(judged, scored)
        figure = places_chart(judged) if judged.kind == "ranking" else _actual_chart(judged)
    if evidence.basis == "training":
        status = "check"
        answer = f"These are the rows that it was fitted on, which flatter it. {answer}"
    elif evidence.basis == "mixed":
        flattered = "Rows that are also in the training table flatter this."
        status, answer = "check", sentences(answer, flattered, _on_unseen_rows(evidence))
    if evidence.seen and evidence.training is None and not evidence.seen.are_repeats:
        answer = sentences(answer, _NEW_OUTCOMES)
    if leaks := evidence.leak_search.leaks:
        names = listed([found.column for found in leaks])
        status, answer = "check", f"{answer} A leak in {names} may flatter this."
    elif status == "good" and scored.is_near_perfect:
        status, answer = "note", f"{answer} That is nearly perfect, so make sure nothing leaks."
    return Section("score", "How good is it?", status, answer, [_table(evidence, scored), figure])


def _on_unseen_rows(evidence: Evidence) -> str | None:
    judged, seen = evidence.judged, evidence.seen
    if seen is None or seen.unseen is None or judged.kind == "ranking":
        return None
    rows = judged.take(np.flatnonzero(np.isin(judged.rows, seen.unseen)))
    if len(rows) < _FEWEST_UNSEEN or (rows.labels and rows.y.min() >= len(rows.model.classes_)):
        return None
    scores = score_judged(rows)
    names = ["accuracy"] if rows.labels else [scores.scores[0].name, "r2"]
    if scores.focus and scores.focus.is_rare:
        names = ["average_precision"]
    told = [f"its {s.title} is {show(s, s.value)}" for s in scores.scores if s.name in names]
    return f"On {len(rows):,} rows that it surely has not seen, {joined(told)}."


def _judge_classes(evidence: Evidence, scored: Scored) -> tuple[Status, str]:
    judged = evidence.judged
    status, answer = (
        _by_ranking(evidence, scored) if scored.is_rare else _by_accuracy(judged, scored)
    )
    if evidence.examines_threshold:
        advice = threshold.advice(evidence) if status != "check" else None
        answer = sentences(answer, threshold.what_it_does(evidence), advice)
    if scored.scores.n_unknown:
        unknown = listed((judged.labels or [])[judged.predicted.shape[1] :])
        rows = counted(scored.scores.n_unknown, "row has", "rows have")
        status, answer = "check", f"{answer} {rows} a label that it never saw: {unknown}."
    return status, answer


def _by_ranking(evidence: Evidence, scored: Scored) -> tuple[Status, str]:
    """Where a class is rare, always answering the other is accurate and of no use."""
    mean = scored.scores["average_precision"]
    answer = (
        f"It ranks {quoted(evidence.focus_label)}, which is {percent(mean.baseline)} of rows, with "
        f"an average precision of {show(mean, mean.value)}, against {show(mean, mean.baseline)} "
        "for a random order."
    )
    if scored.is_better["auc"] or scored.is_better[mean.name]:
        return "good", f"{answer} {threshold.top_rows(evidence)}"
    return "check", f"{answer} {_NO_BETTER}"


def _by_accuracy(judged: Judged, scored: Scored) -> tuple[Status, str]:
    labels, accuracy = judged.labels or [], scored.scores["accuracy"]
    commonest = quoted(labels[int(np.bincount(judged.y, judged.weights).argmax())])
    answer = (
        f"It is right on {percent(accuracy.value)} of rows, against "
        f"{percent(accuracy.baseline)} for always answering {commonest}."
    )
    status: Status = "good"
    if not scored.is_better["accuracy"]:
        if other := next((one for one in scored.in_order if scored.is_better[one.name]), None):
            values = f"{show(other, other.value)} against {show(other, other.baseline)}"
            status = "note"
            answer += f" That is no clear gain, but its {other.title} is: {values}."
        else:
            status, answer = "check", f"{answer} {_NO_BETTER}"
    return status, answer


def _judge_regression(judged: Judged, scored: Scored) -> tuple[Status, str]:
    first = scored.scores.scores[0]
    is_better = scored.is_better[first.name]
    value, baseline = show(first, first.value), show(first, first.baseline)
    against = f"Its {first.title} is {value}, against {baseline}"
    if judged.kind == "ranking":
        answer = f"{against} for a random order."
    elif "explained" in scored.margins:
        answer = f"{against} for the best single {'answer' if judged.offset is None else 'rate'}"
        explained = scored.scores["explained"].value
        answer += f": {percent(explained)} less." if explained > 0 else "."
    else:
        mae, r2 = scored.scores["mae"], scored.scores["r2"].value
        answer = f"It is off by {number(mae.value)} on average, against {number(mae.baseline)} "
        answer += "for always answering the median"
        answer += f", and explains {percent(r2)} of the variance." if r2 > 0 else "."
        is_better = any(scored.is_better.values())
    return ("good", answer) if is_better else ("check", f"{answer} {_NO_BETTER}")


def _table(evidence: Evidence, scored: Scored) -> Listing:
    header = ["Measure", _HEADINGS.get(evidence.basis, evidence.basis.capitalize()), "Baseline"]
    training = {name: value for name, value, _ in scored.training.scores} if scored.training else {}
    rows: list[list[str | Cell]] = [
        [
            *score_line(score, scored.margin(score)),
            *([show(score, training.get(score.name, np.nan))] if training else []),
        ]
        for score in scored.in_order
    ]
    loss = scored.scores.scores[0]
    sentence = f"Its {loss.title} is {show(loss, loss.value)}"
    if loss.baseline > 0:
        change = loss.value / loss.baseline - 1
        side = "over" if change > 0 else "under"
        sentence += f", {percent(abs(change))} {side} the baseline's"
    if training:
        sentence += f"; on the rows that it was fitted on, {show(loss, training[loss.name])}"
    note = sentences(
        "NDCG is 1 when a query's top places are in the best order. The baseline is a random one."
        if evidence.judged.kind == "ranking"
        else "The baseline is the best single answer for all these rows.",
        _focus_note(evidence),
        "± is two standard errors.",
        None if evidence.validation else evidence.sample_note(evidence.judged),
    )
    header += ["Training"] * bool(training)
    return Listing("Scores", f"{sentence}.", header, rows, (1, 2, 3), note)


def _focus_note(evidence: Evidence) -> str | None:
    if not evidence.examines_threshold:
        return None
    label = quoted(evidence.focus_label)
    return f"Precision, recall and F1 are of {label}. Their baseline flags rows at random."


def _class_chart(evidence: Evidence, scored: Scored) -> Chart:
    judged, labels = evidence.judged, evidence.judged.labels or []
    if scored.is_rare:
        curve = precision_recall(judged, positive_class=evidence.focus_label)
        half = np.searchsorted(curve.recall, 0.5)
        sentence = (
            f"To find {percent(curve.recall[half], 0)} of {quoted(curve.label)}, it must accept a "
            f"precision of {percent(curve.precision[half], 0)}."
        )
        draw = partial(thresholds.draw_precision_recall, judged, curve.label)
        return chart("Precision-recall curve", sentence, draw, size=_BESIDE_LONG_TABLE)
    if judged.has_both_classes:
        is_flagged, is_positive = judged.answers == evidence.focus, judged.y == evidence.focus
        found, alarms = judged.mean(is_flagged, is_positive), judged.mean(is_flagged, ~is_positive)
        sentence = (
            f"With the threshold at {threshold_text(current_threshold(judged), 3)}, it finds "
            f"{percent(found, 0)} of {quoted(evidence.focus_label)} and wrongly flags "
            f"{percent(alarms, 0)} of the rest."
        )
        draw = partial(thresholds.draw_roc, judged, evidence.focus_label)
        return chart("ROC curve", sentence, draw)
    result = confusion(judged)
    recall = result.recall
    worst, best = int(np.nanargmin(recall)), int(np.nanargmax(recall))
    sentence = f"It finds {percent(recall[worst], 0)} of each class that is here."
    if recall[worst] < recall[best]:
        sentence = (
            f"It finds {percent(recall[best], 0)} of {quoted(labels[best])}, and "
            f"{percent(recall[worst], 0)} of {quoted(labels[worst])}, the hardest."
        )
    n_classes = np.count_nonzero(result.totals)
    note = f"The hardest {_MOST_CLASSES} of {n_classes:,}." if n_classes > _MOST_CLASSES else None
    order = np.argsort(recall, kind="stable")[: min(_MOST_CLASSES, n_classes)]
    draw = partial(style.bars, [labels[at] for at in order], recall[order], percent, "Recall")
    return chart("Class by class", sentence, draw, note)


def dots_note(judged: Judged) -> str | None:
    if not errors.shows_rows(judged):
        return "Rows are grouped by prediction."
    if len(judged) <= errors.MOST_POINTS:
        return None
    return f"The dots are a sample of {errors.MOST_POINTS:,} rows."


def _actual_chart(judged: Judged) -> Chart:
    if judged.predicted.ndim == 2:
        bounds, alphas = judged.predicted[:, [0, -1]], judged.model.quantiles_
        is_held = (bounds[:, 0] <= judged.y) & (judged.y <= bounds[:, 1])
        sentence = (
            f"From the {number(alphas[0], digits=6)} quantile to the "
            f"{number(alphas[-1], digits=6)} there should be "
            f"{percent(alphas[-1] - alphas[0], 0)} of the rows, and there are "
            f"{percent(judged.mean(is_held))}."
        )
        draw = partial(errors.draw_intervals, judged, bounds, is_held)
        return chart("The outer quantiles", sentence, draw)
    sizes = np.abs(judged.y - judged.answers)
    half, most = weighted_quantile(sizes, [0.5, 0.9], judged.weights)
    sentence = f"Half of the predictions are within {number(half)} of the truth, and nine in ten "
    sentence += f"within {number(most)}."
    if not errors.shows_rows(judged):
        bins = residuals(judged)
        predicted, actual = bins.predicted, bins.predicted + bins.mean
        sentence = (
            f"Where it predicts least, {number(predicted[0])}, the mean is {number(actual[0])}; "
            f"where it predicts most, {number(predicted[-1])}, it is {number(actual[-1])}."
        )
    draw = partial(errors.draw_actual, judged)
    return chart("Actual against predicted", sentence, draw, dots_note(judged))

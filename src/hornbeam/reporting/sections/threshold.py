"""Is its threshold right? What the threshold does to one of two classes, and what others would."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.thresholds import (
    ThresholdTable,
    current_threshold,
    lift,
    ranked_rows,
    threshold_table,
)
from hornbeam.diagnostics.two_classes import flagged, is_seldom_flagged, precision
from hornbeam.diagnostics.wording import number, percent, quoted, threshold_text
from hornbeam.jit import Array
from hornbeam.learners.metrics.thresholds import Cells
from hornbeam.plot import thresholds
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.evidence import Evidence, sentences

_QUESTION = "Is its threshold right?"
_TOP, _WORTHWHILE = 0.1, 0.05
_HOW = "call tune_threshold or assign threshold_, or pass --threshold to hornbeam fit"


def section(evidence: Evidence) -> Section | None:
    if not evidence.examines_threshold:
        return None
    judged, label, costs = evidence.judged, evidence.focus_label, _costs_of_focus(evidence)
    table = threshold_table(judged, costs=costs and costs._asdict(), positive_class=label)
    status, answer = _by_f1(evidence, table) if costs is None else _by_cost(evidence, table, costs)
    if evidence.is_flattered:
        status, answer = "note", f"{answer} Choose it on rows that the model was not fitted on."
    blocks: list[Chart | Listing] = [
        _curve_chart(judged, label, costs),
        chart("Lift", top_rows(evidence), partial(thresholds.draw_lift, judged, label)),
        _listing(evidence, table, costs),
    ]
    return Section("threshold", _QUESTION, status, answer, blocks, evidence.sample_note(judged))


def top_rows(evidence: Evidence) -> str:
    top = lift(evidence.judged, [_TOP], positive_class=evidence.focus_label)
    return (
        f"The {percent(_TOP, 0)} of rows that it ranks highest hold {percent(top.recall[0], 0)} of "
        f"{quoted(top.label)}, a lift of {top.lift[0]:.1f}."
    )


def what_it_does(evidence: Evidence) -> str:
    cells, label = _cells(evidence), quoted(evidence.focus_label)
    at = f"At its threshold, {threshold_text(current_threshold(evidence.judged), 3)}, it"
    if not flagged(cells):
        return f"{at} never predicts {label}."
    fraction = float(flagged(cells) / sum(cells))
    return (
        f"{at} predicts {label} for {percent(fraction)} of rows, is right about "
        f"{percent(float(precision(cells)), 0)} of those, and finds {percent(cells.recall(), 0)} "
        f"of {label}."
    )


def advice(evidence: Evidence) -> str | None:
    """For a model that seldom predicts the class, unless its threshold or the costs say so."""
    is_chosen = evidence.model.fitted_.task.threshold is not None or evidence.costs is not None
    if is_chosen or not is_seldom_flagged(_cells(evidence)):
        return None
    return f"To find more, set a threshold: {_HOW}."


def _cells(evidence: Evidence) -> Cells:
    ranked, _ = ranked_rows(evidence.judged, evidence.focus_label, "report")
    return ranked.cells(current_threshold(evidence.judged))


def _costs_of_focus(evidence: Evidence) -> Cells | None:
    """Costs are given for the model's positive class, and the page may speak of the other."""
    if evidence.costs is None or evidence.focus == evidence.given.positive:
        return evidence.costs
    return evidence.costs.swapped()


def _now_and_best(table: ThresholdTable) -> tuple[int, int]:
    return int(table.is_current.argmax()), int(table.is_best.argmax())


def _by_f1(evidence: Evidence, table: ThresholdTable) -> tuple[Status, str]:
    (now, best), label = _now_and_best(table), quoted(table.label)
    answer = f"No threshold has a much higher F1 for {label} than its own, {table.f1[now]:.3f}."
    if table.f1[best] > (1 + _WORTHWHILE) * table.f1[now]:
        answer = (
            f"At {threshold_text(table.threshold[best])} it would find "
            f"{percent(table.recall[best], 0)} of {label} with a precision of "
            f"{percent(table.precision[best], 0)}, and F1 would rise from {table.f1[now]:.3f} to "
            f"{table.f1[best]:.3f}."
        )
    if advice(evidence):
        how_often = "seldom" if table.flagged[now] else "never"
        answer = f"It {how_often} predicts {label}. {answer}"
        if evidence.focus != evidence.given.positive:
            answer += f" Before you tune it, assign {label} to positive_class_."
        return "check", answer
    return "note", f"{answer} To choose by what errors cost, pass costs= or --costs."


def _by_cost(evidence: Evidence, table: ThresholdTable, costs: Cells) -> tuple[Status, str]:
    assert table.cost is not None
    now, best = _now_and_best(table)
    saving = table.cost[now] - table.cost[best]
    write = partial(number, scale=saving)
    answer = f"At its threshold these rows cost {write(table.cost[now])}"
    if saving <= 0:
        return "good", f"{answer}, and at no other would they cost less."
    answer += f". At {threshold_text(table.threshold[best])} they would cost "
    answer += write(table.cost[best])
    is_large = saving > _WORTHWHILE * abs(table.cost[now])
    if not (is_large and saving > 2 * _saving_error(evidence, table.threshold[[now, best]], costs)):
        return "good", f"{answer}, which is no clear gain."
    return "check", f"{answer}. To change it, {_HOW}."


def _saving_error(evidence: Evidence, pair: Array, costs: Cells) -> float:
    """The standard error of the difference in cost, to which only rows between the two add."""
    judged = evidence.judged
    probabilities, is_positive = judged.predicted[:, 1], judged.y == evidence.focus
    is_between = (pair.min() <= probabilities) & (probabilities < pair.max())
    missed = costs.false_negative - costs.true_positive
    changes = np.where(is_positive, missed, costs.false_positive - costs.true_negative)
    return float(np.linalg.norm((changes * judged.weights)[is_between]))


def _curve_chart(judged: Judged, label: str, costs: Cells | None) -> Chart:
    draw = partial(thresholds.draw_threshold_curve, judged, costs and costs._asdict(), label)
    if costs is None:
        sentence = f"Flagging more rows finds more of {quoted(label)}, at a lower precision."
        return chart("Precision and recall by threshold", sentence, draw)
    sentence = (
        f"Wrongly predicting {quoted(label)} costs {number(costs.false_positive, digits=6)}, and "
        f"missing it costs {number(costs.false_negative, digits=6)}."
    )
    if costs.true_positive or costs.true_negative:
        sentence += (
            f" Finding it costs {number(costs.true_positive, digits=6)}, and any other right "
            f"prediction {number(costs.true_negative, digits=6)}."
        )
    return chart("Cost by threshold", sentence, draw)


def _listing(evidence: Evidence, table: ThresholdTable, costs: Cells | None) -> Listing:
    best = "Highest F1" if costs is None else "Lowest cost"
    marks = (
        ", ".join(["Now"] * is_current + [best] * is_best)
        for is_current, is_best in zip(
            table.is_current.tolist(), table.is_best.tolist(), strict=True
        )
    )
    # The model's own threshold may have all the digits of a float.
    digits = np.where(table.is_current, 3, 15).tolist()
    columns: dict[str, list[str | Cell]] = {
        "Threshold": list(map(Cell, map(threshold_text, table.threshold, digits), marks)),
        "Flagged": list(
            map(Cell, map(number, table.flagged), map(percent, table.flagged_fraction))
        ),
        "Precision": _written(table.precision, percent),
        "Recall": _written(table.recall, percent),
        "F1": _written(table.f1, "{:.3f}".format),
        "Lift": _written(table.lift, "{:.1f}".format),
        "False positives": _written(table.false_positives, number),
        "False negatives": _written(table.false_negatives, number),
    }
    if table.cost is not None:
        columns["Cost"] = _written(table.cost, number)
    second = quoted((evidence.judged.labels or [])[1])
    rule = (
        "its probability is at least" if evidence.focus else f"its probability of {second} is under"
    )
    sentence = f"A row is flagged as {quoted(table.label)} if {rule} the threshold."
    note = sentences(
        "The best threshold was chosen on these rows, so it may do a little worse on others.",
        "Rows count by weight." * bool(np.any(evidence.judged.weights != 1)),
    )
    rows, numeric = list(zip(*columns.values(), strict=True)), range(1, len(columns))
    return Listing("Thresholds", sentence, list(columns), rows, numeric, note, is_wide=True)


def _written(values: Array, write: Callable[[float], str]) -> list[str | Cell]:
    return ["" if np.isnan(value) else write(value) for value in values]

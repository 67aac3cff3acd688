"""Where is it wrong? Which classes it confuses, how errors grow, and which rows it finds hard."""

from __future__ import annotations

from functools import partial

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.diagnostics.errors import confusion, residuals
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.segments import WeakSpots, weak_spots
from hornbeam.diagnostics.wording import number, percent, quoted
from hornbeam.plot import errors
from hornbeam.reporting.blocks import Chart, Section, Status, chart
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.sections.score import dots_note

_QUESTION = "Where is it wrong?"
_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _LEAST_BIAS = 50_000, 60, 26, 0.15
_MUCH_THE_SAME = 1.3


def section(evidence: Evidence) -> Section:
    judged = evidence.judged
    if not judged.errors.any():
        answer = "Nowhere on these rows. Unless the task is easy, that is a sign of a leak."
        if evidence.basis == "training":
            answer = "Nowhere on these rows, but it was fitted on them."
        return Section("mistakes", _QUESTION, "note", answer)
    rows, columns = judged.sample(_MOST_ROWS), evidence.ranked_columns[:_MOST_COLUMNS]
    spots = weak_spots(rows, columns.tolist(), top=5)
    bias = _bias(judged) if judged.kind == "regression" else None
    blocks = [_residual_chart(judged) if judged.labels is None else _confusion_chart(judged)]
    if len(spots.error):
        blocks.append(_spots_chart(evidence, rows, spots, len(columns)))
        show = number if judged.labels is None else partial(percent, decimals=0)
        kind = f"its {judged.error_name} is" if judged.labels is None else "it is wrong on"
        answer = (
            f"Most of all where {_worst_group(rows, spots)}: there {kind} "
            f"{show(spots.error[0])}, against {show(spots.overall)} overall."
        )
    else:
        answer = "No group of rows, by any one column, has clearly more error than the rest."
    status: Status = "check" if bias else "note"
    return Section("mistakes", _QUESTION, status, sentences(bias, answer), blocks)


def _worst_group(rows: Judged, spots: WeakSpots) -> str:
    """A category is quoted, as every name in a sentence is."""
    name, condition = spots.column[0], spots.condition[0]
    column = rows.inputs.column(rows.inputs.names.index(name))
    if isinstance(column, Labels) and condition != "is missing":
        condition = f"is {quoted(condition.removeprefix('is '))}"
    return f"{quoted(name)} {condition}"


def _bias(judged: Judged) -> str | None:
    """Both the mean and the median must be off, since a model may aim at either."""
    misses = judged.answers - judged.y
    mean, fraction_over = judged.mean(misses), judged.mean(misses > 0)
    is_sure = abs(mean) > 3 * np.sqrt(judged.mean((misses - mean) ** 2) / len(judged))
    is_large = abs(mean) > _LEAST_BIAS * judged.mean(judged.errors)
    is_median_off = (fraction_over - 0.5) * np.sign(mean) > 0.05
    if not (is_sure and is_large and is_median_off and len(judged) > 20):
        return None
    return f"It predicts too {'high' if mean > 0 else 'low'}, by {number(abs(mean))} on average."


def _residual_chart(judged: Judged) -> Chart:
    bins = residuals(judged)
    low, high = int(bins.size.argmin()), int(bins.size.argmax())
    least, most = number(bins.size[low]), number(bins.size[high])
    if len(bins.size) == 1:
        sentence = f"It gives all rows one answer, which is off by {least} on average."
    elif bins.size[high] <= _MUCH_THE_SAME * bins.size[low]:
        sentence = f"The mean absolute error is much the same throughout, from {least} to {most}."
    else:
        best, worst = (number(bins.predicted[at], np.ptp(bins.predicted)) for at in (low, high))
        sentence = (
            f"The mean absolute error is lowest, {least}, for predictions near {best}, and "
            f"highest, {most}, for those near {worst}."
        )
    draw = partial(errors.draw_residuals, judged, bins)
    return chart("Errors by size of prediction", sentence, draw, dots_note(judged))


def _confusion_chart(judged: Judged) -> Chart:
    result = confusion(judged)
    is_wrong = result.actual != result.predicted
    worst = int(is_wrong.argmax())
    actual, taken = (quoted(result.labels[at[worst]]) for at in (result.actual, result.predicted))
    part = percent(result.count[worst] / result.count[is_wrong].sum(), 0)
    sentence = f"Its commonest mistake, {part} of them all, is to take {actual} for {taken}."
    is_weighted = bool(np.any(judged.weights != 1))
    note = "Shades are fractions of each actual class." + " Rows count by weight." * is_weighted
    most = _MOST_CLASSES if max(map(len, result.labels)) <= 2 else 12
    draw = partial(errors.draw_confusion, result, most=most)
    return chart("Confusion matrix", sentence, draw, note)


def _spots_chart(evidence: Evidence, rows: Judged, spots: WeakSpots, n_columns: int) -> Chart:
    sentence = (
        f"The {spots.n_rows[0]:,} rows where {_worst_group(rows, spots)} have "
        f"{spots.error[0] / spots.overall:.1f} times the usual error."
    )
    note = sentences(
        "Only groups whose excess is beyond chance are shown. They may overlap.",
        f"The {n_columns} leading columns were tried." * (n_columns < rows.inputs.n_columns),
        evidence.sample_note(rows),
    )
    draw = partial(errors.draw_weak_spots, rows, spots)
    return chart("The hardest groups of rows", sentence, draw, note)

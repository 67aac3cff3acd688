"""Is its confidence honest? Calibration, and the coverage of intervals and sets."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from hornbeam.data.training_table import distinct_rows_of
from hornbeam.diagnostics.errors import Calibration, calibration
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.intervals import (
    Regions,
    cross_validated_regions,
    quantile_coverage,
    regions,
)
from hornbeam.diagnostics.overlap import recorded_rows
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import number, percent, quoted
from hornbeam.learners.validation import conformal
from hornbeam.learners.validation.holdout import RowRelations
from hornbeam.plot import errors
from hornbeam.reporting.blocks import Chart, Listing, Section, Status, chart
from hornbeam.reporting.budget import affordable
from hornbeam.reporting.evidence import Evidence, sentences

_QUESTION = "Is its confidence honest?"
_LEVEL, _PREDICTIONS, _SECONDS, _MOST_ROWS, _FEWEST_ROWS = 0.9, 5, 0.5, 20_000, 50
_TOLERATED_ERROR, _TOLERATED_SHORTFALL, _NOTICEABLE = 0.03, 0.02, 0.05
_Check = tuple[Status, str, list[Chart | Listing]]
"""A verdict, its sentence, and the charts and tables that support it."""


def section(evidence: Evidence) -> Section:
    judged = evidence.judged
    if evidence.is_flattered:
        answer = "Only rows that it was not fitted on can tell."
        return Section("certainty", _QUESTION, "note", answer)
    checks, note = list[_Check](), _why_no_coverage(evidence)
    did_calibrate = note is None and _did_calibrate(evidence)
    found = None if note else _regions(evidence, did_calibrate)
    if note is None and (found is None or _LEVEL not in found.by_level):
        found, note = None, f"These are too few rows to check its 90% {_regions_name(judged)}."
    if judged.kind == "classes":
        result = calibration(judged, focus=evidence.focus)
        checks.append(_probabilities(result, len(judged), has_table=found is None))
    elif judged.kind == "quantiles":
        checks.append(_quantiles(judged))
    if found is not None:
        method = f"No row helped to set the {_regions_name(judged)} that it is checked against."
        scope = sentences(method * did_calibrate, evidence.sample_note(found.judged))
        checks.append(_coverage(found, scope or None))
    if not checks:
        return Section("certainty", _QUESTION, "note", str(note))
    statuses, answers, blocks = zip(*checks, strict=True)
    overall = min(statuses, key=("check", "note", "good").index)
    if overall == "good" and evidence.leak_search.leaks:
        overall, answers = "note", (*answers, "That holds only if nothing leaks.")
    return Section("certainty", _QUESTION, overall, sentences(*answers), [*chain(*blocks)], note)


def _regions_name(judged: Judged) -> str:
    return "intervals" if judged.labels is None else "prediction sets"


def _did_calibrate(evidence: Evidence) -> bool:
    """Whether the model's intervals or sets were made from its errors on these rows."""
    if not evidence.is_new:
        return True
    seen = recorded_rows(evidence.model.fitted_.calibrated().records, evidence.given)
    return seen is not None and seen.fraction > 0.5


def _regions(evidence: Evidence, did_calibrate: bool) -> Regions | None:
    judged = evidence.judged
    if not did_calibrate:
        cost = evidence.budget.predicting * _PREDICTIONS
        return regions(judged.sample(affordable(_SECONDS, cost, 500, _MOST_ROWS)))
    chosen = sample_rows(len(judged), conformal.MOST_ROWS)
    rows, places = judged.take(chosen), np.arange(len(chosen))
    if evidence.validation is not None:
        relations = replace(evidence.validation.relations.only(chosen), rows=places)
    else:
        distinct = distinct_rows_of(rows.inputs.table, places, rows.y[None])
        relations = RowRelations.of(places, distinct=distinct)
    return cross_validated_regions(rows, relations)


def _why_no_coverage(evidence: Evidence) -> str | None:
    model, what = evidence.model, _regions_name(evidence.judged)
    if not hasattr(model, "calibrate"):
        return f"{type(model).__name__} gives no {what}; forests, boosters and Auto models do."
    if not model.is_calibrated_:
        return f"It gives no {what} yet. Call calibrate(X, y) with rows that it was not fitted on."
    if not evidence.is_new and model.fitted_.calibrated().records:
        return f"Its {what} can be checked only on rows that were in neither fit nor calibrate."
    if not model.fitted_.calibrated().scores.suffice_for(_LEVEL):
        return f"It has too few held-out rows for 90% {what}. Call calibrate(X, y) with more."
    return None


def _points(fraction: float) -> str:
    size = number(100 * fraction, digits=2)
    return f"{size} point{'s' * (size != '1')}"


def _probabilities(result: Calibration, n_rows: int, has_table: bool) -> _Check:
    excess = np.maximum(result.low - result.promised, result.promised - result.high).clip(0)
    differences = np.abs(result.observed - result.promised)
    worst = int(np.argmax(differences * np.sqrt(result.share) if excess.any() else differences))
    promised, observed = percent(result.promised[worst], 0), percent(result.observed[worst], 0)
    if result.label is None:
        example = f"where it is {promised} sure, it is right {observed} of the time"
    else:
        label = quoted(result.label)
        example = f"where it gives {label} a probability of {promised}, it occurs in {observed}"
    size = f"off by {_points(result.gap)} on average"
    # For a rare class, an error of a few points is as large as the probabilities themselves.
    rarer = min(rate := float(result.share @ result.observed), 1 - rate) if result.label else 1
    tolerated = min(_TOLERATED_ERROR, max(rarer, 0.001) / 4)
    status: Status = "good"
    if result.gap > tolerated and result.share @ excess > tolerated / 3:
        status, answer = "check", f"Do not take its probabilities at face value: {example}."
    elif result.gap > _NOTICEABLE or n_rows < _FEWEST_ROWS:
        status, answer = "note", f"Its probabilities are {size}, but so few rows prove little."
    else:
        answer = f"Its probabilities are {size}."
    sentence = f"They are {size}; for example, {example}."
    note = "Rows are grouped by probability. The bars are 95% confidence intervals."
    draw = partial(errors.draw_calibration, result)
    figure = chart("Calibration", sentence, draw, note)
    columns = (map(percent, part) for part in (result.promised, result.observed, result.share))
    header, rows = ["Probability", "Observed", "Rows"], list(zip(*columns, strict=True))
    return (
        status,
        answer,
        [figure, *[Listing("Bin by bin", None, header, rows, (1, 2))] * has_table],
    )


def _quantiles(judged: Judged) -> _Check:
    result = quantile_coverage(judged)
    differences = np.abs(result.observed - result.promised)
    is_off = (result.promised < result.low) | (result.promised > result.high)
    worst = int(differences.argmax())
    answer = (
        f"{percent(result.observed[worst])} of the rows are under its "
        f"{number(result.promised[worst], digits=6)} quantile"
        f"{', which is the furthest off' * (len(differences) > 1)}."
    )
    status: Status = "check" if np.any(is_off & (differences > _TOLERATED_ERROR)) else "good"
    sentence = f"The fraction of rows under a quantile is off by {_points(differences.mean())}"
    sentence += " on average." if len(differences) > 1 else "."
    draw = partial(errors.draw_coverage, result, of_quantiles=True)
    note = "The bars are 95% confidence intervals."
    return status, answer, [chart("Quantiles against outcomes", sentence, draw, note)]


def _coverage(found: Regions, note: str | None) -> _Check:
    rows, result = found.judged, found.coverage()
    at, what = result.promised.tolist().index(_LEVEL), _regions_name(rows)
    answer = f"Its 90% {what} hold the truth in {percent(result.observed[at])} of rows"
    status: Status = "good" if len(rows) >= _FEWEST_ROWS else "note"
    if result.high[at] < _LEVEL and result.observed[at] < _LEVEL - _TOLERATED_SHORTFALL:
        status, answer = "check", f"{answer}, which is too few"
    if rows.labels is None:
        ends = np.array([result.promised, result.observed]).T[[0, -1]].ravel()
        sentence = "{:.0%} intervals cover {:.1%} of rows, and {:.0%} ones {:.1%}.".format(*ends)
    else:
        sentence = f"To be 90% sure, it names {result.size[at]:.2f} classes a row on average."
        note = sentences("A set always has the likeliest class, so it may cover more.", note)
    draw = partial(errors.draw_coverage, result)
    figures: list[Chart | Listing] = [chart("Coverage", sentence, draw, note)]
    if rows.labels is None:
        bounds, (is_held, widths) = found.by_level[_LEVEL], found.outcomes(_LEVEL)
        if np.isfinite(widths).all():
            narrow, middle, wide = map(number, np.quantile(widths, [0.1, 0.5, 0.9]))
            answer += f". The median one is {middle} wide"
            sentence = f"The median interval is {middle} wide; most are from {narrow} to {wide}."
            draw = partial(errors.draw_intervals, rows, bounds, is_held)
            figures.append(chart("90% intervals", sentence, draw, note))
    return status, f"{answer}.", figures

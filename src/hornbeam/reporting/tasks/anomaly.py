"""An isolation forest's page: how many rows it flags, which and why, and whether it is right."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels, has_value
from hornbeam.data.targets import read_flags, read_labels
from hornbeam.diagnostics.far_values import far_values
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.scores import Score, Scores, score_one_class
from hornbeam.diagnostics.shap_values import contributions
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.two_classes import RankedRows
from hornbeam.diagnostics.wording import cell, counted, listed, percent, printable
from hornbeam.jit import Array
from hornbeam.plot import anomalies, thresholds
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.page import Tile
from hornbeam.reporting.row_names import RowNames, row_names_of
from hornbeam.reporting.scoring import Scored, score_line, score_tile, score_with_margins, show
from hornbeam.reporting.sections import importances
from hornbeam.reporting.sections.outliers import reasons_chart
from hornbeam.reporting.tasks.findings import Findings, Request

ARGUMENTS = ()
_MOST_LISTED, _MOST_REASONS, _MOST_DRAWN = 10, 3, 2
_TOO_MANY, _USEFUL_AUC, _NEARLY_AS_MANY = 0.2, 0.7, 0.1
_FRACTIONS = (0.001, 0.01, 0.05, 0.1)
_CAUTION = "These say what makes rows unusual, not what makes them wrong or harmful."
_AS_SCORE = "{:.3f}".format


def findings(request: Request) -> Findings:
    model = request.model
    X, y, weights = named_columns(
        model, request.X, y=request.y, sample_weight=request.sample_weight
    )
    rows = read_rows(model, X, weights).with_weight()
    evidence, names = (
        request.evidence(rows),
        row_names_of(request.X, request.row_names, rows.n_given),
    )
    scores, threshold = model.anomaly_score(rows.inputs.X), -model.offset_
    known = None if y is None else _read_anomalies(y, rows)
    fraction, n_flagged = rows.mean(scores > threshold), int(np.count_nonzero(scores > threshold))
    tiles = [
        Tile("Flagged", percent(fraction), "", f"{n_flagged:,} of {counted(len(rows), 'row')}")
    ]
    sections = [_flagged(rows, scores, known)]
    flagged, baseline = Score("flagged", fraction, np.nan), "none, since no row is labelled"
    summary = Scores((flagged,), len(rows), baseline)
    if known is None:
        median = _AS_SCORE(weighted_quantile(scores, 0.5, rows.weights))
        tiles.append(Tile("Threshold", _AS_SCORE(threshold), "", "A higher score is flagged"))
        tiles.append(Tile("Highest score", _AS_SCORE(scores.max()), "", f"The median is {median}"))
    else:
        scored = score_with_margins(partial(_scores, known, scores, threshold), rows.weights)
        summary = scored.scores
        tiles += [score_tile(score, scored.margin(score)) for score in summary.scores[:3]]
        sections.append(_accuracy(scored, _ranked(known, scores, rows.weights), threshold))
    sections.append(_strangest(rows, scores, known, names))
    sections += filter(None, [_far(rows, scores > threshold, names)])
    sections.append(importances.section(evidence, "Which columns drive the scores?", _CAUTION))
    return Findings(evidence, "scores how unusual each row is", summary, tiles, sections)


def _read_anomalies(y: Any, rows: ModelRows) -> Array:
    """Labels of −1 and 1 are read as `predict` gives them."""
    labels, codes = read_labels(y, rows.n_given)
    if labels.tolist() == [-1, 1]:
        known = codes[rows.rows] == 0
    else:
        known = read_flags(y, rows.n_given, "y", "for whether a row is an anomaly")[rows.rows] > 0
    if known.all() or not known.any():
        raise ValueError(
            f"y marks {'every' if known.any() else 'no'} row as an anomaly, so there is nothing to "
            "tell apart. Leave it out."
        )
    return np.asarray(known)


def _ranked(known: Array, scores: Array, weights: Array) -> RankedRows:
    return RankedRows(known, np.column_stack([1 - scores, scores]), weights, 1)


def _least_flagged(threshold: float) -> float:
    """The forest flags a score above its threshold, and `RankedRows` one at it too."""
    return float(np.nextafter(threshold, 2))


def _scores(known: Array, scores: Array, threshold: float, places: Array, weights: Array) -> Scores:
    if np.all(known[places] == known[places[:1]]):
        raise ValueError("These rows all have one label.")
    ranked = _ranked(known[places], scores[places], weights)
    found = score_one_class(ranked, ranked.cells(_least_flagged(threshold)))
    return Scores(found, len(places), "as many rows flagged at random")


def _flagged(rows: ModelRows, scores: Array, known: Array | None) -> Section:
    threshold = -rows.model.offset_
    fraction, count = rows.mean(scores > threshold), int(np.count_nonzero(scores > threshold))
    size = percent(fraction) + " by weight" * bool(np.ptp(rows.weights))
    found = f"{counted(count, 'row')} ({size}) {'scores' if count == 1 else 'score'}"
    answer = sentences(
        f"{found if count else 'No row scores'} above the threshold of {_AS_SCORE(threshold)}.",
        "That is too many to be rare." * (fraction > _TOO_MANY),
        "The threshold is a choice, not a finding: choose one that flags as many rows as you can "
        "look into.",
    )
    low, high = map(_AS_SCORE, weighted_quantile(scores, [0.05, 0.95], rows.weights))
    sentence = (
        f"Nine rows in ten score from {low} to {high}, and the highest {_AS_SCORE(scores.max())}."
    )
    note = "A row scores higher, from 0 to 1, if fewer random splits set it apart from the others."
    figure = chart(
        "Anomaly scores", sentence, partial(anomalies.draw_scores, scores, threshold), note
    )
    status: Status = "check" if fraction > _TOO_MANY else "note"
    blocks: list[Chart | Listing] = [figure, _thresholds_table(rows, scores, known)]
    return Section("flagged", "How many rows are flagged?", status, answer, blocks)


def _thresholds_table(rows: ModelRows, scores: Array, known: Array | None) -> Listing:
    current, lines = -rows.model.offset_, list[list[str | Cell]]()
    others = weighted_quantile(scores, 1 - np.array(_FRACTIONS), rows.weights).round(4)
    # The model's own is often one of these, but for rounding.
    counts, own = (scores > others[:, None]).sum(axis=1), np.count_nonzero(scores > current)
    is_other = (np.abs(counts - own) > _NEARLY_AS_MANY * own) & (np.abs(others - current) >= 1e-4)
    for threshold in np.union1d(others[is_other & (counts > 0)], [current])[::-1]:
        is_flagged = scores > threshold
        name = Cell(f"{threshold:.4f}", "The model's" if threshold == current else None)
        lines.append([name, f"{np.count_nonzero(is_flagged):,}", percent(rows.mean(is_flagged))])
        if known is not None:
            precision = percent(rows.mean(known, is_flagged)) if is_flagged.any() else ""
            lines[-1] += [precision, percent(rows.mean(is_flagged, known))]
    header = ["Threshold", "Flagged", "Of all rows", "Precision", "Recall"][: len(lines[0])]
    note = "To use one, pass it as --threshold, or in Python set offset_ to minus its value."
    return Listing("Other thresholds", None, header, lines, (1, 2, 3, 4), note)


def _accuracy(scored: Scored, ranked: RankedRows, threshold: float) -> Section:
    auc, precision, recall = (scored.scores[name] for name in ("auc", "precision", "recall"))
    status: Status = "good"
    verdict, at_threshold = "Yes, clearly more often than chance.", "It flags no row."
    if not scored.is_better["auc"]:
        status, verdict = "check", "These rows do not show that it beats guessing."
    elif auc.value < _USEFUL_AUC:
        status, verdict = "note", "Only a little more often than chance."
    if not np.isnan(precision.value):
        at_threshold = (
            f"It flags {percent(recall.value)} of the known anomalies. They are "
            f"{percent(precision.value)} of the flagged rows, and {percent(precision.baseline)} of "
            "all rows."
        )
    answer = (
        f"{verdict} A known anomaly scores higher than a normal row in {percent(auc.value)} of "
        f"pairs, where a guess would get 50%. {at_threshold}"
    )
    lines = [score_line(score, scored.margin(score)) for score in scored.scores.scores]
    note = (
        "The baseline flags as many rows at random. ± is two standard errors. The forest never saw "
        "the labels, so its training rows can judge it too."
    )
    table = Listing("Scores", None, ["Measure", "These rows", "Baseline"], lines, (1, 2), note)
    mean = scored.scores["average_precision"]
    sentence = f"Over all thresholds, its precision averages {show(mean, mean.value)}."
    draw = partial(thresholds.draw_ranked_rows, ranked, _least_flagged(threshold), "anomaly")
    blocks: list[Chart | Listing] = [table, chart("Precision-recall curve", sentence, draw)]
    return Section("score", "Does it find the known anomalies?", status, answer, blocks)


def _strangest(rows: ModelRows, scores: Array, known: Array | None, index: RowNames) -> Section:
    question = "Which rows are the strangest?"
    if not np.ptp(scores) and len(rows) > 1:
        return Section("strangest", question, "note", "None stands out: all have the same score.")
    order = np.argsort(-scores, kind="stable")[:_MOST_LISTED]
    top, names = rows.take(order), rows.inputs.names
    parts, n_reasons = contributions(top.inputs), min(_MOST_REASONS, len(names))
    reasons = [
        [at for at in np.argsort(-values, kind="stable")[:n_reasons].tolist() if values[at] > 0]
        for values in parts.values[..., 0]
    ]
    lines: list[list[str | Cell]] = []
    for row, name, columns in zip(order, index.of(top.rows), reasons, strict=True):
        label = [] if known is None else ["Anomaly" if known[row] else "Normal"]
        told = [_reason(rows, row, column) for column in columns]
        lines.append([name, _AS_SCORE(scores[row]), *label, *told, *[""] * (n_reasons - len(told))])
    header = ["Row", "Score", *["Label"] * (known is not None)]
    header += ["Main reason", "Second", "Third"][:n_reasons]
    sentence = "The reasons are the columns that raise a row's score most."
    note = sentences(
        "A common value can still be strange beside the row's other values.", index.note
    )
    blocks: list[Chart | Listing] = [
        Listing("The highest scores", sentence, header, lines, (1,), note, is_wide=True),
        *(
            reasons_chart(top, parts, place, 0, index)
            for place in range(min(_MOST_DRAWN, len(top)))
        ),
    ]
    answer = f"Row {lines[0][0]} has the highest score, {lines[0][1]}."
    if reasons[0]:
        verb = "raises" if len(reasons[0]) == 1 else "raise"
        answer += f" {listed([names[at] for at in reasons[0]])} {verb} it most."
    return Section("strangest", question, "note", answer, blocks)


def _far(rows: ModelRows, is_flagged: Array, index: RowNames) -> Section | None:
    """The page asks this only if there are such values."""
    found = [
        (at, far)
        for at in range(rows.inputs.n_columns)
        for far in far_values(rows.inputs.column(at))
    ]
    if not found:
        return None
    found.sort(key=lambda item: -item[1].distance)
    lines: list[list[str | Cell]] = []
    for at, far in found[:_MOST_LISTED]:
        values, row, n_more = rows.inputs.values(at), far.rows[0], len(far.rows) - 1
        more = f"And {n_more:,} more on this side" if n_more else None
        lines.append(
            [
                printable(rows.inputs.names[at]),
                index.of(rows.rows[[row]])[0],
                Cell(cell(values[row]), more),
                cell(values[far.nearest]),
                "Yes" if is_flagged[row] else "No",
            ]
        )
    names = list(dict.fromkeys(rows.inputs.names[at] for at, _ in found))
    answer = (
        f"Yes, {counted(sum(len(far.rows) for _, far in found), 'value')} in {listed(names)}. "
        "The score can miss such errors, since it stops rising beyond the range of the rows that "
        "the trees sampled."
    )
    header = ["Column", "Row", "Furthest value", "The rest end at", "Flagged"]
    note = sentences(
        f"The {_MOST_LISTED} furthest are listed." * (len(found) > _MOST_LISTED), index.note
    )
    table = Listing("Far values", None, header, lines, (2, 3), note, is_wide=True)
    return Section("far", "Are any values far from the rest?", "check", answer, [table])


def _reason(rows: ModelRows, row: int, at: int) -> Cell:
    """The row's value, and how unusual it is among these rows."""
    column = rows.inputs.column(at)
    values, is_present = rows.inputs.values(at), has_value(column)
    if not is_present[row]:
        detail = f"As in {percent(rows.mean(~is_present))} of rows"
    elif isinstance(column, Labels):
        detail = f"As in {percent(rows.mean(column.codes == column.codes[row]))} of rows"
    else:
        others, own = values[is_present], values[row]
        weights = rows.weights[is_present] / rows.weights[is_present].sum()
        lower, higher = weights[others < own].sum(), weights[others > own].sum()
        side = "Above" if lower >= higher else "Below"
        detail = f"{side} {percent(max(lower, higher)).replace('>', 'at least ')} of its values"
    return Cell(f"{printable(rows.inputs.names[at])} = {cell(values[row], most=80)}", detail)

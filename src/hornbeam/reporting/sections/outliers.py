"""Which rows look wrong? Those whose target is furthest from what the model expects."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from hornbeam.diagnostics.errors import outlier_scores
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.inputs import Inputs
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.shap_values import Contributions, contributions, why_no_shap
from hornbeam.diagnostics.wording import (
    cell,
    counted,
    in_sentence,
    number,
    percent,
    printable,
    quoted,
    signed,
)
from hornbeam.jit import Array
from hornbeam.plot import importances
from hornbeam.reporting.blocks import Chart, Listing, Section, chart
from hornbeam.reporting.budget import affordable
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.row_names import RowNames

_QUESTION = "Which rows look wrong?"
_MOST_ROWS, _MOST_COLUMNS, _SURE, _FAR = 8, 4, 0.9, 5
_TRAINING_SECONDS, _MOST_SECONDS_PER_ROW = 0.4, 0.02


def section(evidence: Evidence, index: RowNames, training_index: RowNames) -> Section:
    judged = evidence.judged
    scores = outlier_scores(judged)
    order = _worst_rows(judged, scores)
    if not len(order):
        return Section("suspects", _QUESTION, "note", "It agrees with every row.")
    answer = _count_far(scores) if judged.labels is None else _count_sure(judged, scores)
    title = "The rows with the largest errors"
    sentence = "Each is an error in the data, or a case that the columns do not explain."
    blocks: list[Chart | Listing] = [_table(evidence, judged, order, index, title, sentence)]
    # One row costs as much as the thirty or so that the kernel takes at once.
    is_quick = evidence.budget.explaining < _MOST_SECONDS_PER_ROW * 1e9
    can_explain = is_quick and not why_no_shap(judged.model)
    if can_explain and (rows := _explainable(evidence, judged.take(order))):
        parts = contributions(rows.inputs, evidence.focus)
        blocks += [_reasons(rows, parts, place, index) for place in range(len(rows))]
    blocks += filter(None, [_training_table(evidence, training_index)])
    note = sentences(
        evidence.sample_note(judged),
        "Each row was predicted by a fit that left it out. Reasons are drawn only if that fit was "
        "kept, since the final model has seen the row." * (judged.held_out is not None),
    )
    return Section("suspects", _QUESTION, "note", answer, blocks, note or None)


def _explainable(evidence: Evidence, listed: Judged) -> Judged | None:
    """Up to two of the rows, paired with the model that made the predictions listed for them."""
    places = np.arange(len(listed))
    if (held_out := listed.held_out) is not None:
        if not (fold := evidence.validation and evidence.validation.fold):
            return None
        listed = replace(listed, inputs=Inputs(fold.model, listed.inputs.X), held_out=None)
        if listed.predicted.shape != held_out.shape:  # The fold lacked a class.
            return None
        places = places[(listed.predicted == held_out).reshape(len(listed), -1).all(axis=1)]
    return listed.take(places[:2]) if len(places) else None


def _count_far(scores: Array) -> str:
    count = int(np.count_nonzero(scores > _FAR))
    return (
        f"It misses {counted(count, 'row') if count else 'no row'} by over {_FAR} times the usual "
        "error for a prediction of that size."
    )


def _count_sure(judged: Judged, scores: Array) -> str:
    sureness = judged.predicted.max(axis=1)
    count = int(np.count_nonzero(scores[sureness >= _SURE] > 0))
    if not count:
        return f"It is never {percent(_SURE, 0)} sure of a label other than the one given."
    answer = f"On {counted(count, 'row')} it is at least {percent(_SURE, 0)} sure of another label"
    expected = round(np.sum(1 - sureness[sureness >= _SURE]))
    return f"{answer}; chance alone would give about {expected:,}."


def _worst_rows(judged: Judged, scores: Array) -> Array:
    wrong = np.flatnonzero(judged.y != judged.answers)
    return wrong[np.argsort(-scores[wrong], kind="stable")[:_MOST_ROWS]]


def _table(
    evidence: Evidence, judged: Judged, order: Array, index: RowNames, title: str, sentence: str
) -> Listing:
    rows, columns = judged.take(order), evidence.ranked_columns[:_MOST_COLUMNS].tolist()
    names, labels = rows.inputs.names, rows.labels
    if labels is None:
        header = ["Actual", "Predicted", "Actual − predicted"]
        scale = np.abs(rows.y - rows.answers).min()
        pairs = zip(rows.y.tolist(), rows.answers.tolist(), strict=True)
        told = [[cell(y, scale), number(guess, scale), signed(y - guess)] for y, guess in pairs]
    else:
        header = ["Label", "Predicted", "How sure"]
        told = [
            [cell(labels[y]), cell(labels[answer]), percent(probabilities[answer])]
            for y, answer, probabilities in zip(rows.y, rows.answers, rows.predicted, strict=True)
        ]
    inputs = [rows.inputs.values(at) for at in columns]
    parts = zip(index.of(rows.rows), told, *inputs, strict=True)
    lines = [[name, *outcome, *map(cell, values)] for name, outcome, *values in parts]
    numeric = [3, *([1, 2] if labels is None else [])]
    numeric += [4 + at for at, values in enumerate(inputs) if values.dtype.kind in "fiu"]
    header = ["Row", *header, *(printable(names[at]) for at in columns)]
    return Listing(title, sentence, header, lines, numeric, index.note, is_wide=True)


def _reasons(rows: Judged, parts: Contributions, place: int, index: RowNames) -> Chart:
    is_multiclass = rows.labels and parts.values.shape[2] > 1
    output = int(rows.answers[place]) if is_multiclass else parts.main_output
    return reasons_chart(rows, parts, place, output, index)


def reasons_chart(
    rows: ModelRows, parts: Contributions, place: int, output: int, index: RowNames
) -> Chart:
    values = parts.values[place, :, output]
    at = int(np.abs(values).argmax())
    value = in_sentence(rows.inputs.values(at)[place])
    sentence = (
        f"The largest effect is from {quoted(rows.inputs.names[at])}, which is "
        f"{value}: it {'raises' if values[at] > 0 else 'lowers'} "
        f"the {parts.subject(output, quoted)} by {number(abs(values[at]))}."
    )
    note = "Each bar is a column's SHAP value." + " The offset is left out." * bool(rows.options)
    draw = partial(importances.draw_waterfall, parts, place, output, 6)
    return chart(f"Its reasons for row {index.of(rows.rows)[place]}", sentence, draw, note)


def _training_table(evidence: Evidence, index: RowNames) -> Listing | None:
    training = evidence.training
    if training is None or not evidence.is_new:
        return None
    rows = training
    if not hasattr(evidence.model, "oof_prediction_"):
        rows = training.sample(affordable(_TRAINING_SECONDS, evidence.budget.by_member, 500))
    held = rows.with_held_out()
    if held is None or not len(order := _worst_rows(held, outlier_scores(held))):
        return None
    sentence = sentences(
        "Each is predicted by the members that were fitted without it.",
        f"From a sample of {len(rows):,} of the {len(training):,}." * (len(rows) < len(training)),
    )
    return _table(evidence, held, order, index, "The worst training rows", sentence)

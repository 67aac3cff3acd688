"""Has the data changed? What these rows hold that the training rows did not."""

from __future__ import annotations

import numpy as np

from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.novelty import Change, changes
from hornbeam.diagnostics.wording import counted, joined, number, percent, printable, quoted
from hornbeam.reporting.blocks import Cell, Listing, Section, Status
from hornbeam.reporting.evidence import Evidence, sentences

_QUESTION = "Has the data changed?"
_MOST_LISTED, _WORTH_CHECKING, _FEWEST_JUDGED, _MOST_CELLS = 15, 0.02, 10, 3_000_000
_PHRASES = {
    "new categories": "has categories that it does not know in {} of rows",
    "new gaps": "has gaps in {} of rows, where training had none",
    "more gaps": "has gaps in {} of rows, more than in training",
    "out of range": "is outside the range of training in {} of rows",
    "shifted": "has shifted",
}


def section(evidence: Evidence) -> Section:
    if not evidence.is_new:
        answer = "These are the training rows. A report on later ones would tell."
        return Section("changes", _QUESTION, "note", answer)
    training, columns = evidence.training, evidence.checked_columns.tolist()
    rows = evidence.given.sample(max(_MOST_CELLS // len(columns), 20_000))
    earlier = training.inputs.X if training else None
    found = changes(evidence.model, rows.inputs.X, earlier, columns=columns).changes
    limit = (
        "Pass train= to compare gaps, ranges and distributions too." if training is None else None
    )
    scope = sentences(evidence.sample_note(rows), evidence.columns_note)
    if not found:
        answer = "No. No column has new categories or gaps, a wider range or a clear shift."
        if training is None:
            answer = "It knows every category that is here."
        status: Status = "note" if limit else "good"
        return Section("changes", _QUESTION, status, sentences(answer, limit, scope))
    first = found[0]
    answer = f"{quoted(first.column)} {_PHRASES[first.kind].format(percent(first.share))}."
    others = [quoted(name) for name in dict.fromkeys(own.column for own in found)][1:]
    if others:
        answer += f" {joined(others)} {'differs' if len(others) == 1 else 'differ'} too."
    is_minor = first.share < _WORTH_CHECKING
    judged = evidence.judged
    show = number if judged.labels is None else percent
    table = Listing(
        "What is new",
        f"Over all rows, its {'mean error' if judged.labels is None else 'share of wrong answers'} "
        f"is {show(judged.mean(judged.errors))}.",
        ["Column", "Change", "Rows", "Error there"],
        [_line(change, rows, judged) for change in found[:_MOST_LISTED]],
        (2, 3),
        sentences(
            f"{len(found) - _MOST_LISTED:,} smaller changes are not listed."
            * (len(found) > _MOST_LISTED),
            "An unknown category is treated as a gap, and trees do not extend a trend.",
            limit,
            scope,
        ),
        is_wide=True,
    )
    answer = f"{'Hardly' if is_minor else 'Yes'}. {answer}"
    return Section("changes", _QUESTION, "note" if is_minor else "check", answer, [table])


def _line(change: Change, rows: Judged, judged: Judged) -> list[str | Cell]:
    is_touched = np.isin(judged.rows, rows.rows[change.rows])
    error = ""
    if is_touched.sum() >= _FEWEST_JUDGED:
        error = (number if judged.labels is None else percent)(
            judged.mean(judged.errors, is_touched)
        )
    count = (
        Cell(percent(change.share), counted(len(change.rows), "row")) if len(change.rows) else ""
    )
    return [
        printable(change.column, 40),
        Cell(change.kind.capitalize(), change.detail),
        count,
        error,
    ]

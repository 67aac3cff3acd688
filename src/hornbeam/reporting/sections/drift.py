"""Has the data changed? What these rows hold that the training rows did not."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import Labels
from hornbeam.diagnostics.drift import Change, changes
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.wording import counted, joined, listed, number, percent, printable, quoted
from hornbeam.reporting.blocks import Cell, Listing, Section, Status
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.table_evidence import TableEvidence

_QUESTION = "Has the data changed?"
_MOST_LISTED, _WORTH_CHECKING, _FEWEST_JUDGED, _MOST_CELLS = 15, 0.02, 10, 3_000_000
_MANY_VALUES = 20
_PHRASES = {
    "new categories": "has categories that it does not know in {} of rows",
    "new missing values": "is missing in {} of rows, and never was in training",
    "more missing values": "is missing in {} of rows, more than in training",
    "out of range": "is outside the range of training in {} of rows",
    "shifted": "has shifted",
}


def section(evidence: TableEvidence[Any]) -> Section:
    if not evidence.is_new:
        answer = "These are the training rows. A report on later ones would tell."
        return Section("changes", _QUESTION, "note", answer)
    training, names = evidence.training, evidence.given.inputs.names
    rows = evidence.given.sample(max(_MOST_CELLS // len(evidence.checked_columns), 20_000))
    passed = _always_new(evidence, rows)
    columns = [at for at in evidence.checked_columns.tolist() if at not in passed]
    earlier = training.inputs.X if training else None
    result = changes(evidence.model, rows.inputs.X, earlier, columns=columns)
    found, unchecked = result.changes, _unchecked_note(result.unchecked)
    if training and isinstance(rows, Judged) and rows.queries is not None:
        found = _confirmed_by_query(found, rows, training, columns)
    limit = "With the training rows (train=, or --train) it compares missing values and ranges too."
    limit *= training is None
    scope = sentences(evidence.sample_note(rows), evidence.columns_note)
    if passed:
        skipped = listed([names[at] for at in passed])
        scope = sentences(f"New values are expected in {skipped}, and are not counted.", scope)
    if not found:
        answer = "No. No column has clearly more new categories or missing values, a wider range "
        answer += "or a shift."
        if training is None:
            where = "of the other columns" if passed else "here"
            answer = unchecked or f"It knows every category {where}."
        status: Status = "note" if limit or evidence.is_flattered or not columns else "good"
        return Section("changes", _QUESTION, status, sentences(answer, scope, limit))
    found = tuple(sorted(found, key=lambda one: one.may_be_chance or one.share < _WORTH_CHECKING))
    first = found[0]
    answer = f"{quoted(first.column)} {_PHRASES[first.kind].format(percent(first.share))}."
    others = [quoted(name) for name in dict.fromkeys(change.column for change in found)][1:]
    is_minor = first.share < _WORTH_CHECKING
    if others:
        answer += f" {joined(others)} {'differs' if len(others) == 1 else 'differ'}"
        answer += " a little too." if is_minor else " too."
    has_errors = isinstance(evidence.judged, Judged) and evidence.judged.kind != "ranking"
    judged = evidence.judged if has_errors else None
    header, overall = ["Column", "Change", "Rows"], None
    if judged is not None:
        header.append("Error there")
        overall = f"Over all rows, its {judged.error_name} is {_error(judged, slice(None))}."
    lines = [_line(change, rows, judged) for change in found[:_MOST_LISTED]]
    rest = f"{len(found) - len(lines):,} more changes are not listed." * (len(found) > len(lines))
    effect = "An unknown category is treated as missing, and trees do not extend a trend."
    note = sentences(rest, effect, unchecked, limit, scope)
    table = Listing("What is new", overall, header, lines, (2, 3), note, is_wide=True)
    if is_minor:
        return Section("changes", _QUESTION, "note", f"Hardly. {answer}", [table])
    if first.may_be_chance:
        answer = f"Perhaps. {answer} Rare categories do that by chance; the training rows can tell."
        return Section("changes", _QUESTION, "note", answer, [table])
    return Section("changes", _QUESTION, "check", f"Yes. {answer}", [table])


def _unchecked_note(columns: tuple[str, ...]) -> str | None:
    if not columns:
        return None
    return (
        f"{listed(list(columns))} cannot be checked for new categories without the training rows, "
        "because the model keeps no list of those that it saw."
    )


def _always_new(evidence: TableEvidence[Any], rows: ModelRows) -> list[int]:
    """The columns to skip: ids and, without training rows to compare, text that seldom repeats."""
    ids, names = {found.column for found in evidence.ids}, rows.inputs.names

    def has_many_values(at: int) -> bool:
        if evidence.training or not isinstance(column := rows.inputs.column(at), Labels):
            return False
        codes = column.codes[column.codes >= 0]
        return len(np.unique(codes)) > max(len(codes) / 2, _MANY_VALUES)

    checked = evidence.checked_columns.tolist()
    return [at for at in checked if names[at] in ids or has_many_values(at)]


def _confirmed_by_query(
    found: tuple[Change, ...], rows: Judged, training: Judged, columns: list[int]
) -> tuple[Change, ...]:
    """A query's rows are alike, so what rests on counting must hold with one row of each."""

    def one_each(table: Judged) -> Any:
        if table.queries is None:
            return table.inputs.X
        order = np.random.default_rng(0).permutation(len(table))
        return table.inputs.take(order[np.unique(table.queries[order], return_index=True)[1]]).X

    again = changes(rows.model, one_each(rows), one_each(training), columns=columns).changes
    sure = {change[:2] for change in again}
    return tuple(change for change in found if change.kind.startswith("new") or change[:2] in sure)


def _error(judged: Judged, among: Any) -> str:
    return (number if judged.labels is None else percent)(judged.mean(judged.errors, among))


def _line(change: Change, rows: ModelRows, judged: Judged | None) -> list[str | Cell]:
    line: list[str | Cell] = [
        printable(change.column),
        Cell(change.kind.capitalize(), change.detail),
        Cell(percent(change.share), counted(len(change.rows), "row")) if len(change.rows) else "",
    ]
    if judged is not None:
        is_touched = np.isin(judged.rows, rows.rows[change.rows])
        line.append(_error(judged, is_touched) if is_touched.sum() >= _FEWEST_JUDGED else "")
    return line

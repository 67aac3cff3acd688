"""Could the score be too good? Rows shared with training, stand-ins for the target, and ids."""

from __future__ import annotations

from hornbeam.diagnostics.leaks import likely_ids, likely_leaks
from hornbeam.diagnostics.wording import joined, percent, printable, quoted
from hornbeam.reporting.blocks import Listing, Section
from hornbeam.reporting.evidence import Evidence, sentences

_QUESTION = "Is anything leaking?"
_MOST_CELLS, _FEWEST_ROWS, _MOST_LISTED = 1_000_000, 20, 20


def section(evidence: Evidence) -> Section:
    # The larger table tells more; a held-out part of a row number no longer looks like one.
    rows = max(evidence.given, evidence.training or evidence.given, key=len)
    columns = evidence.checked_columns
    table = rows.inputs.subset(columns)
    few = rows.sample(max(_MOST_CELLS // len(columns), 2_000))
    leaks = likely_leaks(few.inputs.subset(columns), few.y, is_classes=rows.labels is not None)
    ids = likely_ids(table)
    problems, listed = [], []
    shared = evidence.overlap
    if shared and shared.is_beyond_chance and evidence.is_new:
        problems.append(f"{percent(shared.share)} of these rows are also training rows.")
        listed.append(
            [
                "Shared rows",
                f"{percent(shared.share)} of these rows are in the training table, with the same "
                f"outcome, where {percent(shared.natural)} of its own rows repeat. Take them out, "
                "and judge the model again.",
            ]
        )
    if leaks:
        names = joined([quoted(found.column) for found in leaks])
        verb = "alone predicts" if len(leaks) == 1 else "each predict"
        problems.append(f"{names} {verb} the target almost perfectly.")
    if ids:
        names = joined([quoted(found.column) for found in ids])
        problems.append(f"{names} {'looks like an id' if len(ids) == 1 else 'look like ids'}.")
    kinds = {"leak": "Likely leak", "id": "Likely id"}
    listed += [[kinds[own.kind], printable(own.sentence, 400)] for own in [*leaks, *ids]]
    if problems:
        more = f"{len(listed) - _MOST_LISTED:,} more are not listed." * (len(listed) > _MOST_LISTED)
        note = sentences(
            "A column that is not known when a prediction is needed makes the score a promise "
            "that cannot be kept. Fit again without it to see what remains." * bool(leaks or ids),
            more,
            evidence.columns_note,
        )
        header = ["Finding", "Why"]
        block = Listing("What to check", None, header, listed[:_MOST_LISTED], (), note, True)
        return Section("leaks", _QUESTION, "check", sentences(*problems), [block])
    if len(rows) < _FEWEST_ROWS:
        return Section("leaks", _QUESTION, "note", "There are too few rows to tell.")
    answer = sentences(
        "No sign of it. No column gives the target away alone, and none looks like an id.",
        _about_rows(evidence),
        evidence.columns_note,
    )
    return Section("leaks", _QUESTION, "good", answer)


def _about_rows(evidence: Evidence) -> str | None:
    shared = evidence.overlap
    if shared is None or not evidence.is_new:
        return None
    if shared.share == 0:
        return "No row is shared with training."
    return f"{percent(shared.share)} of rows repeat a training row, as chance would have it."

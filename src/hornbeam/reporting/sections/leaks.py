"""Is anything leaking? Training rows among the test rows, leaks of the target, and ids."""

from __future__ import annotations

import numpy as np

from hornbeam.diagnostics.inputs import has_external_members
from hornbeam.diagnostics.wording import listed, percent
from hornbeam.reporting.blocks import Listing, Section
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.scoring import Scored

_QUESTION = "Is anything leaking?"
_MOST_LISTED, _MOST_GAIN_UNCHECKED = 20, 0.05


def section(evidence: Evidence, scored: Scored) -> Section:
    leaks, ids = evidence.leak_search.leaks, evidence.ids
    problems, lines = [], []
    if evidence.seen and evidence.basis == "mixed":
        problems.append(f"{evidence.seen.describe()}.")
        remedy = "Take them out, and make the report again."
        if evidence.seen.are_repeats:
            problems[0] += (
                " It does clearly better on them, so split by groups, with the copies of a row in "
                "one group, and pass groups= to fit."
            )
            remedy = "Only such a split gives a fair score. GroupShuffleSplit makes one."
        if not evidence.seen.is_exact:
            remedy += " That is estimated from the model's record of its training rows."
        lines.append(["Training rows", f"{problems[0]} {remedy}"])
    if leaks:
        names = listed([found.column for found in leaks])
        problems.append(f"{names} seem{'s' * (len(leaks) == 1)} to give the target away.")
    if ids:
        names = listed([found.column for found in ids])
        problems.append(f"{names} {'looks like an id' if len(ids) == 1 else 'look like ids'}.")
    kinds = {"leak": "Likely leak", "id": "Likely id"}
    lines += [[kinds[found.kind], found.sentence] for found in [*leaks, *ids]]
    doubt = None if leaks else _doubt(evidence, scored)
    if problems:
        note = sentences(
            "A column that is not known when a prediction is needed makes the score too "
            "good. Fit again without it to see what remains." * bool(leaks or ids),
            f"{_MOST_LISTED} of {len(lines):,} are listed." * (len(lines) > _MOST_LISTED),
            evidence.columns_note,
        )
        header = ["Finding", "Why"]
        block = Listing("What to check", None, header, lines[:_MOST_LISTED], (), note, True)
        return Section("leaks", _QUESTION, "check", sentences(*problems, doubt), [block])
    clear = "No sign of it. No column gives the target away alone, and none looks like an id."
    answer = sentences(doubt or clear, _about_rows(evidence), evidence.columns_note)
    return Section("leaks", _QUESTION, "note" if doubt or evidence.is_flattered else "good", answer)


def _doubt(evidence: Evidence, scored: Scored) -> str | None:
    """Why finding no leak does not clear the columns."""
    search = evidence.leak_search
    if not search.can_tell:
        return "Too few rows differ in their target to tell whether a column gives it away."
    if search.strong:
        first, *others = search.strong
        names = listed([found.column for found in others]) if others else None
        return sentences(
            first.sentence,
            names and f"{names} also {'tells' if len(others) == 1 else 'tell'} much of it.",
            "Such a column may be fine, but make sure that it is known before the outcome is.",
        )
    if scored.is_near_perfect and not evidence.is_flattered:
        return (
            "No column gives the target away alone, but the model is nearly perfect. Unless the "
            "task is easy, several may do so together."
        )
    if evidence.columns_note and _unchecked_gain(evidence) > _MOST_GAIN_UNCHECKED:
        return "No column that was checked gives the target away, but the model also uses others."
    return None


def _unchecked_gain(evidence: Evidence) -> float:
    if has_external_members(evidence.model):
        return 1.0
    return float(np.delete(evidence.model.feature_importances_, evidence.checked_columns).sum())


def _about_rows(evidence: Evidence) -> str | None:
    shared = evidence.overlap
    if shared is None or not evidence.is_new:
        return None
    if shared.fraction == 0:
        return "No row is also a training row."
    return (
        f"{percent(shared.fraction)} of these rows equal a training row, and "
        f"{percent(shared.natural)} of the training rows equal another."
    )

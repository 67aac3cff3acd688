"""Which words of a column of free text move the predictions most?"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.diagnostics.wording import number, quoted
from hornbeam.reporting.blocks import Listing
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.table_evidence import Drivers, TableEvidence

_MOST_ROWS, _WORDS_PER_ROW, _LISTED_EACH_WAY = 200, 20, 5


def listings(evidence: TableEvidence[Any], found: Drivers) -> dict[str, Listing]:
    """By the name of each column that the model reads as free text."""
    if not getattr(found.model, "text_features_", None):
        return {}
    rows = evidence.sample(_MOST_ROWS)
    effects = found.model.explain_words(rows.inputs.X, _WORDS_PER_ROW)
    values, subject = effects.value, "the raw prediction"
    if rows.labels is not None:
        subject = f"the score of {quoted(rows.labels[evidence.focus])}"
        values = (
            values[:, evidence.focus] if values.ndim == 2 else values * (2 * evidence.focus - 1)
        )
    elif values.ndim == 2:
        values, subject = values.mean(axis=1), "the mean of the raw predictions"
    note = sentences(f"The words that move {len(rows):,} rows most in total.", found.trees_note)
    by_column = {}
    for name in dict.fromkeys(effects.column.tolist()):
        is_here = effects.column == name
        words, places = np.unique(effects.words[is_here], return_inverse=True)
        totals, counts = np.bincount(places, values[is_here]), np.bincount(places)
        order = np.argsort(-totals, kind="stable")
        raising, lowering = order[totals[order] > 0], order[totals[order] < 0]
        lines = [
            [quoted(words[at]), f"{counts[at]:,}", number(totals[at] / counts[at], digits=2)]
            for at in (*raising[:_LISTED_EACH_WAY], *lowering[-_LISTED_EACH_WAY:])
        ]
        title, sentence = f"The words of {quoted(name)}", f"What each adds to {subject}."
        by_column[name] = Listing(
            title, sentence, ["Words", "Rows", "Mean effect"], lines, (1, 2), note
        )
    return by_column

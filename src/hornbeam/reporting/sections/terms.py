"""What does each column add? An additive model's curves and tables."""

from __future__ import annotations

from functools import partial

import numpy as np

from hornbeam.diagnostics.terms import ShownTerm, show_term
from hornbeam.diagnostics.wording import alike, number, printable, quoted, signed
from hornbeam.estimators.additive import Additive
from hornbeam.plot import additive
from hornbeam.reporting.blocks import Chart, Section, chart
from hornbeam.reporting.evidence import Evidence, sentences

_QUESTION = "What does each column add?"
_MOST_TERMS = 12


def section(evidence: Evidence) -> Section | None:
    model = evidence.model
    if not isinstance(model, Additive):
        return None
    if not (terms := model.terms_):
        return Section("terms", _QUESTION, "note", "Nothing: it has no terms.")
    output = model.classes_[evidence.focus] if model.fitted_.task.has_two_classes else None
    shown = [show_term(model, name, terms[name], output) for name in list(terms)[:_MOST_TERMS]]
    n_pairs, is_multiplied = sum(len(term.axes) == 2 for term in terms.values()), shown[0].neutral
    how = "a base rate times a multiplier" if is_multiplied else "a constant plus a value"
    subject = "score of a class" if hasattr(model, "classes_") else "prediction"
    subject = "log-odds" if output is not None else subject
    answer = sentences(
        f"The {subject} is {how} from each term, and nothing else"
        f"{' but the offset' * model.fitted_.needs_offset}.",
        f"Of its {len(terms):,} terms, {quoted(shown[0].name)} varies most." * (len(terms) > 1),
    )
    note = sentences(
        f"The {_MOST_TERMS} that vary most are drawn, and terms() has all."
        * (len(terms) > len(shown)),
        "Bands and error bars are 95% intervals, and grey bars show where the training rows lie.",
        "Each chart has its own scale.",
        "A pair's table adds to those of its two columns." * bool(n_pairs),
    )
    return Section("terms", _QUESTION, "note", answer, list(map(_term_chart, shown)), note)


def _term_chart(term: ShownTerm) -> Chart:
    """Its sentence is about all the cells that had training rows."""
    places = np.argwhere(term.weights > 0)
    sentence = "No cell had training rows."
    if len(places):
        values = term.values[tuple(places.T)]
        output = int(np.ptp(values, axis=0).argmax())
        values, scale = values[:, output], float(np.ptp(values[:, output]))
        write = (
            partial(number, scale=scale) if term.neutral else partial(signed, write=alike(values))
        )
        low, high = (
            f"{_name_cell(term, places[at].tolist())} ({write(values[at])})"
            for at in (values.argmin(), values.argmax())
        )
        is_named = len(term.outputs) > 1 or "{}" in term.unit
        whose = f" for {quoted(term.output_names[output])}" * is_named
        subject = f"The {'multiplier' if term.neutral else 'value'}{whose}"
        sentence = f"{subject} is lowest at {low} and highest at {high}."
        sentence = sentence if scale else f"{subject} is always {write(values[0])}."
    return chart(printable(term.name), sentence, partial(additive.draw_term, term), size=(4.7, 3))


def _name_cell(term: ShownTerm, place: list[int]) -> str:
    labels = []
    for cells, at in zip(term.sides, place, strict=True):
        is_missing = cells.has_missing and at == len(cells.labels) - 1
        is_category = cells.bounds is None and not is_missing
        labels.append(quoted(cells.labels[at]) if is_category else cells.labels[at])
    return " with ".join(labels)

"""What was fitted, and on what: the opening lines and the appendix."""

from __future__ import annotations

import inspect
import re
from typing import Any

import numpy as np

from hornbeam.core.model import LEAF
from hornbeam.data.columns import Column, Labels, Times, plain_values
from hornbeam.diagnostics.inputs import gaps, has_external_members
from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.wording import cell, counted, joined, number, percent, printable, quoted
from hornbeam.estimators.tree import DecisionTree
from hornbeam.reporting.blocks import Cell, Listing
from hornbeam.reporting.evidence import Evidence, sentences

_MOST_COLUMNS, _MOST_ROWS = 60, 50_000
_UNTOLD = ("n_jobs", "verbose", "callbacks")
_BASES = {
    "held out": "It is judged here on {} that it has not seen.",
    "unchecked": "It is judged here on {}, taken to be held out.",
    "out of fold": "It is judged here on {} of training, each by a fit that left it out.",
    "out of bag": "It is judged here on {} of training, each by the trees that never drew it.",
    "mixed": "It is judged here on {}, of which it has seen some.",
    "training": "It is judged here on {} that it was fitted on.",
}


def model_name(model: Any) -> str:
    source = getattr(model, "source_", None)
    if source is None:
        return type(model).__name__
    return f"{printable(str(source))} {'classifier' if hasattr(model, 'classes_') else 'model'}"


def _size(model: Any) -> str:
    if has_external_members(model):
        return f"{len(model):,} × {type(model.estimators_[0]).__name__}"
    return counted(model.model_.n_trees, "tree")


def lead(evidence: Evidence) -> str:
    given, training, model = evidence.given, evidence.training, evidence.model
    task = "predicts an amount"
    if given.kind == "ranking":
        task = "orders the rows of a query"
    elif given.kind == "quantiles":
        shares = [number(share, digits=6) for share in model.quantiles_]
        task = f"predicts the {joined(shares, 5)} quantile{'s' * (len(shares) > 1)} of an amount"
    elif given.labels is not None:
        known = given.labels[: len(model.classes_)]
        task = f"chooses among {counted(len(known), 'class', 'classes')}"
        if len(known) == 2:
            task = f"tells {quoted(known[evidence.focus])} from {quoted(known[1 - evidence.focus])}"
    records = model.fitted_.training_rows  # `training` may be a sample.
    n_fitted = records[0].n_rows if len(records) == 1 else len(training or ())
    fitted = f", fitted on {counted(n_fitted, 'row')}," if training else ""
    basis = _BASES[evidence.basis]
    rows = counted(len(evidence.judged), "row")
    if len(evidence.judged) < len(given):
        rows = f"{len(evidence.judged):,} of the {len(given):,} rows"
    size = "" if isinstance(model, DecisionTree) else f" of {_size(model)}"
    return sentences(
        f"This {model_name(model)}{size}{fitted} {task}, using "
        f"{counted(given.inputs.n_columns, 'column')}.",
        basis.format(rows),
        _about_validation(evidence),
        "So few rows leave much to chance." * evidence.is_thin,
    )


def _about_validation(evidence: Evidence) -> str | None:
    if (known := evidence.validation) is None:
        return None
    return f"The scores are of {counted(known.scores.n_rows, 'held-out row')} ({known.method})."


def appendix(evidence: Evidence) -> list[Listing]:
    return [_model_table(evidence.model), _rows_table(evidence), _columns_table(evidence)]


def _setting(value: Any) -> str:
    text = getattr(value, "__name__", None) if callable(value) else None
    return printable(text or re.sub(r"\s+", " ", repr(value)))


def _model_table(model: Any) -> Listing:
    rows: list[list[str | Cell]] = [["Kind", model_name(model)], ["Size", _size(model)]]
    if not has_external_members(model):
        rows.append(["Leaves", f"{np.count_nonzero(model.model_.nodes['feature'] == LEAF):,}"])
    if getattr(model, "stopped_early_", False) is True:
        rows.append(["Stopped early", f"After {counted(model.n_estimators_, 'round')}"])
    if hasattr(model, "cv_loss_"):
        loss = "log loss" if hasattr(model, "classes_") else "RMSE"
        rows.append([f"Cross-validated {loss}", number(model.cv_loss_)])
    defaults = inspect.signature(type(model).__init__).parameters
    changed = [
        [name, _setting(value)]
        for name, value in model.get_params(deep=False).items()
        if name not in _UNTOLD and _setting(value) != _setting(defaults[name].default)
    ]
    note = (
        None
        if hasattr(model, "source_")
        else f"{'Other' if changed else 'All'} settings are the defaults."
    )
    return Listing("The model", None, ["Setting", "Value"], [*rows, *changed], (), note)


def _rows_table(evidence: Evidence) -> Listing:
    tables = {"These rows": evidence.given}
    if evidence.training is not None and evidence.is_new:
        tables["Training"] = evidence.training
    given = evidence.given
    lines = [["Rows", *(f"{len(own):,}" for own in tables.values())]]
    if any(len(own) < own.n_given for own in tables.values()):
        lines.append(
            ["Left out, of weight 0", *(f"{own.n_given - len(own):,}" for own in tables.values())]
        )
    if any(np.any(own.weights != 1) for own in tables.values()):
        lines.append(["Total weight", *(number(own.weights.sum()) for own in tables.values())])
    if given.labels is None:
        scale = float(given.y.std())
        for name, summary in (("Lowest", np.min), ("Mean", None), ("Highest", np.max)):
            values = (summary(own.y) if summary else own.mean(own.y) for own in tables.values())
            lines.append([f"{name} target", *(number(float(value), scale) for value in values)])
        return Listing("The rows", None, ["", *tables], lines, (1, 2))
    totals = np.bincount(given.y, given.weights, len(given.labels))
    for at in np.argsort(-totals, kind="stable")[:6]:
        label = given.labels[at]
        lines.append([quoted(label), *(_share_of(own, label) for own in tables.values())])
    note = f"The commonest 6 of {len(totals):,} classes." if len(totals) > 6 else None
    return Listing("The rows", None, ["", *tables], lines, (1, 2), note)


def _share_of(rows: Judged, label: str) -> str:
    labels = rows.labels or []
    return percent(rows.mean(rows.y == labels.index(label)) if label in labels else 0)


def _columns_table(evidence: Evidence) -> Listing:
    rows, found = evidence.given.sample(_MOST_ROWS), evidence.drivers
    names, lines = rows.inputs.names, []
    sizes = None if found is None else np.maximum(found.sizes, 0)
    for at in evidence.ranked_columns[:_MOST_COLUMNS].tolist():
        column = rows.inputs.column(at)
        influence = "" if sizes is None else percent(sizes[at] / (sizes.sum() or 1))
        lines.append(
            [printable(names[at]), *_describe(column), percent(gaps(column).mean()), influence]
        )
    note = sentences(
        f"The leading {_MOST_COLUMNS} are listed." * (len(names) > _MOST_COLUMNS),
        evidence.sample_note(rows),
    )
    header = ["Column", "Kind", "Values", "Missing", "Influence"]
    title = f"The {counted(len(names), 'column')}"
    return Listing(title, None, header, lines, (3, 4), note, is_wide=True, is_folded=True)


def _describe(column: Column) -> tuple[str, str]:
    is_missing_value = gaps(column)
    if is_missing_value.all():
        return "Empty", ""
    if isinstance(column, Labels):
        counts = np.bincount(column.codes[~is_missing_value])
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = [quoted(column.categories[code]) for code in order[:2]]
        return "Category", joined(shown + [""] * (len(order) - len(shown)), 2)
    values = plain_values(column)[~is_missing_value]
    kind = "Number"
    if isinstance(column, Times):
        kind = "Time" if values.dtype.kind == "m" else "Date, in UTC" if column.zone else "Date"
    return kind, f"{cell(values.min())} to {cell(values.max())}"

"""What was fitted, and on what: the opening lines and the appendix."""

from __future__ import annotations

import inspect
import re
from typing import Any

import numpy as np

from hornbeam.core.model import LEAF
from hornbeam.data.columns import Column, Labels, Times, plain_values
from hornbeam.data.files.target import has_value
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.inputs import has_external_members
from hornbeam.diagnostics.metrics import name_in_sentence
from hornbeam.diagnostics.statistics import commonest
from hornbeam.diagnostics.wording import (
    cell,
    counted,
    joined,
    listed,
    number,
    percent,
    printable,
    quoted,
)
from hornbeam.estimators.additive import Additive
from hornbeam.estimators.tree import DecisionTree
from hornbeam.reporting.blocks import Cell, Listing
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.table_evidence import TableEvidence

_MOST_COLUMNS, _MOST_ROWS = 60, 50_000
_UNTOLD = ("n_jobs", "verbose", "callbacks")
_BASES = {
    "held out": "It is evaluated on {} that it has not seen.",
    "unchecked": "It is evaluated on {}, taken to be held out.",
    "out of fold": "It is evaluated on {} of training, each by a fit that left it out.",
    "out of bag": "It is evaluated on {} from its training table, with out-of-bag predictions.",
    "mixed": "It is evaluated on {}, of which it has seen some.",
    "training": "It is evaluated on {} that it was fitted on.",
}


def model_name(model: Any) -> str:
    source = getattr(model, "source_", None)
    if source is None:
        return type(model).__name__
    return f"{printable(str(source))} {'classifier' if hasattr(model, 'classes_') else 'model'}"


def _size(model: Any) -> str:
    if has_external_members(model):
        return f"{len(model):,} × {type(model.estimators_[0]).__name__}"
    return counted(model.model_.n_trees, "term" if isinstance(model, Additive) else "tree")


def purpose(evidence: Evidence) -> str:
    """What the model does, as a phrase."""
    given, model = evidence.given, evidence.model
    task = "predicts a number"
    if given.kind == "ranking":
        task = "orders the rows of a query"
    elif given.kind == "quantiles":
        alphas = [number(alpha, digits=6) for alpha in model.quantiles_]
        task = f"predicts the {joined(alphas, 5)} quantile{'s' * (len(alphas) > 1)} of the target"
    elif given.labels is not None:
        names = [quoted(label) for label in given.labels[: len(model.classes_)]]
        task = f"chooses among {counted(len(names), 'class', 'classes')}"
        if len(names) == 2:
            task = f"tells {names[evidence.focus]} from {names[1 - evidence.focus]}"
    return task


def lead(evidence: TableEvidence[Any], task: str) -> str:
    given, training, model = evidence.given, evidence.training, evidence.model
    records = model.fitted_.training_rows  # `training` may be a sample.
    n_fitted = records[0].n_rows if len(records) == 1 else len(training or ())
    fitted = f", fitted on {counted(n_fitted, 'row')}," if training else ""
    known = evidence.validation if isinstance(evidence, Evidence) else None
    rows = counted(len(evidence.judged), "row")
    if len(evidence.judged) < len(given):
        rows = f"{len(evidence.judged):,} of the {len(given):,} rows"
    size = "" if isinstance(model, DecisionTree) else f" of {_size(model)}"
    return sentences(
        f"This {model_name(model)}{size}{fitted} {task}, using "
        f"{counted(given.inputs.n_columns, 'column')}.",
        _BASES[evidence.basis].format(rows),
        f"Scores are of {known.scores.n_rows:,} held-out rows ({known.method})." if known else "",
        "So few rows leave much to chance." * evidence.is_thin,
    )


def appendix(evidence: TableEvidence[Any]) -> list[Listing]:
    return [_model_table(evidence.model), _rows_table(evidence), _columns_table(evidence)]


def _setting(value: Any) -> str:
    text = getattr(value, "__name__", None) if callable(value) else None
    return printable(text or re.sub(r"\s+", " ", repr(value)))


def _model_table(model: Any) -> Listing:
    rows: list[list[str | Cell]] = [["Kind", model_name(model)], ["Size", _size(model)]]
    if not has_external_members(model):
        n_leaves = np.count_nonzero(model.model_.nodes["feature"] == LEAF)
        rows.append(["Table cells" if isinstance(model, Additive) else "Leaves", f"{n_leaves:,}"])
    if getattr(model, "stopped_early_", False) is True:
        rows.append(["Stopped early", f"After {counted(model.n_estimators_, 'round')}"])
    if hasattr(model, "cv_loss_"):
        loss = "rmse" if model.loss == "squared_error" else "loss"
        values = {"log_loss" if hasattr(model, "classes_") else loss: model.cv_loss_}
        values |= {name: value for name, value in model.cv_metrics_.items() if name != "loss"}
        rows += [
            [f"Cross-validated {name_in_sentence(name)}", number(value)]
            for name, value in values.items()
            if not np.isnan(value)
        ]
    defaults = inspect.signature(type(model).__init__).parameters
    changed = [
        [name, _setting(value)]
        for name, value in model.get_params(deep=False).items()
        if name not in _UNTOLD and _setting(value) != _setting(defaults[name].default)
    ]
    note = f"{'Other' if changed else 'All'} settings are the defaults."
    note *= not hasattr(model, "source_")
    return Listing("The model", None, ["Setting", "Value"], [*rows, *changed], (), note)


def _rows_table(evidence: TableEvidence[Any]) -> Listing:
    given, note = evidence.given, None
    tables = [given, evidence.training] if evidence.training and evidence.is_new else [given]
    lines = [["Rows", *(f"{len(rows):,}" for rows in tables)]]
    if any(len(rows) < rows.n_given for rows in tables):
        lines.append(["Left out, of weight 0", *(f"{t.n_given - len(t):,}" for t in tables)])
    if any(np.any(rows.weights != 1) for rows in tables):
        lines.append(["Total weight", *(number(rows.weights.sum()) for rows in tables)])
    if isinstance(given, Judged) and given.labels is None:
        figures = np.transpose([(rows.y.min(), rows.mean(rows.y), rows.y.max()) for rows in tables])
        for name, values in zip(("Lowest", "Mean", "Highest"), figures, strict=True):
            lines.append([f"{name} target", *(number(value, given.y.std()) for value in values)])
    elif given.labels is not None:
        totals = np.bincount(given.y, given.weights, len(given.labels))
        for label in np.array(given.labels, object)[np.argsort(-totals, kind="stable")[:6]]:
            fractions = (t.mean((np.array(t.labels, object) == label)[t.y]) for t in tables)
            lines.append([quoted(label), *map(percent, fractions)])
        note = f"The commonest 6 of {len(totals):,} classes." if len(totals) > 6 else None
    header = ["", "These rows", "Training"][: len(tables) + 1]
    return Listing("The rows", None, header, lines, (1, 2), note)


def _columns_table(evidence: TableEvidence[Any]) -> Listing:
    rows, found = evidence.given.sample(_MOST_ROWS), evidence.drivers
    names, lines = rows.inputs.names, []
    sizes = None if found is None else np.maximum(found.sizes, 0)
    for at in evidence.ranked_columns[:_MOST_COLUMNS].tolist():
        column = rows.inputs.column(at)
        importance = "" if sizes is None else percent(sizes[at] / (sizes.sum() or 1))
        missing = percent(float(np.mean(~has_value(column))))
        kind, values = _describe(column)
        kind = "Free text" if names[at] in getattr(evidence.model, "text_features_", ()) else kind
        lines.append([printable(names[at]), kind, values, missing, importance])
    note = sentences(
        f"The leading {_MOST_COLUMNS} are listed." * (len(names) > _MOST_COLUMNS),
        evidence.sample_note(rows),
    )
    header = ["Column", "Kind", "Values", "Missing", "Importance"]
    title = f"The {counted(len(names), 'column')}"
    return Listing(title, None, header, lines, (3, 4), note, is_wide=True, is_folded=True)


def _describe(column: Column) -> tuple[str, str]:
    is_missing = ~has_value(column)
    if is_missing.all():
        return "Empty", ""
    if isinstance(column, Labels):
        return "Category", listed(commonest(column), 2)
    values = plain_values(column)[~is_missing]
    kind = "Number"
    if isinstance(column, Times):
        kind = "Time" if values.dtype.kind == "m" else "Date, in UTC" if column.zone else "Date"
    return kind, f"{cell(values.min())} to {cell(values.max())}"

"""From a model and rows to a report."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hornbeam.data.columns import plain_values
from hornbeam.data.series import from_sequence
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.inputs import require_fitted
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.wording import printable
from hornbeam.estimators.additive import Additive
from hornbeam.learners.tasks import Anomaly, Survival, Treatment
from hornbeam.reporting.evidence import Evidence
from hornbeam.reporting.page import Report
from hornbeam.reporting.row_names import RowNames, row_names_of
from hornbeam.reporting.scoring import score_evidence
from hornbeam.reporting.sections import (
    confidence,
    drift,
    errors,
    fitted,
    importances,
    leaks,
    markers,
    outliers,
    ranking,
    score,
    terms,
    threshold,
    tree_count,
)
from hornbeam.reporting.tasks import anomaly, survival, treatment
from hornbeam.reporting.tasks.findings import Findings, Request

_TASKS: dict[type, Any] = {Survival: survival, Treatment: treatment, Anomaly: anomaly}


@documented("summary = str(hb.report(classifier, X_test, y_test, train=(X, y)))")
def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    event: Any = None,
    treatment: Any = None,
    train: Any = None,
    sample_weight: Any = None,
    title: str | None = None,
    offset: Any = None,
    groups: Any = None,
    row_names: Any = None,
    costs: Any = None,
) -> Report:
    """Evaluate a fitted model on held-out rows, in one HTML page. It needs the extra `plot`.

    The page says how good the model is, what drives it and where it is wrong. For survival,
    treatment effects and anomalies it asks that task's own questions. The result has
    `save(path)`, `html`, `scores` and `sections`, and prints as a summary. See docs/report.md.

    Parameters
    ----------
    y : array-like or str, optional
        The true target of each row as `fit` takes it, or the name of its column in `X`. An
        isolation forest needs none; if it is given, True, 1 or −1 marks a known anomaly.
    treatment : array-like or str, optional
        For a causal forest, each row's arm.
    groups : array-like or str, optional
        For a ranker, each row's query. For a causal forest, its group as in `fit`.
    train : tuple or dict, optional
        `(X_train, y_train)`, or a dict with "X", "y" and any of "sample_weight", "offset",
        "groups" and "row_names". It adds training scores, and compares the two tables. For a
        survival model, a causal forest or an isolation forest it only compares, and may be
        `X_train` alone.
    title : str, optional
        By default it is made from the name of `y`, or else of the model.
    row_names : array-like, optional
        Names for the rows that the page lists; by default a pandas index, or positions from 0.
    """
    require_fitted(model)
    task = _TASKS.get(type(model.fitted_.task))
    options = {
        "event": event,
        "treatment": treatment,
        "offset": offset,
        "groups": groups,
        "costs": costs,
    }
    taken = task.ARGUMENTS if task else ("offset", "groups", "costs")
    for name, value in options.items():
        if value is not None and name not in taken:
            raise ValueError(f"The report of {type(model).__name__} takes no {name}. Leave it out.")
    if task is not None:
        request = Request(model, X, y, sample_weight, _training_rows(model, train), row_names)
        found = task.findings(request, **{name: options[name] for name in taken})
        return _page(found, _title(title, model, y, found.topic))
    table, truth, weights, offset, groups = named_columns(
        model, X, y=y, sample_weight=sample_weight, offset=offset, groups=groups
    )
    given = judge(model, table, truth, weights, offset=offset, groups=groups)
    names = row_names_of(X, row_names, given.n_given)
    training, training_names = None, names
    if train is not None:
        train = dict(_as_arguments(train))
        named = train.pop("row_names", None)
        is_given = train["X"] is X and train["y"] is y
        training = given if is_given else _judge_training(model, train)
        training_names = row_names_of(train["X"], named, training.n_given)
    evidence = Evidence(given, training, costs=costs)
    return assemble(evidence, _title(title, model, y), groups, names, training_names)


def _title(given: str | None, model: Any, y: Any, topic: str | None = "Predicting {}") -> str:
    target = y if isinstance(y, str) else getattr(y, "name", None)
    target = target or getattr(model, "origin_", {}).get("target")
    target = target if isinstance(target, str) and target not in ("y", "target") else None
    if given is not None:
        return given
    return topic.format(target) if topic and target else fitted.model_name(model)


def assemble(
    evidence: Evidence, title: str, groups: Any, names: RowNames, training_names: RowNames
) -> Report:
    scored = score_evidence(evidence)
    sections = [score.section(evidence, scored), leaks.section(evidence, scored)]
    sections += filter(None, [markers.section(evidence), threshold.section(evidence)])
    sections += filter(None, [importances.section(evidence), terms.section(evidence)])
    if evidence.given.kind == "ranking":
        sections.append(ranking.section(evidence, plain_values(from_sequence(groups, "groups"))))
    else:
        sections += [errors.section(evidence), confidence.section(evidence)]
        sections.append(outliers.section(evidence, names, training_names))
    if not isinstance(evidence.model, Additive):
        sections.append(tree_count.section(evidence))
    purpose = fitted.purpose(evidence)
    return _page(Findings(evidence, purpose, scored.scores, scored.tiles(), sections), title)


def _page(found: Findings, title: str) -> Report:
    evidence, sections = found.evidence, [*found.sections, drift.section(found.evidence)]
    if evidence.is_thin:
        sections = [replace(s, status="note") if s.status == "good" else s for s in sections]
    lead, appendix = fitted.lead(evidence, found.purpose), fitted.appendix(evidence)
    return Report(printable(str(title)), lead, found.scores, sections, found.tiles, appendix)


def _training_rows(model: Any, train: Any) -> ModelRows | None:
    """For a page that only compares them with the rows, so that it needs no target."""
    if train is None:
        return None
    if isinstance(train, tuple) and len(train) == 2:
        train = {"X": train[0]}
    given = train if isinstance(train, dict) and "X" in train else {"X": train}
    try:
        X, weights = named_columns(model, given["X"], sample_weight=given.get("sample_weight"))
        return read_rows(model, X, weights).with_weight()
    except ValueError as error:
        raise ValueError(f"In train: {error}") from error


def _as_arguments(train: Any) -> dict[str, Any]:
    if isinstance(train, tuple | list) and len(train) == 2:
        train = {"X": train[0], "y": train[1]}
    names = {"X", "y", "sample_weight", "offset", "groups", "row_names"}
    if not (isinstance(train, dict) and {"X", "y"} <= train.keys() <= names):
        raise ValueError(
            "train must be the pair (X_train, y_train), or a dict with the keys X and y and, if "
            "fit was given them, sample_weight, offset and groups."
        )
    return train


def _judge_training(model: Any, train: dict[str, Any]) -> Judged:
    try:
        return judge(model, **train)
    except ValueError as error:
        raise ValueError(f"In train: {error}") from error

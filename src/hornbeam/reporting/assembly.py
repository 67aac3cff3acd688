"""From a model and rows to a report."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hornbeam.data.columns import plain_values
from hornbeam.data.series import from_sequence
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.rows import named_columns
from hornbeam.diagnostics.wording import printable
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
    threshold,
    tree_count,
)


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

    The page says how good the model is, what drives it and where it is wrong. The result has
    `save(path)`, `html`, `scores` and `sections`, and prints as a summary. See docs/report.md.

    Parameters
    ----------
    y : array-like or str
        The true target of each row, or the name of its column in `X`.
    train : tuple or dict, optional
        `(X_train, y_train)`, or a dict with "X", "y" and any of "sample_weight", "offset",
        "groups" and "row_names". It adds training scores, and compares the two tables.
    title : str, optional
        By default it is made from the name of `y`, or else of the model.
    row_names : array-like, optional
        Names for the rows that the page lists; by default a pandas index, or positions from 0.
    """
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
    target = y if isinstance(y, str) else getattr(y, "name", None)
    target = target or getattr(model, "origin_", {}).get("target")
    target = target if isinstance(target, str) and target not in ("y", "target") else None
    if title is None:
        title = f"Predicting {target}" if target else fitted.model_name(model)
    return assemble(Evidence(given, training, costs=costs), title, groups, names, training_names)


def assemble(
    evidence: Evidence, title: str, groups: Any, names: RowNames, training_names: RowNames
) -> Report:
    scored = score_evidence(evidence)
    sections = [score.section(evidence, scored), leaks.section(evidence, scored)]
    sections += filter(None, [markers.section(evidence), threshold.section(evidence)])
    sections += filter(None, [importances.section(evidence)])
    if evidence.given.kind == "ranking":
        sections.append(ranking.section(evidence, plain_values(from_sequence(groups, "groups"))))
    else:
        sections += [errors.section(evidence), confidence.section(evidence)]
        sections.append(outliers.section(evidence, names, training_names))
    sections += [tree_count.section(evidence), drift.section(evidence)]
    if evidence.is_thin:
        sections = [replace(s, status="note") if s.status == "good" else s for s in sections]
    lead, appendix = fitted.lead(evidence), fitted.appendix(evidence)
    return Report(printable(str(title)), lead, scored.scores, sections, scored.tiles(), appendix)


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

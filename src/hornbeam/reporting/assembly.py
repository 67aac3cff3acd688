"""From a model and rows to a report."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from hornbeam.data.columns import plain_values
from hornbeam.data.series import from_sequence
from hornbeam.data.targets import one_a_row
from hornbeam.diagnostics.judged import Judged, judge
from hornbeam.diagnostics.wording import printable
from hornbeam.jit import Array
from hornbeam.reporting.evidence import Evidence
from hornbeam.reporting.page import Report
from hornbeam.reporting.scoring import score_evidence
from hornbeam.reporting.sections import (
    certainty,
    drivers,
    fitted,
    growth,
    leaks,
    mistakes,
    novelty,
    ranking,
    score,
    suspects,
)

_MOST_TITLE_LETTERS = 300


def report(
    model: Any,
    X: Any,
    y: Any,
    *,
    train: Any = None,
    sample_weight: Any = None,
    title: str | None = None,
    offset: Any = None,
    groups: Any = None,
    row_names: Any = None,
) -> Report:
    """Judge a fitted model on the held-out rows `X` and `y`, in one page.

    `train` is `(X_train, y_train)`, or a dict of what `fit` was given. With it the page also checks
    that the rows are held out, and compares the two tables. Given their own training rows, forests
    and Auto models are judged by the members that left each row out.

    A ranker needs `groups`, with each row's query. `row_names` are for the rows that the page
    lists; by default they are a pandas index, or else positions.
    """
    given = judge(model, X, y, sample_weight, offset=offset, groups=groups)
    names = _row_names(X, row_names, given.n_given)
    training, training_names = None, None
    if train is not None:
        train = _as_arguments(train)
        is_given = train["X"] is X and train["y"] is y
        training = given if is_given else _judge_training(model, train)
        training_names = _row_names(train["X"], None, training.n_given)
    evidence = Evidence(given, training)
    scored = score_evidence(evidence)
    sections = [score.section(evidence, scored), leaks.section(evidence), drivers.section(evidence)]
    if given.kind == "ranking":
        sections.append(ranking.section(evidence, plain_values(from_sequence(groups, "groups"))))
    else:
        sections += [mistakes.section(evidence), certainty.section(evidence)]
        sections.append(suspects.section(evidence, names, training_names))
    sections += [growth.section(evidence), novelty.section(evidence)]
    if evidence.is_thin:
        sections = [
            replace(own, status="note") if own.status == "good" else own for own in sections
        ]
    target = getattr(y, "name", None) or getattr(model, "origin_", {}).get("target")
    target = target if isinstance(target, str) and target not in ("y", "target") else None
    if title is None:
        title = f"Predicting {target}" if target else fitted.model_name(model)
    return Report(
        printable(str(title), _MOST_TITLE_LETTERS),
        fitted.lead(evidence),
        scored.scores,
        sections,
        scored.tiles(),
        fitted.appendix(evidence),
    )


def _row_names(X: Any, given: Any, n_rows: int) -> Array | None:
    if given is not None:
        return np.asarray(one_a_row(given, n_rows, "row_names"))
    if not nw.dependencies.is_pandas_dataframe(X) or np.array_equal(X.index, np.arange(n_rows)):
        return None
    return np.asarray(X.index)


def _as_arguments(train: Any) -> dict[str, Any]:
    if isinstance(train, tuple | list) and len(train) == 2:
        train = {"X": train[0], "y": train[1]}
    names = {"X", "y", "sample_weight", "offset", "groups"}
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

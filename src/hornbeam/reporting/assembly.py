"""From a model and rows to a report."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np

from hornbeam.data.targets import one_a_row
from hornbeam.diagnostics.judged import Judged, judge
from hornbeam.diagnostics.wording import printable
from hornbeam.jit import Array
from hornbeam.reporting.evidence import Evidence
from hornbeam.reporting.page import Report
from hornbeam.reporting.sections import (
    certainty,
    drivers,
    fitted,
    growth,
    leaks,
    mistakes,
    novelty,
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
    row_names: Any = None,
) -> Report:
    """Judge a fitted model on the held-out rows `X` and `y`, in one page.

    `train` is `(X_train, y_train)`, or a dict of what `fit` was given. With it the page also checks
    that the rows are held out, and compares the two tables. Given their own training rows, forests
    and Auto models are judged by the members that left each row out. `row_names` are for the
    rows that the page lists; by default a pandas index, or else positions.
    """
    evidence = Evidence(judge(model, X, y, sample_weight, offset=offset), _training(model, train))
    names = _row_names(X, row_names, evidence.given.n_given)
    scored = score.measure(evidence)
    sections = [
        score.section(evidence, scored),
        leaks.section(evidence),
        drivers.section(evidence),
        mistakes.section(evidence),
        certainty.section(evidence),
        suspects.section(evidence, names),
        growth.section(evidence),
        novelty.section(evidence),
    ]
    target = getattr(y, "name", None)
    target = target if isinstance(target, str) and target not in ("y", "target") else None
    if title is None:
        title = f"Predicting {target}" if target else fitted.model_name(model)
    return Report(
        printable(str(title), _MOST_TITLE_LETTERS),
        fitted.lead(evidence),
        scored.scores,
        sections,
        score.tiles(scored),
        fitted.appendix(evidence),
    )


def _row_names(X: Any, given: Any, n_rows: int) -> Array | None:
    if given is not None:
        return np.asarray(one_a_row(given, n_rows, "row_names"))
    if not nw.dependencies.is_pandas_dataframe(X) or np.array_equal(X.index, np.arange(n_rows)):
        return None
    return np.asarray(X.index)


def _training(model: Any, train: Any) -> Judged | None:
    if train is None:
        return None
    if isinstance(train, tuple | list) and len(train) == 2:
        train = {"X": train[0], "y": train[1]}
    names = {"X", "y", "sample_weight", "offset"}
    if not (isinstance(train, dict) and {"X", "y"} <= train.keys() <= names):
        raise ValueError(
            "train must be the pair (X_train, y_train), or a dict with the keys X and y and, if "
            "fit was given them, sample_weight and offset."
        )
    try:
        return judge(model, **train)
    except ValueError as error:
        raise ValueError(f"In train: {error}") from error

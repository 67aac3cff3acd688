"""Compare an exported file's answers, from its real runtime, with the estimator's."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.data.table import Table
from hornbeam.formats.exporters import load_format
from hornbeam.formats.exporters.names import plain_labels
from hornbeam.formats.exporters.runtime import Answers, read_inputs
from hornbeam.jit import Array


def verify_export(
    estimator: Any, table: Table, path: Path, format: str, options: dict[str, Any]
) -> str:
    """A line that gives the largest difference. Raises a ValueError on a mismatch."""
    if not table.n_rows:
        raise ValueError("The table for --verify has no rows.")
    classes = _as_list(estimator.classes_) if hasattr(estimator, "classes_") else []
    own = estimator.predict_proba(table) if classes else estimator.predict(table)
    expected = np.column_stack(_as_list(own))
    inputs = read_inputs(estimator.model_.schema, table)
    found = load_format(format).run(path.read_bytes(), inputs, classes, **options)
    # A booster gives only the second of two classes' probabilities.
    compared = expected[:, -found.numbers.shape[1] :]
    differences = np.abs(found.numbers - compared).max(axis=1)
    tolerance = found.tolerance * float(np.abs(expected).max())
    is_wrong = ~(differences <= tolerance) | _has_wrong_label(found, classes, expected, tolerance)
    largest = f"The largest difference is {differences.max():.3g}."
    if is_wrong.any():
        raise ValueError(
            f"{found.runtime} disagrees with Hornbeam on {is_wrong.sum():,} of {table.n_rows:,} "
            f"rows, first at row {is_wrong.argmax()}. {largest}{found.caveat} Nothing was written."
        )
    return f"{found.runtime} agrees with Hornbeam on all {table.n_rows:,} rows. {largest}"


def _as_list(one_or_list: Any) -> list[Array]:
    return one_or_list if isinstance(one_or_list, list) else [one_or_list]


def _has_wrong_label(
    found: Answers, classes: list[Array], expected: Array, tolerance: float
) -> Array:
    """Rounding may settle a tie either way, so any of the likeliest classes is right."""
    is_wrong = np.zeros(len(expected), bool)
    by_target = np.split(expected, np.cumsum([len(own) for own in classes], dtype=int), axis=1)
    for chosen, labels, shares in zip(found.labels, classes, by_target, strict=False):
        is_likeliest = shares >= shares.max(axis=1, keepdims=True) - tolerance
        is_wrong |= ~(is_likeliest & (chosen[:, None] == plain_labels(labels))).any(axis=1)
    return is_wrong

"""Compare an exported file's answers, from its real runtime, with the estimator's."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.table import Table
from hornbeam.estimators.base import offset_if_given
from hornbeam.estimators.exports import Export, take_offsets
from hornbeam.formats.exporters import load_format
from hornbeam.formats.exporters.interface import Interface
from hornbeam.formats.exporters.names import plain_labels
from hornbeam.formats.exporters.runtime import Answers, offset_input, read_inputs
from hornbeam.jit import Array


def verify_export(estimator: Any, table: Table, export: Export) -> str:
    """A line that gives the largest difference. Raises a ValueError on a mismatch."""
    if not table.n_rows:
        raise ValueError("The table for --verify has no rows.")
    interface, (content, *_) = export.interface, export.files.values()
    table, offset = take_offsets(estimator, table, interface.offsets)
    method = estimator.fitted_.task.response_method or "predict"
    predict = estimator.predict_proba if interface.classes else getattr(estimator, method)
    own = predict(table, **offset_if_given(offset))
    expected = np.column_stack(own if isinstance(own, list) else [own])
    inputs = read_inputs(estimator.model_.schema, table)
    if offset is not None:
        columns = offset.reshape(table.n_rows, -1).T
        inputs |= dict(zip(interface.offsets, map(offset_input, columns), strict=True))
    found = load_format(export.format).run(content, inputs, interface, **export.options)
    # A booster gives only the second of two classes' probabilities.
    compared = expected[:, -found.numbers.shape[1] :]
    differences = np.abs(found.numbers - compared).max(axis=1)
    tolerance = found.tolerance * float(np.abs(expected).max())
    has_wrong_label = _has_wrong_label(found, interface, expected, tolerance)
    is_wrong = ~(differences <= tolerance) | has_wrong_label
    if (regions := interface.regions) and interface.classes:  # Rounding may settle a tie.
        is_near = np.abs(1 - expected - regions.limit) <= tolerance
        is_near |= (expected >= expected.max(axis=1, keepdims=True) - tolerance).sum(
            axis=1, keepdims=True
        ) > 1
        sets = estimator.predict_set(table, regions.coverage, **offset_if_given(offset))
        is_wrong |= ((found.regions != sets) & ~is_near).any(axis=1)
    elif regions:
        bounds = estimator.predict_interval(table, regions.coverage, **offset_if_given(offset))
        is_wrong |= ~(np.abs(found.regions - bounds) <= found.tolerance * np.abs(bounds).max()).all(
            axis=1
        )
    largest = f"The largest difference is {differences.max():.3g}."
    if is_wrong.any():
        labels = f" {has_wrong_label.sum():,} have the wrong label." * bool(has_wrong_label.any())
        raise ValueError(
            f"{found.runtime} disagrees with Hornbeam on {is_wrong.sum():,} of {table.n_rows:,} "
            f"rows, first at row {is_wrong.argmax()}.{labels} {largest}{found.caveat} "
            "Nothing was written."
        )
    return f"{found.runtime} agrees with Hornbeam on all {table.n_rows:,} rows. {largest}"


def _has_wrong_label(
    found: Answers, interface: Interface, expected: Array, tolerance: float
) -> Array:
    """Rounding may settle a tie either way, whether between classes or with the threshold."""
    classes, threshold = interface.classes, interface.threshold
    is_wrong = np.zeros(len(expected), bool)
    if threshold is not None:  # The second class must then beat it, and not the first class.
        expected = np.column_stack([np.full(len(expected), threshold), expected[:, 1]])
    if sum(map(len, classes)) > expected.shape[1]:  # Each has only its second probability.
        expected = np.dstack([1 - expected, expected]).reshape(len(expected), -1)
    by_target = np.split(expected, np.cumsum([len(own) for own in classes], dtype=int), axis=1)
    for chosen, labels, shares in zip(found.labels, classes, by_target, strict=False):
        is_likeliest = shares >= shares.max(axis=1, keepdims=True) - tolerance
        is_wrong |= ~(is_likeliest & (chosen[:, None] == plain_labels(labels))).any(axis=1)
    return is_wrong

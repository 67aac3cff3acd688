"""Read the true outcomes that a model is measured against."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import category_text
from hornbeam.data.errors import listing
from hornbeam.data.table import as_table
from hornbeam.data.targets import read_labels, read_numbers, read_weights, renumber_labels
from hornbeam.jit import Array


def weights_or_ones(sample_weight: Any, n_rows: int) -> Array:
    weights = read_weights(sample_weight, n_rows) if n_rows else None
    return np.ones(n_rows) if weights is None else weights


def read_truth(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
    """The target as numbers or as the model's class numbers, and weights that sum to 1."""
    n_rows = as_table(X).n_rows
    weights = weights_or_ones(sample_weight, n_rows)
    if not hasattr(model, "classes_"):
        targets = read_numbers(y, n_rows, "y", weights > 0)
        return np.where(weights > 0, targets, 0), weights / weights.sum()
    found, codes = read_labels(y, n_rows)
    codes[weights == 0] = codes[np.argmax(weights)]
    return renumber_labels(found, codes, model.classes_, "y"), weights / weights.sum()


def number_labels(y: Any, is_counted: Array, classes: Array) -> tuple[Array, list[str]]:
    """Each row's place in the list of labels: the model's classes, then any that it never saw."""
    found, codes = read_labels(y, len(is_counted))
    # By their text, since a label that was 7 or True in training may be read from a file as a word.
    positions = {category_text(label): at for at, label in enumerate(classes.tolist())}
    numbers = np.zeros(len(found), np.intp)
    for code in np.unique(codes[is_counted]):
        numbers[code] = positions.setdefault(category_text(found[code]), len(positions))
    if numbers[codes[is_counted]].min() >= len(classes):
        raise ValueError(
            f"No label in y is among the model's classes. y has {listing(found.tolist())}, "
            f"and the classes are {listing(classes.tolist())}."
        )
    return numbers[codes], list(positions)

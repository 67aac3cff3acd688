"""A classifier's target: its classes, each row's number among them, and the rows' weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.data.targets import read_labels, renumber_labels
from hornbeam.estimators.parameters import class_factors
from hornbeam.jit import Array


def encode_classes(
    y: Any,
    n_rows: int,
    weights: Array | None,
    classes: Array | None,
    class_weight: Any,
    subject: str,
    needs_two: bool = True,
) -> tuple[Array, Array | None, Array]:
    """Without `classes`, they are the labels of the rows that have weight."""
    found, codes = read_labels(y, n_rows, subject)
    present = found
    if weights is not None:  # A row of weight 0 is a deleted one, whatever its label.
        has_weight = sums.weight_by_group(codes[weights > 0], None, len(found)) > 0
        codes[weights == 0], present = np.argmax(has_weight), found[has_weight]
    if classes is None:
        classes = present
        if needs_two and len(classes) < 2:
            raise ValueError(
                f"{subject} has only one class, {classes.tolist()[0]!r}, among the rows that have "
                "weight. A classifier needs two or more."
            )
    if classes is not found:
        codes = renumber_labels(found, codes, classes, subject)
    if class_weight is not None:
        factors = class_factors(class_weight, classes, codes, weights)[codes]
        weights = factors if weights is None else weights * factors
        if not workers.anywhere(weights.any()):
            raise ValueError("class_weight gives every row a weight of zero.")
    return codes, weights, classes

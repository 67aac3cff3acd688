"""The names of inputs and outputs, and the labels of classes, in ONNX and SQL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.jit import Array


def input_names(schema: Schema) -> tuple[str, ...]:
    return schema.names or tuple(f"x{column}" for column in range(schema.n_columns))


def output_suffix(number: int, n_targets: int) -> str:
    return f"_{number}" if n_targets > 1 else ""


def plain_labels(labels: Array) -> Array:
    """As booleans, int64 or float64 where those hold them, and otherwise as text."""
    if labels.dtype.kind == "O" and len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "iu" and labels.max() < 2**63:
        return labels.astype(np.int64)
    if labels.dtype.kind in "bf":
        return labels if labels.dtype.kind == "b" else labels.astype(np.float64)
    return np.array([str(label) for label in labels], object)


def class_targets(classes: Sequence[Array]) -> Iterator[tuple[str, Array, range]]:
    """For each target: the suffix of its names, its labels, and their places among all labels."""
    start = 0
    for number, labels in enumerate(classes):
        places = range(start, start := start + len(labels))
        yield output_suffix(number, len(classes)), plain_labels(labels), places

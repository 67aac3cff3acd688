"""Checks that a model can be exported exactly, which several formats share."""

from __future__ import annotations

import numpy as np

from hornbeam.core.keys import HIGHEST, floats_of_keys
from hornbeam.core.model import Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Schema
from hornbeam.formats.exporters import Format
from hornbeam.formats.exporters.interface import Interface
from hornbeam.formats.exporters.trees import used_features
from hornbeam.formats.thresholds import float32_at_most
from hornbeam.formats.validation import check_model
from hornbeam.jit import Array

_REGRESSION_LINKS = ("identity", "log", "logistic", "sorted")
_CLASS_LINKS = ("logit", "half-logit", "softmax", "shares", "samme")


def check_exportable(model: Model, interface: Interface, format: Format) -> None:
    try:
        check_model(model)
    except ValueError as error:
        raise ValueError(f"This model cannot be exported: {error}. Fit it again.") from None
    if format.is_program:
        return
    if model.combination not in ("sum", "mean"):
        raise ValueError(
            f"This model takes the {model.combination} of its trees, and this format can only "
            "add or average them. Export to C or Python, or keep the model with save."
        )
    for column, kind in model.schema.kinds.items():
        kind.check_exportable(model.schema.describe(column))
    classes, is_binary = interface.classes, model.link == "logistic" and model.n_outputs == 1
    if not is_binary and model.link not in (_CLASS_LINKS if classes else _REGRESSION_LINKS):
        role = "classifier" if classes else "regressor"
        raise ValueError(
            f"A {role} with the link {model.link!r} can be exported only to C or Python."
        )


def check_format(model: Model, interface: Interface, name: str, format: Format) -> None:
    if interface.threshold is not None and not format.gives_labels:
        raise ValueError(
            f"This model has threshold_={interface.threshold!r}, which the {name} format cannot "
            "hold, so labels made from the export would differ. Export to ONNX or SQL. Or pass "
            "ignore_threshold=True (--ignore-threshold), and compare the exported probabilities "
            "with the threshold yourself."
        )
    if model.needs_offset and not format.takes_offset:
        raise ValueError(
            f"This model was fitted with an offset, which the {name} format has no input for. "
            "Export to ONNX or SQL."
        )
    if model.link == "sorted" and not format.sorts_quantiles:
        raise ValueError(
            f"This model sorts several quantiles so that they never cross, which the {name} format "
            "cannot do. Export to ONNX or SQL, or fit and export a model for each quantile."
        )


def check_one_matrix(model: Model, format: str) -> None:
    """For the formats that take one matrix of floats, with a place for each column."""
    schema, nodes = model.schema, model.nodes
    for feature in used_features(model):
        column = int(schema.feature_columns[feature])
        if kind := schema.kinds.get(column):
            thresholds = nodes["threshold"][nodes["feature"] == feature]
            kind.check_in_matrix(thresholds, schema.describe(column), format)


def float_thresholds(schema: Schema, splits: Array) -> Array:
    """Exact where `check_one_matrix` passes, and 0 for a split on a category."""
    keys = np.where(splits["form"] == THRESHOLD, splits["threshold"], 0)
    is_float = (schema.holds_floats[splits["feature"]] != 0) | (keys == HIGHEST)
    thresholds = np.where(is_float, floats_of_keys(keys), keys)
    is_learned = splits["feature"] >= schema.first_learned
    if is_learned.any():  # These are float32, which an export then need not round them to.
        thresholds[is_learned] = float32_at_most(thresholds[is_learned])
    return thresholds

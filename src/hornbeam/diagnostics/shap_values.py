"""SHAP values in one shape, whatever the model, with the names of their outputs and their unit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.columns import category_text
from hornbeam.data.errors import listing
from hornbeam.diagnostics.inputs import Inputs, has_external_members, response_name
from hornbeam.jit import Array

_UNITS = {
    "logit": "log-odds",
    "logistic": "log-odds",
    "half-logit": "half log-odds",
    "softmax": "score",
    "samme": "vote",
    "shares": "probability",
    "identity": "prediction",
    "sorted": "prediction",
    "log": "log of the prediction",
}


@dataclass(frozen=True)
class Contributions:
    inputs: Inputs
    values: Array
    """Rows × columns × outputs. Two classes have one output."""
    base: Array
    outputs: list[str] | None
    unit: str

    def sizes(self, weights: Array | None = None) -> Array:
        """The mean absolute SHAP value, as columns × outputs."""
        return np.asarray(np.average(np.abs(self.values), axis=0, weights=weights))

    @property
    def main_output(self) -> int:
        """The quantile nearest to the median, or else the output with the largest values."""
        quantiles = getattr(self.inputs.model, "quantiles_", None)
        keys = self.sizes().sum(axis=0) if quantiles is None else -abs(quantiles - 0.5)
        return int(np.argmax(keys))

    def subject(self, output: int, quote: Callable[[str], str]) -> str:
        """What the values add up to, such as: log-odds of “yes”."""
        if self.outputs is None:
            return "score" if hasattr(self.inputs.model, "ndcg_at") else self.unit
        if getattr(self.inputs.model, "quantiles_", None) is not None:
            return f"{self.outputs[output]} quantile"
        return f"{self.unit} of {quote(self.outputs[output])}"

    def find_output(self, output: Any) -> int:
        """The position of a class, a quantile or one of several targets."""
        if category_text(output) not in (self.outputs or ()):
            known = f"are {listing(self.outputs)}" if self.outputs else "need no choosing"
            raise ValueError(f"output is {output!r}, but the outputs that are explained {known}.")
        return (self.outputs or []).index(category_text(output))


def why_no_shap(model: Any) -> str | None:
    if has_external_members(model):
        return "its members are another library's estimators"
    if model.model_.combination == "median":
        return "it predicts a weighted median of its trees, which is not a sum"
    return None


def contributions(inputs: Inputs, focus: int = 1) -> Contributions:
    """The rows' SHAP values. With two classes, they explain the class at `focus`."""
    model = inputs.model
    if inputs.n_rows == 0:
        raise ValueError("X has no rows.")
    explanation = model.explain(inputs.X)
    values = explanation.values.reshape(inputs.n_rows, inputs.n_columns, -1)
    base, classes = np.atleast_1d(explanation.base_values[0]), getattr(model, "classes_", None)
    outputs = [str(at) for at in range(len(base))] if len(base) > 1 else None
    if outputs and getattr(model, "quantiles_", None) is not None:
        outputs = [category_text(quantile) for quantile in model.quantiles_.tolist()]
    if isinstance(classes, np.ndarray):
        outputs = [category_text(label) for label in classes.tolist()]
        if len(outputs) == 2:
            if len(base) == 2 and model.model_.link == "softmax":  # Their difference decides.
                values, base = np.diff(values, axis=2), np.diff(base)
            if len(base) == 2:
                values, base = values[:, :, [focus]], base[[focus]]
            elif focus == 0:
                values, base = -values, -base
            outputs = [outputs[focus]]
    unit = _UNITS.get(model.model_.link, "raw score").replace("prediction", response_name(model))
    return Contributions(inputs, values, base, outputs, unit)

"""The user's table as a model reads it: its columns, in its order, each of the kind seen in fit."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam.core.column_kind import Unordered
from hornbeam.core.schema import Schema
from hornbeam.data.columns import Column, Labels, Times, as_labels, plain_values
from hornbeam.data.conversion import as_instants, as_numbers
from hornbeam.data.files.units import Expected
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_rows
from hornbeam.data.table import Table
from hornbeam.data.targets import MAX_MAGNITUDE
from hornbeam.estimators.bagging import Bagging, BaggingClassifier
from hornbeam.estimators.base import TreeEstimator
from hornbeam.estimators.external import take
from hornbeam.estimators.forest import ExtraTreesClassifier, Forest, RandomForestClassifier
from hornbeam.estimators.sources import table_for
from hornbeam.explain.rules import column_names
from hornbeam.jit import Array
from hornbeam.learners.tasks import Anomaly, Survival, Treatment

BAGGED = Forest, Bagging
BAGGED_CLASSIFIERS = RandomForestClassifier, ExtraTreesClassifier, BaggingClassifier
_RESPONSES = {Survival: "risk", Treatment: "predicted effect", Anomaly: "anomaly score"}
_INSTEAD = {
    Survival: "a risk is not a prediction of y. Use hornbeam.diagnostics.survival_scores, "
    "hornbeam.plot.survival_curves",
    Treatment: "an effect is not a prediction of y. Use hornbeam.diagnostics.qini_curve, "
    "hornbeam.plot.effects",
    Anomaly: "an anomaly score is not a prediction of y. Use hornbeam.plot.anomaly_scores",
}


def require_estimator(model: Any) -> None:
    if isinstance(model, TreeEstimator):
        return
    advice = "hornbeam.from_model converts the tree models of other libraries."
    if hasattr(model, "steps"):
        advice = "Pass its last step, pipeline[-1], with the columns pipeline[:-1].transform(X)."
    elif hasattr(model, "best_params_") or hasattr(model, "refit"):
        advice = "Pass the search's best_estimator_."
    raise ValueError(f"This takes a Hornbeam estimator, not {type(model).__name__}. {advice}")


def require_fitted(model: Any) -> None:
    require_estimator(model)
    check_is_fitted(model)
    model.fitted_.task.require_response("A diagnostic", is_compared_with_y=False)


def require_predicts_y(model: Any) -> None:
    """For a diagnostic that compares predictions with y."""
    require_fitted(model)
    if instead := _INSTEAD.get(type(model.fitted_.task)):
        raise ValueError(
            f"This compares predictions with y, which does not suit {type(model).__name__}: "
            f"{instead} or hornbeam.report. For the columns that matter, pass only X to "
            "hornbeam.importance."
        )
    model.fitted_.task.require_response("A diagnostic")


def require_kind(model: Any, kinds: Any, diagnostic: str, wanted: str) -> None:
    require_estimator(model)
    if not isinstance(model, kinds):
        raise ValueError(f"{diagnostic} takes {wanted}, not {type(model).__name__}.")
    require_fitted(model)


def require(model: Any, kinds: Any, diagnostic: str, wanted: str) -> None:
    """A model of one of these kinds, which predicts one target."""
    require_kind(model, kinds, diagnostic, wanted)
    require_predicts_y(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(f"{diagnostic} takes a model of one output.")


def response_name(model: Any) -> str:
    """What figures and sentences call the number that the model gives for a row."""
    return _RESPONSES.get(type(model.fitted_.task), "prediction")


def has_external_members(model: Any) -> bool:
    """Whether its members are another library's estimators, which need X as the user gave it."""
    return not model.fitted_.has_trees


def drawable(values: Array) -> Array:
    """Drop missing values, infinities, and numbers so large that no axis could span them."""
    if values.dtype.kind == "f":
        return np.asarray(values[np.abs(values.astype(np.float64)) < MAX_MAGNITUDE])
    return np.asarray(values[values == values])


class Inputs:
    def __init__(self, model: Any, X: Any) -> None:
        require_fitted(model)
        self.model, self.table = model, table_for(model, X)
        self.X = X if has_external_members(model) else self.table
        """What to pass to the model."""
        self.schema: Schema = model.fitted_.schema
        self.positions = match_columns(self.table, self.schema, type(model).__name__)
        self.n_rows, self.n_columns = self.table.n_rows, self.schema.n_columns
        self._columns: dict[int, Column] = {}

    @property
    def names(self) -> list[str]:
        if self.schema.names is None and self.table.has_text_names:
            return list(self.table.names or ())
        return list(column_names(self.schema))

    def column(self, number: int) -> Column:
        if number not in self._columns:
            self._columns[number] = self._read(number)
        return self._columns[number]

    def _read(self, number: int) -> Column:
        column = self.table.whole_column(int(self.positions[number]))
        kind = self.schema.kinds.get(number)
        if isinstance(kind, Unordered):
            return as_labels(column)
        if isinstance(column, Labels) and not has_external_members(self.model):
            with suppress(ValueError):  # A column that no tree uses may hold anything.
                if isinstance(kind, Instants):
                    return Times(as_instants(column, kind.zone, ""), kind.zone)
                return as_numbers(column, "", trained=Expected.of(self.schema, number))
        return column

    def values(self, number: int) -> Array:
        return plain_values(self.column(number))

    def subset(self, numbers: Array) -> Table:
        """A table of these columns alone."""
        names = np.array(self.names, object)[numbers].tolist()
        return Table(self.n_rows, len(names), names, lambda at, _: self.column(int(numbers[at])))

    def take(self, rows: Array) -> Inputs:
        if len(rows) == self.n_rows and np.array_equal(rows, np.arange(self.n_rows)):
            return self
        is_external = has_external_members(self.model)
        return Inputs(
            self.model, take(self.X, rows) if is_external else only_rows(self.table, rows)
        )

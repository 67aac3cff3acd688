"""What every estimator does once it has a model. It needs nothing of scikit-learn."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np

from hornbeam.core.cores import limited_to
from hornbeam.core.features import Features, in_memory
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.columns import plain_values
from hornbeam.data.extraction import extract
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_columns, take_rows
from hornbeam.data.table import Table, only_row
from hornbeam.data.targets import read_offset
from hornbeam.estimators.sources import table_for, warn_if_matched_by_position
from hornbeam.explain.credit import features_to_explain
from hornbeam.explain.rules import column_names
from hornbeam.explain.shap import Explanation, shap_values
from hornbeam.inference.links import amounts, probabilities, samme_decisions
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array


class Answering:
    _saved_attributes: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes that cannot be worked out from the model."""
    model_: Model
    n_jobs: int | None

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        self.model_, self._predictor = model, Predictor(model)
        self._name_inputs(model.schema, has_text_names)

    def _name_inputs(self, schema: Schema, has_text_names: bool) -> None:
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if has_text_names:
            self.feature_names_in_ = np.array(schema.names, object)

    def _adopt_fitted(self, model: Model, table: Table, is_warm: bool = False) -> None:
        self.__dict__.pop("origin_", None)
        self._adopt(model, hasattr(self, "feature_names_in_") if is_warm else table.has_text_names)

    def _check_restored(self) -> None:
        """Raise a ValueError if attributes read from a file do not suit the model."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)

    def _fitted_model(self) -> Model:
        if "model_" not in self.__dict__:
            self._require_fitted()
        return self.model_

    def _leaves(self, X: Any) -> Array:
        features = self._features(X)
        return self._predictor.leaves(features, self.n_jobs)

    def _features(self, X: Any, wanted: Array | None = None) -> Features:
        schema, table = self._fitted_model().schema, table_for(self, X)
        positions = match_columns(table, schema, type(self).__name__)
        if wanted is None:
            return self._predictor.extractor.extract(table, positions, self.n_jobs)
        return extract(table, schema, positions, wanted, self.n_jobs)

    def _offset(self, offset: Any, n_rows: int) -> Array | None:
        if offset is None and self.model_.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so pass offset= to predict too. Or make the "
                "offset a column of X and give fit its name: every method then reads that column, "
                "also in cross-validation and searches."
            )
        return read_offset(offset, n_rows, self.model_.n_outputs, "offset")

    def _raw(self, X: Any, offset: Any) -> Array:
        if offset is None and (predictor := self.__dict__.get("_predictor")):
            is_short = type(X) is np.ndarray and X.ndim == 2 and len(X) <= predictor.most_quick_rows
            rows = X if is_short or type(X) is dict else only_row(X, self.model_.schema)
            if rows is not None and (raw := predictor.few_rows(rows)) is not None:
                if is_short and "feature_names_in_" in self.__dict__:
                    warn_if_matched_by_position(self, has_names=False)
                return raw
        with limited_to(self.n_jobs):
            features = self._features(X)
            return self._predictor.raw(features, self._offset(offset, features.n_rows), self.n_jobs)

    def _own_model(self, refusal: str) -> Model:
        """The model, for a use that an ensemble of other libraries' estimators must refuse."""
        return self._fitted_model()

    def _response(self, raw: Array) -> Array:
        """Rows × amounts, or rows × class probabilities."""
        link = self.model_.link
        if link == "identity":
            return raw
        return (probabilities if hasattr(self, "classes_") else amounts)(raw, link)

    def _as_explained(self, parts: Array, is_base: bool) -> Array:
        """From terms of the model's raw outputs, along the last axis, to those that users see."""
        if self.model_.link == "samme":
            flat = parts.reshape(-1, parts.shape[-1])
            scores = samme_decisions(flat) - (0 if is_base else samme_decisions(flat[:1] * 0))
            return scores.reshape(parts.shape[:-1] + scores.shape[1:])
        return squeezed(parts)

    def explain(self, X: Any, background: Any = None, interactions: bool = False) -> Explanation:
        """SHAP values of the raw prediction, for each row and column.

        A column that is left out is averaged over the training rows that reached each split, or,
        given a table of `background` rows, takes each of their values in turn.
        """
        model, table = self._own_model("cannot be explained"), table_for(self, X)
        if model.combination == "median":
            raise ValueError(
                f"{type(self).__name__} predicts a weighted median of its trees, which is not a "
                "sum, so it has no exact SHAP values. Use hornbeam.partial_dependence."
            )
        wanted = features_to_explain(self._predictor)
        others = None if background is None else in_memory(self._features(background, wanted))
        values, base, pairs = shap_values(
            self._predictor,
            self._features(table, wanted),
            others,
            bool(interactions),
            self.n_jobs,
        )
        return Explanation(
            values=self._as_explained(values, False),
            base_values=self._as_explained(np.tile(base, (table.n_rows, 1)), True),
            feature_names=column_names(model.schema),
            interactions=None if pairs is None else self._as_explained(pairs, False),
            read_data=_ShownCells(
                table if table is X else _copied(table, model.schema), model.schema
            ),
        )

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        if "model_" in state:
            self._predictor = Predictor(self.model_)


def squeezed(outputs: Array) -> Array:
    """Without the last axis if there is only one output."""
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs


def _copied(table: Table, schema: Schema) -> Table:
    """The user may change a frame or an array before its cells are shown. A file stays put."""
    if table.read_pieces is not None:
        return table
    if table.matrix is None:
        table = only_columns(table, match_columns(table, schema).tolist())
    return take_rows(table, np.arange(table.n_rows))


class _ShownCells:
    """They are put together only if they are asked for."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema

    def __call__(self) -> Array:
        positions = match_columns(self._table, self._schema)
        columns = [plain_values(self._table.whole_column(at)) for at in positions]
        if all(own.dtype.kind in "fiub" for own in columns):
            return np.column_stack(columns).astype(np.float64)
        shown = [own.astype(str) if own.dtype.kind in "mM" else own for own in columns]
        return np.column_stack([own.astype(object) for own in shown])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (np.asarray, self())  # A table holds local functions.

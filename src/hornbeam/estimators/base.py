"""What every estimator does once it has a model."""

from __future__ import annotations

import os
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hornbeam.core.features import Features
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.extraction import extract
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table, as_table
from hornbeam.data.targets import read_offset
from hornbeam.formats.model_file import write_model
from hornbeam.jit import Array
from hornbeam.predict.predictor import Predictor


class TreeEstimator(BaseEstimator):
    _saved_attributes: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes that cannot be worked out from the model."""
    model_: Model
    n_jobs: int | None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        self.model_, self._predictor = model, Predictor(model)
        self._name_inputs(model.schema, has_text_names)

    def _name_inputs(self, schema: Schema, has_text_names: bool) -> None:
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if has_text_names:
            self.feature_names_in_ = np.array(schema.names, object)

    def _adopt_fitted(self, model: Model, table: Table, is_warm: bool = False) -> None:
        self._adopt(model, hasattr(self, "feature_names_in_") if is_warm else table.has_text_names)

    def _check_restored(self) -> None:
        """Raise a ValueError if attributes read from a file do not suit the model."""

    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _leaves(self, X: Any) -> Array:
        features = self._features(X)
        return self._predictor.leaves(features, self.n_jobs)

    def _features(self, X: Any) -> Features:
        schema, table = self._fitted_model().schema, as_table(X)
        positions = match_columns(table, schema, type(self).__name__)
        return extract(table, schema, positions, self._predictor.used_features)

    def _offset(self, offset: Any, n_rows: int) -> Array | None:
        if offset is None and self.model_.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so pass offset= to predict too."
            )
        return read_offset(offset, n_rows, self.model_.n_outputs, "offset")

    def _raw(self, X: Any, offset: Any) -> Array:
        features = self._features(X)
        return self._predictor.raw(features, self._offset(offset, features.n_rows), self.n_jobs)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        gains = self._fitted_model().gain_by_column()
        return gains / gains.sum() if gains.any() else gains

    def _parameters_to_save(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.get_params(deep=False)
        if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        if parameters.get("estimator") is not None:
            parameters["estimator"] = parameters["estimator"]._recipe()
        return parameters

    def _recipe(self) -> dict[str, Any]:
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("hornbeam."))
        return {"class": own.__name__, "parameters": self._parameters_to_save()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `hornbeam.load` reads."""
        check_is_fitted(self)
        estimator = self._recipe() | {
            "attributes": {name: getattr(self, name) for name in self._saved_attributes},
            "has_text_names": hasattr(self, "feature_names_in_"),
        }
        write_model(path, self.model_, estimator)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name != "_predictor"
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self._predictor = Predictor(self.model_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

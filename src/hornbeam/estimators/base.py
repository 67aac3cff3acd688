"""What makes a model that answers into one of scikit-learn's estimators, to save and export."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.data.table import Table
from hornbeam.estimators.answering import Answering
from hornbeam.estimators.answering import squeezed as squeezed
from hornbeam.estimators.loading import write_loadable
from hornbeam.estimators.sources import taking_sources
from hornbeam.formats.exporters import export_model
from hornbeam.jit import Array
from hornbeam.learners.validation.row_records import (
    Records,
    RowSample,
    record_rows,
    records_to_save,
)


class TreeEstimator(Answering, BaseEstimator):
    _row_records: Records = ()

    def __init_subclass__(cls, **options: Any) -> None:
        """Here, because `score` mostly comes from scikit-learn's mixins."""
        for name in ("fit", "score", "calibrate"):
            method = getattr(cls, name, None)
            if method is not None and not hasattr(method, "takes_sources"):
                setattr(cls, name, taking_sources(method))
        super().__init_subclass__(**options)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _record_rows(self, table: Table, rows: Array | RowSample, is_warm: bool = False) -> None:
        earlier = self._row_records if is_warm else ()
        self._row_records = record_rows(earlier, self.model_, table, rows)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        gains = self._fitted_model().gain_by_column()
        return gains / gains.sum() if gains.any() else gains

    @property
    def is_categorical_(self) -> Array | None:
        """For each column, whether it holds categories; None if none does."""
        schema = self._fitted_model().schema
        found = schema.category_counts[: schema.n_columns] >= 0
        return found if found.any() else None

    def _parameters_to_save(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.get_params(deep=False)
        if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        # Anything else is refused, as is every value that a model file cannot hold.
        if isinstance(parameters.get("estimator"), TreeEstimator):
            parameters["estimator"] = parameters["estimator"]._recipe()
        return parameters

    def _recipe(self) -> dict[str, Any]:
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("hornbeam."))
        return {"class": own.__name__, "parameters": self._parameters_to_save()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `hornbeam.load` reads.

        If `load` would refuse the file, this raises a ValueError and leaves `path` as it was.
        """
        self._require_fitted()
        estimator = self._recipe() | {
            "attributes": {name: getattr(self, name) for name in self._saved_attributes},
            "has_text_names": hasattr(self, "feature_names_in_"),
            "origin": getattr(self, "origin_", {}),
            "rows": records_to_save(self._row_records),
        }
        write_loadable(path, self.model_, estimator)

    def export(
        self, path: str | os.PathLike[str], format: str | None = None, **options: Any
    ) -> None:
        """Write the model as "onnx", "xgboost", "lightgbm" or "sql"; by default by the suffix."""
        model, classes = self._own_model("cannot be exported"), getattr(self, "classes_", None)
        export_model(
            model,
            [classes] if isinstance(classes, np.ndarray) else classes,
            path,
            format,
            **options,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

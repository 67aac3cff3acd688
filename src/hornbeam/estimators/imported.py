"""Estimators around a model that another library trained."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.core.schema import Schema
from hornbeam.data.kinds.imported_categories import Codes
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.estimators.base import CONFORMAL, STAGED, TreeEstimator
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.isolation import isolation_forest_of
from hornbeam.formats.importers.result import Imported
from hornbeam.jit import Array
from hornbeam.learners.tasks import Classification, Regression
from hornbeam.learners.tasks.task import squeezed


class ImportedEstimator(TreeEstimator):
    _lacks = CONFORMAL | STAGED | {"n_classes_", "n_outputs_"}
    _saved: ClassVar = {"source": "source_"}
    source_: str
    """The name of the library that trained the model."""

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Always raises a TypeError."""
        raise TypeError(
            "An imported model cannot be fitted. Fit it in its own library and import it again, "
            "or fit one of Hornbeam's estimators."
        )

    def _input(self, X: Any) -> Any:
        if hasattr(X, "iloc"):
            _refuse_recoded(X, self.fitted_.schema, type(self).__name__)
        return super()._input(X)

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, numbered as in `model_` and not as in the source."""
        return self._leaves(X)


def _refuse_recoded(frame: Any, schema: Schema, expecting: str) -> None:
    """XGBoost without names reads a pandas category's codes, and Hornbeam reads its values."""
    if not (columns := [at for at, kind in schema.kinds.items() if isinstance(kind, Codes)]):
        return
    dtypes = frame.dtypes.iloc[match_columns(as_table(frame), schema, expecting)[columns]]
    for column, dtype in zip(columns, dtypes, strict=True):
        values = list(getattr(dtype, "categories", ()))
        if values != list(range(len(values))):
            raise ValueError(
                f"{schema.describe(column)} is a pandas category, and the model knows its "
                "categories only by their codes. Pass its .cat.codes, with NaN for a missing value."
            )


class ImportedRegressor(ImportedEstimator, RegressorMixin, BaseEstimator):
    """A regression, ranking or survival model from `hornbeam.from_model`."""

    _task = Regression

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Raw predictions: for a Poisson model, the logarithm of what `predict` gives."""
        return squeezed(self._raw(X, offset))


class ImportedClassifier(ImportedEstimator, ClassifierMixin, BaseEstimator):
    """A classifier from `hornbeam.from_model`."""

    _task = Classification
    decision_function = available_if(lambda self: self.fitted_.link != "shares")(
        TreeEstimator.decision_function
    )


def estimator_of(imported: Imported) -> TreeEstimator:
    if imported.isolation is not None:
        return isolation_forest_of(imported)
    estimator = ImportedRegressor() if imported.classes is None else ImportedClassifier()
    model, estimator.source_ = imported.model, imported.library
    task = estimator._task.restore({"classes": imported.classes}, model)
    estimator._adopt(
        FittedModel(type(estimator).__name__, task, model, model.schema.names is not None)
    )
    return estimator

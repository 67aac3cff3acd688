"""Estimators around a model that another library trained."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.core.features import Features
from hornbeam.core.schema import Codes, Schema
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.estimators.by_link import AmountsByLink, ClassesByLink
from hornbeam.formats.importers.result import Imported
from hornbeam.inference.links import samme_decisions
from hornbeam.jit import Array


class ImportedEstimator(TreeEstimator):
    _saved_attributes: ClassVar[tuple[str, ...]] = ("source_", "_classes")
    source_: str
    """The name of the library that trained the model."""
    _classes: Any

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        raise TypeError(
            "An imported model cannot be fitted. Fit it in its own library and import it again, "
            "or fit one of Hornbeam's estimators."
        )

    def _parameters_to_save(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs}

    def _features(self, X: Any, wanted: Array | None = None) -> Features:
        if hasattr(X, "iloc"):
            _refuse_recoded(X, self._fitted_model().schema, type(self).__name__)
        return super()._features(X, wanted)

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
                "categories only by their codes. Pass its .cat.codes, with NaN for a gap."
            )


class ImportedRegressor(RegressorMixin, ImportedEstimator, AmountsByLink):
    """A regression, ranking or survival model from `hornbeam.from_model`."""

    def decision_function(self, X: Any) -> Array:
        """Raw predictions: for a Poisson model, the logarithm of what `predict` gives."""
        return squeezed(self._raw(X, None))


class ImportedClassifier(ClassifierMixin, ImportedEstimator, ClassesByLink):
    """A classifier from `hornbeam.from_model`."""

    @available_if(lambda self: self._fitted_model().link != "shares")
    def decision_function(self, X: Any) -> Array:
        """Raw predictions: one a row for two classes, otherwise one for each class."""
        raw = self._raw(X, None)
        return samme_decisions(raw) if self.model_.link == "samme" else squeezed(raw)


def estimator_of(imported: Imported) -> ImportedEstimator:
    estimator = ImportedRegressor() if imported.classes is None else ImportedClassifier()
    estimator.source_, estimator._classes = imported.library, imported.classes
    estimator._adopt(imported.model, has_text_names=imported.model.schema.names is not None)
    estimator._check_restored()
    return estimator

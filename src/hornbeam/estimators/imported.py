"""Estimators around a model that another library trained."""

from __future__ import annotations

import typing
from typing import Any, ClassVar, NoReturn

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.core.features import Features
from hornbeam.core.model import AmountLink
from hornbeam.core.schema import Codes, Schema
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.formats.importers.result import Imported
from hornbeam.jit import Array
from hornbeam.predict.links import amounts, probabilities, samme_decisions


class ImportedEstimator(TreeEstimator):
    _saved_attributes: ClassVar[tuple[str, ...]] = ("source_", "_classes")
    source_: str
    """The name of the library that trained the model."""
    _classes: Any
    """For each target of a classifier; otherwise None."""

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


class ImportedRegressor(RegressorMixin, ImportedEstimator):
    """A regression, ranking or survival model from `hornbeam.from_model`."""

    def _check_restored(self) -> None:
        if self._classes is not None or self.model_.link not in typing.get_args(AmountLink):
            raise ValueError("its trees are a classifier's")

    def predict(self, X: Any) -> Array:
        return squeezed(amounts(self._raw(X, None), self.model_.link))

    def decision_function(self, X: Any) -> Array:
        """Raw predictions: for a Poisson model, the logarithm of what `predict` gives."""
        return squeezed(self._raw(X, None))


class ImportedClassifier(ClassifierMixin, ImportedEstimator):
    """A classifier from `hornbeam.from_model`."""

    def _check_restored(self) -> None:
        link, n_outputs = self.model_.link, self.model_.n_outputs
        counts = [len(own) if own.ndim == 1 else 0 for own in self._classes]
        if link == "shares":
            suits = sum(counts) == n_outputs and all(counts)
        elif link in ("logit", "half-logit", "logistic", "step"):
            suits = counts in ([2] * n_outputs, [max(n_outputs, 2)])
        else:
            suits = link in ("softmax", "samme") and counts == [n_outputs]
        if not suits:
            raise ValueError("its classes do not suit its trees")

    @property
    def classes_(self) -> Any:
        """With several targets, a list that has each one's."""
        return self._classes[0] if len(self._classes) == 1 else self._classes

    def _by_target(self, raw: Array) -> list[Array]:
        """For each target, a score for each of its classes."""
        counts = [len(own) for own in self._classes]
        if sum(counts) == raw.shape[1]:
            return np.split(raw, np.cumsum(counts)[:-1], axis=1)
        return [np.column_stack([-scores, scores]) for scores in raw.T]

    def predict(self, X: Any) -> Array:
        pairs = zip(self._by_target(self._raw(X, None)), self._classes, strict=True)
        return squeezed(np.column_stack([own[scores.argmax(axis=1)] for scores, own in pairs]))

    def predict_proba(self, X: Any) -> Any:
        """Rows × classes, in the order of `classes_`. With several targets, as in the source."""
        chances = probabilities(self._raw(X, None), self.model_.link)
        is_listed = self.model_.link == "shares" and len(self._classes) > 1
        return self._by_target(chances) if is_listed else chances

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

"""What bagging and AdaBoost share: members that are Hornbeam's trees, or anyone's estimators."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.inference import name_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.estimators import parameters as p
from hornbeam.estimators.outputs import Averaging
from hornbeam.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam.extras import require_extra
from hornbeam.jit import Array
from hornbeam.learners.cart import Examples

ESTIMATOR = (
    p.NOTHING,
    p.Choice("an estimator", lambda value: hasattr(value, "fit") and hasattr(value, "predict")),
)
_PASSED_DOWN = ("categorical_features", "monotonic_cst")


def take(X: Any, rows: Array | None, columns: Array | None = None) -> Any:
    """Part of the user's table, of the same type where that can be sliced."""
    if isinstance(X, dict | list | tuple) and (names := as_table(X).names) is not None:
        require_extra("frames", "An ensemble of other estimators, on named columns,", "pandas")
        import pandas  # Other libraries take named columns only in a frame.

        is_one_row = isinstance(X, dict) and not any(np.ndim(value) for value in X.values())
        X = pandas.DataFrame([X] if is_one_row else X, columns=names)
    every = slice(None)
    if hasattr(X, "iloc"):
        return X.iloc[every if rows is None else rows, every if columns is None else columns]
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame | nw.DataFrame):
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        return frame[
            every if rows is None else rows, every if columns is None else columns
        ].to_native()
    X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)
    X = X if rows is None else X[rows]
    return X if columns is None else X[:, columns]


class Ensemble(Averaging):
    """Has a model if its members are Hornbeam's trees, and otherwise keeps them in `_guests`."""

    _guests: list[Any]
    _guest_schema: Schema
    random_state: Any

    def _default_member(self) -> DecisionTree:
        return DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()

    def _member_template(self) -> Any:
        given = getattr(self, "estimator", None)
        template = self._default_member() if given is None else clone(given)
        for name in _PASSED_DOWN:
            if getattr(self, name) is not None:
                if name not in template.get_params():
                    raise ValueError(
                        f"{name} is set, but {type(template).__name__} does not take it."
                    )
                template.set_params(**{name: getattr(self, name)})
        if isinstance(template, DecisionTree) and template._is_classifier != self._is_classifier:
            raise ValueError(
                f"{type(template).__name__} cannot be a member of {type(self).__name__}."
            )
        return template

    @staticmethod
    def _is_own(template: Any) -> bool:
        return type(template) in (DecisionTreeClassifier, DecisionTreeRegressor)

    @property
    def estimator_(self) -> Any:
        check_is_fitted(self)
        return self._member_template()

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        super()._adopt(model, has_text_names)
        self._trees: list[Any] = []
        self.__dict__.pop("_guests", None)

    def _host(self, guests: list[Any], examples: Examples) -> None:
        for name in ("model_", "_predictor", "_trees"):
            self.__dict__.pop(name, None)
        self._guests, self._guest_schema = guests, name_columns(examples.table)
        self._name_inputs(self._guest_schema, examples.table.has_text_names)

    @property
    def _has_external_members(self) -> bool:
        return hasattr(self, "_guests")

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members. Hornbeam's trees among them take the whole table, and give its labels.

        It is a tuple, since the ensemble predicts from its own copy of the trees.
        """
        if self._has_external_members:
            return tuple(self._guests)
        model = self._fitted_model()
        if not self._trees:
            template = self._member_template()
            for member in model.members():
                self._trees.append(tree := clone(template))
                tree._classes, tree.n_outputs_ = self._classes, self.n_outputs_
                tree._adopt(member, hasattr(self, "feature_names_in_"))
        return tuple(self._trees)

    def _new_guest(self, template: Any, seed: int) -> Any:
        guest = clone(template)
        seeds = [name for name in guest.get_params() if name.split("__")[-1] == "random_state"]
        return guest.set_params(**dict.fromkeys(seeds, seed % 2**31))

    def _guest_table(self, X: Any) -> Any:
        """X with the columns seen in fit, in their order."""
        return take(X, None, match_columns(as_table(X), self._guest_schema, type(self).__name__))

    def _guest_outputs(self, X: Any) -> Iterator[Array]:
        raise NotImplementedError

    def member_outputs(self, X: Any) -> Iterator[Array]:
        """Each member's answer in turn: rows × class shares, or rows × amounts."""
        if self._has_external_members:
            return self._guest_outputs(X)
        features = self._features(X)
        return self._predictor.each_tree(features, self.n_jobs)

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        features = self._features(X)
        return self._predictor.staged(features, None, 1, self.n_jobs)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions of the first member, of the first two, and so on."""
        return map(self._answer, self._staged_raw(X))

    def __len__(self) -> int:
        return len(self._guests) if self._has_external_members else self._fitted_model().n_trees

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _fitted_model(self) -> Model:
        if self._has_external_members:
            raise AttributeError(self._refusal("has no trees of its own"))
        return super()._fitted_model()

    def _own_model(self, refusal: str) -> Model:
        if self._has_external_members:
            raise ValueError(self._refusal(refusal))
        return super()._own_model(refusal)

    def _refusal(self, what: str) -> str:
        member = type(self._guests[0]).__name__
        return f"{type(self).__name__} of {member} {what}: its members are not Hornbeam's trees."

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `hornbeam.load` reads."""
        if self._has_external_members:
            raise ValueError(f"{self._refusal('cannot be saved')} Pickle it instead.")
        super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_trees": []} if "_trees" in state else state

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_external_members or super().__sklearn_is_fitted__()

    def __sklearn_tags__(self) -> Any:
        tags, given = super().__sklearn_tags__(), getattr(self, "estimator", None)
        if hasattr(given, "__sklearn_tags__"):
            inner = get_tags(given).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags

"""What turns a local estimator into one that also takes Dask collections."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import dask
import numpy as np
from distributed import get_client
from sklearn.utils.validation import check_is_fitted

from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.distributed.launch import Launch
from hornbeam.distributed.lazy import Answers
from hornbeam.ensembles.progress import progress_bar
from hornbeam.estimators import parameters as p
from hornbeam.explain.shap import Explanation
from hornbeam.formats.journal import open_journal

_ROW_BY_ROW = (
    "apply",
    "decision_function",
    "predict",
    "predict_interval",
    "predict_log_proba",
    "predict_proba",
    "predict_quantiles",
    "predict_set",
)


class OnDask:
    """To be listed before the local class."""

    _local_class: Any
    _unit = "rounds"
    model_: Any
    verbose: Any
    random_state: Any
    n_estimators: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "get_params") and not hasattr(cls, "_local_class"):
            cls._local_class = local = cls.__bases__[-1]
            for name in filter(functools.partial(hasattr, local), _ROW_BY_ROW):
                setattr(cls, name, _LazyMethod(name))

    def to_local(self) -> Any:
        """The same model as the class of `hornbeam`, which needs no Dask to be unpickled."""
        local = self._local_class.__new__(self._local_class)
        vars(local).update(vars(self))
        return local

    def _fit_on_cluster(
        self, given: dict[str, Any], client: Any, checkpoint: Any, **settings: Any
    ) -> Self:
        """`given` are the arguments of `fit` that have a value for each row."""
        given = {name: own for name, own in given.items() if own is not None}
        if "y" not in given:
            raise ValueError("Fitting requires y to be passed, but the target y is None.")
        if "X_val" not in given and (strays := [name for name in given if "_val" in name]):
            raise ValueError(f"{strays[0]} goes with X_val: pass both or neither.")
        estimator = self.to_local()
        # Workers must draw alike, and only the client has a terminal and the callbacks' state.
        own: dict[str, Any] = {"random_state": p.resolve_seed(self.random_state), "verbose": 0}
        own |= {"callbacks": None} if hasattr(self, "callbacks") else {}
        vars(estimator).update(own)
        callbacks = getattr(self, "callbacks", None) or []
        expected = None if isinstance(self.n_estimators, str) else self.n_estimators
        with open_journal(checkpoint) as journal, progress_bar(self.verbose, self._unit) as advance:
            launch = Launch(
                client=client or get_client(),
                estimator=estimator,
                work=_fit,
                settings=settings,
                checkpoint=journal,
                callbacks=[callbacks] if callable(callbacks) else callbacks,
                advance=functools.partial(advance, expected),
            )
            fitted = self._carry_out(launch, given)
        kept = {name: getattr(self, name) for name in (*own, "n_jobs")}
        vars(self).clear()
        vars(self).update(vars(fitted), **kept, _traffic=launch.traffic)
        return self

    def _carry_out(self, launch: Launch, given: dict[str, Any]) -> Any:
        """The fitted local estimator."""
        return launch.run(given)

    def _lazily(self, answer: Any, X: Any, others: dict[str, Any]) -> Answers:
        check_is_fitted(self)
        model, schema = self.to_local(), self.model_.schema
        model.n_jobs = 1  # Dask gives each partition one thread.
        names = list(X.columns) if hasattr(X, "columns") else None
        header = as_table(np.empty((0, len(names) if names else X.shape[-1])))
        header.names = names
        match_columns(header, schema, type(self).__name__)
        by_row = {name: own for name, own in others.items() if own is not None}
        one_row = {name: np.zeros((1, *own.shape[1:])) for name, own in by_row.items()}
        sample = answer(model, np.full((1, schema.n_columns), np.nan), one_row)
        if isinstance(sample, list):
            raise ValueError(
                "With several outputs, probabilities are a list of arrays, which Dask cannot hold. "
                "Apply to_local() to the partitions yourself, or fit a model to each output."
            )
        return Answers(model, answer, X, by_row, sample)

    def explain(self, X: Any, background: Any = None, interactions: bool = False) -> Explanation:
        """For a Dask collection, an explanation whose arrays are Dask arrays."""
        (background,) = dask.compute(background)
        local = self.to_local()
        if not dask.is_dask_collection(X):
            return local.explain(X, background, interactions)
        answers = self._lazily(functools.partial(_explained, background, interactions), X, {})
        values = answers.as_array(0)
        nothing = local.explain(np.full((1, local.n_features_in_), np.nan), background)
        return Explanation(
            values=values,
            base_values=values.map_blocks(
                _repeated, nothing.base_values, drop_axis=1, dtype=np.float64
            ),
            feature_names=nothing.feature_names,
            interactions=answers.as_array(1) if interactions else None,
            read_data=lambda: None,
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> float:
        """For a Dask collection, the predictions and targets come to the client; X does not."""
        local = self.to_local()
        if dask.is_dask_collection(X):
            lazy = self.predict(X, **options), y, sample_weight  # type: ignore[attr-defined]
            predicted, y, sample_weight = dask.compute(*lazy)
            local.predict = lambda *given, **options: np.asarray(predicted)
        return float(local.score(X, y, sample_weight, **options))


class _LazyMethod:
    """Present only where the local estimator's method is."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: Any) -> Callable[..., Any]:
        eager: Callable[..., Any] = getattr(owner._local_class, self._name)
        if estimator is None:
            return eager
        eager = getattr(super(OnDask, estimator), self._name)

        @functools.wraps(eager)
        def method(X: Any, *arguments: Any, **options: Any) -> Any:
            if not dask.is_dask_collection(X):
                return eager(X, *arguments, **options)
            by_row = {"offset": options.pop("offset", None)}
            answer = functools.partial(_called, self._name, arguments, options)
            return estimator._lazily(answer, X, by_row).like_table()

        return method


def goes_to_cluster(X: Any, client: Any) -> bool:
    return client is not None or dask.is_dask_collection(X)


def _fit(estimator: Any, **given: Any) -> Any:
    return estimator.fit(**given)


def _called(
    name: str, arguments: Any, options: Any, model: Any, X: Any, by_row: dict[str, Any]
) -> Any:
    return getattr(model, name)(X, *arguments, **options, **by_row)


def _explained(background: Any, has_pairs: bool, model: Any, X: Any, by_row: dict[str, Any]) -> Any:
    explanation = model.explain(X, background, has_pairs)
    return explanation.values, explanation.interactions


def _repeated(values: Any, base: Any) -> Any:
    return np.repeat(base, len(values), axis=0)

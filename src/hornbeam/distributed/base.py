"""The mixin that lets a local estimator take Dask collections."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import dask
import numpy as np
from distributed import get_client

from hornbeam.distributed.alignment import gather_in_step
from hornbeam.distributed.columns import (
    blank_row,
    is_safe_to_narrow,
    only_inputs,
    output_names,
)
from hornbeam.distributed.coordinator import Coordinator
from hornbeam.distributed.lazy import Apply, LazyResult, has_values
from hornbeam.docstrings import complete_methods, entries
from hornbeam.estimators import parameters as p
from hornbeam.estimators.arguments import ARGUMENTS
from hornbeam.estimators.availability import hide_unsuited, only_for
from hornbeam.estimators.base import TreeEstimator, offset_if_given
from hornbeam.estimators.sources import offset_or_its_name
from hornbeam.explain.shap import Explanation
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.learners.progress import progress_bar
from hornbeam.learners.tasks import Classification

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
_ON_THE_CLIENT = (
    "decision_path",
    "member_outputs",
    "out_of_bag_members",
    "staged_decision_function",
    "staged_predict",
    "staged_predict_proba",
)
_ARGUMENTS = ARGUMENTS | entries("""\
client : distributed.Client
    The cluster to fit on. By default, a Dask `X` uses the current client and any other stays local.
share : {"auto", "trees", "rows"}
    What the [workers divide](scaling.md#forests) among them. The model is the same either way.
""")
_EXAMPLE = """Examples
--------
>>> import dask.array as da
>>> import hornbeam as hb
>>> X, y, _ = hb.datasets.moons(200)
>>> model = hb.distributed.%s(n_estimators=5).fit(X, y)  # Add client= to use a cluster.
>>> model.predict(da.from_array(X, chunks=(100, 2))).compute().shape
(200,)"""


class OnDask(TreeEstimator):
    """It comes first among a class's bases, and the local estimator last."""

    _local_class: Any
    _unit = "rounds"
    n_estimators: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "get_params"):
            complete_methods(cls, _ARGUMENTS)
        elif not hasattr(cls, "_local_class"):
            cls._local_class = local = cls.__bases__[-1]
            hide_unsuited(cls, cls._task, ())
            cls.__doc__ = str(local.__doc__).split("Examples\n")[0] + _EXAMPLE % cls.__name__
            for names, on_dask in (_ROW_BY_ROW, _call_lazily), (_ON_THE_CLIENT, _call_on_client):
                for name in filter(functools.partial(hasattr, local), names):
                    setattr(cls, name, _DaskMethod(name, on_dask))

    def to_local(self) -> Any:
        """The same model in the class of `hornbeam`, whose pickle needs no Dask."""
        local = self._local_class.__new__(self._local_class)
        vars(local).update(vars(self))
        return local

    @contextmanager
    def _coordinator(self, client: Any, checkpoint: Any) -> Iterator[Coordinator]:
        p.check_parameters(self, self._choices)
        expected = None if isinstance(self.n_estimators, str) else self.n_estimators
        with (
            open_checkpoint(checkpoint) as opened,
            progress_bar(self.verbose, self._unit) as step,
        ):
            coordinator = Coordinator(client or get_client(), opened, lambda: step(expected))
            yield coordinator
        self._traffic = coordinator.traffic

    def _offset_name(self, offset: Any) -> str | None:
        """The column of X that holds the offset, as named in this call or else in fit."""
        return name if isinstance(name := offset_or_its_name(self, offset), str) else None

    def _only_inputs(self, X: Any, offset: Any = None) -> Any:
        return only_inputs(X, self.model_.schema, type(self).__name__, self._offset_name(offset))

    def _gathered(self, X: Any, **others: Any) -> dict[str, Any]:
        """The arguments in memory. Of a Dask frame, only the model's columns are read."""
        return gather_in_step({"X": self._only_inputs(X, others.get("offset")), **others})

    def _lazily(self, apply: Apply, X: Any, offset: Any = None) -> LazyResult:
        inputs, model = self._only_inputs(X, offset), self.to_local()
        model.n_jobs = 1  # Dask gives each partition one thread.
        one_offset = np.zeros((1, *np.shape(offset)[1:])) if has_values(offset) else offset
        sample = apply(model, blank_row(inputs, self._offset_name(offset)), one_offset)
        if isinstance(sample, list):
            raise ValueError(
                "With several outputs, probabilities are a list of arrays, which Dask cannot hold. "
                "Apply to_local() to the partitions yourself, or fit a model to each output."
            )
        return LazyResult(model, apply, inputs if is_safe_to_narrow(X) else X, offset, sample)

    def explain(self, X: Any, background: Any = None, interactions: bool = False) -> Explanation:
        """For a Dask collection, an explanation whose arrays are Dask arrays."""
        if dask.is_dask_collection(background):
            background = self._gathered(background)["X"]
        local = self.to_local()
        if not dask.is_dask_collection(X):
            return local.explain(X, background, interactions)
        result = self._lazily(functools.partial(_explained, background, interactions), X)
        values = result.as_array(0)
        nothing = local.explain(blank_row(self._only_inputs(X)), background)
        return Explanation(
            values=values,
            base_values=values.map_blocks(
                _repeated, nothing.base_values, drop_axis=1, dtype=np.float64
            ),
            feature_names=nothing.feature_names,
            interactions=result.as_array(1) if interactions else None,
            read_data=lambda: None,
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """For a Dask collection, the predictions and targets come to the client; X does not."""
        local, options = self.to_local(), offset_if_given(offset)
        if dask.is_dask_collection(X):
            lazy = self.predict(self._only_inputs(X, offset), **options)
            given = gather_in_step({"X": lazy, "y": y, "sample_weight": sample_weight})
            predicted, y, sample_weight = given.values()
            local.predict, options = lambda *given, **options: np.asarray(predicted), {}
        return float(local.score(X, y, sample_weight, **options))

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """As the local `calibrate`. The rows of a Dask collection come to the client."""
        given = {name: value for name, value in locals().items() if name != "self"}
        given = self._gathered(**given) if dask.is_dask_collection(X) else given
        return self._local_class.calibrate(self, **given)

    @only_for(Classification)
    def tune_threshold(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        metric: str = "f1",
        costs: Any = None,
        offset: Any = None,
    ) -> Self:
        """As the local `tune_threshold`. The rows of a Dask collection come to the client."""
        given = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
        given = self._gathered(**given) if dask.is_dask_collection(X) else given
        return self._local_class.tune_threshold(self, **given, metric=metric, costs=costs)


complete_methods(OnDask, ARGUMENTS)


class _DaskMethod:
    """Calls `on_dask` for a Dask X. Present only where the local estimator's method is."""

    def __init__(self, name: str, on_dask: Callable[..., Any]) -> None:
        self._name, self._on_dask = name, on_dask

    def __get__(self, estimator: Any, owner: Any) -> Callable[..., Any]:
        eager: Callable[..., Any] = getattr(owner._local_class, self._name)
        if estimator is None:
            return eager
        eager = getattr(super(OnDask, estimator), self._name)

        @functools.wraps(eager)
        def method(X: Any, *arguments: Any, **options: Any) -> Any:
            if not dask.is_dask_collection(X):
                return eager(X, *arguments, **options)
            options = inspect.signature(eager).bind(X, *arguments, **options).arguments
            return self._on_dask(estimator, self._name, **options)

        return method


def _call_lazily(estimator: Any, name: str, X: Any, offset: Any = None, **options: Any) -> Any:
    result = estimator._lazily(functools.partial(_called, name, options), X, offset)
    return result.like_table(output_names(estimator, name, options, result.sample))


def _call_on_client(estimator: Any, name: str, **given: Any) -> Any:
    return getattr(estimator, name)(**estimator._gathered(**given))


def goes_to_cluster(X: Any, client: Any) -> bool:
    return client is not None or dask.is_dask_collection(X)


def _called(name: str, options: dict[str, Any], model: Any, X: Any, offset: Any) -> Any:
    return getattr(model, name)(X, **options, **offset_if_given(offset))


def _explained(background: Any, has_pairs: bool, model: Any, X: Any, offset: None) -> Any:
    explanation = model.explain(X, background, has_pairs)
    return explanation.values, explanation.interactions


def _repeated(values: Any, base: Any) -> Any:
    return np.repeat(base, len(values), axis=0)

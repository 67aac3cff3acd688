"""Boosting on a cluster: each worker keeps a range of the rows, and they add up histograms."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, Self

from hornbeam.core import workers
from hornbeam.distributed.base import OnDask, goes_to_cluster
from hornbeam.distributed.columns import only_training_columns
from hornbeam.estimators import boosting
from hornbeam.estimators.parameters import resolve_seed

_BY_ROW = {"time", *(name + end for name in boosting.FitArguments._fields for end in ("", "_val"))}


class _BoostingOnDask(OnDask, boosting.Boosting):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
        client: Any = None,
    ) -> Self:
        """Fit on a Dask cluster, or locally if `X` is no Dask collection and `client` is None."""
        given = {name: value for name, value in locals().items() if name in _BY_ROW}
        if not goes_to_cluster(X, client):
            return super().fit(**given, checkpoint=checkpoint)
        if self.device != "cpu":
            raise ValueError("A fit on Dask runs on the workers' processors. Set device='cpu'.")
        given["X_val"], parameters = only_training_columns(X_val, X), self.get_params(deep=False)
        with self._coordinator(client, checkpoint) as coordinator:
            callbacks = self.callbacks or ()
            coordinator.callbacks = [callbacks] if callable(callbacks) else callbacks
            # Workers must draw alike, and only the client has a terminal and the callbacks' state.
            booster = self.to_local().set_params(
                random_state=resolve_seed(self.random_state),
                verbose=0,
                callbacks=_run_callbacks_on_client if callbacks else None,
            )
            fitted = coordinator.run(partial(_fit_on_worker, booster), given)
            vars(self).clear()
            vars(self).update(vars(fitted), **parameters)
        return self


def _fit_on_worker(booster: Any, n_threads: int, **given: Any) -> Any:
    return copy.copy(booster).set_params(n_jobs=booster.n_jobs or n_threads).fit(**given)


def _run_callbacks_on_client(progress: Any) -> bool:
    transport: Any = workers.transport()
    return workers.anywhere(workers.rank() == 0 and transport.run_callbacks(progress))


class GradientBoostingRegressor(_BoostingOnDask, boosting.GradientBoostingRegressor):
    pass


class GradientBoostingClassifier(_BoostingOnDask, boosting.GradientBoostingClassifier):
    pass

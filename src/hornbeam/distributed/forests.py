"""Forests on a cluster. Workers send their trees to the client, which alone holds them all."""

from __future__ import annotations

from typing import Any, Self

from sklearn.base import clone

from hornbeam.distributed.base import OnDask, goes_to_cluster
from hornbeam.distributed.launch import Launch
from hornbeam.estimators import forest
from hornbeam.estimators.parameters import check_parameters
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.forest.collector import Execution, is_holder, with_recorded
from hornbeam.learners.forest.distribution import SHARINGS


class _ForestOnDask(OnDask):
    _unit = "trees"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: Any = None,
        client: Any = None,
        share: str = "auto",
    ) -> Self:
        """As the local `fit`. It runs on `client` or, for a Dask `X`, on the current one.

        Workers `share` out the "trees", each holding the whole table, or the "rows". By default,
        the trees if their memory allows.
        """
        if not (isinstance(share, str) and share in SHARINGS):
            raise ValueError(f"share must be 'auto', 'trees' or 'rows'. Got {share!r}.")
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        if not goes_to_cluster(X, client):
            self._local_class.fit(self, **given, checkpoint=checkpoint)
            return self
        check_parameters(self, self._choices)  # type: ignore[attr-defined]
        return self._fit_on_cluster(given, client, checkpoint, share=share)

    def _carry_out(self, launch: Launch, given: dict[str, Any]) -> Any:
        fitted = launch.estimator if launch.estimator.warm_start else clone(launch.estimator)
        launch.estimator, launch.work = fitted, _fit_but_for_trees
        launch.is_needed = lambda *place: bool(fitted.oob_score) and is_holder(*place)
        vars(fitted).update(launch.run(given))
        records = {entry.number: entry.record for entry in launch.entries}
        launch.entries.clear()
        is_resumed = bool(launch.checkpoint and launch.checkpoint.entries)
        members = fitted.fitted_.draws.fits[-1]["members"]
        model = with_recorded(fitted.model_, members, records, not is_resumed)
        fitted.fitted_ = fitted.fitted_.with_model(model)
        return fitted

    def _lazily(self: Any, *arguments: Any, **options: Any) -> Any:
        self.fitted_.calibrated(self.n_jobs)  # Or every worker's copy would calibrate itself.
        return super()._lazily(*arguments, **options)


def _fit_but_for_trees(
    estimator: Any, X: Any, y: Any, share: str, checkpoint: Checkpoint, sample_weight: Any = None
) -> dict[str, Any]:
    """Its attributes: pickling the estimator would calibrate it, on trees that it lacks."""
    estimator._fit(X, y, sample_weight, Execution(checkpoint, share, keeps_trees=False))
    return dict(vars(estimator))


class RandomForestClassifier(_ForestOnDask, forest.RandomForestClassifier):
    __doc__ = forest.RandomForestClassifier.__doc__


class RandomForestRegressor(_ForestOnDask, forest.RandomForestRegressor):
    __doc__ = forest.RandomForestRegressor.__doc__


class ExtraTreesClassifier(_ForestOnDask, forest.ExtraTreesClassifier):
    __doc__ = forest.ExtraTreesClassifier.__doc__


class ExtraTreesRegressor(_ForestOnDask, forest.ExtraTreesRegressor):
    __doc__ = forest.ExtraTreesRegressor.__doc__

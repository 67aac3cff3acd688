"""Forests on a cluster. Workers send their trees to the client, which alone holds them all."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.base import clone

from hornbeam.distributed.base import OnDask, goes_to_cluster
from hornbeam.estimators import forest
from hornbeam.estimators.bag_fit import bag_config, fit_bag
from hornbeam.estimators.fitted import FittedModel
from hornbeam.learners.forest.collector import Execution, is_holder, with_recorded
from hornbeam.learners.forest.distribution import SHARINGS
from hornbeam.learners.forest.train import BagConfig


class _ForestOnDask(OnDask, forest.Forest):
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
        """Fit on a Dask cluster, or locally if `X` is no Dask collection and `client` is None."""
        if not (isinstance(share, str) and share in SHARINGS):
            raise ValueError(f"share must be 'auto', 'trees' or 'rows'. Got {share!r}.")
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        if not goes_to_cluster(X, client):
            return super().fit(**given, checkpoint=checkpoint)
        with self._coordinator(client, checkpoint) as coordinator:
            local = self.to_local() if self.warm_start else clone(self.to_local())
            tree, each = self.member_template(), self._class_weight == "balanced_subsample"
            config = bag_config(self, self.n_estimators, tree, balances_each_bag=each, verbose=0)
            coordinator.is_needed = lambda *place: bool(config.oob_score) and is_holder(*place)
            fitted = coordinator.run(partial(_fit_on_worker, local, config, share), given)
            records = {entry.number: entry.record for entry in coordinator.entries}
            coordinator.entries.clear()
            is_resumed = bool(coordinator.checkpoint and coordinator.checkpoint.entries)
            model = with_recorded(fitted.model, config.members, records, not is_resumed)
        self._adopt(fitted.with_model(model))
        return self

    def _lazily(self, *arguments: Any, **options: Any) -> Any:
        self.fitted_.calibrated(self.n_jobs)  # Or every worker's copy would calibrate itself.
        return super()._lazily(*arguments, **options)


def _fit_on_worker(
    local: Any, config: BagConfig, share: str, n_threads: int, checkpoint: Any, **given: Any
) -> FittedModel:
    """The result lacks the new trees, which reach the client as entries of the checkpoint."""
    config = replace(config, n_jobs=config.n_jobs or n_threads)
    rows = given["X"], given["y"], given.get("sample_weight")
    execution = Execution(checkpoint, share, keeps_trees=False)
    return fit_bag(local, config, local.member_template(), *rows, execution)


class RandomForestClassifier(_ForestOnDask, forest.RandomForestClassifier):
    pass


class RandomForestRegressor(_ForestOnDask, forest.RandomForestRegressor):
    pass


class ExtraTreesClassifier(_ForestOnDask, forest.ExtraTreesClassifier):
    pass


class ExtraTreesRegressor(_ForestOnDask, forest.ExtraTreesRegressor):
    pass

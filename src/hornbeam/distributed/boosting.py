"""Boosting on a cluster: each worker keeps a range of the rows, and they add up their sums."""

from __future__ import annotations

from typing import Any

from hornbeam.distributed.base import OnDask, goes_to_cluster
from hornbeam.estimators import boosting
from hornbeam.estimators import parameters as p


def fit(
    self: Any,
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
) -> Any:
    """As the local `fit`. It runs on `client` or, for a Dask `X`, on the current one."""
    given = dict(locals())
    for name in ("self", "checkpoint", "client"):
        del given[name]
    if not goes_to_cluster(X, client):
        return super(OnDask, self).fit(**given, checkpoint=checkpoint)
    p.check_parameters(self, self._choices)
    if self.device != "cpu":
        raise ValueError("A fit on Dask runs on the workers' processors. Set device='cpu'.")
    return self._fit_on_cluster(given, client, checkpoint)


class GradientBoostingRegressor(OnDask, boosting.GradientBoostingRegressor):
    __doc__ = boosting.GradientBoostingRegressor.__doc__
    fit = fit


class GradientBoostingClassifier(OnDask, boosting.GradientBoostingClassifier):
    __doc__ = boosting.GradientBoostingClassifier.__doc__
    fit = fit

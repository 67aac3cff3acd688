"""Boosters and forests that [fit on a Dask cluster](scaling.md#dask) and predict lazily.

Each class has the name, parameters and attributes of the one in `hornbeam`, and gives the same
model. Its `fit` also takes `client`, and a forest's takes `share`.
"""

from hornbeam.extras import require_extra

require_extra(
    "distributed", "hornbeam.distributed", "dask", "distributed", install="'dask[complete]'"
)

from hornbeam.distributed.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.distributed.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from hornbeam.distributed.waiting import ClusterError

__all__ = [
    "ClusterError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

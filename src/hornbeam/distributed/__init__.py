"""The same estimators on Dask arrays and frames. See docs/scaling.md."""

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
from hornbeam.distributed.watch import ClusterError

__all__ = [
    "ClusterError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

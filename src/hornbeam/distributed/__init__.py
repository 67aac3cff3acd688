"""The same estimators on Dask arrays and frames. See docs/scaling.md."""

try:
    import dask.array
    import distributed
except ImportError as error:
    raise ImportError(
        "hornbeam.distributed needs Dask: install Hornbeam with its extra `distributed`."
    ) from error

from hornbeam.distributed.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.distributed.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from hornbeam.distributed.launch import ClusterError

del dask, distributed
__all__ = [
    "ClusterError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

"""Fast tree ensembles that take your table as it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from hornbeam.estimators.loading import load

__version__ = "0.1.0"
__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor", "load"]

# Imported when first used, so that the command line answers --help without loading Numba.
_HOMES = {
    "GradientBoostingClassifier": "estimators.boosting",
    "GradientBoostingRegressor": "estimators.boosting",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    return getattr(import_module(f"hornbeam.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""A model's errors and the theory of ensembles, measured. Every result has `to_frame()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.diagnostics.boosting import AdaBoostBounds, adaboost_bounds
    from hornbeam.diagnostics.curves import LearningCurve, learning_curve
    from hornbeam.diagnostics.judged import Judged, judge
    from hornbeam.diagnostics.margin import Margins, SuspectRows, margins, suspect_rows
    from hornbeam.diagnostics.mistakes import (
        Calibration,
        Confusion,
        Residuals,
        calibration,
        confusion,
        residuals,
    )
    from hornbeam.diagnostics.novelty import Changes, changes
    from hornbeam.diagnostics.promises import Coverage, coverage
    from hornbeam.diagnostics.saturation import MoreTrees, more_trees
    from hornbeam.diagnostics.segments import WeakSpots, weak_spots
    from hornbeam.diagnostics.strength import Strength, strength_and_correlation
    from hornbeam.diagnostics.variance import (
        FeatureTradeoff,
        VarianceCurve,
        max_features_tradeoff,
        variance_curve,
    )
    from hornbeam.diagnostics.voting import LeftOut, MajorityVote, bootstrap_left_out, majority_vote

__all__ = [
    "AdaBoostBounds",
    "Calibration",
    "Changes",
    "Confusion",
    "Coverage",
    "FeatureTradeoff",
    "Judged",
    "LearningCurve",
    "LeftOut",
    "MajorityVote",
    "Margins",
    "MoreTrees",
    "Residuals",
    "Strength",
    "SuspectRows",
    "VarianceCurve",
    "WeakSpots",
    "adaboost_bounds",
    "bootstrap_left_out",
    "calibration",
    "changes",
    "confusion",
    "coverage",
    "judge",
    "learning_curve",
    "majority_vote",
    "margins",
    "max_features_tradeoff",
    "more_trees",
    "residuals",
    "strength_and_correlation",
    "suspect_rows",
    "variance_curve",
    "weak_spots",
]

# Imported when first used, so that scoring a file does not load every estimator.
_HOMES = (
    "boosting",
    "curves",
    "judged",
    "margin",
    "mistakes",
    "novelty",
    "promises",
    "saturation",
    "segments",
    "strength",
    "variance",
    "voting",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)

"""Measure a model's errors, and the theory of ensembles. Every result has `to_frame()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.diagnostics.adaboost import AdaBoostBounds, adaboost_bounds
    from hornbeam.diagnostics.censoring import KaplanMeier, kaplan_meier
    from hornbeam.diagnostics.curves import LearningCurve, learning_curve
    from hornbeam.diagnostics.drift import Changes, changes
    from hornbeam.diagnostics.effects import QiniCurve, qini_curve
    from hornbeam.diagnostics.errors import (
        Calibration,
        Confusion,
        Residuals,
        calibration,
        confusion,
        residuals,
    )
    from hornbeam.diagnostics.evaluation import Judged, judge
    from hornbeam.diagnostics.intervals import Coverage, coverage
    from hornbeam.diagnostics.margin import (
        Margins,
        Strength,
        SuspectRows,
        margins,
        strength_and_correlation,
        suspect_rows,
    )
    from hornbeam.diagnostics.segments import WeakSpots, weak_spots
    from hornbeam.diagnostics.survival import SurvivalScores, survival_scores
    from hornbeam.diagnostics.thresholds import (
        Lift,
        PrecisionRecall,
        ThresholdTable,
        lift,
        precision_recall,
        threshold_table,
    )
    from hornbeam.diagnostics.tree_count import MoreTrees, more_trees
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
    "KaplanMeier",
    "LearningCurve",
    "LeftOut",
    "Lift",
    "MajorityVote",
    "Margins",
    "MoreTrees",
    "PrecisionRecall",
    "QiniCurve",
    "Residuals",
    "Strength",
    "SurvivalScores",
    "SuspectRows",
    "ThresholdTable",
    "VarianceCurve",
    "WeakSpots",
    "adaboost_bounds",
    "bootstrap_left_out",
    "calibration",
    "changes",
    "confusion",
    "coverage",
    "judge",
    "kaplan_meier",
    "learning_curve",
    "lift",
    "majority_vote",
    "margins",
    "max_features_tradeoff",
    "more_trees",
    "precision_recall",
    "qini_curve",
    "residuals",
    "strength_and_correlation",
    "survival_scores",
    "suspect_rows",
    "threshold_table",
    "variance_curve",
    "weak_spots",
]

# Imported when first used, so that scoring a file does not load every estimator.
_MODULES = (
    "adaboost curves drift errors evaluation intervals margin segments thresholds tree_count "
    "variance voting censoring survival effects"
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES.split())
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)

"""The theory of ensembles, measured on your own model. Every result has `to_frame()`."""

from hornbeam.diagnostics.boosting import AdaBoostBounds, adaboost_bounds
from hornbeam.diagnostics.curves import LearningCurve, MoreTrees, learning_curve, more_trees
from hornbeam.diagnostics.margin import Margins, SuspectRows, margins, suspect_rows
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
    "FeatureTradeoff",
    "LearningCurve",
    "LeftOut",
    "MajorityVote",
    "Margins",
    "MoreTrees",
    "Strength",
    "SuspectRows",
    "VarianceCurve",
    "adaboost_bounds",
    "bootstrap_left_out",
    "learning_curve",
    "majority_vote",
    "margins",
    "max_features_tradeoff",
    "more_trees",
    "strength_and_correlation",
    "suspect_rows",
    "variance_curve",
]

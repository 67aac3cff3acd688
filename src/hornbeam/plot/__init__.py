"""Matplotlib figures of a fitted model. Each draws on `ax`, or on a new figure, and returns it.

Those that compare answers with the truth also take `sample_weight=` and `offset=`.
"""

from hornbeam.extras import require_extra

require_extra("plot", "hornbeam.plot", "matplotlib")

from hornbeam.plot.dependence import partial_dependence
from hornbeam.plot.drivers import importance, shap_summary, shap_waterfall
from hornbeam.plot.ensembles import learning_curve, margins, out_of_bag_curve, variance_curve
from hornbeam.plot.errors import (
    actual_and_predicted,
    calibration,
    confusion,
    coverage,
    residuals,
    roc,
    weak_spots,
)
from hornbeam.plot.surface import decision_surface
from hornbeam.plot.trees import tree

__all__ = [
    "actual_and_predicted",
    "calibration",
    "confusion",
    "coverage",
    "decision_surface",
    "importance",
    "learning_curve",
    "margins",
    "out_of_bag_curve",
    "partial_dependence",
    "residuals",
    "roc",
    "shap_summary",
    "shap_waterfall",
    "tree",
    "variance_curve",
    "weak_spots",
]

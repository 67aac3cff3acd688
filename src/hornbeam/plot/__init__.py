"""Matplotlib figures of a fitted model. Each draws on `ax`, or on a new figure, and returns it.

They need the extra `plot`. Those that compare predictions with `y` take held-out rows, and pass
`sample_weight=` and `offset=` on to `hb.diagnostics.judge`. Names and labels are drawn as they are,
never as mathtext or TeX.
"""

from hornbeam.extras import require_extra

require_extra("plot", "hornbeam.plot", "matplotlib")

from hornbeam.plot.additive import terms
from hornbeam.plot.anomalies import anomaly_scores
from hornbeam.plot.dependence import partial_dependence
from hornbeam.plot.ensembles import learning_curve, margins, out_of_bag_curve, variance_curve
from hornbeam.plot.errors import (
    actual_and_predicted,
    calibration,
    confusion,
    coverage,
    residuals,
    weak_spots,
)
from hornbeam.plot.importances import importance, shap_summary, shap_waterfall
from hornbeam.plot.surface import decision_surface
from hornbeam.plot.survival import survival_curves
from hornbeam.plot.thresholds import lift, precision_recall, roc, threshold_curve
from hornbeam.plot.treatment import effects, qini_curve
from hornbeam.plot.trees import tree

__all__ = [
    "actual_and_predicted",
    "anomaly_scores",
    "calibration",
    "confusion",
    "coverage",
    "decision_surface",
    "effects",
    "importance",
    "learning_curve",
    "lift",
    "margins",
    "out_of_bag_curve",
    "partial_dependence",
    "precision_recall",
    "qini_curve",
    "residuals",
    "roc",
    "shap_summary",
    "shap_waterfall",
    "survival_curves",
    "terms",
    "threshold_curve",
    "tree",
    "variance_curve",
    "weak_spots",
]

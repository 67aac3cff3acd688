"""Which of the general diagnostics take which kind of model."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam import diagnostics, plot
from tests.plot.test_plot import axes

X, Y, TREATED, _ = hb.datasets.campaign(400)
MODELS = {
    "cox": lambda: hb.GradientBoostingSurvival(n_estimators=5).fit(X, abs(Y), event=TREATED),
    "forest": lambda: hb.RandomSurvivalForest(n_estimators=5).fit(X, abs(Y), event=TREATED),
    "causal": lambda: hb.CausalForest(n_estimators=10).fit(X, Y, treatment=TREATED),
    "isolation": lambda: hb.IsolationForest(n_estimators=10).fit(X),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


def test_what_needs_no_y_describes_the_response(model):
    respond = getattr(model, "anomaly_score", model.predict)
    curve = hb.partial_dependence(model, X, "age", grid=[20, 60])
    assert curve.average == pytest.approx([respond(X.assign(age=age)).mean() for age in (20, 60)])
    sizes = np.abs(model.explain(X).values).mean(axis=0)
    assert hb.importance(model, X).importance == pytest.approx(sizes)
    assert not diagnostics.changes(model, X, X).changes
    surface = plot.decision_surface(model, X, columns=["age", "spend"], resolution=9, ax=axes())
    assert len(np.unique(surface.images[0].get_array())) > 2
    titles = (
        plot.partial_dependence(model, X, "age", grid=[20, 60], ax=axes()).get_ylabel(),
        plot.shap_summary(model, X, ax=axes()).get_xlabel(),
        plot.shap_waterfall(model, X, ax=axes()).get_xlabel(),
    )
    assert all(title.lower().endswith(("risk", "effect", "anomaly score")) for title in titles)


def test_what_compares_with_y_says_what_to_use_instead(model):
    for use in (
        diagnostics.judge,
        diagnostics.learning_curve,
        diagnostics.more_trees,
        hb.importance,
        plot.residuals,
    ):
        with pytest.raises(ValueError, match=r"Use hornbeam\.\w+\.(survival|qini|anomaly)_"):
            use(model, X, Y)


def test_an_isolation_forest_has_no_gain():
    with pytest.raises(ValueError, match="Pass X for SHAP importance"):
        hb.importance(MODELS["isolation"]())


def test_additive_models_are_ordinary_but_for_their_rounds():
    is_high = np.median(Y) < Y
    classifier, regressor = (
        hb.AdditiveClassifier().fit(X, is_high),
        hb.AdditiveRegressor().fit(X, Y),
    )
    of_classes = plot.roc, plot.precision_recall, plot.lift, plot.calibration, plot.confusion
    of_both = plot.coverage, plot.weak_spots, plot.importance
    for model, y, figures in (
        (classifier, is_high, (*of_classes, plot.threshold_curve)),
        (regressor, Y, (plot.residuals, plot.actual_and_predicted)),
    ):
        for draw in *figures, *of_both:
            draw(model, X, y, ax=axes())
        plot.decision_surface(model, X, y, columns=["age", "spend"], resolution=9, ax=axes())
        for draw in plot.importance, plot.tree:
            draw(model, ax=axes())
        for use in diagnostics.learning_curve, diagnostics.more_trees:
            with pytest.raises(ValueError, match="a table for each term"):
                use(model, X, y)

import numpy as np
import pytest
import sklearn
from sklearn import calibration, ensemble, feature_selection, inspection, tree
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from tests.helpers import assert_same_model, mixed_table, numeric_table

NAMES = [name for name in hb.__all__ if name.endswith(("Classifier", "Regressor"))]


def small(name):
    model = getattr(hb, name)()
    return (
        model.set_params(n_estimators=8) if name.startswith(("Random", "Extra", "Ada")) else model
    )


def expected_failures(estimator):
    draws_rows = hb.AdaBoostRegressor, hb.AutoClassifier, hb.AutoRegressor
    if getattr(estimator, "bootstrap", False) or isinstance(estimator, draws_rows):
        return {
            f"check_sample_weight_equivalence_on_{form}_data": "rows are drawn"
            for form in ("dense", "sparse")
        }
    return {}


@parametrize_with_checks([*map(small, NAMES)], expected_failed_checks=expected_failures)
def test_estimator_keeps_the_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_search_and_cross_validation_take_a_raw_table(name):
    X, y = mixed_table(400)
    y = np.where(y > 3, "high", "low") if name.endswith("Classifier") else y
    search = GridSearchCV(
        make_pipeline(small(name)), {f"{name.lower()}__random_state": [0, 1]}, cv=2
    )
    assert cross_val_score(search, X, y, cv=2).min() > 0.2


@pytest.mark.parametrize("family", ["AdaBoost", "GradientBoosting", "RandomForest"])
def test_meta_estimators_take_a_classifier(family):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, model = np.where(X[:, 1] > 0, "up", "down"), getattr(hb, f"{family}Classifier")()
    model.set_params(n_estimators=5).fit(X, y)
    for outer in (
        calibration.CalibratedClassifierCV(FrozenEstimator(model), method="isotonic"),
        ensemble.StackingClassifier([("own", model)], cv=2),
        selector := feature_selection.RFE(model, n_features_to_select=1),
    ):
        assert outer.fit(X, y).score(X, y) > 0.95
    assert selector.support_.tolist() == [False, True, False]
    curve = inspection.partial_dependence(model, X, [1], grid_resolution=2)["average"][0]
    assert curve[0] < 0.5 < curve[1]


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.7."), reason="its Pipeline cannot route weights"
)
def test_weights_and_groups_are_routed():
    X, y = numeric_table(600)
    weights, groups = np.arange(600) % 3, np.arange(600) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        model = hb.GradientBoostingRegressor().set_fit_request(sample_weight=True, groups=True)
        model.set_score_request(sample_weight=True)
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(
            sample_weight=False
        )
        search = GridSearchCV(make_pipeline(scaler, model), {}, cv=GroupKFold(2))
        search.fit(X, y, sample_weight=weights, groups=groups)
    assert_same_model(
        search.best_estimator_[-1], hb.GradientBoostingRegressor().fit(X, y, weights, groups=groups)
    )


@parametrize_with_checks(
    [
        hb.BaggingRegressor(Ridge(), 3),
        hb.BaggingClassifier(LogisticRegression(), 3),
        hb.AdaBoostRegressor(Ridge(), n_estimators=3),
    ],
    expected_failed_checks=expected_failures,
)
def test_an_ensemble_of_guests_keeps_the_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("role", ["Classifier", "Regressor"])
@pytest.mark.parametrize(
    "family", ["AdaBoost", "Bagging", "DecisionTree", "ExtraTrees", "RandomForest"]
)
def test_a_namesake_has_scikit_learns_defaults_and_fitted_attributes(family, role):
    name = family + role
    kind = getattr(tree if family == "DecisionTree" else ensemble, name)
    X, y = np.eye(6), [0, 0, 0, 1, 1, 1]
    theirs, ours = kind().fit(X, y), getattr(hb, name)().fit(X, y)
    expected = theirs.get_params() | {"random_state": 0, "verbose": None}
    # In version 1.7, one was on its way out and the other spelled the same default as 1.0.
    expected = {
        key: own for key, own in expected.items() if key not in ("algorithm", "max_samples")
    }
    assert expected.items() <= ({"verbose": None} | ours.get_params()).items()
    fitted = [own for own in dir(theirs) if own.endswith("_") and not own.startswith("_")]
    assert [own for own in fitted if hasattr(theirs, own) and not hasattr(ours, own)] == []
    assert get_tags(ours).classifier_tags == get_tags(theirs).classifier_tags
    assert get_tags(ours).target_tags == get_tags(theirs).target_tags
    assert ours.is_categorical_ is None
    assert ours.fit({"a": y, "b": list("xxxyyy")}, y).is_categorical_.tolist() == [False, True]

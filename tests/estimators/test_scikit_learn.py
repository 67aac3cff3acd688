import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import calibration, ensemble, feature_selection, inspection, tree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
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


@pytest.mark.parametrize("model", [hb.GradientBoostingRegressor(), hb.AutoRegressor()])
@pytest.mark.parametrize("name", ["groups", "time"])
def test_groups_and_times_reach_fit_without_being_requested(model, name):
    X, y = numeric_table(300)
    values = np.arange(300) // 10
    folds = GroupKFold(2) if name == "groups" else KFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            model, X, y, cv=folds, params={name: values}, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    assert_same_model(
        found["estimator"][0], clone(model).fit(X[rows], y[rows], **{name: values[rows]})
    )


def test_a_ranker_is_scored_on_its_routed_queries():
    X, y = numeric_table(300)
    model, queries = hb.GradientBoostingRanker(n_estimators=20), np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y > 0, cv=GroupKFold(2), params={"groups": queries})
    assert scores.min() > 0.9


def with_exposure(is_classifier):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=400), "exposure": rng.normal(size=400)})
    counts = rng.poisson(np.exp(X["age"] / 2 + X["exposure"]))
    if is_classifier:
        return hb.GradientBoostingClassifier(n_estimators=5), X, counts > 0
    return hb.GradientBoostingRegressor(n_estimators=5, loss="poisson"), X, counts


@pytest.mark.parametrize("is_classifier", [False, True])
def test_cross_validation_scores_a_model_with_its_offset(is_classifier):
    model, X, y = with_exposure(is_classifier)
    ages, offset, folds = X[["age"]], X["exposure"].to_numpy(), KFold(2)
    expected = [
        clone(model)
        .fit(ages.iloc[train], y[train], offset=offset[train])
        .score(ages.iloc[test], y[test], offset=offset[test])
        for train, test in folds.split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(model, ages, y, cv=folds, params={"offset": offset})
    by_name = cross_val_score(model, X, y, cv=folds, params={"offset": "exposure"})
    assert routed.tolist() == by_name.tolist() == expected
    scoring = "neg_log_loss" if is_classifier else "neg_mean_poisson_deviance"
    assert cross_val_score(model, X, y, scoring=scoring, params={"offset": "exposure"}).max() < 0
    with pytest.raises(ValueError, match="give fit its name"):
        cross_val_score(model, ages, y, params={"offset": offset}, error_score="raise")


def test_an_offset_that_was_named_in_fit_is_read_by_every_method(tmp_path):
    model, X, y = with_exposure(False)
    model.fit(X, y, offset="exposure").save(tmp_path / "model.hb")
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    expected = model.predict(X[["age"]], offset=X["exposure"])
    for found in (
        hb.load(tmp_path / "model.hb").predict(X),
        model.predict(tmp_path / "rows.parquet"),
        model.predict(X.to_dict("records")),
        model.predict(iter([X[:100], X[100:]])),
        model.predict(X.rename(columns={"exposure": "other"}), offset="other"),
        list(model.staged_predict(X))[-1],
    ):
        np.testing.assert_allclose(found, expected, 1e-12)
    assert model.predict(X.iloc[0].to_dict()) == expected[0]
    score = model.score(X, y, offset=X["exposure"])
    assert model.score(X, y) == model.score(tmp_path / "rows.parquet", "y") == score
    model.calibrate(X, y)
    assert np.array_equal(
        model.predict_interval(tmp_path / "rows.parquet"),
        model.predict_interval(X, offset=X["exposure"]),
    )
    with pytest.raises(ValueError, match=r"no column 'exposure'.*must hold the offset"):
        model.predict(X[["age"]])
    with pytest.raises(ValueError, match="no column names, so pass the values of 'exposure'"):
        model.predict(X[["age"]].to_numpy())
    with pytest.raises(ValueError, match="pass offset="):
        model.fit(X[["age"]], y, offset=X["exposure"]).predict(X)


@pytest.mark.parametrize("model", [*map(small, NAMES)])
@pytest.mark.parametrize("n_rows", [1, 100])
def test_columns_that_are_matched_by_position_give_scikit_learns_warning(model, n_rows):
    X, y = numeric_table(100)
    frame, name = pd.DataFrame(X).add_prefix("x"), type(model).__name__
    model = clone(model).fit(frame, y > 0)
    with pytest.warns(UserWarning, match=f"X does not have valid feature names, but {name} was"):
        model.predict(X[:n_rows])
    with warnings.catch_warnings(action="error"):
        model.predict(frame[:n_rows])
        model.fit(X, y > 0).predict(X[:n_rows])
    with pytest.warns(UserWarning, match=f"X has feature names, but {name} was fitted without"):
        model.predict(frame[:n_rows])


def test_parts_of_a_model_that_predictions_do_not_read_cannot_be_changed():
    X, y = numeric_table(100)
    forest, boosted = small("RandomForestRegressor").fit(X, y), small("AdaBoostRegressor").fit(X, y)
    with pytest.raises(TypeError):
        del forest.estimators_[0]
    with pytest.raises(AttributeError):
        forest.estimators_ = forest.estimators_[:2]
    for copied in (lambda model: model, copy.deepcopy):
        view = copied(forest[0]).tree_
        for values in (view.value, view.threshold, copied(boosted).estimator_weights_):
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 0

"""Exports follow the threshold, take the offset as an input, and sort quantiles."""

import copy
from functools import cache
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.base import clone

import hornbeam as hb
from tests.exports import (
    DIALECTS,
    OWN_COLUMNS,
    RUN,
    RUNTIMES,
    assert_agrees,
    assert_refused,
    export,
    fitted,
    grades,
    orders,
)

ONE_LAYOUT = [runtime for runtime in RUNTIMES if "arrays" not in runtime]


def with_threshold(estimator, threshold):
    estimator = copy.copy(estimator)
    estimator.threshold_ = threshold
    return estimator


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
def test_labels_follow_the_threshold(runtime):
    X, cases = orders(1)[0][:150], [("logit", 0.7), ("half-logit", 0.7), ("samme of two", 0.4)]
    for name, threshold in cases[:1] if "arrays" in runtime else cases:
        estimator = with_threshold(fitted(name), threshold)
        assert (estimator.predict(X) != fitted(name).predict(X)).any()
        assert_agrees(estimator, X, runtime)


@pytest.mark.parametrize("runtime", ["onnx", "duckdb", "sqlite", "postgres"])
def test_a_probability_that_equals_the_threshold_gives_the_second_class(runtime):
    X, y = orders(0)
    forest = hb.RandomForestClassifier(10, voting="hard", max_depth=3).fit(X, y > 2)
    forest.threshold_ = 0.7
    assert (forest.predict_proba(X)[:, 1] == 0.7).any()
    assert_agrees(forest, X, runtime)


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost", "onnx"])
def test_a_threshold_is_left_out_only_on_request(runtime):
    estimator = with_threshold(fitted("logit"), 0.7)
    if runtime != "onnx":
        assert_refused(estimator, runtime, r"threshold_=0\.7.*ignore_threshold=True")
    without = export(estimator, runtime, ignore_threshold=True)
    assert without.read_bytes() == export(fitted("logit"), runtime).read_bytes()


def regressor(**parameters):
    return hb.GradientBoostingRegressor(n_estimators=4, max_depth=3, **parameters)


def classifier(**parameters):
    return hb.GradientBoostingClassifier(n_estimators=4, max_depth=3, **parameters)


WITH_OFFSET = {
    "poisson": (regressor(loss="poisson"), lambda y: np.abs(y).round(), 1),
    "logit": (classifier(), lambda y: y > 2, 1),
    "half-logit": (classifier(loss="exponential"), lambda y: y > 2, 1),
    "softmax": (classifier(), grades, 3),
    "two targets": (regressor(), lambda y: np.column_stack([y, y**2]), 2),
    "vector leaves": (classifier(vector_leaves=True), grades, 3),
    "quantiles": (regressor(loss="quantile", alpha=[0.45, 0.5, 0.55]), lambda y: y, 1),
}
REFUSALS = {
    ("half-logit", "xgboost"): "doubles the offset",
    ("quantiles", "xgboost"): "sorts several quantiles",
    ("quantiles", "lightgbm"): "sorts several quantiles",
}


def offsets(n_rows, count):
    names = [f"offset_{at}" for at in range(count)] if count > 1 else ["offset"]
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, count)), columns=names)


@cache
def fitted_with_offset(name):
    (estimator, target, count), (X, y) = WITH_OFFSET[name], orders(0)
    return clone(estimator).fit(X, target(y), offset=offsets(len(X), count).squeeze().to_numpy())


def run_with_offset(estimator, runtime, X, offset, **options):
    path = export(estimator, runtime, **options)
    if runtime != "xgboost":
        return RUN[runtime][1](path, X.join(offset), estimator)
    if hasattr(estimator, "classes_") and offset.shape[1] == 1:
        offset = np.column_stack([np.zeros(len(X)), offset])
    return RUN[runtime][1](path, X, estimator, base_margin=np.asarray(offset))


@pytest.mark.parametrize(
    ("name", "runtime"),
    [*product(WITH_OFFSET, ONE_LAYOUT), *(("softmax", f"{one} arrays") for one in DIALECTS)],
)
def test_the_offset_is_an_input_and_a_missing_one_gives_no_answer(name, runtime):
    estimator, X = fitted_with_offset(name), orders(1)[0][:60]
    if cause := REFUSALS.get((name, runtime)):
        assert_refused(estimator, runtime, cause)
        return
    offset = offsets(len(X), WITH_OFFSET[name][2])
    given = {"offset": offset.squeeze().to_numpy(copy=True)}
    expected = getattr(estimator, "predict_proba", estimator.predict)(X, **given)
    offset.iloc[0, -1] = np.nan
    if runtime == "onnx":
        with pytest.raises(Exception, match=r"The offset offset\w* is missing or infinite"):
            run_with_offset(estimator, runtime, X, offset)
        offset = offset.fillna(0)
    numbers, labels = run_with_offset(estimator, runtime, X, offset)
    numbers = numbers.reshape(len(X), -1)
    expected = expected.reshape(len(X), -1)[:, -numbers.shape[1] :]
    assert_allclose(numbers[1:], expected[1:], 0, 1e-5 if runtime == "xgboost" else 1e-11)
    assert (
        runtime == "onnx"
        or np.isnan(numbers[0, -1 if name == "two targets" else slice(None)]).all()
    )
    for found in labels:
        assert list(found[1:]) == list(estimator.predict(X, **given)[1:])
        assert runtime == "onnx" or pd.isna(found[0])


@pytest.mark.parametrize("runtime", ONE_LAYOUT)
def test_a_call_without_the_offset_gives_no_answer(runtime, capfd):
    estimator, X = fitted_with_offset("logit"), orders(1)[0][:5]
    path, run = export(estimator, runtime), RUN[runtime][1]
    if runtime == "xgboost":
        assert np.isnan(run(path, X, estimator)[0]).all()
        with pytest.raises(xgboost.core.XGBoostError, match="base_margin"):
            run(path, X, estimator, base_margin=np.zeros(5))
    else:
        with pytest.raises(Exception) as error:  # noqa: PT011  Each runtime has its own class.
            run(path, X, estimator)
        cause = "number of features" if runtime == "lightgbm" else "offset"
        assert cause in str(error.value) + capfd.readouterr().err


@pytest.mark.parametrize("runtime", ["onnx", "duckdb", "sqlite", "postgres", "lightgbm"])
def test_the_offset_keeps_its_name_in_fit_unless_it_is_given_another(runtime):
    X, y = orders(0)
    X = X.assign(**{'log "years"; --': np.linspace(-1, 1, len(X))})
    estimator = classifier(category_statistics=runtime != "lightgbm")
    estimator.fit(X, y > 2, offset=X.columns[-1])
    estimator.threshold_ = None if runtime == "lightgbm" else 0.7
    assert_agrees(estimator, X, runtime)
    renamed = X.rename(columns={X.columns[-1]: "other"})
    found = RUN[runtime][1](export(estimator, runtime, offset="other"), renamed, estimator)[0]
    assert_allclose(found.reshape(len(X), -1)[:, -1], estimator.predict_proba(X)[:, 1])


@pytest.mark.parametrize("runtime", ["onnx", "duckdb", "lightgbm"])
def test_a_feature_is_the_offset_only_if_it_is_named(runtime):
    X = offsets(200, 1).assign(other=np.arange(200.0))
    estimator = regressor().fit(X, X["offset"] ** 2, offset=X["offset"])
    assert_refused(estimator, runtime, "would be named 'offset'")
    found = RUN[runtime][1](export(estimator, runtime, offset="offset"), X, estimator)[0]
    assert_allclose(found.ravel(), estimator.predict(X, offset=X["offset"]))


def test_offsets_that_do_not_suit_the_model_are_refused():
    assert_refused(fitted("booster"), "onnx", "without an offset", offset="size")
    assert_refused(fitted_with_offset("softmax"), "onnx", "a list of 3 names", offset=["a", "b"])
    assert_refused(fitted_with_offset("poisson"), "onnx", "a column's name", offset=np.zeros(1))
    assert_refused(fitted_with_offset("poisson"), "onnx", "would be named 'city'", offset="city")
    assert_refused(fitted_with_offset("poisson"), "duckdb", "'size' and 'SIZE'", offset="SIZE")


def test_lightgbm_keeps_the_offset_when_it_saves_the_model_again():
    X = np.random.default_rng(0).normal(size=(200, 3))
    estimator = regressor().fit(X[:, :2], X[:, 0], offset=X[:, 2])
    text = lightgbm.Booster(model_file=export(estimator, "lightgbm")).model_to_string()
    expected = estimator.predict(X[:, :2], offset=X[:, 2])
    assert_allclose(lightgbm.Booster(model_str=text).predict(X), expected)


@pytest.mark.parametrize("runtime", ["onnx", *DIALECTS])
def test_quantiles_that_cross_or_tie_are_sorted(runtime):
    X, y = orders(0)
    estimator = regressor(loss="quantile", alpha=[0.48, 0.49, 0.5, 0.51]).fit(X, y.round())
    steps = np.diff(estimator.fitted_.raw(X))
    assert (steps < 0).any()
    assert (steps == 0).any()
    assert_agrees(estimator, X, runtime)

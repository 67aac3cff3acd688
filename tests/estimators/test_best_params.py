"""A booster made with `best_params_` gives the same model, and `n_rounds` gives its beginning."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.learners.boosting import train


def frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(size=(n_rows, 4)), columns=list("abcd"))
    X["shop"] = rng.integers(0, 90, n_rows).astype(str)
    X["shop"] = "shop " + X["shop"]
    return X, X.a / X.b.clip(0.3) + X.shop.str.len() + rng.normal(size=n_rows)


def assert_repeats(model, X, y, **arguments):
    chosen = model.best_params_
    again = type(model)(**chosen).fit(X, y, **arguments)
    assert chosen["n_estimators"] == model.n_estimators_
    assert np.array_equal(again.model_.values, model.model_.values)
    assert np.array_equal(again.predict(X), model.predict(X))
    assert again.best_params_ == chosen


@pytest.mark.parametrize(
    ("n_rows", "parameters"),
    [
        (8, {}),
        (60, {"random_state": None}),
        (900, {"loss": "gamma", "eval_metric": "mae"}),
        (1600, {}),
        (1600, {"max_depth": 2, "n_iter_no_change": 4, "validation_fraction": 0.3}),
        (900, {"loss": "absolute_error", "monotonic_cst": {"a": 1}, "max_leaf_nodes": 5}),
        (900, {"preset": "random", "learning_rate": 0.2}),
        (900, {"n_estimators": 300, "n_iter_no_change": 3}),
    ],
)
def test_a_regressor_is_repeated(n_rows, parameters):
    X, y = frame(n_rows)
    y, weights = y.clip(0.1), np.arange(n_rows) % 3 + 2.5
    assert_repeats(
        hb.GradientBoostingRegressor(**parameters).fit(X, y, weights), X, y, sample_weight=weights
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_is_repeated_without_its_validation_set(n_classes):
    (X, y), (X_val, y_val) = frame(1000), frame(300, 1)
    y, y_val = (np.digitize(each, [8, 10][: n_classes - 1]) for each in (y, y_val))
    model = hb.GradientBoostingClassifier(class_weight="balanced", n_iter_no_change=9)
    assert_repeats(model.fit(X, y, X_val=X_val, y_val=y_val), X, y)


def test_a_large_table_holds_the_same_rows_out_again(monkeypatch):
    monkeypatch.setattr(train, "LARGE_TABLE_ROWS", 1000)
    monkeypatch.setattr(train, "_PLENTY_HELD_OUT", 200)
    X, y = frame(1500)
    model = hb.GradientBoostingRegressor().fit(X, y)
    assert model.best_params_["validation_fraction"] == 200 / 1500
    assert_repeats(model, X, y)


@pytest.mark.parametrize("parameters", [{}, {"max_depth": 4}, {"symmetric_trees": True}])
def test_a_forecast_with_a_trend_is_repeated(parameters):
    days = np.arange(1300)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days})
    y = days / 100 + 3 * np.sin(days / 58.13) + np.random.default_rng(0).normal(0, 0.3, 1300)
    assert_repeats(
        hb.GradientBoostingRegressor(**parameters).fit(X, y, time="day"), X, y, time="day"
    )


def test_they_are_saved_and_shown_and_end_with_a_warm_start(tmp_path):
    X, y = frame(200)
    X = X.rename(columns={"a": "<b>"})
    model = hb.GradientBoostingRegressor(monotonic_cst={"<b>": 1}, warm_start=True).fit(X, y)
    model.save(tmp_path / "model.hb")
    assert hb.load(tmp_path / "model.hb").best_params_ == model.best_params_
    shown = model._repr_mimebundle_()["text/html"].split("The fit chose")[1]
    assert f">{model.n_estimators_}</td>" in shown
    assert "&lt;b&gt;" in shown
    with pytest.raises(AttributeError, match="warm start"):
        model.fit(X, y).best_params_  # noqa: B018


def test_n_rounds_gives_the_staged_predictions():
    X, y = frame(300)
    model = hb.GradientBoostingClassifier(n_estimators=4).fit(X, np.digitize(y, [8, 10]))
    for name in "predict", "predict_proba", "decision_function":
        for n_rounds, staged in enumerate(getattr(model, f"staged_{name}")(X), 1):
            np.testing.assert_allclose(getattr(model, name)(X, n_rounds=n_rounds), staged)
    logs = model.predict_log_proba(X, n_rounds=2)
    np.testing.assert_allclose(np.exp(logs), model.predict_proba(X, n_rounds=2))
    model = hb.GradientBoostingRegressor(n_estimators=4, loss="quantile", alpha=[0.2, 0.8])
    first = next(model.fit(X, y).staged_predict(X))
    np.testing.assert_allclose(model.predict_quantiles(X, n_rounds=1), first)
    for wrong in 0, 5, 1.5:
        with pytest.raises(ValueError, match="from 1 to the model's 4 rounds"):
            model.predict(X, n_rounds=wrong)

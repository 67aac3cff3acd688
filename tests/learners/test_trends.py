"""Past the last date a trend holds its latest level, and true cycles go on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hornbeam as hb
from tests.helpers import assert_same_fit, assert_same_model
from tests.workers import fit_on_workers

BOOSTERS = [
    hb.GradientBoostingRegressor(),
    hb.GradientBoostingRegressor(n_estimators=100),
    hb.AutoRegressor(),
]
MODELS = [*BOOSTERS, hb.RandomForestRegressor(30), hb.DecisionTreeRegressor()]
CYCLES = {
    "none": lambda days: np.zeros(len(days)),
    "week": lambda days: 30.0 * (days.day_of_week > 4),
    "payday": lambda days: 30.0 * (days.day == 1),
    "year": lambda days: 30 * np.sin(2 * np.pi * days.day_of_year.to_numpy() / 365),
}


def series(n_days, growth, cycle, n_ahead=120):
    """The past, its targets, the future, and the latest level plus the cycle there."""
    days = pd.date_range("2021-01-01", periods=n_days + n_ahead)
    X, swings = pd.DataFrame({"day": days}), CYCLES[cycle](days)
    y = 100 + growth * np.arange(len(X)) + swings + np.random.default_rng(0).normal(size=len(X))
    return X[:n_days], y[:n_days], X[n_days:], 100 + growth * (n_days - 1) + swings[n_days:]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_days", [25, 90, 365, 500, 1095])
def test_a_trend_holds_its_latest_level(model, n_days):
    X, y, future, level = series(n_days, 1, "none")
    assert np.abs(model.fit(X, y).predict(future) - level).max() < 3 + 0.01 * n_days


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("n_days", "growth", "cycle"),
    [(365, 0.3, "week"), (730, 0.1, "payday"), (500, 0, "year"), (1095, 0, "year")],
)
def test_true_cycles_are_learned(model, n_days, growth, cycle):
    X, y, future, expected = series(n_days, growth, cycle, 365)
    assert (model.fit(X, y).predict(future) - expected).std() < 0.55 * expected.std()


@pytest.mark.parametrize(
    "model", [*BOOSTERS, hb.GradientBoostingRegressor(loss="poisson")], ids=repr
)
def test_a_booster_adds_the_seasons_to_the_latest_level(model, tmp_path):
    X, y, future, expected = series(1095, 0.1, "year", 365)
    model.fit(X, y).save(tmp_path / "m.hb")
    errors = hb.load(tmp_path / "m.hb").predict(future) - expected
    assert np.sqrt(np.mean(errors**2)) < 10  # Without either, it is over 21.


def test_the_tree_of_a_trend_is_a_round_like_any_other(tmp_path):
    X, y, future, _ = series(1095, 0.1, "year")
    model = hb.GradientBoostingRegressor(n_estimators=12, max_depth=4).fit(X, y)
    assert model.n_estimators_ == len(model.train_score_) == 12
    for loss, stage in zip(model.train_score_, model.staged_predict(X), strict=True):
        assert np.mean((stage - y) ** 2) / 2 == pytest.approx(loss, rel=1e-4)
    shown = model.explain(future)
    np.testing.assert_allclose(shown.values.sum(axis=1) + shown.base_values, model.predict(future))
    halves = clone(model).set_params(n_estimators=5, warm_start=True).fit(X, y)
    assert_same_model(halves.set_params(n_estimators=12).fit(X, y), model)
    assert_same_fit(fit_on_workers(clone(model), [0, 400, 1095], X, y)[0], model)

    def stop(step):
        if step.n_rounds == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        clone(model).set_params(callbacks=stop).fit(X, y, checkpoint=tmp_path / "c")
    assert_same_fit(clone(model).fit(X, y, checkpoint=tmp_path / "c"), model)


@pytest.mark.parametrize("model", BOOSTERS, ids=repr)
@pytest.mark.parametrize("cycle", ["none", "year"])
@pytest.mark.parametrize("day", [200, 600, 900, 1065])
def test_a_change_of_level_is_held_and_hides_no_season(model, cycle, day):
    X, y, future, expected = series(1095, 0, cycle, 365)
    errors = model.fit(X, y + 100 * (np.arange(1095) >= day)).predict(future) - expected - 100
    assert np.sqrt(np.mean(errors**2)) < 15


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_opposite_trends_hold_though_their_mean_is_flat(model):
    days, sign = np.arange(425).repeat(2), np.tile([1, -1], 425)
    X = pd.DataFrame({"day": np.datetime64("2023-01-01") + days, "sign": sign})
    model.fit(X[:730], (500 + sign * days + np.random.default_rng(0).normal(size=850))[:730])
    assert np.abs(model.predict(X[730:]) - (500 + 364 * sign[730:])).max() < 30


def test_large_shops_that_open_later_are_no_trend():
    days = np.concatenate([np.arange(start, 1200) for start in (0, 0, 0, 200, 400, 600)])
    shops = np.cumsum(np.diff(days, prepend=0) < 0)
    y = np.where(shops < 3, 10, 200) * (1 + 0.5 * np.sin(2 * np.pi * days / 365.25))
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "shop": shops})
    for model in hb.GradientBoostingRegressor(n_estimators=100), hb.RandomForestRegressor(30):
        assert (
            model.fit(X[days < 1096], y[days < 1096]).score(X[days > 1095], y[days > 1095]) > 0.99
        )


def test_a_classifiers_trend_holds_too():
    days = pd.date_range("2023-01-01", periods=425).repeat(10)
    y = np.random.default_rng(0).random(4250) < np.linspace(0.05, 1, 4250)
    X = pd.DataFrame({"day": days})
    for model in hb.GradientBoostingClassifier(), hb.RandomForestClassifier(30):
        assert model.fit(X[:3650], y[:3650]).predict_proba(X[3650:])[:, 1].min() > 0.6


def test_auto_is_validated_on_the_later_of_two_times():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    model = hb.AutoRegressor().fit(
        X, X[:, 0] + 0.3 * rng.normal(size=600), time=np.arange(600) // 300
    )
    assert np.isnan(model.oof_prediction_).tolist() == [True] * 300 + [False] * 300
    assert model.cv_score_ > 0.8

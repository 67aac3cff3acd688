import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import hornbeam as hb
from tests.helpers import numeric_table

Booster = hb.GradientBoostingRegressor
X, Y = numeric_table(3000)
DECILES = np.arange(1, 10) / 10


def test_nine_deciles_are_ordered_in_every_row_and_near_the_true_ones():
    rng = np.random.default_rng(0)
    table, new = rng.uniform(1, 3, (2, 8000, 1))
    y = table[:, 0] * (2 + rng.normal(size=8000))
    model = Booster(loss="quantile", alpha=DECILES, n_estimators=40, max_depth=2).fit(table, y)
    predicted = model.predict_quantiles(new)
    assert np.all(np.diff(predicted) >= 0)
    assert np.abs(predicted - new * norm.ppf(DECILES, 2)).mean() < 0.15
    assert np.array_equal(model.predict(new), predicted)
    assert np.array_equal(model.predict_quantiles(new, [0.9, 0.1 + 0.2]), predicted[:, [8, 2]])
    assert 0 < model.score(table, y) < 1
    with pytest.raises(ValueError, match=r"predicts the quantiles 0\.1, .* and not 0\.95"):
        model.predict_quantiles(new, [0.5, 0.95])


def test_quantiles_that_cross_in_the_trees_are_sorted():
    settings = {"n_estimators": 30, "learning_rate": 0.5}
    model = Booster(loss="quantile", alpha=[0.49, 0.51], **settings).fit(X, Y)
    assert np.any(np.diff(model._raw(X, None)) < 0)
    assert np.all(np.diff(model.predict(X)) >= 0)


def test_several_quantiles_share_an_offset_and_calibrate():
    settings = {"loss": "quantile", "alpha": [0.05, 0.95], "n_estimators": 30, "max_depth": 3}
    shift, (new, y) = np.rint(X[:, 5]) * 8, numeric_table(4000, seed=1)
    model = Booster(**settings).fit(X, Y + shift, offset=shift)
    plain = Booster(**settings).fit(X, Y + shift - shift)
    np.testing.assert_allclose(
        model.predict(X, offset=shift).mean(0), plain.predict(X).mean(0) + shift.mean(), atol=0.05
    )
    low, high = plain.calibrate(new[:2000], y[:2000]).predict_interval(new[2000:]).T
    assert 0.87 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.93


@pytest.mark.parametrize("alpha", [[0.9, 0.1], [0.5, 0.5], [], [0, 0.5], 90, [[0.1, 0.9]]])
def test_quantiles_must_be_rising_fractions(alpha):
    with pytest.raises(ValueError, match="'alpha' parameter"):
        Booster(loss="quantile", alpha=alpha).fit(X, Y)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_twice_the_exposure_predicts_twice_as_much(loss):
    rng = np.random.default_rng(0)
    exposure, rate = rng.uniform(0.5, 4, len(X)), np.where(X[:, 0] > 0, 6.0, 2.0)
    y = rng.gamma(4, exposure * rate / 4) if loss == "gamma" else rng.poisson(exposure * rate)
    model = Booster(loss=loss).fit(X, y, offset=np.log(exposure))
    once, twice = (model.predict(X, offset=np.full(len(X), np.log(n))) for n in (1, 2))
    np.testing.assert_allclose(twice, 2 * once)
    assert np.abs(once / rate - 1).mean() < 0.1
    model.calibrate(X, y, offset=np.log(exposure))
    assert model.predict_interval(X, 0.99, offset=np.log(exposure)).min() >= 0
    with pytest.raises(ValueError, match="pass offset="):
        model.predict(X)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("factor", [1e-60, 1e-6, 1e9, 1e60])
def test_a_log_link_learns_at_any_scale(loss, factor):
    y = np.where(X[:, 0].round() > 0, 5.0, 1.0) * factor
    model = Booster(loss=loss, n_estimators=100, max_depth=1).fit(X.round(), y)
    np.testing.assert_allclose(model.predict(X.round()), y, rtol=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_a_rare_group_of_far_larger_targets_does_not_derail_the_fit(loss):
    is_rare = np.arange(3000) < 3
    y = np.where(is_rare, 1e5, 1.0)
    model = Booster(loss=loss, n_estimators=200).fit(is_rare[:, None], y)
    np.testing.assert_allclose(model.predict(is_rare[:, None]), y, rtol=0.02)


def test_counts_that_are_all_zero_are_refused_but_one_above_zero_fits():
    with pytest.raises(ValueError, match="y is 0 in every row"):
        Booster(loss="poisson").fit(X, np.zeros(len(X)))
    y = np.append(np.zeros(199), 1)
    predicted = Booster(loss="poisson").fit(X[:200], y, time=np.arange(200)).predict(X)
    assert np.all((predicted > 0) & (predicted < 1.1))


def test_each_of_several_outputs_is_fitted_as_it_would_be_alone():
    y = pd.DataFrame({"small": Y * 1e-6, "large": X[:, 4] ** 2 * 1e6 + 1e9})
    model = Booster(n_estimators=10, max_depth=3).fit(X, y)
    assert model.n_outputs_ == 2
    assert model.apply(X).shape == (len(X), 10, 2)
    for name, predicted in zip(y, model.predict(X).T, strict=True):
        alone = Booster(n_estimators=10, max_depth=3).fit(X, y[name]).predict(X)
        np.testing.assert_allclose(predicted, alone, atol=1e-4 * y[name].std())


def test_mismatched_outputs_name_their_cause():
    two = np.column_stack([Y, Y])
    with pytest.raises(ValueError, match="boosters with loss='squared_error' take several"):
        Booster(loss="huber").fit(X, two)
    with pytest.raises(ValueError, match="y_val must have as many columns"):
        Booster().fit(X, two, X_val=X, y_val=Y)
    with pytest.raises(ValueError, match="must keep the model's 2 outputs"):
        Booster(n_estimators=1, warm_start=True).fit(X, two).fit(X, Y)
    with pytest.raises(ValueError, match="Set loss='quantile'"):
        Booster(alpha=[0.1, 0.9]).fit(X, Y)
    assert not hasattr(Booster(), "predict_quantiles")

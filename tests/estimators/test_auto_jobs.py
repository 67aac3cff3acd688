"""Auto with each loss, with offsets, class weights and constraints, against known truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import hornbeam as hb


def policies(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(0, 1, n_rows), "area": rng.choice(list("abc"), n_rows)})
    X["log_years"] = np.log(rng.uniform(0.1, 2, n_rows))
    return X, np.exp(X.age + 0.6 * (X.area == "a") + X.log_years).to_numpy(), rng


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_counts_and_costs_follow_their_exposure_and_add_up(loss, tmp_path):
    X, mean, rng = policies(1200)
    y = rng.gamma(2, mean / 2) if loss == "gamma" else rng.poisson(mean)
    model = hb.AutoRegressor(loss=loss, eval_metric=["loss", "mae"]).fit(X, y, offset="log_years")
    assert model.n_features_in_ == 2
    assert np.abs(model.predict(X) / mean - 1).mean() < 0.11
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    assert np.abs(model.oof_prediction_ / mean - 1).mean() < 0.12
    assert model.cv_metrics_["mae"] == pytest.approx(
        sk.mean_absolute_error(y, model.oof_prediction_)
    )
    assert model.cv_metrics_["loss"] == model.cv_loss_
    low, high = model.predict_interval(X).T
    assert np.mean((low <= y) & (y <= high)) > 0.87
    model.save(tmp_path / "model.hb")
    assert np.array_equal(hb.load(tmp_path / "model.hb").predict(X), model.predict(X))


def test_quantiles_hold_their_fraction_of_new_rows():
    (X, mean, rng), (X_new, new_mean, _) = policies(1000), policies(9000, 1)
    y, y_new = rng.exponential(mean), rng.exponential(new_mean)
    model = hb.AutoRegressor(loss="quantile", alpha=[0.2, 0.8]).fit(X, y)
    below = (y_new[:, None] < model.predict_quantiles(X_new)).mean(axis=0)
    assert below == pytest.approx([0.2, 0.8], abs=0.04)
    losses = [
        sk.mean_pinball_loss(y, column, alpha=alpha)
        for column, alpha in zip(model.oof_prediction_.T, model.quantiles_, strict=True)
    ]
    assert model.cv_loss_ == pytest.approx(sum(losses), rel=0.01)
    assert 0 < model.cv_score_ < 1


def squared(y, raw):
    return raw - y, np.ones(len(y))


@pytest.mark.parametrize("loss", ["absolute_error", "huber", squared])
def test_other_losses_find_the_truth(loss):
    X, mean, rng = policies(600)
    model = hb.AutoRegressor(loss=loss).fit(X, mean + rng.normal(0, 0.3, 600))
    assert sk.r2_score(mean, model.predict(X)) > 0.98


def test_class_weights_move_the_odds_but_not_the_scores():
    X, mean, rng = policies(1500)
    y = rng.random(1500) < mean / 20
    model = hb.AutoClassifier(class_weight="balanced", eval_metric="auc").fit(X, y)
    assert 0.4 < model.predict_proba(X)[:, 1].mean() < 0.55
    assert model.cv_loss_ == pytest.approx(sk.log_loss(y, model.oof_prediction_))
    assert model.cv_metrics_["auc"] == pytest.approx(
        sk.roc_auc_score(y, model.oof_prediction_[:, 1])
    )
    assert 0.88 < model.predict_set(X)[np.arange(1500), y * 1].mean() < 0.95


def test_columns_that_may_not_interact_add_up():
    X, mean, _ = policies(500)
    model = hb.AutoRegressor(interaction_cst="no_interactions").fit(X, mean)
    gaps = model.predict(X.assign(age=0.9)) - model.predict(X.assign(age=0.1))
    assert np.ptp(gaps) < 1e-9 < gaps[0]
    assert "The fit chose this blend_" in model._repr_html_()


def test_targets_outside_the_loss_are_refused():
    X, mean, _ = policies(100)
    with pytest.raises(ValueError, match="poisson"):
        hb.AutoRegressor(loss="poisson").fit(X, -mean)

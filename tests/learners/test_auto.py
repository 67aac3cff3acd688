import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import hornbeam as hb
from hornbeam.estimators import auto
from hornbeam.learners.auto import train as auto_fit
from hornbeam.learners.boosting import selection, trials
from hornbeam.learners.boosting import train as boosting_fit
from hornbeam.learners.validation.holdout import RowRelations
from tests.helpers import assert_same_model, mixed_table, numeric_table


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return hb.AutoRegressor().fit(*mixed_table(2000))


def test_the_blend_beats_a_textbook_booster_and_knows_its_own_score(fitted):
    (X, y), new = mixed_table(2000), mixed_table(3000, seed=1)
    assert rmse(fitted, *new) < rmse(hb.GradientBoostingRegressor(n_estimators=100).fit(X, y), *new)
    assert fitted.cv_loss_ == pytest.approx(np.sqrt(np.mean((fitted.oof_prediction_ - y) ** 2)))
    assert 0.95 < fitted.cv_loss_ / rmse(fitted, *new) < 1.25
    assert fitted.cv_score_ == pytest.approx(1 - fitted.cv_loss_**2 / y.var())
    assert sum(part["weight"] for part in fitted.blend_) == pytest.approx(1)
    assert fitted.model_.n_trees == sum(part["trees"] for part in fitted.blend_)


def test_the_blend_survives_saving_and_pickling(fitted, tmp_path):
    X, _ = mixed_table(200, seed=2)
    fitted.save(tmp_path / "auto.hb")
    for copy in (hb.load(tmp_path / "auto.hb"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.predict(X), fitted.predict(X))
        assert np.array_equal(copy.predict_interval(X), fitted.predict_interval(X))
        assert np.array_equal(copy.oof_prediction_, fitted.oof_prediction_)
        assert (copy.cv_loss_, copy.blend_) == (fitted.cv_loss_, fitted.blend_)


def test_intervals_cover_what_they_promise(fitted):
    X, y = mixed_table(4000, seed=3)
    low, high = fitted.predict_interval(X, 0.9).T
    assert 0.88 < np.mean((low <= y) & (y <= high)) < 0.95


@pytest.mark.parametrize("kind", [hb.AutoClassifier, hb.GradientBoostingClassifier])
def test_threads_and_rows_of_no_weight_change_nothing(kind):
    X, y = mixed_table(1500)
    y = np.searchsorted(np.quantile(y, [0.3, 0.6]), y)
    alone = kind(n_jobs=1).fit(X[:1200], y[:1200])
    assert_same_model(alone, kind(n_jobs=3).fit(X, y, np.arange(1500) < 1200))


@pytest.mark.parametrize("kind", [hb.AutoRegressor, hb.GradientBoostingRegressor])
def test_predictions_scale_and_shift_with_the_target(kind):
    X, y = mixed_table(300)
    plain = kind().fit(X, y).predict(X)
    for factor, shift in ((1e-12, 0), (1e30, 0), (1, 1e6)):
        moved = kind().fit(X, y * factor + shift).predict(X)
        np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-4)


def test_stopping_and_blending_do_not_flatter_the_score():
    excess = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y = rng.permutation(100) % 2
        model = hb.AutoClassifier(n_jobs=1).fit(rng.normal(size=(100, 3)), y)
        assert model.cv_loss_ == pytest.approx(log_loss(y, model.oof_prediction_))
        excess.append(model.cv_loss_ - np.log(2))
    assert np.mean(excess) > -0.005  # Two standard errors.


def test_groups_stop_a_score_from_resting_on_near_copies():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 6
    X, y = rng.normal(size=(100, 3))[groups], rng.normal(size=100)[groups]
    y += 0.01 * rng.normal(size=len(y))
    assert hb.AutoRegressor().fit(X, y).cv_score_ > 0.8
    assert hb.AutoRegressor().fit(X, y, groups=groups).cv_score_ < 0.1


def test_with_time_the_score_is_from_the_future_and_the_model_has_seen_the_latest_rows():
    rng = np.random.default_rng(0)
    when = rng.permutation(1000)
    X = np.column_stack([when, rng.normal(size=1000)])
    y = X[:, 1] + 5.0 * (when >= 950)
    model = hb.AutoRegressor().fit(X, y, time=when)
    is_held_out = ~np.isnan(model.oof_prediction_)
    assert when[is_held_out].min() > when[~is_held_out].max()
    assert np.abs(model.oof_prediction_ - y)[when >= 950].mean() > 4
    assert np.abs(model.predict(X) - y)[when >= 950].mean() < 3.5


@given(
    n_rows=st.integers(2, 200),
    seed=st.integers(0, 99),
    has_groups=st.booleans(),
    has_times=st.booleans(),
)
def test_folds_keep_their_promises(n_rows, seed, has_groups, has_times):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, n_rows // 3 + 1, n_rows) if has_groups else None
    times = rng.integers(0, 30, n_rows) if has_times else None
    splits = RowRelations(np.arange(n_rows), rng.integers(0, 3, n_rows), groups, times).folds(
        5, 5, seed
    )
    validation = [row for _, held in splits for row in held]
    assert len(validation) == len(set(validation))
    assert has_groups or has_times or len(validation) == n_rows
    for training, held in splits:
        assert not set(training) & set(held)
        assert not has_groups or not set(groups[training]) & set(groups[held])
        assert not has_times or times[training].max() < times[held].min()


def test_thirty_rows_and_a_class_of_two_fit():
    X, y = numeric_table(30)
    labels = np.where(y > 0, "up", "down").astype(object)
    labels[:2] = "rare"
    model = hb.AutoClassifier().fit(pd.DataFrame(X), labels)
    assert model.classes_.tolist() == ["down", "rare", "up"]
    np.testing.assert_allclose(model.oof_prediction_.sum(axis=1), 1)
    assert 0 < model.cv_loss_ < 1.2


def test_one_group_is_refused_by_name():
    with pytest.raises(ValueError, match="too few groups"):
        hb.AutoRegressor().fit(*numeric_table(50), groups=np.zeros(50))


def test_a_large_table_has_fewer_members(monkeypatch):
    for module in (auto_fit, boosting_fit):
        monkeypatch.setattr(module, "LARGE_TABLE_ROWS", 2000)
    monkeypatch.setattr(auto_fit, "_HELD_OUT_IN_LARGE_TABLE", 200)
    monkeypatch.setattr(boosting_fit, "_PLENTY_HELD_OUT", 200)
    monkeypatch.setattr(selection, "_SAMPLE_ROWS", 500)
    X, y = numeric_table(4000)
    model = hb.AutoRegressor().fit(X[:3000], y[:3000])
    assert sum(part["members"] for part in model.blend_) <= 6
    assert np.isnan(model.oof_prediction_).mean() == pytest.approx(0.8)
    for fitted in (model, hb.GradientBoostingRegressor().fit(X[:3000], y[:3000])):
        assert fitted.score(X[3000:], y[3000:]) > 0.75


@pytest.mark.parametrize("budget", [0.001, 60, 400])
def test_a_time_budget_is_kept_on_a_clock_that_counts_rounds(monkeypatch, budget):
    rounds, add_round = [], trials.Booster.add_round
    monkeypatch.setattr(
        trials.Booster, "add_round", lambda booster: rounds.append(add_round(booster))
    )
    for module in (trials, auto_fit, auto):
        monkeypatch.setattr(module, "working_time", lambda: len(rounds))
    X, y = numeric_table(1000)
    model = hb.AutoRegressor(time_budget=budget, n_jobs=1).fit(X, y)
    assert 0.5 * budget < len(rounds) <= max(budget, 5)
    assert model.score(X, y) > (0.1 if budget < 1 else 0.65)


def test_a_short_budget_samples_a_large_table():
    X, y = numeric_table(60_000)
    model = hb.AutoRegressor(time_budget=0.01, n_jobs=1).fit(X, y)
    assert np.isfinite(model.oof_prediction_).sum() == pytest.approx(10_000, rel=0.05)

"""Defaults are never much worse than a constant, and are as good as they say."""

import itertools

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from benchmarks import battery
from benchmarks.untidy_tables import TRAITS, make_case
from hornbeam.learners.auto import work
from tests.helpers import assert_same_model, numeric_table

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier
WITHOUT_SIGNAL = ("tiny", "noise", "rare")


def some_of_the_battery():
    """Every trait with Auto, a forest and the default booster. The losses take turns."""
    for number, trait in enumerate(TRAITS):
        for family in ("Auto", "forest", "default booster"):
            losses = [names[2] for names in battery.combinations() if names[:2] == (trait, family)]
            yield trait, family, losses[number % len(losses)]


@pytest.mark.parametrize(("trait", "family", "loss"), list(some_of_the_battery()))
def test_an_untidy_table_gets_a_sound_model_and_honest_claims(trait, family, loss):
    found = battery.evaluate(trait, family, loss, seed=0)
    if family != "forest":
        assert found.over_constant < (1.1 if trait in WITHOUT_SIGNAL else 1)
        assert found.over_lightgbm < 1.1
    if trait not in WITHOUT_SIGNAL:
        assert not found.over_estimated > 1.25
        # Growth goes on for longer here than in any fold.
        assert not found.coverage < (0.8 if trait in ("trending", "seasonal") else 0.86)


@pytest.mark.parametrize("n_rows", [12, 30, 49, 80])
def test_noise_is_not_learned(n_rows):
    losses = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows + 300, 6)), np.arange(n_rows + 300) % 2
        chances = Classifier().fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:])
        losses.append(-np.log(chances[np.arange(300), y[n_rows:]]).mean())
    assert np.mean(losses) < 1.06 * np.log(2)


def test_a_clear_signal_in_a_tiny_table_is_learned():
    X = np.random.default_rng(0).normal(size=(330, 3))
    assert Regressor().fit(X[:30], X[:30, 0]).score(X[30:], X[30:, 0]) > 0.7
    assert Classifier().fit(X[:30], X[:30, 0] > 0).score(X[30:], X[30:, 0] > 0) > 0.85


@pytest.mark.parametrize("n_positives", [1, 3, 10])
def test_a_few_positives_keep_the_base_rate(n_positives):
    X, _ = numeric_table(6000)
    y = np.arange(3000) < n_positives
    chances = Classifier().fit(X[:3000], y).predict_proba(X[3000:])[:, 1]
    assert 0.5 < np.median(chances) / y.mean() < 2


@pytest.mark.parametrize("model", [Regressor(), hb.AutoRegressor()], ids=repr)
def test_a_balanced_design_keeps_what_its_folds_learned(model):
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=11)))
    y = 5 * X[:, 0] * X[:, 1] + X[:, 2]
    assert model.fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(
    ("loss", "target"), [("poisson", "count"), ("tweedie", "cost"), ("gamma", "size")]
)
def test_predictions_add_up_to_the_weighted_targets(loss, target):
    case = make_case("weighted", target, 0)
    offset = np.log(1 + np.arange(len(case.y)) % 3)
    model = Regressor(loss=loss).fit(case.X, case.y, case.sample_weight, offset=offset)
    predicted = model.predict(case.X, offset=offset)
    assert predicted @ case.sample_weight == pytest.approx(case.y @ case.sample_weight, rel=0.02)


def test_a_booster_of_fixed_rounds_adds_up_too_and_a_few_new_rows_keep_its_level():
    case = make_case("plain", "cost", 0)
    model = Regressor(loss="tweedie", n_estimators=60).fit(case.X, case.y)
    assert model.predict(case.X).sum() == pytest.approx(case.y.sum())
    halves = Regressor(loss="tweedie", n_estimators=30, warm_start=True).fit(case.X, case.y)
    assert_same_model(halves.set_params(n_estimators=60).fit(case.X, case.y), model)
    halves.set_params(n_estimators=61).fit(case.X_new[:20], np.append(1.0, np.zeros(19)))
    assert halves.predict(case.X).sum() > 0.8 * case.y.sum()


@pytest.mark.parametrize("n_rows", [1400, 5000])
@pytest.mark.parametrize("span", [(0.99, 1), (0, 0.01), (0.5, 0.51)])
def test_default_bins_see_what_fine_ones_do(n_rows, span):
    def error(count, seed):
        rng = np.random.default_rng(seed)
        X = rng.random((n_rows + 5000, 3))
        y = (
            20 * ((X[:, 0] > span[0]) & (X[:, 0] < span[1]))
            + 30 * X[:, 1]
            + rng.normal(size=len(X))
        )
        model = Regressor(max_bins=count).fit(X[:n_rows], y[:n_rows])
        return 1 - model.score(X[n_rows:], y[n_rows:])

    default, fine = (error(count, 0) + error(count, 1) for count in (None, 255))
    assert default < 1.3 * fine


@pytest.mark.parametrize("names_groups", [True, False])
def test_calibrating_on_a_few_groups_covers_new_ones(names_groups):
    case, other = (make_case("grouped", "number", seed) for seed in (0, 1))
    model = Regressor(n_estimators=50).fit(other.X_new, other.y_new)
    model.calibrate(case.X, case.y, **case.relations if names_groups else {})
    low, high = model.predict_interval(case.X_new).T
    assert 0.87 < np.mean((low <= case.y_new) & (case.y_new <= high)) < 0.94


def test_auto_keeps_to_its_work_on_any_threads(monkeypatch):
    X = np.random.default_rng(0).integers(0, 6, (1600, 6)) * 1.0
    y = X[:, 0] * X[:, 1] * X[:, 2] / (1 + X[:, 3]) + X[:, 4] * X[:, 5]
    alone, shared = (hb.AutoRegressor(n_jobs=count).fit(X, y) for count in (1, 3))
    assert_same_model(alone, shared)
    assert alone.cv_score_ > 0.98
    monkeypatch.setattr(work, "_ALLOWED_TREES", 3 * work._ALLOWED_TREES)
    assert hb.AutoRegressor().fit(X, y).model_.n_trees > 1.5 * alone.model_.n_trees


def shops(n_rows, seed):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(2, 300))
    codes = rng.integers(0, 300, (2, n_rows))
    X = pd.DataFrame({"shop": codes[0], "item": codes[1]}).map("code {}".format)
    return X, effects[0, codes[0]] + effects[1, codes[1]] + 0.5 * rng.normal(size=n_rows)


@pytest.mark.parametrize("more_rounds", [None, 40])
def test_a_warm_start_on_new_rows_improves_at_its_own_rate(more_rounds, tmp_path):
    model, new = Regressor().fit(*shops(800, 0)), shops(3000, 2)
    before, rate, n_rounds = model.score(*new), model.learning_rate_, model.n_estimators_
    model.set_params(
        warm_start=True, n_estimators=n_rounds + more_rounds if more_rounds else "auto"
    )
    model.fit(*shops(3000, 1)).save(tmp_path / "m.hb")
    assert model.learning_rate_ == rate
    assert hb.load(tmp_path / "m.hb").score(*new) == model.score(*new) > before + 0.02


def test_validation_rows_may_fill_a_column_that_was_empty():
    X, y = numeric_table(400)
    X = pd.DataFrame(X).assign(note=np.nan)
    plain, filled = (
        Regressor().fit(X[:300], y[:300], X_val=X[300:].assign(note=note), y_val=y[300:])
        for note in (np.nan, "fragile")
    )
    assert_same_model(plain, filled)

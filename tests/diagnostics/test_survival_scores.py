import numpy as np
import pytest
from scipy.stats import binomtest

import hornbeam as hb
from hornbeam.diagnostics import kaplan_meier, survival, survival_scores
from tests.reference import brier


@pytest.fixture(scope="module")
def model():
    return hb.RandomSurvivalForest(n_estimators=20).fit(*hb.datasets.lifetimes(800))


@pytest.fixture(scope="module")
def held_out():
    """Times are whole months, so events tie with each other and with censorings."""
    return hb.datasets.lifetimes(150, random_state=1)


def test_kaplan_meier_gives_the_textbook_curve():
    curve = kaplan_meier([3, 1, 2, 2, 4, 5], event=[1, 1, 1, 0, 0, 0])
    assert curve.time.tolist() == [1, 2, 3, 4, 5]
    assert (curve.at_risk.tolist(), curve.events.tolist()) == ([6, 5, 3, 2, 1], [1, 1, 1, 0, 0])
    assert curve.survival == pytest.approx([5 / 6, 4 / 6, 4 / 9, 4 / 9, 4 / 9])
    assert curve.at([0, 1, 2.5, 9]) == pytest.approx([1, 5 / 6, 4 / 6, 4 / 9])
    assert curve.median == 3
    assert list(curve.to_frame()) == ["time", "survival", "low", "high", "at_risk", "events"]


def test_without_censoring_its_interval_is_wilsons():
    curve = kaplan_meier(np.arange(10), event=np.ones(10, bool))
    expected = [binomtest(9 - at, 10).proportion_ci(method="wilson") for at in range(10)]
    np.testing.assert_allclose(np.column_stack([curve.low, curve.high]), expected, atol=1e-4)


def test_its_interval_covers_the_true_curve_under_censoring_and_weights():
    rng, n_covered = np.random.default_rng(0), 0
    for _ in range(300):
        lasts, watched, weights = rng.exponential(size=(3, 100))
        curve = kaplan_meier(
            np.minimum(lasts, watched), event=lasts < watched, sample_weight=weights
        )
        at = np.searchsorted(curve.time, 0.7, "right") - 1
        n_covered += curve.low[at] <= np.exp(-0.7) <= curve.high[at]
    assert 0.91 < n_covered / 300 < 0.99


def test_a_curve_without_events_stays_at_1_and_has_no_median():
    curve = kaplan_meier([3, 4, 5], event=[False] * 3)
    assert np.all((curve.survival == 1) & (curve.low < 1))
    assert np.isnan(curve.median)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_brier_scores_are_the_references(model, held_out, is_weighted, monkeypatch):
    monkeypatch.setattr(survival, "_VALUES_AT_ONCE", 200)
    (X, y), times = held_out, [1, 4, 9.5, 20]
    weights = np.arange(150) % 4 if is_weighted else np.ones(150)
    found = survival_scores(model, X, y, sample_weight=weights, times=times[::-1])
    rows = y["months"][weights > 0], y["left"][weights > 0], weights[weights > 0]
    baseline = np.tile(kaplan_meier(y, sample_weight=weights).at(times), (150, 1))
    for curves, scores, integral in (
        (
            model.predict_survival_function(X, times),
            found.brier_score,
            found.integrated_brier_score,
        ),
        (baseline, found.baseline_brier_score, found.baseline_integrated_brier_score),
    ):
        pairs = zip(times, curves[weights > 0].T, strict=True)
        expected = [brier.brier_score(time, column, *rows) for time, column in pairs]
        assert scores == pytest.approx(expected)
        assert integral == pytest.approx(brier.integrated(times, expected))
    assert found.c_index == pytest.approx(model.score(X, y, weights))


def test_the_censored_brier_score_estimates_the_uncensored_one():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(8000, 1))
    lasts, watched = rng.exponential(np.exp(2 * X[:, 0])), rng.exponential(4, 8000)
    times, events = np.minimum(lasts, watched), lasts < watched
    model = hb.GradientBoostingSurvival(n_estimators=20).fit(X, times, event=events)
    found = survival_scores(model, X, times, event=events, times=2)
    errors = (lasts > 2) - model.predict_survival_function(X, 2)[:, 0]
    assert found.integrated_brier_score == pytest.approx(np.mean(errors**2), abs=0.004)
    assert found.integrated_brier_score < found.baseline_integrated_brier_score


def test_columns_may_be_named_and_default_times_end_before_the_study_does(model, held_out):
    X, y = held_out
    y = y.assign(left=y["left"] & (y["months"] < 12), months=y["months"].clip(upper=12))
    found = survival_scores(model, X.join(y), "months", event="left")
    assert found.integrated_brier_score == survival_scores(model, X, y).integrated_brier_score
    assert found.times[[0, -1]].tolist() == [1, 11]
    assert list(found.to_frame()) == ["time", "brier_score", "baseline_brier_score"]


def test_an_offset_counts_in_the_scores(held_out):
    X, y = held_out
    X = X.assign(known=-0.05 * X["age"])
    model = hb.GradientBoostingSurvival(n_estimators=3).fit(X, y, offset="known")
    assert survival_scores(model, X, y).c_index == model.score(X, y)


def test_bad_input_is_named(model, held_out):
    X, y = held_out
    regressor = hb.DecisionTreeRegressor().fit(X, y["months"])
    for call, message in (
        (lambda: survival_scores(model, X, y, times=[5, 500]), "no row of y lasts beyond"),
        (lambda: survival_scores(model, X, y, times=[]), "times is empty"),
        (lambda: survival_scores(model, X, y.assign(left=False)), "has no event"),
        (lambda: survival_scores(model, X, y.assign(months=7)), "the same time"),
        (lambda: survival_scores(model, X, y["months"]), "two columns"),
        (lambda: survival_scores(model, X, None), "y is None"),
        (lambda: survival_scores(regressor, X, y), "takes a survival model"),
        (lambda: kaplan_meier(y[:0]), "no rows"),
    ):
        with pytest.raises(ValueError, match=message):
            call()

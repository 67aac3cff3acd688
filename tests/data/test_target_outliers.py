"""A target too far out to be learned is capped. One that has a cause is kept."""

import numpy as np
import pytest
from sklearn.base import clone

import hornbeam as hb
from hornbeam.learners.boosting.outliers import distance_to_recover
from hornbeam.learners.objectives.objective import Outcomes
from tests.helpers import assert_same_fit, numeric_table
from tests.workers import fit_on_workers

Regressor = hb.GradientBoostingRegressor
pytestmark = pytest.mark.filterwarnings("error:y is")


@pytest.mark.parametrize(
    "model",
    [
        Regressor(),
        Regressor(n_estimators=5),
        Regressor(loss="absolute_error"),
        Regressor(loss="poisson"),
        hb.AutoRegressor(),
        hb.RandomForestRegressor(20),
        hb.BaggingRegressor(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("outlier", [1e3, 1e12])
def test_an_outlier_is_fitted_as_the_most_extreme_other(model, outlier):
    X, y = numeric_table(500)
    y += 10
    y[11] = np.delete(y, 11).max()
    expected, y[11] = clone(model).fit(X, y).predict(X), outlier
    with pytest.warns(UserWarning, match="at row 11, over .* times as far from the median"):
        assert np.array_equal(model.fit(X, y).predict(X), expected)


def test_copies_of_an_outlier_count_once_on_any_workers():
    X, y = numeric_table(400)
    y[11] = -1e6
    X, y, model = np.tile(X, (8, 1)), np.tile(y, 8), Regressor(n_estimators=20)
    with pytest.warns(UserWarning, match="and so for 7 more"):
        assert_same_fit(fit_on_workers(model, [0, 1500, 3200], X, y)[0], model.fit(X, y))
    assert model.predict(X).min() > -10


def test_a_few_huge_targets_with_one_cause_are_learned():
    X, y = numeric_table(3000)
    X[:, 5] = np.arange(3000) % 750 == 3
    model = Regressor(n_estimators=100).fit(X, y + 1000 * X[:, 5])
    assert model.predict(X[X[:, 5] > 0]).min() > 900


def test_heavy_tails_rare_claims_and_long_exposures_are_not_capped():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(2000, 3)), np.append(np.ones(1999), 1e5)
    for y, offset in (
        (rng.lognormal(0, 1.5, 2000), None),
        (np.append(np.zeros(1997), [10, 500, 90_000]), None),
        (rng.poisson(exposure), np.log(exposure)),
    ):
        model = Regressor(loss="poisson").fit(X, y, offset=offset)
        assert model.predict(X, offset=offset).sum() == pytest.approx(y.sum())


def test_an_outlier_in_validation_does_not_hide_the_others_progress():
    X, y = numeric_table(1500)
    y_val = np.append(y[1000:-1], 1e12)
    model = Regressor().fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y_val)
    assert model.score(X[1000:], y[1000:]) > 0.8


@pytest.mark.parametrize("kind", ["lognormal", "pareto", "claims", "rounded zeros"])
@pytest.mark.parametrize("n_rows", [60, 400, 20_000])
def test_a_heavy_tail_or_many_zeros_is_not_taken_for_a_few_huge_targets(kind, n_rows):
    rng = np.random.default_rng(n_rows)
    amounts, is_claim = rng.lognormal(7, 1.5, n_rows), rng.random(n_rows) < 0.06
    y = {
        "lognormal": rng.lognormal(0, 2.5, n_rows),
        "pareto": rng.pareto(1.1, n_rows),
        "claims": amounts * is_claim,
        "rounded zeros": amounts * is_claim + (amounts / 7 * 7 - amounts),
    }[kind]
    assert distance_to_recover(Outcomes(y, None, None, None), np.arange(n_rows)) == 0

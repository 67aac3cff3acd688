from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.diagnostics import qini_curve
from hornbeam.diagnostics.effects import judge_effects
from tests.reference import qini

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def training():
    return hb.datasets.campaign(1500)[:3]


@pytest.fixture(scope="module")
def model(training):
    X, y, treated = training
    return hb.CausalForest(n_estimators=60).fit(X, y, treatment=treated)


@pytest.fixture(scope="module")
def tied(model):
    X, y, treated, _ = hb.datasets.campaign(300, random_state=1)
    judged = judge_effects(model, X, y, treated, np.arange(300) % 4)
    return replace(judged, predicted=judged.predicted.round())


def test_the_curve_and_its_area_are_the_references_with_ties_and_weights(tied):
    rows, found = (tied.predicted, tied.scores, tied.centred.weights), tied.qini
    np.testing.assert_allclose(np.column_stack([found.fraction, found.gain]), qini.curve(*rows))
    assert found.coefficient == pytest.approx(qini.coefficient(*rows))
    area = np.trapezoid(found.gain - found.random_gain, found.fraction)
    assert found.coefficient == pytest.approx(area)


def test_the_standard_error_is_the_bootstraps(tied):
    rng, centred = np.random.default_rng(0), tied.centred
    draws = (centred.weights * rng.exponential(size=len(centred.rows)) for _ in range(600))
    areas = [replace(tied, centred=centred._replace(weights=w)).qini.coefficient for w in draws]
    assert tied.qini.standard_error == pytest.approx(np.std(areas), rel=0.1)


def test_one_prediction_for_all_rows_is_random_targeting(tied):
    found = replace(tied, predicted=np.ones(len(tied.predicted))).qini
    assert (found.fraction.tolist(), found.coefficient, found.standard_error) == ([0, 1], 0, 0)


def test_under_confounding_it_finds_the_true_gains(model):
    X, y, treated, effects = hb.datasets.campaign(4000, random_state=2)
    found = qini_curve(model, X, y, treatment=treated)
    ranks = model.predict(X).argsort().argsort() / 4000
    assert abs(found.coefficient - np.cov(ranks, effects)[0, 1]) < 3 * found.standard_error < 0.4
    assert abs(found.gain[-1] - effects.mean()) < 1 < 5 < np.cov(y, treated)[0, 1] / treated.var()
    assert not found.is_out_of_bag


def test_the_order_of_the_rows_makes_no_difference(model):
    X, y, treated, _ = hb.datasets.campaign(400, random_state=1)
    table = X.assign(age=X["age"] // 20 * 20, spend=X["spend"].round(-1), sales=y, arm=treated)
    first, second = (
        qini_curve(model, rows, "sales", treatment="arm") for rows in (table, table[::-1])
    )
    assert len(first.gain) < 300
    assert first.to_frame().equals(second.to_frame())
    assert first.standard_error == second.standard_error


def test_a_file_gives_the_curve_of_its_frame(model, tmp_path):
    X, y, treated, _ = hb.datasets.campaign(400, random_state=1)
    X.assign(sales=y, arm=treated).to_parquet(path := tmp_path / "rows.parquet")
    found = qini_curve(model, path, "sales", treatment="arm")
    assert found.to_frame().equals(qini_curve(model, X, y, treatment=treated).to_frame())


def test_the_training_table_is_judged_out_of_bag(training):
    X, _, treated = training
    noise, weights = np.random.default_rng(0).normal(size=1500), np.arange(1500) % 10 > 0
    model = hb.CausalForest(n_estimators=60).fit(X, noise, weights, treatment=treated)
    for given in weights, None:
        found = qini_curve(model, X, noise, treatment=treated, sample_weight=given)
        assert found.is_out_of_bag
        assert abs(found.coefficient) < 2 * found.standard_error
    judged = judge_effects(model, X, noise, treated, weights)
    assert np.array_equal(judged.predicted, model.oob_prediction_[weights])


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(700)], ids=["reversed", "part"])
def test_other_training_rows_bring_a_warning(model, training, rows):
    X, y, treated = (part[rows] for part in training)
    with pytest.warns(UserWarning, match="also training rows, which flatters"):
        assert not qini_curve(model, X, y, treatment=treated).is_out_of_bag


def test_copies_in_one_group_do_not_shrink_the_standard_error(model):
    X, y, treated, _ = hb.datasets.campaign(500, random_state=3)
    rows = np.repeat(np.arange(500), 4)
    sales = y[rows] + np.random.default_rng(0).normal(0, 0.01, 2000)
    copied = qini_curve(model, X.iloc[rows], sales, treatment=treated[rows], groups=rows)
    single = qini_curve(model, X, y, treatment=treated)
    assert copied.standard_error == pytest.approx(single.standard_error, rel=0.25)


def test_bad_input_is_named(model, training):
    X, y, treated = training
    for estimator, arms, message in (
        (model, None, "needs treatment="),
        (model, np.ones(1500, bool), "one arm"),
        (hb.DecisionTreeRegressor(max_depth=1).fit(X, y), treated, "takes a CausalForest"),
    ):
        with pytest.raises(ValueError, match=message):
            qini_curve(estimator, X, y, treatment=arms)

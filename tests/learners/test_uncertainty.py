import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge

import hornbeam as hb
from hornbeam.data.table import as_table
from hornbeam.learners.validation.calibration import HeldOut
from hornbeam.learners.validation.conformal import MOST_ROWS, ConformalScores, sample_rows
from hornbeam.learners.validation.holdout import RowRelations
from tests.helpers import mixed_table, save_unchecked


def uneven(n_rows, seed):
    """The noise is five times larger where column 1, which does not move the mean, is positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * rng.normal(size=n_rows)


def labelled(n_rows, seed):
    X, y = uneven(n_rows, seed)
    return X, np.array(["low", "middle", "high"])[np.searchsorted([-1, 1], y)]


def inside(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def fitted(model, make):
    model.fit(*make(4000, 0))
    return model if model.is_calibrated_ else model.calibrate(*make(3000, 1))


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestRegressor(50),
        hb.ExtraTreesRegressor(20),
        hb.BaggingRegressor(),
        hb.BaggingRegressor(Ridge()),
        hb.GradientBoostingRegressor(n_estimators=50),
    ],
    ids=repr,
)
def test_intervals_cover_and_widen_where_the_noise_is_larger(model):
    X, y = uneven(6000, 2)
    bounds, is_noisy = fitted(model, uneven).predict_interval(X), X[:, 1] > 0
    assert 0.88 < inside(bounds, y).mean() < 0.93
    assert all(0.85 < inside(bounds, y)[part].mean() < 0.96 for part in (is_noisy, ~is_noisy))
    widths = bounds[:, 1] - bounds[:, 0]
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()
    assert 0.46 < inside(model.predict_interval(X, 0.5), y).mean() < 0.55


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(),
        hb.RandomForestClassifier(voting="hard", min_samples_leaf=5),
        hb.BaggingClassifier(LogisticRegression()),
        hb.GradientBoostingClassifier(n_estimators=30),
    ],
    ids=repr,
)
def test_sets_cover_and_hold_the_prediction(model):
    X, y = labelled(6000, 2)
    sets = fitted(model, labelled).predict_set(X)
    assert 0.88 < sets[y[:, None] == model.classes_].mean() < 0.93
    for coverage in (0.01, 0.9):
        assert model.predict_set(X, coverage)[model.predict(X)[:, None] == model.classes_].all()
    assert np.all(model.predict_set(X, 0.01).sum(axis=1) == 1)


def test_few_calibration_rows_cover_on_average():
    model = hb.GradientBoostingRegressor(n_estimators=30).fit(*uneven(1000, 0))
    X, y = uneven(1000, 1)
    coverages = [
        inside(model.calibrate(*uneven(29, seed)).predict_interval(X), y).mean()
        for seed in range(2, 102)
    ]
    assert 0.885 < np.mean(coverages) < 0.92


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4)), min_size=1), st.integers(1, 99))
def test_the_limit_is_the_conformal_rank_among_repeated_rows(pairs, percent):
    values, weights = np.array(pairs).T
    repeated = np.sort(np.repeat(values, weights))
    rank, scores = (
        -(-percent * (len(repeated) + 1) // 100),
        ConformalScores.of(values * 1.0, weights * 1.0),
    )
    if rank > len(repeated):
        with pytest.raises(ValueError, match="takes at least"):
            scores.limit(percent / 100)
    else:
        assert scores.limit(percent / 100) == repeated[rank - 1]


def test_a_sample_keeps_the_weight_of_a_few_heavy_rows():
    weights = np.where(np.arange(100_000) < 50, 2000.0, 1.0)
    rows, kept = sample_rows(len(weights), weights)
    assert len(rows) == MOST_ROWS
    assert kept[rows < 50].sum() / kept.sum() == pytest.approx(0.5, abs=0.01)


def test_coverage_is_of_the_weighted_rows():
    rng = np.random.default_rng(0)
    X, is_noisy = rng.normal(size=(12_000, 1)), rng.random(12_000) < 0.1
    y, weights = rng.normal(size=12_000) * np.where(is_noisy, 10, 1), np.where(is_noisy, 9.0, 1.0)
    forest = hb.RandomForestRegressor(50, max_depth=2).fit(X[:6000], y[:6000], weights[:6000])
    booster = hb.GradientBoostingRegressor(n_estimators=1).fit(X[:99], y[:99])
    for model in (forest, booster.calibrate(X[99:6000], y[99:6000], weights[99:6000])):
        covered = inside(model.predict_interval(X[6000:]), y[6000:])
        assert 0.87 < np.average(covered, weights=weights[6000:]) < 0.93


def test_class_weight_does_not_change_whose_rows_are_covered():
    X, y = uneven(10_000, 0)
    model = hb.RandomForestClassifier(min_samples_leaf=30, class_weight="balanced")
    sets = model.fit(X[:5000], y[:5000] > 3).predict_set(X[5000:])
    assert 0.88 < sets[np.arange(5000), (y[5000:] > 3) * 1].mean() < 0.92


def test_rows_of_weight_zero_change_no_interval():
    (X, y), weights = uneven(900, 0), np.arange(900) % 3 > 0
    junk = hb.RandomForestRegressor(20).fit(X, np.where(weights, y, 1e200), weights)
    clean = hb.RandomForestRegressor(20).fit(X[weights], y[weights])
    assert np.array_equal(junk.predict_interval(X), clean.predict_interval(X))


@pytest.mark.parametrize(("factor", "shift"), [(2.0**-40, 0), (2.0**100, 0), (1, 1e6)])
def test_intervals_scale_and_shift_with_the_target(factor, shift):
    X, y = uneven(900, 0)
    plain, moved = (
        hb.RandomForestRegressor(20, min_samples_leaf=20).fit(X, target).predict_interval(X)
        for target in (y, y * factor + shift)
    )
    np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-3)


def test_a_constant_target_has_intervals_of_no_width_and_one_outlier_widens_none():
    X, y = uneven(2000, 0)
    assert np.all(hb.RandomForestRegressor(9).fit(X, np.full(2000, 3.0)).predict_interval(X) == 3)
    model = hb.GradientBoostingRegressor(n_estimators=30).fit(*uneven(2000, 1))
    widths = np.diff(model.calibrate(X, np.append(y[:-1], 1e12)).predict_interval(X))
    assert widths.max() < 30


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_intervals_and_sets_survive_saving_and_pickling(tmp_path, n_jobs):
    X, y = mixed_table(900)
    for model, target, method in [
        (hb.RandomForestRegressor(20), y, "predict_interval"),
        (hb.RandomForestClassifier(20), y > 3, "predict_set"),
        (hb.GradientBoostingRegressor(n_estimators=5), y, "predict_interval"),
    ]:
        first = copy.copy(model).set_params(n_jobs=n_jobs)
        for each in (model, first):
            each.fit(X[:600], target[:600])
            if isinstance(each, hb.GradientBoostingRegressor):
                each.calibrate(X[600:], target[600:])
        getattr(first, method)(X)
        first.save(tmp_path / "m.hb")
        for again in (hb.load(tmp_path / "m.hb"), pickle.loads(pickle.dumps(first))):
            assert np.array_equal(getattr(again, method)(X), getattr(model, method)(X))


def test_no_training_row_is_pickled_and_later_changes_to_the_table_do_not_matter():
    X, y = uneven(500, 0)
    X[:, 3], new = 0.123456789, X.copy()
    expected = hb.RandomForestRegressor(20).fit(X, y).predict_interval(new)
    model, cell = hb.RandomForestRegressor(20).fit(X, y), X[0, 3].tobytes()
    X[:], y[:] = 0, 0
    assert cell not in pickle.dumps(model)
    assert np.array_equal(model.predict_interval(new), expected)


def test_every_form_of_a_table_gives_the_same_intervals():
    X, y = uneven(700, 0)
    X[np.abs(X) < 0.5] = 0
    expected = hb.RandomForestRegressor(20).fit(X, y).predict_interval(X)
    frame = pd.DataFrame(X, columns=list("abcd"))
    for table in (scipy.sparse.csc_array(X), frame, pl.from_pandas(frame)):
        model = hb.RandomForestRegressor(20).fit(table, y)
        assert np.array_equal(model.predict_interval(table), expected)
    assert np.array_equal(model.predict_interval(frame[list("dcba")].assign(e="x")), expected)
    assert np.array_equal(model.predict_interval(frame.iloc[0].to_dict()), expected[:1])
    assert model.predict_interval(frame[:0]).shape == (0, 2)


def test_a_new_fit_drops_the_calibration():
    X, y = uneven(300, 0)
    for model in (hb.GradientBoostingRegressor(n_estimators=3), hb.ExtraTreesRegressor(3)):
        with pytest.raises(NotFittedError):
            model.predict_interval(X)
        assert model.fit(X, y).calibrate(*uneven(50, 1)).is_calibrated_
        with pytest.raises(ValueError, match=r"Call calibrate\(X, y\)"):
            model.fit(X, y).predict_interval(X)


def test_a_warm_start_keeps_out_of_bag_rows_only_on_the_same_table():
    X, y = uneven(400, 0)
    model = hb.RandomForestRegressor(10, warm_start=True).fit(X, y)
    warm = model.set_params(n_estimators=20).fit(X, y).predict_interval(X)
    assert np.array_equal(warm, hb.RandomForestRegressor(20).fit(X, y).predict_interval(X))
    assert not model.set_params(n_estimators=30).fit(X[::-1], y[::-1]).is_calibrated_


def test_out_of_fold_predictions_calibrate_and_rows_without_one_are_left_out():
    X, y = uneven(3000, 0)
    model = hb.GradientBoostingRegressor(n_estimators=30).fit(*uneven(2000, 1))
    raw = np.where(np.arange(3000) < 1000, np.nan, model.predict(X))[:, None]
    expected = model.calibrate(X[1000:], y[1000:]).predict_interval(X)
    model.fitted_.calibration_source = HeldOut.of_folds(
        as_table(X), y, None, raw, RowRelations(np.arange(3000))
    )
    assert np.array_equal(model.predict_interval(X), expected)


def test_bad_requests_name_their_cause():
    X, y = uneven(40, 0)
    model = hb.RandomForestRegressor(30).fit(X, y)
    for coverage in (90, 0, 1, "0.9", np.nan):
        with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="at least 99 held-out rows, and the model has 40"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="y is missing"):
        model.calibrate(X, np.full(40, np.nan))
    with pytest.raises(ValueError, match="takes no offset"):
        model.predict_interval(X, offset=y)
    with pytest.raises(ValueError, match="one output"):
        model.fit(X, X[:, :2]).predict_interval(X)
    with pytest.raises(ValueError, match="not among the model's classes: 7"):
        hb.RandomForestClassifier(3).fit(X, (y > 0) * 1).calibrate(X, np.full(40, 7))


@pytest.mark.parametrize(
    "change",
    [
        lambda found: {"scores": ConformalScores(found.scores.values[::-1], found.scores.totals)},
        lambda found: {"scores": ConformalScores(found.scores.values[1:], found.scores.totals)},
        lambda found: {"columns": found.columns + 1},
        lambda found: {"columns": found.columns[1:]},
        lambda found: {"residual_scale": None},
        lambda found: {"residual_scale": replace(found.residual_scale, floor=np.nan)},
        lambda found: found.residual_scale.forest.nodes["left"].fill(0) or {},
    ],
)
def test_an_altered_calibration_is_refused(tmp_path, change):
    model = hb.RandomForestRegressor(9).fit(*uneven(300, 0))
    calibration = model.fitted_.calibrated()
    model.fitted_.calibration = replace(calibration, **change(calibration))
    save_unchecked(model, tmp_path / "m.hb")
    with pytest.raises(ValueError, match="damaged"):
        hb.load(tmp_path / "m.hb")

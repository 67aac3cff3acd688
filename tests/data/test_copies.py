"""Copies of a row are one observation. Equal rows of a coarse table are separate ones."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.data.table import as_table
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.learners.validation.holdout import RowRelations
from tests.helpers import assert_same_fit, assert_same_forest, assert_same_model, numeric_table
from tests.workers import fit_on_workers


def distinct(X, y, is_weighted=False):
    table = as_table(X)
    return distinct_rows_of(table, np.arange(table.n_rows), np.asarray(y)[None], is_weighted)


def count(X, y, is_weighted=False):
    found = distinct(X, y, is_weighted)
    return len(y) if found is None else found.count


def coin_flips(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 5)), rng.integers(0, 2, n_rows)


def unevenly(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(np.arange(n_rows).repeat(rng.integers(1, 5, n_rows)))


def in_turn(*tables):
    return np.choose(np.arange(len(tables[0]))[:, None] % len(tables), tables)


FORMS = {
    "array": lambda X: X,
    "one column": lambda X: X[:, :1],
    "sparse": lambda X: scipy.sparse.csr_array(np.where(X > -0.5, X, 0)),
    "missing values": lambda X: np.where(X > -0.5, X, np.nan),
    "text": lambda X: pd.DataFrame((X * 20).round().astype(int)).map("code {}".format),
    "row numbers": lambda X: np.column_stack([np.arange(len(X)), X]),
    "fractional times": lambda X: np.column_stack([X, 1.7e9 + np.arange(len(X)) * 0.37]),
    "other precisions": lambda X: in_turn(X, X.round(6), X.astype(np.float32)),
    "float32 and float64": lambda X: in_turn(X.round(1), X.round(1).astype(np.float32)),
    "a source file": lambda X: pd.DataFrame(X).assign(file=np.arange(len(X)) * 3 // len(X)),
    "a joined column": lambda X: np.column_stack([np.sin(np.arange(len(X))), X]),
    "time stamps": lambda X: pd.DataFrame(X).assign(at=pd.date_range("2024", periods=len(X))),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_share_a_number_just_where_they_are_copies(form):
    (X, y), rows = coin_flips(), unevenly(400)
    found = distinct(FORMS[form](X[rows]), y[rows])
    assert found.numbers.tolist() == pd.factorize(rows)[0].tolist()
    assert found.is_first.tolist() == (~pd.Series(rows).duplicated()).tolist()


@given(seed=st.integers(0, 999), n_values=st.integers(2, 6), n_columns=st.integers(1, 6))
def test_equal_rows_of_a_coarse_table_are_no_copies(seed, n_values, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, n_values, (1000, n_columns))
    for y in (X.sum(axis=1) * 1.0, rng.integers(0, 2, 1000), rng.normal(size=1000)):
        assert count(X, y) == 1000


@pytest.mark.parametrize(("n_rows", "n_columns"), [(60, 3), (1000, 2), (1000, 40), (20_000, 6)])
def test_a_second_export_with_rounded_numbers_holds_copies(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(n_rows, n_columns)), rng.normal(size=n_rows)
    X = np.column_stack([X, rng.integers(0, 3, n_rows) / 10, rng.integers(0, 9, n_rows)])
    X[rng.random(n_rows) < 0.1, -2] = np.nan
    both = [np.concatenate([part.astype(np.float32), part.round(6)]) for part in (X, y)]
    assert n_rows <= count(*both) <= 1.01 * n_rows


@pytest.mark.parametrize("kind", ["dense", "slow sensors", "correlated"])
def test_rows_that_are_only_close_are_no_copies(kind):
    rng = np.random.default_rng(0)
    X = {
        "dense": rng.random((50_000, 2)),
        "slow sensors": np.sin(np.arange(50_000)[:, None] / [900, 1300, 1700] * 20),
        "correlated": rng.normal(size=(50_000, 1)) * [1, 2.5, -3],
    }[kind]
    assert count(X, X[:, 0] > 0.3) > 0.999 * len(X)  # A few are equal as float32.


@pytest.mark.parametrize(("start", "width"), [([60_000], 1), ([48.8566, 122.35], 1e-3)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_that_differ_only_past_float32s_digits_are_no_copies(start, width, is_sorted):
    """Julian dates of one day, and positions in one street."""
    steps = np.random.default_rng(0).random((3000, len(start)))
    steps = steps[steps[:, 0].argsort()] if is_sorted else steps
    X, y = start + width * steps, np.sin(20 * steps[:, 0]) > 0
    assert count(X, y) == count(np.vstack([X, X]), np.tile(y, 2)) == 3000


def test_a_few_things_with_precise_attributes_are_observed_many_times():
    rng = np.random.default_rng(0)
    for n_cities, noise in (300, 1), (20, 0):
        cities = rng.integers(0, n_cities, 2000)
        y = rng.normal(size=n_cities)[cities] + noise * rng.normal(size=2000)
        X = rng.normal(size=(n_cities, 6))[cities]
        assert count(X, y) == count(X, (y > 0) * 1) == 2000


def test_a_coarse_table_that_was_appended_to_itself_has_copies():
    rng = np.random.default_rng(0)
    X = np.tile(rng.integers(0, 2, (400, 8)), (3, 1))
    for y in (rng.integers(0, 2, 400), rng.normal(size=400)):
        assert count(X, np.tile(y, 3)) == 400


def test_copies_stay_together_though_some_labels_were_corrected():
    X, y = coin_flips()
    assert count(np.tile(X, (2, 1)), np.append(y, y ^ (np.arange(400) < 30))) == 400


def test_copies_stay_together_across_groups_and_snapshots():
    X, y = (np.tile(part, (4, 1)[: part.ndim]) for part in coin_flips())
    files, scattered = np.arange(1600) // 400, np.random.default_rng(0).integers(0, 100, 1600)
    for relations in {"groups": files}, {"groups": scattered}, {"time": files}:
        assert hb.AutoClassifier().fit(X, y, **relations).cv_score_ < 0.6


def test_a_table_of_counts_keeps_what_its_cells_show():
    cells = np.array([(a, b) for a in range(4) for b in range(4)])
    probabilities = 0.1 + 0.8 * (cells[:, 0] > 1)
    counts = np.rint(200 * np.append(1 - probabilities, probabilities))
    model = hb.GradientBoostingClassifier().fit(
        np.tile(cells, (2, 1)), np.repeat([0, 1], 16), counts
    )
    np.testing.assert_allclose(model.predict_proba(cells)[:, 1], probabilities, atol=0.2)


@given(seed=st.integers(0, 99), has_groups=st.booleans(), has_times=st.booleans())
def test_no_way_of_holding_out_parts_copies(seed, has_groups, has_times):
    rng, (X, y), rows = np.random.default_rng(seed), coin_flips(100), unevenly(100, seed)
    groups = rng.integers(0, 5000, len(rows)) if has_groups else None
    times = rng.integers(0, 50, len(rows)) if has_times else None
    every_row, found = np.arange(len(rows)), distinct(X[rows], y[rows])
    relations = RowRelations.of(every_row, y[rows], groups, times, found)
    for training, held in (*relations.folds(5, 5, seed), relations.hold_out(0.2, seed)):
        assert len(held)
        assert not set(rows[training]) & set(rows[held])
        assert not has_groups or not set(groups[training]) & set(groups[held])
    for numbers in (relations.blocks(10, seed), relations.clusters):
        assert pd.Series(numbers).groupby(rows).nunique().max() == 1


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(50, oob_score=True),
        hb.ExtraTreesClassifier(50, oob_score=True, max_samples=0.6),
        hb.BaggingClassifier(n_estimators=30, oob_score=True),
    ],
    ids=repr,
)
def test_copies_are_out_of_bag_together(model, tmp_path):
    (X, y), rows = coin_flips(), unevenly(400)
    model.fit(X[rows], y[rows]).save(tmp_path / "m.hb")
    assert model.oob_score_ < 0.6
    drawn = hb.load(tmp_path / "m.hb").estimators_samples_
    assert all(map(np.array_equal, drawn, model.estimators_samples_))
    assert np.array_equal(np.unique(drawn[0]), np.flatnonzero(np.isin(rows, rows[drawn[0]])))
    X_new, y_new = coin_flips(2000, 1)
    assert model.predict_set(X_new)[np.arange(2000), y_new].mean() > 0.85


def test_oversampled_ids_do_not_tell_the_class():
    X, _ = coin_flips(1000)
    y, frame = (
        (np.arange(1000) < 100) * 1,
        pd.DataFrame(X).assign(id=[f"c-{n}" for n in range(1000)]),
    )
    rows = np.append(np.arange(1000), np.arange(100).repeat(8))
    assert hb.AutoClassifier().fit(frame.iloc[rows], y[rows]).cv_score_ < 0.65


def test_copies_do_not_fool_an_explicit_early_stop_or_category_statistics():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 400, (3000, 3))).map("code {}".format)
    y, rows = rng.integers(0, 2, 3000), np.tile(np.arange(1000), 3)
    model = hb.GradientBoostingClassifier(
        n_estimators=200, n_iter_no_change=5, category_statistics=True
    )
    chances = model.fit(X.iloc[rows], y[rows]).predict_proba(X[1000:])
    assert -np.log(chances[np.arange(2000), y[1000:]]).mean() < 0.72


def test_workers_find_the_copies_that_one_machine_does():
    (X, y), rows = numeric_table(600), unevenly(600)
    X, y, bounds = X[rows], y[rows], [0, 500, 500, len(rows)]
    booster, forest = (
        hb.GradientBoostingRegressor(n_estimators=30, n_iter_no_change=3, linear_columns=True),
        hb.RandomForestClassifier(5, oob_score=True),
    )
    for table in X, np.column_stack([X, np.arange(len(X)) % 3]), FORMS["other precisions"](X):
        assert_same_fit(fit_on_workers(booster, bounds, table, y)[0], booster.fit(table, y))
    weights = 1 + 5 * (y > 1)
    shared = fit_on_workers(forest, bounds, X, y > 1, sample_weight=weights)[0]
    assert_same_forest(shared, forest.fit(X, y > 1, weights))


@pytest.mark.parametrize("form", ["array", "other precisions"])
def test_a_stream_has_the_copies_of_its_table(tmp_path, form):
    (X, y), rows = numeric_table(300), unevenly(300)
    frame = pd.DataFrame(FORMS[form](X[rows]), columns=list("abcdef")).assign(y=y[rows])
    for number, start in enumerate(range(0, len(frame), 200)):
        frame[start : start + 200].to_parquet(tmp_path / f"{number}.parquet")
    streamed = hb.GradientBoostingRegressor().fit(hb.scan_table(tmp_path), "y")
    assert_same_model(streamed, hb.GradientBoostingRegressor().fit(frame, "y"))


def test_commands_count_copies_and_score_without_them(run):
    (X, y), rows = coin_flips(), np.tile(np.arange(400), 3)
    pd.DataFrame(X[rows], columns=list("abcde")).assign(y=y[rows]).to_csv("t.csv", index=False)
    assert "800 rows are copies" in run("inspect", "t.csv")[1]
    assert json.loads(run("inspect", "t.csv", "--target", "y", "--json")[1])["copies"] == 800
    for model in ("auto", "boosting", "forest", "extra-trees", "tree"):
        out = run("fit", "t.csv", "--target", "y", "--model", model, "-o", "m.hb", "--json")[1]
        assert json.loads(out)["scores"]["accuracy"] < 0.62
    out = run("compare", "t.csv", "--target", "y", "--model", "tree", "--json")[1]
    assert json.loads(out)["models"][0]["scores"]["accuracy"] < 0.62

"""A model knows the rows that it was fitted on, and no others."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.diagnostics import judge
from hornbeam.diagnostics.overlap import seen_rows
from hornbeam.learners.validation import row_records
from tests.helpers import mixed_table, numeric_table, save_unchecked

X, Y = mixed_table(2000)
ORDER = np.random.default_rng(0).permutation(1000)
MODELS = {
    "booster": hb.GradientBoostingRegressor(n_estimators=5),
    "auto": hb.AutoRegressor(time_budget=0.5),
    "tree": hb.DecisionTreeRegressor(max_depth=1),
    "adaboost": hb.AdaBoostRegressor(n_estimators=3),
    "forest": hb.RandomForestRegressor(3),
}


def stump(**parameters):
    return hb.GradientBoostingRegressor(n_estimators=1, max_depth=1, **parameters)


def fraction_seen(model, table):
    seen = seen_rows(judge(model, table, np.zeros(table.shape[0])))
    return seen.fraction if seen else 0


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_knows_its_rows_in_any_order_and_among_others(name, tmp_path):
    MODELS[name].fit(X[:1000], Y[:1000]).save(tmp_path / "m.hb")
    for model in hb.load(tmp_path / "m.hb"), pickle.loads(pickle.dumps(MODELS[name])):
        assert fraction_seen(model, X[:1000]) == fraction_seen(model, X.iloc[ORDER]) == 1
        assert fraction_seen(model, X.iloc[ORDER[:15]]) == 1
        assert fraction_seen(model, X[800:1800]) == pytest.approx(0.2, abs=0.04)
        assert fraction_seen(model, X[1000:]) == 0


def test_the_rows_that_are_called_unseen_are_so():
    seen = seen_rows(judge(stump().fit(X[:1000], Y[:1000]), X, Y))
    assert seen.unseen.min() >= 1000
    assert len(seen.unseen) > 800


def test_rows_are_known_in_other_types_and_after_a_trip_through_csv():
    model = stump().fit(X, Y)
    read = pd.read_csv(io.StringIO(X.to_csv(index=False)), parse_dates=["when"])
    retyped = X.astype({"size": np.float32, "count": float, "city": "category"}).iloc[:, ::-1]
    assert fraction_seen(model, read[:500]) == fraction_seen(model, retyped[:500]) == 1


def test_a_wide_sparse_table_is_known_when_it_is_dense():
    matrix = scipy.sparse.random(600, 200, 0.3, "csr", None, np.random.default_rng(0))
    model = stump().fit(matrix[:300], Y[:300])
    assert fraction_seen(model, matrix[:100].toarray()) == 1
    assert fraction_seen(model, matrix[300:]) == 0


@pytest.mark.parametrize("n_values", [2, 6, 12, 30])
def test_rows_that_repeat_by_chance_are_not_taken_for_training_rows(n_values):
    coarse = np.random.default_rng(0).integers(0, n_values, (4000, 3))
    model = stump().fit(coarse[:2000], Y)
    assert fraction_seen(model, coarse[2000:]) == 0
    assert n_values == 2 or fraction_seen(model, coarse[:2000][::-1]) == 1


def test_rows_of_weight_zero_were_not_seen():
    model = stump().fit(X, Y, np.arange(2000) < 1000)
    assert (fraction_seen(model, X[:500]), fraction_seen(model, X[1000:])) == (1, 0)


def test_a_warm_start_remembers_earlier_tables_and_a_new_fit_forgets_them():
    model = stump(warm_start=True)
    for count, start in enumerate([0, 0, 500], 1):
        model.set_params(n_estimators=count).fit(X[start : start + 500], Y[start : start + 500])
    assert len(model.fitted_.training_rows) == 2
    assert (fraction_seen(model, X[300:700]), fraction_seen(model, X[1000:])) == (1, 0)
    model.set_params(warm_start=False).fit(X[1000:], Y[1000:])
    assert fraction_seen(model, X[:1000]) == 0


def test_the_record_of_a_long_table_is_bounded_and_the_same_on_any_number_of_threads():
    table, y = numeric_table(230_000, 4)
    alone, shared = (stump(n_jobs=n).fit(table[:200_000], y[:200_000]) for n in (1, 3))
    np.testing.assert_equal(alone.fitted_.training_rows, shared.fitted_.training_rows)
    assert alone.fitted_.training_rows[0].bits.nbytes == row_records.MOST_ROWS
    assert fraction_seen(alone, table[150_000:151_000]) == 1
    assert fraction_seen(alone, table[190_000:]) == pytest.approx(0.25, abs=0.03)
    assert fraction_seen(alone, table[200_000:]) == 0


def test_the_record_holds_no_target_and_cannot_confirm_a_guess():
    table, y = numeric_table(2000, 4)
    model = stump().fit(table, y)
    np.testing.assert_equal(
        model.fitted_.training_rows, stump().fit(table, y[::-1]).fitted_.training_rows
    )
    (record,), guesses = model.fitted_.training_rows, np.tile(table[0], (5000, 1))
    guesses[:, 0] = np.linspace(-3, 3, 5000)
    hashes = row_records.row_hashes(
        judge(model, guesses, guesses[:, 0]).inputs.table,
        model.model_.schema,
        record.columns,
        np.arange(5000),
    )
    assert record.matches(hashes).mean() == pytest.approx(1 / 9, abs=0.03)


@pytest.mark.parametrize(
    "damage",
    [
        *({"columns": np.array(bad)} for bad in ([6], [-1], [1, 0], [0.0], [[0]])),
        *({"bits": np.full(2000, bad)} for bad in (np.nan, 256, -1)),
        {"n_rows": 7},
        {"n_repeated": 2001},
        {"digest": 2**70},
    ],
)
def test_a_damaged_record_is_refused(damage, tmp_path):
    model = stump().fit(X, Y)
    model.fitted_.training_rows = (model.fitted_.training_rows[0]._replace(**damage),)
    save_unchecked(model, tmp_path / "m.hb")
    with pytest.raises(ValueError, match="record of the training rows"):
        hb.load(tmp_path / "m.hb")


def test_the_rows_of_a_forgotten_warm_start_are_not_called_unseen():
    model = stump(warm_start=True)
    for count, start in enumerate(range(0, 2000, 400), 1):
        model.set_params(n_estimators=count).fit(X[start : start + 400], Y[start : start + 400])
    seen = seen_rows(judge(model, X, Y))
    assert seen.fraction == pytest.approx(0.8, abs=0.05)
    assert seen.unseen is None


def test_a_column_that_no_tree_uses_may_hold_anything_in_calibrate():
    model = stump().fit(X.assign(unused=0.0)[:1000], Y[:1000])
    new = X.assign(unused="text")[1000:]
    expected = model.calibrate(new.assign(unused=0.0), Y[1000:]).predict_interval(new)
    np.testing.assert_array_equal(model.calibrate(new, Y[1000:]).predict_interval(new), expected)

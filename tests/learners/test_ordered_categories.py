"""A monotone constraint on ordered categories is one on their positions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import hornbeam as hb
from tests.workers import fit_on_workers

SIZES = ["tiny", "small", "medium", "large", "vast"]
ORDERED = pd.CategoricalDtype(SIZES, ordered=True)


def table(n_rows=900):
    """No row is "large", and the target dips at "medium"."""
    rng = np.random.default_rng(0)
    ranks, x = rng.choice([-1, 0, 1, 2, 4], n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(ranks, dtype=ORDERED), "x": x})
    X["shop"] = rng.choice(list("abcdef"), n_rows)
    return X, np.array([0, 2, 1, 0, 4])[ranks] + x * (ranks == 1) + rng.normal(0, 0.3, n_rows)


def by_size(model, X):
    return np.array([model.predict(X.assign(size=size)) for size in SIZES])


@pytest.mark.parametrize(
    "model",
    [
        hb.DecisionTreeRegressor(max_depth=5),
        hb.RandomForestRegressor(n_estimators=5),
        hb.AdaBoostRegressor(n_estimators=3),
        hb.GradientBoostingRegressor(n_estimators=20),
    ],
    ids=repr,
)
def test_the_model_is_that_of_their_positions(model):
    X, y = table()
    numbers = X.assign(size=X["size"].cat.codes.replace(-1, np.nan))
    model.set_params(monotonic_cst={"size": 1})
    expected = clone(model).fit(numbers, y).predict(numbers)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", [hb.GradientBoostingRegressor, hb.AutoRegressor])
def test_learned_features_do_not_undo_the_constraint(kind, tmp_path):
    X, y = table()
    kind(monotonic_cst={"size": -1}).fit(X, -y).save(tmp_path / "model.hb")
    steps = np.diff(by_size(hb.load(tmp_path / "model.hb"), X), axis=0)
    assert steps.max() <= 1e-12
    assert steps.sum(axis=0).mean() < -3.5


def test_every_way_to_give_the_order_gives_one_model():
    X, y = table()
    model = hb.GradientBoostingRegressor(n_estimators=9, monotonic_cst={"size": 1})
    expected, text = model.fit(X, y).predict(X), X.astype({"size": object})
    enum = pl.from_pandas(text).cast({"size": pl.Enum(SIZES)})
    listed = clone(model).set_params(monotonic_cst={"size": SIZES})
    fitted = [clone(model).fit(frame, y) for frame in (enum, pa.Table.from_pandas(X))]
    for each in *fitted, listed.fit(text, y), fit_on_workers(listed, [0, 400, 900], text, y)[0]:
        assert np.array_equal(each.predict(X), expected)
    warm = model.set_params(warm_start=True, n_estimators=15).fit(text, y)
    assert np.diff(by_size(warm, X), axis=0).min() >= 0
    with pytest.raises(ValueError, match="warm start must keep"):
        warm.set_params(monotonic_cst={"size": SIZES[::-1]}).fit(text, y)


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [(1, "list its categories"), (SIZES[:2], "'medium'.*lacks"), (SIZES * 2, "different")],
)
def test_a_missing_or_wrong_order_is_refused(constraint, cause):
    X, y = table(100)
    with pytest.raises(ValueError, match=cause):
        hb.DecisionTreeRegressor(monotonic_cst={"size": constraint}).fit(
            X.astype({"size": object}), y
        )

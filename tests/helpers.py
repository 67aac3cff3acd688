from dataclasses import fields
from unittest import mock

import numpy as np
import pandas as pd
import xgboost

import hornbeam as hb

# Python 3.11 gets XGBoost 3.2, which has no expectiles and cuts category names beyond ASCII.
IS_OLD_XGBOOST = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4)


def one_tree(**parameters):
    """A regressor that predicts its leaves' means."""
    plain = {"n_estimators": 1, "learning_rate": 1.0, "l2_regularization": 0, "max_depth": None}
    return hb.GradientBoostingRegressor(**plain | parameters)


def numeric_table(n_rows=2000, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.3 * rng.normal(size=n_rows)


def mixed_table(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "count": rng.integers(0, 9, n_rows),
            "city": rng.choice(["Oslo", "Köln", "Lima", None], n_rows),
            "shop": [f"shop {number}" for number in rng.integers(0, 400, n_rows)],
            "when": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 9000, n_rows), "h"),
            "member": rng.random(n_rows) < 0.3,
        }
    )
    y = X["size"].fillna(2) + X["count"] / 4 + 2 * (X["city"] == "Köln") + X["member"]
    y += 1.5 * (X["when"].dt.day_of_week >= 5) + X["shop"].str.endswith("7")
    return X, y.to_numpy(float) + 0.2 * rng.normal(size=n_rows)


def save_unchecked(estimator, path):
    """Write a file that `save` may refuse to, for tests of `load`."""
    with (
        mock.patch("hornbeam.formats.model_file._build_parts", return_value=()),
        mock.patch("hornbeam.estimators.loading._rebuild"),
    ):
        estimator.save(path)


def assert_same_model(first, second):
    for name in ("base", "values", "sets", "roots", "outputs", "nodes"):
        assert np.array_equal(getattr(first.model_, name), getattr(second.model_, name)), name


def assert_same_fit(first, second):
    """Also the features, classes and scores of two boosters."""
    assert_same_model(first, second)
    assert first.model_.schema.kinds == second.model_.schema.kinds
    learned = first.model_.schema.learned, second.model_.schema.learned
    assert [one.identity for one in learned[0]] == [other.identity for other in learned[1]]
    for name in ("classes_", "train_score_", "validation_score_", "stopped_early_"):
        assert np.array_equal(getattr(first, name, 0), getattr(second, name, 0)), name


def assert_same_forest(first, second):
    for field in fields(first.model_):
        own, other = getattr(first.model_, field.name), getattr(second.model_, field.name)
        if isinstance(own, np.ndarray):
            assert np.array_equal(own.view(np.uint8), other.view(np.uint8)), field.name
    assert first.model_.votes == second.model_.votes
    np.testing.assert_equal(first.fitted_.draws.fits, second.fitted_.draws.fits)
    np.testing.assert_equal(first.fitted_.out_of_bag, second.fitted_.out_of_bag)


def paths(model):
    """The set of columns on each path from a root to a leaf."""
    nodes, columns = model.model_.nodes, model.model_.schema.feature_columns
    for root in model.model_.roots[:-1]:
        waiting = [(root, frozenset())]
        while waiting:
            place, above = waiting.pop()
            if nodes["feature"][place] < 0:
                yield above
            else:
                above |= {int(columns[nodes["feature"][place]])}
                waiting += [(root + nodes["left"][place] + side, above) for side in (0, 1)]

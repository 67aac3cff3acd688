"""Small boosters that split on every form of learned feature."""

from functools import cache

import numpy as np
import pandas as pd

import hornbeam as hb


def sales(n_rows, n_shops, seed):
    rng = np.random.default_rng(seed)
    shops, items = rng.integers(0, n_shops, n_rows), rng.integers(0, 36, n_rows)
    a, b, noise = rng.normal(size=(3, n_rows))
    X = pd.DataFrame(
        {
            "a": np.where(rng.random(n_rows) < 0.1, np.nan, a),
            "unused": 1.0,
            "b": 50 + 10 * b,
            "city": rng.choice(["Oslo", "Köln", "it's Lima", None], n_rows),
            "shop": np.where(rng.random(n_rows) < 0.05, None, np.char.mod("shop %d", shops)),
            "item": np.char.mod("item %d", items),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
            "noise": noise,
        }
    )
    y = a - b + (X["city"] == "Köln") + shops % 3 + 3 * ((shops + items) % 2)
    return X, (y + X["when"].dt.day_of_week // 5).to_numpy(float)


X, Y = sales(4000, 34, 0)
NEW = sales(400, 38, 1)[0]
"""With unseen categories, and unseen pairs of categories."""
TARGETS = {"regression": Y, "two classes": Y > 3, "three classes": np.digitize(Y, [2, 4])}


@cache
def fitted(kind):
    family = hb.GradientBoostingRegressor if kind == "regression" else hb.GradientBoostingClassifier
    learning = {"category_statistics": True, "linear_columns": True, "vector_leaves": True}
    return family(n_estimators=8, learning_rate=0.3, max_depth=5, **learning).fit(X, TARGETS[kind])


def raw_of(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)

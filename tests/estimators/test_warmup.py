"""After `warmup`, a new process loads, imports and builds nothing more to predict."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import hornbeam as hb
from tests.helpers import numeric_table


def test_no_prediction_waits_after_warmup():
    orders = hb.datasets.orders(600).drop(columns="order_id")
    days = orders.pop("days")
    orders["note"] = [
        f"a {word} parcel for me {n}" for n, word in enumerate(np.where(days > 4, "slow", "quick"))
    ]
    X, y = numeric_table(600)
    classes = y.argsort().argsort() // 200
    cases = [
        (hb.GradientBoostingClassifier(n_estimators=40).fit(X, classes), X),
        (hb.AdaBoostRegressor(n_estimators=9).fit(X, y), X),
        (hb.RandomForestClassifier(9).fit(orders, days > 4), orders),
        (hb.RandomForestRegressor(9).fit(X, y), pd.DataFrame(X)),
        (
            hb.GradientBoostingRegressor(learning_rate=0.5, text_features=["note"]).fit(
                orders, days
            ),
            orders,
        ),
    ]
    subprocess.run(
        [sys.executable, "-m", "tests.estimators.warmed_up"],
        input=pickle.dumps(cases),
        cwd=Path(__file__).parents[2],
        check=True,
    )


def test_warmup_changes_no_prediction():
    X, y = numeric_table(200)
    for model, options in (
        (hb.DecisionTreeRegressor().fit(X, np.ones(200)), {}),
        (hb.BaggingRegressor(estimator=Ridge(), n_estimators=2).fit(X, y), {}),
        (hb.GradientBoostingRegressor(n_estimators=3).fit(X, y, offset=y / 2), {"offset": y}),
    ):
        before = model.predict(X, **options)
        assert model.warmup() is model
        assert np.array_equal(model.predict(X, **options), before)
    with pytest.raises(NotFittedError):
        hb.DecisionTreeRegressor().warmup()

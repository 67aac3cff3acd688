"""The rules in docs/migrating.md give each peer's predictions, and name real parameters."""

import inspect
import re
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble

import hornbeam as hb

PAGE = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text("utf-8")
ROUNDS = 5


def few_valued(n_classes):
    """Every library then tries the same cuts."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (3000, 4)).astype(float)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 40 + 0.3 * rng.normal(size=len(X))
    return X, np.digitize(
        y, np.quantile(y, np.arange(1, n_classes) / n_classes)
    ) if n_classes else y


def assert_alike(theirs, n_classes, **parameters):
    X, y = few_valued(n_classes)
    kind = hb.GradientBoostingClassifier if n_classes else hb.GradientBoostingRegressor
    method = "predict_proba" if n_classes else "predict"
    ours = kind(n_estimators=ROUNDS, **parameters)
    found, expected = (getattr(own.fit(X, y), method)(X) for own in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_scikit_learn_defaults():
    classic = ensemble.GradientBoostingRegressor(n_estimators=ROUNDS)
    assert_alike(classic, 0, method="gradient", max_depth=3)
    classic.set_params(min_impurity_decrease=0.02)
    n_rows = 1 if classic.criterion == "friedman_mse" else 3000
    assert_alike(classic, 0, method="gradient", max_depth=3, min_split_gain=0.02 * n_rows / 2)
    histograms = ensemble.HistGradientBoostingRegressor(max_iter=ROUNDS)
    assert_alike(histograms, 0, max_leaf_nodes=31, min_samples_leaf=20, l2_regularization=0)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_xgboost_settings(n_classes):
    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    theirs = kind(n_estimators=ROUNDS, max_depth=4, reg_lambda=6, reg_alpha=1, gamma=8, n_jobs=1)
    factor = 2 if n_classes > 2 else 1
    assert_alike(
        theirs,
        n_classes,
        max_depth=4,
        learning_rate=0.3 / factor,
        l2_regularization=6 / factor,
        l1_regularization=1,
        min_child_weight=1 / factor,
        min_split_gain=8 / 2 * factor,
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_lightgbm_settings(n_classes):
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    # With three classes, these penalties make LightGBM give up on a column that gains further down.
    l1, gain = (0, 0) if n_classes > 2 else (1, 20)
    penalties = {"reg_lambda": 6, "reg_alpha": l1, "min_split_gain": gain, "min_child_samples": 1}
    theirs = kind(n_estimators=ROUNDS, num_leaves=12, n_jobs=1, verbose=-1, **penalties)
    factor = n_classes / (n_classes - 1) if n_classes > 2 else 1
    assert_alike(
        theirs,
        n_classes,
        max_leaf_nodes=12,
        learning_rate=0.1 / factor,
        l2_regularization=6 / factor,
        l1_regularization=l1,
        min_split_gain=gain / 2 * factor,
    )


def test_catboost_settings_without_its_noise():
    plain = {"random_strength": 0, "bootstrap_type": "No", "score_function": "L2"}
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    theirs = catboost.CatBoostRegressor(ROUNDS, 0.3, depth=3, l2_leaf_reg=3, **plain, **quiet)
    assert_alike(
        theirs, 0, learning_rate=0.3, max_depth=3, l2_regularization=3, symmetric_trees=True
    )


def arguments(*kinds):
    functions = [own for kind in kinds for own in (kind.__init__, kind.fit)]
    return {name for own in functions for name in inspect.signature(own).parameters}


PEERS = {
    "scikit-learn": lambda: arguments(
        ensemble.GradientBoostingRegressor, ensemble.HistGradientBoostingRegressor
    ),
    "XGBoost": lambda: arguments(xgboost.XGBModel, xgboost.XGBRanker),
    "LightGBM": lambda: (
        arguments(lightgbm.LGBMModel) | set(lightgbm.basic._ConfigAliases._get_all_param_aliases())
    ),
    "CatBoost": lambda: arguments(catboost.CatBoostClassifier),
}


@pytest.mark.parametrize("peer", PEERS)
def test_tables_name_real_parameters(peer):
    section = PAGE.split(f"\n## {peer}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", section, re.MULTILINE)
    theirs = set(re.findall(r"`(\w+)`", " ".join(left for left, _ in rows)))
    kept = (left if "The same" in right else right for left, right in rows)
    ours = set(re.findall(r"`(\w+)`", " ".join(kept)))
    assert theirs
    assert not theirs - PEERS[peer]()
    assert not ours - arguments(hb.GradientBoostingClassifier, hb.GradientBoostingRegressor)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("device", "cuda:0", "Write device='cuda'"),
        ("device", "GPU", "Write device='cuda'"),
        ("validation_fraction", 500, "write 500 / len(X)"),
        ("max_depth", -1, "write max_depth=None"),
        ("max_leaf_nodes", 0, "write max_leaf_nodes=None"),
        ("verbose", -1, "write verbose=0"),
    ],
)
def test_another_librarys_value_gets_an_error_that_says_what_to_write(name, value, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        hb.GradientBoostingRegressor(**{name: value}).fit(*few_valued(0))


def test_every_rule_for_sampling_columns_says_how_to_keep_them_all():
    rules = [line for line in PAGE.splitlines() if "| `max_features` |" in line]
    assert len(rules) == 3
    assert all("`1.0`" in rule for rule in rules)
    X, y = few_valued(0)
    every, told = (
        hb.GradientBoostingRegressor(n_estimators=3, max_features=m) for m in (None, 1.0)
    )
    assert np.array_equal(every.fit(X, y).predict(X), told.fit(X, y).predict(X))

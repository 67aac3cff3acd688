"""`from_params` gives each peer's predictions, and docs/migrating.md has its rules."""

import inspect
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, linear_model, metrics, pipeline, tree
from sklearn.base import clone, is_classifier
from threadpoolctl import threadpool_limits

import hornbeam as hb
from hornbeam.estimators.porting.libraries import LIBRARIES, library_named
from hornbeam.estimators.porting.table import all_names, usual_names
from tools import migrating_tables

ROUNDS = 5
LIGHTGBM = {"n_estimators": ROUNDS, "n_jobs": 1, "verbose": -1}
XGBOOST = {"n_estimators": ROUNDS, "n_jobs": 1, "max_depth": 4}
CATBOOST = {"verbose": False, "allow_writing_files": False, "thread_count": 1}


def few_valued(n_classes):
    """Every library then tries the same cuts."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (3000, 4)).astype(float)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 40 + 0.3 * rng.normal(size=len(X))
    return X, np.digitize(
        y, np.quantile(y, np.arange(1, n_classes) / n_classes)
    ) if n_classes else y


def assert_alike(theirs, n_classes, atol=2e-3):
    X, y = few_valued(n_classes)
    y = y if n_classes else y + 2.5  # Some losses need it to be positive.
    method = "predict_proba" if n_classes else "predict"
    with threadpool_limits(1):  # On a busy machine, OpenMP's threads wait for each other.
        expected = getattr(theirs.fit(X, y), method)(X)
    ours = hb.from_params(theirs).fit(X, y)
    np.testing.assert_allclose(getattr(ours, method)(X), expected, atol=atol)


def assert_has(estimator, **expected):
    assert {name: getattr(estimator, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("theirs", "n_classes"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=ROUNDS), 0),
        (ensemble.GradientBoostingRegressor(n_estimators=ROUNDS, min_impurity_decrease=0.02), 0),
        (ensemble.GradientBoostingClassifier(n_estimators=1), 2),
        (ensemble.GradientBoostingClassifier(n_estimators=1), 3),
        (ensemble.HistGradientBoostingRegressor(max_iter=ROUNDS), 0),
        (ensemble.HistGradientBoostingClassifier(max_iter=ROUNDS, l2_regularization=2), 3),
        (tree.DecisionTreeClassifier(max_depth=3, class_weight={0: 2}), 3),
        (ensemble.RandomForestRegressor(3, max_depth=3, bootstrap=False), 0),
        (ensemble.BaggingRegressor(tree.DecisionTreeRegressor(max_depth=3), 2, bootstrap=False), 0),
        (ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=3), 2),
    ],
    ids=str,
)
def test_scikit_learn_settings_give_its_predictions(theirs, n_classes):
    assert_alike(theirs, n_classes)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_xgboost_penalties_give_its_predictions(n_classes):
    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    assert_alike(kind(reg_lambda=6, reg_alpha=1, gamma=8, **XGBOOST), n_classes)


@pytest.mark.parametrize(
    ("settings", "n_classes"),
    [
        ({"eta": 0.2, "max_leaves": 9, "grow_policy": "lossguide"}, 0),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, 0),
        ({"interaction_constraints": "[[0, 1], [2, 3]]"}, 0),
        ({"objective": "count:poisson"}, 0),
    ],
)
def test_xgboost_options_give_its_predictions(settings, n_classes):
    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    assert_alike(kind(**XGBOOST, **settings), n_classes)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_lightgbm_penalties_give_its_predictions(n_classes):
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    # With three classes, these penalties make LightGBM give up on a column that gains further down.
    l1, gain = (0, 0) if n_classes > 2 else (1, 20)
    penalties = {"reg_lambda": 6, "reg_alpha": l1, "min_split_gain": gain, "min_child_samples": 1}
    assert_alike(kind(num_leaves=12, **penalties, **LIGHTGBM), n_classes)


@pytest.mark.parametrize(
    ("settings", "n_classes"),
    [
        ({}, 0),
        ({"subsample": 0.5}, 0),
        ({"min_data": 200, "lambda_l2": 50, "eta": 0.5, "num_round": 3}, 0),
        ({"objective": "l1", "num_leaves": 8}, 0),
        ({"objective": "poisson", "num_leaves": 8}, 0),
        ({"class_weight": "balanced", "num_leaves": 8}, 2),
        ({"objective": "multiclass", "num_class": 2, "num_leaves": 8, "reg_lambda": 30}, 2),
    ],
)
def test_lightgbm_options_give_its_predictions(settings, n_classes):
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    assert_alike(kind(**LIGHTGBM, **settings), n_classes)


def test_xgboost_positive_weight_gives_its_predictions_but_for_the_starting_score():
    assert_alike(xgboost.XGBClassifier(scale_pos_weight=3, **XGBOOST | {"max_depth": 1}), 2, 0.01)


def test_native_dicts_give_the_predictions_of_train():
    X, y = few_valued(3)
    shared = {"num_class": 3, "eta": 0.2, "lambda": 4, "max_depth": 3, "nthread": 1}
    for_xgboost = shared | {"objective": "multi:softprob", "alpha": 1}
    for_lightgbm = shared | {"app": "softmax", "min_data": "1", "verbose": -1}
    rows = xgboost.DMatrix(X, y)
    for settings, expected in [
        (for_xgboost, xgboost.train(for_xgboost, rows, ROUNDS).predict(rows)),
        (for_lightgbm, lightgbm.train(for_lightgbm, lightgbm.Dataset(X, y), ROUNDS).predict(X)),
    ]:
        ours = hb.from_params(settings | {"num_boost_round": ROUNDS}).fit(X, y)
        np.testing.assert_allclose(ours.predict_proba(X), expected, atol=2e-3)


def test_catboost_settings_without_its_noise_give_its_predictions():
    plain = {"random_strength": 0, "bootstrap_type": "No", "score_function": "L2"}
    assert_alike(catboost.CatBoostRegressor(ROUNDS, depth=3, **plain, **CATBOOST), 0)


CLASSIFIER, REGRESSOR = hb.GradientBoostingClassifier, hb.GradientBoostingRegressor
RANKER = hb.GradientBoostingRanker


@pytest.mark.parametrize(
    ("theirs", "kind"),
    [
        (xgboost.XGBRanker(), RANKER),
        (lightgbm.LGBMRanker(), RANKER),
        (catboost.CatBoostRanker(), RANKER),
        (catboost.CatBoostClassifier(), CLASSIFIER),
        (catboost.CatBoost({"loss_function": "Logloss"}), CLASSIFIER),
        (lightgbm.LGBMClassifier(), CLASSIFIER),
        (tree.ExtraTreeRegressor(), hb.DecisionTreeRegressor),
        (ensemble.ExtraTreesClassifier(), hb.ExtraTreesClassifier),
        (ensemble.AdaBoostRegressor(linear_model.Ridge()), hb.AdaBoostRegressor),
        ({"objective": "lambdarank"}, RANKER),
        ({"num_leaves": 7}, REGRESSOR),
        ({"num_leaves": 7, "metric": "auc"}, CLASSIFIER),
        ({"num_leaves": 7, "metric": "ndcg"}, RANKER),
        ({"num_leaves": 7, "num_class": 3}, CLASSIFIER),
        ({"gamma": 1, "scale_pos_weight": 3}, CLASSIFIER),
    ],
)
def test_the_objective_or_else_the_other_settings_decide_the_class(theirs, kind):
    assert type(hb.from_params(theirs)) is kind


@pytest.mark.parametrize(
    ("library", "settings", "expected"),
    [
        ("xgboost", {}, {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6}),
        ("xgboost", {"max_depth": 0, "nthread": 0}, {"max_depth": None, "n_jobs": None}),
        ("xgboost", {"seed": 7, "device": "cuda:1"}, {"random_state": 7, "device": "cuda"}),
        ("xgboost", {"colsample_bytree": 0.5}, {"max_features_per_tree": 0.5}),
        ("xgboost", {"colsample_bylevel": 0.5, "colsample_bynode": 0.5}, {"max_features": 0.25}),
        ("xgboost", {"monotone_constraints": "(1,0,-1)"}, {"monotonic_cst": {0: 1, 2: -1}}),
        ("xgboost", {"monotone_constraints": (0, 1)}, {"monotonic_cst": {1: 1}}),
        ("xgboost", {"monotone_constraints": "()"}, {"monotonic_cst": None}),
        ("xgboost", {"objective": "multi:softmax"}, {"learning_rate": 0.15}),
        (
            "xgboost",
            {"eval_metric": ["logloss", "aucpr"]},
            {"eval_metric": ["average_precision", "log_loss"]},
        ),
        (
            "xgboost",
            {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])},
            {"alpha": [0.1, 0.9]},
        ),
        ("lightgbm", {}, {"max_leaf_nodes": 31, "max_depth": None, "min_samples_leaf": 20}),
        ("lightgbm", {"subsample": 0.5, "subsample_freq": 5}, {"subsample": 0.5}),
        ("lightgbm", {"is_unbalance": "true"}, {"class_weight": "balanced"}),
        ("lightgbm", {"objective": "multiclass"}, {"learning_rate": 0.1}),
        (
            "lightgbm",
            {"metric": "l1,l2", "early_stopping": 9},
            {"eval_metric": ["mae", "rmse"], "n_iter_no_change": 9},
        ),
        ("lightgbm", {"objective": "binary", "metric": "l2,auc"}, {"eval_metric": "auc"}),
        ("lightgbm", {"metric": ["fair", "l1"]}, {"eval_metric": "mae"}),
        ("lightgbm", {"interaction_constraints": "[0,1],[2]"}, {"interaction_cst": [[0, 1], [2]]}),
        ("lightgbm", {"cat_column": "name:a,b"}, {"categorical_features": ["a", "b"]}),
        (
            "lightgbm",
            {"boosting": "gbdt", "cat_smooth": 10.0, "force_col_wise": True},
            {"max_bins": 255},
        ),
        ("catboost", {}, {"n_estimators": 1000, "symmetric_trees": True, "max_bins": 255}),
        ("catboost", {"loss_function": "Quantile"}, {"loss": "quantile", "alpha": 0.5}),
        ("catboost", {"loss_function": "Tweedie:variance_power=1.2"}, {"power": 1.2}),
        ("catboost", {"grow_policy": "Lossguide"}, {"max_leaf_nodes": 31, "max_depth": 6}),
        (
            "catboost",
            {"monotone_constraints": "a:1,2:-1"},
            {"monotonic_cst": {"a": 1, 2: -1}, "symmetric_trees": False},
        ),
        ("catboost", {"class_weights": [1, 4]}, {"class_weight": {0: 1, 1: 4}}),
        (
            "catboost",
            {"od_type": "Iter", "eval_metric": "F1", "custom_metric": "AUC"},
            {"n_iter_no_change": 20, "eval_metric": ["f1", "auc"]},
        ),
    ],
)
def test_a_setting_is_converted(library, settings, expected):
    assert_has(hb.from_params(settings, library), **expected)


def test_early_stopping_of_histogram_boosting_is_converted_only_where_it_is_on():
    theirs = ensemble.HistGradientBoostingClassifier(scoring="roc_auc")
    assert_has(hb.from_params(theirs), n_iter_no_change=None)
    stopping = hb.from_params(theirs.set_params(early_stopping=True))
    assert_has(stopping, n_iter_no_change=10, validation_fraction=0.1, eval_metric="auc")


def test_a_fitted_classifier_gives_its_positive_label():
    X, y = few_valued(2)
    theirs = lightgbm.LGBMClassifier(scale_pos_weight=3, **LIGHTGBM).fit(X, np.array(["a", "b"])[y])
    assert_has(hb.from_params(theirs), class_weight={"b": 3})


def test_a_tuned_configuration_fits_and_stops_on_its_metric():
    sampling = {"feature_fraction": 0.75, "bagging_fraction": 0.8, "bagging_freq": 1}
    stopping = {"metric": ["auc", "binary_logloss"], "early_stopping_round": 2, "eta": 0.9}
    ours = clone(hb.from_params({"objective": "binary"} | sampling | stopping)).fit(*few_valued(2))
    assert is_classifier(ours)
    assert ours.n_estimators_ < 100
    assert np.argmax(ours.evals_result_["auc"]) == ours.n_estimators_ - 1


def test_one_error_names_every_setting_that_has_no_equivalent():
    settings = {"boosting_type": "dart", "path_smooth": 2, "objective": "fair", "num_leafs": 3}
    stopping = {"metric": "fair", "early_stopping": 5, "init_score": 0, "mc": "up", "gamma": 1}
    with pytest.raises(ValueError, match="LightGBM have no equivalent") as raised:
        hb.from_params(settings | stopping)
    lines = dict(line[2:].split("=", 1) for line in str(raised.value).splitlines()[1:])
    assert lines.keys() == (settings | stopping).keys() - {"early_stopping"}
    assert "`num_leaf`" in lines["num_leafs"]
    assert "XGBoost" in lines["gamma"]


@pytest.mark.parametrize(
    ("theirs", "library", "error", "message"),
    [
        ({"max_depth": 3}, None, ValueError, "Pass library='xgboost' or library='lightgbm'"),
        ({"min_samples_split": 3}, None, ValueError, "pass the estimator"),
        (lightgbm.LGBMClassifier().get_params(), None, ValueError, "objective is None"),
        ({"num_leaves": 1, "max_bin": 1}, None, ValueError, "(?s)max_leaf_nodes` must.*max_bins"),
        ({}, "ranger", ValueError, "library must be one of"),
        (xgboost.XGBRegressor(), "lightgbm", ValueError, "is XGBoost's"),
        (xgboost.XGBRFRegressor(n_estimators=9), None, ValueError, "RandomForestRegressor"),
        (xgboost.XGBRegressor(missing=0), None, ValueError, "missing=0"),
        (xgboost.XGBRegressor(scale_pos_weight=2), None, ValueError, "has no `class_weight`"),
        (
            lightgbm.LGBMClassifier(class_weight={0: 2}, is_unbalance=True),
            None,
            ValueError,
            "Keep one",
        ),
        (catboost.CatBoostRegressor(loss_function="Huber:delta=2"), None, ValueError, "threshold"),
        (ensemble.GradientBoostingRegressor(min_impurity_decrease=1), None, ValueError, "of rows"),
        (pipeline.make_pipeline(tree.DecisionTreeRegressor()), None, TypeError, "model inside"),
        (hb.RandomForestRegressor(), None, TypeError, "Got RandomForestRegressor"),
        ("model.json", None, TypeError, "from_model"),
    ],
)
def test_what_cannot_be_converted_is_refused(theirs, library, error, message):
    with pytest.raises(error, match=message):
        hb.from_params(theirs, library)


def test_converting_imports_no_peer(monkeypatch):
    for library in "xgboost", "lightgbm", "catboost":
        monkeypatch.setitem(sys.modules, library, None)  # Importing it now raises an error.
        assert type(hb.from_params({}, library)) is REGRESSOR


def test_defining_estimators_does_not_import_the_table():
    program = (
        "import sys, hornbeam.estimators.base; print('hornbeam.estimators.porting' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def arguments(*functions):
    names = {name for function in functions for name in inspect.signature(function).parameters}
    return names - {"self", "kwargs"}


def lightgbm_aliases():
    return lightgbm.basic._ConfigAliases._get_all_param_aliases()


PARAMETERS = {
    "scikit-learn": lambda: arguments(
        ensemble.GradientBoostingRegressor,
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
    ),
    "XGBoost": lambda: arguments(xgboost.XGBModel),
    "LightGBM": lambda: arguments(lightgbm.LGBMModel).union(*lightgbm_aliases().values()),
    "CatBoost": lambda: arguments(catboost.CatBoostClassifier),
}


@pytest.mark.parametrize("peer", PARAMETERS)
def test_the_table_has_every_parameter_of_the_peer(peer):
    assert not PARAMETERS[peer]() - library_named(peer).by_name.keys()


def test_lightgbm_aliases_are_grouped_as_lightgbm_groups_them():
    by_name = library_named("lightgbm").by_name
    for names in lightgbm_aliases().values():
        assert len({by_name[name].name for name in names}) == 1, names


def test_the_manual_shows_only_real_names_of_the_peers():
    rows = xgboost.DMatrix(np.eye(2), [0, 1])
    objectives = "reg:tweedie", "rank:ndcg", "reg:pseudohubererror", "reg:quantileerror"
    settings = ({"objective": name, "quantile_alpha": 0.5, "verbosity": 0} for name in objectives)
    configuration = "".join(xgboost.train(each, rows, 1).save_config() for each in settings)
    real = {
        "XGBoost": set(configuration.split('"')).union(xgboost.get_config())
        | arguments(xgboost.XGBRanker.fit, xgboost.XGBModel.predict, xgboost.Booster.predict)
        | arguments(xgboost.train),
        "LightGBM": arguments(lightgbm.LGBMRanker.fit, lightgbm.LGBMModel.predict),
        "CatBoost": arguments(catboost.CatBoostRanker.fit, catboost.CatBoostClassifier.predict),
        "scikit-learn": arguments(ensemble.GradientBoostingRegressor.fit),
    }
    for library in LIBRARIES:
        shown = {name for setting in library.settings for name in usual_names(setting.names)}
        assert not shown - real[library.title] - PARAMETERS[library.title]()


def test_the_table_names_only_what_hornbeam_has():
    kinds = CLASSIFIER, REGRESSOR, RANKER
    real = arguments(*kinds, RANKER.fit, RANKER.predict) | set(dir(CLASSIFIER))
    settings = [setting for library in LIBRARIES for setting in library.settings]
    assert not {name for setting in settings for name in all_names(setting.ours)} - real


def test_the_manual_has_the_present_tables():
    page = migrating_tables.PAGE.read_text("utf-8")
    assert page.count("<!-- table: ") == len(LIBRARIES) + 2
    assert page == migrating_tables.with_current_tables(page)


STOPS = {"early_stopping_rounds": 5}
TWEEDIE, RANKS = {"objective": "reg:tweedie"}, {"objective": "rank:ndcg"}
QUANTILE = {"loss_function": "Quantile:alpha=0.9"}


@pytest.mark.parametrize(
    ("library", "settings", "expected"),
    [
        ("lightgbm", {"objective": "poisson", "metric": "poisson"}, {"eval_metric": None}),
        ("lightgbm", {"objective": "lambdarank"}, {"ndcg_at": 30}),
        ("lightgbm", {"objective": "lambdarank", "eval_at": [5]}, {"ndcg_at": 5}),
        ("xgboost", TWEEDIE | {"eval_metric": "tweedie-nloglik@1.5"}, {"eval_metric": None}),
        ("xgboost", RANKS | {"eval_metric": "ndcg@5"}, {"ndcg_at": 5}),
        ("xgboost", RANKS | {"eval_metric": ["ndcg@5", "ndcg"]}, {"ndcg_at": 32}),
        ("xgboost", {"num_class": 2, "eval_metric": metrics.roc_auc_score}, {"eval_metric": "auc"}),
        ("catboost", QUANTILE | {"eval_metric": "Quantile:alpha=0.90"}, {"eval_metric": None}),
        ("catboost", {"loss_function": "YetiRank", "eval_metric": "NDCG:top=3"}, {"ndcg_at": 3}),
    ],
)
def test_the_stopping_metric_is_kept(library, settings, expected):
    assert_has(hb.from_params(settings | STOPS, library), **expected)


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("lightgbm", {"objective": "regression", "metric": "quantile"}),
        ("lightgbm", {"objective": "regression", "metric": "poisson"}),
        ("lightgbm", {"objective": "lambdarank", "eval_at": [1, 5]}),
        ("xgboost", TWEEDIE | {"eval_metric": "gamma-deviance"}),
        ("xgboost", TWEEDIE | {"eval_metric": "tweedie-nloglik@1.2"}),
        ("xgboost", RANKS | {"lambdarank_num_pair_per_sample": 8, "eval_metric": "ndcg@5"}),
        ("xgboost", {"num_class": 2, "eval_metric": metrics.recall_score}),
        ("catboost", QUANTILE | {"eval_metric": "Quantile"}),
    ],
)
def test_a_stopping_metric_that_would_change_is_named(library, settings):
    with pytest.raises(ValueError, match=f"- {list(settings)[-1]}"):
        hb.from_params(settings | STOPS, library)


@pytest.mark.parametrize(
    ("callback", "advice"),
    [
        (lightgbm.early_stopping(5), "LightGBM's.*n_iter_no_change"),
        (lightgbm.log_evaluation(), "verbose=1"),
        (xgboost.callback.EarlyStopping(rounds=5), "XGBoost's.*n_iter_no_change"),
    ],
)
def test_a_callback_of_a_peer_is_refused(callback, advice):
    with pytest.raises(ValueError, match=advice):
        hb.GradientBoostingRegressor(callbacks=[callback]).fit(*few_valued(0))


@pytest.mark.parametrize("wrap", [lightgbm.Dataset, xgboost.DMatrix, catboost.Pool])
def test_a_dataset_of_a_peer_is_refused(wrap):
    X, y = few_valued(0)
    for target in y, None:
        with pytest.raises(ValueError, match="Pass the table and y themselves"):
            hb.GradientBoostingRegressor().fit(wrap(X, y), target)

"""Another library's name or value gets an error that says what to write."""

import inspect
import re

import numpy as np
import pytest
from sklearn.base import clone

import hornbeam as hb
from hornbeam.cli.families import make_estimator

CLASSIFIER, REGRESSOR = hb.GradientBoostingClassifier, hb.GradientBoostingRegressor
FOREST = hb.RandomForestClassifier
X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2


@pytest.mark.parametrize(
    ("kind", "name", "advice"),
    [
        (CLASSIFIER, "num_leaves", "For LightGBM's `num_leaves`, write `max_leaf_nodes`."),
        (CLASSIFIER, "reg_lambda", "XGBoost's or LightGBM's `reg_lambda`, write `l2_regular"),
        (CLASSIFIER, "gamma", "write `min_split_gain`. Halve your value."),
        (CLASSIFIER, "colsample_bytree", "write `max_features_per_tree`. Write a float"),
        (CLASSIFIER, "num_iteration", "write `n_estimators`"),
        (CLASSIFIER, "alpha", "For XGBoost's `alpha`, write `l1_regularization`"),
        (CLASSIFIER, "eval_set", "pass `X_val` and `y_val` to `fit`"),
        (CLASSIFIER, "offset", "Pass `offset` to `fit`."),
        (CLASSIFIER, "tree_method", "leave it out"),
        (CLASSIFIER, "path_smooth", "GradientBoostingClassifier has no equivalent"),
        (CLASSIFIER, "max_dept", "Did you mean `max_depth`"),
        (CLASSIFIER, "num_leafs", "looks like `num_leaves`"),
        (CLASSIFIER, "zzz", "It takes "),
        (REGRESSOR, "scale_pos_weight", "GradientBoostingRegressor has no equivalent"),
        (FOREST, "num_leaves", "write `max_leaf_nodes`"),
        (FOREST, "bagging_fraction", "write `max_samples`"),
        (FOREST, "reg_lambda", "but GradientBoostingClassifier has `l2_regularization`"),
        (hb.AutoRegressor, "max_depth", "but GradientBoostingRegressor has"),
        (hb.BaggingRegressor, "num_leaves", "`max_leaf_nodes` on the tree"),
    ],
)
def test_a_constructor_and_set_params_say_what_to_write(kind, name, advice):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'") as by_constructor:
        kind(**{name: 1})
    with pytest.raises(ValueError, match=f"Invalid parameter '{name}'") as by_set_params:
        kind().set_params(**{name: 1})
    assert advice in str(by_constructor.value)
    assert advice in str(by_set_params.value)


def test_several_names_are_explained_at_once():
    with pytest.raises(TypeError, match=r"(?s)max_leaf_nodes.*l1_regularization.*from_params"):
        CLASSIFIER(num_leaves=3, max_depth=2, lambda_l1=1)


@pytest.mark.parametrize(
    ("kind", "method", "name", "advice"),
    [
        (CLASSIFIER, "fit", "eval_set", "write `X_val` and `y_val`"),
        (CLASSIFIER, "fit", "early_stopping_rounds", "pass `n_iter_no_change` to the constructor"),
        (CLASSIFIER, "fit", "eval_metric", "Pass `eval_metric` to the constructor"),
        (CLASSIFIER, "fit", "sample_weights", "Did you mean `sample_weight`"),
        (hb.GradientBoostingRanker, "fit", "qid", "write `groups`"),
        (FOREST, "fit", "eval_set", "RandomForestClassifier has no equivalent"),
        (CLASSIFIER, "predict", "num_iteration", "write `n_rounds`"),
        (CLASSIFIER, "predict_proba", "iteration_range", "write `n_rounds`"),
        (REGRESSOR, "predict", "ntree_end", "write `n_rounds`"),
        (FOREST, "predict", "ntree_end", "call `staged_predict`"),
        (CLASSIFIER, "predict", "raw_score", "call `decision_function`"),
        (REGRESSOR, "predict", "output_margin", "`predict` is raw already"),
        (hb.AutoClassifier, "predict", "pred_contrib", "call `explain`"),
        (CLASSIFIER, "predict", "pred_leaf", "call `apply`"),
    ],
)
def test_a_method_says_what_to_write(kind, method, name, advice):
    rows = (X, "target") if method == "fit" else (X,)
    with pytest.raises(TypeError, match=re.escape(advice)):
        getattr(kind(), method)(*rows, **{name: 1})


def test_a_members_parameter_is_explained_for_the_member():
    bag = hb.BaggingRegressor(hb.DecisionTreeRegressor())
    assert bag.set_params(estimator__max_depth=2).estimator.max_depth == 2
    with pytest.raises(ValueError, match=r"DecisionTreeRegressor.*write `max_leaf_nodes`"):
        bag.set_params(estimator__num_leaves=2)


def test_another_type_error_is_left_as_it_is():
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'y'"):
        CLASSIFIER().fit(X, sample_weight=None)


def test_signatures_and_calls_by_keyword_are_unchanged():
    assert list(inspect.signature(FOREST.predict).parameters) == ["self", "X", "offset"]
    model = clone(hb.DecisionTreeClassifier(max_depth=2)).fit(X=X, y=y)
    assert np.array_equal(model.predict(X=X), model.predict(X))


def test_a_warning_about_names_points_at_the_users_line():
    model = hb.DecisionTreeClassifier(max_depth=1).fit({"a": X[:, 0], "b": X[:, 1]}, y)
    with pytest.warns(UserWarning, match="valid feature names") as caught:
        model.predict(X[:1])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("kind", "name", "value", "advice"),
    [
        (CLASSIFIER, "loss", "binary", "Write loss='log_loss'."),
        (REGRESSOR, "loss", "reg:squarederror", "Write loss='squared_error'."),
        (REGRESSOR, "loss", "binary", "Use GradientBoostingClassifier(loss='log_loss')."),
        (REGRESSOR, "loss", "lambdarank", "Use GradientBoostingRanker."),
        (REGRESSOR, "loss", "poison", "Did you mean 'poisson'?"),
        (hb.RandomForestRegressor, "criterion", "mse", "Write criterion='squared_error'."),
        (CLASSIFIER, "eval_metric", "logloss", "Write eval_metric='log_loss'."),
        (CLASSIFIER, "eval_metric", "binary_logloss", "Write eval_metric='log_loss'."),
        (CLASSIFIER, "eval_metric", ["AUC", "aucpr"], "['auc', 'average_precision']."),
        (hb.AutoRegressor, "eval_metric", "l2", "Write eval_metric='rmse'."),
        (REGRESSOR, "monotonic_cst", "(1,0)", "Write a list"),
        (REGRESSOR, "device", "cuda:0", "Write device='cuda'"),
        (REGRESSOR, "device", "GPU", "Write device='cuda'"),
        (REGRESSOR, "validation_fraction", 500, "write 500 / len(X)"),
        (REGRESSOR, "max_depth", -1, "write max_depth=None"),
        (REGRESSOR, "max_leaf_nodes", 0, "write max_leaf_nodes=None"),
        (REGRESSOR, "verbose", -1, "write verbose=0"),
    ],
)
def test_another_librarys_value_gets_an_error_that_says_what_to_write(kind, name, value, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        kind(**{name: value}).fit(X, y)


def test_the_command_line_says_what_to_set():
    with pytest.raises(ValueError, match=r"no parameter 'num_leaves'.*write `max_leaf_nodes`"):
        make_estimator("boosting", "regression", {"num_leaves": 31})


@pytest.mark.parametrize("lost", [{"loss": "custom"}, {"eval_metric": ["mae", "custom"]}])
def test_a_loaded_model_is_told_to_set_its_function_again(lost):
    with pytest.raises(ValueError, match="Set the function again"):
        REGRESSOR(**lost).fit(X, y)


def test_bagging_advises_on_a_keyword_that_its_trees_do_not_take():
    with pytest.raises(ValueError, match="GradientBoostingClassifier has `X_val`"):
        hb.BaggingClassifier().fit(X, y, eval_set=[(X, y)])

"""Estimators are thin, and a new kind of target takes one file and one line."""

import inspect
import sys

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import hornbeam as hb
from hornbeam.estimators import MODULES, estimator_class
from hornbeam.estimators.loading import open_for_prediction
from hornbeam.learners.outcomes import Outcomes
from tests import new_task
from tests.helpers import numeric_table


@pytest.mark.parametrize("name", MODULES)
def test_an_estimator_is_at_most_four_of_our_classes(name):
    assert (
        sum(kind.__module__.startswith("hornbeam.") for kind in estimator_class(name).__mro__) <= 4
    )


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("DecisionTreeClassifier", {"predict_proba"}),
        ("RandomForestClassifier", {"predict_proba", "predict_set", "staged_predict"}),
        ("RandomForestRegressor", {"predict_interval", "staged_predict"}),
        ("AdaBoostClassifier", {"predict_proba", "decision_function", "staged_predict"}),
        ("AutoClassifier", {"predict_proba", "decision_function", "predict_set"}),
        ("GradientBoostingRanker", {"staged_predict"}),
    ],
)
def test_an_estimator_has_only_the_methods_of_its_task_and_family(name, offered):
    methods = (
        "predict_proba",
        "decision_function",
        "predict_set",
        "predict_interval",
        "staged_predict",
    )
    for holder in getattr(hb, name), getattr(hb, name)():
        assert {method for method in methods if hasattr(holder, method)} == offered


def test_a_new_task_fits_scores_saves_and_explains(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "hornbeam.estimators.ordinal", new_task)
    monkeypatch.setitem(MODULES, "GradientBoostingOrdinal", "ordinal")
    X, y = numeric_table(600)
    sizes = np.array(["1 small", "2 medium", "3 large"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    model = new_task.GradientBoostingOrdinal(n_estimators=40)
    assert cross_val_score(model, X, sizes, cv=2).mean() > 0.6
    model.fit(X, sizes, X_val=X[:9], y_val=sizes[:9]).save(tmp_path / "m.hb")
    for load in hb.load, open_for_prediction:
        assert np.array_equal(load(tmp_path / "m.hb").predict(X), model.predict(X))
    assert set(model.predict(X)) == set(sizes)
    assert model.explain(X[:3]).values.shape == X[:3].shape
    assert not hasattr(model, "predict_proba")


def test_exports_and_diagnostics_refuse_a_task_whose_outputs_they_cannot_decode(tmp_path):
    X, y = numeric_table(200)
    y = np.where(y > np.median(y), 50, 10)
    model = new_task.GradientBoostingOrdinal(n_estimators=5).fit(X, y)
    for use in (
        lambda: model.export(tmp_path / "m.onnx"),
        lambda: hb.report(model, X, y),
        lambda: hb.importance(model, X, y),
        lambda: hb.partial_dependence(model, X, 0),
        lambda: hb.diagnostics.judge(model, X, y),
        lambda: hb.plot.learning_curve(model, X, y),
    ):
        with pytest.raises(ValueError, match="cannot decode the outputs of the task Ordinal"):
            use()


def test_a_task_that_reads_too_many_targets_is_refused(monkeypatch):
    X, y = numeric_table(200)
    monkeypatch.setattr(new_task.Ordinal, "read", lambda task, *_: (task, Outcomes(y, None)))
    with pytest.raises(ValueError, match="y has 200 rows, but X has 100"):
        new_task.GradientBoostingOrdinal().fit(X[:100], y)


@pytest.mark.parametrize("base", [hb.RandomForestClassifier, hb.GradientBoostingClassifier])
def test_a_subclass_may_override_predictions_with_methods_that_take_only_a_table(base):
    class Sure(base):
        def predict(self, X):
            return np.ones(len(X), bool)

        def predict_proba(self, X):
            return np.ones((len(X), 2))

    X, y = numeric_table(100)
    model = Sure(n_estimators=3).fit(X, y > np.median(y))
    assert model.score(X, y > np.median(y)) == 0.5
    assert not model.predict_log_proba(X).any()


def test_a_constructor_lists_its_particular_parameters_before_the_common_ones():
    names = list(inspect.signature(hb.GradientBoostingRegressor).parameters)
    assert names.index("loss") < names.index("learning_rate") < names.index("n_jobs")

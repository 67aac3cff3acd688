"""The options and the summary of `fit` for metrics, thresholds and chosen parameters."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

FIT = "fit", "rows.csv", "--target", "y", "-o", "model.hb"


@pytest.fixture
def rows(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 2)).round(3), columns=["it's", "b"])
    rows["y"] = np.where(rows.b + rng.normal(size=600) > 2, "yes", "no")
    rows.to_csv("rows.csv", index=False)
    return rows


def test_the_printed_options_fit_the_same_model(run, rows):
    settings = "--metric", "auc", "--metric", "f1", "--set", 'monotonic_cst={"it\'s": 1}'
    _, out, _ = run(*FIT, "--model", "boosting", "--no-score", *settings)
    first = hb.load("model.hb")
    assert f"auc {first.evals_result_['auc'][-1]:.4f}" in out
    options = shlex.split(out.split("without trials: ")[1].splitlines()[0])
    assert run(*FIT, "--no-score", *options)[0] == 0
    assert np.array_equal(hb.load("model.hb").predict_proba(rows), first.predict_proba(rows))


@pytest.mark.parametrize("model", ["auto", "forest", "adaboost"])
def test_costs_set_a_threshold_that_the_scores_and_predict_follow(run, rows, model):
    facts = json.loads(run(*FIT, "--model", model, "--costs", "1,30", "--json")[1])
    saved = hb.load("model.hb")
    assert facts["threshold"] == saved.threshold_ < 0.5
    assert facts["scores"]["recall"] > 0.75
    run("predict", "model.hb", "rows.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv").iloc[:, 0].tolist() == saved.predict(rows).tolist()


def test_the_positive_class_can_be_named(run, rows):
    _, out, _ = run(*FIT, "--model", "forest", "--costs", "1,30", "--positive-class", "no")
    assert "The positive class is 'no'" in out
    assert hb.load("model.hb").threshold_ > 0.5


def test_a_given_threshold_is_kept(run, rows):
    assert "probability of 0.2 or more" in run(*FIT, "--model", "tree", "--threshold", "0.2")[1]
    assert hb.load("model.hb").threshold_ == 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--threshold", "20"], "from 0 to 1"),
        (["--threshold", "f1", "--target", "b", "--drop", "y"], "two classes"),
        (["--threshold", "f1", "--model", "tree", "--no-score"], "had none"),
        (["--metric", "auc", "--model", "forest"], "additive, auto, boosting, but not forest"),
        (["--positive-class", "maybe"], "'no'"),
        (["--metric", "rmse"], "'auc'"),
        (["--metric", "AUC"], "Got 'AUC'. Write --metric auc."),
    ],
)
def test_unsuitable_options_name_their_cause(run, rows, options, cause):
    status, _, error = run(*FIT, *options)
    assert status != 0
    assert cause in error


@pytest.fixture
def frauds(run, rows):
    """The positive class sorts first, so the threshold is on the other's probability."""
    rows["y"] = np.where(rows.y == "yes", "fraud", "ok")
    rows.to_csv("rows.csv", index=False)
    hb.DecisionTreeClassifier(min_samples_leaf=60).fit(rows, "y").save("model.hb")
    return rows


def test_evaluate_and_predict_take_a_threshold_and_costs(run, frauds):
    is_flagged = hb.load("model.hb").predict_proba(frauds)[:, 1] < 0.9
    is_fraud = frauds.y == "fraud"
    cost = (is_flagged & ~is_fraud).sum() + 20 * (~is_flagged & is_fraud).sum()
    evaluate = "evaluate", "model.hb", "rows.csv", "--target", "y", "--costs", "1,20", "--threshold"
    assert json.loads(run(*evaluate, "0.9", "--json")[1])["cost"] == cost
    out = run(*evaluate, "0.05")[1]
    assert "are of 'fraud', predicted at a probability above 0.95." in out
    assert "pass a higher --threshold, which is a probability of 'ok'" in out
    assert f"The total cost is {20 * is_fraud.sum():,}" in out
    _, out, note = run("predict", "model.hb", "rows.csv", "--threshold", "0.9")
    assert out.split()[1:] == np.where(is_flagged, "fraud", "ok").tolist()
    assert "'fraud', predicted at a probability above 0.1," in note


def test_fit_prices_the_errors_at_a_given_threshold(run, frauds):
    out = run(*FIT, "--model", "tree", "--threshold", "0", "--costs", "1,2", "--json")[1]
    assert json.loads(out)["cost"] == 2 * (frauds.y == "fraud").sum()

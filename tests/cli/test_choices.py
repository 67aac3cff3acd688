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
    assert "probability of 0.2000" in run(*FIT, "--model", "tree", "--threshold", "0.2")[1]
    assert hb.load("model.hb").threshold_ == 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--threshold", "20"], "from 0 to 1"),
        (["--threshold", "f1", "--target", "b", "--drop", "y"], "two classes"),
        (["--threshold", "f1", "--model", "tree", "--no-score"], "had none"),
        (["--metric", "auc", "--model", "forest"], "auto or boosting"),
        (["--positive-class", "maybe"], "'no'"),
        (["--metric", "rmse"], "'auc'"),
    ],
)
def test_unsuitable_options_name_their_cause(run, rows, options, cause):
    status, _, error = run(*FIT, *options)
    assert status != 0
    assert cause in error

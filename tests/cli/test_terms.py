"""`fit --model additive`, and the table of `hornbeam terms`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import hornbeam as hb
from tests.cli.test_command_line import facts, table

FIT = "fit", "t.csv", "--target", "y", "--model", "additive", "-o", "m.hb"


@pytest.fixture
def policies(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(500) < 0.1, np.nan, rng.normal(size=500).round(1)),
            "town": rng.choice(["=A1", "b", "c", None], 500),
            "log_years": rng.normal(0, 0.3, 500).round(2),
        }
    )
    age, is_first = frame["age"].fillna(1), frame["town"] == "=A1"
    frame["y"] = rng.poisson(np.exp(frame["log_years"] + 0.3 * age * is_first + is_first - 1))
    frame.to_csv("t.csv", index=False)
    return frame


def sum_by_hand(terms, row, value="value"):
    """As a person would look each cell up."""

    def holds(cells, suffix):
        name, above, up_to, category, missing = (
            cells[name + suffix] for name in ("column", "above", "up_to", "category", "missing")
        )
        if name.isna().all():
            return np.ones(len(cells), bool)
        own = row[name.iloc[0]]
        if category.notna().any():
            is_listed = category.str.removeprefix("'") == own
            return is_listed if is_listed.any() else missing.astype(bool)
        if pd.isna(own):
            return missing.astype(bool)
        return ~(own <= above) & ~(own > up_to) & ~missing.astype(bool)

    total = 0
    for _, cells in terms.groupby("term"):
        is_own = holds(cells, "") & (holds(cells, "_2") if "column_2" in cells else True)
        total += cells[value][is_own].item()
    return total


def test_a_poisson_model_with_a_pair_and_an_offset_can_be_followed_by_hand(run, policies):
    settings = "--set", "loss=poisson", "--set", 'interactions=[("age", "town")]'
    fitted = facts(run(*FIT, "--offset", "log_years", *settings, "--json"))
    assert (fitted["task"], fitted["held_out"]) == ("regression", "out of fold")
    assert fitted["scores"]["deviance"] < fitted["baseline"]["deviance"]
    note = run("terms", "m.hb", "-o", "terms.csv")[2]
    assert "and the offset 'log_years'. The prediction is exp(sum)." in note
    terms, new = pd.read_csv("terms.csv"), policies[:25].replace("c", "unseen")
    assert set(terms["term"]) == {"(intercept)", "age", "town", "age × town"}
    assert set(terms["category"].dropna()) == {"'=A1", "b", "c"}
    assert np.isfinite(terms[["above", "up_to"]].fillna(0)).all(axis=None)
    np.testing.assert_allclose(terms["multiplier"], np.exp(terms["value"]))
    new.to_csv("new.csv", index=False)
    by_hand = [sum_by_hand(terms, row) + row["log_years"] for _, row in new.iterrows()]
    predicted = table(run("predict", "m.hb", "new.csv")[1])["prediction"]
    np.testing.assert_allclose(np.exp(by_hand), predicted)


def test_a_classifier_takes_a_metric_and_a_threshold_and_its_terms_are_log_odds(run, policies):
    policies.assign(y=np.where(policies["y"] > 0, "yes", "no")).to_csv("t.csv", index=False)
    fitted = facts(run(*FIT, "--metric", "auc", "--threshold", "f1", "--json"))
    model = hb.load("m.hb")
    assert (model.eval_metric, model.threshold_) == ("auc", fitted["threshold"])
    assert (
        "probability of 'yes' is 1 / (1 + exp(-sum))" in run("terms", "m.hb", "-o", "t.parquet")[2]
    )
    terms = pd.read_parquet("t.parquet")
    by_hand = [sum_by_hand(terms, row) for _, row in policies[:10].iterrows()]
    np.testing.assert_allclose(expit(by_hand), model.predict_proba(policies[:10])[:, 1])


def test_each_of_three_classes_has_its_own_values(run, policies):
    policies.assign(y=policies["y"].clip(0, 2)).to_csv("t.csv", index=False)
    run(*FIT, "--set", "interactions=1")
    run("terms", "m.hb", "-o", "terms.csv")
    terms = pd.read_csv("terms.csv")
    by_hand = [sum_by_hand(terms, policies.iloc[0], f"value_{label}") for label in range(3)]
    np.testing.assert_allclose(softmax(by_hand), hb.load("m.hb").predict_proba(policies[:1])[0])


def test_with_times_the_score_is_not_from_the_model_s_random_folds(run):
    day = np.arange(300)
    pd.DataFrame({"day": day, "y": np.sin(day / 10) + day % 2 / 100}).to_csv("t.csv", index=False)
    assert facts(run(*FIT, "--json"))["scores"]["r2"] > 0.9
    found = json.loads(run(*FIT, "--time", "day", "--json")[1])
    assert found["held_out"] == "5 folds, later than training rows"
    assert found["scores"]["r2"] < 0.2


def test_another_kind_of_model_has_no_terms(run):
    hb.DecisionTreeRegressor().fit({"x": [1, 2]}, [1, 2]).save("m.hb")
    code, out, error = run("terms", "m.hb")
    assert (code, out, "--model additive" in error) == (1, "", True)

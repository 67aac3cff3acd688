"""The report and the commands, with a rare class, a threshold, a metric or another loss."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hornbeam as hb
from hornbeam.reporting import blocks
from tests.diagnostics.test_thresholds import IS_RARE, X
from tests.reporting.test_report import booster, section

TABLE = pd.DataFrame(X, columns=list("abc"))
SECTIONS = "confidence importances tree_count errors score outliers threshold"


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(blocks, "write_svg", lambda figure: "<svg")


@pytest.fixture
def without_figures(monkeypatch):
    for name in SECTIONS.split():
        monkeypatch.setattr(
            f"hornbeam.reporting.sections.{name}.chart",
            lambda title, sentence, *_, **__: blocks.Chart(title, sentence, "", 1, 1),
        )


def fitted(rare, common, **parameters):
    table = TABLE.assign(fraud=np.where(IS_RARE, rare, common))
    model = booster(hb.GradientBoostingClassifier, learning_rate=0.02, **parameters)
    return model.fit(table[:800], "fraud"), table[800:]


@pytest.mark.parametrize(("rare", "common"), [("<b>", "fine"), (1, 0), (0, 1)])
def test_the_page_leads_with_the_rare_class_and_says_how_to_find_it(without_figures, rare, common):
    model, test = fitted(rare, common)
    page = hb.report(model, test, "fraud")
    scores = model.predict_proba(test)[:, int(rare == 1)]
    expected = metrics.average_precision_score(IS_RARE[800:], scores)
    assert page.title == "Predicting fraud"
    assert (page.tiles[0].title, page.tiles[0].value) == ("Average precision", f"{expected:.3f}")
    answer, threshold = section(page, "score").answer, section(page, "threshold")
    assert answer.startswith(f"It ranks “{rare}”")
    assert f"never predicts “{rare}”. To find more, set a threshold: call tune_threshold" in answer
    assert threshold.status == "check"
    assert ("positive_class_" in threshold.answer) == (rare == 0)
    assert "“<b>" not in page.html


def test_costs_are_those_that_tune_threshold_takes(undrawn):
    model, test = fitted(0, 1)  # The page speaks of 0, and the positive class is 1.
    for status in "check", "good":
        found = section(hb.report(model, test, "fraud", costs=(12, 1)), "threshold")
        cells = metrics.confusion_matrix(test["fraud"], model.predict(test))
        assert f"these rows cost {12 * cells[0, 1] + cells[1, 0]}" in found.answer
        assert found.status == status
        model.tune_threshold(test, "fraud", costs=(12, 1))
    with pytest.raises(ValueError, match="classifier of two classes"):
        hb.report(booster().fit(TABLE, "a"), TABLE, "a", costs=(1, 2))


def test_even_classes_keep_accuracy_and_the_trees_follow_the_metric(without_figures):
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X)) > 0
    model = booster(hb.GradientBoostingClassifier, eval_metric="auc").fit(X[:800], y[:800])
    page = hb.report(model, X[800:], y[800:])
    assert section(page, "score").answer.startswith("It is right on")
    assert "threshold" not in [one.name for one in page.sections]
    trees = section(page, "trees")
    assert "held-out AUC" in trees.answer
    assert f"{page.scores['auc'].value:.4f} after all" in trees.blocks[0].sentence


@pytest.mark.parametrize(
    ("loss", "offset", "name"), [("poisson", "c", "deviance"), ("quantile", None, "pinball")]
)
def test_auto_is_scored_out_of_fold_by_its_own_loss(without_figures, loss, offset, name):
    rates = np.exp(2 + X[:150, 0] / 2 + X[:150, 2])
    table = TABLE[:150].assign(y=np.random.default_rng(0).poisson(rates))
    alpha = 0.9 if offset else [0.2, 0.8]
    model = hb.AutoRegressor(loss=loss, alpha=alpha).fit(table, "y", offset=offset)
    page = hb.report(model, table, "y")
    assert "each by a fit that left it out" in page.lead
    assert page.scores.scores[0].name == name
    assert "RMSE" not in str(page.appendix[0].rows)
    gain = f"{page.scores['explained'].value:.1%}"
    assert f"{gain} less" in page.html
    assert f"{gain} under" in page.html


def test_the_commands_follow_the_threshold(run, without_figures):
    model, test = fitted("bad", "fine")
    test.to_csv("t.csv", index=False)
    model.save("m.hb")
    scoring = "m.hb", "t.csv", "--target", "fraud"
    assert "never predicts 'bad'. To find more, pass a higher --thr" in run("evaluate", *scoring)[1]
    model.tune_threshold(test, "fraud").save("m.hb")
    predicted = pd.read_csv(io.StringIO(run("predict", "m.hb", "t.csv")[1]))["prediction"]
    assert predicted.tolist() == model.predict(test).tolist()
    facts = json.loads(run("evaluate", *scoring, "--json")[1])
    assert (facts["scored_class"], facts["threshold"]) == ("bad", model.threshold_)
    expected = metrics.f1_score(test["fraud"], predicted, pos_label="bad")
    assert facts["scores"]["f1"] == pytest.approx(expected) != 0
    assert "these rows cost" in run("report", *scoring, "-o", "r.html", "--costs", "1,20")[1]
    assert "such as 1,20" in run("report", *scoring, "-o", "r.html", "--costs", "20")[2]

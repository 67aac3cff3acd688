"""The pages of survival models, causal forests, isolation forests and additive models."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, metrics

import hornbeam as hb
from hornbeam.diagnostics.terms import show_term
from hornbeam.plot import additive
from hornbeam.reporting import blocks
from tests.reporting.test_report import MARKUP, section


@pytest.fixture(autouse=True)
def undrawn(monkeypatch, request):
    """Laying out figures takes most of a small report's time."""
    if "drawn" not in request.node.name:
        monkeypatch.setattr(blocks, "write_svg", lambda figure: "<svg")


@pytest.fixture(scope="module")
def survival():
    return hb.RandomSurvivalForest(n_estimators=30).fit(*hb.datasets.lifetimes(3000))


def test_a_sound_survival_model_is_told_so_in_the_diagnostics_figures(survival):
    X, y = hb.datasets.lifetimes(1000, random_state=1)
    page, scores = hb.report(survival, X, y), hb.diagnostics.survival_scores(survival, X, y)
    assert page.scores["c_index"][1:] == pytest.approx((scores.c_index, 0.5))
    brier = scores.integrated_brier_score, scores.baseline_integrated_brier_score
    assert page.scores["integrated_brier_score"][1:] == pytest.approx(brier)
    assert section(page, "score").status == "good"
    assert section(page, "curves").status != "check"
    assert "“age”" in section(page, "drivers").answer
    assert f"{1 - y['left'].mean():.1%} of the rows are censored" in str(page)


def test_curves_that_rank_well_but_fall_too_slowly_are_marked(survival):
    X, y = hb.datasets.lifetimes(600, random_state=1)
    page = hb.report(survival, X, y["months"] / 2, event=y["left"])
    assert section(page, "score").status == "good"
    assert section(page, "curves").answer.startswith("Do not take them at face value")


def test_a_survival_page_knows_noise_and_training_rows(survival):
    X, y = hb.datasets.lifetimes(300, random_state=1)
    assert "do not show" in section(hb.report(survival, X, y[::-1]), "score").answer
    X, y = hb.datasets.lifetimes(3000)
    page = hb.report(survival, X[:300], y[:300])
    assert (section(page, "score").status, section(page, "curves").status) == ("check", "note")
    assert "that it was fitted on" in page.lead


def test_a_column_that_is_filled_only_after_the_event_is_named():
    X, y = hb.datasets.lifetimes(600)
    X["refund"] = X["age"].where(y["left"], 0)
    model = hb.GradientBoostingSurvival(n_estimators=5).fit(X[:300], y[:300])
    page = hb.report(model, X[300:], y[300:])
    assert section(page, "leaks").answer.startswith("“refund” seems to give the event away")
    assert section(page, "score").status == "check"


@pytest.mark.parametrize("n_rows", [2, 45])
def test_a_few_lifetimes_give_a_page_that_says_they_are_few(survival, n_rows):
    X, _ = hb.datasets.lifetimes(n_rows, random_state=1)
    page = hb.report(survival, X, np.arange(n_rows), event=np.arange(n_rows) == 0)
    assert "With only 1 event," in section(page, "censoring").answer
    assert "good" not in [own.status for own in page.sections]


@pytest.fixture(scope="module")
def campaign():
    X, y, treated, _ = hb.datasets.campaign(1500)
    return hb.CausalForest(n_estimators=40).fit(X, y, treatment=treated), X, y, treated


def test_a_causal_forests_training_table_is_judged_out_of_bag(campaign):
    model, X, y, treated = campaign
    page = hb.report(model, X.assign(sales=y, coupon=treated), "sales", treatment="coupon")
    assert (page.title, "out-of-bag" in page.lead) == ("The effect on sales", True)
    assert float(page.tiles[0].value) == pytest.approx(model.average_effect().estimate, abs=0.05)
    qini = hb.diagnostics.qini_curve(model, X, y, treatment=treated)
    assert page.scores["qini"].value == qini.coefficient
    assert "ignores how the arms' rows differ" in section(page, "average").answer
    assert "“spend” says most" in section(page, "overlap").answer
    assert section(page, "variation").status == "good"
    assert "where “age” is 18 to" in section(page, "drivers").answer
    assert "No data can check that" in section(page, "assumption").answer


def test_other_training_rows_cannot_show_that_the_effect_varies(campaign):
    model, *rows = campaign
    X, y, treated = (part[:500] for part in rows)
    found = section(hb.report(model, X, y, treatment=treated), "variation")
    assert (found.status, found.blocks) == ("check", ())


def test_a_trial_without_an_effect_claims_none(campaign):
    X, rng = hb.datasets.campaign(800, random_state=1)[0], np.random.default_rng(0)
    y, treated = rng.random((2, 800)) < 0.5
    page = hb.report(campaign[0], X, y, treatment=treated)
    assert section(page, "average").answer.startswith("These rows do not show one")
    assert "randomised trial" in section(page, "overlap").answer
    assert section(page, "variation").status == "check"
    assert "may be noise" in section(page, "drivers").answer


def test_poor_overlap_is_marked(campaign):
    X, y, treated, _ = hb.datasets.campaign(1500, random_state=1)
    with pytest.warns(UserWarning, match="in one arm"):
        page = hb.report(campaign[0], X, y, treatment=treated & (X["age"] < 50))
    assert section(page, "overlap").status == "check"
    assert "“age” says most" in section(page, "overlap").answer


@pytest.fixture(scope="module")
def planted():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["a", MARKUP, "c"])
    X.iloc[:10, 1] += np.arange(15, 5, -1)
    X.index = [f"<i>{row}</i>" for row in X.index]
    return hb.IsolationForest(contamination=0.03).fit(X), X, np.arange(500) < 10


def test_the_strangest_rows_are_drawn_with_their_reasons_as_plain_text(planted):
    model, X, _ = planted
    page, scores = hb.report(model, X), model.anomaly_score(X)
    table = section(page, "strangest").blocks[0]
    assert [line[0] for line in table.rows] == X.index[np.argsort(-scores)[:10]].tolist()
    value = X.loc[table.rows[0][0], MARKUP]
    assert table.rows[0][2] == (
        f"{MARKUP} = {value:.4g}",
        f"Above {np.mean(X[MARKUP] < value):.1%} of its values",
    )
    assert page.scores["flagged"].value == np.mean(model.predict(X) == -1)
    assert section(page, "flagged").answer.startswith("15 rows (3.0%) score above")
    assert MARKUP not in page.html
    assert "<i>" not in page.html


@pytest.mark.parametrize("labels", [[False, True], [1, -1]])
def test_labels_give_scikit_learns_scores(planted, labels):
    (model, X, known), weights = planted, np.arange(500) % 3
    page = hb.report(model, X, np.take(labels, known), sample_weight=weights)
    for name, metric, predicted in (
        ("auc", metrics.roc_auc_score, model.anomaly_score(X)),
        ("precision", metrics.precision_score, model.predict(X) == -1),
        ("recall", metrics.recall_score, model.predict(X) == -1),
    ):
        expected = metric(known, predicted, sample_weight=weights)
        assert page.scores[name].value == pytest.approx(expected)
    assert section(page, "score").status == "good"


def test_new_rows_are_compared_with_the_training_rows(planted):
    model, X, _ = planted
    page = hb.report(model, X.assign(c=X["c"] + 5), train=X)
    assert section(page, "changes").answer.startswith("Yes. “c”")
    assert section(page, "flagged").status == "check"


def test_an_imported_forest_and_a_single_row_have_a_page(planted):
    X = planted[1].to_numpy()
    model = hb.from_model(ensemble.IsolationForest(n_estimators=5, random_state=0).fit(X))
    assert "Row 0 has the highest score" in str(hb.report(model, X[:1]))


def test_an_additive_models_page_has_its_terms_and_uses_its_folds():
    X = hb.datasets.orders(500)[["carrier", "distance", "weight", "days"]]
    y = X.pop("days")
    model = hb.AdditiveRegressor(interactions=[("carrier", "distance")]).fit(X, y)
    page = hb.report(model, X, y)
    assert page.scores["r2"].value == pytest.approx(metrics.r2_score(y, model.oof_prediction_))
    figures = {figure.title: figure.sentence for figure in section(page, "terms").blocks}
    assert list(figures) == list(model.terms())
    lowest = model.terms()["carrier"]["value"].min()
    assert f"lowest at “air” (−{-lowest:.3f}) and highest at “rail”" in figures["carrier"]
    assert "trees" not in [own.name for own in page.sections]
    assert "that it was fitted on" in hb.report(model, X[::-1], y[::-1]).lead


def test_arguments_of_another_task_are_refused(survival, campaign, planted):
    causal, X, y, treated = campaign
    tree = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    for call, message in (
        (lambda: hb.report(tree, X, y, event=treated), "takes no event"),
        (lambda: hb.report(tree, X), "y is None"),
        (lambda: hb.report(survival, X), "y is None"),
        (lambda: hb.report(survival, X, y, costs=(1, 2)), "takes no costs"),
        (lambda: hb.report(causal, X, y), "needs treatment="),
        (lambda: hb.report(*planted[:2], np.zeros(500)), "marks no row"),
        (lambda: hb.report(*planted[:2], train=X), "In train"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_far_values_are_listed_and_no_threshold_is_listed_twice():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["a", "b"])
    model = hb.IsolationForest(n_estimators=20, contamination=0.01).fit(X)
    page = hb.report(model, X)
    assert "far" not in [own.name for own in page.sections]
    assert [line[1] for line in section(page, "flagged").blocks[1].rows].count("20") == 1
    X.loc[[3, 4, 5], "a"] = 900, 800, -9
    page = hb.report(model, X)
    assert section(page, "far").answer.startswith("Yes, 3 values in “a”. The score can miss")
    assert [line[1] for line in section(page, "far").blocks[0].rows] == ["3", "5"]
    assert "Above &gt;" not in page.html


def test_a_rare_category_with_the_lowest_value_is_shown_and_named():
    kinds = np.repeat(list("abcdefghijklmn"), [60] * 13 + [30])
    X, y = pd.DataFrame({"kind": kinds}), np.where(kinds == "n", -5, kinds == "a")
    model = hb.AdditiveRegressor().fit(X, y)
    sentence = section(hb.report(model, X, y), "terms").blocks[0].sentence
    assert ("lowest at “n”" in sentence, "among" in sentence) == (True, False)
    term = show_term(model, "kind", model.terms_["kind"], None)
    shown = [term.sides[0].labels[at] for at in additive.drawn_cells(term)[0]]
    assert ("n" in shown, len(shown) - term.sides[0].has_missing) == (True, 12)


def test_a_zigzag_is_not_said_to_rise():
    X = np.random.default_rng(0).random((600, 1))
    y = np.select([X[:, 0] < 0.1, X[:, 0] < 0.55], [0.8, 0], 1)
    page = hb.report(hb.DecisionTreeRegressor(max_depth=2).fit(X, y), X, y)
    assert section(page, "drivers").blocks[1].sentence.startswith("No column moves")

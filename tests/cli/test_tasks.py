"""The commands for survival, treatment effects and anomalies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hornbeam as hb
from tests.cli.test_command_line import facts, table
from tests.helpers import assert_same_model

SURVIVAL = "fit t.csv --target months --event left -o m.hb --set n_estimators=20"
TREATMENT = "fit t.csv --target sales --treatment coupon -o m.hb --set n_estimators=40"
ANOMALY = "fit t.csv --task anomaly -o m.hb --set n_estimators=40"


@pytest.fixture
def cli(run):
    return lambda line: run(*line.split())


def saved(frame, name="t.csv"):
    frame.to_csv(name, index=False)
    return frame


def subscribers(n_rows=400, seed=0):
    X, y = hb.datasets.lifetimes(n_rows, random_state=seed)
    return X.join(y)


def customers(n_rows=1500, seed=0):
    X, sales, coupon, _ = hb.datasets.campaign(n_rows, random_state=seed)
    return X.assign(sales=sales, coupon=coupon)


def payments():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    frame.loc[:5, "b"] += 9
    return frame.round(3).assign(kind=np.where(frame.index < 9, "fraud", "ok"))


@pytest.mark.parametrize(
    ("family", "kind"),
    [("boosting", hb.GradientBoostingSurvival), ("forest", hb.RandomSurvivalForest)],
)
def test_a_survival_model_fits_predicts_and_scores_as_in_python(cli, family, kind):
    train, new = saved(subscribers()), saved(subscribers(200, 1), "new.csv")
    fitted = facts(cli(f"{SURVIVAL} --model {family} --json"))
    model = kind(n_estimators=20).fit(train, "months", event="left")
    assert (fitted["columns"], fitted["events"]) == (4, train["left"].sum())
    assert 0.55 < fitted["scores"]["c_index"] < model.score(train, "months", event="left") - 0.03

    out = table(cli("predict m.hb new.csv --times 12,24.5 --keep plan")[1])
    assert list(out) == ["plan", "risk", "survival_12", "survival_24.5"]
    np.testing.assert_allclose(out["risk"], model.predict(new))
    np.testing.assert_allclose(out.iloc[:, 2:], model.predict_survival_function(new, [12, 24.5]))
    parts = table(cli("explain m.hb new.csv")[1])
    np.testing.assert_allclose(parts.iloc[:, 1:].sum(axis=1), parts["risk"], atol=1e-9)

    expected = hb.diagnostics.survival_scores(model, new, "months", event="left")
    assert facts(cli("evaluate m.hb new.csv --json"))["scores"] == pytest.approx(
        {"c_index": expected.c_index, "integrated_brier_score": expected.integrated_brier_score}
    )
    assert "optimistic" in cli("evaluate m.hb t.csv")[2]
    assert "agrees with Hornbeam on all 200" in cli("export m.hb -o m.py --verify new.csv")[1]


def test_a_survival_score_keeps_groups_together(cli):
    rng, household = np.random.default_rng(0), np.arange(400) // 8
    months = 20 * rng.random(50)[household] + rng.random(400)
    saved(
        pd.DataFrame(
            {"home": household, "x": rng.random(50)[household], "months": months, "left": 1}
        )
    )
    fit = f"{SURVIVAL} --model forest --set min_samples_leaf=2 --json"
    assert facts(cli(fit))["scores"]["c_index"] > 0.75
    assert facts(cli(f"{fit} --groups home"))["scores"]["c_index"] < 0.62


def test_an_event_s_label_weights_offset_and_markers_reach_the_model_and_are_remembered(cli):
    frame = subscribers().assign(n=np.arange(400) % 3, shift=np.arange(400) % 2 / 2)
    words = np.where(frame["left"], "gone", "here")
    saved(frame.assign(left=words, spend=frame["spend"].fillna(-9)))
    assert cli(f"{SURVIVAL} --event-label gone --weight n --offset shift --missing -9")[0] == 0
    by_name = {"event": "left", "sample_weight": "n", "offset": "shift"}
    model = hb.GradientBoostingSurvival(n_estimators=20).fit(frame, "months", **by_name)
    np.testing.assert_allclose(table(cli("predict m.hb t.csv")[1])["risk"], model.predict(frame))
    found = facts(cli("evaluate m.hb t.csv --weight n --json"))
    assert found["scores"]["c_index"] == pytest.approx(model.score(frame, "months", **by_name))


def test_one_event_gives_a_model_but_no_score(cli):
    saved(subscribers(40).assign(left=np.arange(40) == 0))
    assert "too few events" in cli(SURVIVAL)[1]


def test_a_column_that_gives_away_the_event_is_named(cli):
    frame = subscribers()
    saved(frame.assign(cause=np.where(frame["left"], "price", "none given")))
    assert "“cause” alone predicts the event" in cli(f"{SURVIVAL} --no-score")[2]


def test_leaks_are_named_though_other_causes_censor_many_rows(cli):
    frame, rng = subscribers(1000), np.random.default_rng(0)
    start = pd.Timestamp("2000") + pd.to_timedelta(rng.integers(0, 9000, 1000), "D")
    end = start + pd.to_timedelta((30 * frame["months"]).round(), "D")
    index = np.where(frame["left"], rng.random(1000), 0.5)
    saved(frame.assign(start=start, end=end, index=index, left=frame["left"] * (frame.index % 2)))
    found = facts(cli(f"{SURVIVAL} --no-score --json"))["findings"]
    assert {finding["column"] for finding in found} == {"end", "index"}
    assert "Subtract each row's start date" in cli("fit t.csv --target end --event left -o m.hb")[2]


def test_several_labels_mark_events_and_are_remembered(cli):
    frame = subscribers()
    saved(frame.assign(left=np.where(frame["left"], np.where(frame.index % 2, "a", "b"), "c")))
    _, out, note = cli(f"{SURVIVAL} --no-score --event-label a --event-label b --event-label z")
    assert f"'left' is 'a' or 'b' or 'z' ({frame['left'].sum()} events)" in out
    assert "is never 'z'" in note
    found = facts(cli("evaluate m.hb t.csv --json"))["scores"]["c_index"]
    assert found == pytest.approx(hb.load("m.hb").score(frame, "months", event="left"))


def test_an_event_column_named_for_censoring_brings_a_note(cli):
    frame = subscribers()
    saved(frame.assign(censored=frame["left"] == 0).drop(columns="left"))
    fit = f"{SURVIVAL.replace('left', 'censored')} --no-score"
    assert "taken to mean that the event happened" in cli(fit)[2]
    _, out, note = cli(f"{fit} --event-label false")
    assert (f"({frame['left'].sum()} events)" in out, "taken to mean" in note) == (True, False)


def test_a_causal_fit_warns_of_ids_leaks_and_overlap_in_its_own_words(cli):
    frame = customers(600)
    frame["coupon"] &= frame["age"] < 50
    saved(frame.assign(customer_id=frame.index, tax=frame["sales"] / 5))
    note = cli(f"{TREATMENT} --no-score")[2]
    assert "“customer_id” looks like an identifier" in note
    assert "“tax” alone predicts" in note
    assert "average_effect" not in note


def test_a_causal_forest_fits_predicts_and_scores_as_in_python(cli):
    train, new = saved(customers()), saved(customers(600, 1), "new.csv")
    fitted = facts(cli(f"{TREATMENT} --json"))
    model = hb.CausalForest(n_estimators=40).fit(train, "sales", treatment="coupon")
    assert hb.load("m.hb").feature_names_in_.tolist() == ["age", "plan", "region", "spend"]
    assert (fitted["treated"], fitted["rows_treated"]) == (["True"], train["coupon"].sum())
    average, (estimate, error) = fitted["average_effect"]["all"], model.average_effect()
    assert average["upper"] == pytest.approx(estimate + 1.959964 * error)
    assert average["lower"] < hb.datasets.campaign(1500)[3].mean() < average["upper"]
    assert list(fitted["effect_percentiles"].values()) == pytest.approx(
        np.percentile(model.oob_prediction_, [10, 50, 90]), abs=0.05
    )
    assert (fitted["held_out"], fitted["qini"]["lower"] > 0) == ("out of bag", True)

    saved(new.drop(columns=["sales", "coupon"]), "future.csv")
    out = table(cli("predict m.hb future.csv --interval 0.8")[1])
    np.testing.assert_allclose(out["effect"], model.predict(new))
    np.testing.assert_allclose(out[["lower", "upper"]], model.predict_interval(new, 0.8))
    curve = hb.diagnostics.qini_curve(model, new, "sales", treatment="coupon")
    assert facts(cli("evaluate m.hb new.csv --json"))["scores"]["qini"] == pytest.approx(
        curve.coefficient
    )
    assert "agrees with Hornbeam" in cli("export m.hb -o m.py --verify future.csv")[1]


def test_named_arms_groups_and_an_outcome_of_yes_and_no_are_read_and_remembered(cli):
    rng = np.random.default_rng(0)
    shop = np.arange(600) // 10
    arms, bought = rng.choice(["plain", "red", "blue"], 60)[shop], rng.random(60)[shop] < 0.4
    frame = pd.DataFrame({"x": rng.random(600), "shop": shop, "coupon": arms})
    saved(frame.assign(sales=np.where(bought, "yes", "no")))
    out = cli(f"{TREATMENT} --control plain --groups shop")[1]
    assert f"Treated: 'blue', 'red' ({(arms != 'plain').sum()} rows)." in out
    red = [str((arms == "red").sum()), hb.cli.summary.figure(bought[arms == "red"].mean())]
    assert ["'red'", *red] in [line.split() for line in out.splitlines()]
    assert "do not show that a higher predicted effect means a greater gain" in out
    by_shop, by_row = (np.sqrt(0.4 * 0.6 * (1 / 20 + 1 / 40) / size) for size in (1, 10))
    assert hb.load("m.hb").average_effect().standard_error == pytest.approx(by_shop, abs=by_row)
    found = facts(cli("evaluate m.hb t.csv --json"))["average_effect"]["all"]
    assert found["standard_error"] == pytest.approx(by_shop, abs=by_row)


def test_anomalies_are_flagged_with_the_columns_that_make_them_strange(cli):
    frame = saved(payments())
    assert facts(cli(f"{ANOMALY} --drop kind --set contamination=0.02 --json"))["anomalies"] == 6
    model = hb.IsolationForest(n_estimators=40, contamination=0.02).fit(frame[list("abc")])
    out = table(cli("predict m.hb t.csv --reasons 3")[1])
    np.testing.assert_allclose(out["anomaly_score"], model.anomaly_score(frame))
    assert out["is_anomaly"].tolist() == (model.predict(frame) == -1).tolist()
    assert out["reason_1"][:6].str.startswith("b = ").all()
    is_listed = out.filter(like="reason") != ""
    assert is_listed.sum(axis=1).tolist() == (model.explain(frame).values > 0).sum(1).tolist()
    flags = table(cli("predict m.hb t.csv --threshold 0.55")[1])["is_anomaly"]
    assert flags.tolist() == (out["anomaly_score"] > 0.55).tolist()
    assert "agrees with Hornbeam" in cli("export m.hb -o m.py --verify t.csv")[1]


def test_a_target_only_scores_anomalies_and_may_be_missing(cli):
    frame = payments()
    saved(frame.assign(kind=frame["kind"].where(frame.index < 200)))
    fitted = facts(cli(f"{ANOMALY} --target kind --threshold 0.6 --json"))
    model = hb.IsolationForest(n_estimators=40).fit(frame[list("abc")])
    assert_same_model(hb.load("m.hb"), model)
    scores, is_fraud = model.anomaly_score(frame), frame["kind"] == "fraud"
    assert (fitted["rows"], fitted["rows_scored"]) == (300, 200)
    assert (hb.load("m.hb").offset_, fitted["anomalies"]) == (-0.6, (scores > 0.6).sum())
    assert fitted["scores"]["auc"] == pytest.approx(
        metrics.roc_auc_score(is_fraud[:200], scores[:200])
    )
    assert fitted["scores"]["recall"] == (scores[:9] > 0.6).mean()
    # 1 marks the anomalies even where they are the greater part.
    weights = np.arange(12) % 3
    saved(frame.assign(bad=is_fraud.astype(int))[:12].assign(n=weights))
    found = facts(cli("evaluate m.hb t.csv --target bad --weight n --json"))["scores"]
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(is_fraud[:12], scores[:12], sample_weight=weights)
    )


@pytest.fixture
def pages(monkeypatch):
    """Those that commands save."""
    found = []
    monkeypatch.setattr("hornbeam.reporting.page.Report.save", lambda page, _: found.append(page))
    return found


def test_the_survival_page_of_a_fit_is_about_a_fold_and_that_of_report_agrees_with_evaluate(
    cli, pages
):
    saved(subscribers()), saved(subscribers(200, 1), "new.csv")
    assert cli(f"{SURVIVAL} --report r.html")[0] == 0
    assert (pages[0].title, pages[0].scores.n_rows) == ("Predicting the time until left", 80)
    assert "a model that was fitted to 320 of the rows" in pages[0].lead
    found = facts(cli("report m.hb new.csv --train t.csv -o r.html --json"))
    assert found["scores"] == pytest.approx(facts(cli("evaluate m.hb new.csv --json"))["scores"])


def test_the_page_of_a_causal_fit_is_out_of_bag_like_its_summary(cli, pages):
    saved(customers(600).assign(n=np.arange(600) % 3))
    fitted = facts(cli(f"{TREATMENT} --weight n --report r.html --json"))
    assert {score.name: score.value for score in pages[0].scores.scores} == pytest.approx(
        fitted["scores"]
    )
    assert fitted["held_out"] == "out of bag"


def test_the_page_of_anomalies_needs_no_target_and_counts_rows_from_one(cli, pages):
    frame = saved(payments())
    fitted = facts(cli(f"{ANOMALY} --target kind --report r.html --json"))
    assert pages[0].scores["auc"].value == fitted["scores"]["auc"]
    saved(frame.drop(columns="kind"))
    strangest = hb.load("m.hb").anomaly_score(frame).argmax() + 1
    assert f"Row {strangest} has the highest score" in cli("report m.hb t.csv -o r.html")[1]


def test_a_table_of_only_normal_rows_can_be_fitted_to(cli):
    saved(payments()[9:])
    code, _, note = cli(f"{ANOMALY} --target kind")
    assert (code, hb.load("m.hb").n_features_in_) == (0, 3)
    assert "does not have two values" in note


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--event e", "Survival needs --target"),
        ("--target y --task survival", "and --event COLUMN"),
        ("--target y --task treatment", "and --treatment COLUMN"),
        ("--target y --event e --treatment w", "--treatment does not apply to survival"),
        ("--target y --event e --task regression", "It is for survival."),
        ("--target y --event e --model auto", "takes --model boosting or forest"),
        ("--target y --event e --model forest --metric c_index", "takes --model boosting, but"),
        ("--target y --event e --threshold 0.5", "--threshold does not apply to survival"),
        ("--target y --event e --scheduler nowhere", "--scheduler does not apply"),
        ("--target y --event y", "cannot also be"),
        ("--target y --control a", "It is for treatment effects."),
        ("--target y --treatment w --time t", "--time does not apply to treatment effects"),
        ("--target y --treatment w --time-budget 3", "for --model auto"),
        ("--task anomaly --groups g", "--groups does not apply to anomaly detection"),
        ("--task anomaly --model additive", "takes --model forest, but not additive"),
        ("--task anomaly --threshold f1", "takes a score from 0 to 1"),
        ("--task anomaly --threshold 0.6 --set contamination=0.1", "Pass one."),
        ("--target y --model additive --free-text note", "auto or boosting"),
    ],
)
def test_options_that_do_not_go_together_are_refused_before_the_table_is_read(cli, options, cause):
    Path("t.csv").write_bytes(b"\0 no table")
    code, _, error = cli(f"fit t.csv -o m.hb {options}")
    assert (code, cause in error) == (1, True), error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target y --event town", "Name the value that marks an event with --event-label"),
        ("--target y --event town --event-label z", "'town' is never 'z'"),
        ("--target y --event zero", "every row is censored"),
        ("--target y --event some", "--event column 'some' has no value in 20 rows"),
        ("--target signed --event flag", "negative in 20 rows, first in row 2"),
        ("--target town --event flag", "how long each row lasted, but holds 'a'"),
        ("--target y --treatment town", "control arm with --control LABEL. The other"),
        ("--target y --treatment town --control z", "has only 'a', 'b', 'c'"),
        ("--target y --treatment zero", "one arm"),
        ("--target town --treatment flag", "an effect is a difference"),
        ("--target town --task anomaly", "must have two values"),
    ],
)
def test_a_column_that_does_not_suit_its_use_is_named(cli, options, cause):
    rows = "1,a,0,1,5,1\n2,b,0,0,-5,\n3,c,0,0,5,0\n" * 20
    Path("t.csv").write_text("y,town,zero,flag,signed,some\n" + rows)
    code, _, error = cli(f"fit t.csv -o m.hb {options}")
    assert (code, cause in error, Path("m.hb").exists()) == (1, True, False), error


def test_a_saved_model_refuses_the_options_of_other_tasks(cli):
    frame = saved(subscribers(100))
    hb.RandomSurvivalForest(n_estimators=2).fit(frame, "months", event="left").save("survival.hb")
    hb.IsolationForest(n_estimators=2).fit(frame).save("anomaly.hb")
    for line, cause in {
        "predict survival.hb t.csv --interval 0.9": "--interval does not apply to survival",
        "predict survival.hb t.csv --times 1,soon": "--times takes numbers from 0 up",
        "predict survival.hb t.csv --times -1": "--times takes numbers from 0 up",
        "predict anomaly.hb t.csv --times 3": "It is for survival.",
        "predict anomaly.hb t.csv --probabilities": "does not apply to anomaly detection",
        "evaluate survival.hb t.csv --target months": "Pass --event COLUMN",
        "evaluate survival.hb t.csv --groups plan": "leave out --groups",
        "evaluate anomaly.hb t.csv": "Pass --target COLUMN",
    }.items():
        code, out, error = cli(line)
        assert (code, out, cause in error) == (1, "", True), error
    assert cli("evaluate survival.hb t.csv --target months --event left")[0] == 0

"""What the report says is what the evidence supports."""

import datetime as dt
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hornbeam as hb
from hornbeam.cli import report as report_command
from hornbeam.diagnostics import wording
from hornbeam.reporting import blocks
from hornbeam.reporting.page import Report
from tests.helpers import mixed_table, numeric_table
from tests.reporting.test_report import booster, charts, report, section

X, Y = mixed_table(1200)
X = X.drop(columns="shop")
Y = Y + np.random.default_rng(0).normal(size=len(Y))


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """Only words are read here."""
    for name in (
        "confidence",
        "importances",
        "tree_count",
        "errors",
        "ranking",
        "score",
        "outliers",
    ):
        monkeypatch.setattr(
            f"hornbeam.reporting.sections.{name}.chart",
            lambda title, sentence, draw, note=None, size=None: blocks.Chart(
                title, sentence, "", 1, 1, note
            ),
        )


@pytest.fixture
def fit(run, monkeypatch):
    """The terminal's facts, and the page."""

    def fit_and_report(frame, *options):
        pages = []
        monkeypatch.setattr(Report, "save", lambda page, path: pages.append(page))
        frame.to_csv("t.csv", index=False)
        code, out, err = run(
            *["fit", "t.csv", "--target", "y", "-o", "m.hb", "--report", "r.html", "--json"],
            *options,
        )
        assert code == 0, err
        return json.loads(out), pages[0]

    return fit_and_report


def statuses(page):
    return {own.name: own.status for own in page.sections}


def coverage(page):
    return float(re.search(r"hold the truth in ([\d.]+)%", section(page, "certainty").answer)[1])


def width(page):
    return float(re.search(r"median one is ([\d.]+) wide", section(page, "certainty").answer)[1])


BOOSTING = "--model boosting --set n_estimators=20"
FITS = {
    "boosting": BOOSTING,
    "auto": "--model auto",
    "forest": "--model forest --set n_estimators=40",
    "weights and groups": f"{BOOSTING} --weight w --groups g",
    "time": f"{BOOSTING} --time when",
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_has_one_set_of_figures_and_intervals_that_hold_for_new_rows(name, fit):
    frame = X.assign(y=Y, w=np.arange(1200) % 3, g=np.arange(1200) // 4)
    facts, page = fit(frame[:800], *FITS[name].split())
    assert {own.name: own.value for own in page.scores.scores} == facts["scores"]
    assert f"{facts['rows_scored']} held-out rows ({facts['held_out']})" in page.lead
    low, high = hb.load("m.hb").predict_interval(frame[800:]).T
    assert 86 < coverage(page) < 96
    assert width(page) == pytest.approx(np.median(high - low), rel=0.2)
    assert section(page, "suspects").blocks[0].note.startswith("Rows are counted from 1")


def test_a_fit_of_classes_has_the_accuracy_of_all_folds_even_if_the_page_samples(fit, monkeypatch):
    monkeypatch.setattr(report_command, "_MOST_CELLS", 1000)
    facts, page = fit(X.assign(y=np.digitize(Y, [2, 4]))[:400], *BOOSTING.split())
    assert wording.percent(facts["scores"]["accuracy"]) in section(page, "score").answer
    assert coverage(page) > 85
    assert section(page, "trees").answer.endswith("That is in the first fold.")


def test_a_class_of_no_weight_does_not_shift_the_others(fit):
    labels = np.where(np.arange(len(Y)) == 0, "a", np.where(Y > 3, "b", "c"))
    facts, page = fit(X.assign(y=labels, w=labels != "a")[:400], *BOOSTING.split(), "--weight", "w")
    assert facts["scores"]["accuracy"] > 0.7
    assert coverage(page) > 85


def test_intervals_that_errors_outgrow_are_found_short_by_later_rows(fit):
    steps = np.arange(1000)
    y = np.random.default_rng(0).normal(size=1000) * 1.006**steps
    _, page = fit(pd.DataFrame({"step": steps, "y": y}), *BOOSTING.split(), "--time", "step")
    assert "which is too few" in section(page, "certainty").answer


def test_rows_that_calibrated_a_model_are_not_checked_against_their_own_errors(tmp_path):
    booster().fit(X[:400], Y[:400]).calibrate(X[400:800], Y[400:800]).save(tmp_path / "m.hb")
    model = hb.load(tmp_path / "m.hb")
    own, new = (hb.report(model, X[at : at + 400], Y[at : at + 400]) for at in (400, 800))
    assert section(own, "certainty").blocks[0].note.startswith("No row helped to set")
    assert section(new, "certainty").blocks[0].note is None


@pytest.mark.parametrize("rows", [slice(600), slice(599, None, -1), slice(100, 200)])
@pytest.mark.parametrize("model", [booster(max_depth=8), hb.AdaBoostRegressor(n_estimators=5)])
def test_no_score_on_training_rows_gets_a_tick(model, rows):
    model.fit(X[:600], Y[:600])
    if hasattr(model, "calibrate"):
        model.calibrate(X[600:], Y[600:])
    page = hb.report(model, X[rows], Y[rows])
    assert page.lead.endswith("that it was fitted on.")
    found = statuses(page)
    assert (found["score"], found["certainty"], found["trees"]) == ("check", "note", "note")
    assert "good" not in found.values()


def test_training_rows_among_new_ones_are_counted_and_the_new_ones_scored_apart(run):
    model = booster(max_depth=8).fit(X[:600], Y[:600])
    page = hb.report(model, X, Y)
    assert re.match(r"About (4[7-9]|5[0-3])% of these rows are also", section(page, "leaks").answer)
    unseen = re.search(r"surely has not seen, its RMSE is (\d\.\d+)", section(page, "score").answer)
    honest = np.sqrt(np.mean((model.predict(X[600:]) - Y[600:]) ** 2))
    assert float(unseen[1]) == pytest.approx(honest, rel=0.05)
    assert "good" not in statuses(page).values()
    model.save("m.hb")
    for rows, told in (slice(300), "These are the rows"), (slice(None), "About "):
        X.assign(y=Y)[rows].to_csv("t.csv", index=False)
        assert run("evaluate", "m.hb", "t.csv", "--target", "y")[2].startswith(told)


def test_the_training_table_clears_new_outcomes_of_the_same_rows():
    model, again = booster().fit(X, Y), Y + np.random.default_rng(1).normal(size=len(Y)) / 9
    assert statuses(hb.report(model, X, again, train=(X, Y)))["score"] == "good"
    assert "If the outcomes are new, pass" in section(hb.report(model, X, again), "score").answer


def test_a_noisy_copy_of_the_target_gets_neither_a_tick_nor_an_all_clear():
    y = np.median(Y) < Y
    table = X.assign(flag=y ^ (np.arange(len(y)) % 200 == 0))
    found = statuses(report(hb.RandomForestClassifier(20, max_features=None), table, y))
    assert (found["score"], found["leaks"], found["certainty"]) == ("check", "check", "note")


def test_two_columns_that_give_the_target_away_together_are_not_cleared():
    first, second = np.random.default_rng(0).integers(0, 2, (2, len(X)))
    page = report(hb.DecisionTreeClassifier(), np.column_stack([first, second]), first ^ second)
    assert statuses(page)["score"] == statuses(page)["leaks"] == "note"
    assert "several may do so together" in section(page, "leaks").answer


def test_a_class_of_three_rows_is_too_rare_to_clear_the_columns():
    page = report(hb.DecisionTreeClassifier(max_depth=1), X, np.arange(len(X)) % 200 == 0)
    assert section(page, "leaks").answer.startswith("Too few rows differ")


@pytest.mark.parametrize("has_training", [True, False])
def test_ids_and_free_text_are_no_drift(has_training):
    rows = np.arange(len(X))
    table = X.assign(
        ticket=[f"T{row}" for row in rows],
        order=rows,
        review=[f"It came on day {row} and it works" for row in rows],
    )
    train = table[:600], Y[:600]
    page = hb.report(
        booster().fit(*train), table[600:], Y[600:], train=train if has_training else None
    )
    assert section(page, "changes").status == ("good" if has_training else "note")
    assert not section(page, "changes").blocks


def test_the_lowest_and_highest_category_may_be_rare_ones():
    rng = np.random.default_rng(0)
    shop = rng.choice(30, 3000, p=np.linspace(2, 1, 30) / 45)
    y = 5.0 * (shop == 28) - 5.0 * (shop == 29) + rng.normal(size=3000)
    page = report(booster(), pd.DataFrame({"shop": [f"s{own}" for own in shop]}), y)
    curve = section(page, "drivers").blocks[2]
    assert re.search("lowest for “s29” .* highest for “s28”", curve.sentence)


def test_a_listed_error_has_the_sign_of_the_chart_and_the_sentence_names_its_measure():
    y = Y.copy()
    y[700] = 90
    page = report(booster(), X, y)
    table = section(page, "suspects").blocks[0]
    assert (table.header[3], table.rows[0][0]) == ("Actual − predicted", "700")
    assert table.rows[0][3].startswith("+8")
    assert table.note == "Rows are named by the table's index."
    assert section(page, "mistakes").blocks[0].sentence.startswith("The mean absolute error")


def test_names_are_whole_times_are_on_the_clock_and_small_numbers_have_no_e():
    rng, name = np.random.default_rng(0), "Curricular units " * 15 + "(approved)"
    hours = rng.integers(0, 24, 600)
    table = pd.DataFrame({name: rng.normal(size=600), "at": [dt.time(own) for own in hours]})
    page = report(booster(), table, 1e-5 * (table[name] + hours / 6 + rng.normal(size=600)))
    text = re.sub(r"<style.*</style>|<[^>]*>", "", page.html, flags=re.DOTALL)
    assert name in text
    assert "00:00:00 to 23:00:00" in text
    assert not re.search(r"…|\de-\d|\d s\b", text)
    assert all(own.sentence for own in charts(page))


def test_one_row_is_spoken_of_in_the_singular():
    table, y = numeric_table(100)
    lead = hb.report(booster().fit(table[1:], y[1:]), table[:1], y[:1]).lead
    assert "on 1 row, taken to be held out." in lead


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (9.35e-5, "0.0000935"),
        (-1.2e-12, "−1.2 × 10⁻¹²"),
        (1e30, "1 × 10³⁰"),
        (np.timedelta64(82_800, "s"), "23:00:00"),
        (np.timedelta64(1500, "ms"), "1.5 s"),
        (np.timedelta64(1, "D"), "1 day"),
        (np.timedelta64(-50, "h"), "−2 days 02:00:00"),
    ],
)
def test_a_value_is_written_as_people_write_it(value, written):
    assert wording.cell(value) == written


@pytest.mark.parametrize("is_file", [False, True])
def test_an_offset_that_fit_took_by_name_is_read_from_the_rows(is_file, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 3)).round(2) / 2, columns=["a", "b", "exposure"])
    y = rng.poisson(np.exp(frame["a"] + frame["exposure"]))
    model = booster(loss="poisson").fit(frame[:200], y[:200], offset="exposure")
    new, offset = frame[200:], frame["exposure"][200:]
    features, train = new[["a", "b"]], (frame[["a", "b"]][:200], y[:200])
    if is_file:
        new.to_csv(new := tmp_path / "new.csv", index=False)
    expected = hb.report(model, features, y[200:], offset=offset, train=train)
    assert str(hb.report(model, new, y[200:], train=train)) == str(expected)
    assert str(hb.report(model, new, y[200:], offset="exposure", train=train)) == str(expected)
    curve = hb.partial_dependence(model, features, "a", offset=offset).average
    np.testing.assert_allclose(hb.partial_dependence(model, new, "a").average, curve)
    drawn = hb.plot.partial_dependence(model, new, "a", ax=Figure().add_subplot())
    np.testing.assert_allclose(drawn.lines[0].get_ydata(), curve)
    assert hb.importance(model, new, y[200:]).importance.argmax() == 0
    surface = hb.plot.decision_surface(model, new, resolution=2, ax=Figure().add_subplot())
    corner = dict(zip("ab", features.min() - 0.05 * (features.max() - features.min()), strict=True))
    lowest = model.predict(pd.DataFrame([corner]), offset=[offset.median()])
    assert surface.images[0].get_array()[0, 0] == pytest.approx(lowest[0])
    with pytest.raises(ValueError, match="X must hold the offset"):
        hb.report(model, features, y[200:])


@pytest.mark.parametrize(("value", "written"), [("חיפה!", "“חיפה!”"), (None, "missing")])
def test_the_category_of_the_hardest_group_is_quoted_so_that_it_keeps_its_place(value, written):
    is_hard = np.arange(1200) % 4 == 0
    y = np.random.default_rng(0).normal(size=1200) * (1 + 5 * is_hard)
    page = report(booster(), pd.DataFrame({"city": np.where(is_hard, value, "Oslo")}), y)
    mistakes = section(page, "mistakes")
    assert f"where “city” is {written}:" in mistakes.answer
    assert f"where “city” is {written} have" in mistakes.blocks[-1].sentence


def split_report(model, table, y, has_training=True):
    cut = len(y) * 3 // 4
    train = table[:cut], y[:cut]
    return hb.report(model.fit(*train), table[cut:], y[cut:], train=train if has_training else None)


@pytest.mark.parametrize("has_training", [True, False])
@pytest.mark.parametrize("is_classes", [True, False])
def test_copies_on_both_sides_of_a_split_get_no_all_clear(is_classes, has_training):
    rng = np.random.default_rng(0)
    table, rows = rng.normal(size=(1500, 3)), rng.integers(0, 1500, 2400)
    y = table[:, 0] + rng.normal(size=1500)
    forest = hb.RandomForestClassifier(20) if is_classes else hb.RandomForestRegressor(20)
    page = split_report(forest, table[rows], (y > 0 if is_classes else y)[rows], has_training)
    assert statuses(page)["score"] == statuses(page)["leaks"] == "check"
    assert "split by groups" in section(page, "leaks").answer
    unrepeated = re.search(r"not seen, .* is (0?\d+\.\d+)%?\.$", section(page, "score").answer)
    assert float(unrepeated[1]) < (75 if is_classes else 0.55)


@pytest.mark.parametrize("has_training", [True, False])
@pytest.mark.parametrize("kind", ["classes", "counts", "numbers"])
def test_equal_rows_of_a_coarse_table_raise_no_alarm(kind, has_training):
    rng = np.random.default_rng(0)
    table = np.minimum(rng.geometric(0.3, (4000, 4)), 12)
    signal = rng.normal(size=(13, 13))[table[:, 0], table[:, 1]]
    y = signal + rng.normal(size=4000)
    y = {"classes": y > 0, "counts": rng.poisson(np.exp(signal - 1)), "numbers": y}[kind]
    forest = hb.RandomForestClassifier if kind == "classes" else hb.RandomForestRegressor
    page = split_report(forest(20, min_samples_leaf=3), table, y, has_training)
    assert statuses(page)["score"] == statuses(page)["leaks"] == "good"


def test_a_fit_in_order_of_time_says_which_rows_each_chart_rests_on(fit):
    steps = np.arange(6000)
    y = 5.0 * (steps > 2000) + np.random.default_rng(0).normal(size=6000)
    facts, page = fit(pd.DataFrame({"step": steps, "y": y}), *BOOSTING.split(), "--time", "step")
    curve = section(page, "drivers").blocks[2]
    assert int(re.search(r"between (\d+) and", curve.sentence)[1]) < 2100
    told = f"From the {facts['rows_scored']:,} held-out rows ({facts['held_out']})."
    assert section(page, "suspects").note.startswith(told)


def test_a_marker_of_missing_values_is_named_in_columns_and_in_the_target():
    is_lost = np.arange(len(Y)) % 9 == 0
    table = X.assign(sensor=np.where(is_lost, -200, np.abs(Y[::-1])))
    found = section(report(booster(), table, np.where(is_lost, -200, Y)), "markers")
    assert found.status == "check"
    assert found.answer.startswith(
        "-200 stands apart from the other values of the target and “sens"
    )


def test_errors_that_peak_in_the_middle_are_not_much_the_same():
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, 3000)
    page = report(booster(), x[:, None], 3 * x + rng.normal(size=3000) * (1 + 5 * (abs(x) < 2)))
    worst = re.search(
        r"highest, .* near −?([\d.]+)\.$", section(page, "mistakes").blocks[0].sentence
    )
    assert float(worst[1]) < 6


@pytest.mark.parametrize(("n_new", "expected"), [(0, ["good", "note"]), (30, ["check", "check"])])
def test_new_categories_are_a_change_with_or_without_train_or_with_neither(n_new, expected):
    rng = np.random.default_rng(0)
    shops = rng.zipf(1.3, 4000).astype(str)
    shops[len(shops) - n_new :] = "new"
    table = pd.DataFrame({"shop": shops, "x": rng.normal(size=4000)})
    y = table["x"] + rng.normal(size=4000)
    pages = (split_report(booster(), table, y, has_training) for has_training in (True, False))
    assert [statuses(page)["changes"] for page in pages] == expected


@pytest.mark.parametrize(
    "function",
    [
        hb.report,
        hb.importance,
        hb.diagnostics.margins,
        hb.diagnostics.variance_curve,
        hb.plot.out_of_bag_curve,
        hb.plot.residuals,
    ],
)
def test_a_search_or_a_pipeline_is_told_which_part_to_pass(function):
    with pytest.raises(ValueError, match="best_estimator_"):
        function(GridSearchCV(booster(), {}), X, Y)
    with pytest.raises(ValueError, match=r"pipeline\[:-1\].transform"):
        function(make_pipeline(booster()), X, Y)


def test_an_r2_of_99_percent_is_not_marked_good():
    rng = np.random.default_rng(0)
    table = rng.integers(0, 2, (1000, 4))
    y = table.sum(axis=1) + rng.normal(size=1000) / 13
    page = report(hb.DecisionTreeRegressor(), table, y)
    assert 0.99 < page.scores["r2"].value < 0.998
    assert statuses(page)["score"] == statuses(page)["leaks"] == "note"


@pytest.mark.parametrize("name", ["boosting", "forest"])
def test_the_reasons_for_a_row_add_up_to_the_prediction_listed_for_it(name, fit, monkeypatch):
    drawn = {}

    def record(title, sentence, draw, note):
        parts, place, output, _ = draw.args
        drawn[title.split()[-1]] = parts.base[output] + parts.values[place, :, output].sum()

    monkeypatch.setattr("hornbeam.reporting.sections.outliers.chart", record)
    _, page = fit(X.assign(y=Y)[:800], *FITS[name].split())
    listed = {row[0]: row[2] for row in section(page, "suspects").blocks[0].rows}
    assert bool(drawn) == (name == "boosting")
    for row, total in drawn.items():
        assert total == pytest.approx(float(listed[row].replace("−", "-")), rel=0.01)

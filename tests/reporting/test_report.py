import base64
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble, metrics
from sklearn.linear_model import LinearRegression

import hornbeam as hb
from hornbeam.reporting import blocks, budget, evidence, table_evidence
from hornbeam.reporting.sections.importances import _course
from tests.helpers import mixed_table, numeric_table

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = ["</svg><b>$x_{$", '"&amp;{{7*7}}', "名前\x00\u202e", "w" * 500]


def booster(kind=hb.GradientBoostingRegressor, **parameters):
    return kind(**{"n_estimators": 25, "max_depth": 3} | parameters)


def report(model, X, y, cut=None, **options):
    cut = cut or len(y) // 2
    train = X[:cut], y[:cut]
    return hb.report(model.fit(*train), X[cut:], y[cut:], train=train, **options)


def section(page, name):
    return next(own for own in page.sections if own.name == name)


def charts(page):
    return [one for own in page.sections for one in own.blocks if isinstance(one, blocks.Chart)]


@pytest.fixture
def undrawn(monkeypatch):
    """Most of a small report's time goes on laying out figures, which other tests look at."""
    monkeypatch.setattr(blocks, "write_svg", lambda figure: "<svg")


@pytest.fixture(scope="module")
def odd():
    X, amounts = numeric_table(900, 4)
    levels = np.where(X[:, 2] > 0, MARKUP, "\udc80'")
    X = pd.DataFrame(dict(zip(NAMES, [X[:, 3], X[:, 0], 0, X[:, 1]], strict=True)))
    X[NAMES[2]] = pd.Series(levels, dtype=object)
    X.loc[880:, NAMES[2]] = "</td><script>alert(2)</script>"
    X.index = [f"<i>{row}</i>" for row in X.index]
    y = np.where(amounts > 0, "<u>$1$</u>", "]]>")
    return report(hb.RandomForestClassifier(20), X, y, title=f"</title>{MARKUP}")


def open_page(browser, width=1200):
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
    page.on("console", lambda message: events.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("file:") or events.append(request.url)
    )
    return page, events


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_stands_alone_fits_its_window_and_keeps_text_as_text(
    browser, odd, tmp_path, width
):
    odd.save(tmp_path / "report.html")
    page, events = open_page(browser, width)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.title() == page.inner_text("h1") == f"</title>{MARKUP}"
    assert page.locator("script, u, i, img:not([src^='data:image/svg+xml'])").count() == 0
    text = page.inner_text("main")
    for own in (*NAMES[:2], r"名前\x00\u202e", MARKUP, "<script>alert(2)", "<u>$1$</u>", "<i>"):
        assert own in text
    widths = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
    assert len(widths) == len(charts(odd)) > 10
    assert min(widths) > 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.get_by_role("link", name="Would more trees help?").click()
    assert abs(page.locator("#trees").bounding_box()["y"]) < 1
    assert events == []


def test_a_notebook_shows_the_page_in_a_frame_whose_links_work(browser, odd, tmp_path):
    (tmp_path / "book.html").write_text(
        f"<meta charset=utf-8><h1>Book</h1>{odd._repr_html_()}", "utf-8"
    )
    page, events = open_page(browser)
    page.goto((tmp_path / "book.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Where is it wrong?").click()
    frame.locator("#mistakes:target").wait_for(timeout=10_000)
    assert frame.locator("h1").inner_text() == f"</title>{MARKUP}"
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgba(0, 0, 0, 0)"
    assert events == []


def test_every_chart_has_a_sentence_and_holds_users_text_as_text(odd):
    texts = set()
    for chart in charts(odd):
        assert chart.sentence.endswith(".")
        svg = ElementTree.fromstring(base64.b64decode(chart.source.partition(",")[2]))
        texts |= {own.text for own in svg.findall(".//{*}text")}
    assert {*NAMES[:2], "<u>$1$</u>"} <= texts


def test_the_same_call_gives_the_same_page_whatever_the_users_settings():
    X, y = mixed_table(200)
    model = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        first = hb.report(model, X, y).html
        assert matplotlib.rcParams["figure.facecolor"] == "black"
    assert first == hb.report(model, X, y).html


def test_a_failed_save_leaves_the_old_file(odd, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("The disk is full.")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        odd.save(path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


X_PLAIN, AMOUNTS = numeric_table(500)
THIRDS = np.digitize(AMOUNTS, [-0.7, 0.7])
MODELS = {
    "tree": (hb.DecisionTreeClassifier(max_depth=4), THIRDS),
    "extra trees": (hb.ExtraTreesRegressor(10), AMOUNTS),
    "adaboost": (hb.AdaBoostClassifier(), THIRDS),
    "median": (hb.AdaBoostRegressor(n_estimators=9), AMOUNTS),
    "guests": (hb.BaggingRegressor(LinearRegression()), AMOUNTS),
    "defaults": (hb.GradientBoostingClassifier(max_depth=3), THIRDS),
    "quantiles": (booster(loss="quantile", alpha=[0.1, 0.5, 0.9]), AMOUNTS),
    "rare counts": (booster(loss="poisson"), (AMOUNTS > 1.2) * 2.0),
    "huge": (booster(), AMOUNTS * 1e30),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_model_gets_every_answer(name, undrawn):
    page = report(MODELS[name][0], X_PLAIN, MODELS[name][1])
    assert len(page.sections) == 8
    assert section(page, "score").status == section(page, "changes").status == "good"
    assert not re.search(r"\b(nan|undefined)\b", re.sub(r'src="[^"]*"', "", page.html))
    assert name == "guests" or "“x[3]”" in section(page, "drivers").answer


def test_an_imported_model_is_reported_on_sparse_rows(undrawn):
    source = ensemble.RandomForestRegressor(5, random_state=0).fit(X_PLAIN[:300], AMOUNTS[:300])
    X, y = scipy.sparse.csr_matrix(X_PLAIN[300:]), AMOUNTS[300:]
    page = hb.report(hb.from_model(source), X, y)
    assert page.scores["r2"].value == pytest.approx(source.score(X, y))
    assert page.title == "scikit-learn model"
    assert "taken to be held out" in page.lead


def test_a_ranker_is_judged_by_query():
    groups = np.array([f"query {row // 10}" for row in range(250)])
    model = booster(hb.GradientBoostingRanker).fit(X_PLAIN[:250], THIRDS[:250], groups=groups)
    X, y = X_PLAIN[250:], THIRDS[250:]
    page = hb.report(model, X, y, groups=groups)
    assert f"NDCG@10 is {model.score(X, y, groups=groups):.3f}" in section(page, "score").answer
    assert section(page, "mistakes").blocks[1].rows[0][0] in groups
    with pytest.raises(ValueError, match="pass groups="):
        hb.report(model, X, y)


@pytest.mark.filterwarnings("error")
def test_zoned_dates_infinities_and_empty_columns_are_drawn():
    rng = np.random.default_rng(0)
    hours, wild = rng.integers(0, 9000, 400), rng.choice([-np.inf, -1e308, 0, 1, 1e308], 400)
    when = pd.Timestamp("2024", tz="Europe/Oslo") + pd.to_timedelta(hours, "h")
    X = pd.DataFrame({"when": when, "wild": wild, "empty": np.nan, "took": when[::-1] - when[0]})
    y = hours / 3000 + (wild > 0) + hours[::-1] / 5000
    titles = {own.title for own in charts(report(booster(), X, y))}
    assert {f"As “{name}” changes" for name in ("when", "wild", "took")} <= titles


def test_weights_count_rows_and_junk_of_weight_zero_is_ignored(undrawn):
    weights, y = np.arange(250) % 3, AMOUNTS.copy()
    y[250:][weights == 0] = 1e200
    model = booster()
    page = report(model, X_PLAIN, y, sample_weight=weights)
    X, y = np.repeat(X_PLAIN[250:], weights, axis=0), np.repeat(y[250:], weights)
    assert page.scores["mae"].value == pytest.approx(
        metrics.mean_absolute_error(y, model.predict(X))
    )
    assert all(weights[int(row[0])] for row in section(page, "suspects").blocks[0].rows)


def test_margins_are_two_standard_errors_and_noise_beats_no_baseline(undrawn):
    X, _ = numeric_table(21_000)
    y = np.random.default_rng(5).random(len(X)) < 0.5
    page = report(booster(hb.GradientBoostingClassifier), X, y, 1000)
    assert float(page.tiles[0].margin[2:]) == pytest.approx(200 * (0.25 / 20_000) ** 0.5, abs=0.2)
    assert section(page, "score").status == "check"


def test_planted_faults_are_each_found(undrawn):
    X, y = mixed_table(2000)
    X = X.drop(columns="shop").assign(order_id=np.arange(2000), refund=y * 3)
    model = booster().fit(X[:1000], y[:1000])
    new, truth = X[900:].copy(), y[900:].copy()
    new.loc[1900:, "city"], truth[234] = "Pune", 500
    page = hb.report(model, new, truth, train=(X[:1000], y[:1000]))
    assert section(page, "leaks").answer == (
        "9.1% of these rows are also training rows. “refund” seems to give the target away. "
        "“order_id” looks like an id."
    )
    assert section(page, "score").status == section(page, "changes").status == "check"
    assert section(page, "suspects").blocks[0].rows[0][:2] == ["1134", "500"]
    assert "“Pune”" in page.html
    assert "CHECK  Is anything leaking?" in str(page)


def test_a_label_never_seen_and_a_broken_promise_are_flagged(undrawn):
    labels = np.where(AMOUNTS > 0, "up", "down")
    labels[-3:] = "new"
    answer = section(report(hb.RandomForestClassifier(9), X_PLAIN, labels), "score").answer
    assert answer.endswith("3 rows have a label that it never saw: “new”.")
    page = report(hb.RandomForestRegressor(20), X_PLAIN, AMOUNTS + 2 * (np.arange(500) >= 250))
    assert "which is too few" in section(page, "certainty").answer
    assert section(page, "mistakes").answer.startswith("It predicts too low, by ")


@pytest.mark.parametrize(
    "model", [booster(hb.GradientBoostingClassifier), hb.ExtraTreesClassifier(9)]
)
def test_the_page_speaks_of_the_rarer_class_whatever_its_name(model, undrawn):
    for rare in ("a", "z"):
        page = report(model, X_PLAIN, np.where(X_PLAIN[:, 3] > 0.7, rare, "m"))
        _, summary, curve, *_ = section(page, "drivers").blocks
        assert summary.sentence.startswith(f"The probability of “{rare}” rises with “x[3]”")
        assert curve.sentence.startswith(f"The probability of “{rare}” rises from ")


def test_training_rows_are_judged_by_members_that_left_them_out(undrawn):
    forest = hb.RandomForestRegressor(30, oob_score=True).fit(X_PLAIN, AMOUNTS)
    page = hb.report(forest, X_PLAIN, AMOUNTS)
    assert page.scores["r2"].value == pytest.approx(forest.oob_score_)
    assert "out-of-bag predictions" in page.lead
    model = booster().fit(X_PLAIN, AMOUNTS)
    flattered = hb.report(model, X_PLAIN[:200], AMOUNTS[:200], train=(X_PLAIN, AMOUNTS))
    assert section(flattered, "score").answer.startswith("These are the rows that it was fitted on")


def test_auto_is_judged_out_of_fold_only_on_its_own_rows(undrawn):
    (X, y), (new, truth) = numeric_table(200), numeric_table(200, seed=1)
    model = hb.AutoRegressor().fit(X, y)
    own, other = hb.report(model, X, y), hb.report(model, new, truth)
    assert own.scores["rmse"].value == pytest.approx(model.cv_loss_)
    assert other.scores["r2"].value == pytest.approx(model.score(new, truth))
    assert len(section(own, "trees").blocks[0].rows) == len(model.blend_)


def test_what_is_sampled_is_said_to_be(undrawn, monkeypatch):
    monkeypatch.setattr(evidence, "_SCORING_SECONDS", 1e-9)
    monkeypatch.setattr(table_evidence, "_SHAP_SECONDS", 1e-9)
    page = report(hb.RandomForestRegressor(10), *numeric_table(1800), 300)
    assert "1,000 of the 1,500 rows" in page.lead
    note = section(page, "drivers").blocks[0].note
    assert note.endswith("From a sample of 32 of the 1,500 rows. From 3 of the 10 trees.")


def test_the_first_trees_of_a_bag_are_a_smaller_bag():
    forest = hb.RandomForestRegressor(10).fit(X_PLAIN, AMOUNTS)
    expected = list(forest.staged_predict(X_PLAIN))
    np.testing.assert_allclose(budget.first_trees(forest, 3).predict(X_PLAIN), expected[2])
    np.testing.assert_allclose(forest.predict(X_PLAIN), expected[-1])


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ([1, 1, 3, 5, 5], "It rises from 1 to 5 between b and d."),
        ([9, 7, 5, 3, 1], "It falls from 9 to 1 between a and e."),
        ([2, 1, 9, 4, 3], "It is lowest at b (1) and highest at c (9)."),
    ],
)
def test_a_curve_is_told_as_it_runs(values, told):
    assert _course("it", np.array(values), list(map(str, values)), list("abcde"), False) == told


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": LinearRegression()}, "not LinearRegression. hornbeam.from_model"),
        ({"model": hb.RandomForestRegressor()}, "not fitted"),
        ({"y": AMOUNTS[:9]}, "one value for each of the 500 rows"),
        ({"X": X_PLAIN[:0], "y": AMOUNTS[:0]}, "X has no rows"),
        ({"train": X_PLAIN}, r"the pair \(X_train, y_train\)"),
        ({"train": (X_PLAIN[:, :2], AMOUNTS)}, "In train: X has 2 features"),
        ({"groups": THIRDS}, "DecisionTreeRegressor is not one"),
        ({"offset": AMOUNTS}, "fitted without an offset"),
        ({"row_names": ["a"]}, "row_names must have one value"),
    ],
)
def test_a_mistake_is_named(changes, message):
    model = hb.DecisionTreeRegressor(max_depth=1).fit(X_PLAIN, AMOUNTS)
    with pytest.raises(ValueError, match=message):
        hb.report(**{"model": model, "X": X_PLAIN, "y": AMOUNTS} | changes)


def test_several_targets_are_refused():
    y = np.column_stack([AMOUNTS, THIRDS])
    with pytest.raises(ValueError, match="predicts 2 targets"):
        hb.report(hb.DecisionTreeRegressor(max_depth=1).fit(X_PLAIN, y), X_PLAIN, y)


@pytest.mark.parametrize(("n_rows", "told"), [(6, "too few held-out rows"), (14, "Its 90%")])
@pytest.mark.parametrize("kind", [hb.RandomForestClassifier, hb.RandomForestRegressor])
def test_a_model_of_few_rows_is_judged_on_the_promises_that_it_can_make(
    undrawn, kind, n_rows, told
):
    X, y = numeric_table(100)
    certainty = section(report(kind(), X, np.sign(y), cut=n_rows), "certainty")
    assert told in f"{certainty.answer} {certainty.note}"

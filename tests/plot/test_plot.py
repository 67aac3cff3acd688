import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import hornbeam as hb
from hornbeam import plot
from tests.helpers import mixed_table, numeric_table

NAMES = ["$x_{$", r"a\$b $\frac$", "</text><b>&"]
LABELS = np.array(["_$5 to $9", "$^$"])


def axes():
    return Figure(layout="constrained").add_subplot()


def written(ax):
    """The pieces of text in the figure's SVG."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    texts = ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    return "\n".join("".join(text.itertext()) for text in texts)


@pytest.fixture(scope="module")
def odd():
    X, y = numeric_table(400, 4)
    levels = np.where(X[:, 2] > 0, "$a$", "b\x01")
    X = pd.DataFrame(dict(zip(NAMES, [X[:, 3], X[:, 0], levels], strict=True)))
    y = LABELS[(y > 0) * 1]
    return hb.RandomForestClassifier(8, max_depth=3, max_features=None).fit(X, y), X, y


@pytest.fixture(scope="module")
def amounts():
    X, y = mixed_table(600)
    return hb.GradientBoostingRegressor(n_estimators=20).fit(X, y), X, y


FIGURES = {
    "importance": (lambda m, X, y, ax: plot.importance(m, ax=ax), NAMES),
    "summary": (lambda m, X, y, ax: plot.shap_summary(m, X, ax=ax), [*NAMES, LABELS[0]]),
    "waterfall": (lambda m, X, y, ax: plot.shap_waterfall(m, X, ax=ax), NAMES),
    "curve": (lambda m, X, y, ax: plot.partial_dependence(m, X, 1, ax=ax), [NAMES[1], LABELS[0]]),
    "levels": (lambda m, X, y, ax: plot.partial_dependence(m, X, 2, ax=ax), ["$a$", r"b\x01"]),
    "calibration": (lambda m, X, y, ax: plot.calibration(m, X, y, ax=ax), LABELS[:1]),
    "confusion": (lambda m, X, y, ax: plot.confusion(m, X, y, ax=ax), LABELS),
    "roc": (lambda m, X, y, ax: plot.roc(m, X, y, ax=ax), LABELS[:1]),
    "tree": (lambda m, X, y, ax: plot.tree(m, ax=ax), [NAMES[0], "$a$", *LABELS]),
    "surface": (
        lambda m, X, y, ax: plot.decision_surface(m, X, y, columns=[0, 1], resolution=9, ax=ax),
        [*NAMES[:2], *LABELS],
    ),
}


@pytest.mark.parametrize("name", FIGURES)
def test_users_text_is_drawn_as_it_is_whatever_the_settings(odd, name):
    draw, expected = FIGURES[name]
    with matplotlib.rc_context({"text.usetex": True, "text.parse_math": False}):
        ax = axes()
        assert draw(*odd, ax) is ax
    text = written(ax)
    assert [own for own in expected if own not in text] == []


def test_bars_are_the_largest_importances_in_order(amounts):
    model, X, y = amounts
    result, ax = hb.importance(model, X, y), plot.importance(model, X, y, top=3, ax=axes())
    order = np.argsort(-result.importance)[:3]
    assert [label.get_text() for label in ax.get_yticklabels()] == result.column[order].tolist()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(result.importance[order])


def test_a_waterfall_runs_from_the_base_to_the_prediction(amounts):
    model, X, _ = amounts
    bars = plot.shap_waterfall(model, X, 7, top=2, ax=axes()).patches
    assert len(bars) == 3
    assert bars[0].get_x() == pytest.approx(model.explain(X[:1]).base_values[0])
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(model.predict(X)[7])


def test_the_summary_has_a_dot_for_each_value(amounts):
    model, X, _ = amounts
    dots = plot.shap_summary(model, X, ax=axes()).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(dots[:, 0]), np.sort(model.explain(X).values, axis=None))


@pytest.mark.parametrize("column", ["size", "when"])
def test_the_dependence_curve_is_the_diagnostics(amounts, column):
    model, X, _ = amounts
    ax = plot.partial_dependence(model, X, column, part=None, individual=True, ax=axes())
    result, line = (
        hb.partial_dependence(model, X, column),
        max(ax.lines, key=lambda own: own.get_lw()),
    )
    assert np.array_equal(line.get_xdata(), result.grid)
    np.testing.assert_allclose(line.get_ydata(), result.average)
    assert column in written(ax)


def test_whole_numbers_beyond_floats_keep_their_places():
    X = pd.DataFrame({"tick": 2**60 + np.arange(9)})
    ax = plot.partial_dependence(hb.DecisionTreeRegressor().fit(X, np.arange(9)), X, 0, ax=axes())
    assert ax.lines[0].get_xydata().tolist() == [[at, at] for at in range(9)]
    assert ax.get_xlabel() == f"tick − {2**60:,}"


def test_residuals_and_answers_have_a_dot_a_row(amounts):
    model, X, y = amounts
    predicted = model.predict(X)
    for draw, heights in ((plot.residuals, y - predicted), (plot.actual_and_predicted, y)):
        dots = draw(model, X, y, ax=axes()).collections[0].get_offsets()
        np.testing.assert_allclose(dots, np.column_stack([predicted, heights]))


def test_curves_are_the_models_own():
    (X, y, _), (new, truth, _) = (hb.datasets.moons(random_state=seed) for seed in (0, 1))
    model = hb.RandomForestClassifier(12, oob_score=True).fit(X, y)
    held, left_out, _ = plot.learning_curve(model, X, y, new, truth, ax=axes()).lines
    assert 1 - held.get_ydata()[-1] == pytest.approx(model.score(new, truth))
    np.testing.assert_allclose(1 - left_out.get_ydata(), model.oob_curve_)
    kept, measured = (
        plot.out_of_bag_curve(model, *rows, ax=axes()).lines[0] for rows in ((), (X, y))
    )
    np.testing.assert_allclose(kept.get_ydata(), 1 - measured.get_ydata())
    margins = plot.margins(model, X, y, [12], ax=axes()).lines[-1].get_xdata()[1:-1]
    np.testing.assert_allclose(
        margins, np.sort(hb.diagnostics.margins(model, X, y, [12]).margins[0])
    )
    result = hb.diagnostics.variance_curve(model, X, y, n_refits=2)
    seen, formula, _ = plot.variance_curve(result, ax=axes()).lines
    assert np.array_equal(
        [seen.get_ydata(), formula.get_ydata()], [result.observed, result.predicted]
    )


def test_coverage_and_weak_spots_are_drawn_from_their_diagnostics():
    (X, y), (new, truth) = numeric_table(500), numeric_table(seed=1)
    model = hb.RandomForestRegressor(15).fit(X, y)
    judged = hb.diagnostics.judge(model, new, truth)
    seen = plot.coverage(model, new, truth, ax=axes()).lines[-1].get_ydata()
    np.testing.assert_allclose(seen, hb.diagnostics.coverage(judged).observed)
    spots, bars = (
        hb.diagnostics.weak_spots(judged),
        plot.weak_spots(model, new, truth, ax=axes()).patches,
    )
    assert [bar.get_width() for bar in bars] == pytest.approx([*spots.error, spots.overall])


def test_a_tree_says_where_rows_go_and_what_they_get():
    X = pd.DataFrame({"size": [1.0, 2, 3, 4] * 2, "city": list("aaaabbbb")})
    model = hb.DecisionTreeRegressor().fit(X, [0, 0, 0, 8, 20, 20, 20, 20])
    boxes = {}
    for text in plot.tree(model, ax=axes()).texts:
        boxes.setdefault(int(text.get_position()[0]), []).append(text.get_text())
    assert boxes[0] == ["All rows", "11 · 8 rows"]
    assert boxes[2] == ["size ≤ 3.5 or missing", "0 · 3 rows", "size > 3.5", "8 · 1 row"]
    assert sorted(zip(boxes[1][::2], boxes[1][1::2], strict=True)) in (
        [("city is a", "2 · 4 rows"), ("city is not a", "20 · 4 rows")],
        [("city is b", "20 · 4 rows"), ("city is not b", "2 · 4 rows")],
    )


def test_a_surface_holds_other_columns_at_typical_values():
    X, y = mixed_table(301)
    X = X[["count", "city", "member"]].assign(first=np.arange(301.0), second=y)
    model = hb.RandomForestRegressor(5, max_features=2).fit(X, y)
    ax = plot.decision_surface(model, X, columns=["second", "first"], resolution=6, ax=axes())
    left, right, bottom, top = ax.images[0].get_extent()
    across, up = np.meshgrid(
        *(np.linspace(*ends, 13)[1::2] for ends in ((left, right), (bottom, top)))
    )
    typical = {"count": X["count"].median(), "city": X["city"].mode()[0], "member": False}
    plane = pd.DataFrame({"second": across.ravel(), "first": up.ravel()} | typical)
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), model.predict(plane))


def test_a_surface_serves_other_libraries_members_and_makes_its_own_figure():
    from matplotlib import pyplot

    X, y, _ = hb.datasets.moons()
    ax = plot.decision_surface(hb.BaggingClassifier(LogisticRegression()).fit(X, y), X, y)
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == len(y)
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m, X, y: plot.confusion(m, X, y), "takes a classifier, not GradientBoostingReg"),
        (lambda m, X, y: plot.out_of_bag_curve(m), "forests and bagging, not GradientBoostingReg"),
        (lambda m, X, y: plot.tree(m, 20), "one of the 20 trees"),
        (lambda m, X, y: plot.tree(m, max_depth=None), "max_depth must be from 1 to 6"),
        (lambda m, X, y: plot.shap_waterfall(m, X, 600), "among the 600"),
        (lambda m, X, y: plot.shap_summary(m, X, output="a"), "output is 'a'"),
        (lambda m, X, y: plot.decision_surface(m, X), "Name two with columns="),
        (lambda m, X, y: plot.decision_surface(m, X, columns=["size", "city"]), "'city' has no"),
        (lambda m, X, y: plot.coverage(m, X, y), "Call calibrate"),
        (lambda m, X, y: plot.residuals(LogisticRegression(), X, y), "from_model"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(amounts, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(*amounts)


@pytest.mark.parametrize(("package", "name"), [("matplotlib", "plot"), ("jinja2", "report")])
def test_a_missing_package_names_the_extra(package, name):
    code = f"import sys, hornbeam; sys.modules['{package}'] = None; hornbeam.{name}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "hornbeam[plot]" in result.stderr.splitlines()[-1]


def test_figures_draw_a_positive_class_that_sorts_first():
    X, y = numeric_table(200, 4)
    y = np.where(X[:, 0] > 0.7, "fraud", "ok")
    model = hb.DecisionTreeClassifier().fit(X, y)
    for output, label, sign in (None, "fraud", 1), ("fraud", "fraud", 1), ("ok", "ok", -1):
        ax = plot.partial_dependence(model, X, 0, output=output, ax=axes())
        curve = ax.lines[0].get_ydata()
        assert (label in ax.get_ylabel(), curve[-1] - curve[0]) == (True, sign)
    assert "fraud" in plot.shap_summary(model, X, ax=axes()).get_xlabel()
    assert "fraud" in plot.shap_waterfall(model, X, output="fraud", ax=axes()).get_xlabel()
    assert "fraud" in plot.calibration(model, X, y, ax=axes()).get_xlabel()
    assert "“ok”" in plot.calibration(model, X, y, positive_class="ok", ax=axes()).get_xlabel()

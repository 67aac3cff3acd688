"""The figures of additive models, survival models, causal forests and isolation forests."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hornbeam as hb
from hornbeam import plot
from tests.plot.test_plot import LABELS, NAMES, axes, written

pytestmark = pytest.mark.filterwarnings("error")


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def curve_of(ax):
    return max(ax.lines, key=lambda line: len(line.get_xdata()))


@pytest.fixture(scope="module")
def orders():
    X = hb.datasets.orders(600).drop(columns="order_id")
    return X, X.pop("days")


@pytest.fixture(scope="module")
def multiplying(orders):
    return hb.AdditiveRegressor(loss="gamma", interactions=[("carrier", "weight")]).fit(*orders)


def test_a_curve_is_its_tables_multipliers_with_the_missing_value_beside_it(multiplying):
    table, ax = multiplying.terms()["weight"], plot.terms(multiplying, "weight", ax=axes())
    edges, heights = curve_of(ax).get_data()
    np.testing.assert_allclose(edges[1:-1], table["up_to"][:-2])
    np.testing.assert_allclose(heights[:-1], table["multiplier"][:-1])
    (dot,) = (line for line in ax.lines if line.get_marker() == "o")
    assert dot.get_ydata() == pytest.approx([table["multiplier"].iloc[-1]])
    band = np.exp(table["value"] + 1.96 * table["standard_error"])
    np.testing.assert_allclose(ax.patches[0].get_data().values, band[:-1])
    assert {"missing", "Multiplier"} <= set(written(ax).split())
    assert "missing" not in written(plot.terms(multiplying, "distance", ax=axes()))


def test_categories_are_sorted_weekdays_are_named_and_many_are_cut(multiplying):
    assert row_labels(plot.terms(multiplying, "carrier", ax=axes())) == ["rail", "road", "air"]
    days = row_labels(plot.terms(multiplying, "weekday of placed", ax=axes()))
    assert (days[0][:6], days[-1][-6:]) == ("Monday", "Sunday")
    assert "(12 of " in written(plot.terms(multiplying, "customer", ax=axes()))


def test_a_pair_is_a_heat_map_of_its_table_centred_on_no_change(multiplying):
    table = multiplying.terms()["carrier × weight"]
    ax = plot.terms(multiplying, "carrier × weight", ax=axes())
    for name, values in zip(row_labels(ax), ax.collections[0].get_array(), strict=True):
        np.testing.assert_allclose(values, table["multiplier"][table["category_1"] == name])
    assert ax.collections[0].norm(1) == 0.5


def test_the_grid_has_the_leading_terms_in_order(multiplying):
    figure = plot.terms(multiplying, top=3)
    pyplot.close(figure)
    for name, ax in zip(list(multiplying.terms())[:3], figure.axes, strict=True):
        assert name in ax.get_xlabel() + ax.get_ylabel()


def test_terms_show_the_class_that_is_asked_for(orders):
    X, days = orders[0][["distance"]], orders[1]
    two = hb.AdditiveClassifier().fit(X, np.where(days > 4, "late", "soon"))
    late, soon = (plot.terms(two, "distance", output=name, ax=axes()) for name in two.classes_)
    np.testing.assert_allclose(curve_of(soon).get_ydata()[:-1], two.terms()["distance"].value[:-1])
    np.testing.assert_allclose(curve_of(late).get_ydata(), -curve_of(soon).get_ydata())
    three = hb.AdditiveClassifier().fit(X, np.digitize(days, [3, 5]))
    legend = plot.terms(three, "distance", ax=axes()).get_legend()
    assert [entry.get_text() for entry in legend.get_texts()] == ["0", "1", "2"]
    assert "“2”" in plot.terms(three, "distance", output=2, ax=axes()).get_ylabel()


def test_every_kind_of_column_can_be_drawn_alone_and_in_a_pair():
    rng = np.random.default_rng(0)
    steps = rng.integers(50, size=300)
    X = pd.DataFrame(
        {
            "huge": 2**60 + steps,
            "skewed": np.exp(steps / 4),
            "wait": pd.to_timedelta(steps, "h"),
            "zoned": pd.Timestamp("2024", tz="Asia/Tokyo") + pd.to_timedelta(steps * 7, "h"),
            "size": pd.Categorical.from_codes(steps % 3, ["S", "M", "L"], ordered=True),
            "given": np.where(steps > 25, 1, np.nan),
        }
    )
    pairs = [("huge", "wait"), ("zoned", "size"), ("skewed", "given")]
    model = hb.AdditiveRegressor(interactions=pairs).fit(X, steps + rng.normal(size=300))
    text = "".join(written(plot.terms(model, name, ax=axes())) for name in model.terms())
    assert [part for part in ("(log scale)", "(UTC)", "wait (", "huge −") if part not in text] == []


def test_terms_draw_users_text_as_it_is_whatever_the_settings():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({NAMES[0]: rng.normal(size=300), NAMES[2]: rng.choice(["$a$", "b\x01"], 300)})
    y = LABELS[(X[NAMES[0]] + (X[NAMES[2]] == "$a$") + rng.normal(size=300) > 0) * 1]
    model = hb.AdditiveClassifier(interactions=[(0, 1)]).fit(X, y)
    with matplotlib.rc_context({"text.usetex": True, "text.parse_math": False}):
        drawn = [plot.terms(model, name, output=LABELS[1], ax=axes()) for name in model.terms()]
    text = "".join(map(written, drawn))
    assert [own for own in (*X, "$a$", r"b\x01", LABELS[1]) if own not in text] == []


def test_survival_curves_are_the_models_and_kaplan_meiers():
    X, y = hb.datasets.lifetimes(400)
    model = hb.GradientBoostingSurvival(n_estimators=10).fit(X, y)
    ax = plot.survival_curves(model, X[5:7], ax=axes())
    times = ax.lines[0].get_xdata()
    expected = model.predict_survival_function(X[5:7], times)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)
    assert "Row 6" in written(ax)
    assert len(plot.survival_curves(model, X, ax=axes()).lines) == 40
    *_, observed, predicted = plot.survival_curves(model, X, y, n_groups=2, ax=axes()).lines
    is_high = model.predict(X) > np.sort(model.predict(X))[199]
    expected = hb.diagnostics.kaplan_meier(y[is_high]).at(observed.get_xdata())
    np.testing.assert_allclose(observed.get_ydata(), expected)
    expected = model.predict_survival_function(X[is_high], predicted.get_xdata()).mean(axis=0)
    np.testing.assert_allclose(predicted.get_ydata(), expected)


def test_effects_are_drawn_in_order_with_their_intervals_and_the_qini_curve_is_the_diagnostics():
    X, y, treated, _ = hb.datasets.campaign(400)
    model = hb.CausalForest(n_estimators=40).fit(X, y, treatment=treated)
    ax, effects = plot.effects(model, X[:30], coverage=0.8, ax=axes()), model.predict(X[:30])
    np.testing.assert_allclose(curve_of(ax).get_ydata(), np.sort(effects))
    bounds = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(bounds, model.predict_interval(X[:30], 0.8)[np.argsort(effects)])
    assert "80% interval" in written(ax)
    line = curve_of(plot.qini_curve(model, X, y, treatment=treated, ax=axes()))
    curve = hb.diagnostics.qini_curve(model, X, y, treatment=treated)
    np.testing.assert_allclose(line.get_ydata(), curve.gain)


def test_the_bars_beyond_the_threshold_hold_the_flagged_rows(orders):
    model = hb.IsolationForest(n_estimators=20, contamination=0.05).fit(X := orders[0])
    bars = plot.anomaly_scores(model, X, ax=axes()).patches
    assert sum(bar.get_height() for bar in bars) == len(X)
    flagged = sum(bar.get_height() for bar in bars if bar.get_x() > -model.offset_)
    assert flagged == np.sum(model.predict(X) == -1)


def test_bad_arguments_are_named(multiplying, orders):
    forest = hb.RandomSurvivalForest(n_estimators=2).fit(*hb.datasets.lifetimes(100))
    for call, message in (
        (lambda: plot.terms(forest), "takes an AdditiveClassifier"),
        (lambda: plot.terms(multiplying, "wieght"), "term must be among"),
        (lambda: plot.terms(multiplying, ax=axes()), "room for one term"),
        (lambda: plot.terms(multiplying, output=1), "Leave it out"),
        (lambda: plot.survival_curves(multiplying, orders[0]), "takes a survival model"),
        (lambda: plot.survival_curves(forest, orders[0], n_groups=9), "from 1 to 6"),
        (lambda: plot.effects(forest, orders[0]), "takes a CausalForest"),
        (lambda: plot.anomaly_scores(forest, orders[0]), "takes an IsolationForest"),
    ):
        with pytest.raises(ValueError, match=message):
            call()

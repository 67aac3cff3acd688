"""Labels wrap and stay distinct, figures keep room for their data, and ticks read well."""

import datetime as dt
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure

import hornbeam as hb
from hornbeam import plot
from hornbeam.plot import text
from tests.hard_names import NAMES, table

FAMILY = "👩\u200d👩\u200d👧"


def axes(size=(6.4, 4.2)):
    return Figure(size, layout="constrained").add_subplot()


def shown_ticks(axis):
    low, high = sorted(axis.get_view_interval())
    pairs = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return [label for place, label in pairs if low <= place <= high and label.get_text()]


@pytest.mark.parametrize(
    ("name", "room", "lines"),
    [
        ("Curricular units 2nd sem (approved)", 14, ["Curricular units 2nd", "sem (approved)"]),
        ("total_amount_of_invoices", 9, ["total_amount_", "of_invoices"]),
        ("totalAmountOfInvoices", 8, ["totalAmountOf", "Invoices"]),
        ("平均購入金額、税込み", 6.2, ["平均購入金", "額、税込み"]),
        ("e\u0301" * 8, 2.5, ["e\u0301" * 4] * 2),
        (FAMILY * 2, 5, [FAMILY] * 2),
        ("🇯🇵🇳🇴", 2.6, ["🇯🇵", "🇳🇴"]),
    ],
)
def test_lines_break_between_words_and_never_within_a_letter(name, room, lines):
    assert text.wrap(name, room) == lines


PIECES = st.sampled_from(
    ["a", "W", " ", "名前", "_", "é", "e\u0301", "שלום", "$", "\t", "word " * 9]
)


@given(
    st.lists(st.lists(PIECES, max_size=12).map("".join), min_size=1, max_size=6, unique=True),
    st.sampled_from(["", "The same start " * 6]),
    st.sampled_from(["", "同じ終わり" * 9]),
    st.integers(8, 25),
    st.integers(1, 4),
)
def test_any_names_fit_their_room_and_stay_distinct(middles, start, end, room, most_lines):
    labels = text.wrap_names([start + middle + end for middle in middles], room, most_lines)
    assert len(set(labels)) == len(middles)
    assert max(map(text.width, labels)) <= room
    assert max(map(text.count_lines, labels)) <= most_lines


def test_a_shortened_name_keeps_each_place_where_it_differs():
    filler = "and so on " * 20
    pairs = [(term, kind) for term in ("spring", "autumn") for kind in ("passed", "failed")]
    names = [f"{filler}{term} {filler}{kind} {filler}" for term, kind in pairs]
    for (term, kind), label in zip(pairs, text.shorten(names, 18, 3), strict=True):
        assert term in label
        assert kind in label


FIGURES = {
    "importance": lambda m, X, y, ax: plot.importance(m, ax=ax),
    "summary": lambda m, X, y, ax: plot.shap_summary(m, X, ax=ax),
    "waterfall": lambda m, X, y, ax: plot.shap_waterfall(m, X, ax=ax),
    "categories": lambda m, X, y, ax: plot.partial_dependence(m, X, 4, ax=ax),
    "confusion": lambda m, X, y, ax: plot.confusion(m, X, y, ax=ax),
    "surface": lambda m, X, y, ax: plot.decision_surface(m, X, columns=[1, 2], resolution=9, ax=ax),
}


@pytest.mark.filterwarnings("ignore:Glyph", "error:constrained_layout")
@pytest.mark.parametrize(("kind", "is_given"), [("japanese", True), ("endless", False)])
@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_holds_its_text_and_keeps_room_for_the_data(name, kind, is_given):
    X, y = table(kind, n_rows=200)
    model = hb.DecisionTreeClassifier(max_depth=5).fit(X, y)
    ax = FIGURES[name](model, X, y, axes() if is_given else None)
    ax.figure.draw_without_rendering()
    parts = [*shown_ticks(ax.xaxis), *shown_ticks(ax.yaxis), ax.xaxis.label, ax.yaxis.label]
    parts = [part for part in [*parts, *ax.texts] if part.get_text()]
    boxes = [part.get_window_extent() for part in filter(None, [*parts, ax.get_legend()])]
    whole = ax.figure.bbox.padded(1)
    assert all(whole.contains(*box.min) and whole.contains(*box.max) for box in boxes)
    assert not any(one.padded(-1).overlaps(other) for one, other in combinations(boxes, 2))
    assert min(ax.get_position().size) > 0.35
    assert not is_given or ax.figure.get_figheight() == 4.2
    pyplot.close("all")


def test_a_tree_names_long_classes_once_and_its_boxes_hold_their_text():
    X, y = table("long")
    ax = plot.tree(hb.DecisionTreeClassifier().fit(X, y))
    ax.figure.draw_without_rendering()
    keys = [entry.get_text() for entry in ax.get_legend().get_texts()]
    assert keys == [
        f"{letter}: {label}" for letter, label in zip("ABC", NAMES["long"][2], strict=True)
    ]
    boxes = [patch.get_window_extent() for patch in ax.patches]
    for line in (label.get_window_extent() for label in ax.texts):
        assert any(box.contains(*line.min) and box.contains(*line.max) for box in boxes)
    pyplot.close(ax.figure)


def test_a_tree_tells_apart_columns_whose_names_it_shortens():
    X, y = table("endless", 0)
    ax = plot.tree(hb.DecisionTreeRegressor().fit(X.iloc[:, :2], y), ax=axes())
    assert {"A", "B"} <= {word for label in ax.texts for word in label.get_text().split()}


@pytest.mark.filterwarnings("error")
def test_letters_that_the_font_lacks_come_from_another_that_is_installed():
    X = pd.DataFrame({"\N{MATHEMATICAL SCRIPT CAPITAL A}": np.arange(9)})  # Matplotlib ships STIX.
    ax = plot.importance(hb.DecisionTreeRegressor().fit(X, np.arange(9)), ax=axes())
    ax.figure.draw_without_rendering()
    assert ax.get_yticklabels()[0].get_fontfamily()[:-1] == matplotlib.rcParams["font.family"]


STEPS = np.arange(24)


@pytest.mark.parametrize(
    ("values", "title", "labels"),
    [
        ([dt.time(hour) for hour in STEPS], "x (hh:mm)", "00:00 06:00 12:00 18:00 24:00"),
        (pd.to_timedelta(STEPS, "D"), "x (days)", "0 10 20"),
        (pd.to_timedelta(STEPS, "min"), "x (minutes)", "0 10 20"),
        (pd.to_timedelta(STEPS, "s"), "x (seconds)", "0 10 20"),
        (STEPS * 4e-6, "x", "0 0.000025 0.00005 0.000075"),
    ],
)
def test_ticks_are_written_as_a_person_would(values, title, labels):
    X = pd.DataFrame({"x": values})
    ax = plot.partial_dependence(hb.DecisionTreeRegressor().fit(X, STEPS), X, 0, ax=axes())
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == title
    assert [label.get_text() for label in shown_ticks(ax.xaxis)] == labels.split()


def test_ticks_that_would_run_together_are_thinned():
    X = pd.DataFrame({"x": 1e12 + STEPS})
    ax = plot.partial_dependence(hb.DecisionTreeRegressor().fit(X, STEPS), X, 0, ax=axes((4.7, 3)))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in shown_ticks(ax.xaxis)]
    assert len(boxes) >= 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_residuals_show_the_mean_absolute_error_that_the_report_speaks_of():
    X, y = table("long", 0)
    model = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    predicted = model.predict(X)
    sizes = [np.abs(y - predicted)[predicted == value].mean() for value in np.unique(predicted)]
    ax = plot.residuals(model, X, y, ax=axes())
    lower, upper = (line.get_ydata() for line in ax.lines[-2:])
    np.testing.assert_allclose([-lower, upper], [sizes, sizes])
    assert ax.get_legend().get_texts()[-1].get_text() == "± mean absolute error"

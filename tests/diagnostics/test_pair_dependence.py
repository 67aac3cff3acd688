import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import inspection
from sklearn.ensemble import RandomForestClassifier

import hornbeam as hb

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": rng.normal(size=400),
        "shop $1$": rng.choice([f"${letter}$" for letter in "abcdefg"], 400),
        "kind": rng.choice(["new", "_old"], 400),
        "when": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 9000, 400), "h"),
    }
)
Y = X["size"] * (X["kind"] == "new") + (X["shop $1$"] < "$d") * X["when"].dt.day_of_week / 3
Y += X["when"].dt.hour / 12


@pytest.fixture(scope="module")
def model():
    return hb.GradientBoostingRegressor(n_estimators=15, max_depth=4).fit(X, Y)


@pytest.mark.parametrize("pair", list(itertools.combinations(X.columns, 2)))
def test_any_pair_equals_brute_force(model, pair):
    frame = hb.partial_dependence(model, X, pair, grid_resolution=(3, 2)).to_frame("pandas")
    assert frame.columns.tolist() == [*pair, "average"]
    for *values, average in frame.itertuples(index=False):
        changed = X.assign(**dict(zip(pair, values, strict=True)))
        assert average == pytest.approx(model.predict(changed).mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_equals_scikit_learns(n_classes):
    rows = np.c_[rng.normal(size=(120, 2)), np.zeros(120)]
    peer = RandomForestClassifier(3, random_state=0).fit(rows, rows[:, 0].argsort() % n_classes)
    for pair in (1, 0), (2, 0):
        grids = dict(zip(pair, ([-1.0, 0.5], [-0.5, 0.0, 1.0]), strict=True))
        expected = inspection.partial_dependence(peer, rows, pair, custom_values=grids)["average"]
        found = hb.partial_dependence(hb.from_model(peer), rows, pair, grid=[*grids.values()])
        assert np.allclose(found.average, np.moveaxis(expected, 0, -1).squeeze())


def test_two_parts_of_one_date_can_be_crossed(model):
    found = hb.partial_dependence(model, X, ("when", "when"), part=("weekday", "time of day"))
    assert found.names == ("when: weekday", "when: time of day")
    assert found.average[0, 0] < found.average[0, -1] < found.average[-1, -1]


def test_wrong_pairs_are_refused(model):
    for column, options, message in (
        (("size", 0), {}, "two different columns"),
        (("when", "when"), {"part": (None, "weekday")}, "two different columns"),
        (("size", "kind", "when"), {}, "column must be a pair"),
        (("size", "when"), {"part": "weekday"}, "part must be a pair"),
    ):
        with pytest.raises(ValueError, match=message):
            hb.partial_dependence(model, X, column, **options)


def test_a_heat_map_has_each_value_beside_its_name(model):
    ax = hb.plot.partial_dependence(model, X, ("shop $1$", "size"), ax=Figure().add_subplot())
    expected = hb.partial_dependence(model, X, ("shop $1$", "size"), grid_resolution=24)
    names = [label.get_text().replace("\\$", "$") for label in ax.get_yticklabels()]
    places = list(map(expected.grids[0].tolist().index, names))
    assert np.allclose(ax.collections[0].get_array(), expected.average[places])
    assert ax.get_ylabel() == r"shop \$1\$"


def test_a_few_categories_are_curves_of_the_chosen_class():
    model = hb.RandomForestClassifier(3).fit(X, np.where(Y > 1.5, "high", "low"))
    options = {"grid_resolution": 5, "column": ("kind", "size")}
    ax = hb.plot.partial_dependence(model, X, output="high", ax=Figure().add_subplot(), **options)
    expected = hb.partial_dependence(model, X, **options)
    assert np.allclose([line.get_ydata() for line in ax.lines], 1 - expected.average)
    keys = [text.get_text() for text in ax.get_legend().get_texts()]
    assert keys == [f"kind = {name}" for name in expected.grids[0]]

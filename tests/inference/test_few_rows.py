"""The few-rows path against the general one: the scan, and dicts with every kind of cell."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.features import keys_of
from hornbeam.core.keys import floats_of_keys, floats_or_nan
from hornbeam.data.kinds.formula import Formula
from hornbeam.data.kinds.instants import CALENDAR_PARTS
from hornbeam.data.times import Calendar, find_zone, parts_of_instant
from hornbeam.inference.choice import Engine
from hornbeam.inference.traversal.scan import PAGE, scan_rows
from hornbeam.inference.traversal.scan_layout import make_scan
from hornbeam.jit.lookups import REGISTER_BITS
from tests.helpers import numeric_table

ZONES = ["Europe/Paris", "Australia/Lord_Howe", "America/St_Johns", "Africa/Monrovia", "-03:30"]
WORDS = ["good", "bad", "don't", "très", "naïve", "好", "x9", "!", "awful", "fine", "007"]


def plain_walk(model, X, offset=None):
    return model.fitted_.predictor.raw_by(model.fitted_.features(X), offset, Engine.PLAIN, 1)


@pytest.mark.parametrize(
    ("model", "n_columns", "n_classes"),
    [
        (hb.GradientBoostingRegressor(n_estimators=70, max_depth=1), 5, 0),
        (hb.GradientBoostingRegressor(n_estimators=130, max_depth=5), 150, 0),
        (hb.RandomForestRegressor(9, max_leaf_nodes=256, max_bins=None), 5, 0),
        (hb.RandomForestRegressor(3), 5, 0),
        (hb.ExtraTreesClassifier(3), 5, 3),
        (hb.RandomForestClassifier(5, max_leaf_nodes=40), 5, 3),
        (lightgbm.LGBMClassifier(n_estimators=30, min_split_gain=2, n_jobs=1, verbose=-1), 9, 3),
    ],
)
def test_the_scan_gives_the_bits_of_the_plain_walk(model, n_columns, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, n_columns))
    y = np.sin(3 * X).sum(axis=1) + X[:, 0]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = model.fit(X, y.argsort().argsort() * n_classes // 1000 if n_classes else y)
    model = hb.from_model(model) if isinstance(model, lightgbm.LGBMModel) else model
    predictor, nodes = model.fitted_.predictor, model.model_.nodes
    for column in range(n_columns):
        cuts = floats_of_keys(nodes["threshold"][nodes["feature"] == column])
        near = [*cuts, *np.nextafter(cuts, np.inf), np.inf, -np.inf, -0.0]
        X[::2, column] = rng.choice(near, 500)
    predictor._chooser.max_slots = 10**4  # Whether or not it would be the quickest here.
    for table in X, X.astype(np.float32):
        expected = plain_walk(model, table)
        for size in 1, 2, 3, 4, 5, 6, 7, 333:
            assert np.array_equal(
                predictor.few_rows(table[size : 2 * size]), expected[size : 2 * size]
            )
    job = predictor._row_predictor._job
    assert job.add_trees is scan_rows
    assert n_columns < 100 or job.layout.pages.max() > PAGE


def test_the_scan_is_not_used_where_it_does_not_suit():
    X, y = numeric_table(900)
    small = hb.RandomForestRegressor(2, max_leaf_nodes=99).fit(X, y)
    large = hb.DecisionTreeRegressor(max_bins=None).fit(*numeric_table(5000))
    assert make_scan(small.fitted_.predictor._compact, 1, 999) is not None
    assert make_scan(small.fitted_.predictor._compact, 1, 97) is None
    assert make_scan(large.fitted_.predictor._compact, 1, 999) is None
    model = hb.GradientBoostingRegressor(n_estimators=64, max_depth=4).fit(X, y).warmup()
    assert (model.fitted_.predictor._row_predictor._job.add_trees is scan_rows) == (
        REGISTER_BITS > 0
    )
    assert np.array_equal(model.predict(X[:16]), plain_walk(model, X[:16])[:, 0])
    for wrong in X[0], X[:2, :3], X[:2, :, None], np.array(1.0):
        with pytest.raises(ValueError, match="X "):
            model.predict(wrong)


def test_the_shortcut_of_predict_follows_the_link_and_the_threshold():
    X, y = numeric_table(300)
    poisson = hb.GradientBoostingRegressor(n_estimators=5, loss="poisson").fit(X, np.abs(y))
    booster = hb.GradientBoostingClassifier(n_estimators=5).fit(X, np.where(y > y.mean(), "b", "a"))
    for model in poisson, booster, hb.DecisionTreeClassifier().fit(X, y > y.mean()):
        assert np.array_equal(model.warmup().predict(X[:50]), model.predict(X[:50].tolist()))
    booster.threshold_ = 0.3
    assert np.array_equal(booster.predict(X[:50]) == "b", booster.predict_proba(X)[:50, 1] >= 0.3)


def test_nested_lists_get_the_general_paths_bits_or_are_left_to_it():
    X, y = numeric_table(300)
    model = hb.GradientBoostingRegressor(n_estimators=5).fit(X, y).warmup()
    rows = X[:3].tolist()
    rows[0][:3] = 2**60 + 1, True, np.nan
    assert np.array_equal(model.fitted_.raw_of_records(rows, None), plain_walk(model, rows))
    for odd in [rows[0], rows[1][1:]], [rows[0][1:]], [["1", *rows[0][1:]]], [[10**400] * 2], [[]]:
        assert model.fitted_.raw_of_records(odd, None) is None


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_a_short_array_has_the_probabilities_of_a_long_one(loss):
    X, y = numeric_table(600)
    booster = hb.GradientBoostingClassifier(n_estimators=5, loss=loss).fit(X, y > y.mean()).warmup()
    for n_rows in 1, 2, 50:
        assert np.array_equal(booster.predict_proba(X[:n_rows]), booster.predict_proba(X)[:n_rows])


@cache
def fitted(zone):
    """A booster that uses every kind of column, and one of its rows."""
    rng, n_rows = np.random.default_rng(0), 1500
    placed = pd.Series(pd.to_datetime(rng.integers(16 * 10**8, 17 * 10**8, n_rows), unit="s"))
    days, words = rng.random(n_rows) * 9, rng.integers(len(WORDS), size=(n_rows, 6))
    X = pd.DataFrame(
        {
            "placed": placed.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else placed,
            "waited": pd.to_timedelta(rng.integers(10**5, size=n_rows), unit="s"),
            "serial": 2**60 + rng.integers(9, size=n_rows),
            "shop": rng.integers(5, size=n_rows),
            "review": [" ".join(row) for row in np.array(WORDS)[words]],
            "size": rng.normal(size=n_rows),
            "unused": "same",
        }
    )
    X["sent"] = X["placed"] + pd.to_timedelta(days, unit="D").round("s")
    y = (
        days
        + X["placed"].dt.hour / 6
        + X["placed"].dt.day_of_week
        + X["serial"] % 4
        + X["shop"] % 2 * 3
    )
    y += X["waited"].dt.total_seconds() / 2e4 + (words < 3).sum(axis=1) + X["size"]
    options = {"categorical_features": ["shop"], "text_features": ["review"], "learning_rate": 0.5}
    return hb.GradientBoostingRegressor(**options).fit(X, y), X


def written_forms(instant):
    stamp = pd.Timestamp(instant)
    forms = [instant, stamp, instant.isoformat(), str(instant.replace(microsecond=0))]
    forms += [instant.isoformat(timespec="minutes"), np.str_(instant.isoformat())]
    if instant.tzinfo is None:
        forms += [instant.date(), instant.date().isoformat()]
        forms += [np.datetime64(instant, unit) for unit in ("M", "D", "s", "us")]
    if 1700 < instant.year < 2200:
        forms += [finer := stamp + pd.Timedelta(1, "ns"), finer.to_datetime64()]
    return forms


MISSING = st.sampled_from([None, np.nan, pd.NA, pd.NaT, np.float64("nan"), np.float32("nan")])
ODD = st.sampled_from(
    [
        "",
        "n/a",
        " 3",
        "2024-02-30",
        "2024-01-01T24:00",
        "2022-01-01T10:00:00-00:30",
        "2022-01-01T10:00:00+05:99",
        True,
        np.True_,
        np.uint8(2),
        np.str_("good"),
        1.5,
        10**400,
        b"1",
        np.inf,
    ]
)
SPANS = st.timedeltas(dt.timedelta(-1), dt.timedelta(2))


def instants(zones):
    recent = st.datetimes(dt.datetime(2020, 9, 1), dt.datetime(2023, 12, 1), timezones=zones)
    anytime = st.datetimes(dt.datetime(1000, 1, 1), dt.datetime(3000, 1, 1), timezones=zones)
    return (recent | recent | anytime).flatmap(lambda one: st.sampled_from(written_forms(one)))


DATES = instants(st.sampled_from([None, None, None, dt.UTC, *map(find_zone, ZONES[::2])]))
CELLS = {
    "placed": DATES,
    "sent": DATES,
    "waited": SPANS | SPANS.map(pd.Timedelta) | SPANS.map(np.timedelta64) | st.times(),
    "serial": st.integers(2**60 - 1, 2**60 + 9) | st.integers(-(2**64), 2**64),
    "shop": st.integers(-1, 6).flatmap(
        lambda n: st.sampled_from([n, float(n), np.int64(n), np.int8(n), f"0{n}", np.str_(n)])
    ),
    "review": st.lists(st.sampled_from(WORDS) | st.text(max_size=5)).map(" ".join),
    "size": st.floats() | st.integers(),
    "unused": st.text(max_size=2) | st.integers() | DATES,
}
CHANGES = st.sampled_from(list(CELLS)).flatmap(
    lambda name: (CELLS[name] | MISSING | ODD).map(lambda cell: {name: cell})
)


@settings(max_examples=150)
@given(st.sampled_from([None, "UTC", ZONES[0]]), st.lists(CHANGES, min_size=1, max_size=2))
def test_dicts_get_the_general_paths_bits_or_are_left_to_it(zone, changes):
    model, X = fitted(zone)
    records = [row | change for row, change in zip(X[:2].to_dict("records"), changes, strict=False)]
    for request in records[0], records:
        if (found := model.fitted_.predictor.few_rows(request)) is not None:
            assert np.array_equal(found, plain_walk(model, request))
            assert_same_features(model, request)


def assert_same_features(model, request):
    """A cell that is read wrongly seldom changes a prediction."""
    reader = model.fitted_.predictor._row_predictor._reader
    rows = reader.read(request if type(request) is list else [request], None)[:, reader.cells]
    features = model.fitted_.features(request, wanted=reader.features)
    for place, feature in enumerate(reader.features):
        keys = keys_of(features, place)
        if model.model_.schema.holds_floats[feature]:
            assert np.array_equal(rows[:, place], floats_or_nan(keys), equal_nan=True)
        else:
            assert np.array_equal(rows.view(np.int64)[:, place], keys)


@pytest.mark.parametrize("zone", [None, "UTC", ZONES[0]])
def test_the_usual_cells_take_the_quick_path(zone):
    model, X = fitted(zone)
    schema, predictor = model.model_.schema, model.fitted_.predictor
    assert any(type(one) is Formula and one.operation == "days" for one in schema.learned)
    assert {*schema.feature_columns[predictor.used_features]} >= set(range(6))
    records = X[:20].to_dict("records")
    assert np.array_equal(predictor.few_rows(records[:8]), plain_walk(model, X[:8]))
    forms = written_forms(records[0]["placed"].to_pydatetime())
    changes = [
        {"placed": form} for form in (forms[:-1] if zone else forms)
    ]  # The last has no zone.
    changes += [{name: None} for name in X] + [{"waited": dt.timedelta(1)}, {"review": "So good"}]
    for change in changes:
        request = records[0] | change
        assert np.array_equal(predictor.few_rows(request), plain_walk(model, request)), change
    for frame in (
        X[3:4],
        pl.from_pandas(X[3:4]).with_columns(
            pl.col("placed", "sent", "waited").dt.cast_time_unit("us")
        ),
    ):
        assert np.array_equal(model.fitted_.raw_of_records(frame, None), plain_walk(model, frame))


def test_nanoseconds_in_polars_are_left_to_the_general_path():
    X = pl.DataFrame({"at": np.arange(10**18, 10**18 + 9).view("M8[ns]")})
    model = hb.DecisionTreeRegressor().fit(X, np.arange(9))
    assert model.predict(X[5:6]) == model.predict({"at": np.datetime64(10**18 + 5, "ns")}) == 5


@given(
    st.sampled_from(ZONES), st.integers(-9 * 10**9, 9 * 10**9) | st.integers(1711836000, 1711850400)
)
def test_one_instant_has_the_parts_of_the_calendar(zone, seconds):
    calendar = Calendar(np.array([seconds], "M8[s]"), zone)
    expected = [calendar.part(name)[0] for name in CALENDAR_PARTS]
    assert parts_of_instant(seconds, find_zone(zone), list(CALENDAR_PARTS)) == expected


def test_a_named_offset_takes_the_quick_path():
    X, y = numeric_table(300)
    X = pd.DataFrame(X).add_prefix("x").assign(exposure=y / 3, other=y)
    model = hb.GradientBoostingRegressor(n_estimators=9).fit(X, y, offset="exposure")
    records = X[:3].to_dict("records")
    assert np.array_equal(
        model.fitted_.raw_of_records(records, "exposure")[:, 0], model.predict(X)[:3]
    )
    assert model.predict(records[0], offset="other") == model.predict(X, offset="other")[0]
    assert model.predict(records[0], offset=[2.0]) == model.predict(X[:2], offset=[2.0, 2.0])[0]
    for cell in None, np.nan, np.inf:
        with pytest.raises(ValueError, match="offset"):
            model.predict(records[0] | {"exposure": cell})


def test_threads_may_share_the_buffers_for_text():
    model, X = fitted(None)
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(model.predict, X.to_dict("records"))))
    assert np.array_equal(found, model.predict(X))


@pytest.mark.parametrize("spelled", ["true", "True", "TRUE"])
def test_a_boolean_is_the_same_category_whatever_rows_it_comes_with(spelled):
    X = pd.DataFrame({"a": [spelled, "false", "unknown", None] * 5})
    model = hb.DecisionTreeRegressor().fit(X, [1, 2, 3, 4] * 5)
    for cells in [True], [True] * 60, [True, None], [True, "unknown"]:
        assert model.predict([{"a": cell} for cell in cells])[0] == 1
        assert model.predict(pd.DataFrame({"a": cells}))[0] == 1


def test_a_model_without_names_refuses_a_dict_whose_numbered_keys_are_shuffled():
    model = hb.DecisionTreeRegressor().fit([[0, 1], [1, 0]], [5, 7])
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict({"x0": 0, "x1": 1}) == 5
    with pytest.raises(ValueError, match="not in the order x0, x1"):
        model.predict({"x1": 1, "x0": 0})

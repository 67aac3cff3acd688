import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.keys import floats_of_keys
from hornbeam.data.columns import plain_values
from hornbeam.data.kinds.instants import CALENDAR_PARTS
from hornbeam.data.series import from_sequence
from hornbeam.data.table import as_table
from hornbeam.data.times import Calendar
from tests.helpers import assert_same_model, mixed_table, numeric_table, one_tree

Regressor = hb.GradientBoostingRegressor
HOLDERS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "categories": lambda X: X.astype({"city": "category", "shop": "category"}),
    "polars": pl.from_pandas,
    "polars categories": lambda X: pl.from_pandas(X).cast({"city": pl.Categorical}),
    "lazy": lambda X: pl.from_pandas(X).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow dictionaries": lambda X: pa.Table.from_pandas(X.astype({"city": "category"})),
    "record batch": pa.RecordBatch.from_pandas,
    "dict": lambda X: X.to_dict("list"),
    "records": lambda X: X.to_dict("records"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_frame_gives_one_model_and_one_prediction(holder):
    X, y = mixed_table(800)
    model, other = Regressor(n_estimators=30).fit(X, y), HOLDERS[holder](X)
    assert_same_model(model, Regressor(n_estimators=30).fit(other, y))
    assert np.array_equal(model.predict(other), model.predict(X))


def test_one_row_alone_is_predicted_as_in_a_batch():
    X, y = mixed_table(800)
    model = Regressor(n_estimators=30).fit(X, y)
    alone = [model.predict(row)[0] for row in X[:60].to_dict("records")]
    assert alone == model.predict(X[:60]).tolist()
    assert model.predict(X[:0]).shape == (0,)
    assert np.isfinite(model.predict(dict.fromkeys(X))).all()


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        np.matrix,
        np.ma.masked_invalid,
        np.ndarray.tolist,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),
        *(
            lambda X, dtype=dtype: X.astype(dtype)
            for dtype in ("f2", "f4", ">f8", "i1", "u1", "i4", "u8", "i8", "g", object, str)
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_any_array_of_the_same_numbers_gives_the_same_model(arrange):
    X, y = numeric_table(300)
    X = np.rint(abs(X) * 20)
    model = Regressor(n_estimators=5).fit(arrange(X), y)
    assert_same_model(model, Regressor(n_estimators=5).fit(X, y))
    assert np.array_equal(model.predict(arrange(X)), model.predict(X))


@pytest.mark.parametrize(
    "new",
    [
        pd.DataFrame({"level": pd.Categorical(["s", "r"], ["s", "r"])}),
        pl.DataFrame({"level": pl.Series(["s", "r"], dtype=pl.Enum(["s", "r"]))}),
        pa.table({"level": pa.array(["s", "r"]).dictionary_encode()}),
    ],
)
def test_categories_are_matched_by_value(new):
    model = one_tree().fit(pd.DataFrame({"level": pd.Categorical(list("pqrs"))}), [0, 10, 20, 30])
    np.testing.assert_allclose(model.predict(new), [30, 20], atol=1e-5)
    np.testing.assert_allclose(model.predict(new[:1]), [30], atol=1e-5)


def test_a_numbered_category_is_one_category_as_int_float_or_text():
    model = one_tree(categorical_features=["id"]).fit({"id": [1, 2, 3]}, [5, 0, 9])
    for ids in ([3, 1], [3.0, 1.0], ["3", "1"]):
        np.testing.assert_allclose(model.predict({"id": ids}), [9, 5], atol=1e-5)


def test_thousands_of_categories_are_learned_and_ids_are_not():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(0, 3000, 60_000), rng.normal(size=3000)
    X = {"shop": shops.astype(str).astype(object), "id": [f"row {n}" for n in range(60_000)]}
    model = Regressor(n_estimators=20, learning_rate=0.5).fit(X, effects[shops])
    assert model.score(X, effects[shops]) > 0.99
    assert model.feature_importances_[1] == 0


def test_columns_are_matched_by_name():
    X, y = numeric_table(300)
    for names in (["age [years]", "größe €", "", "a b", "c", "d"], range(6)):
        frame = pd.DataFrame(X, columns=names)
        model = Regressor(n_estimators=10).fit(frame, y)
        shuffled = frame.iloc[:, ::-1].assign(extra=[[1]] * 300)
        assert np.array_equal(model.predict(shuffled), model.predict(X))
        assert np.array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))


def test_an_absent_column_is_named_with_its_likely_new_name():
    model = one_tree().fit({"age": [1, 2], "income": [3, 4], "town": ["a", "b"]}, [0, 1])
    message = "X lacks 1 of the 3 columns seen in fit: 'income'. Rename 'Income' if it is that"
    with pytest.raises(ValueError, match=message):
        model.predict({"age": 1, "Income": 3, "town": "a"})


@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000.0 + np.arange(60),
        10**12 + np.arange(60),
        2**62 + np.arange(60),
        np.uint64(2**64 - 100) + np.arange(60, dtype=np.uint64),
        1_700_000_000 * 10**9 + np.arange(60) * 10**8,
        np.datetime64("2024-01-01", "ns") + np.arange(60),
        np.datetime64("9999-01-01") + np.arange(60),
        np.arange(60).astype("m8[ns]"),
        np.arange(60) * 5e-324,
        pd.array([None, *range(2**62, 2**62 + 59)], "Int64"),
        pl.Series([None, *range(2**62, 2**62 + 59)]),
        [Decimal(2**62 + step) for step in range(60)],
        [dt.time(3, minute) for minute in range(60)],
    ],
)
def test_a_step_between_close_values_is_found(values):
    y = (np.arange(60) >= 31).astype(float)
    np.testing.assert_allclose(
        one_tree(max_depth=1).fit({"x": values}, y).predict({"x": values}), y, atol=1e-6
    )


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_threshold_parts_its_neighbours_as_it_reads(values):
    model = one_tree().fit(np.sort(values)[:, None], [0, 1])
    threshold = floats_of_keys(model.model_.nodes["threshold"][:1])[0]
    with np.errstate(over="ignore"):
        near = np.array([*values, threshold, *np.nextafter(threshold, [-np.inf, np.inf])])
    assert min(values) <= threshold < max(values)
    assert np.array_equal(model.predict(near[:, None]) > 0.5, near > threshold)


@given(seed=st.integers(0, 10**6), max_bins=st.sampled_from([2, 15, 16, 17, 100, 255, 256, 700]))
def test_partition_on_codes_agrees_with_raw_thresholds(seed, max_bins):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((900, 3)).round(rng.integers(0, 4))
    X[rng.random(X.shape) < 0.2] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0])
    model = one_tree(max_bins=max_bins, max_depth=12).fit(X, rng.normal(size=900))
    nodes, leaves = model.model_.nodes, model.apply(X)[:, 0]
    is_leaf = nodes["feature"] < 0
    assert np.array_equal(
        np.bincount(leaves, minlength=len(nodes))[is_leaf], nodes["cover"][is_leaf]
    )
    assert len(np.unique(nodes["threshold"][nodes["feature"] == 0])) <= max_bins


def test_bins_hold_equal_weight_and_a_common_value_has_its_own():
    x = np.concatenate([np.zeros(5000), np.random.default_rng(0).normal(size=5000)])
    sizes = np.sort(
        np.unique(one_tree(max_bins=21).fit(x[:, None], x).apply(x[:, None]), return_counts=True)[1]
    )
    assert len(sizes) == 21
    assert 5000 <= sizes[-1] < 5130
    assert 120 < sizes[0] <= sizes[-2] < 380


def test_an_instant_is_the_same_in_any_unit_or_zone():
    X, y = mixed_table()
    X["when"] = X["when"].dt.as_unit("ns").dt.tz_localize("UTC")
    model = Regressor(n_estimators=40).fit(X, y)
    for when in (
        X["when"].dt.as_unit("s"),
        X["when"].dt.tz_convert("Asia/Kathmandu"),
        X["when"].dt.tz_localize(None),
        [moment.isoformat() for moment in X["when"].dt.tz_convert("America/Lima")],
    ):
        assert np.array_equal(model.predict(X.assign(when=when)), model.predict(X))
    assert model.feature_importances_.shape == (6,)


def test_calendar_parts_are_local_and_carry_into_the_future():
    when = pd.date_range("2023-01-01", "2025-01-01", freq="h", tz="Europe/Berlin")
    y = (when.hour == 9) + 2.0 * (when.day_of_week == 6)
    model = one_tree(max_depth=4).fit(pd.DataFrame({"when": when[:9000]}), y[:9000])
    later = pl.from_pandas(pd.DataFrame({"when": when[9000:].tz_convert("UTC")}))
    np.testing.assert_allclose(model.predict(later), y[9000:], atol=1e-4)
    with pytest.raises(ValueError, match="had the time zone Europe/Berlin"):
        model.predict({"when": dt.datetime(2025, 1, 1)})


def test_a_missing_value_alone_can_separate_two_classes():
    X = np.array([[0.0], [np.nan]])
    model = hb.GradientBoostingClassifier().fit(X, ["A", "B"])
    assert model.predict([[0.0], [np.nan], [np.inf]]).tolist() == ["A", "B", "A"]


@pytest.mark.parametrize("heavy", [0, 1])
@pytest.mark.parametrize(("values", "unseen"), [([1.0, 2.0], [np.nan]), (["a", "b"], [None, "z"])])
def test_what_training_never_saw_goes_with_the_heavier_child(values, unseen, heavy):
    model = one_tree().fit({"x": values}, [0, 1], [3 - 2 * heavy, 1 + 2 * heavy])
    np.testing.assert_allclose(model.predict({"x": unseen}), heavy, atol=1e-6)


def test_columns_that_say_nothing_fit_as_they_are():
    X = {"empty": [None] * 50, "same": [1] * 50, "text": ["a"] * 50}
    np.testing.assert_allclose(Regressor().fit(X, np.arange(50)).predict(X), 24.5)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.arange(3), "Reshape your data"),
        (np.empty((3, 0)), "no columns"),
        ([[1, 2], [3], [4, 5]], "Row 1 of X has 1 values"),
        ({"a": [1, 2, 3], "b": [1]}, "'b' has 1 values"),
        (pd.DataFrame(np.eye(3), columns=["a", "b", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"a": [1.5, "?", 2.5]}), r"'a' mixes values such as 1.5 with '\?' at row 1"),
        (pl.DataFrame({"a": [[1], [2], [3]]}), "'a' holds a list at row 0"),
        (scipy.sparse.csr_matrix(([1.0], [99], [0, 1, 1, 1]), (3, 3)), "damaged sparse matrix"),
        (scipy.sparse.csr_matrix((3, 2**40)), "the limits are"),
    ],
)
def test_a_bad_table_gets_an_error_that_names_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        Regressor().fit(X, [1, 2, 3])


def test_a_column_of_another_kind_at_prediction_is_named():
    model = one_tree().fit({"size": [1.5, 2.5]}, [0, 1])
    with pytest.raises(ValueError, match="'size' must hold numbers, but has 'large' at row 1"):
        model.predict({"size": ["2.5", "large"]})


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(list("abcde"))], ids=str)
@pytest.mark.parametrize("late", [[], [None], ["e", None, "a"]])
def test_a_long_polars_column_keeps_its_text(dtype, late):
    texts = [*np.random.default_rng(0).choice(list("dca"), 9000).tolist(), *late]
    assert list(plain_values(from_sequence(pl.Series(texts, dtype=dtype), "X"))) == texts


@pytest.mark.parametrize("n_rows", [0, 3, 9000])
def test_columns_of_many_categories_keep_their_text(n_rows):
    categories = [f"n{number}" for number in range(5000)]
    texts = (
        np.random.default_rng(0).choice(np.array([*categories, *[None] * 2000]), n_rows).tolist()
    )
    chunked = pa.chunked_array([texts[:2], texts[2:]], pa.string())
    for column in (
        pd.Series(pd.Categorical(texts, categories)),
        pd.Series(pd.arrays.ArrowStringArray(chunked)),
        pl.Series(texts, dtype=pl.String),
        chunked,
    ):
        assert list(plain_values(from_sequence(column, "X"))) == texts


def test_a_tall_frame_of_separate_arrays_is_not_copied():
    columns = {name: np.arange(20_000.0) for name in "ab"}
    table = as_table(pd.DataFrame(columns, copy=False))
    assert np.shares_memory(table.column(1).values, columns["b"])
    assert as_table(pd.DataFrame(columns)).matrix is not None


@pytest.mark.parametrize("zone", ["UTC", "Australia/Lord_Howe", "America/St_Johns"])
@pytest.mark.parametrize("n_days", [400, 40_000])
def test_calendar_parts_are_those_of_pandas(zone, n_days):
    seconds = np.random.default_rng(0).integers(n_days * 86_400, size=20_000) + 1_400_000_000
    instants = np.append(seconds.view("M8[s]"), np.datetime64("NaT", "s"))
    # By name, pandas 2 would take pytz's zone, which has no summer time after 2037.
    rules = ZoneInfo(zone)
    local, calendar = (
        pd.Series(instants).dt.tz_localize("UTC").dt.tz_convert(rules).dt,
        Calendar(instants, zone),
    )
    hours = (local.hour * 3600 + local.minute * 60 + local.second) / 3600
    expected = local.month, local.day, local.day_of_year, local.day_of_week, hours
    for name, values in zip(CALENDAR_PARTS, expected, strict=True):
        np.testing.assert_array_equal(calendar.part(name), values)


@pytest.mark.parametrize("form", [pd.DataFrame.copy, pl.from_pandas], ids=["pandas", "polars"])
def test_a_frame_of_one_row_is_predicted_as_it_is_in_a_batch(form):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "single": np.where(rng.random(200) < 0.2, np.nan, rng.random(200)).astype(np.float32),
            "whole": pd.array(rng.choice(np.array([1, 2, 7, None]), 200), "Int64"),
            "flag": rng.random(200) < 0.5,
            "text": rng.choice(np.array(["a", "b", "c", None]), 200),
        }
    )
    model = hb.DecisionTreeRegressor().fit(X, rng.random(200))
    new = form(X.assign(spare=pd.Timestamp("2020")).iloc[:40, ::-1])
    assert [model.predict(new[row : row + 1])[0] for row in range(40)] == list(model.predict(new))
    with pytest.raises(ValueError, match="more than one column named 'flag'"):
        model.predict(pd.concat([X, X["flag"]], axis=1)[:1])


@pytest.mark.parametrize("holder", [pa.chunked_array, lambda chunks: pl.Series(chunks[0])])
@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        (pa.decimal128(9, 2), [Decimal("1.25"), Decimal(-3)], [1.25, -3]),
        (pa.decimal128(20), [Decimal(2**62 + 1), Decimal(0)], [2**62 + 1, 0]),
        (pa.string_view(), ["a", None, "b" * 20], ["a", None, "b" * 20]),
    ],
)
def test_arrows_decimals_and_views_are_read(holder, kind, cells, expected):
    column = from_sequence(holder([pa.array(cells, kind)]), "It")
    assert plain_values(column).tolist() == expected

"""Arrow text, looked up in place, against a Python dictionary."""

import gc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.features import keys_of
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.data import category_lookup, series
from hornbeam.data.extraction import extract
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.table import as_table


def chunked(kind):
    def make(cells):
        half = len(cells) // 2
        parts = [["before", None, "it", *cells[:half], "after"], [], cells[half:]]
        first, *rest = (pa.array(part, kind) for part in parts)
        return pa.chunked_array([first[3:-1], *rest], kind)

    return make


def in_polars(cells):
    first = pl.Series(["longer than a view holds", None, *cells[:3]], dtype=pl.String)[2:]
    return pl.DataFrame({"k": first.append(pl.Series(cells[3:], dtype=pl.String))})


def in_categories(cells, n_spare=0):
    categories = pd.Index([*{*cells} - {None}, *map("spare {}".format, range(n_spare))], "string")
    return pd.DataFrame({"k": pd.Categorical(cells, categories.astype("string[pyarrow]"))})


FORMS = {
    "small": lambda cells: pa.table({"k": chunked(pa.string())(cells)}),
    "large": lambda cells: pa.table({"k": chunked(pa.large_string())(cells)}),
    "views": lambda cells: pa.table({"k": chunked(pa.string_view())(cells)}),
    "polars": in_polars,
    "pandas": lambda cells: pd.DataFrame({"k": pd.array([None, *cells], "string[pyarrow]")})[1:],
    "pandas arrow": lambda cells: pd.DataFrame({"k": pd.array(cells, pd.ArrowDtype(pa.string()))}),
    "categories": in_categories,
    "spare categories": lambda cells: in_categories(cells, 9000),
}
# Long texts that differ only in the middle, and short ones only in length.
TEXTS = st.text("a\0é", max_size=14) | st.text("ab", max_size=18).map("{:x^26}".format)


def assert_keys_are_positions(X, cells, categories, n_jobs=1):
    kind, table = Categories(tuple(sorted(categories))), as_table(X)
    assert table.texts(0) is not None
    features = extract(table, Schema(1, ("k",), {0: kind}), np.arange(1), np.arange(1), n_jobs)
    assert keys_of(features, 0).tolist() == [kind.positions.get(cell, MISSING) for cell in cells]


@pytest.mark.parametrize("form", FORMS)
@given(cells=st.lists(st.none() | TEXTS, max_size=40), others=st.sets(TEXTS, max_size=9))
def test_text_has_the_key_of_its_category(form, cells, others):
    categories = {*cells[::2], *others, "\ud800"} - {None}
    assert_keys_are_positions(FORMS[form](cells), cells, categories)


@pytest.mark.parametrize("form", ["small", "polars", "categories"])
def test_threads_share_long_columns_of_many_categories(form, monkeypatch):
    monkeypatch.setattr(category_lookup, "_TASKS_BETWEEN_INTERRUPTS", 3)
    numbers = np.random.default_rng(0).integers(30_000, size=60_000).tolist()
    cells = [f"customer {n}{' of old' * (n % 4)}" if n % 9 else None for n in numbers]
    assert_keys_are_positions(FORMS[form](cells), cells, {*cells[:9000]} - {None}, 3)


def test_a_lookup_keeps_neither_the_column_nor_the_model():
    gc.collect()
    before = pa.total_allocated_bytes(), len(category_lookup._made)
    cells = ["a", "b" * 40, None] * 99
    assert_keys_are_positions(FORMS["large"](cells), cells, {"a"})
    gc.collect()
    assert (pa.total_allocated_bytes(), len(category_lookup._made)) == before


def test_a_frame_that_is_changed_between_calls_is_read_again():
    X = pd.DataFrame({"k": pd.Categorical(["a", "b"] * 20), "x": np.arange(40.0), "t": "c"})
    model = hb.DecisionTreeRegressor().fit(X, [0, 1] * 20)
    assert model.predict(X).tolist() == [0, 1] * 20
    X["k"] = X["k"].cat.rename_categories(["b", "a"])
    assert model.predict(X).tolist() == model.predict(X[["t", "x", "k"]]).tolist() == [1, 0] * 20


def test_columns_can_be_had_without_the_private_method_of_pandas():
    frame = SimpleNamespace(iloc=pd.DataFrame({"a": [1.0], "b": [2]}).iloc)
    assert list(series.stored_in_pandas(frame, 1)) == [2]

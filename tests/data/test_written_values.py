"""A value reads the same from a file and from a frame, and its unit or zone is never dropped."""

import datetime as dt
import io
import sqlite3
from contextlib import closing
from pathlib import Path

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
from hornbeam.core.text import are_canonical, canonical
from hornbeam.data.columns import number_texts
from hornbeam.data.extraction import extract
from hornbeam.data.files import text
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.table import as_table
from hornbeam.data.written import parse_dates
from tests import saved
from tests.helpers import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Tree = hb.DecisionTreeRegressor
HOLDERS = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dict": dict,
    "records": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "batches": lambda columns: [pa.table(columns)[:1], pa.table(columns)[1:]],
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, cells, has_target=False):
    target = {"y": np.arange(len(cells)) + 0.5} if has_target else {}
    pd.DataFrame({"x": cells} | target).to_csv(name, index=False)
    return name


def read(cells, **options):
    return hb.read_table(write("cells.csv", cells, True), **options)["x"].tolist()


def fit_command(run):
    arguments = "fit train.csv --target y --model tree --no-score -o m.hb"
    status, _, error = run(*arguments.split())
    assert status == 0, error
    return hb.load("m.hb")


def fit_frame(backend):
    table = hb.read_table("train.csv", backend=backend)
    X = table.drop_columns("y") if backend == "pyarrow" else table.drop(columns="y")
    return Tree().fit(X, table["y"])


FITS = {
    "command": fit_command,
    "path": lambda run: Tree().fit("train.csv", "y"),
    "pandas": lambda run: fit_frame("pandas"),
    "arrow": lambda run: fit_frame("pyarrow"),
    "text": lambda run: Tree().fit(pd.read_csv("train.csv"), "y"),
}
PREDICTIONS = [
    lambda model: model.predict("new.csv"),
    lambda model: model.predict(hb.read_table("new.csv", model=model)),
    lambda model: model.predict(hb.scan_table("new.csv", model=model)),
    lambda model: model.predict(pd.read_csv("new.csv", dtype=str)),
]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%MZ", " %Y/%m/%d"])
def test_iso_dates_held_as_text_are_dates(holder, form):
    days = pd.date_range("2024-01-01", periods=90, tz="UTC" if "Z" in form else None, unit="us")
    y = np.append(days.day_of_week + np.arange(90) / 9, 0)
    texts = HOLDERS[holder]({"day": [*days.strftime(form), "N/A"]})
    dates = pd.DataFrame({"day": [*days, None]})
    model = Tree().fit(texts, y)
    assert_same_model(model, Tree().fit(dates, y))
    assert model.predict(texts).tolist() == model.predict(dates).tolist()


@given(
    st.lists(
        st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)), min_size=1, max_size=5
    ),
    st.sampled_from(["", "Z", "+00:00", "+05:45", "-03", "-09:30"]),
    st.sampled_from([[], ["NA"]]),
)
def test_a_time_is_the_same_instant_in_a_frame_and_in_a_file(moments, zone, missing):
    cells = [moment.isoformat() + zone for moment in moments] + missing
    found = hb.read_table(io.StringIO("\n".join(["x", *cells])), backend="pyarrow")
    times, has_offsets = parse_dates(number_texts(cells), "x")
    np.testing.assert_array_equal(times.values, found["x"].to_numpy())
    assert has_offsets == bool(as_table(found).units) == (zone not in ("", "Z", "+00:00"))


def test_dates_as_text_order_the_rows_that_are_held_out(run):
    days, y = pd.date_range("2024-01-01", periods=200)[::-1], np.arange(200.0) % 7
    parsed, written = (
        hb.GradientBoostingRegressor().fit(pd.DataFrame({"day": day, "y": y}), "y", time="day")
        for day in (days, days.strftime("%Y-%m-%d"))
    )
    assert_same_model(parsed, written)
    pd.DataFrame({"day": days.astype(str), "y": y}).to_parquet("t.parquet")
    arguments = "fit t.parquet --target y --time day --model tree -o m.hb"
    assert run(*arguments.split())[0] == 0
    assert isinstance(hb.load("m.hb").model_.schema.kinds[0], Instants)


def test_dates_that_are_declared_categories_stay_categories():
    days, y = ["2024-01-01", "2024-01-02", "2024-01-03"], [1, 2, 3]
    path = write("train.csv", days, True)
    for model in (
        Tree(categorical_features=["x"]).fit({"x": days}, y),
        Tree().fit(pd.DataFrame({"x": days}, dtype="category"), y),
        Tree().fit(pl.DataFrame({"x": days}).cast(pl.Categorical), y),
        Tree().fit(hb.scan_table(path, text="x"), "y"),
        Tree().fit(hb.read_table(path, text="x"), "y"),
    ):
        assert model.model_.schema.kinds == {0: Categories(tuple(days))}
        assert np.diff(model.predict({"x": days})).tolist() == [1, 1]


def test_a_word_among_dates_is_refused_with_its_row():
    days = [f"2024-01-{day:02}" for day in range(1, 9)]
    with pytest.raises(ValueError, match=r"'soon' at row 8.*categorical_features"):
        Tree().fit({"x": [*days, "soon"]}, range(9))


@pytest.mark.parametrize(
    "form",
    [
        *(f"{sign}{{}}" for sign in ("$", "US$", "R$ ", "A$", "HK$", "USD ", "CHF ", "Rs. ", "₩")),
        *("kr {}", "Rp{}", "RM{}", "{} EUR", "{} zł", "{}€"),
    ],
)
def test_amounts_with_a_currency_are_numbers(form):
    values = [1000.5 * number for number in range(1, 9)]
    cells = [form.format(f"{value:,.2f}") for value in values]
    assert read([*cells, f"({cells[0]})", f"-{cells[1]}"]) == [*values, -1000.5, -2001]
    from_text = Tree().fit({"x": cells}, range(8))
    assert from_text.predict({"x": values}).tolist() == list(range(8))


@pytest.mark.parametrize(
    "cells",
    [
        [f"A{number}" for number in range(10, 60)],
        [f"RM{number}" for number in range(101, 160)],
        [f"{number}B" for number in range(1, 60)],
        ["CAD 101", "CAD 205"],
        ["USD001", "USD002"],
        ["R10.1", "R10.10", "R11.25"],
        ["4K", "8K"],
        [f"4711-{number}-35" for number in range(20, 60)],
    ],
    ids=lambda cells: cells[0],
)
def test_codes_stay_categories(cells):
    assert read(cells) == cells
    assert set(Tree().fit({"x": cells}, range(len(cells))).model_.schema.kinds[0].levels) == {
        *cells
    }


def test_a_word_among_amounts_does_not_make_them_categories():
    with pytest.raises(ValueError, match="'unknown' on line 4"):
        read(["USD 1.50", "USD 2.50", "unknown"])


def test_measurements_as_text_are_numbers_but_versions_are_not():
    sizes = [*(f"{number}.25" for number in range(30)), "?"]
    assert Tree().fit({"x": sizes}, range(31)).predict({"x": [3.3, None]}).tolist() == [3, 30]
    versions = [f"1.{number}" for number in range(30)]
    assert Tree().fit({"x": versions}, range(30)).is_categorical_.tolist() == [True]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["950", "1.1K", "2M", "1.5bn"], [950, 1100, 2e6, 1.5e9]),
        (["950", "951", "952", "1.1k"], [950, 951, 952, 1100]),
        (["$1.5m", "($200K)", "$3 million"], [1.5e6, -2e5, 3e6]),
        (["1.5M EUR", "€20"], [1.5e6, 20]),
        (["293.5 K", "300 K"], [293.5, 300]),
        (["1.5m", "2m"], [1.5, 2]),
        (["USD 5", "US$7", "usd 2.50"], [5, 7, 2.5]),
        (["250K", "1M"], [250_000, 10**6]),
        (["Rp5000", "Rp7K"], [5000, 7000]),
    ],
)
def test_a_multiplier_is_part_of_the_value(cells, expected):
    assert read(cells) == expected


@given(st.integers(1, 10**6), st.sampled_from([("K", 10), ("M", 10**4), ("bn", 10**7)]))
def test_a_multiplier_adds_no_rounding(cents, multiplier):
    suffix, factor = multiplier
    content = f"x,y\n${cents // 100}.{cents % 100:02}{suffix},1\n"
    assert hb.read_table(io.StringIO(content))["x"].tolist() == [cents * factor]


@pytest.mark.parametrize(
    "cells", [["$5", "$6", "€7"], ["5%", "6%", "7"], ["USD 5", "USD 6", "EUR 7"]]
)
def test_a_column_has_one_unit(cells):
    with pytest.raises(ValueError, match=f"'{cells[2]}' on line 4"):
        read(cells)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("form", "alike", "unlike"),
    [
        ("{}.5 kg", ["20.5 KG", "20.5"], ["45.2 lb", "20.5K", "20%"]),
        ("€{}.50", ["EUR 20.50", "20.5", "€0.0205K"], ["$20.50", "20.50 GBP"]),
        ("{}.5K", ["0.0205M", "20500"], ["20.5 kg", "20.5 M"]),
        ("{}.5%", ["20.5 %", "0.205"], ["20.5", "$20"]),
    ],
)
def test_a_unit_that_differs_from_trainings_is_converted_or_refused(run, fit, form, alike, unlike):
    write("train.csv", [form.format(number) for number in range(40)], True)
    model = FITS[fit](run)
    for predict in PREDICTIONS:
        for cell in alike:
            write("new.csv", [cell])
            assert predict(model).tolist() == [20.5], cell
        for cell in unlike:
            write("new.csv", [cell])
            with pytest.raises(ValueError, match=r"'x' .* but has .* (line 2|row 0)"):
                predict(model)


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_table_that_was_read_without_the_model_keeps_its_unit(n_rows):
    model = Tree().fit(write("train.csv", ["1.5 kg", "2.5 kg"], True), "y")
    for read_alone in (hb.read_table, hb.scan_table):
        with pytest.raises(ValueError, match="in 'kg' in fit, but was read as numbers in 'lb'"):
            model.predict(read_alone(write("new.csv", ["3.5 lb"] * n_rows)))


def test_percentages_match_a_model_of_fractions_but_not_one_of_points():
    write("new.csv", ["30%"])
    assert Tree().fit({"x": [0.1, 0.3, 0.5]}, [1, 2, 3]).predict("new.csv").tolist() == [2]
    with pytest.raises(ValueError, match="no unit in training, but has '30%' on line 2"):
        Tree().fit({"x": [10, 30, 50]}, [1, 2, 3]).predict("new.csv")


def test_a_target_in_another_unit_is_refused(run):
    for name, sign in (("train.csv", "$"), ("new.csv", "€")):
        Path(name).write_text("x,y\n" + "".join(f"{n},{sign}{n}.5\n" for n in range(9)), "utf-8")
    fit_command(run)
    status, _, error = run("evaluate", "m.hb", "new.csv")
    assert (status, "'y' held numbers in '$' in training" in error) == (1, True)


def test_an_earlier_model_still_reads_a_multiplier_as_it_was_trained():
    hb.load(saved.FOLDER / "tree-of-levels.hb").save("m.hb")
    assert not hb.load("m.hb").model_.schema.expands_multipliers
    model = hb.load(saved.FOLDER / "from-xgboost.hb")
    found = hb.read_table(io.StringIO("größe,count\n1.5K,1\n"), model=model)
    assert found["größe"].tolist() == [1.5]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M"])
@pytest.mark.parametrize(
    ("trained", "alike", "unlike"),
    [("+09:00", ["+09:00"], ""), ("", ["", "Z"], "+09:00"), ("Z", ["", "+00:00"], None)],
)
def test_a_time_is_never_shifted_by_a_zone_that_one_side_lacks(
    run, fit, form, trained, alike, unlike
):
    hours = pd.date_range("2023-06-01", periods=30, freq="h").strftime(form)
    write("train.csv", hours + trained, True)
    model = FITS[fit](run)
    for predict in PREDICTIONS:
        for zone in alike:
            write("new.csv", [hours[12] + zone])
            assert predict(model).tolist() == [12.5]
        if unlike is not None:
            write("new.csv", [hours[12] + unlike])
            with pytest.raises(ValueError, match="could be local or UTC"):
                predict(model)


def test_an_offset_that_comes_late_is_still_seen():
    cells = ["2024-01-01T10:00:00+00:00"] * 500 + ["2024-07-01T10:00:00+01:00"]
    model = Tree().fit(write("train.csv", cells, True), "y")
    with pytest.raises(ValueError, match="had UTC offsets in fit"):
        model.predict({"x": ["2024-07-01 10:00"]})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_size", [63, 2**21])
@pytest.mark.parametrize(("row", "line"), [(0, 3), (1, 3), (50, 52), (99, 101)])
def test_a_byte_that_does_not_fit_is_an_error_with_its_line(
    monkeypatch, end, block_size, row, line
):
    monkeypatch.setattr(text, "BLOCK_SIZE", block_size)
    lines = [b"city,x", *["Zürich,1".encode()] * 100]
    lines[1 + row] = b"Z\xc3,1"
    with pytest.raises(ValueError, match=f"Line {line} .*one encoding"):
        hb.read_table(io.BytesIO(end.encode().join(lines)))


@given(
    st.lists(st.text("aéß€", min_size=1, max_size=30), min_size=1, max_size=9),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    st.integers(16, 99),
)
def test_a_file_in_one_encoding_is_read_wherever_its_blocks_end(names, encoding, block_size):
    names = ["Köln", *names]
    content = "\ufeff" * (encoding == "utf-16-be") + "a,b\n" + "".join(f"{n},ö\n" for n in names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_SIZE", block_size)
        assert hb.read_table(io.BytesIO(content.encode(encoding)))["a"].tolist() == names


def test_another_encoding_can_be_named():
    Path("t.csv").write_bytes("a,b\n東京,1\n".encode("shift-jis"))
    assert hb.read_table("t.csv", encoding="shift-jis")["a"].tolist() == ["東京"]
    with pytest.raises(ValueError, match="encoding 'klingon' is unknown"):
        hb.read_table("t.csv", encoding="klingon")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1,1\n,\n3,3\n", [1, 2, 3]),
        ('a,b\n,\n3,\n"",""\n\n1,1\n , \n', [2, 3, 2, 1, 2]),
        ("a,b\n1,1\n\nSouth,\n,\na,b\n,\n3,3\n", [1, 2, 3]),
        ("n,a\nx,1\ny,3\nz,3\nTotal,7\n,\n", [1, 3, 3]),
        ('a\n\n1\n\n""\n3\n\n', [2, 1, 2, 2, 3]),
    ],
)
def test_each_row_of_a_file_gets_a_prediction(run, content, expected):
    model = Tree().fit({"a": [1, None, 3]}, [1, 2, 3])
    model.save("m.hb")
    Path("new.csv").write_text(content)
    assert [predict(model).tolist() for predict in PREDICTIONS[:3]] == [expected] * 3
    for command in ("predict", "explain"):
        lines = run(command, "m.hb", "new.csv")[1].splitlines()[1:]
        assert [float(line.split(",")[0]) for line in lines] == expected


@pytest.mark.parametrize("holder", HOLDERS)
def test_categories_match_however_they_were_padded_or_saved(holder):
    model = Tree().fit({"x": ["Private", " State ", "Köln", "01234", "7", "true"]}, range(6))
    cells = [" Private", "State", "Ko\u0308ln", "1234", "7.0", "TRUE"]
    assert model.predict(HOLDERS[holder]({"x": cells})).tolist() == list(range(6))
    assert [model.predict({"x": cell})[0] for cell in cells] == list(range(6))
    assert model.predict(write("new.csv", cells)).tolist() == list(range(6))


def test_padding_makes_no_new_category_in_training_or_in_sql():
    cells = ["a", " a", "b ", "b", "", "c"]
    model = Tree().fit({"x": cells}, np.arange(6) + 0.5)
    assert_same_model(model, Tree().fit(write("train.csv", cells, True), "y"))
    model.export("m.sql", dialect="sqlite", table="t")
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame({"x": cells}).to_sql("t", database, index=False)
        found = [row[-1] for row in database.execute(Path("m.sql").read_text())]
    assert found == model.predict({"x": cells}).tolist() == [1, 1, 3, 3, 4.5, 5.5]


SPELLINGS = st.text(" \t\u00a0-0017.,o\u0308", max_size=5) | st.sampled_from(["true", "False"])


@given(st.lists(SPELLINGS, max_size=2))
def test_the_quick_look_passes_only_texts_that_need_no_change(texts):
    assert not are_canonical(texts) or list(map(canonical, texts)) == texts


@given(st.sets(SPELLINGS, max_size=9), SPELLINGS, st.sampled_from([pa.string(), pa.string_view()]))
def test_text_in_arrow_is_matched_as_any_other_is(categories, cell, arrow_type):
    kind, first = Categories(tuple(sorted(categories))), np.arange(1)
    expected = MISSING if kind.find(cell) is None else kind.find(cell)
    for X in (
        {"x": [cell]},
        pl.DataFrame({"x": [cell]}),
        pa.table({"x": pa.array([cell], arrow_type)}),
    ):
        features = extract(as_table(X), Schema(1, ("x",), {0: kind}), first, first)
        assert keys_of(features, 0).tolist() == [expected]


@pytest.mark.parametrize("usual", ["{}", "{}.0", "{}.5"])
@pytest.mark.parametrize("odd", ["00123", " 007", "01", "0.5", "1e3", "9" * 25, "$5", "NA"])
def test_a_columns_type_does_not_depend_on_row_order(usual, odd):
    cells = [usual.format(number) for number in range(400)]
    early, late = read([odd, *cells]), read([*cells, odd])
    assert repr(early) == repr([late[-1], *late[:-1]])
    scanned = hb.scan_table("cells.csv")["x"]
    assert scanned[:-1].tolist() == late[:-1]


@pytest.mark.parametrize("cell", ["fragile", "2024-01-01", "1.234", "5 kg"])
def test_a_column_that_was_empty_in_training_takes_any_value(run, cell):
    Path("train.csv").write_text("x,note,y\n" + "".join(f"{n},,{n}.5\n" for n in range(60)))
    Path("new.csv").write_text(f"x;note;y\n3;{cell};3.5\n4;7;4.5\n")
    model = fit_command(run)
    assert run("predict", "m.hb", "new.csv")[1].split() == ["prediction", "3.5", "4.5"]
    assert [run(name, "m.hb", "new.csv")[0] for name in ("explain", "evaluate")] == [0, 0]
    assert run("export", "m.hb", "-o", "m.sql", "--verify", "new.csv")[0] == 0
    assert [predict(model).tolist() for predict in PREDICTIONS[:3]] == [[3.5, 4.5]] * 3


@pytest.mark.parametrize(
    "labels", [["0", 0, "1", 1], [1.0, "1.0", 2, 2], [True, "True", "no", "no"]]
)
@pytest.mark.parametrize("estimator", [hb.DecisionTreeClassifier, hb.GradientBoostingClassifier])
def test_labels_that_differ_only_in_type_are_refused(estimator, labels):
    with pytest.raises(ValueError, match=r"at row \d and the text .* Give all labels one type"):
        estimator().fit(np.eye(4), pd.Series(labels, dtype=object))


def test_whole_numbers_that_pandas_left_as_text_for_a_marker_are_numbers():
    cells = [*map(str, range(0, 990, 10)), "?"]
    assert Tree().fit({"x": cells}, range(100)).predict({"x": "501"}).tolist() == [50]


@pytest.mark.parametrize("ending", [" - 10:00", " EST", " login ok"])
def test_text_that_only_starts_with_a_date_is_a_category(ending):
    cells = [f"2020-01-{day:02} 09:00{ending}" for day in range(1, 29)]
    assert Tree().fit({"x": cells}, range(28)).is_categorical_.tolist() == [True]

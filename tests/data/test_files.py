import datetime as dt
import gzip
import io
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import narwhals as nw
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

import hornbeam as hb
from hornbeam.data.columns import plain_values
from hornbeam.data.files import parquet, text
from hornbeam.data.files.reading import read_batches, read_table
from hornbeam.data.files.request import Request
from hornbeam.data.files.spellings import parse_date, parse_number
from tests.helpers import mixed_table
from tests.systems import child_process

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(content, **options):
    return hb.read_table(
        io.BytesIO(content.encode() if type(content) is str else content), **options
    )


def cells(content, **options):
    return read(content, backend="pyarrow", **options).to_pydict()


def column(*values, **options):
    return cells("x;y\n" + "".join(f"{value};y\n" for value in values), **options)["x"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 64)
    monkeypatch.setattr(text, "HEAD_LENGTH", 200)


def orders():
    X, y = mixed_table(250)
    X["size"] = (X["size"] * 2000).round(2)
    X["when"] = X["when"].dt.as_unit("us")
    X["country"] = np.where(y > 3, "NA", "DE")
    X["postcode"] = np.where(X["count"] > 4, "01234", "1234")
    return X.assign(days=y.round(1))


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_sizes(frame, form, point=".", group=","):
    def spell(size):
        return form.format(size).replace(".", point).replace("_", group) if size == size else ""

    return frame.assign(size=frame["size"].map(spell))


def as_workbook(*sheets, **options):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for number, frame in enumerate(sheets):
            frame.to_excel(book, sheet_name=f"S{number}", index=False, **options)
    return content.getvalue()


SAVED_AS = {
    "clean": as_csv,
    "tabs": lambda f: as_csv(f, sep="\t"),
    "bars": lambda f: as_csv(f, sep="|"),
    "all quoted": lambda f: as_csv(f, quoting=1),
    "decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: as_csv(f, decimal=","),
    "thousands": lambda f: as_csv(with_sizes(f, "{:_.2f}")),
    "dotted thousands": lambda f: as_csv(with_sizes(f, "{:_.2f}", ",", "."), sep=";", decimal=","),
    "spaced thousands": lambda f: as_csv(with_sizes(f, "{:_.2f} €", ",", "\u202f"), sep=";"),
    "units": lambda f: as_csv(with_sizes(f, "{:.2f} kg")),
    "whole floats": lambda f: as_csv(f.astype({"count": float})),
    "byte order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "Windows": lambda f: as_csv(f, lineterminator="\r\n").encode("cp1252"),
    "old Mac": lambda f: as_csv(f, lineterminator="\r"),
    "split accents": lambda f: as_csv(f).replace("ö", "o\u0308"),
    "titles": lambda f: "days,,,,,,,,\nExported:,today\nRows:,300\n\n" + as_csv(f),
    "group names": lambda f: "Order,,,Shop,,,,,\n" + as_csv(f),
    "separator line": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "empty rows": lambda f: as_csv(f).replace("\n", "\n\n,,,,,,,,\n  \n", 5),
    "joined": lambda f: "North\n" + as_csv(f[:99]) + "\nSouth,,,,,,,,\n" + as_csv(f[99:]),
    "totals": lambda f: as_csv(f) + f"Total,{f['count'].sum()},,,,,,,\n",
    "spaces": lambda f: as_csv(f).replace(",", " , "),
    "aligned": lambda f: as_csv(f, quoting=1).replace('","', '" ,   "'),
    "row numbers": lambda f: f.to_csv(),
    "last separators": lambda f: as_csv(f, lineterminator="\r").replace("\r", ",\n"),
    "marked gaps": lambda f: as_csv(f.assign(size=f["size"].astype(object).fillna("#N/A"))),
    "day first": lambda f: as_csv(f, date_format="%d/%m/%Y %H:%M"),
    "month first": lambda f: as_csv(f, date_format="%m/%d/%y %I:%M %p"),
    "named months": lambda f: as_csv(f, date_format="%A, %B %d, %Y %H:%M"),
    "capital truths": lambda f: as_csv(f).replace("True", "TRUE").replace("False", "FALSE"),
    "gzip": lambda f: gzip.compress(as_csv(f).encode()),
    "parquet": lambda f: f.set_axis(f.index[::-1].tolist()).to_parquet(),
    "workbook": lambda f: as_workbook(pd.DataFrame({"Notes": ["x"]}), f, startrow=2, startcol=1),
}


@pytest.fixture(scope="module")
def model():
    frame = orders()
    return hb.DecisionTreeRegressor(max_depth=2).fit(frame.drop(columns="days"), frame["days"])


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_frame(form, model):
    frame = orders()
    content = SAVED_AS[form](frame)
    for options in ({}, {"target": "days", "model": model}):
        pd.testing.assert_frame_equal(read(content, **options), frame, check_exact=True)


@pytest.mark.parametrize("form", ["all quoted", "UTF-16", "Windows", "old Mac", "thousands"])
def test_no_cut_between_blocks_changes_a_cell(form, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 3002)
    monkeypatch.setattr(text, "HEAD_LENGTH", 1000)
    frame = orders()
    frame["shop"] = frame["shop"] + ('\n"€",\nx' if form != "old Mac" else "€")
    pd.testing.assert_frame_equal(read(SAVED_AS[form](frame)), frame, check_exact=True)


def test_an_accent_that_comes_late_is_still_decoded(small_blocks):
    content = "a,b\n" + "Oslo,1\n" * 100 + "Köln,2\n"
    assert cells(content.encode("cp1252"))["a"][-1] == "Köln"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("cell", ["5°C", "Café", "€ É 12", "é\x1bx", "Œ<"])
def test_a_single_cell_tells_the_encoding(cell, encoding):
    content = f"a,b\nx,{cell}"
    assert cells(content.encode(encoding))["b"] == [cell]


def test_an_inch_sign_opens_no_quote(small_blocks):
    content = 'a,b\n5" disk,1\n' + '"x\ny",2\n' * 100
    assert cells(content)["a"] == ['5" disk'] + ["x\ny"] * 100


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.234", "12.5"], [1.234, 12.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,23,456.5", "1'000", "$-2", "(3.5)", "4-", "−5"], [123456.5, 1000, -2, -3.5, -4, -5]),
        (["12,5 %", "7%"], [0.125, 0.07]),
        (["1", "NA", "?", "-inf"], [1, None, None, -np.inf]),
        (["01", "12"], [1, 12]),
        (["01234", "90210"], ["01234", "90210"]),
        (["90210"] * 300 + ["01234"], ["90210"] * 300 + ["01234"]),
        (["1"] * 300 + ["2,5"], [1] * 300 + [2.5]),
        ([2**53 + 1, "", 2**64 - 1], [2**53 + 1, None, 2**64 - 1]),
        ([10**25, 10**25 + 1], [str(10**25), str(10**25 + 1)]),
        (["2024_01", "2024_02"], ["2024_01", "2024_02"]),
        (["NA", "None", "DE"], ["NA", "None", "DE"]),
        (["yes", "no"], ["yes", "no"]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["TRUE", "NA", "false"], [True, None, False]),
        (["6:30 pm", "1 days 00:00:01"], [dt.timedelta(hours=18.5), dt.timedelta(1, 1)]),
        (["1st Sept 2024", "02JAN99"], [dt.datetime(2024, 9, 1), dt.datetime(1999, 1, 2)]),
        (["2024-01-01T05:30:00+05:30"], [dt.datetime(2024, 1, 1, tzinfo=dt.UTC)]),
    ],
)
def test_cells_have_the_values_that_a_reader_would_give_them(values, expected):
    assert column(*values) == expected


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(-(10**15), 10**15))
def test_numbers_survive_both_conventions(value, whole):
    swap = str.maketrans(".,", ",.")
    for number, spelled in ((value, repr(value)), (whole, f"{whole:,}")):
        assert parse_number(spelled)[0] == parse_number(spelled.translate(swap))[1] == number


@given(st.datetimes(dt.datetime(1000, 1, 1)), st.sampled_from(["%d/%m/%Y", "%d %b %Y", "%F"]))
def test_dates_survive_their_spellings(moment, form):
    ticks = parse_date(moment.strftime(f"{form} %I:%M:%S.%f %p"))[0]
    assert np.datetime64(ticks, "us") == np.datetime64(moment)


@settings(max_examples=40)
@given(st.text('ab1.,;" \n\t-/:', max_size=40))
def test_any_text_is_a_table_or_a_value_error(content):
    try:
        table = cells(content)
    except ValueError as error:
        assert str(error).startswith("The table: ") or "More than one" in str(error)  # noqa: PT017
    else:
        assert len(next(iter(table.values()))) <= content.count("\n")


@pytest.mark.parametrize(
    ("values", "message", "option", "first"),
    [
        (["1.234", "2.500"], "'1.234' on line 2", {"decimal": "comma"}, 1234),
        (
            ["01/02/2024"],
            "'01/02/2024' on line 2",
            {"dates": "month-first"},
            dt.datetime(2024, 1, 2),
        ),
        (["1", '"\n2"', "lots", "4"], "'lots' on line 5", {"missing": ["lots"]}, 1),
        (["1.5", "2.5", "3.5", "<1", "<2", "<3"], "'<1' on line 5", {"text": ["x"]}, "1.5"),
        ([*range(50), *["unknown"] * 200], "'unknown' on line 52", {"missing": ["unknown"]}, 0),
        (["1.5 kg", "2.5 kg", "300 g"], "'300 g' on line 4", {"text": ["x"]}, "1.5 kg"),
        (["13/01/2024", "01/13/2024"], "'01/13/2024' on line 3", {"text": ["x"]}, "13/01/2024"),
    ],
)
def test_a_doubt_names_the_line_and_the_option_that_settles_it(values, message, option, first):
    ((name, value),) = option.items()
    with pytest.raises(ValueError, match=f"'x'.*{message}.*{re.escape(f'{name}={value!r}')}"):
        column(*values)
    assert column(*values, **option)[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"1\n",2\n\n3,4,5\n', "Line 5 has 3 cells, but the header has 2"),
        ('a,b\n"1\n",2\n"3,4\n5,6\n', "Line 4 has a quote that is not closed"),
        ("a,b\n1,2\n3,4\nSource: us\n", "Line 4 has 1 cell, but"),
        ("name,city\nBob,Paris,TX\nSue,Lyon,FR\n", "Line 2 has 3 cells, but the header has 2"),
        ("name,city\nBob,Paris,TX\nSue,Lyon\nAl,Rome\n", "Line 2 has 3 cells"),
        ('"a","b"\n"1",5,6\n"2",7,8\n', "Line 2 has 3 cells"),
        ("2,1,5.5\n1,?,4.5\n", "Line 1 holds values.*header=False"),
        ("a,b\n2024-01-01 10:00Z,1\n2024-01-01 11:00,2\n", "time zones, but not for .* line 3"),
        ("a,a\n1,2\n", "More than one column is named 'a'"),
        ("a,b\nx,y\n" + "x" * 2_100_000 + ",y\n", "Line 3 starts a row of over 2,000,000 bytes"),
        ("a,b\n".encode("utf-16-le"), "not text"),
        ('[{"a": 1}]', "is JSON"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (b"PAR1\x15\x00 and no more", "cannot be read"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "cannot be read"),
        (pd.DataFrame({"a": [[1]]}).to_parquet(), r"lists or records.*drop=\['a'\]"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_broken_file_gets_its_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_every_doubt_is_told_at_once():
    with pytest.raises(ValueError, match=r"(?s)'a' holds numbers.*'b' holds numbers"):
        read("a,b\n1,1\n2,2\nx,y\n")


def test_one_column_settles_the_convention_of_another():
    found = cells("a;b;c;d\n1.234;1,5;01/02/2024;13/02/2024\n")
    assert (found["a"], found["c"]) == ([1234], [dt.datetime(2024, 2, 1)])
    assert cells('a,b\n1.234,"1.234,5"\n')["a"] == [1234]


def test_headers_may_be_numbers_or_absent():
    assert list(cells("0,1,2\n5,6,7\n")) == ["0", "1", "2"]
    assert list(cells("town,2023,2024\nOslo,6,7\n")) == ["town", "2023", "2024"]
    assert cells("Title\n5,a\n6,b\n", header=False) == {"column_1": [5, 6], "column_2": ["a", "b"]}


def test_a_header_that_lacks_most_names_is_not_taken_for_a_title():
    found = cells("id,,,,y\nA,x,u,p,no\nB,x,v,q,yes\nC,z,v,q,yes\n")
    assert found == {"id": ["A", "B", "C"], "y": ["no", "yes", "yes"]}


def test_a_title_is_reported_unless_an_expected_name_confirms_the_header(recwarn):
    content = "Exported by,Bob\na,b,c\n1,2,3\n"
    assert list(cells(content, target="c")) == ["a", "b", "c"]
    assert not recwarn
    with pytest.warns(UserWarning, match="Took line 2 as the header"):
        assert list(cells(content)) == ["a", "b", "c"]


def test_the_header_is_not_given_by_its_number_as_in_pandas():
    with pytest.raises(ValueError, match="header must be True or False, not 0"):
        read("a,b\n1,2\n", header=0)


@pytest.mark.parametrize("cell", ["1e-3", "1E+2", "2.5e-2", "1e3"])
def test_an_exponent_is_no_unit(cell):
    table = read(f'a,b\n{cell},1\n"1,200.5",2\n', backend="pandas")
    assert (table["a"].tolist(), table.attrs) == ([float(cell), 1200.5], {})


def test_a_value_is_not_taken_for_the_header_that_names_the_target():
    with pytest.raises(ValueError, match="no column 'yes'"):
        read("x,late\n1,no\n2,yes\n3,yes\n", target="yes")


def test_a_table_of_one_column_keeps_its_gaps_and_its_decimal_commas():
    assert cells('x\n1.234\n""\n\n3\n') == {"x": [1.234, None, 3]}
    assert cells("x\n1,5\n2,5\n", target="x") == {"x": [1.5, 2.5]}


def test_a_marker_is_a_gap_however_it_is_spelled():
    found = cells("a;b;c\n-200,0;-200;?\n1,5;3;x\n", missing=[-200, "?"])
    assert found == {"a": [None, 1.5], "b": [None, 3], "c": [None, "x"]}


def test_what_is_left_out_is_told():
    with pytest.warns(UserWarning, match="Left out") as caught:
        found = cells(",x,y\n0,1,\n1,2,3\n", target="y")
    assert found == {"x": [2], "y": [3]}
    assert [str(own.message) for own in caught] == [
        "Left out column 1, which has no name.",
        "Left out 1 row with no 'y'.",
    ]


def test_a_firm_called_total_is_a_row():
    assert cells("firm,n\nShell,1\nBP,2\nTotal,7\n")["n"] == [1, 2, 7]


def test_levels_are_matched_to_the_models_after_a_spreadsheet_has_changed_them():
    fitted = hb.DecisionTreeRegressor().fit({"x": ["01234", " a ", "True", "7"]}, range(4))
    found = cells("X,other\n1234,1\na,lots\nTRUE,3\n7.0,4\n", model=fitted)
    assert found == {"x": ["01234", " a ", "True", "7"]}


def batches_of_dates(content):
    fitted = hb.DecisionTreeRegressor().fit({"x": [dt.date(2024, 1, 1)]}, [0])
    batches = read_batches(io.BytesIO(content.encode()), Request().for_model(fitted))
    return [plain_values(batch.table.column(0)) for batch in batches]


def test_batches_wait_for_the_row_that_settles_their_dates(small_blocks):
    found = batches_of_dates("x\n" + "01/02/2024\n" * 100 + "01/13/2024\n" + "01/03/2024\n" * 50)
    assert len(found) > 3
    days = (np.concatenate(found) - np.datetime64("2023-12-31")) / np.timedelta64(1, "D")
    assert days.tolist() == [2] * 100 + [13] + [3] * 50
    with pytest.raises(ValueError, match="on line 2 could have the day"):
        batches_of_dates("x\n" + "01/02/2024\n" * 100)


def test_batches_cannot_change_their_convention(small_blocks):
    with pytest.raises(ValueError, match="'01/13/2024' on line 152"):
        batches_of_dates("x\n" + "13/01/2024\n" * 50 + "2024-01-01\n" * 100 + "01/13/2024\n")


def test_a_workbook_of_two_tables_asks_for_the_sheet():
    content = as_workbook(*(pd.DataFrame({"a": [n], "b": [1.234]}) for n in (1, 2)))
    with pytest.raises(ValueError, match=r"'S0', 'S1' could each be the table.*sheet='S0'"):
        read(content)
    assert cells(content, sheet="s1") == {"a": [2], "b": [1.234]}


def test_a_workbooks_merged_cells_fill_their_rows_and_doubts_name_the_row():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["region", "n"], ["North\nWest", 1], [None, 2], ["South", "lots"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(content)
    with pytest.raises(ValueError, match="'lots' on row 4"):
        read(content.getvalue())
    assert cells(content.getvalue(), missing="lots")["region"][:2] == ["North\nWest"] * 2


@pytest.mark.parametrize("name", ["orders.xls", "orders.ods"])
def test_other_workbooks_keep_their_dates_and_durations(name):
    """The samples were written with xlwt and odfpy, under a title and an empty row."""
    assert cells((Path(__file__).parents[1] / "workbooks" / name).read_bytes()) == {
        "town": ["Köln", 'a "b",\nc'],
        "size": [1.234, 2],
        "day": [dt.datetime(2024, 2, 1), dt.datetime(2024, 2, 2, 18)],
        "at": [dt.timedelta(hours=6), dt.timedelta(0)],
        "took": [dt.timedelta(hours=36), dt.timedelta(hours=-6)],
        "late": [True, False],
    }


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
@pytest.mark.parametrize("hours", [[8.5, 24, 25.5, 1000], [30, 48]])
def test_a_sheets_hours_may_pass_midnight(epoch, hours):
    book, content, early = openpyxl.Workbook(), io.BytesIO(), dt.datetime(1904, 1, 2)
    book.epoch = epoch
    book.active.append(["took", "day", "marker"])
    days = [early + dt.timedelta(days=900.5 * row) for row in range(len(hours))]
    for row, (own, day) in enumerate(zip(hours, days, strict=True), 2):
        book.active.append([own / 24, day, early])
        book.active.cell(row, 1).number_format = "h:mm"
    book.save(content)
    assert cells(content.getvalue()) == {
        "took": [dt.timedelta(hours=own) for own in hours],
        "day": days,
        "marker": [early] * len(hours),
    }


def test_a_stray_cell_in_a_sheets_far_corner_is_refused():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(content)
    with pytest.raises(ValueError, match="spans too many cells"):
        read(content.getvalue())


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_parquet_keeps_durations_zones_and_exact_values(writer):
    frame = pd.DataFrame(
        {
            **{u: pd.to_timedelta([90, None], "s").as_unit(u) for u in ("s", "ms", "us", "ns")},
            "at": pd.to_datetime(["2024-07-01", None]).tz_localize("Europe/Oslo"),
            "id": pd.array([2**60 + 1, None], "Int64"),
            "price": [Decimal("1.25"), None],
            "code": ["7", ""],
            "Code": [dt.date(2024, 1, 1), None],
        }
    )
    content = io.BytesIO()
    frame.to_parquet(content) if writer == "pandas" else pl.from_pandas(frame).write_parquet(
        content
    )
    found = cells(content.getvalue())
    assert [found[unit] for unit in ("s", "ms", "us", "ns")] == [[dt.timedelta(0, 90), None]] * 4
    assert found["Code"] == [dt.date(2024, 1, 1), None]
    assert found["at"][0].isoformat() == "2024-07-01T00:00:00+02:00"
    assert [found[name] for name in ("id", "price", "code")] == [
        [2**60 + 1, None],
        [1.25, None],
        ["7", ""],
    ]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_every_kind_of_frame_has_the_same_gaps_and_types(backend):
    content = "n,x,b,t,d,z,w\n1,.5,true,a,2024-01-01,2024-01-01 00:00Z,1:00\nNA,,,,,,\n"
    frame = nw.from_native(hb.read_table(io.StringIO(content), backend=backend))
    assert frame.null_count().rows() == [(1,) * 7]
    assert list(frame.schema.values()) == [
        *(nw.Int64, nw.Float64, nw.Boolean, nw.String),
        *(nw.Datetime("us"), nw.Datetime("us", "UTC"), nw.Duration("us")),
    ]


def test_separators_may_follow_the_last_cell():
    assert cells('a,b\n1,x,,\n2,"y",\n3,z\n4,z\n') == {"a": [1, 2, 3, 4], "b": [*"xyzz"]}


def test_lines_within_quotes_are_never_taken_for_empty_rows_or_headers():
    note = "one\n , \na,b\ntwo"
    assert cells(f'a,b\n1,"{note}"\n,\na,b\n2,x\n') == {"a": [1, 2], "b": [note, "x"]}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_is_read_again_for_a_column_that_proves_to_be_text(tmp_path, small_blocks, pack):
    path, half = tmp_path / "codes.csv", "code,n\n" + "90210,1\n" * 300
    path.write_bytes(pack(f"{half}{half}01234,2\n".encode()))
    with pytest.warns(UserWarning, match="Left out 1 repeat of") as caught:
        assert list(hb.read_table(path)["code"]) == ["90210"] * 600 + ["01234"]
    assert len(caught) == 1


def test_totals_are_found_wherever_the_last_block_starts(monkeypatch):
    content = "name,n\n" + "a,1\n" * 1000 + "Total,1000\n\n,\n"
    monkeypatch.setattr(text, "HEAD_LENGTH", 200)
    for size in range(2002, 2013):
        monkeypatch.setattr(text, "BLOCK_SIZE", size)
        assert cells(content)["n"] == [1] * 1000


@pytest.mark.parametrize("title", ["\nSouth\n", ",\n \nSöuth,\n\n"])
def test_a_title_above_a_repeated_header_is_found_wherever_a_block_ends(monkeypatch, title):
    table = "name,n\n" + "a,1\n" * 30 + '"b\n\nc",2\n\nd,\n' + "a,1\n" * 30
    monkeypatch.setattr(text, "HEAD_LENGTH", 100)
    for size in [*range(120, 145), *range(len(table) - 2, len(table) + 25)]:
        monkeypatch.setattr(text, "BLOCK_SIZE", size)
        found = cells(table + title + table)
        assert found["name"] == (["a"] * 30 + ["b\n\nc", "d"] + ["a"] * 30) * 2


def test_parquet_keeps_a_zone_in_nanoseconds_whole_decimals_and_unmarked_text():
    moment = pd.Timestamp("2024-07-01 00:00:00.000001", tz="Europe/Oslo").as_unit("ns")
    ids = [Decimal(2**53 + 1), None]
    frame = pd.DataFrame({"at": [moment] * 2, "id": ids, "huge": [Decimal(2**70), None]})
    found = cells(frame.assign(name=["l'été".encode(), b"\xff"]).to_parquet())
    assert found.pop("at")[0].isoformat() == moment.isoformat()
    assert found == {"id": [2**53 + 1, None], "huge": [2.0**70, None], "name": ["l'été", r"\xFF"]}


def test_long_parquet_columns_of_text_are_read_as_short_ones_are(monkeypatch):
    few = ["b", None, "", "B", "it's\0", "b"] * 50
    frame = pl.DataFrame({"few": few, "many": map(str, range(300)), "none": [None] * 300})
    frame.cast(pl.String).write_parquet(content := io.BytesIO())
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 300)
    assert cells(content.getvalue()) == frame.to_dict(as_series=False)


def test_a_parquet_file_may_have_any_name_and_late_damage_is_an_error(tmp_path):
    path, rows = tmp_path / "it's $1 [a].parquet", np.arange(400_000)
    pl.DataFrame({"n": rows}).write_parquet(path, row_group_size=50_000)
    np.testing.assert_array_equal(hb.read_table(path)["n"], rows)
    start = pq.read_metadata(path).row_group(7).column(0).data_page_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * 64 + content[start + 64 :])
    with pytest.raises(ValueError, match="cannot be read"):
        hb.read_table(path)


def test_a_small_csv_is_read_and_written_without_the_slow_libraries(tmp_path):
    script = """
import pathlib, sys
from hornbeam.data.files import reading, request, writing
table = reading.read_table("in.csv", request.Request())
writing.write_table([{name: table.column(at) for at, name in enumerate(table.names)}], None)
assert not {"chardet", "duckdb", "pandas", "polars"} & sys.modules.keys()
"""
    (tmp_path / "in.csv").write_bytes(content := b'x,t\n0.5,"a,b"\n,c\n')
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == content


def test_a_child_process_can_read_what_its_parent_has_read(tmp_path):
    orders().to_csv(tmp_path / "t.csv", index=False)
    orders().to_parquet(tmp_path / "t.parquet")
    paths = [tmp_path / "t.csv", tmp_path / "t.parquet"]
    expected = list(map(hb.read_table, paths))
    with child_process() as pool:
        found = pool.map_async(hb.read_table, paths).get(120)
    for frame, original in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(frame, original)


def test_parquet_keeps_what_databases_write(tmp_path):
    path, code = tmp_path / "t.parquet", "550e8400-e29b-41d4-a716-446655440000"
    duckdb.sql(
        f"SELECT INTERVAL '2 days 3 seconds' AS took, '{code}'::UUID AS id, TIME '06:30' AS clock, "
        "1.1::DECIMAL(5, 1) AS price, 1.562294520832799617::DECIMAL(38, 18) AS fine"
    ).write_parquet(str(path))
    assert cells(path.read_bytes()) == {
        "took": [dt.timedelta(2, 3)],
        "id": [code],
        "clock": [dt.timedelta(hours=6.5)],
        "price": [1.1],
        "fine": [1.562294520832799617],
    }


def test_parquet_keeps_narrow_decimals_far_dates_and_repeated_names():
    columns = [pa.array([Decimal(7)], pa.decimal32(5, 0)), [dt.datetime(9999, 1, 1)], [1.5], ["x"]]
    table, content = pa.table(columns, names=["n", "far", "a", "a"]), io.BytesIO()
    pq.write_table(table, content, use_deprecated_int96_timestamps=True)
    found = read_table(io.BytesIO(content.getvalue()), Request())
    assert [plain_values(found.column(at)).tolist() for at in range(4)] == [[7], *columns[1:]]


def test_a_row_group_is_read_a_piece_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 90_000)
    values = np.random.default_rng(0).random(1_000_000)
    pq.write_table(pa.table({"x": values}), tmp_path / "t.parquet", row_group_size=len(values))
    before, start = pa.total_allocated_bytes(), 0
    for piece in hb.scan_table(tmp_path / "t.parquet").read_pieces([0]):
        assert pa.total_allocated_bytes() - before < 0.75 * values.nbytes
        assert np.array_equal(piece.column(0).values, values[start : start + piece.n_rows])
        start += piece.n_rows
    assert start == len(values)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the private memory that Linux counts")
def test_a_command_reserves_little_memory_and_the_library_sets_no_variable(tmp_path):
    script = """
import contextlib, os, sys, numpy, psutil
variables = set(os.environ)
import hornbeam.cli
assert set(os.environ) == variables
sys.argv[1:], before = ["inspect", "t.parquet"], psutil.Process().memory_info().data
with contextlib.suppress(SystemExit):
    hornbeam.cli.main()
assert "pyarrow.parquet" in sys.modules
assert psutil.Process().memory_info().data - before < 2**29
"""
    orders().to_parquet(tmp_path / "t.parquet")
    environment = {name: value for name, value in os.environ.items() if "MIMALLOC" not in name}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_arrays_need_no_pyarrow_and_a_file_names_it(tmp_path):
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = None
import hornbeam, numpy
model = hornbeam.DecisionTreeRegressor().fit(numpy.eye(3), [1, 2, 3])
print(model.predict(numpy.eye(3)))
model.predict("t.csv")
"""
    (tmp_path / "t.csv").write_text("a,b,c\n1,0,0\n")
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "[1. 2. 3.]\n"
    assert "Reading a table file needs pyarrow" in done.stderr

import csv
import datetime as dt
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hornbeam.data.columns import Labels, Numbers, Times
from hornbeam.data.files.csv_writer import format_rows
from hornbeam.data.files.reading import read_table
from hornbeam.data.files.request import Request
from hornbeam.data.files.writing import write_table


def rows_of(*columns, separator=","):
    text = io.StringIO(str(format_rows(columns, separator), "utf-8"), newline="")
    return list(csv.reader(text, delimiter=separator, strict=True))


def cells_of(column):
    return [cell for (cell,) in rows_of(column)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint64, np.int8, np.uint16])
def test_numbers_read_back_to_the_bit(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(2**16), dtype)
    values = values[values == values][::2]
    assert np.array(list(map(dtype, cells_of(Numbers(values))))).tobytes() == values.tobytes()


def test_gaps_are_empty_and_other_values_are_short():
    floats = np.array([0.1, -0.0, 3, np.inf, -np.inf, np.nan, np.inf])
    is_last = np.arange(7) == 6
    for values in (floats, floats.astype(np.float32)):
        assert cells_of(Numbers(values, is_last)) == ["0.1", "-0.0", "3.0", "inf", "-inf", "", ""]
    assert cells_of(Numbers(floats > 1, is_last))[1:] == [
        "false",
        *["true"] * 2,
        *["false"] * 2,
        "",
    ]
    assert cells_of(Numbers(np.arange(7) << 60, is_last))[5:] == [str(5 << 60), ""]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.text('a,"\t\r\n \0ÿ€').map("x{}".format) | st.text("ab", min_size=60), min_size=1),
    st.sampled_from(",\t"),
)
def test_text_reads_back_as_it_was(texts, separator):
    labels = Labels(np.arange(-1, len(texts)), texts)
    found = rows_of(labels, Numbers(labels.codes), labels, separator=separator)
    assert found == [[text, str(at), text] for at, text in enumerate(["", *texts], -1)]


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_batches_follow_one_header_and_no_cell_is_a_formula(tmp_path, name, separator):
    texts = ["=1+1", " -x", "\ta", "@a,b", "-1.5e3"]
    batches = [
        {"=Size": Labels(codes, texts), "n": Numbers(codes)}
        for codes in (np.arange(0), np.arange(2), np.arange(2, 5))
    ]
    write_table(batches, tmp_path / name)
    with (tmp_path / name).open(newline="", encoding="utf-8") as file:
        cells, numbers = zip(*csv.reader(file, delimiter=separator), strict=True)
    assert cells == ("'=Size", "'=1+1", "' -x", "'\ta", "'@a,b", "-1.5e3")
    assert numbers == ("n", *"01234")


def test_dates_and_durations_read_back(tmp_path):
    moments = np.array(["2020-10-10", "1969-01-01T01:02:03.5", "NaT"], "M8[ns]")
    columns = {
        "day": Times(moments.astype("M8[D]")),
        "at": Times(moments.astype("M8[s]")),
        "zoned": Times(moments, "Europe/Oslo"),
        "took": Times(np.array([3_600_500, -5000, "NaT"], "m8[ms]")),
        "long": Times(np.array([40, 0, 1], "m8[D]")),
    }
    assert str(format_rows(columns.values(), ","), "utf-8").splitlines()[1:] == [
        "1969-01-01,1969-01-01 01:02:03,1969-01-01 01:02:03.5+00,-1 days 23:59:55,00:00:00",
        ",,,,1 days 00:00:00",
    ]
    write_table([columns], tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv", Request())
    for at, column in enumerate(columns.values()):
        np.testing.assert_array_equal(table.column(at).values, column.values)


def test_large_floats_keep_their_digits():
    floats = np.array([12345678901.0, 12345678901.5, 1e22])
    assert cells_of(Numbers(floats)) == ["12345678901.0", "12345678901.5", "1e+22"]


def test_parquet_gives_each_column_a_type_that_holds_every_batch(tmp_path):
    whole, day = Numbers(np.array([7])), Times(np.array(["2024-01-31"], "M8[D]"))
    took = Times(np.array([1500], "m8[us]"))
    first = {"n": whole, "id": whole, "day": day, "took": took}
    second = first | {"n": Numbers(np.array([0.5])), "id": Labels(np.array([0]), ["x"])}
    write_table([first, second], tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "n": [7, 0.5],
        "id": ["7", "x"],
        "day": [dt.date(2024, 1, 31)] * 2,
        "took": [dt.timedelta(microseconds=1500)] * 2,
    }


DAY, NOON = np.array(["2024-01-02"], "M8[D]"), np.array(["2024-01-03T12"], "M8[us]")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (Numbers(np.array([np.nan])), Times(NOON), [None, NOON.item()]),
        (Numbers(np.array([np.nan])), Numbers(np.array([2**60 + 1])), [None, 2**60 + 1]),
        (Times(DAY), Times(NOON), [DAY.astype("M8[us]").item(), NOON.item()]),
        (Numbers(np.array([2**64 - 1])), Numbers(np.array([-1])), [str(2**64 - 1), "-1"]),
        (
            Times(np.array([5, "NaT"], "m8[s]")),
            Labels(np.zeros(1, np.int32), ["x"]),
            ["00:00:05", None, "x"],
        ),
    ],
)
def test_parquet_keeps_the_values_of_batches_whose_types_differ(tmp_path, first, second, expected):
    write_table([{"k": first}, {"k": second}], tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet")["k"].to_pylist() == expected

"""A scan holds what reading the same rows whole would."""

import gzip
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.data.columns import plain_values
from hornbeam.data.files import batch_parts, parquet, reading, spool, text, text_parts
from hornbeam.data.files.request import Request
from hornbeam.data.table import as_table
from tests.helpers import mixed_table


@pytest.fixture(autouse=True)
def small_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "BLOCK_SIZE", 150)
    monkeypatch.setattr(text, "HEAD_LENGTH", 500)
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 1000)
    monkeypatch.setattr(batch_parts, "CELLS_PER_PART", 1000)
    monkeypatch.setattr(spool, "HELD_BYTES", 2000)


def save(path, **columns):
    frame = pd.DataFrame(columns)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path) if path.endswith("parquet") else frame.to_csv(path, index=False)
    return frame


def assert_same_table(scan, table):
    assert scan.columns == table.names
    for at, name in enumerate(table.names):
        found, expected = scan[name], plain_values(table.column(at))
        assert found.dtype == expected.dtype, name
        np.testing.assert_array_equal(found, expected, name)


def n_pieces(scan):
    return sum(1 for _ in scan.read_pieces([0]))


def assert_read_as_whole(path, **options):
    scan = hb.scan_table(path, **options)
    assert n_pieces(scan) > 1
    assert_same_table(scan, reading.read_table(path, Request(**options)))
    return scan


def test_late_rows_decide_a_column_as_they_do_in_a_whole_file():
    start = range(10_000, 10_150)
    save(
        "late.csv",
        postcode=[*map(str, start), "01234"],
        amount=[*map(str, start), "0.5"],
        grouped=[*map(str, start), "1,234.5"],
        day=[*["01/02/2024"] * 150, "13/02/2024"],
        rare=[*[""] * 150, "word"],
        when=[*[""] * 150, "2024-01-31"],
        huge=[*[""] * 149, str(2**60), str(2**60 + 1)],
        marked=[*map(str, start), "-999"],
        truth=[*["true"] * 150, "FALSE"],
    )
    scan = assert_read_as_whole("late.csv", missing=["-999"])
    assert scan["postcode"][[0, -1]].tolist() == ["10000", "01234"]
    assert scan["day"][0] == np.datetime64("2024-02-01")
    assert scan.column(scan.columns.index("huge")).values[-1] == 2**60 + 1


CELLS = ["", "NA", "7", "12345", "0123", "1.5", "1,234.5", "word", "true", "2024-01-31", "1/2/2024"]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(CELLS), st.integers(1, 60)), min_size=1, max_size=3))
def test_any_runs_of_cells_give_the_whole_files_column_or_its_error(runs):
    cells = [cell for cell, count in runs for _ in range(count)]
    save("runs.csv", filler=["some filling words"] * len(cells), cell=cells)
    try:
        whole = reading.read_table("runs.csv", Request(is_from_python=True))
    except ValueError as error:
        with pytest.raises(ValueError, match="cell") as refused:
            hb.scan_table("runs.csv")
        assert str(refused.value) == str(error)  # noqa: PT017
    else:
        assert_same_table(hb.scan_table("runs.csv"), whole)


def test_columns_of_many_distinct_cells_are_typed_as_they_come(monkeypatch):
    monkeypatch.setattr(text_parts, "MOST_CELLS", 40)
    monkeypatch.setattr(text_parts, "FEWEST_IN_TALLY", 20)
    numbers = np.arange(120)
    columns = {
        "price": [f"${number}.25" for number in numbers],
        "name": [*(f"name {number}" for number in numbers[:80]), *map(str, numbers[80:])],
        "at": [f"{1 + at // 8}/3/2024 {at % 8}:30" for at in numbers],
        "size": [*map(str, numbers[1:] + 0.5), "1,234.5"],
    }
    save("many.csv", **columns)
    assert_read_as_whole("many.csv")
    columns["size"][-1] = "unknown"
    save("many.csv", **columns)
    with pytest.raises(
        ValueError, match=r"many.csv: Column 'size'.* 'unknown' on line 121.* missing="
    ):
        hb.scan_table("many.csv")


def test_a_row_of_totals_is_known_by_the_sum_of_every_piece():
    sizes = np.arange(300) + 0.5
    save("total.csv", id=[*range(300), "Total"], size=[*sizes, sizes.sum()])
    with pytest.warns(UserWarning, match="holds totals") as notes:
        scan = hb.scan_table("total.csv")
    assert (scan["id"].tolist(), len(notes)) == (list(range(300)), 1)


@pytest.mark.parametrize("suffixes", [("csv", "csv"), ("parquet", "parquet"), ("csv", "parquet")])
def test_files_are_joined_by_name_whatever_their_order_and_gaps(suffixes):
    first, second = (f"rows/{at}.{suffix}" for at, suffix in enumerate(suffixes))
    save(first, size=[1, 2], city=[None, None], id=[2**60, 2**60 + 1])
    save(second, id=[None], city=["Oslo"], size=[2.5])
    save(f"rows/2.{suffixes[0]}", id=[], city=[], size=[])
    for name in ("_SUCCESS", ".0.crc", "README.md"):
        Path("rows", name).touch()
    with pytest.warns(UserWarning, match="'README.md'"):
        scans = [hb.scan_table("rows")]
    for scan in (*scans, hb.scan_table("rows/[01].*"), hb.scan_table([first, second])):
        assert scan["size"].tolist() == [1, 2, 2.5]
        assert scan["city"].tolist() == [None, None, "Oslo"]
        assert scan.column(2).values[:2].tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_named_for_a_value_give_a_column(suffix):
    save(f"rows/year=2023/city=K%C3%B6ln/0.{suffix}", size=[1.5, 2.5])
    save(f"rows/year=2024/city=__HIVE_DEFAULT_PARTITION__/0.{suffix}", size=[3.5])
    scan = hb.scan_table("rows")
    assert scan["year"].tolist() == [2023, 2023, 2024]
    assert scan["city"].tolist() == ["Köln", "Köln", None]
    assert hb.scan_table("rows/year=2023/*/*", drop="city").columns == ["size"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"size": [1]}, r"1.parquet: Its columns are not those of \S+0.parquet: it lacks 'at'"),
        ({"size": [1], "at": [None], "more": [1]}, "it also has 'more'"),
        ({"size": ["a"], "at": [None]}, r"'size' holds numbers in \S+, but text in \S+1.parquet"),
        ({"size": np.ones(1, "u8"), "at": [None]}, "holds int64 in .* but uint64"),
        ({"size": [1], "at": [pd.Timestamp("2024", tz="UTC")]}, "but dates in UTC"),
    ],
)
def test_files_that_disagree_are_refused(other, message):
    save("rows/0.parquet", size=[1], at=[pd.Timestamp("2024")])
    save("rows/1.parquet", **other)
    with pytest.raises(ValueError, match=message):
        hb.scan_table("rows")


def test_a_cell_in_doubt_is_placed_in_its_own_file():
    save("rows/0.csv", size=np.arange(300) + 0.5, city="Oslo")
    save("rows/1.csv", size=[*np.arange(200) + 0.5, "unknown"], city="Oslo")
    with pytest.raises(ValueError, match=r"'unknown' on line 202 of rows.1.csv"):
        hb.scan_table("rows")


def test_a_file_that_changes_between_passes_is_refused():
    save("rows.parquet", size=[1.0, 2.0])
    scan = hb.scan_table("rows.parquet")
    save("other.parquet", size=[3.0, 4.0])
    Path("other.parquet").replace("rows.parquet")
    with pytest.raises(ValueError, match=r"rows.parquet has changed"):
        scan["size"]


def test_parquet_keeps_its_types_in_pieces_and_gzipped(tmp_path):
    X, _ = mixed_table(300)
    X["when"] = X["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    X["opens"] = [None] * 200 + [pd.Timestamp("2024-01-01 09:30").time()] * 100
    X.to_parquet("rows.parquet")
    (tmp_path / "rows.gz").write_bytes(gzip.compress((tmp_path / "rows.parquet").read_bytes()))
    for path in ("rows.parquet", "rows.gz"):
        assert assert_read_as_whole(path).column(4).zone == "Asia/Tokyo"


def test_every_source_of_batches_gives_the_table():
    X, _ = mixed_table(300)
    table = pa.Table.from_pandas(X)
    cuts = [0, 0, 1, 2, 150, 150, 300]
    for source in (
        table.to_reader(40),
        ds.dataset(table),
        ds.dataset(table).scanner(batch_size=100),
        table.to_batches(7),
        (X.iloc[start:stop, :: 1 - 2 * (start > 1)] for start, stop in pairwise(cuts)),
    ):
        assert_same_table(hb.scan_table(source), as_table(table))


def test_a_batch_keeps_its_names_as_a_frame_does():
    assert hb.scan_table(iter([{" size": [1], "Size": [2]}])).columns == [" size", "Size"]


def test_a_spool_without_a_disk_says_what_to_do(monkeypatch):
    monkeypatch.setattr(spool, "scratch_folder", lambda: "absent")
    assert len(hb.scan_table(iter([{"size": np.ones(10)}]))) == 10
    with pytest.raises(OSError, match="Set TMPDIR"):
        hb.scan_table(iter([{"size": np.ones(1000)}]))


def test_a_source_may_fill_one_buffer_again_and_again():
    def batches(buffer):
        for number in range(3):
            buffer[:] = number
            yield {"size": buffer}

    assert hb.scan_table(batches(np.empty(2)))["size"].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (iter([]), "only once"),
        ([], "empty"),
        ("*.csv", r"no table file in \*.csv"),
        (iter([np.ones((2, 2))]), "Batch 1: It is a ndarray"),
        (iter([{"a": [1]}, {"b": [1]}]), "Batch 2: .* lacks 'a' and also has 'b'"),
        (iter([{"a": [1]}, {"a": ["x"]}]), "numbers in batch 1, but text in batch 2"),
        (7, "not int"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        hb.scan_table(source)


def test_a_scan_selects_columns_and_never_loads_itself():
    save("rows.csv", size=[1, 2, 3], city=["a", "b", "c"], days=[4, None, 6])
    with pytest.warns(UserWarning, match="Left out 1 row with no 'days'"):
        scan = hb.scan_table("rows.csv", target="days")
    assert repr(scan.drop(columns="days")) == "<Scan of 2 rows: 'size', 'city'>"
    assert (scan.shape, scan[["days", "city"]]["city"].tolist()) == ((2, 3), ["a", "c"])
    with pytest.raises(ValueError, match="Did you mean 'days'"):
        scan["day"]
    with pytest.raises(ValueError, match="read_table"):
        np.asarray(scan)
    with pytest.raises(TypeError, match="Pass its path"):
        pickle.dumps(scan)

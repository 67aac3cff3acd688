"""The one-pass splitter gives what DuckDB and Python give, or gives up."""

import datetime as dt
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.data.files import splitting
from hornbeam.data.files.casts import DateCast, NumberCast
from hornbeam.data.files.database import scratch_database
from hornbeam.data.files.plain_rows import split_plain
from hornbeam.data.files.spellings import GAPS

POINTED = NumberCast(".", False, False)
CASTS = [
    *(POINTED, NumberCast(",", False, True), NumberCast("", True, True)),
    *(DateCast(False), DateCast(True), None),
]
CELLS = [
    *("", " ", "NA", " n/a ", "0", "-0", "007", "+12", " 3", "3 ", "1.", ".5", "+.", "-", "1,5"),
    *("1.5.2", "1e5", "1E-3", "1e", "1e+", "2e400", "1e-320", "1e00001", "inf", "1_000", "0x1f"),
    *("9007199254740993", "2024-02-29", "2023-02-29", "2024-13-01", "0000-01-01", "2024-1-01"),
    *("2024-01-31 23:59", "2024-01-31T24:00", "2024-01-31T01:02:60", "2024-01-31T01:02:031"),
    *("1969-12-31 01:02:03.5", "2024-01-31T01:02:03.1234567", "2024-01-31T01:02:03.", "é\0"),
    *("2024-01-31T01:02:03Z", "2024-01-31T01:02:03.25-05:30", "2024-01-31 01:02:03+01"),
    *("2024-01-31T01:02Z", "2024-01-31T01:02:03+01:7", 'a""b', 'a"b', "a\nb", "a long, long text"),
]


@pytest.fixture(scope="module")
def scratch():
    with scratch_database() as (database, folder):
        yield database, folder / "piece.csv"


def first_column(path, cells, cast):
    path.write_text("".join(f"{cell};\n" for cell in cells))
    return split_plain(path, 2, ";", GAPS, {0: cast}, [])[0]


def is_read_as_duckdb_reads(scratch, content, separator, kinds):
    """False if the splitter gives up."""
    database, path = scratch
    path.write_bytes(content.encode())
    casts = {at: cast for at, cast in enumerate(kinds) if cast}
    texts = [at for at, cast in enumerate(kinds) if cast is None]
    found = split_plain(path, len(kinds), separator, GAPS, casts, texts)
    if found is None:
        return False
    splitter = splitting.Splitter(database, len(kinds), separator, GAPS)
    values, cells = splitter._join([path], casts, texts)
    for at in casts:
        np.testing.assert_array_equal(found[at], values[at], content, strict=True)
    for at in texts:
        assert (found[at].texts, list(found[at].codes)) == (cells[at].texts, list(cells[at].codes))
    return True


@pytest.mark.parametrize("cast", CASTS, ids=str)
def test_each_cell_is_read_as_duckdb_reads_it_or_left_to_it(scratch, cast):
    rows = [row for cell in CELLS for row in (f"{cell},x\n", f'"{cell}",x')]
    assert sum(is_read_as_duckdb_reads(scratch, row, ",", [cast, None]) for row in rows) >= 14


@given(st.lists(st.sampled_from([*';;;\n\n" 1', '""', '"a;"', "1;a\n", "2.5;b\n"]), max_size=9))
def test_irregular_rows_are_read_as_duckdb_reads_them_or_left_to_it(scratch, parts):
    for kinds in ([POINTED, None], [None, None]):
        assert is_read_as_duckdb_reads(scratch, "1;a\n", ";", kinds)
        is_read_as_duckdb_reads(scratch, "".join(parts), ";", kinds)


def test_numbers_are_rounded_as_python_rounds_them(scratch):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(3000) * 10.0 ** rng.integers(-320, 300, 3000)
    values = np.append(values, rng.standard_normal(3000) * 1000).tolist()
    cells = [format(value, form) for value in values for form in ("", ".18e", ".3f", ".25g")]
    with localcontext(prec=1100):
        ties = [(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2 for value in values]
    cells += [format(tie, form) for tie in ties for form in ("", ".16e", ".17e", ".18e", ".20e")]
    found = first_column(scratch[1], cells, POINTED)
    assert found.tobytes() == np.array(list(map(float, cells))).tobytes()


@given(
    st.lists(st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1)), min_size=1),
    st.integers(-900, 900),
)
def test_dates_keep_their_instant(scratch, moments, minutes):
    expected = np.array(moments, "M8[us]").view(np.int64)
    assert list(first_column(scratch[1], moments, DateCast(False))) == list(expected)
    zoned = [own.replace(tzinfo=dt.timezone(dt.timedelta(minutes=minutes))) for own in moments]
    found = first_column(scratch[1], zoned, DateCast(True))
    assert list(found) == list(expected - minutes * 60 * 10**6)


@pytest.mark.parametrize("last_row", ["", '1,5" nail,2024-01-01,7\n'])
def test_a_large_file_reads_as_it_does_through_duckdb(tmp_path, monkeypatch, last_row):
    rng, n_rows, path = np.random.default_rng(0), 25_000, tmp_path / "large.csv"
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
            "name": [f'"n", {number}' for number in rng.integers(9000, size=n_rows)],
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s"),
            "count": rng.integers(50, size=n_rows),
        }
    )
    path.write_text(frame.to_csv(index=False) + last_row)
    assert path.stat().st_size > splitting._LARGE_BYTES
    found = hb.read_table(path)
    monkeypatch.setattr(splitting, "_LARGE_BYTES", np.inf)
    pd.testing.assert_frame_equal(found, hb.read_table(path), check_exact=True)
    pd.testing.assert_frame_equal(found[:n_rows], frame, check_dtype=False, check_exact=True)

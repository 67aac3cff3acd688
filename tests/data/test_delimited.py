"""Reading delimited text gives what DuckDB and Python give, on text that is made to trip it."""

import datetime as dt
import io
import os
import random
import re
from decimal import Decimal, localcontext
from itertools import accumulate, pairwise

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.keys import MISSING
from hornbeam.core.text import tidy
from hornbeam.data.files import delimited, text
from hornbeam.data.files.boundaries import is_regular, whole_rows
from hornbeam.data.files.casts import DateCast, NumberCast, cast_columns
from hornbeam.data.files.csv_reader import ChunkReader
from hornbeam.data.files.irregular_rows import IrregularRows, Layout
from hornbeam.data.files.spellings import MISSING_MARKERS, parse_date

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_EXAMPLES = int(os.environ.get("HORNBEAM_TEST_EXAMPLES", "60"))
POINTED = NumberCast(".", False)
CELLS = [
    *("", " ", "NA", " n/a ", "0", "-0", "007", "+12", " 3", "3 ", "1.", ".5", "+.", "-", "1,5"),
    *("1.5.2", "1e5", "1E-3", "1e", "1e+", "2e400", "1e-320", "1e00001", "inf", "1_000", "0x1f"),
    *("9007199254740991", "9007199254740993", "-.", "--1", "1-", "12345678", "1234567.", "٣"),
    *("-0.00000000000000000000", "1234567.12345678901234567", "0.123456789e5", "1.2345678 9"),
    *("2024-02-29", "2023-02-29", "2024-13-01", "0000-01-01", "2024-1-01", "é\0", "1\0"),
    *(
        "nan",
        "-nan",
        "nan(1)",
        "++1",
        "-+1",
        "2024-01-31 23",
        "0001-01-01",
        "2024-01-31T01:02:03+24",
    ),
    *("2024-01-31 23:59", "2024-01-31T24:00", "2024-01-31T01:02:60", "2024-01-31T01:02:031"),
    *("1969-12-31 01:02:03.5", "2024-01-31T01:02:03.1234567", "2024-01-31T01:02:03."),
    *("2024-01-31T01:02:03Z", "2024-01-31T01:02:03.25-05:30", "2024-01-31 01:02:03+01"),
    *("2024-01-31T01:02Z", "2024-01-31T01:02:03+01:7", 'a""b', 'a"b', "a\nb", "a long, long text"),
]


def split(content, width):
    """The rows as Arrow reads them; None if they are left to the standard library."""
    reader = ChunkReader(";", MISSING_MARKERS, {}, list(range(width)))
    if not is_regular(content.encode(), Layout(width, ";", "")):
        return None
    if (found := reader.split(content.encode(), width)) is None:
        return None
    return list(zip(*(column.to_pylist() for column in found.texts), strict=True))


def quoted(cell):
    return '"{}"'.format(cell.replace('"', '""'))


def first_column(cells, cast):
    """None if the cast does not suit them."""
    values, is_plain = cast_columns(
        [pa.chunked_array([list(map(str, cells))])], cast, MISSING_MARKERS
    )
    return values[0] if is_plain[0] else None


def mutated(cell, rng):
    at = rng.randrange(len(cell) + 1)
    return cell[:at] + rng.choice([*"0159.,-+eE: TZ\0é/", ""]) + cell[at + rng.randrange(2) :]


def odd_cells(rng):
    return CELLS + [mutated(rng.choice(CELLS), rng) for _ in range(8 * N_EXAMPLES)]


@pytest.mark.parametrize("mark", [".", ",", ""])
def test_a_cell_is_the_number_that_python_reads_or_a_gap_or_odd(mark):
    point = f"[{mark}]?" if mark else ""
    for cell in odd_cells(random.Random(0)):
        bare, expected = cell.strip(" "), None
        if re.fullmatch(rf"[-+]?(\d+{point}\d*|{point}\d+)([eE][-+]?\d+)?", bare, re.ASCII):
            is_inexact = bare.lstrip("+-").isdigit() and abs(int(bare)) >= 2**53
            expected = None if is_inexact else float(bare.replace(",", "."))
        elif bare.lower() in MISSING_MARKERS:
            expected = np.nan
        found = first_column([cell], NumberCast(mark, False))
        assert repr(found if found is None else found.view(float).item()) == repr(expected), cell


@pytest.mark.parametrize("is_zoned", [False, True])
def test_a_cell_is_the_date_that_it_spells_or_a_gap_or_odd(is_zoned):
    n_read = 0
    for cell in odd_cells(random.Random(1)):
        if (found := first_column([cell], DateCast(is_zoned))) is not None:
            is_missing_value = cell.strip().lower() in MISSING_MARKERS
            assert found[0] == (MISSING if is_missing_value else parse_date(cell)[0]), cell
            n_read += not is_missing_value
    assert n_read >= 3


def test_numbers_are_rounded_as_python_rounds_them():
    rng, count = np.random.default_rng(0), 25 * N_EXAMPLES
    scales = 10.0 ** np.append(rng.integers(-320, 300, count), rng.integers(-12, 9, 2 * count))
    values = (rng.standard_normal(3 * count) * scales).tolist()
    cells = [format(own, form) for own in values for form in ("", ".18e", ".3f", ".9f", "#.25g")]
    with localcontext(prec=1100):
        ties = [(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2 for value in values]
    cells += [format(tie, form) for tie in ties for form in ("e", ".16e", ".17e", ".18e", ".20e")]
    cells += [format(tie, "f")[:size] for tie in ties[count:] for size in range(18, 26)]
    expected = np.array(list(map(float, cells)))
    np.testing.assert_array_equal(first_column(cells, POINTED), expected.view(np.int64))


@given(
    st.lists(st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1)), min_size=1),
    st.integers(-900, 900),
)
def test_dates_keep_their_instant(moments, minutes):
    expected = np.array(moments, "M8[us]").view(np.int64)
    assert list(first_column(moments, DateCast(False))) == list(expected)
    zoned = [own.replace(tzinfo=dt.timezone(dt.timedelta(minutes=minutes))) for own in moments]
    assert list(first_column(zoned, DateCast(True))) == list(expected - minutes * 60 * 10**6)


def random_rows(rng, width):
    may_have_inches = rng.random() < 0.5

    def cell():
        letters = rng.choices('ab1 ;\n"é\0', [20, 9, 9, 3, 1, 1, 1, 1, 1], k=rng.choice([1, 3, 70]))
        return "".join(letters[rng.randrange(len(letters) + 1) :])

    def written(cell):
        is_safe = not re.search(r'[;\n]|^ *"|""' if may_have_inches else r'[;\n"]', cell)
        return cell if is_safe and rng.random() < 0.7 else quoted(cell)

    rows = [(f"r{cell()}", *(cell() for _ in range(width - 1))) for _ in range(rng.randrange(1, 9))]
    lines = [";".join(map(written, row)) + rng.choice(["\n", "\n", "\n\n"]) for row in rows]
    return rows, lines


def test_well_formed_rows_are_split_as_duckdb_splits_them(tmp_path):
    rng, path = random.Random(2), tmp_path / "rows.csv"
    with duckdb.connect() as database:
        for _ in range(N_EXAMPLES):
            width = rng.choice([2, 3, 9, 40])
            rows, lines = random_rows(rng, width)
            content = "".join(lines).rstrip(rng.choice(["", "\n"]))
            path.write_bytes(content.encode())
            columns = {f"c{at}": "VARCHAR" for at in range(width)}
            theirs = database.execute(
                "SELECT coalesce(COLUMNS(*), '') FROM read_csv($1, columns = $2, delim = ';', "
                "quote = '\"', escape = '\"', header = false, auto_detect = false)",
                [str(path), columns],
            ).fetchall()
            assert rows == theirs, content
            is_left = re.search(r' "', content) and split(content, width) is None
            assert is_left or split(content, width) == rows, content
            names = "\n" * 99 + ";".join(columns)  # Or a few NULs would make it no text.
            table = hb.read_table(
                io.StringIO(f"{names}\n{content}"), text=columns, backend="pyarrow"
            )
            expected = [[tidy(cell) or None for cell in row] for row in rows]
            assert [list(row.values()) for row in table.to_pylist()] == expected, content


def rewritten_rows(content, width):
    """By the standard library. None if it refuses them."""
    try:
        rows = IrregularRows(content, Layout(width, ";", ""), str).data()
        return [tuple(cell.lstrip(" ") for cell in row.cells) for row in rows]
    except ValueError:
        return None


def test_damaged_rows_are_split_as_the_standard_library_splits_them_or_left_to_it():
    rng, n_split = random.Random(3), 0
    for _ in range(20 * N_EXAMPLES):
        width = rng.choice([1, 2, 3])
        content = "".join(random_rows(rng, width)[1])
        for _ in range(rng.randrange(1, 4)):
            at, new = (
                rng.randrange(len(content) + 1),
                rng.choice([*'"" ;\n\t', "", '""', ' "', ";;\n"]),
            )
            content = content[:at] + new + content[at + rng.randrange(2) :]
        expected = rewritten_rows(content, width)
        if (found := split(content, width)) is not None:
            n_split += 1
            bare = [tuple(cell.lstrip(" ") for cell in row) for row in found]
            assert bare == expected, content
        at = rng.randrange(len(content) + 1)
        if expected is not None:
            blocks = [content[:at], content[at:]]
            parts = [chunk.decode() for chunk, _ in whole_rows(blocks, ";")]
            assert [row for part in parts for row in rewritten_rows(part, width)] == expected
    assert n_split > N_EXAMPLES


@given(
    st.lists(st.sampled_from(["a", "", '5" d', '"x\ny"', '"p""\n""q"', '  "a,\nb"', '""'])),
    st.integers(1, 20),
)
def test_text_is_cut_only_between_rows(values, size):
    rows = [f"{first},{second}\n" for first, second in pairwise(values)]
    content = "".join(rows)
    blocks = [content[start : start + size] for start in range(0, len(content), size)]
    runs = [chunk.decode() for chunk, _ in whole_rows(blocks, ",")]
    assert "".join(runs) == content
    assert set(accumulate(map(len, runs))) <= {0, *accumulate(map(len, rows))}


def outcome(content):
    try:
        return hb.read_table(io.BytesIO(content), backend="pyarrow")
    except ValueError as error:
        return str(error)


def test_neither_casts_nor_the_size_of_blocks_change_a_table(monkeypatch):
    rng, n_tables = random.Random(4), 0
    kinds = [
        lambda: str(rng.randrange(-99, 9999)),
        lambda: str(rng.randrange(100, 10**17)),
        lambda: repr(rng.gauss(0, 10 ** rng.randrange(-6, 9))),
        lambda: f"{rng.random():.2f}",
        lambda: str(dt.datetime(2020, 1, 1) + dt.timedelta(0, rng.randrange(10**8))),
        lambda: quoted(rng.choice(CELLS) + "x"),
    ]
    for _ in range(N_EXAMPLES // 2):
        own = rng.choices(kinds, k=3)
        rows = [[kind() for kind in own] for _ in range(230)]
        rows[rng.randrange(200, 230)][rng.randrange(3)] = quoted(
            rng.choice([cell := rng.choice(CELLS), mutated(cell, rng)])
        )
        lines = ["a,b,c", *map(",".join, rows)]
        lines.insert(rng.randrange(200, 231), rng.choice(["", "", "", ",,", "a,b,c", "1,2"]))
        content = (rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])).encode()
        expected = outcome(content)
        n_tables += not isinstance(expected, str)
        with monkeypatch.context() as patch:
            patch.setattr(text, "BLOCK_SIZE", rng.randrange(300, 3000))
            assert outcome(content) == expected
            patch.setattr(delimited.Delimited, "_cast", lambda *_: None)
            assert outcome(content) == expected
    assert n_tables > N_EXAMPLES / 12


def test_numbers_that_arrow_converts_as_it_splits_are_those_of_the_cast():
    for cell in odd_cells(random.Random(5)):
        if not re.search(r'["\n;]', cell):
            reader = ChunkReader(";", MISSING_MARKERS, {0: POINTED}, [1])
            found, expected = reader.split(f"{cell};x\n".encode(), 2), first_column([cell], POINTED)
            assert found.rejected == {0} if expected is None else found.values[0] == expected, cell

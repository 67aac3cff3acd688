"""The user's table in the lab: its columns, its rows, and reading it again."""

import io
import shlex
from dataclasses import replace

import numpy as np
import pytest

from hornbeam.data.files.request import Request
from hornbeam.lab.backend import Backend
from hornbeam.lab.reading_options import fields_of, request_of
from hornbeam.lab.settings import FAMILIES, Columns, Learner, Settings
from tests.lab_tables import middle_row, opened, table


@pytest.fixture
def backend():
    return Backend()


def view_of(backend, data, family="tree"):
    return backend.view(Settings(data, Learner(family, 2, 10)))


def axis_names(backend, data, **changes):
    """The names on the axes, and then the target's."""
    changed = replace(data, columns=replace(data.columns, **changes))
    return [axis["name"] for axis in view_of(backend, changed)["axes"]]


def read_again(backend, data, **options):
    reply = backend.read_again(data.columns.file, Request(**options), data)
    columns = Columns(**reply["file"]["columns"])
    return replace(data, columns=columns, added=reply["added"]), reply["file"]["notes"]


def test_a_file_opens_on_its_last_column_and_the_two_that_bear_on_it(backend, tmp_path):
    view = view_of(backend, opened(backend, tmp_path, table().drop(columns="amount")))
    assert {axis["name"] for axis in view["axes"][:2]} == {"a", "b"}
    assert sorted(view["classes"]) == ["down", "low", "up"]


@pytest.mark.parametrize(
    "last",
    [np.nan, 7, "same", ["late", "lost"] * 10 + [None] * 380, [f"id-{n}x" for n in range(400)]],
    ids=["empty", "one number", "one word", "a few remarks", "ids"],
)
def test_a_last_column_with_nothing_to_learn_is_not_the_target(backend, tmp_path, last):
    data = opened(backend, tmp_path, table().assign(last=last, unused=np.nan))
    assert axis_names(backend, data)[-1] == "kind"


def test_an_empty_column_is_not_chosen_for_an_axis(backend, tmp_path):
    frame = table().assign(unused=np.nan)[["unused", "a", "amount"]]
    assert axis_names(backend, opened(backend, tmp_path, frame)) == ["a", "amount"]


def test_an_axis_moves_when_its_column_becomes_the_target(backend, tmp_path):
    data = opened(backend, tmp_path, table(), "a", "b")
    assert axis_names(backend, data, target=1) == ["amount", "b", "a"]
    assert axis_names(backend, data, target=2) == ["a", "amount", "b"]
    assert axis_names(backend, data, target=1, up=None) == ["amount", "a"]


def test_with_two_columns_of_numbers_a_target_among_them_gives_a_curve(backend, tmp_path):
    data = opened(backend, tmp_path, table()[["a", "b", "kind"]], "a", "b")
    assert axis_names(backend, data, target=0) == ["b", "a"]
    assert axis_names(backend, data, target=1) == ["a", "b"]


def test_classes_are_given_a_second_axis(backend, tmp_path):
    data = opened(backend, tmp_path, table().drop(columns="amount"), "a")
    assert axis_names(backend, data) == ["a", "b", "kind"]


def test_rows_with_a_missing_value_or_an_infinity_are_left_out_and_counted(backend, tmp_path):
    frame = table().astype({"a": float})
    frame.loc[:4, "a"], frame.loc[5, "b"], frame.loc[6, "kind"] = np.nan, np.inf, None
    note = view_of(backend, opened(backend, tmp_path, frame, "a", "b"))["note"]
    assert note == "150 training and 243 test rows, of 393. Left out: 7 with a missing value."


@pytest.mark.parametrize("family", FAMILIES)
def test_three_positives_in_thousands_of_rows_can_be_fitted(backend, tmp_path, family):
    frame = table().sample(5000, replace=True, random_state=0).assign(kind=[1] * 3 + [0] * 4997)
    data = opened(backend, tmp_path, frame, "a", "b")
    views = [view_of(backend, replace(data, seed=seed), family) for seed in range(4)]
    assert all("curves" in view and len(set(view["training"]["shades"])) == 2 for view in views)
    assert any("given one training row: '1'." in view["note"] for view in views)
    for view in views:
        assert ("No test row is of '1'." in view["note"]) == (len(set(view["test"]["shades"])) == 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_rare_classes_are_merged_and_noise_may_leave_one_untrained(backend, tmp_path, family):
    frame = table().assign(kind=lambda one: np.where(one["a"] < 500, "x", "y"))
    frame.loc[:9, "kind"] = list("aabbccdefg")
    data = replace(opened(backend, tmp_path, frame, "a", "b"), n_points=40, noise=0.1)
    views = (view_of(backend, replace(data, seed=seed), family) for seed in range(50))
    view = next(view for view in views if len(set(view["training"]["shades"])) < 6)
    assert sorted(view["classes"]) == ["4 other classes", "a", "b", "c", "x", "y"]
    sides = [np.bincount(half).argmax() for half in np.array_split(middle_row(view), 2)]
    assert [view["classes"][number] for number in sides] == ["x", "y"]


@pytest.mark.parametrize(
    ("frame", "features", "message"),
    [
        (table(), ["a", "size"], "no column 'size'"),
        (table(), ["kind", "a"], "'kind' is not numbers"),
        (table(), ["a", "a"], "a different column"),
        (table()[["a", "kind"]], [], "only one that can go with 'kind'"),
        (table()[:6], [], "has 6 rows"),
        (table()[["a", "b"]].assign(kind="same"), ["a", "b"], "'kind' has only one value"),
        (table()[["kind"]].assign(other="x"), [], "no column of numbers"),
    ],
)
def test_a_file_that_cannot_be_drawn_gets_the_cause(backend, tmp_path, frame, features, message):
    with pytest.raises(ValueError, match=message):
        view_of(backend, opened(backend, tmp_path, frame, *features))


def test_reading_again_follows_columns_and_classes_by_name(backend, tmp_path):
    data = opened(backend, tmp_path, table(), "b", "a")
    classes = view_of(backend, data)["classes"]
    data = replace(data, added=tuple((0.5, 10.0 * number, number) for number in range(3)))
    data, notes = read_again(backend, data, drop=["junk"], missing=[classes[0]])
    assert axis_names(backend, data) == ["b", "a", "kind"]
    assert view_of(backend, data)["classes"] == classes[1:]
    assert data.added == ((0.5, 10, 0), (0.5, 20, 1))
    assert notes == ["Removed 1 added point, of another column or class."]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"drop": ["junk"]}, ["b", "a", "amount"]),
        ({"text": ["junk"]}, ["b", "a", "amount"]),
        ({"drop": ["amount"]}, ["junk", "a", "kind"]),
        ({"target": "b"}, ["junk", "a", "b"]),
    ],
)
def test_reading_again_replaces_only_the_columns_that_must_go(backend, tmp_path, options, expected):
    data = opened(backend, tmp_path, table(), "junk", "a", target="amount")
    data, _ = read_again(backend, replace(data, added=((0.5, 10.0, 1.0),)), **options)
    assert (axis_names(backend, data), data.added) == (expected, ())


def test_a_target_chosen_on_the_page_outlasts_an_unchanged_option(backend, tmp_path):
    data = opened(backend, tmp_path, table(), "a", "b", target="kind")
    data = replace(data, columns=replace(data.columns, target=3))
    assert axis_names(backend, read_again(backend, data, target="kind")[0])[-1] == "amount"


def test_a_stream_can_be_read_again_and_a_deleted_file_is_named(backend, tmp_path):
    piped = io.BytesIO(table().to_csv(index=False).encode())
    number = backend.open_file(piped, "stdin", Request())["number"]
    assert backend.read_again(number, Request(drop=["junk"]), None)["file"]["names"][0] == "a"
    data = opened(backend, tmp_path, table())
    (tmp_path / "t.csv").unlink()
    failed = backend.read_again(data.columns.file, Request(), data)["file"]
    assert failed["error"].startswith("t.csv cannot be read")


def test_the_file_in_use_outlasts_those_opened_since(backend, tmp_path):
    used, unused = (opened(backend, tmp_path, table()) for _ in range(2))
    for _ in range(3):
        assert "curves" in view_of(backend, used)
        opened(backend, tmp_path, table())
    with pytest.raises(ValueError, match="no longer open"):
        view_of(backend, unused)


@pytest.mark.parametrize(
    "value", ["14.6 9", "Mother's job", "'NA'", '5" nail', "a\\b", "'tis", "-"]
)
def test_an_option_can_be_typed_as_a_message_shows_it(value):
    for name in ("missing", "text", "drop", "target", "sheet"):
        given = Request(**{name: value if name in ("target", "sheet") else [value]})
        for typed in (shlex.quote(value), given.option(name, value), fields_of(given)[name]):
            assert getattr(request_of({name: typed}), name) == getattr(given, name)


def test_an_option_needs_no_quotes():
    typed = " 14.6 9 \n\nMother's job\n\"n a\"\n'a b' 'c'"
    assert request_of({"missing": typed}).missing == ["14.6 9", "Mother's job", "n a", "a b", "c"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["forest", "boosting"])
def test_a_warning_of_outliers_goes_to_the_page_and_not_the_terminal(backend, tmp_path, family):
    frame = table().drop(columns="kind")
    data = replace(opened(backend, tmp_path, frame), added=((1.0, 1.0, 999_999.0),))
    assert "The fit warns: y is 999999" in view_of(backend, data, family)["remark"]

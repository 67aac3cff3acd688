"""What the lab's page keeps through a reload, Back and "Read again", and what it lets go."""

import shutil

import pytest
from playwright.sync_api import expect

from hornbeam.lab.server import _HEADERS
from tests.lab_tables import table
from tests.lab_visit import Visit, serving, visiting

TABLE = table().to_csv(index=False)
HEADLESS_TABLE = TABLE.partition("\n")[2]
WITH_ZEROS = (
    table().assign(a=lambda one: one["a"] // 100).drop(columns="amount").to_csv(index=False)
)
SHOWN = """() => [
  ...[...document.querySelectorAll("select, input, textarea")].map(
    (one) => `${one.id || one.name}: ${one.type === "checkbox" ? one.checked : one.value}`),
  ...document.body.innerText.split("\\n"),
]"""


@pytest.fixture
def visit(browser):
    with visiting(browser) as visit:
        yield visit


def reload(visit):
    visit.page.reload()
    visit.settle()


def leave_and_go_back(visit):
    visit.page.goto("about:blank")
    visit.page.go_back()
    visit.settle()


def add_point(visit):
    visit.page.locator("#surface").click()
    visit.settle()


def make_choices(visit):
    visit.upload("t.csv", TABLE)
    visit.read_again({"missing": "-1"})
    visit.choose("target", "amount")
    visit.choose("across", "junk")
    visit.choose("family", "Gradient boosting")
    visit.slide("n-estimators", 20)
    visit.press("Pin to compare")
    visit.slide("step", 7)
    visit.page.locator("#added-value").fill("2.5")
    add_point(visit)
    visit.page.check("#show-test")


def test_reload_back_and_read_again_keep_every_choice(visit):
    make_choices(visit)
    shown, curves = visit.page.evaluate(SHOWN), visit.view["curves"]
    assert {"added-value: 2.5", "missing: -1", "round 7 of 20", "1 added"} <= set(shown)
    for act in (reload, leave_and_go_back, lambda visit: visit.read_again({})):
        act(visit)
        assert (visit.page.evaluate(SHOWN), visit.view["curves"]) == (shown, curves)


def test_choices_outlast_a_mistyped_option_and_a_dropped_column(visit):
    make_choices(visit)
    chosen = visit.chosen("target", "across", "up", "family")
    visit.read_again({"drop": "kin"})
    reload(visit)
    assert "no column 'kin'" in visit.text("error")
    visit.read_again({"drop": "kind"})
    assert visit.chosen("target", "across", "up", "family") == chosen
    assert (visit.text("error"), len(visit.view["training"]["across"])) == ("", 281)


def check_that_options_start_afresh(visit, leave):
    for text, options in ((HEADLESS_TABLE, {"no-header": True}), (TABLE, {"missing": "0"})):
        visit.upload("first.csv", text)
        visit.read_again(options)
        add_point(visit)
        leave(visit)
        assert visit.text("upload-status") == f"Read with --{next(iter(options))}."
        assert visit.text("n-added") == "1 added"
        visit.upload("second.csv", WITH_ZEROS)
        assert visit.text("note") == "280 training and 120 test rows, of 400."
        assert visit.text("upload-status") == visit.text("n-added") == ""
        assert {"missing: ", "no-header: false"} <= set(visit.page.evaluate(SHOWN))


def test_another_file_starts_afresh_after_back(visit):
    check_that_options_start_afresh(visit, leave_and_go_back)


def test_another_file_starts_afresh_after_the_back_forward_cache(browser):
    def leave(visit):
        page = visit.page
        page.evaluate("window.isSamePage = true")
        page.goto(visit.address + "static/icon.svg")
        with page.expect_request("**/view"):
            page.go_back(wait_until="commit")
        assert page.evaluate("window.isSamePage")
        visit.settle()

    caching = browser.browser_type.launch(
        executable_path=shutil.which("chromium"),
        args=["--disable-quic"],
        ignore_default_args=["--disable-back-forward-cache"],
    )
    with caching, serving() as address, pytest.MonkeyPatch.context() as patch:
        # Chromium keeps this page out of that cache, for its no-store. Not every browser does.
        patch.delitem(_HEADERS, "Cache-Control")
        check_that_options_start_afresh(Visit(caching.new_page(), address), leave)


def test_options_that_failed_on_one_file_do_not_reach_the_next(visit):
    visit.upload("t.csv", TABLE)
    visit.read_again({"drop": "absent"})
    visit.upload("next.csv", WITH_ZEROS)
    assert (visit.text("error"), visit.option("drop").input_value()) == ("", "")


def test_options_typed_before_opening_a_file_apply_to_it_in_plain_sight(visit):
    visit.upload("first.csv", TABLE)
    visit.read_again({"missing": "0"})
    visit.type_options({"no-header": True})
    visit.upload("second.csv", HEADLESS_TABLE)
    assert visit.text("upload-status") == "Read with --no-header."
    expect(visit.option("no-header")).to_be_visible()


def test_an_unreadable_file_can_be_settled_after_a_reload_as_its_message_says(visit):
    lines = TABLE.splitlines()
    lines[9] = "0.5,14.6 9,0.1,2,up"
    visit.upload("t.csv", "\n".join(lines))
    reload(visit)
    assert "--missing '14.6 9'" in visit.text("error")
    visit.read_again({"missing": "'14.6 9'"})
    assert visit.text("note").endswith("Left out: 1 with a missing value.")


def test_reading_again_does_not_hide_a_change_on_disk(visit, tmp_path):
    (path := tmp_path / "t.csv").write_text(TABLE)
    visit.page.locator("#upload").set_input_files(path)
    expect(visit.page.locator("#note")).to_contain_text("of 400")
    path.unlink()
    visit.type_options({})
    visit.press("Read again")
    expect(visit.page.locator("#error")).to_have_text("t.csv has changed or moved. Open it again.")


def test_messages_go_with_their_file(visit):
    visit.upload("twice.csv", TABLE + TABLE)
    visit.choose("target", "amount")
    visit.page.locator("#added-value").fill("")
    add_point(visit)
    visit.keys("ArrowUp")
    messages = ("upload-status", "cursor", "n-added")
    assert all(map(visit.text, messages))
    visit.press("Stumps draw a circle")
    assert not any(map(visit.text, messages))
    visit.upload("bad.csv", HEADLESS_TABLE)
    visit.choose("source", "Moons")
    assert (visit.text("error"), visit.text("surface-title")) == ("", "AdaBoost after 50 rounds")
    visit.choose("source", "bad.csv")
    assert "--no-header" in visit.text("error")


def test_the_target_stays_as_chosen_and_the_axes_make_way(visit):
    visit.upload("t.csv", TABLE)
    visit.choose("across", "a")
    visit.choose("up", "b")
    visit.choose("target", "a")
    assert visit.chosen("across", "up", "target") == ["amount", "b", "a"]
    assert visit.text("across").splitlines() == ["junk", "b", "amount"]
    visit.choose("up", "(the target)")
    visit.choose("target", "kind")
    assert visit.chosen("across", "up", "target") == [axis["name"] for axis in visit.view["axes"]]
    assert visit.text("up").splitlines() == ["junk", "a", "b", "amount"]
